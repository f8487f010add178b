//! Works out from its addresses what a memory instruction asks of the load-store unit, and counts that.

use warpline_parser::{Addresses, Launch, Mask, Space, WARP_SIZE};

use super::access::{Access, Work};
use super::coalescer::{self, LineAccess};
use super::l1;
use super::shared::SharedBanks;
use crate::base::SECTOR_BYTES;
use crate::gpu::Parameters;
use crate::gpu::limits::MAX_WARPS;
use crate::memory::Purpose;
use crate::policy::AccessKind;
use crate::program::{Action, CachePolicy, Gate, Hints, L1Use, Memory, Op};
use crate::results::{Counter, Level, Tally};
use crate::sm::context::{Output, World};
use crate::sm::warp::Warp;

pub(super) struct AddressUnit {
    /// The number of the SM's first warp slot among those of the chip. Each slot has local memory of its own.
    first_warp: usize,
    /// How long one register of a warp takes to return to its sub-core.
    register_cycles: u32,
}

impl AddressUnit {
    pub fn new(sm: usize, gpu: &Parameters) -> Self {
        Self { first_warp: sm * MAX_WARPS, register_cycles: gpu.lsu.register_cycles() }
    }

    /// Fills in `access`, and `lines` if it goes to global or local memory. `operands` is the number of its operands
    /// that have addresses in the trace.
    #[inline(always)]
    pub fn describe(
        &self,
        access: &mut Access,
        lines: &mut Vec<LineAccess>,
        warp: &Warp,
        (memory, operands): (Memory, u8),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let gpu = world.gpu;
        let mut is_shared = memory.space == Space::Shared;
        if let Some(addresses) = operands.checked_sub(1).and_then(|last| warp.addresses(last)) {
            out.tallies[access.kernel].instructions[access.index as usize].requests += 1;
            access.wavefronts = 0;
            if memory.space == Space::Generic {
                self.add_generic_lanes(access, lines, warp, (memory, addresses), world, out);
            } else {
                self.add_lanes(access, lines, warp, (memory, addresses, warp.mask), world, out);
            }
            if memory.action == Action::Copy
                && operands > 1
                && let Some(destination) = warp.addresses(0)
            {
                let tally = &mut out.tallies[access.kernel];
                access.wavefronts +=
                    count_shared((destination, warp.mask, memory), access.index, gpu, out.shared_banks, tally);
            }
            is_shared = lines.is_empty();
            let returns_data = !matches!(memory.action, Action::Store | Action::Reduction | Action::Prefetch);
            access.level = returns_data.then_some(if is_shared { Level::Shared } else { Level::L1 });
            access.cache_policy = CachePolicy(warp.detail().map_or(0, |detail| detail.cache_policy));
        }
        // The latency of the texture pipe is that of a hit, so it already has L1's.
        if access.gate != Gate::Texture {
            access.latency += if is_shared { gpu.shared.latency_cycles } else { gpu.l1.latency_cycles };
        }
        // A result goes back to the sub-core a wavefront, a line or a register at a time, whichever are most.
        let pieces = access.wavefronts.max(lines.len() as u32).max(memory.result_registers.into());
        access.latency += (pieces - 1) * self.register_cycles;
    }

    /// Each lane's address decides its space.
    #[inline(never)]
    fn add_generic_lanes(
        &self,
        access: &mut Access,
        lines: &mut Vec<LineAccess>,
        warp: &Warp,
        (memory, addresses): (Memory, Addresses<'_>),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (launch, mut scratch) = (&world.kernels[access.kernel].kernel.launch, [0; WARP_SIZE]);
        let addresses = addresses.decode(warp.mask, &mut scratch);
        for space in [Space::Shared, Space::Local, Space::Global] {
            let (mut mask, mut own) = (Mask(0), [0; WARP_SIZE]);
            let is_there = |&(_, &address): &(usize, &u64)| space_of(memory.space, address, launch) == space;
            for (lane, &address) in warp.mask.lanes().zip(addresses).filter(is_there) {
                (own[mask.count()], mask.0) = (address, mask.0 | 1 << lane);
            }
            if !mask.is_empty() {
                let mut deltas = [0; WARP_SIZE - 1];
                let addresses = Addresses::encode(&own[..mask.count()], &mut deltas);
                self.add_lanes(access, lines, warp, (Memory { space, ..memory }, addresses, mask), world, out);
            }
        }
    }

    /// Adds to `access` and `lines` what some lanes ask of one space.
    #[inline(always)]
    fn add_lanes(
        &self,
        access: &mut Access,
        lines: &mut Vec<LineAccess>,
        warp: &Warp,
        (memory, addresses, mask): (Memory, Addresses<'_>, Mask),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (tally, first) = (&mut out.tallies[access.kernel], lines.len());
        match memory.space {
            Space::Shared if memory.action == Action::Prefetch => return,
            Space::Shared => {
                access.wavefronts +=
                    count_shared((addresses, mask, memory), access.index, world.gpu, out.shared_banks, tally);
                return;
            }
            Space::Local => {
                coalescer::local(addresses, mask, memory.lane_bytes, (self.first_warp + warp.id.index()) as u64, lines);
            }
            _ => match (access.gate == Gate::Texture).then(|| warp.addresses(0)).flatten() {
                Some(first_texels) => coalescer::texels([first_texels, addresses], mask, memory.lane_bytes, lines),
                None => coalescer::global(addresses, mask, memory.lane_bytes, lines),
            },
        }
        if world.gpu.ideal.coalescing && first == 0 && !memory.action.is_atomic() && access.gate != Gate::Texture {
            coalescer::pack(lines, memory.lane_bytes);
        }
        let lines = &mut lines[first..];
        if memory.action.is_atomic() {
            coalescer::count_operations(addresses, (mask, memory.lane_bytes), lines);
        }
        count_lines(lines, access, mask, memory, world.gpu, tally);
        if memory.space != Space::Local && memory.action != Action::Prefetch {
            let banks = world.map.banks_among(lines.iter().map(|access| access.line), out.dram_banks);
            tally.memory.dram_banks_per_request.record(banks);
        }
        let wavefronts =
            l1::wavefronts(lines, world.gpu.l1.tags_per_cycle).max(l1::lane_groups(mask, memory.lane_bytes));
        tally.counters[Counter::L1ExtraWavefronts] += u64::from(wavefronts.saturating_sub(1));
        access.wavefronts += wavefronts;
    }
}

/// The space that an address lies in, if an instruction for `space` gives it.
#[inline]
pub(in crate::sm) fn space_of(space: Space, address: u64, launch: &Launch) -> Space {
    let window = |base: u64| address.wrapping_sub(base) / Launch::WINDOW_BYTES;
    match space {
        Space::Generic if window(launch.shared_base) == 0 => Space::Shared,
        Space::Generic if window(launch.local_base) == 0 => Space::Local,
        Space::Generic if launch.cluster.is_some() && window(launch.shared_base) < launch.blocks_per_cluster() => {
            Space::Shared
        }
        Space::Generic => Space::Global,
        known => known,
    }
}

/// The distinct offsets at which the lanes of an `LDC` read their bank, or none if the trace does not give them.
#[inline(always)]
pub(in crate::sm) fn constant_offsets(warp: &Warp, op: &Op) -> Vec<u16> {
    let addresses = (op.address_operands > 0 && op.constant.is_some()).then(|| warp.addresses(0)).flatten();
    addresses.map_or_else(Vec::new, |addresses| distinct_words(addresses, warp.mask))
}

#[inline(never)]
fn distinct_words(addresses: Addresses<'_>, mask: Mask) -> Vec<u16> {
    let mut offsets: Vec<u16> =
        addresses.decode(mask, &mut [0; WARP_SIZE]).iter().map(|&offset| offset as u16 & !3).collect();
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}

/// Counts an access of the lanes of `mask` to global or local memory, and gives `access` the work that it needs.
#[inline(always)]
fn count_lines(
    lines: &[LineAccess],
    access: &mut Access,
    mask: Mask,
    memory: Memory,
    gpu: &Parameters,
    tally: &mut Tally,
) {
    use Counter::*;
    let local = memory.space == Space::Local;
    let is_held = gpu.l1.holds.include(local || access.gate == Gate::Texture);
    let bypasses_l1 = memory.hints.l1 == L1Use::Bypass && !local || !is_held;
    access.hints = Hints { l1: if is_held { memory.hints.l1 } else { L1Use::NoAllocate }, ..memory.hints };
    access.kind = match memory.action {
        Action::Load | Action::Copy => AccessKind::Load,
        Action::Prefetch => AccessKind::Prefetch,
        Action::Store => AccessKind::Store,
        Action::Atomic | Action::Swap | Action::Count | Action::Reduction => AccessKind::Atomic,
    };
    access.work = match memory.action {
        _ if gpu.ideal.l1 => Work::OnChip,
        Action::Load | Action::Copy if bypasses_l1 => Work::Direct(Purpose::Read),
        Action::Prefetch if bypasses_l1 => Work::Direct(Purpose::Prefetch),
        Action::Load | Action::Copy | Action::Prefetch => Work::Load,
        Action::Store => Work::Store,
        Action::Atomic | Action::Swap | Action::Count => Work::Direct(Purpose::Atomic),
        Action::Reduction => Work::Direct(Purpose::Reduction),
    };
    let (request_counter, sector_counter, hit_counter) = match (memory.action, local) {
        (Action::Prefetch, _) => return,
        _ if access.gate == Gate::Texture => (None, TextureSectors, Some(TextureHits)),
        (Action::Load | Action::Copy, true) => (None, LocalLoadSectors, Some(LocalLoadHits)),
        (Action::Load | Action::Copy, false) => (Some(GlobalLoadRequests), GlobalLoadSectors, Some(GlobalLoadHits)),
        (Action::Store, true) => (None, LocalStoreSectors, None),
        (Action::Store, false) => (Some(GlobalStoreRequests), GlobalStoreSectors, Some(GlobalStoreHits)),
        (Action::Atomic | Action::Swap | Action::Count, _) => (None, AtomicSectors, None),
        (Action::Reduction, _) => (None, ReductionSectors, None),
    };
    access.hit_counter = hit_counter;
    let sectors: u64 =
        lines.iter().map(|line| u64::from(line.bytes.sectors().count().max(line.operations.into()))).sum();
    tally.counters[sector_counter] += sectors;
    if let Some(counter) = request_counter {
        tally.counters[counter] += 1;
    }
    let row = &mut tally.instructions[access.index as usize];
    let packed = (mask.count() as u64 * u64::from(memory.lane_bytes)).div_ceil(SECTOR_BYTES);
    row.sectors += sectors;
    if let Some(counter) = hit_counter.filter(|_| gpu.ideal.l1) {
        tally.counters[counter] += sectors;
        row.l1_hits += sectors;
    }
    // The trace does not say how large a texel is.
    row.ideal_sectors += if access.gate == Gate::Texture { sectors } else { packed.min(sectors) };
    if !local {
        tally.memory.sectors_per_request.record(sectors);
    }
}

/// Counts an access to shared memory by the instruction at `index`, and gives its wavefronts.
#[inline(always)]
fn count_shared(
    (addresses, mask, memory): (Addresses<'_>, Mask, Memory),
    index: u32,
    gpu: &Parameters,
    banks: &mut SharedBanks,
    tally: &mut Tally,
) -> u32 {
    let mut cost = banks.wavefronts(addresses, mask, memory);
    if gpu.ideal.shared_banks {
        cost.total -= std::mem::take(&mut cost.conflicts);
    }
    let (wavefronts, conflicts) = (u64::from(cost.total), u64::from(cost.conflicts));
    tally.counters[Counter::SharedRequests] += 1;
    tally.counters[Counter::SharedWavefronts] += wavefronts;
    tally.counters[Counter::SharedBankConflicts] += conflicts;
    tally.memory.wavefronts_per_request.record(wavefronts);
    let row = &mut tally.instructions[index as usize];
    row.wavefronts += wavefronts;
    row.bank_conflicts += conflicts;
    cost.total
}
