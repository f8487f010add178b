//! The L1 data cache: its tags, its misses in flight, and the wavefronts that an access takes in its banks.

use warpline_parser::{Mask, WARP_SIZE};

use super::coalescer::LineAccess;
use crate::base::{Bytes, LINE_BYTES, Line, Sectors, scatter};
use crate::cache::{Allocation, Entry, Eviction, Misses, Requester, Set, TagStore};
use crate::gpu::limits::MAX_L1_TAGS_PER_CYCLE;
use crate::gpu::parameters::{self, Spaces, Stores};
use crate::policy::{Instance, ReplacementPolicy};

pub(super) struct L1 {
    tags: TagStore,
    /// A waiting load is known by its slot in the load-store unit.
    misses: Misses<u16>,
    lines: u64,
    fill_bytes: u32,
    writes_back: Spaces,
    stores: Stores,
    /// Lines that have left, until the load-store unit has seen to them. Clean ones are listed only if it wants them.
    pub evicted: Vec<Entry>,
    lists_clean_lines: bool,
}

/// What has become of a store in L1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stored {
    pub was_present: bool,
    /// Whether it stays there for now, so that L2 need not hear of it.
    pub is_kept: bool,
}

impl L1 {
    pub fn new(l1: &parameters::L1, policy: Instance<dyn ReplacementPolicy>, lists_clean_lines: bool) -> Self {
        let &parameters::L1 { ways, fill_bytes, writes_back, stores, .. } = l1;
        let (tags, misses) = (TagStore::new(0, ways, policy), Misses::default());
        Self { tags, misses, lines: 0, fill_bytes, writes_back, stores, evicted: Vec::new(), lists_clean_lines }
    }

    /// Gives the cache the room that shared memory leaves, and tells whether that has emptied it. If it `may_keep` its
    /// lines, only a change of size does.
    pub fn carve_out(&mut self, l1: &parameters::L1, shared_bytes: u32, may_keep: bool) -> bool {
        let bytes = (l1.size_kib.saturating_sub(l1.reserved_kib) * 1024).saturating_sub(shared_bytes);
        let lines = u64::from(bytes) / LINE_BYTES;
        let empties = std::mem::replace(&mut self.lines, lines) != lines || !may_keep;
        if empties {
            self.tags.resize(lines);
        }
        empties
    }

    /// Makes all dirty lines clean, and gives those of global memory with their dirty sectors.
    pub fn clean(&mut self) -> Vec<(Line, Sectors)> {
        let mut dirty = Vec::new();
        if self.writes_back == Spaces::All {
            self.tags
                .clean_all(|entry| dirty.extend((!entry.line().is_local()).then(|| (entry.line(), entry.dirty()))));
        }
        dirty
    }

    /// Says for whom the next look-ups are.
    #[inline]
    pub fn serve(&mut self, is_fill: bool, requester: impl FnOnce() -> Requester) {
        self.tags.serve(is_fill, requester);
    }

    /// Lines are shuffled within each 16 KiB, so contiguous data still fills all sets evenly. What does not fit then
    /// misses here and there and holds up many batches of loads, as in the `l1_capacity` probe, and not in one stretch.
    #[inline(always)]
    fn set_of(&self, line: Line) -> Set {
        const GROUP: u64 = 128;
        let within = (line.0 ^ u64::from(scatter(line.0 / GROUP, GROUP as u32))) * 5 % GROUP;
        self.tags.set_by_remainder(line, line.0 / GROUP * GROUP + within)
    }

    pub fn flush(&mut self) {
        self.tags.flush();
    }

    /// Asks the host for what a look-up or a fill of the line will need.
    #[inline(always)]
    pub fn prefetch(&self, line: Line) {
        self.tags.prefetch(self.set_of(line));
        self.misses.prefetch(line);
    }

    /// The sectors of a load that are not there.
    #[inline(always)]
    pub fn lacking(&mut self, line: Line, bytes: Bytes, eviction: Eviction) -> Sectors {
        let Some(mut way) = self.tags.look_up(self.set_of(line), line) else { return bytes.sectors() };
        way.prioritize(eviction);
        // A global sector must be whole to hit. Of local memory, the bytes that were written are enough.
        let needed = if line.is_local() { bytes.without(way.written()) } else { bytes };
        needed.sectors().without(way.entry().valid())
    }

    /// Looks up the bytes of a load. If it has to wait, this gives the sectors to fetch, which leaves out those that
    /// are on their way, and [`L1::fill`] later gives `waiter` back.
    #[inline(always)]
    pub fn load(&mut self, line: Line, bytes: Bytes, eviction: Eviction, waiter: u16) -> Option<Sectors> {
        let lacking = self.lacking(line, bytes, eviction);
        if lacking.is_empty() {
            return None;
        }
        Some(self.misses.wait(line, lacking, lacking.widened_to(self.fill_bytes), waiter))
    }

    /// Takes the bytes of a store, without fetching the rest.
    #[inline]
    pub fn store(&mut self, line: Line, bytes: Bytes, eviction: Eviction) -> Stored {
        let (set, is_kept) = (self.set_of(line), self.writes_back.include(line.is_local()));
        let allocation = self.tags.for_store(set, line, bytes, if is_kept { Stores::Allocate } else { self.stores });
        let Some(Allocation { mut way, was_present, evicted }) = allocation else { return Stored::default() };
        way.write(bytes);
        way.prioritize(eviction);
        way.mark_dirty(if is_kept { bytes.sectors() } else { Sectors::NONE });
        self.list(evicted);
        Stored { was_present, is_kept }
    }

    #[inline]
    fn list(&mut self, evicted: Entry) {
        if !evicted.dirty().is_empty() || self.lists_clean_lines && !evicted.is_empty() {
            self.evicted.push(evicted);
        }
    }

    /// Drops sectors that an atomic is about to change in L2.
    #[inline(always)]
    pub fn invalidate(&mut self, line: Line, sectors: Sectors) {
        if let Some(mut way) = self.tags.peek(self.set_of(line), line) {
            way.invalidate(sectors);
        }
    }

    /// Takes sectors from L2, and gives `serve` the loads that now have all that they need of this line.
    #[inline(always)]
    pub fn fill(&mut self, line: Line, sectors: Sectors, eviction: Eviction, serve: impl FnMut(u16)) {
        if let Some(Allocation { mut way, evicted, .. }) = self.tags.allocate(self.set_of(line), line) {
            way.validate(sectors);
            way.prioritize(eviction);
            self.list(evicted);
        }
        self.misses.fill(line, sectors, serve);
    }
}

/// The cycles for which a global or local access holds L1. Its tags and its data are stages of a pipeline, so the
/// slower of them counts, and each takes as long as its busiest bank. Nsight Compute's counts of both for every stride
/// (gpu-benches, `gpu-strides`) show that, and that the bank of a tag is the XOR of the digits of its line's number.
#[inline(always)]
pub(super) fn wavefronts(lines: &[LineAccess], tag_banks: u32) -> u32 {
    if lines.len() == 1 { 1 } else { busiest_bank(lines, tag_banks) }
}

#[inline(never)]
fn busiest_bank(lines: &[LineAccess], tag_banks: u32) -> u32 {
    const LOW_BITS: u32 = u32::MAX / 0xff;
    // The 32 banks of data have a byte each to count in, the even ones in one array and the odd ones in the other.
    let (mut tags, mut even, mut odd) = ([0u8; MAX_L1_TAGS_PER_CYCLE], [0u32; 4], [0u32; 4]);
    for access in lines {
        let digit = match tag_banks {
            ..=2 => xor_of_digits::<1>(access.line),
            3..=4 => xor_of_digits::<2>(access.line),
            _ => xor_of_digits::<3>(access.line),
        };
        tags[digit.min(digit.wrapping_sub(tag_banks)) as usize % MAX_L1_TAGS_PER_CYCLE] += 1;
        let words = access.bytes.0.map(|bytes| bytes | bytes >> 1).map(|pairs| pairs | pairs >> 2);
        even = std::array::from_fn(|sector| even[sector] + (words[sector] & LOW_BITS));
        odd = std::array::from_fn(|sector| odd[sector] + (words[sector] >> 4 & LOW_BITS));
    }
    let data = [even, odd].map(|counts| counts.map(u32::to_ne_bytes));
    let data: [u8; 32] = std::array::from_fn(|bank| data.as_flattened().as_flattened()[bank]);
    greatest(&data).max(greatest(&tags)).into()
}

/// Only as a function of its own does this become a few vector instructions.
#[inline(never)]
fn greatest<const N: usize>(counts: &[u8; N]) -> u8 {
    counts.iter().copied().fold(0, u8::max)
}

#[inline(always)]
fn xor_of_digits<const BITS: u32>(line: Line) -> u32 {
    (0..6).fold(line.0, |bits, step| bits ^ bits.unbounded_shr(BITS << step)) as u32 % (1 << BITS)
}

/// The least wavefronts of an access, even if all lanes want one word: wide ones go by halves or quarters of a warp.
#[inline]
pub(super) fn lane_groups(mask: Mask, lane_bytes: u8) -> u32 {
    if lane_bytes <= 4 {
        return u32::from(!mask.is_empty());
    }
    let lanes = WARP_SIZE as u32 / u32::from(lane_bytes).div_ceil(4);
    (0..WARP_SIZE as u32).step_by(lanes as usize).filter(|first| mask.0 >> first << (32 - lanes) != 0).count() as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Eviction::Normal;
    use crate::gpu::Parameters;

    const WORD: Bytes = Bytes([0xf, 0, 0, 0]);

    fn l1() -> L1 {
        let gpu = Parameters::h100(&[]);
        let policies = gpu.policies();
        L1::new(&gpu.l1, policies.make(&policies.l1, 0), false)
    }

    #[test]
    fn a_second_load_waits_for_the_fetch_of_the_first_and_a_third_hits() {
        let (mut l1, mut served) = (l1(), Vec::new());
        assert_eq!(
            [1, 2].map(|waiter| l1.load(Line(9), WORD, Normal, waiter)),
            [Some(Sectors(1)), Some(Sectors::NONE)]
        );
        l1.fill(Line(9), Sectors(1), Normal, |load| served.push(load));
        assert_eq!((served, l1.load(Line(9), WORD, Normal, 3)), (vec![2, 1], None));
    }

    #[test]
    fn a_partly_written_sector_hits_only_in_local_memory() {
        let mut l1 = l1();
        let misses = [Line(9), Line::LOCAL_MEMORY]
            .map(|line| !l1.store(line, WORD, Normal).was_present && l1.load(line, WORD, Normal, 0).is_some());
        assert_eq!(misses, [true, false]);
    }

    #[test]
    fn lines_share_a_wavefront_unless_they_want_the_same_bank_of_tags_or_of_data() {
        let two = |second: u64, word: u32| {
            let access = |line, word| LineAccess { line: Line(line), bytes: Bytes([word, 0, 0, 0]), operations: 0 };
            wavefronts(&[access(0, 0x0f), access(second, word)], 4)
        };
        assert_eq!([two(1, 0xf0), two(1, 0x0f), two(0b0101, 0xf0), two(0b0101, 0x0f)], [1, 2, 2, 2]);
        assert_eq!([4, 8, 16].map(|bytes| lane_groups(Mask(0x1_0101), bytes)), [1, 2, 3]);
    }
}
