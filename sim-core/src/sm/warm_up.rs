//! Brings what an SM needs for a window into the host's caches.

use super::Sm;
use crate::base::{Arrivals, MESSAGES_AHEAD, prefetch};
use crate::memory::Response;

/// An SM that had less work than this in its last window needs too little of its state to ask for all of it.
const BUSY_WORK: u64 = 32;
/// The same goes for one with fewer warps.
const BUSY_WARPS: usize = 8;

impl Sm {
    /// What is reached through a pointer is asked for last, when the pointer has had time to come.
    #[inline(never)]
    pub(super) fn warm_up(&self, responses: &Arrivals<'_, Response>) {
        let is_busy = self.work >= BUSY_WORK && self.warps.len() >= BUSY_WARPS;
        if is_busy {
            prefetch(&self.lsu);
            prefetch(&self.fetch);
            self.warps.prefetch();
            self.issue.prefetch();
        }
        (0..MESSAGES_AHEAD)
            .map_while(|places| responses.peek(places))
            .for_each(|response| self.lsu.prefetch(&response.ticket));
        if is_busy {
            self.warps.prefetch_buffers();
            self.lsu.queues.prefetch();
        }
    }
}
