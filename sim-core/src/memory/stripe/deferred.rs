//! Large copies reach a stripe only when it is next used.
//!
//! Often it is not used before the run ends, or before another copy passes over the same lines. With LRU only a line's
//! last use counts, so the earlier copy can then be left out.

use std::sync::Arc;

use super::{Stripe, Touch};
use crate::base::Line;

/// More copies than this are not kept waiting.
const MAX_DEFERRED: usize = 16;

/// Consecutive lines that a copy reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub first: Line,
    pub lines: u64,
    pub touch: Touch,
}

impl Side {
    fn covers(&self, other: &Self) -> bool {
        self.touch == other.touch
            && self.first <= other.first
            && other.first.0 + other.lines <= self.first.0 + self.lines
    }
}

impl Stripe {
    /// Takes a copy, which goes through its `sides` together.
    pub fn defer(&mut self, sides: &Arc<[Side]>) {
        self.deferred.retain(|earlier| !earlier.iter().all(|old| sides.iter().any(|new| new.covers(old))));
        if self.deferred.len() == MAX_DEFERRED {
            self.catch_up();
        }
        self.deferred.push(Arc::clone(sides));
    }

    /// Takes this stripe's lines of all those copies through L2. It must come before anything else looks there.
    #[inline]
    pub fn catch_up(&mut self) {
        if !self.deferred.is_empty() {
            std::mem::take(&mut self.deferred).iter().for_each(|sides| self.pass(sides));
        }
    }

    #[inline(never)]
    fn pass(&mut self, sides: &[Side]) {
        let mut lines = Vec::new();
        for &Side { first, lines: count, touch } in sides {
            let own = self.map.usual_lines_of(self.id, first.0..first.0 + count);
            lines.extend(own.map(|line| (line.0 - first.0, line, touch)));
        }
        lines.sort_by_key(|&(offset, ..)| offset);
        lines.into_iter().for_each(|(_, line, touch)| self.touch(line, self.map.spot(line).1, touch, None));
    }
}
