//! Brings what a stripe needs for a window into the host's caches.

use super::{Event, Stripe};
use crate::base::{Arrivals, Cycle};
use crate::memory::{Request, Ticket};

impl Stripe {
    /// Asks for the sets that `requests`, and the events before `until`, will look at.
    #[inline(never)]
    pub(super) fn warm_up(&self, requests: &Arrivals<'_, Request>, until: Cycle) {
        for Request { ticket, .. } in requests.iter() {
            let place = self.map.place(ticket.line);
            let near = self.map.near_slice(place, ticket.sm);
            self.slices[near].prefetch(ticket.line, place.index);
            if ticket.flits > 0
                && let Some(peer) = self.map.peer_slice(place)
            {
                self.slices[peer].prefetch_marks(ticket.line, place.index);
            }
        }
        self.agenda.preview(until, |&event| match event {
            Event::FarUpdate(Request { ticket: Ticket { line, .. }, .. }) | Event::FarRead(Ticket { line, .. }) => {
                let place = self.map.place(line);
                self.slices[self.map.home_slice(place)].prefetch(line, place.index);
            }
            Event::Fill { slice, line, .. } => {
                let slice = &self.slices[usize::from(slice)];
                slice.prefetch(line, self.map.place(line).index);
                slice.prefetch_readers(line);
            }
            Event::Decide(_) => {}
        });
    }
}
