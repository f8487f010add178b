//! How a stripe obeys hints: eviction priorities, and fetching more than a read asks for.

use super::{Output, Stripe};
use crate::base::{Cycle, LINE_BYTES, Line, SECTOR_BYTES, Sectors};
use crate::cache::Eviction;
use crate::memory::slice::Reader;
use crate::memory::{Purpose, Ticket};

impl Stripe {
    /// Sets how many lines can persist in each slice.
    pub fn limit_persisting(&mut self, lines: u64) {
        self.catch_up();
        self.can_persist = lines > 0;
        self.slices.iter_mut().for_each(|slice| slice.limit_persisting(lines));
    }

    /// Makes every persisting line an ordinary one.
    pub fn reset_persisting(&mut self) {
        self.catch_up();
        self.slices.iter_mut().for_each(|slice| slice.reset_persisting());
    }

    /// Gives a line the priority of an access that is being answered.
    #[inline(never)]
    pub(super) fn prioritize(&mut self, &Ticket { line, sm, eviction, .. }: &Ticket) {
        let eviction = if eviction == Eviction::Last && !self.can_persist { Eviction::Normal } else { eviction };
        self.has_priorities = true;
        let (_, spot) = self.map.spot(line);
        let is_at_home = self.slices[spot.home()].prioritize(line, spot, eviction);
        // A line persists in one partition only, so that all of the set-aside holds distinct data.
        if !(is_at_home && eviction == Eviction::Last) {
            self.slices[self.map.near_slice(spot, sm)].prioritize(line, spot, eviction);
        }
    }

    /// After a miss, fetches the other line of an aligned pair if the hint covers both and the stripe serves both.
    #[inline(never)]
    pub(super) fn prefetch_neighbour(&mut self, ticket: &Ticket, now: Cycle, out: &mut Output<'_>) {
        let line = Line(ticket.line.0 ^ 1);
        let (stripe, spot) = self.map.spot(line);
        if u64::from(ticket.prefetch_sectors) * SECTOR_BYTES > LINE_BYTES && stripe == self.id {
            let near = self.map.near_slice(spot, ticket.sm);
            let start = self.slices[near].book(Sectors::ALL, now);
            let prefetch = Ticket { line, sectors: Sectors::ALL, purpose: Purpose::Prefetch, ..*ticket };
            self.read((near, spot), &Reader::Prefetcher(prefetch), (now, start), out);
        }
    }
}
