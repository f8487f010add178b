//! Brings what a stripe needs for a window into the host's caches.

use super::{Event, Stripe};
use crate::base::{Arrivals, Cycle, MESSAGES_AHEAD};
use crate::memory::{Request, Ticket};

impl Stripe {
    /// Asks for what the first `requests`, and the events before `until`, will look at.
    #[inline(never)]
    pub(super) fn warm_up(&self, requests: &Arrivals<'_, Request>, until: Cycle) {
        (0..MESSAGES_AHEAD).map_while(|places| requests.peek(places)).for_each(|request| self.prefetch(request));
        self.agenda.preview(until, |&event| match event {
            Event::FarUpdate(Request { ticket: Ticket { line, .. }, .. }) | Event::FarRead(Ticket { line, .. }) => {
                let place = self.map.place(line);
                self.slices[self.map.home_slice(place)].prefetch(line, place.index);
            }
            Event::Fill { slice, line, .. } => {
                self.slices[usize::from(slice)].prefetch(line, self.map.place(line).index)
            }
            Event::Decide(_) => {}
        });
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, Request { ticket, .. }: &Request) {
        let place = self.map.place(ticket.line);
        self.slices[self.map.near_slice(place, ticket.sm)].prefetch(ticket.line, place.index);
        if ticket.flits > 0
            && let Some(peer) = self.map.peer_slice(place)
        {
            self.slices[peer].prefetch_marks(ticket.line, place.index);
        }
    }
}
