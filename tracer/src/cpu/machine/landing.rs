//! The quick way of a load or a store: checking a [`Span`] once for all lanes, and moving their data.

use std::ops::Range;

use warpline_parser::{Mask, Space};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    Access, Activity, Lanes, Location, Memory, Pool, SHARED_BASE, STACK_TOP, Span, WINDOW_BYTES, Windows, space_of,
};

/// What one lane loads or stores: a byte, a half, or one, two or four words.
pub(crate) trait Datum: Copy + PartialEq + FromBytes + IntoBytes + Immutable {}

impl<T: Copy + PartialEq + FromBytes + IntoBytes + Immutable> Datum for T {}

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
    pub(super) fn bounds(&self, span: &Span<'_>, bytes: u32) -> Range<Location> {
        self.location..self.location.plus(u64::from(span.extent) + u64::from(bytes))
    }

    /// Each lane that takes part, and where its access starts.
    pub(crate) fn locations(self, span: Span<'_>) -> impl Iterator<Item = (usize, Location)> {
        let lanes = Mask(span.lanes).lanes().zip(span.distances());
        lanes.map(move |(lane, distance)| {
            (lane, self.location.plus(u64::from(distance) + lane as u64 * u64::from(self.lane_stride)))
        })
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
        for range in &self.ranges {
            if address.wrapping_sub(range.start) < range.end - range.start {
                return Some(range.clone());
            }
        }
        self.add(memory, address)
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
        span: &Span<'_>,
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
                let lane_stride = windows.stack_stride as u32;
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
    pub(crate) fn data<'a, T: Datum>(&'a self, span: &Span<'a>, landing: Landing) -> LaneData<'a, T> {
        // Each mapping has margins, in which the lanes that take no part may lie.
        let lead = u64::from(span.stride) * u64::from(span.lanes.trailing_zeros());
        let (origin, stride) =
            (landing.location.plus(lead.wrapping_neg()), span.stride as usize + landing.lane_stride as usize);
        let largest_offset = if span.offsets.is_some() { span.extent as usize } else { 0 };
        let bytes = origin.byte_in_word() + largest_offset + 31 * stride + size_of::<T>();
        let words = self.words(origin, bytes.div_ceil(4));
        let data = LaneData {
            origin: words.as_ptr().cast::<u8>().cast_mut().wrapping_add(origin.byte_in_word()).cast(),
            stride,
            offsets: span.offsets.unwrap_or(&[0; 32]),
            is_strided: span.offsets.is_none(),
            lanes: span.lanes,
        };
        if landing.allocation.is_some() {
            data.prefetch_sequel();
        }
        data
    }
}

/// A `T` in memory for each lane. Its bounds have been checked once for all lanes.
///
/// It is read and written through a pointer because this is the interpreter's hottest spot, and atomic words cannot be
/// moved as vectors. Another thread may write the same bytes meanwhile. If that is the program's, it has a race on a
/// GPU too. If it is one of ours, the [`Journal`](super::Journal) shows that, and what was computed is thrown away.
pub(crate) struct LaneData<'a, T> {
    /// For each lane there is a whole `T` at `origin + lane * stride + offsets[lane]`, and it may be written.
    origin: *mut T,
    stride: usize,
    offsets: &'a Lanes,
    /// Whether the offsets are all 0.
    is_strided: bool,
    lanes: u32,
}

impl<T: Datum> LaneData<'_, T> {
    #[inline(always)]
    fn place(&self, lane: usize) -> *mut T {
        self.origin.wrapping_byte_add(self.offsets[lane] as usize + lane * self.stride)
    }

    /// A lane that takes no part gets any value.
    #[inline(always)]
    pub(crate) fn get(&self, lane: usize) -> T {
        // SAFETY: `Memory::data` has checked the furthest place, and any bits are a valid `T`.
        unsafe { self.place(lane).read_unaligned() }
    }

    #[inline(always)]
    pub(crate) fn set(&self, lane: usize, value: T) {
        // SAFETY: `Memory::data` has checked the furthest place, and atomic words may be written while shared.
        unsafe { self.place(lane).write_unaligned(value) }
    }

    #[inline(always)]
    pub(crate) fn has_all_lanes(&self) -> bool {
        self.lanes == !0
    }

    /// Visits the lanes that take part, lowest first.
    #[inline(always)]
    pub(crate) fn for_each_lane(&self, mut visit: impl FnMut(usize)) {
        if self.has_all_lanes() {
            for lane in 0..32 {
                visit(lane);
            }
        } else {
            for lane in Mask(self.lanes).lanes() {
                visit(lane % 32);
            }
        }
    }

    #[inline(always)]
    fn is_dense(&self) -> bool {
        self.is_strided && self.stride == size_of::<T>()
    }

    /// The values of all lanes, if those are side by side.
    #[inline(always)]
    pub(crate) fn dense(&self) -> Option<Lanes<T>> {
        // SAFETY: these are the bytes that `get` reads for the 32 lanes.
        if self.is_dense() { Some(unsafe { self.origin.cast::<Lanes<T>>().read_unaligned() }) } else { None }
    }

    /// If the lanes are side by side, has the host fetch what a warp soon after will likely want.
    #[inline(always)]
    fn prefetch_sequel(&self) {
        #[cfg(target_arch = "x86_64")]
        if self.is_dense() {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            for line in 0..size_of::<Lanes<T>>().div_ceil(64) {
                // SAFETY: a prefetch never faults.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(self.origin.wrapping_add(64).wrapping_byte_add(64 * line).cast()) }
            }
        }
    }

    /// The value of all lanes, if they have one address.
    #[inline(always)]
    pub(crate) fn common(&self) -> Option<T> {
        (self.is_strided && self.stride == 0).then(|| self.get(0))
    }

    /// Stores lowest lane first, and sets `changed` if that changes memory.
    #[inline(always)]
    pub(crate) fn store(&self, values: &Lanes<T>, changed: &mut bool) {
        if self.is_dense() && self.has_all_lanes() && *changed {
            // SAFETY: these are the bytes that `set` writes for the 32 lanes.
            return unsafe { self.origin.cast::<Lanes<T>>().write_unaligned(*values) };
        }
        self.store_each(|lane| values[lane], changed);
    }

    /// The same with a function that gives each lane's value.
    #[inline(always)]
    pub(crate) fn store_each(&self, value: impl Fn(usize) -> T, changed: &mut bool) {
        if !*changed {
            *changed = Mask(self.lanes).lanes().any(|lane| self.get(lane) != value(lane));
        }
        self.for_each_lane(
            #[inline(always)]
            |lane| self.set(lane, value(lane)),
        );
    }
}
