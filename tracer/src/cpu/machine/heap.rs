//! A first-fit allocator of addresses. The same requests always get the same answers.

use std::collections::BTreeMap;
use std::ops::Range;

use super::free_ranges::FreeRanges;

pub(crate) struct Heap {
    free: FreeRanges,
    /// The start and the size of each allocation.
    used: BTreeMap<u64, u64>,
    used_bytes: u64,
    /// Allocations start at multiples of this, and are at least this far apart, so that overruns miss their neighbours.
    granule: u64,
}

impl Heap {
    pub(crate) fn new(range: Range<u64>, granule: u64) -> Self {
        Self { free: FreeRanges::new(range), used: BTreeMap::new(), used_bytes: 0, granule }
    }

    fn footprint(&self, bytes: u64) -> Option<u64> {
        bytes.checked_next_multiple_of(self.granule)?.checked_add(self.granule)
    }

    pub(crate) fn allocate(&mut self, bytes: u64) -> Option<u64> {
        let footprint = self.footprint(bytes)?;
        let Range { start, end } = self.free.first_of_size(footprint)?;
        self.free.insert(start + footprint..end);
        self.free.remove(start);
        self.used.insert(start, bytes);
        self.used_bytes += bytes;
        Some(start)
    }

    /// Frees the allocation that starts at `address`, and gives its size.
    pub(crate) fn free(&mut self, address: u64) -> Option<u64> {
        let bytes = self.used.remove(&address)?;
        self.used_bytes -= bytes;
        self.release(address..address + self.footprint(bytes)? - self.granule);
        Some(bytes)
    }

    /// Takes addresses at a multiple of `alignment`, of which none is allocated until it is opened.
    pub(crate) fn reserve(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        let footprint = self.footprint(bytes)?;
        let lowest = self.free.first_of_size(footprint)?.start;
        let (start, address, end) = self.free.starting_from(lowest).find_map(|Range { start, end }| {
            let address = start.checked_next_multiple_of(alignment)?;
            (end.checked_sub(address)? >= footprint).then_some((start, address, end))
        })?;
        self.free.remove(start);
        self.free.insert(start..address);
        self.free.insert(address + footprint..end);
        Some(address)
    }

    /// Gives back addresses, with the gap that follows them.
    pub(crate) fn release(&mut self, Range { start, end }: Range<u64>) {
        let end = self.free.remove(end + self.granule).unwrap_or(end + self.granule);
        let adjoining = self.free.before(start).filter(|before| before.end == start);
        self.free.insert(adjoining.map_or(start, |before| before.start)..end);
    }

    /// Allocates reserved addresses. They become one allocation with any that they touch.
    pub(crate) fn open(&mut self, Range { start, end }: Range<u64>) {
        self.used_bytes += end - start;
        let first = self.at_or_before(start).filter(|before| before.end == start).map_or(start, |before| before.start);
        let end = end + self.used.remove(&end).unwrap_or(0);
        self.used.insert(first, end - first);
    }

    /// Undoes [`Heap::open`].
    pub(crate) fn close(&mut self, Range { start, end }: Range<u64>) {
        let Some(whole) = self.at_or_before(start) else { return };
        self.used_bytes -= end - start;
        self.used.remove(&whole.start);
        let parts = [(whole.start, start - whole.start), (end, whole.end - end)];
        self.used.extend(parts.into_iter().filter(|&(_, bytes)| bytes > 0));
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    /// The last allocation that starts at or before `address`.
    #[inline]
    pub(crate) fn at_or_before(&self, address: u64) -> Option<Range<u64>> {
        self.used.range(..=address).next_back().map(|(&start, bytes)| start..start + bytes)
    }

    /// The allocation nearest to `address`, and how far away it is.
    pub(crate) fn nearest(&self, address: u64) -> Option<(Range<u64>, u64)> {
        let before = self.at_or_before(address).map(|range| (range.clone(), address.saturating_sub(range.end)));
        let after = self.used.range(address..).next().map(|(&start, bytes)| (start..start + bytes, start - address));
        before.into_iter().chain(after).min_by_key(|&(_, distance)| distance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opened_neighbours_are_one_allocation_until_they_are_closed() {
        let mut heap = Heap::new(16..1024, 16);
        assert_eq!((heap.reserve(192, 64), heap.at_or_before(64)), (Some(64), None));
        [64..128, 192..256, 128..192].into_iter().for_each(|range| heap.open(range));
        assert_eq!((heap.at_or_before(200), heap.used_bytes()), (Some(64..256), 192));
        heap.close(128..192);
        assert_eq!([150, 200].map(|address| heap.at_or_before(address)), [Some(64..128), Some(192..256)]);
        [64..128, 192..256].into_iter().for_each(|range| heap.close(range));
        heap.release(64..256);
        assert_eq!(heap.allocate(992), Some(16));
    }

    #[test]
    fn freed_neighbours_merge() {
        let mut heap = Heap::new(0..96, 16);
        let addresses = [1, 16, 10, 1].map(|bytes| heap.allocate(bytes));
        assert_eq!(addresses, [Some(0), Some(32), Some(64), None]);
        assert_eq!([0, 64, 32, 32].map(|address| heap.free(address)), [Some(1), Some(10), Some(16), None]);
        assert_eq!(heap.allocate(80), Some(0));
    }
}
