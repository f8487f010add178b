//! Running a grid. The warp that is earliest in time has the next turn. Blocks or clusters that cannot affect each
//! other's course run one after another, and otherwise as many are resident as on the GPU. Nothing depends on the
//! host's timing, unless the kernel itself waits for the host.

use std::hash::Hasher;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHasher;

use super::block::Block;
use super::cluster::Cluster;
use super::queue::{Next, WarpId};
use super::setup::{LaunchState, Setup};
use super::team::{self, PART_INSTRUCTIONS};
use super::waits::Waits;
use super::watchdog::{Round, Watchdog};
use super::{Device, Grid, Program, Sink};
use crate::cpu::machine::{Activity, RecentAllocations};
use crate::error::{Context, Error, Result};
use crate::names::brief_name;
use crate::recorder::Caveat;

/// The most paths that the report of a deadlock lists.
const REPORTED_PATHS: usize = 8;
/// Warp instructions between pauses: some hundredths of a second.
const PAUSE_INSTRUCTIONS: u64 = 1 << 17;
/// Less work than this is not worth starting threads for.
const TEAM_INSTRUCTIONS: u64 = 4 * PART_INSTRUCTIONS;
/// If one thread is all that there is room for, the question is asked again after this many instructions.
const BUSY_INSTRUCTIONS: u64 = 1 << 20;

/// Why [`Execution::advance`] returned.
pub(crate) enum Progress {
    Finished,
    /// It has run for a while, and can go on.
    Paused,
    /// Only a write by the host to mapped memory can let it go on.
    WaitsForHost,
    /// Threads have failed an `assert`, which ends the kernel. The device's runtime has their messages.
    AssertionFailed,
}

/// A grid that is running.
pub(crate) struct Execution<'a> {
    device: &'a mut Device,
    grid: &'a Grid,
    setup: Setup<'a>,
    state: LaunchState,
    sink: Option<&'a mut dyn Sink>,
    /// By slot. A finished block stays in its slot if there is no other to take its place.
    blocks: Vec<Block>,
    unfinished_blocks: u64,
    next_block: u64,
    /// Blocks run on this thread alone until there have been this many instructions.
    alone_until: u64,
    /// The time of the blocks that teams have run.
    team_cycles: u64,
    watchdog: Watchdog,
    /// What has happened so far in this round, which lasts until the next turn is later than `round_end`.
    round: Round,
    round_end: u64,
    has_waited_for_host: bool,
}

impl<'a> Execution<'a> {
    /// The children that the grid launches are left in the device's runtime.
    pub(crate) fn new(
        device: &'a mut Device,
        grid: &'a Grid,
        program: &'a Program,
        sink: Option<&'a mut impl Sink>,
    ) -> Self {
        let (ignores_strays, allows_stray_stores) = (program.first_stray_load().is_some(), device.allows_stray_stores);
        let activity = Activity { ignores_strays, allows_stray_stores, ..Activity::default() };
        device.runtime.assertions.clear();
        device.runtime.called.clear();
        Self {
            setup: Setup::new(device, grid, program, sink.as_ref().map_or_else(Vec::new, |sink| sink.wanted_blocks())),
            device,
            grid,
            state: LaunchState { activity, ..LaunchState::default() },
            sink: sink.map(|sink| sink as &mut dyn Sink),
            blocks: Vec::new(),
            unfinished_blocks: 0,
            next_block: 0,
            alone_until: 0,
            team_cycles: 0,
            watchdog: Watchdog::default(),
            round: Round::default(),
            round_end: 0,
            has_waited_for_host: false,
        }
    }

    /// Runs until the grid ends or must wait, or for a short while.
    pub(crate) fn advance(&mut self) -> Result<Progress> {
        let pause = self.state.instructions + PAUSE_INSTRUCTIONS;
        if self.blocks.is_empty() {
            let spans_blocks = self.setup.program.pacing.as_ref().is_some_and(|pacing| pacing.spans_blocks);
            self.add_slots(if spans_blocks { self.setup.max_resident } else { self.grid.launch.blocks_per_cluster() })?;
        }
        while self.unfinished_blocks > 0 || self.next_block < self.grid.launch.grid.volume() {
            if self.state.instructions >= pause {
                return Ok(Progress::Paused);
            }
            if self.unfinished_blocks == 0 {
                if !self.run_team()? {
                    self.start_block(0, self.blocks[0].latest_time());
                }
                continue;
            }
            if self.state.waits.queue.next_time() <= self.round_end {
                self.next_turn()?;
                if !self.device.runtime.assertions.is_empty() {
                    return Ok(Progress::AssertionFailed);
                }
                continue;
            }
            if self.end_round() && !self.add_slots(self.setup.max_resident)? {
                let polls_host = !self.state.waits.queue.is_empty() && self.state.activity.touched_host;
                self.has_waited_for_host = true;
                return if polls_host { Ok(Progress::WaitsForHost) } else { Err(self.deadlock()) };
            }
        }
        self.advance_device_clock();
        let instructions = self.state.instructions - self.state.dropped_instructions;
        self.sink.iter_mut().for_each(|sink| sink.finish_launch(instructions));
        Ok(Progress::Finished)
    }

    /// How many blocks have finished, and how many instructions warps have executed.
    pub(crate) fn progress(&self) -> (u64, u64) {
        (self.next_block - self.unfinished_blocks, self.state.instructions)
    }

    /// The ways in which what has run may differ from what a GPU would have run.
    pub(crate) fn caveats(&self) -> Vec<Caveat> {
        let (device, activity) = (&self.device, &self.state.activity);
        let doubts = [
            (
                activity.has_strayed,
                "stray load",
                "the kernel reads outside its allocations, where a GPU may hold other values",
            ),
            (
                activity.has_stored_astray,
                "stray store",
                "the kernel writes outside its allocations, which on a GPU may change other data",
            ),
            (
                activity.read_clock,
                "clock",
                "the kernel reads the clock, which the CPU back end can only estimate, so what the kernel does with \
                 that time may differ on a GPU",
            ),
            (
                activity.asked_for_work,
                "launch control",
                "its blocks ask to take over others that have not started (clusterlaunchcontrol), which the CPU back end \
                 always refuses, so every block starts anew",
            ),
            (
                self.has_waited_for_host,
                "host wait",
                "the kernel waits for the host, and the trace cannot say how long the host would take",
            ),
        ];
        let doubts = doubts.into_iter().filter(|(holds, ..)| *holds).map(|(_, kind, text)| Caveat::new(kind, text));
        device.runtime.called.iter().copied().map(Caveat::driver_call).chain(doubts).collect()
    }

    /// Starts more blocks, up to `slots` at once, as far as the grid has any. Says whether it did.
    fn add_slots(&mut self, slots: u64) -> Result<bool> {
        let (present, grid) = (self.blocks.len() as u64, self.grid);
        let count = (slots - present).min(grid.launch.grid.volume() - self.next_block);
        let reserved = self.device.memory.reserve_scratch((present + count) * self.setup.footprint.bytes());
        reserved.context(format_args!(
            "kernel {} needs room for its stacks and shared memory",
            brief_name(&grid.kernel.name)
        ))?;
        for slot in present..present + count {
            self.blocks.push(Block::new(&self.setup, slot));
            self.start_block(slot as usize, self.device.clock);
        }
        self.round_end = self.state.waits.queue.latest_time();
        Ok(count > 0)
    }

    fn start_block(&mut self, slot: usize, now: u64) {
        // A block that runs alone is given the place that it might have among the others on the GPU.
        let runs_alone = self.blocks.len() as u64 <= self.grid.launch.blocks_per_cluster();
        let seat = if runs_alone { self.next_block % self.setup.max_resident } else { slot as u64 };
        // Blocks start cluster by cluster.
        let (launch, ranks) = (&self.grid.launch, self.grid.launch.blocks_per_cluster());
        let index = launch.block_of_cluster(self.next_block / ranks, (self.next_block % ranks) as u32);
        self.blocks[slot].start(
            self.setup.on(self.device),
            &mut self.state,
            (index.expect("a grid consists of whole clusters"), seat),
            now,
        );
        (self.next_block, self.unfinished_blocks) = (self.next_block + 1, self.unfinished_blocks + 1);
    }

    fn next_turn(&mut self) -> Result<()> {
        let (Waits { queue, words, .. }, blocks) = (&mut self.state.waits, &mut self.blocks);
        match queue.pop() {
            Some((_, Next::Warp(id))) => self.run_warp(id),
            Some((now, turn @ Next::Pollers(word))) => {
                let ticket = |id: WarpId| blocks[id.slot as usize].warps[id.number as usize].flow.waiter.parked;
                let woken = words.wake_next(word, &self.device.memory, |at| ticket(at.warp) == Some(at.ticket));
                let Some(id) = woken else { return Ok(()) };
                blocks[id.slot as usize].warps[id.number as usize].wake(Some(now));
                // The next in line is woken only once this warp has polled, and so has taken the lock if it is one.
                self.run_warp(id)?;
                self.state.waits.queue.push(now, turn);
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn run_warp(&mut self, id: WarpId) -> Result<()> {
        let (slot, block) = (id.slot as usize, &mut self.blocks[id.slot as usize]);
        block.run_warp(id.number as usize, self.setup.on(self.device), &mut self.state)?;
        let warp = &mut block.warps[id.number as usize];
        if let Some(call) = warp.driver_call.take() {
            warp.call_driver(call, (self.device, self.grid, &self.setup))?;
            (self.state.activity.changed, self.state.activity.allocations) = (true, RecentAllocations::default());
        }
        let has_polled = self.state.activity.polled || warp.flow.waiter.has_polled;
        self.round.polls += u64::from(has_polled && warp.flow.paths.active.lanes != 0);
        self.round.exited |= warp.flow.paths.live == 0;
        let is_done_with_phase = warp.flow.paths.live & !warp.flow.arrived_in_cluster == 0;
        warp.hand_over(|piece| self.sink.as_mut().map_or(Ok(()), |sink| sink.push(block.index, id.number, piece)))?;
        if block.is_finished() {
            self.sink.as_mut().map(|sink| sink.finish_block(block.index)).transpose()?;
            self.unfinished_blocks -= 1;
        }
        // Where a team may take over, `advance` starts the next block.
        if is_done_with_phase && !self.can_use_team() {
            let launch = &self.grid.launch;
            let ranks = launch.blocks_per_cluster() as usize;
            let slots = slot / ranks * ranks..(slot / ranks + 1) * ranks;
            let mut cluster = Cluster(&mut self.blocks[slots.clone()]);
            if cluster.is_finished() && self.next_block < launch.grid.volume() {
                let now = cluster.latest_time();
                slots.for_each(|slot| self.start_block(slot, now));
            } else if launch.cluster.is_some() {
                cluster.settle_barrier(&mut self.state.waits.queue);
            }
        }
        Ok(())
    }

    fn can_use_team(&self) -> bool {
        self.setup.program.can_run_ahead && self.grid.launch.cluster.is_none() && self.blocks.len() == 1
    }

    /// Between two blocks, lets several threads run the next ones if that is worth it. Says whether it did.
    fn run_team(&mut self) -> Result<bool> {
        let (blocks, done) = (self.next_block..self.grid.launch.grid.volume(), self.state.instructions);
        let (count, block_instructions) = (blocks.end - blocks.start, done / blocks.start);
        // A kernel whose blocks depend on each other waits four times as long after each setback, in any launch.
        let setbacks = &self.setup.program.setbacks;
        let patience = || PART_INSTRUCTIONS * ((1 << (2 * setbacks.load(Relaxed).min(12))) - 1);
        if done < self.alone_until + patience()
            || count < 2
            || count.saturating_mul(block_instructions) < TEAM_INSTRUCTIONS
        {
            return Ok(false);
        }
        let threads = (team::size(self.device.threads) as u64).min(count);
        if threads == 1 || self.device.memory.reserve_scratch(threads * self.setup.footprint.bytes()).is_err() {
            self.alone_until = done + BUSY_INSTRUCTIONS;
            return Ok(false);
        }
        self.blocks[0].wipe(&self.device.memory, self.state.activity.stack_depth);
        let sink = self.sink.as_mut().map(|sink| &mut **sink as &mut dyn Sink);
        let committed = team::run(self.setup.on(self.device), (blocks, block_instructions), threads as usize, sink)?;
        self.next_block += committed.blocks;
        self.state.instructions += committed.instructions;
        self.team_cycles += committed.cycles;
        if committed.was_stopped {
            setbacks.fetch_add(1, Relaxed);
            self.alone_until = self.state.instructions;
        } else {
            setbacks.store(0, Relaxed);
        }
        Ok(true)
    }

    /// Every warp that could run has had a turn. Starts the next round, and says whether the warps are stuck.
    fn end_round(&mut self) -> bool {
        let changed_memory = std::mem::take(&mut self.state.activity.changed);
        self.state.activity.touched_host &= !changed_memory;
        let round = Round { changed_memory, ..std::mem::take(&mut self.round) };
        let is_stuck = self.watchdog.is_stuck(&round, || fingerprint(&self.blocks));
        // A parked warp may wait for its own lanes, or for a write of a kind that wakes nobody.
        if self.state.waits.queue.is_empty() || self.watchdog.doubts_parked_warps() {
            self.wake_all();
        }
        self.round_end = self.state.waits.queue.latest_time();
        if is_stuck {
            self.watchdog = Watchdog::default();
        }
        is_stuck || self.state.waits.queue.is_empty()
    }

    fn wake_all(&mut self) {
        let Waits { queue, words, .. } = &mut self.state.waits;
        words.forget_parked();
        let warps = self.blocks.iter_mut().flat_map(|block| &mut block.warps);
        for warp in warps.filter(|warp| warp.flow.waiter.parked.is_some()) {
            warp.wake(None);
            queue.push(warp.flow.waiter.timer.now, Next::Warp(warp.flow.waiter.id));
        }
    }

    /// Moves the device's clock past a launch that has ended.
    fn advance_device_clock(&mut self) {
        let device = &mut *self.device;
        let cycles = self.blocks.iter().map(Block::latest_time).max().unwrap_or(0).saturating_sub(device.clock)
            + self.team_cycles;
        // Blocks that ran one after another here would have run side by side.
        let side_by_side =
            self.grid.launch.grid.volume().min(self.setup.max_resident) / self.blocks.len().max(1) as u64;
        device.clock +=
            cycles / side_by_side.max(1) + device.gpu.number("launch.overhead_cycles").unwrap_or(0.0) as u64;
    }

    /// Says who waits for what.
    pub(crate) fn deadlock(&self) -> Error {
        let (grid, program) = (self.grid, self.setup.program);
        let paths: Vec<_> = self
            .blocks
            .iter()
            .flat_map(|block| block.describe(program, &self.device.memory))
            .take(REPORTED_PATHS)
            .collect();
        let remedy = match grid.launch.grid.volume() - self.next_block {
            0 => "Check that every thread reaches each barrier, and that what is awaited comes from this kernel: the CPU \
                  back end runs kernels one at a time, so those that wait for each other need --device gpu"
                .to_owned(),
            waiting => format!(
                "{waiting} more blocks cannot start, since the GPU holds {} at once. If blocks wait for each other, \
                 launch no more than that",
                self.setup.max_resident
            ),
        };
        Error::new(format!(
            "kernel {} is in a deadlock:\n  {}\n{remedy}",
            brief_name(&grid.kernel.name),
            paths.join("\n  ")
        ))
    }
}

/// The next launch finds the scratch memory as zeros.
impl Drop for Execution<'_> {
    fn drop(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.wipe(&self.device.memory, self.state.activity.stack_depth));
    }
}

fn fingerprint(blocks: &[Block]) -> u64 {
    let mut hasher = FxHasher::default();
    blocks.iter().for_each(|block| block.fingerprint(&mut hasher));
    hasher.finish()
}
