//! A warp's side of a wait: turns the details of its trace into visits to words, and holds it until they are served.

use warpline_parser::{Detail, Kernel, Launch, Space, WARP_SIZE};

use super::words::{Outcome, Visit};
use crate::base::{Cycle, KernelSlot, Line};
use crate::gpu::Parameters;
use crate::memory::response_cycles;
use crate::program::{Action, Kind, Op, Slots};
use crate::results::Stall;
use crate::sm::context::World;
use crate::sm::memory::space_of;
use crate::sm::warp::{Warp, WarpId};

/// The chip keeps the words of a cluster's shared memory beside those of global memory, from this address on. Each
/// cluster has room for 256 blocks there.
const CLUSTER_WORDS: u64 = 1 << 63;
const CLUSTER_BYTES: u64 = 256 * Launch::WINDOW_BYTES;

/// What lets a warp go on, once the thing that it waits for has happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiter {
    pub sm: u16,
    pub kernel: KernelSlot,
    pub(in crate::sm) warp: WarpId,
    /// The entries of its scoreboard that are held, and the reason to give for that.
    pub(in crate::sm) slots: Slots,
    pub(in crate::sm) reason: Stall,
    /// When it goes on if it does not have to wait, and how long the answer takes to reach it otherwise.
    earliest: Cycle,
    answer_cycles: u32,
    /// For the report of a deadlock: its block's linear index, its number in that, and the index of the instruction.
    pub place: (u64, u32, u32),
}

impl Waiter {
    /// A warp that calls the driver, at `now`, and goes on `cycles` after its threads have been served.
    pub(in crate::sm) fn in_driver(warp: &Warp, sm: usize, now: Cycle, cycles: u32) -> Self {
        let (slots, reason) = (Slots::counters(Slots::PAUSE | Slots::DRAIN), Stall::LongScoreboard);
        Self {
            sm: sm as u16,
            kernel: warp.kernel,
            warp: warp.id,
            slots,
            reason,
            earliest: now + cycles,
            answer_cycles: cycles,
            place: (0, 0, 0),
        }
    }

    /// When its result is there.
    pub fn ready_at(&self, outcome: Outcome) -> Cycle {
        outcome.served.map_or(self.earliest, |served| self.earliest.max(served + self.answer_cycles))
    }
}

impl Visit<Waiter> {
    pub fn waiter(&self) -> Option<Waiter> {
        self.awaits.map(|(_, waiter)| waiter)
    }

    /// Its warp, if that waits while the word has had `writes` writes.
    pub fn waiting_warp(&self, writes: u32) -> Option<WaitingWarp> {
        let (awaited, Waiter { place, .. }) = self.awaits?;
        let address = if self.word >= CLUSTER_WORDS { self.word % CLUSTER_BYTES } else { self.word };
        let what = format!("for write {awaited} to address {address:#x}, which has had {writes}");
        Some(WaitingWarp { place, has_issued: true, what })
    }
}

/// A warp in the report of a deadlock.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaitingWarp {
    /// Its block's linear index, its number in that, and the index of an instruction.
    pub place: (u64, u32, u32),
    /// Whether it waits at that instruction, and not before it.
    pub has_issued: bool,
    pub what: String,
}

impl WaitingWarp {
    pub fn describe(&self, Kernel { launch, code, .. }: &Kernel) -> String {
        let ((block, warp, index), at) = (self.place, if self.has_issued { "at" } else { "before" });
        let (block, pc) = (launch.grid.position_of(block), code.instructions[index as usize].pc);
        format!(
            "kernel {} ({}), block {block}, warp {warp} waits {at} PC {pc:#06x} {}",
            launch.id, code.name, self.what
        )
    }
}

/// The cycles for which an instruction pauses its warp, or for which a waiting warp sleeps between its polls.
pub(in crate::sm) fn pause_cycles(detail: &Detail, gpu: &Parameters) -> u64 {
    let cycles = detail.pause_cycles.saturating_add(gpu.cycles(detail.pause_nanoseconds as f64) as u64);
    cycles.min(Cycle::LAST.0)
}

/// The visits of the memory instruction that a warp has just issued, each with whether only its block has the word.
/// The instruction leaves for memory at `start`, and `block` is the linear index of the warp's block.
pub(in crate::sm) fn visits(
    warp: &Warp,
    op: &Op,
    detail: &Detail,
    (sm, block): (usize, u64),
    start: Cycle,
    world: &World<'_>,
) -> Vec<(bool, Visit<Waiter>)> {
    let (Kind::Memory(memory), Some(addresses)) = (op.kind, warp.addresses(0).filter(|_| op.address_operands > 0))
    else {
        return Vec::new();
    };
    let (gpu, kernel) = (world.gpu, &world.kernels[warp.kernel]);
    let launch = &kernel.kernel.launch;
    let visit = |(lane, &address): (usize, &u64)| {
        let awaited =
            detail.waits.iter().find(|&&(waiting, _)| usize::from(waiting) == lane).map(|&(_, writes)| writes);
        let signals = detail.signals.0 >> lane & 1 == 1;
        if awaited.is_none() && !signals {
            return None;
        }
        let is_shared = space_of(memory.space, address, launch) != Space::Global;
        let (word, way) = if !is_shared {
            (address, Way::to_l2(sm, address, memory.action, world))
        } else if launch.blocks_per_cluster() == 1 {
            (address % Launch::WINDOW_BYTES, Way::to_shared_memory(world))
        } else {
            let (cluster, rank) = launch.place_in_cluster(block);
            let within = match memory.space {
                Space::Generic => address.wrapping_sub(launch.shared_base) % CLUSTER_BYTES,
                _ => u64::from(rank % 256) * Launch::WINDOW_BYTES + address % Launch::WINDOW_BYTES,
            };
            let is_remote = within / Launch::WINDOW_BYTES != u64::from(rank);
            (CLUSTER_WORDS | cluster.wrapping_mul(CLUSTER_BYTES) | within, Way::in_cluster(is_remote, world))
        };
        let waiter = Waiter {
            sm: sm as u16,
            kernel: warp.kernel,
            warp: warp.id,
            slots: warp.result_slots(op).and(Slots::DRAIN),
            reason: if is_shared { Stall::ShortScoreboard } else { Stall::LongScoreboard },
            earliest: start + way.least_cycles,
            answer_cycles: way.back_cycles,
            place: (block, warp.number, warp.index),
        };
        // Between two polls, a warp compares what it has read and branches back.
        let loop_cycles = gpu.sm.predicate_latency_cycles + gpu.sm.branch_cycles + gpu.sm.refetch_cycles;
        let visit = Visit {
            word: word & !3,
            awaits: awaited.map(|writes| (writes, waiter)),
            signals,
            swaps: memory.action == Action::Swap,
            arrival: start + way.there_cycles,
            round_trip_cycles: way.there_cycles + way.back_cycles + loop_cycles,
            sleep_cycles: pause_cycles(detail, gpu),
            service_cycles: way.service_cycles,
        };
        Some((is_shared && word < CLUSTER_WORDS, visit))
    };
    warp.mask.lanes().zip(addresses.decode(warp.mask, &mut [0; WARP_SIZE])).filter_map(visit).collect()
}

/// The times on the way from a warp to a word and back.
struct Way {
    there_cycles: u32,
    back_cycles: u32,
    /// No answer is quicker than this.
    least_cycles: u32,
    service_cycles: f32,
}

impl Way {
    fn to_shared_memory(World { gpu, .. }: &World<'_>) -> Self {
        let (half, service_cycles) = (gpu.shared.latency_cycles / 2, gpu.lsu.interval_cycles as f32);
        Self { there_cycles: half, back_cycles: half + 1, least_cycles: 1, service_cycles }
    }

    /// The chip decides these waits, so even one for the block's own memory lasts a window.
    fn in_cluster(is_remote: bool, world: &World<'_>) -> Self {
        let (own, least_cycles) = (Self::to_shared_memory(world), world.gpu.cluster.latency_cycles);
        let there_cycles = own.there_cycles + if is_remote { least_cycles } else { 0 };
        Self { there_cycles, back_cycles: own.back_cycles + least_cycles, least_cycles, ..own }
    }

    /// The way leads to the word's home, because a write removes the other partition's copy.
    fn to_l2(sm: usize, address: u64, action: Action, World { gpu, map, .. }: &World<'_>) -> Self {
        let (_, spot) = map.spot(Line::containing(address));
        let link_cycles = if map.near_slice(spot, sm as u16) == spot.home() {
            0
        } else {
            gpu.in_l2_domain(gpu.l2.link_latency_cycles)
        };
        let l2_cycles =
            if action.is_atomic() { gpu.l2.atomic_l2_cycles.max(gpu.l2.same_address_l2_cycles) } else { 1.0 };
        Self {
            there_cycles: gpu.crossbar.latency_cycles + link_cycles,
            back_cycles: link_cycles + response_cycles(gpu) + gpu.l1.latency_cycles,
            // That is at least a window, so the chip can answer before the SM needs to know.
            least_cycles: gpu.crossbar.latency_cycles + response_cycles(gpu),
            service_cycles: (l2_cycles * gpu.sm.clock_mhz / gpu.l2.clock_mhz) as f32,
        }
    }
}
