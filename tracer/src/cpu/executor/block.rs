//! A resident block: its warps, its barriers and its memory.

use std::hash::Hasher;

use warpline_parser::{Dim3, Mask};

use super::queue::{Next, Queue, WarpId};
use super::setup::{LaunchState, Setup, Surroundings};
use super::warp::Warp;
use super::{Device, Grid, Program};
use crate::cpu::isa::BarrierMode;
use crate::cpu::machine::{BarrierResult, Location, Memory, Place, Wait, Windows};
use crate::error::Result;

/// The sixteen named barriers.
#[derive(Default)]
pub(super) struct Barriers {
    barriers: [Barrier; 16],
    /// Those that some lane has reached, a bit each.
    in_use: u32,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// The warps that have arrived with all their lanes, a bit each.
    warps: u32,
    /// How often one has. A warp that does not wait can arrive again before the barrier opens.
    arrivals: u32,
    /// How many threads it waits for; 0 means all that have not exited.
    threads: u32,
    votes: u32,
    yes_votes: u32,
    needs_all: bool,
    /// The time of the latest arrival.
    reached_at: u64,
}

impl Barriers {
    pub(super) fn arrive(&mut self, number: u8, threads: u32, mode: BarrierMode, lanes: u32, yes_votes: u32) {
        let barrier = &mut self.barriers[usize::from(number)];
        (barrier.threads, barrier.needs_all) = (threads, mode == BarrierMode::All);
        barrier.votes += lanes.count_ones();
        barrier.yes_votes += yes_votes.count_ones();
        self.in_use |= 1 << number;
    }
}

/// How much memory each block of a launch has.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    shared_bytes: u64,
    /// For each thread.
    stack_bytes: u64,
    warps: u64,
}

impl Footprint {
    pub(super) fn of(grid: &Grid, device: &Device) -> Self {
        let stack_bytes = u64::from(grid.kernel.info.stack_bytes.unwrap_or(0)) + device.runtime.stack_bytes;
        Self {
            shared_bytes: device.gpu.allocated_shared_bytes(grid.launch.shared_bytes).into(),
            stack_bytes: stack_bytes.next_multiple_of(16).min(1 << 20),
            warps: grid.launch.warps_per_block(),
        }
    }

    pub(super) fn bytes(self) -> u64 {
        self.shared_bytes + self.warps * 32 * self.stack_stride()
    }

    /// An odd number of the host's cache lines, so that the stacks of a warp do not all fall in one set of its cache.
    fn stack_stride(self) -> u64 {
        self.stack_bytes.next_multiple_of(64) | 64
    }
}

/// A block slot. One block after another uses it, and finds zeros in its registers and memory. So nothing
/// depends on which slot a block gets.
pub(super) struct Block {
    pub(super) index: u64,
    pub(super) warps: Vec<Warp>,
    barriers: Barriers,
    /// The warps that have not exited, a bit each.
    live: u32,
    /// Whether a block has used its memory since that was wiped.
    is_used: bool,
}

impl Block {
    /// Makes slot number `slot` of a launch.
    pub(super) fn new(setup: &Setup<'_>, slot: u64) -> Self {
        let footprint = setup.footprint;
        let (Footprint { shared_bytes, stack_bytes, .. }, stack_stride) = (footprint, footprint.stack_stride());
        let (memory, shape) = (Location::SCRATCH.plus(slot * footprint.bytes()), setup.launch.block);
        // The blocks of a cluster have neighbouring slots, in the order of their ranks.
        let (ranks, rank_stride) = (setup.launch.blocks_per_cluster(), footprint.bytes());
        let first_shared = Location::SCRATCH.plus(slot / ranks * ranks * rank_stride);
        let (rank, ranks) = ((slot % ranks) as u32, ranks as u32);
        let warp = |warp: u64| {
            let stacks = memory.plus(shared_bytes + warp * 32 * stack_stride);
            let windows = Windows {
                shared: memory,
                shared_bytes,
                rank,
                ranks,
                first_shared,
                rank_stride,
                stacks,
                stack_bytes,
                stack_stride,
            };
            let threads: [Dim3; 32] = std::array::from_fn(|lane| shape.position_of(warp * 32 + lane as u64));
            let thread = [threads.map(|at| at.x), threads.map(|at| at.y), threads.map(|at| at.z)];
            let place = Place { thread, warp: warp as u32, slots: setup.max_warps_per_sm, windows, ..Place::default() };
            Warp::new(setup.program, WarpId { slot: slot as u32, number: warp as u32 }, place)
        };
        Self {
            index: 0,
            warps: (0..footprint.warps).map(warp).collect(),
            barriers: Barriers::default(),
            live: 0,
            is_used: false,
        }
    }

    /// Starts the block that has `index` in the grid, at the time `now`. The GPU's seats for blocks are numbered
    /// across its SMs first.
    pub(super) fn start(
        &mut self,
        around: Surroundings<'_>,
        state: &mut LaunchState,
        (index, seat): (u64, u64),
        now: u64,
    ) {
        self.wipe(around.memory, state.activity.stack_depth);
        self.is_used = true;
        let (setup, launch) = (around.setup, around.setup.launch);
        let (position, threads) = (launch.grid.position_of(index), launch.block.volume() as u32);
        let (cluster, _) = launch.place_in_cluster(index);
        let sms = u64::from(setup.sms);
        let (sm, first_slot) = ((seat % sms) as u32, (seat / sms * launch.warps_per_block()) as u32);
        let is_recorded = setup.recorded_blocks.iter().any(|blocks| blocks.contains(&index));
        for warp in &mut self.warps {
            warp.is_recorded = is_recorded;
            (warp.place.block, warp.place.sm, warp.place.slot) = (position, sm, first_slot + warp.place.warp);
            warp.restart(setup, !0 >> 32_u32.saturating_sub(threads - 32 * warp.place.warp), cluster, now);
            state.waits.queue.push(now, Next::Warp(warp.flow.waiter.id));
        }
        (self.index, self.live, self.barriers) = (index, !0 >> (32 - self.warps.len()), Barriers::default());
    }

    /// Leaves zeros in its shared memory, and in the top `stack_depth` bytes of its stacks.
    pub(super) fn wipe(&mut self, memory: &Memory, stack_depth: u64) {
        if !std::mem::take(&mut self.is_used) {
            return;
        }
        let (Windows { shared, shared_bytes, stacks, stack_bytes, stack_stride, .. }, depth) =
            (self.warps[0].place.windows, stack_depth.next_multiple_of(4));
        memory.wipe(shared, shared_bytes);
        if depth > 0 {
            (0..32 * self.warps.len() as u64)
                .for_each(|thread| memory.wipe(stacks.plus(thread * stack_stride + stack_bytes - depth), depth));
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.live == 0
    }

    /// The time of the warp that has got furthest.
    pub(super) fn latest_time(&self) -> u64 {
        self.warps.iter().map(|warp| warp.flow.waiter.timer.now).max().unwrap_or(0)
    }

    /// Gives a warp its turn, and queues those that can run after that.
    pub(super) fn run_warp(&mut self, number: usize, around: Surroundings<'_>, state: &mut LaunchState) -> Result<()> {
        let warp = &mut self.warps[number];
        warp.take_turn(around, state, &mut self.barriers)?;
        let waiter = &warp.flow.waiter;
        if warp.flow.paths.active.lanes != 0 && waiter.parked.is_none() {
            state.waits.queue.push(waiter.timer.now, Next::Warp(waiter.id));
        }
        self.after_turn(number, &mut state.waits.queue);
        Ok(())
    }

    /// Counts a warp's exit or its arrival at barriers, and opens those that are now complete.
    fn after_turn(&mut self, warp: usize, queue: &mut Queue) {
        let now = self.warps[warp].flow.waiter.timer.now;
        let live_lanes = self.warps[warp].flow.paths.live;
        if live_lanes == 0 {
            self.live &= !(1 << warp);
        }
        for number in Mask(self.barriers.in_use).lanes() {
            let (barrier, arrived) = (&mut self.barriers.barriers[number], &mut self.warps[warp].flow.arrived[number]);
            if *arrived != 0 && live_lanes & !*arrived == 0 {
                *arrived = 0;
                (barrier.warps, barrier.arrivals) = (barrier.warps | 1 << warp, barrier.arrivals + 1);
                barrier.reached_at = barrier.reached_at.max(now);
            }
            let is_complete = match barrier.threads {
                0 => self.live & !barrier.warps == 0,
                threads => 32 * barrier.arrivals >= threads,
            };
            if is_complete {
                self.open(number, queue);
            }
        }
    }

    fn open(&mut self, number: usize, queue: &mut Queue) {
        let Barrier { warps, votes, yes_votes, needs_all, reached_at, .. } = self.barriers.barriers[number];
        let result =
            BarrierResult { count: yes_votes, holds: if needs_all { yes_votes == votes } else { yes_votes > 0 } };
        for warp in Mask(warps).lanes() {
            self.warps[warp].barrier_result = result;
            self.warps[warp].pass_barrier(number as u8, reached_at, queue);
        }
        let barrier = &mut self.barriers.barriers[number];
        *barrier = Barrier { threads: barrier.threads, ..Barrier::default() };
        if self.warps.iter().all(|warp| warp.flow.arrived[number] == 0) {
            self.barriers.in_use &= !(1 << number);
        }
    }

    pub(super) fn fingerprint(&self, hasher: &mut impl Hasher) {
        self.warps.iter().for_each(|warp| warp.fingerprint(hasher));
    }

    /// Says where each unfinished path is, and what it waits for.
    pub(super) fn describe(&self, program: &Program, memory: &Memory) -> impl Iterator<Item = String> {
        self.warps.iter().flat_map(move |warp| {
            let (paths, place) = (&warp.flow.paths, &warp.place);
            let running = paths.ready.iter().chain([&paths.active]).filter(|path| path.lanes != 0);
            let waiting = paths.waiting.iter().map(|&(path, wait)| {
                let state = match wait {
                    Wait::Convergence(_) => "wait to converge".to_owned(),
                    Wait::Warp { lanes, .. } => format!("wait for lanes {lanes:#010x}"),
                    Wait::Block(Wait::CLUSTER_BARRIER) => "wait for the cluster's barrier".to_owned(),
                    Wait::Block(number) => format!("wait for barrier {number}"),
                };
                (path.lanes, state, path.next - 1)
            });
            let running = running.map(|path| match warp.flow.waiter.awaited {
                Some(awaited) if awaited.lanes & path.lanes != 0 => {
                    (path.lanes, awaited.describe(memory), awaited.index)
                }
                _ => (path.lanes, "loop".to_owned(), path.next),
            });
            running.chain(waiting).map(move |(lanes, state, index)| {
                let at = program.describe(index);
                format!("block {}, warp {}: lanes {lanes:#010x} {state} at {at}", place.block, place.warp)
            })
        })
    }
}
