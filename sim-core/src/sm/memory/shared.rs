//! Shared memory: how many wavefronts through its four-byte banks an access takes.

use warpline_parser::{Addresses, Mask, WARP_SIZE};

use crate::base::scatter;
use crate::gpu::limits::MAX_SHARED_BANKS;
use crate::program::{Action, Memory};

/// How many patterns of addresses are remembered.
const PATTERNS: u32 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wavefronts {
    pub total: u32,
    /// Those that bank conflicts added.
    pub conflicts: u32,
}

/// An access less its base address, on which conflicts do not depend beyond its place within a word.
#[derive(Clone, Copy, Debug, Default)]
struct Pattern {
    /// The mask, the kind of access and that place. No access has a key of zero, since it has lanes.
    key: u64,
    /// The stride, or `i64::MIN` if it has deltas.
    stride: i64,
    wavefronts: Wavefronts,
    deltas: [i64; WARP_SIZE - 1],
}

/// The banks of shared memory. Kernels repeat a few patterns of addresses, so each host thread remembers the latest.
pub(crate) struct SharedBanks {
    /// A power of two.
    count: u32,
    known: Vec<Pattern>,
}

impl SharedBanks {
    pub fn new(count: u32) -> Self {
        Self { count, known: vec![Pattern::default(); PATTERNS as usize] }
    }

    #[inline(always)]
    pub(super) fn wavefronts(&mut self, addresses: Addresses<'_>, mask: Mask, memory: Memory) -> Wavefronts {
        let (stride, deltas) = match addresses {
            Addresses::Strided { stride, .. } => (stride.max(i64::MIN + 1), &[][..]),
            Addresses::Deltas { deltas, .. } => (i64::MIN, deltas),
        };
        let misalignment = (addresses.base() & (u64::from(memory.lane_bytes.max(4)) - 1)) as u8;
        let kind = u32::from_le_bytes([memory.action as u8, memory.lane_bytes, memory.matrices, misalignment]);
        let key = u64::from(mask.0) << 32 | u64::from(kind);
        // Addresses mostly follow from the bits of a lane's number, and these are the deltas to lanes with one bit.
        let sample = match deltas {
            [one, two, _, four, _, _, _, eight, _, _, _, _, _, _, _, sixteen, ..] => {
                one ^ two << 8 ^ four << 16 ^ eight << 24 ^ sixteen << 32
            }
            few => few.iter().fold(stride, |sample, delta| sample.rotate_left(8) ^ delta),
        };
        let known = &mut self.known[scatter(key.wrapping_add_signed(sample), PATTERNS) as usize];
        if (known.key, known.stride) != (key, stride) || !deltas.is_empty() && known.deltas[..deltas.len()] != *deltas {
            (known.key, known.stride, known.wavefronts) = (key, stride, shared(addresses, mask, memory, self.count));
            known.deltas[..deltas.len()].copy_from_slice(deltas);
        }
        known.wavefronts
    }
}

/// Lanes are served in groups that together move 128 bytes. A group takes as many wavefronts as its busiest bank has
/// distinct words, or for an atomic that does more than count, lanes.
#[inline(never)]
fn shared(addresses: Addresses<'_>, mask: Mask, memory: Memory, banks: u32) -> Wavefronts {
    let words = u32::from(memory.lane_bytes).div_ceil(4);
    let broadcasts = !memory.action.is_atomic() || memory.action == Action::Count;
    let mut scratch = [0; WARP_SIZE];
    let addresses = addresses.decode(mask, &mut scratch);
    let mut group_lanes = WARP_SIZE as u32 / words;
    if words > 1 && memory.action == Action::Load && memory.matrices == 0 && neighbours_share(addresses, mask) {
        group_lanes *= 2;
    }
    let groups = if memory.matrices > 0 { memory.matrices.into() } else { WARP_SIZE as u32 / group_lanes };
    let (mut wavefronts, mut rest) = (Wavefronts::default(), addresses);
    for group in 0..groups {
        let lanes = if groups == 1 && memory.matrices == 0 {
            rest.len()
        } else {
            Mask(mask.0 >> (group * group_lanes) & ((1 << group_lanes) - 1)).count()
        };
        let (these, others) = rest.split_at(lanes);
        let taken = busiest_bank(these, words, banks, broadcasts);
        wavefronts.total += taken;
        wavefronts.conflicts += taken.saturating_sub(1);
        rest = others;
    }
    wavefronts
}

/// Whether each lane has the address of the lane next to it, or each that of the lane two along. A wide load then
/// needs only half the wavefronts.
fn neighbours_share(addresses: &[u64], mask: Mask) -> bool {
    let mut by_lane = [0; WARP_SIZE];
    mask.lanes().zip(addresses).for_each(|(lane, &address)| by_lane[lane] = address);
    [1, 2].iter().any(|distance| {
        mask.lanes().all(|lane| mask.0 >> (lane ^ distance) & 1 == 0 || by_lane[lane] == by_lane[lane ^ distance])
    })
}

#[inline]
fn busiest_bank(addresses: &[u64], words: u32, banks: u32, broadcasts: bool) -> u32 {
    // An access of several words is aligned, so it can be treated as one word in fewer, wider banks.
    let (shift, wide_banks) = ((4 * words).ilog2(), (banks / words).max(1));
    let mut latest = [0; MAX_SHARED_BANKS];
    let mut depth = [0u8; MAX_SHARED_BANKS];
    let mut busiest = 0;
    for (lane, address) in addresses.iter().enumerate() {
        let word = address >> shift;
        let bank = (word & u64::from(wide_banks - 1)) as usize % MAX_SHARED_BANKS;
        let repeated = || latest[bank] == word || addresses[..lane].iter().any(|earlier| earlier >> shift == word);
        if depth[bank] == 0 || !(broadcasts && repeated()) {
            depth[bank] += 1;
            busiest = busiest.max(depth[bank]);
        }
        latest[bank] = word;
    }
    u32::from(busiest) * words.div_ceil(banks)
}

#[cfg(test)]
mod tests {
    use warpline_parser::Space;

    use super::*;

    fn wavefronts(action: Action, lane_bytes: u8, address: impl Fn(u64) -> u64) -> u32 {
        let memory = Memory {
            action,
            space: Space::Shared,
            lane_bytes,
            matrices: 0,
            result_registers: 1,
            hints: Default::default(),
        };
        let addresses: Vec<u64> = (0..32).map(address).collect();
        shared(Addresses::encode(&addresses, &mut [0; 31]), Mask::FULL, memory, 32).total
    }

    #[test]
    fn a_stride_of_n_words_conflicts_as_it_divides_the_banks() {
        for (stride, expected) in [(0, 1), (1, 1), (2, 2), (3, 1), (8, 8), (32, 32), (33, 1)] {
            assert_eq!(wavefronts(Action::Load, 4, |lane| lane * stride * 4), expected, "stride {stride}");
        }
    }

    #[test]
    fn lanes_on_one_word_share_a_load_but_not_an_atomic() {
        assert_eq!(wavefronts(Action::Load, 4, |lane| lane % 2 * 128), 2);
        assert_eq!(wavefronts(Action::Atomic, 4, |_| 0), 32);
        assert_eq!(wavefronts(Action::Count, 4, |_| 0), 1);
    }

    #[test]
    fn wide_loads_go_by_half_and_quarter_warps_unless_neighbours_share() {
        assert_eq!(wavefronts(Action::Load, 8, |lane| lane * 8), 2);
        assert_eq!(wavefronts(Action::Load, 16, |lane| lane * 16), 4);
        assert_eq!(wavefronts(Action::Load, 16, |lane| lane / 16 * 16), 2);
    }
}
