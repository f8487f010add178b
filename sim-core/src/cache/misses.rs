//! A cache's misses in flight, and who waits for each.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::base::{Line, Sectors, Slab, prefetch};

const END: u32 = u32::MAX;

struct Miss {
    on_the_way: Sectors,
    /// A list in `Misses::waiters`, newest first.
    first_waiter: u32,
}

#[derive(Clone, Copy)]
struct Waiter<W> {
    who: W,
    needs: Sectors,
    next: u32,
}

pub(crate) struct Misses<W> {
    lines: FxHashMap<Line, Miss>,
    waiters: Slab<Waiter<W>>,
}

impl<W> Default for Misses<W> {
    fn default() -> Self {
        Self { lines: FxHashMap::default(), waiters: Slab::default() }
    }
}

impl<W: Copy> Misses<W> {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.waiters.clear();
    }

    /// Makes `who` wait for `needs`, and gives those of `fetch` that are not yet on their way.
    #[inline]
    pub fn wait(&mut self, line: Line, needs: Sectors, fetch: Sectors, who: W) -> Sectors {
        let miss = self.lines.entry(line).or_insert(Miss { on_the_way: Sectors::NONE, first_waiter: END });
        miss.first_waiter = self.waiters.insert(Waiter { who, needs, next: miss.first_waiter });
        let new = fetch.without(miss.on_the_way);
        miss.on_the_way = miss.on_the_way.with(new);
        new
    }

    /// Whoever has waited longest for `line`.
    pub fn oldest(&self, line: Line) -> Option<W> {
        let next = |&slot: &u32| Some(self.waiters[slot].next).filter(|&next| next != END);
        let first = self.lines.get(&line).map(|miss| miss.first_waiter).filter(|&first| first != END);
        std::iter::successors(first, next).last().map(|slot| self.waiters[slot].who)
    }

    /// Asks the host for what [`Misses::fill`] will need.
    #[inline]
    pub fn prefetch(&self, line: Line) {
        if let Some(waiter) = self.lines.get(&line).and_then(|miss| self.waiters.get(miss.first_waiter)) {
            prefetch(waiter);
        }
    }

    /// Takes note that `sectors` came, and pushes onto `served` whoever now has everything, oldest last.
    #[inline]
    pub fn fill(&mut self, line: Line, sectors: Sectors, served: &mut Vec<W>) {
        let Entry::Occupied(mut entry) = self.lines.entry(line) else { return };
        let miss = entry.get_mut();
        let (mut previous, mut current) = (END, miss.first_waiter);
        while current != END {
            let waiter = &mut self.waiters[current];
            waiter.needs = waiter.needs.without(sectors);
            let next = waiter.next;
            if waiter.needs.is_empty() {
                served.push(self.waiters.remove(current).who);
                *if previous == END { &mut miss.first_waiter } else { &mut self.waiters[previous].next } = next;
            } else {
                previous = current;
            }
            current = next;
        }
        miss.on_the_way = miss.on_the_way.without(sectors);
        if miss.on_the_way.is_empty() {
            entry.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sector_is_fetched_once_and_a_waiter_is_served_with_its_last_sector() {
        let (mut misses, mut served) = (Misses::default(), Vec::new());
        assert_eq!(misses.wait(Line(1), Sectors(0b01), Sectors(0b01), 'a'), Sectors(0b01));
        assert_eq!(misses.wait(Line(1), Sectors(0b11), Sectors(0b11), 'b'), Sectors(0b10));
        misses.fill(Line(1), Sectors(0b01), &mut served);
        assert_eq!(served, ['a']);
        misses.fill(Line(1), Sectors(0b10), &mut served);
        assert_eq!(served, ['a', 'b']);
    }
}
