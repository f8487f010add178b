//! The addresses of one access, taken as a whole. The lanes of a warp nearly always stay in one allocation, so the lowest
//! and the highest address are all that has to be checked. Whatever does not fit goes lane by lane, in `address_space.rs`.

use std::mem::MaybeUninit;

use warpline_parser::vectors::with_wide_vectors;
use warpline_parser::{Addresses, Mask, Records};

use super::lanes::{least_and_most, of_next_lane};
use super::{Lanes, blend, each, masks_of, union};

/// Where a [`Span`] without a stride keeps its offsets.
pub(crate) type Listing = MaybeUninit<Lanes>;

/// Addresses that are near to each other. A lane that takes no part has an address too, which may be read.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    /// The lowest address, and the distance to the highest.
    pub(super) start: u64,
    pub(super) extent: u32,
    pub(super) lanes: u32,
    /// Bytes from each lane to the next, or 0 if there are `offsets`.
    pub(super) stride: u32,
    /// Each lane's distance from `start`.
    pub(super) offsets: Option<&'a Lanes>,
}

impl<'a> Span<'a> {
    /// With a longer stride, the lanes that take no part could have addresses outside the host's memory.
    const LONGEST_STRIDE_WITH_GAPS: u32 = 16;

    /// The addresses `high[lane] << 32 | low[lane]` of `lanes`, of which there must be some, if they are all the same,
    /// or those of neighbouring lanes with a stride. Most are.
    #[inline(always)]
    pub(crate) fn strided(lanes: u32, low: &Lanes, high: &Lanes) -> Option<Self> {
        // Much of the work falls away where the compiler knows the lanes.
        if lanes == !0 { Self::strided_in(!0, low, high) } else { Self::strided_in(lanes, low, high) }
    }

    #[inline(always)]
    fn strided_in(lanes: u32, low: &Lanes, high: &Lanes) -> Option<Self> {
        let (first, last) = (lanes.trailing_zeros() % 32, (lanes | 1).ilog2());
        let (start, upper) = (low[first as usize], high[first as usize]);
        let extent = low[last as usize].checked_sub(start)?;
        let stride = if extent == 0 { 0 } else { low[(first as usize + 1) % 32].wrapping_sub(start) };
        let has_holes = lanes.count_ones() != last - first + 1;
        let is_allowed = lanes == !0 || stride == 0 || !has_holes && stride <= Self::LONGEST_STRIDE_WITH_GAPS;
        if !is_allowed || u64::from(extent) != u64::from(stride) * u64::from(last - first) {
            return None;
        }
        let (masks, origin) = (masks_of(lanes), start.wrapping_sub(stride.wrapping_mul(first)));
        let errors = each(|lane| {
            (low[lane].wrapping_sub(stride.wrapping_mul(lane as u32)) ^ origin | high[lane] ^ upper) & masks[lane]
        });
        let start = u64::from(upper) << 32 | u64::from(start);
        (union(&errors) == 0).then_some(Self { start, extent, lanes, stride, offsets: None })
    }

    /// Any such addresses, unless they differ in their upper words or are 2 GiB apart.
    #[inline(always)]
    pub(crate) fn listed(lanes: u32, low: &Lanes, high: &Lanes, listing: &'a mut Listing) -> Option<Self> {
        let first = lanes.trailing_zeros() as usize % 32;
        let ((least, most), offsets) = with_wide_vectors(
            #[inline(always)]
            move || {
                let (masks, upper) = (masks_of(lanes), high[first]);
                (union(&each(|lane| (high[lane] ^ upper) & masks[lane])) == 0).then_some(())?;
                let offsets = listing.write(blend(lanes, low, &[low[first]; 32]));
                let (least, most) = least_and_most(offsets);
                offsets.iter_mut().for_each(|offset| *offset = offset.wrapping_sub(least));
                Some(((least, most), &*offsets))
            },
        )?;
        let (start, extent) = (u64::from(high[first]) << 32 | u64::from(least), most - least);
        (extent <= i32::MAX as u32).then_some(Self { start, extent, lanes, stride: 0, offsets: Some(offsets) })
    }

    /// The same with `bytes` added to each address.
    #[inline(always)]
    pub(crate) fn plus(self, bytes: u64) -> Self {
        Self { start: self.start.wrapping_add(bytes), ..self }
    }

    /// The same with each address taken modulo `size`, unless that would part them.
    #[inline(always)]
    pub(crate) fn within(self, size: u64) -> Option<Self> {
        Some(Self { start: self.start % size, ..self }).filter(|span| span.start + u64::from(span.extent) < size)
    }

    #[inline(always)]
    pub(super) fn is_aligned(&self, bytes: u32) -> bool {
        let steps = if let Some(offsets) = self.offsets { union(offsets) } else { self.stride };
        (self.start as u32 | steps) & (bytes - 1) == 0
    }

    /// The distance from `start` of each lane that takes part.
    pub(super) fn distances(self) -> impl Iterator<Item = u32> {
        let lanes = (0..).zip(Mask(self.lanes).lanes());
        lanes.map(move |(rank, lane)| self.offsets.map_or(rank * self.stride, |offsets| offsets[lane]))
    }

    /// Adds the addresses to the last instruction of `records`.
    #[inline(always)]
    pub(super) fn record(&self, records: &mut Records) {
        let &Self { start, lanes, stride, offsets, .. } = self;
        let Some(offsets) = offsets else {
            return records.operand(Addresses::Strided { base: start, stride: stride.into() });
        };
        with_wide_vectors(
            #[inline(always)]
            move || {
                let (count, mut packed) = (lanes.count_ones() - 1, [0; 32]);
                let by_rank = if lanes == !0 {
                    offsets
                } else {
                    for (rank, lane) in Mask(lanes).lanes().enumerate() {
                        packed[rank % 32] = offsets[lane % 32];
                    }
                    &packed
                };
                let (next, first) = (of_next_lane(by_rank), by_rank[count.min(1) as usize].wrapping_sub(by_rank[0]));
                let deltas = blend(!0 << count, &[first; 32], &each(|rank| next[rank].wrapping_sub(by_rank[rank])));
                let base = start.wrapping_add(by_rank[0].into());
                records.near_operand(base, first as i32, &each(|rank| deltas[rank] as i32), count as usize);
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_and_records_the_addresses_of_its_lanes() {
        let shapes: [fn(u32) -> u32; 7] = [
            |_| 64,
            |lane| 4 * lane,
            |lane| 4096 * lane,
            |lane| 1000 - 8 * lane,
            |lane| lane % 31 * 4,
            |lane| if lane == 9 { 0 } else { 4 * lane },
            |lane| (lane * lane) << 18,
        ];
        for (shape, lanes) in
            shapes.iter().flat_map(|shape| [!0, !1, 0xff0, 0x505, 1 << 31].map(|lanes| (shape, lanes)))
        {
            let (low, high, mut listing) = (each(|lane| shape(lane as u32)), [7; 32], Listing::uninit());
            let addresses: Vec<_> = Mask(lanes).lanes().map(|lane| 7 << 32 | u64::from(low[lane])).collect();
            let listed = Span::listed(lanes, &low, &high, &mut listing).unwrap();
            for span in [listed].into_iter().chain(Span::strided(lanes, &low, &high)) {
                let found: Vec<_> = span.distances().map(|distance| span.start + u64::from(distance)).collect();
                assert_eq!((&found, span.distances().max()), (&addresses, Some(span.extent)));
                let (mut whole, mut plain) = (Records::default(), Records::default());
                [&mut whole, &mut plain].into_iter().for_each(|records| records.step(0, Mask(lanes)));
                span.record(&mut whole);
                plain.operand(Addresses::encode(&addresses, &mut [0; 31]));
                assert_eq!(whole.bytes(), plain.bytes());
            }
        }
    }

    #[test]
    fn addresses_that_wrap_around_or_lie_far_apart_are_no_span() {
        let wrapping = each(|lane| (4 * lane as u32).wrapping_sub(8));
        let (apart, dense) = (each(|lane| u32::from(lane == 5)), each(|lane| 4 * lane as u32));
        for (low, high) in [(wrapping, [0; 32]), (dense, apart)] {
            assert!(Span::strided(!0, &low, &high).is_none());
            assert!(Span::listed(!0, &low, &high, &mut Listing::uninit()).is_none());
        }
        assert_eq!(Span::strided(!(1 << 5) & !31, &dense, &apart).map(|span| span.stride), Some(4));
    }
}
