//! The free addresses of a heap. Finding the lowest range of some size takes the same few steps however many there are.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// Each node of the tree has 2 to this power children.
const CHILD_BITS: u32 = 3;
const CHILDREN: usize = 1 << CHILD_BITS;

pub(super) struct FreeRanges {
    /// The start and the end of each range.
    ends: BTreeMap<u64, u64>,
    /// A tree over the starts, lowest level first. The node `start >> (n * CHILD_BITS)` of the n-th level has the size
    /// of the largest range below each of its children. The last level has only the root.
    largest: Vec<FxHashMap<u64, [u64; CHILDREN]>>,
}

impl FreeRanges {
    pub(super) fn new(all: Range<u64>) -> Self {
        let varying_bits = u64::BITS - (all.start ^ all.end).leading_zeros();
        let levels = varying_bits.div_ceil(CHILD_BITS).max(1) as usize;
        let mut ranges = Self { ends: BTreeMap::new(), largest: vec![FxHashMap::default(); levels] };
        ranges.insert(all);
        ranges
    }

    /// Adds a range, or changes the end of the one with that start. An empty range is left out.
    pub(super) fn insert(&mut self, Range { start, end }: Range<u64>) {
        if start < end {
            self.ends.insert(start, end);
            self.set_size(start, end - start);
        }
    }

    /// Removes the range that starts at `start`, and gives its end.
    pub(super) fn remove(&mut self, start: u64) -> Option<u64> {
        let end = self.ends.remove(&start)?;
        self.set_size(start, 0);
        Some(end)
    }

    fn set_size(&mut self, mut child: u64, mut size: u64) {
        for level in &mut self.largest {
            let node = child >> CHILD_BITS;
            let sizes = level.entry(node).or_default();
            let has_changed = std::mem::replace(&mut sizes[child as usize % CHILDREN], size) != size;
            (child, size) = (node, sizes.iter().copied().fold(0, u64::max));
            if size == 0 {
                level.remove(&node);
            }
            if !has_changed {
                break;
            }
        }
    }

    /// The lowest range of at least `bytes`.
    pub(super) fn first_of_size(&self, bytes: u64) -> Option<Range<u64>> {
        let mut node = *self.largest.last()?.keys().next()?;
        for level in self.largest.iter().rev() {
            node = node << CHILD_BITS | level[&node].iter().position(|&size| size >= bytes.max(1))? as u64;
        }
        Some(node..self.ends[&node])
    }

    /// The last range that starts before `address`.
    pub(super) fn before(&self, address: u64) -> Option<Range<u64>> {
        self.ends.range(..address).next_back().map(|(&start, &end)| start..end)
    }

    /// All ranges from `address` on, lowest first.
    pub(super) fn starting_from(&self, address: u64) -> impl Iterator<Item = Range<u64>> {
        self.ends.range(address..).map(|(&start, &end)| start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_finds_what_a_search_in_order_does() {
        let mut ranges = FreeRanges::new(1 << 40..(1 << 40) + 100_000);
        for number in 0..1000 {
            let start = (1 << 40) + number * 7919 % 331 * 300;
            if ranges.remove(start).is_none() {
                ranges.insert(start..start + number * 31 % 293);
            }
            for bytes in [1, 100, 290, 300] {
                let in_order = ranges.starting_from(0).find(|range| range.end - range.start >= bytes);
                assert_eq!(ranges.first_of_size(bytes), in_order);
            }
        }
    }
}
