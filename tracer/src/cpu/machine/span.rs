//! The quick way of a load or a store. The lanes of a warp nearly always stay in one allocation, so the lowest and the
//! highest address are all that has to be checked. Whatever does not fit goes lane by lane, in `address_space.rs`.

use std::ops::Range;

use warpline_parser::{Addresses, Mask, Records, Space};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    Access, Activity, Lanes, Location, Memory, Pool, SHARED_BASE, STACK_TOP, WINDOW_BYTES, Windows, each,
    replace_lanes, space_of,
};

/// What one lane loads or stores: a byte, a half, or one, two or four words.
pub(crate) trait Datum: Copy + Default + PartialEq + FromBytes + IntoBytes + Immutable {}

impl<T: Copy + Default + PartialEq + FromBytes + IntoBytes + Immutable> Datum for T {}

/// Addresses that are near to each other, as the lowest one and each lane's offset from that.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// A lane that takes no part has the offset of the first that does.
    offsets: Lanes,
    start: u64,
    /// The largest offset.
    extent: u32,
    lanes: u32,
}

impl Span {
    /// The addresses `base + low[lane]` of `lanes`, of which there must be some, unless they are 2 GiB apart.
    #[inline(always)]
    pub(crate) fn new(lanes: u32, base: u64, low: &Lanes) -> Option<Self> {
        let mut low = *low;
        if lanes != !0 {
            let first = low[lanes.trailing_zeros() as usize % 32];
            replace_lanes(&mut low, !lanes, &[first; 32]);
        }
        let (mut least, mut most) = (u32::MAX, 0);
        for &value in &low {
            (least, most) = (least.min(value), most.max(value));
        }
        if most - least > i32::MAX as u32 {
            return None;
        }
        let offsets = each(|lane| low[lane].wrapping_sub(least));
        Some(Self { offsets, start: base.wrapping_add(least.into()), extent: most - least, lanes })
    }

    #[inline(always)]
    pub(crate) fn is_aligned(&self, bytes: u32) -> bool {
        self.offsets.iter().fold(self.start as u32, |bits, offset| bits | offset) & (bytes - 1) == 0
    }

    /// Whether each lane is `stride` bytes after the one before.
    #[inline(always)]
    fn has_stride(&self, stride: u32) -> bool {
        let differences = each(|lane| self.offsets[lane] ^ stride.wrapping_mul(lane as u32));
        differences.iter().fold(0, |bits, difference| bits | difference) == 0
    }

    /// Adds the addresses to the last instruction of `records`.
    #[inline(always)]
    pub(super) fn record(&self, records: &mut Records) {
        // Without a bound on the stride, its multiples could wrap around to the offsets.
        let stride = self.offsets[1];
        if self.lanes == !0 && u64::from(self.extent) == 31 * u64::from(stride) && self.has_stride(stride) {
            return records.operand(Addresses::Strided { base: self.start, stride: stride.into() });
        }
        let count = self.lanes.count_ones() as usize - 1;
        // The offsets by rank. One more than there are lanes spares the last delta a special case.
        let mut packed = [0; 33];
        packed[..32].copy_from_slice(&self.offsets);
        if self.lanes != !0 {
            Mask(self.lanes).lanes().enumerate().for_each(|(rank, lane)| packed[rank % 32] = self.offsets[lane % 32]);
        }
        let first = if count == 0 { 0 } else { packed[1].wrapping_sub(packed[0]) };
        let mut deltas = each(|rank| packed[rank + 1].wrapping_sub(packed[rank]));
        replace_lanes(&mut deltas, !0 << count, &[first; 32]);
        records.near_operand(self.start.wrapping_add(packed[0].into()), &each(|rank| deltas[rank] as i32), count);
    }
}

/// Where a [`Span`] that has passed its checks lies in memory.
#[derive(Clone, Copy)]
pub(crate) struct Landing {
    /// That of its lowest address.
    location: Location,
    /// Bytes from each lane's copy of an address to the next one's. Only stacks have such copies.
    lane_stride: u32,
    /// In global memory, the first address of the allocation.
    pub(super) allocation: Option<u64>,
}

impl Landing {
    /// From the first to the last byte of global memory that an access of `bytes` bytes in each lane touches.
    pub(super) fn bounds(&self, span: &Span, bytes: u32) -> Range<Location> {
        self.location..self.location.plus(u64::from(span.extent) + u64::from(bytes))
    }

    /// Where each lane's access to global memory starts.
    pub(super) fn locations(&self, span: &Span) -> impl Iterator<Item = Location> {
        Mask(span.lanes).lanes().map(move |lane| self.location.plus(span.offsets[lane % 32].into()))
    }
}

/// The allocations that a launch has used last, which spares most accesses a search of the heap.
#[derive(Default)]
pub(crate) struct RecentAllocations {
    ranges: [Range<u64>; 8],
    replaced: usize,
}

impl RecentAllocations {
    #[inline(always)]
    fn find(&mut self, memory: &Memory, address: u64) -> Option<Range<u64>> {
        self.ranges.iter().find(|range| range.contains(&address)).cloned().or_else(|| self.add(memory, address))
    }

    #[inline(never)]
    fn add(&mut self, memory: &Memory, address: u64) -> Option<Range<u64>> {
        let range = memory.allocation(address)?;
        self.replaced = (self.replaced + 1) % self.ranges.len();
        self.ranges[self.replaced] = range.clone();
        Some(range)
    }
}

impl Memory {
    /// Finds where an access goes, if it is aligned and all of it lies in one allocation or window.
    #[inline(always)]
    pub(super) fn land(
        &self,
        access: Access,
        windows: &Windows,
        span: &Span,
        activity: &mut Activity,
    ) -> Option<Landing> {
        if !span.is_aligned(access.bytes) {
            return None;
        }
        let (space, window) = match access.space {
            Space::Generic => (space_of(span.start), span.start / WINDOW_BYTES * WINDOW_BYTES),
            space => (space, 0),
        };
        let (start, length) = (span.start - window, u64::from(span.extent) + u64::from(access.bytes));
        match space {
            Space::Shared => {
                let is_own = window == 0 || window == SHARED_BASE + u64::from(windows.rank) * WINDOW_BYTES;
                let landing = Landing { location: windows.shared.plus(start), lane_stride: 0, allocation: None };
                (is_own && start + length <= windows.shared_bytes).then_some(landing)
            }
            Space::Local => {
                let height = start.checked_sub(windows.stack_bottom()).filter(|_| start + length <= STACK_TOP)?;
                activity.stack_depth = activity.stack_depth.max(STACK_TOP - start);
                let lane_stride = windows.stack_bytes as u32;
                Some(Landing { location: windows.stacks.plus(height), lane_stride, allocation: None })
            }
            _ => {
                let range = activity.allocations.find(self, span.start).filter(|at| length <= at.end - span.start)?;
                activity.touched_host |= range.start >= Pool::Mapped.addresses().start;
                Some(Landing { location: Location::of(span.start), lane_stride: 0, allocation: Some(range.start) })
            }
        }
    }

    /// Prepares the access of each lane to a `T`.
    #[inline(always)]
    pub(crate) fn data<T: Datum>(&self, span: &Span, landing: Landing) -> LaneData<'_, T> {
        let (Landing { location, lane_stride, .. }, size) = (landing, size_of::<T>());
        let offsets = match lane_stride {
            0 => span.offsets,
            _ => each(|lane| span.offsets[lane] + lane_stride * lane as u32),
        };
        let bytes = location.byte_in_word() + span.extent as usize + 31 * lane_stride as usize + size;
        let words = self.words(location, bytes.div_ceil(4));
        LaneData {
            start: words.as_ptr().cast::<u8>().cast_mut().wrapping_add(location.byte_in_word()).cast(),
            is_dense: span.extent as usize == 31 * size
                && (span.lanes, lane_stride) == (!0, 0)
                && span.has_stride(size as u32),
            offsets,
            lanes: span.lanes,
            memory: std::marker::PhantomData,
        }
    }
}

/// A `T` in memory for each lane. Its bounds have been checked once for all lanes.
///
/// It is read and written through a pointer because this is the interpreter's hottest spot, and atomic words cannot be
/// moved as vectors. Another thread may write the same bytes meanwhile. If that is the program's, it has a race on a
/// GPU too. If it is one of ours, the [`Journal`](super::Journal) shows that, and what was computed is thrown away.
pub(crate) struct LaneData<'a, T> {
    /// There is a whole `T` at each of the offsets from here, and it may be written.
    start: *mut T,
    offsets: Lanes,
    lanes: u32,
    /// Whether they are all lanes, side by side.
    is_dense: bool,
    memory: std::marker::PhantomData<&'a Memory>,
}

impl<T: Datum> LaneData<'_, T> {
    #[inline(always)]
    pub(crate) fn get(&self, lane: usize) -> T {
        // SAFETY: `Memory::data` has checked the largest offset, and any bits are a valid `T`.
        unsafe { self.start.byte_add(self.offsets[lane] as usize).read_unaligned() }
    }

    #[inline(always)]
    pub(crate) fn set(&self, lane: usize, value: T) {
        // SAFETY: `Memory::data` has checked the largest offset, and atomic words may be written while shared.
        unsafe { self.start.byte_add(self.offsets[lane] as usize).write_unaligned(value) }
    }

    /// The lanes that take part, lowest first.
    #[inline(always)]
    pub(crate) fn lanes(&self) -> impl Iterator<Item = usize> + use<T> {
        Mask(self.lanes).lanes().map(|lane| lane % 32)
    }

    /// A lane that takes no part gets any value.
    #[inline(always)]
    pub(crate) fn all(&self) -> Lanes<T> {
        if self.is_dense {
            // SAFETY: these are the bytes that `get` reads for the 32 lanes.
            return unsafe { self.start.cast::<Lanes<T>>().read_unaligned() };
        }
        each(|lane| self.get(lane))
    }

    /// Stores lowest lane first, and sets `changed` if that changes memory.
    #[inline(always)]
    pub(crate) fn store(&self, values: &Lanes<T>, changed: &mut bool) {
        if self.is_dense && *changed {
            // SAFETY: these are the bytes that `set` writes for the 32 lanes.
            return unsafe { self.start.cast::<Lanes<T>>().write_unaligned(*values) };
        }
        self.store_each(|lane| values[lane], changed);
    }

    /// The same with a function that gives each lane's value.
    #[inline(always)]
    pub(crate) fn store_each(&self, value: impl Fn(usize) -> T, changed: &mut bool) {
        if !*changed {
            *changed = self.lanes().any(|lane| self.get(lane) != value(lane));
        }
        if self.lanes == !0 {
            for lane in 0..32 {
                self.set(lane, value(lane));
            }
        } else {
            self.lanes().for_each(|lane| self.set(lane, value(lane)));
        }
    }
}
