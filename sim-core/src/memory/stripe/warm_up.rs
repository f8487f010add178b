//! Brings what a stripe needs for a window into the host's caches.

use super::{Event, Stripe};
use crate::base::{Arrivals, Cycle, MESSAGES_AHEAD};
use crate::memory::Request;

impl Stripe {
    /// Asks for what the first `requests`, and the events before `until`, will look at.
    #[inline(never)]
    pub(super) fn warm_up(&self, requests: &Arrivals<'_, Request>, until: Cycle) {
        (0..MESSAGES_AHEAD).map_while(|places| requests.peek(places)).for_each(|request| self.prefetch(request));
        self.agenda.preview(until, |&event| match event {
            Event::FarUpdate(Request { ticket, spot, .. }) | Event::FarRead(ticket, spot) => {
                self.slices[spot.home()].prefetch(ticket.line, spot);
            }
            Event::Fill { slice, line, spot, .. } => self.slices[usize::from(slice)].prefetch(line, spot),
            Event::Decide(_) => {}
        });
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, &Request { ticket, spot, .. }: &Request) {
        self.slices[self.map.near_slice(spot, ticket.sm)].prefetch(ticket.line, spot);
        if ticket.flits > 0
            && let Some(peer) = self.map.peer_slice(spot)
        {
            self.slices[peer].prefetch_marks(ticket.line, spot);
        }
    }
}
