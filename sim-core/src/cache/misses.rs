//! A cache's misses in flight, and who waits for each.
//!
//! This is a hash table of its own, because a line's place in it follows from the line alone and has its first waiter
//! too. So one prefetch brings all that a miss or a fill needs, where a general map takes three reads in a row.

use std::num::NonZero;

use crate::base::{Line, Sectors, Slab, prefetch};

const END: u32 = u32::MAX;
const FIRST_PLACES: usize = 16;

#[derive(Clone, Copy)]
struct Miss<W> {
    line: Line,
    /// Sectors. Since there are always some, a free place takes no extra room.
    on_the_way: NonZero<u8>,
    /// The oldest waiter, unless it needs nothing any more.
    first: W,
    first_needs: Sectors,
    /// The others: a list in `Misses::waiters`, newest first.
    later: u32,
}

#[derive(Clone, Copy)]
struct Waiter<W> {
    who: W,
    needs: Sectors,
    next: u32,
}

pub(crate) struct Misses<W> {
    /// A line is in the first free place from its hash on. Their number is a power of two, and half are free.
    places: Vec<Option<Miss<W>>>,
    count: usize,
    waiters: Slab<Waiter<W>>,
}

impl<W: Copy> Default for Misses<W> {
    fn default() -> Self {
        Self { places: vec![None; FIRST_PLACES], count: 0, waiters: Slab::default() }
    }
}

impl<W: Copy> Misses<W> {
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.count) > 0 {
            self.places.fill(None);
        }
        self.waiters.clear();
    }

    #[inline]
    fn home(&self, line: Line) -> usize {
        (line.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (self.places.len() - 1)
    }

    /// The place that has `line`, or else the one for it.
    #[inline(always)]
    fn place_of(&self, line: Line) -> usize {
        let mut place = self.home(line);
        while self.places[place].as_ref().is_some_and(|miss| miss.line != line) {
            place = (place + 1) & (self.places.len() - 1);
        }
        place
    }

    /// Makes `who` wait for `needs`, and gives those of `fetch` that are not yet on their way.
    #[inline(always)]
    pub fn wait(&mut self, line: Line, needs: Sectors, fetch: Sectors, who: W) -> Sectors {
        let place = self.place_of(line);
        if let Some(miss) = &mut self.places[place] {
            miss.later = self.waiters.insert(Waiter { who, needs, next: miss.later });
            let new = fetch.without(Sectors(miss.on_the_way.get()));
            miss.on_the_way |= new.0;
            return new;
        }
        self.places[place] = NonZero::new(fetch.0).map(|on_the_way| Miss {
            line,
            on_the_way,
            first: who,
            first_needs: needs,
            later: END,
        });
        self.count += 1;
        if 2 * self.count > self.places.len() {
            self.grow();
        }
        fetch
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![None; 2 * self.places.len()];
        for miss in std::mem::replace(&mut self.places, larger).into_iter().flatten() {
            let place = self.place_of(miss.line);
            self.places[place] = Some(miss);
        }
    }

    /// Whoever has waited longest for `line`.
    pub fn oldest(&self, line: Line) -> Option<W> {
        let miss = self.places[self.place_of(line)].as_ref()?;
        let listed = |slot: u32| (slot != END).then(|| &self.waiters[slot]);
        let later = std::iter::successors(listed(miss.later), |waiter| listed(waiter.next));
        if miss.first_needs.is_empty() { later.last().map(|waiter| waiter.who) } else { Some(miss.first) }
    }

    /// Asks the host for the place of a line.
    #[inline(always)]
    pub fn prefetch(&self, line: Line) {
        prefetch(&self.places[self.home(line)]);
    }

    /// Takes note that `sectors` came, and gives `serve` whoever now has everything, oldest last.
    #[inline(always)]
    pub fn fill(&mut self, line: Line, sectors: Sectors, mut serve: impl FnMut(W)) {
        let place = self.place_of(line);
        let Some(miss) = &mut self.places[place] else { return };
        let (mut previous, mut current) = (END, miss.later);
        while current != END {
            let waiter = &mut self.waiters[current];
            waiter.needs = waiter.needs.without(sectors);
            let next = waiter.next;
            if waiter.needs.is_empty() {
                serve(self.waiters.remove(current).who);
                *if previous == END { &mut miss.later } else { &mut self.waiters[previous].next } = next;
            } else {
                previous = current;
            }
            current = next;
        }
        if !miss.first_needs.is_empty() && miss.first_needs.without(sectors).is_empty() {
            serve(miss.first);
        }
        miss.first_needs = miss.first_needs.without(sectors);
        match NonZero::new(miss.on_the_way.get() & !sectors.0) {
            Some(rest) => miss.on_the_way = rest,
            None => self.remove(place),
        }
    }

    /// Frees a place, and moves up those after it that could otherwise no longer be found.
    #[inline]
    fn remove(&mut self, mut free: usize) {
        let (mask, mut place) = (self.places.len() - 1, free);
        self.count -= 1;
        loop {
            place = (place + 1) & mask;
            let Some(miss) = &self.places[place] else { break };
            if place.wrapping_sub(self.home(miss.line)) & mask >= place.wrapping_sub(free) & mask {
                self.places[free] = self.places[place];
                free = place;
            }
        }
        self.places[free] = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_found_again_in_whatever_order_lines_come_and_go() {
        let (mut misses, mut waiting, mut served) = (Misses::default(), std::collections::BTreeSet::new(), Vec::new());
        for line in (0..50_000).map(|n| u64::from(crate::base::scatter(n, 500))) {
            if waiting.insert(line) {
                assert_eq!(misses.wait(Line(line), Sectors(1), Sectors(1), line), Sectors(1));
            } else {
                misses.fill(Line(line), Sectors(1), |who| served.push(who));
                assert_eq!((served.pop(), misses.oldest(Line(line)), waiting.remove(&line)), (Some(line), None, true));
            }
        }
    }

    #[test]
    fn a_sector_is_fetched_once_and_a_waiter_is_served_with_its_last_sector() {
        let (mut misses, mut served) = (Misses::default(), Vec::new());
        assert_eq!(misses.wait(Line(1), Sectors(0b01), Sectors(0b01), 'a'), Sectors(0b01));
        assert_eq!(misses.wait(Line(1), Sectors(0b11), Sectors(0b11), 'b'), Sectors(0b10));
        misses.fill(Line(1), Sectors(0b01), |who| served.push(who));
        assert_eq!(served, ['a']);
        misses.fill(Line(1), Sectors(0b10), |who| served.push(who));
        assert_eq!(served, ['a', 'b']);
    }
}
