//! Things to do at known cycles, in order of time and then of arrival.
//!
//! Most are due soon, and go onto a timing wheel, which has a list for each cycle. The others go into a heap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Cycle, Slab};

/// The cycles that the wheel covers.
const SPAN: usize = 1024;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone, Copy)]
struct Node<T> {
    item: T,
    /// The slot of the next item of its cycle. The last points back to the first.
    next: u32,
}

pub(crate) struct Agenda<T> {
    nodes: Slab<Node<T>>,
    /// The wheel starts at the latest cycle of which an item has been taken.
    start: Cycle,
    /// The first cycle that has an item, on the wheel and anywhere.
    first_on_wheel: Cycle,
    first: Cycle,
    /// A bit for each cycle of the wheel that has items, and the slot of its last item. Most SMs never need the latter.
    occupied: [u64; SPAN / WORD_BITS],
    last_slots: Vec<u32>,
    /// Each item's cycle, serial number and slot.
    heap: BinaryHeap<Reverse<(Cycle, u64, u32)>>,
    serial: u64,
}

impl<T: Copy> Agenda<T> {
    pub fn new() -> Self {
        Self {
            nodes: Slab::default(),
            start: Cycle(0),
            first_on_wheel: Cycle::NEVER,
            first: Cycle::NEVER,
            occupied: Default::default(),
            last_slots: Vec::new(),
            heap: BinaryHeap::new(),
            serial: 0,
        }
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.heap.clear();
        (self.first_on_wheel, self.first, self.occupied) = (Cycle::NEVER, Cycle::NEVER, Default::default());
    }

    #[inline]
    pub fn push(&mut self, at: Cycle, item: T) {
        let slot = self.nodes.insert(Node { item, next: self.nodes.next_slot() });
        self.first = self.first.min(at);
        if at.0.wrapping_sub(self.start.0) >= SPAN as u64 {
            self.serial += 1;
            return self.heap.push(Reverse((at, self.serial, slot)));
        }
        if self.last_slots.is_empty() {
            self.last_slots = vec![0; SPAN];
        }
        let place = at.0 as usize % SPAN;
        let (word, bit) = (&mut self.occupied[place / WORD_BITS], 1 << (place % WORD_BITS));
        let last = if *word & bit == 0 { slot } else { self.last_slots[place] };
        self.nodes[slot].next = std::mem::replace(&mut self.nodes[last].next, slot);
        (*word, self.last_slots[place]) = (*word | bit, slot);
        self.first_on_wheel = self.first_on_wheel.min(at);
    }

    #[inline]
    pub fn next_cycle(&self) -> Cycle {
        self.first
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        // Of two items for one cycle, that in the heap came first: the wheel did not yet reach so far.
        let slot = if self.first_in_heap() <= self.first_on_wheel { self.heap.pop()?.0.2 } else { self.pop_wheel() };
        self.start = self.start.max(self.first);
        self.first = self.first_in_heap().min(self.first_on_wheel);
        Some(self.nodes.remove(slot).item)
    }

    #[inline]
    fn first_in_heap(&self) -> Cycle {
        self.heap.peek().map_or(Cycle::NEVER, |&Reverse((at, ..))| at)
    }

    #[inline]
    fn pop_wheel(&mut self) -> u32 {
        let place = self.first_on_wheel.0 as usize % SPAN;
        let last = self.last_slots[place];
        let first = self.nodes[last].next;
        self.nodes[last].next = self.nodes[first].next;
        self.occupied[place / WORD_BITS] &= !(u64::from(first == last) << (place % WORD_BITS));
        self.first_on_wheel = self.occupied_from(self.first_on_wheel);
        first
    }

    /// The next cycle that has items on the wheel, going round once from `from`.
    #[inline]
    fn occupied_from(&self, from: Cycle) -> Cycle {
        let mut cycle = from.0;
        while cycle < from.0 + SPAN as u64 {
            let place = cycle as usize % SPAN;
            match self.occupied[place / WORD_BITS] >> (place % WORD_BITS) {
                0 => cycle += (WORD_BITS - place % WORD_BITS) as u64,
                ahead => return Cycle(cycle) + ahead.trailing_zeros(),
            }
        }
        Cycle::NEVER
    }

    /// Shows `look` most of the items that are due before `until`: the last of each cycle on the wheel.
    #[inline]
    pub fn preview(&self, until: Cycle, mut look: impl FnMut(&T)) {
        let mut cycle = self.first_on_wheel;
        while cycle < until.min(self.start + SPAN as u32) {
            look(&self.nodes[self.last_slots[cycle.0 as usize % SPAN]].item);
            cycle = self.occupied_from(cycle + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_of_one_cycle_keep_the_order_in_which_they_were_added() {
        let mut agenda = Agenda::new();
        [(7, 'b'), (3, 'a'), (7, 'c')].into_iter().for_each(|(at, item)| agenda.push(Cycle(at), item));
        assert_eq!(agenda.next_cycle(), Cycle(3));
        assert_eq!(std::iter::from_fn(|| agenda.pop()).collect::<String>(), "abc");
    }

    #[test]
    fn items_come_in_order_however_far_ahead_or_behind_they_were_added() {
        let (mut agenda, mut expected, mut now) = (Agenda::new(), std::collections::BTreeSet::new(), 50);
        for n in 0..20_000 {
            let at = Cycle(now + u64::from(crate::base::scatter(n, 3 * SPAN as u32)) - 50);
            agenda.push(at, n);
            expected.insert((at, n));
            if n > 2000 {
                let (at, item) = expected.pop_first().unwrap();
                assert_eq!((agenda.next_cycle(), agenda.pop()), (at, Some(item)));
                now = now.max(at.0);
            }
        }
    }
}
