//! The whole chip: starts kernels, advances the units and the block scheduler, and hands out results.

mod children;
mod commands;
mod copy_engines;
mod dispatch;
mod finished;
mod group;
mod host;
mod loader;
mod lookahead;
mod memory_system;
mod payoff;
mod programmatic;
mod running;
mod streams;
mod waits;
mod windows;
mod workers;

use std::collections::BTreeSet;

use warpline_parser::Kernel;

use self::children::LaunchTree;
use self::commands::{Commands, Numbered};
use self::copy_engines::CopyEngines;
use self::dispatch::Dispatcher;
use self::loader::Loader;
use self::programmatic::HostLaunch;
use self::running::Running;
use self::streams::Streams;
use self::waits::Waits;
use self::windows::Hardware;
use crate::Error;
use crate::base::{BySlot, Cycle, KernelSlot, LINE_BYTES, Line};
use crate::gpu::{Gpu, occupancy};
use crate::memory::AddressMap;
use crate::policy::Policies;
use crate::program::Loaded;
use crate::results::{Caveat, Counter, End, KernelResult, Observer, Outcome, Progress};
use crate::sm::{Event, TraceFault, World};

/// The observer hears of progress after about this many events.
const EVENTS_PER_REPORT: u64 = 50_000;

/// What a replay is asked to do. The methods of [`crate::Simulator`] explain each field.
#[derive(Clone)]
pub(crate) struct Options {
    pub gpu: Gpu,
    pub policies: Policies,
    pub threads: usize,
    pub cold: bool,
    pub one_at_a_time: bool,
    pub control_bits: bool,
    pub record_blocks: bool,
    pub max_cycles: Option<u64>,
    pub max_started_blocks: u64,
    pub max_ended_blocks: u64,
}

struct Chip<'a> {
    options: &'a Options,
    observer: &'a mut dyn Observer,
    streams: Streams<'a>,
    copy_engines: CopyEngines<'a>,
    launches: LaunchTree,
    loader: Loader,
    dispatcher: Dispatcher<'a>,
    hardware: Hardware<'a>,
    waits: Waits,
    loaded: BySlot<Loaded>,
    running: BySlot<Running>,
    /// The slots of the running kernels, oldest first.
    active: Vec<KernelSlot>,
    host_launches: Vec<HostLaunch>,
    started: u64,
    /// How many more blocks may start.
    blocks_allowed: u64,
    /// When the latest kernel, copy or memset ended.
    last_end: Cycle,
    finished_warp_instructions: u64,
    /// The kinds of caveat that the observer has heard of.
    warned: BTreeSet<Caveat>,
    warned_of_skipped: bool,
}

pub(crate) fn run<'a>(
    options: &'a Options,
    commands: Commands<'a>,
    observer: &'a mut dyn Observer,
) -> Result<Outcome, Error> {
    let (map, dispatcher) = (AddressMap::new(&options.gpu.parameters, &options.policies), Dispatcher::new(options));
    let hardware = Hardware::new(options, &map, dispatcher.wants_stalls())?;
    options.policies.ledger.check()?;
    let mut chip = Chip {
        options,
        observer,
        streams: Streams::new(commands, options.cold || options.one_at_a_time),
        copy_engines: CopyEngines::new(&options.gpu.parameters, !options.cold),
        launches: LaunchTree::default(),
        loader: Loader::default(),
        dispatcher,
        hardware,
        waits: Waits::default(),
        loaded: BySlot::default(),
        running: BySlot::default(),
        active: Vec::new(),
        host_launches: Vec::new(),
        started: 0,
        blocks_allowed: options.max_started_blocks,
        last_end: Cycle(0),
        finished_warp_instructions: 0,
        warned: BTreeSet::new(),
        warned_of_skipped: false,
    };
    let (end, at) = chip.run(&map)?;
    options.policies.ledger.check()?;
    chip.abandon(at);
    let elapsed_cycles = chip.copy_engines.elapsed_cycles(at);
    Ok(Outcome { end, cycles: at.0, elapsed_cycles, max_total_param_size: chip.launches.peak_parameter_bytes })
}

impl Chip<'_> {
    fn run(&mut self, map: &AddressMap) -> Result<(End, Cycle), Error> {
        let gpu = &self.options.gpu.parameters;
        let limit = self.options.max_cycles.map_or(Cycle::LAST, Cycle).min(Cycle::LAST);
        let (mut now, mut unreported, mut events) = (Cycle(0), 0, Vec::new());
        self.start_tasks()?;
        loop {
            while self.end_earliest(now, limit)? {
                unreported += EVENTS_PER_REPORT / 100;
                if self.is_interrupted(now, &mut unreported) {
                    return Ok((End::Interrupted, now.max(self.last_end)));
                }
            }
            if self.streams.is_idle() {
                return Ok((End::Finished, self.last_end));
            } else if self.blocks_allowed == 0 && self.active.is_empty() {
                return Ok((End::BlockLimit, self.last_end));
            } else if self.dispatcher.ended_blocks >= self.options.max_ended_blocks {
                return Ok((End::BlockLimit, now.max(self.last_end)));
            } else if self.is_interrupted(now, &mut unreported) {
                return Ok((End::Interrupted, now.max(self.last_end)));
            }
            let start = self.hardware.next_event().min(self.dispatcher.next_event());
            let start = start.min(self.copy_engines.next_end()).max(now);
            if start >= Cycle::NEVER && self.next_kernel_end().is_none() {
                self.end_hopeless_waits(now)?;
                continue;
            } else if start >= limit {
                return Ok((End::CycleLimit, limit));
            }
            let has_clusters = self.active.iter().any(|&slot| self.loaded[slot].kernel.launch.blocks_per_cluster() > 1);
            now = (start + self.hardware.window_cycles(has_clusters)).min(limit);
            let world = World { gpu, map, kernels: &self.loaded, cold: self.options.cold };
            unreported += self.hardware.run(start, now, &world) + 10;
            if !self.copy_engines.is_idle()
                && self.active.iter().any(|&slot| self.hardware.all_answered(slot).is_none())
            {
                self.copy_engines.contend(start, now, &mut self.hardware.memory);
            }
            self.hardware.take_events(&mut events);
            events.drain(..).try_for_each(|(at, sm, event)| self.handle(event, at, sm))?;
            self.dispatcher.run(now, (&self.loaded, &mut self.running), &mut self.hardware);
            self.options.policies.ledger.check()?;
            self.start_dependents()?;
            for &slot in &self.active {
                if self.running[slot].sample_is_due(now) {
                    self.running[slot].sample(now, &self.hardware.counters(slot));
                }
            }
        }
    }

    fn is_interrupted(&mut self, now: Cycle, unreported: &mut u64) -> bool {
        if *unreported < EVENTS_PER_REPORT {
            return false;
        }
        *unreported = 0;
        let under_way: u64 =
            self.active.iter().map(|&slot| self.hardware.counters(slot)[Counter::WarpInstructions]).sum();
        let warp_instructions = self.finished_warp_instructions + under_way;
        let known_warp_instructions = self.streams.known_warp_instructions();
        self.observer.progress(Progress { cycles: now.0, warp_instructions, known_warp_instructions }).is_break()
    }

    fn handle(&mut self, event: Event, at: Cycle, sm: usize) -> Result<(), Error> {
        match event {
            Event::BlockEnded { slot, index } => self.dispatcher.block_ended(at, sm, slot, index),
            Event::ChildLaunched(child) => {
                self.launches.launch(child, at);
                self.start_children(at)?;
            }
            Event::Visit(kernel, visit) => self.waits.visit(kernel, visit, at, &mut self.hardware),
            Event::DriverCall(waiter, threads) => {
                self.waits.call_driver(waiter, threads, at, &self.options.gpu.parameters, &mut self.hardware);
            }
            Event::Packet(to, packet) => self.hardware.with_sm(to.into(), |sm| sm.deliver(at, packet)),
            Event::LaunchDependents { slot } => self.dispatcher.block_triggered(at, sm, slot, &mut self.running),
            Event::AwaitPrimary(hold) => self.await_primary(sm, hold),
            Event::Deadlock(waiting) => return Err(Error::Deadlock { cycle: at.0, waiting }),
            Event::BadTrace(_, TraceFault::Unreadable(error)) => return Err(error.into()),
            Event::BadTrace(slot, TraceFault::OutsideCode) => {
                return Err(describe(
                    &self.loaded[slot].kernel,
                    "a warp runs outside the kernel's code; record the trace again",
                ));
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.blocks_allowed > 0
            && self.active.len() < self.options.gpu.parameters.launch.max_concurrent_kernels as usize
    }

    fn start_children(&mut self, at: Cycle) -> Result<(), Error> {
        while self.has_room()
            && let Some((child, from)) = self.launches.next_child()
        {
            self.start(child, from.max(at), self.options.gpu.parameters.launch.child_overhead_cycles)?;
        }
        Ok(())
    }

    fn start(
        &mut self,
        Numbered { sequence, kernel }: Numbered,
        at: Cycle,
        overhead_cycles: u32,
    ) -> Result<KernelSlot, Error> {
        let gpu = &self.options.gpu.parameters;
        let (program, code) = self.loader.load(&kernel.code, gpu, self.options.control_bits);
        if program.uses_tensor_memory {
            let cause =
                "it uses the tensor memory of sm_100 (tcgen05), which the model lacks; leave it out with --kernels";
            return Err(describe(&kernel, cause));
        }
        let needs = occupancy::BlockNeeds::of(&kernel.launch, program.barriers);
        let occupancy = occupancy::of(needs, gpu).map_err(|cause| describe(&kernel, &cause))?;
        let slot = (0..).map(KernelSlot).find(|slot| !self.active.contains(slot)).unwrap_or_default();
        self.waits.start_kernel(slot);
        if self.active.is_empty() {
            // What mechanisms have counted since the last kernel belongs to none.
            self.options.policies.ledger.take_counts();
        }
        self.hardware.open_tallies(slot, program.ops.len());
        self.hardware.memory.regions.set_window(slot, kernel.launch.access_window);
        let lines = |bytes: u32| u64::from(bytes).div_ceil(LINE_BYTES);
        let code_lines = u64::from(program.code_lines).min(lines(gpu.fetch.preload_kib * 1024));
        let first = code.0 - lines(gpu.launch.descriptor_bytes);
        self.hardware.preload(slot, (first..code.0 + code_lines).map(Line));

        self.started += 1;
        let children = self.launches.launch_points(sequence);
        let (cluster_blocks, primary_end) =
            (self.dispatcher.cluster_blocks(&kernel, occupancy.1.blocks), Some(Cycle(0)));
        let blocks = kernel
            .blocks
            .count()
            .min(self.blocks_allowed.div_ceil(cluster_blocks.into()).saturating_mul(cluster_blocks.into()));
        self.blocks_allowed = self.blocks_allowed.saturating_sub(blocks);
        let (serial, function) = (self.started, loader::function_at(code));
        let loaded = Loaded { kernel, program, slot, serial, code, function, children, cluster_blocks, primary_end };
        let launched = at + overhead_cycles;
        let running = Running::new(sequence, &loaded, occupancy, (gpu.sm.count as usize, blocks), (at, launched));
        if !running.all_placed() {
            self.dispatcher.add_kernel(slot, loaded.kernel.launch.priority, launched);
        }
        self.loaded.put(slot, loaded);
        self.running.put(slot, running);
        self.active.push(slot);
        Ok(slot)
    }

    /// The result of the kernel in `slot`, whose blocks have ended, or which the replay stops in.
    fn result(&mut self, slot: KernelSlot, end: Cycle, complete: bool) -> KernelResult {
        let (loaded, tally) = (&self.loaded[slot], self.hardware.close_tallies(slot));
        let caveats = loaded.caveats(&tally, &self.options.gpu);
        let mut result = self.running[slot].result(loaded, tally, end, complete);
        result.elapsed_start_cycle = self.copy_engines.elapsed_cycles(Cycle(result.start_cycle));
        result.mechanism_counts = self.options.policies.ledger.take_counts();
        for (caveat, sentence) in caveats {
            if self.warned.insert(caveat) {
                self.observer.warning(&format!("kernel {}: {sentence}", result.launch.id));
            }
            result.caveats.push(sentence);
        }
        result
    }

    /// The earliest end of a kernel that is done: its blocks have ended, and its requests are answered.
    fn next_kernel_end(&self) -> Option<(Cycle, KernelSlot)> {
        let ended = self.active.iter().filter(|&&slot| self.running[slot].all_ended());
        // On the card a kernel outlasts its busiest SM by the same time whether or not it ends with stores.
        let finished = |slot| self.running[slot].last_end + self.options.gpu.parameters.launch.finish_cycles;
        let end =
            |slot| Some(self.hardware.all_answered(slot)?.max(finished(slot)).max(self.loaded[slot].primary_end?));
        ended.filter_map(|&slot| Some((end(slot)?, slot))).min()
    }

    /// Ends the earliest kernel, copy or memset that is done, and tells if there was one. Without kernels, time jumps
    /// ahead as far as `limit`.
    fn end_earliest(&mut self, now: Cycle, limit: Cycle) -> Result<bool, Error> {
        let kernel = self.next_kernel_end().filter(|&(end, _)| end <= limit);
        let horizon = kernel.map_or(if self.active.is_empty() { limit } else { now }, |(end, _)| end);
        if self.end_a_transfer(horizon)? {
            return Ok(true);
        }
        let Some((end, slot)) = kernel else { return Ok(false) };
        self.active.retain(|&other| other != slot);
        self.host_launches.retain(|launch| launch.kernel != slot);
        self.last_end = self.last_end.max(end);
        let result = self.result(slot, end, true);
        self.finished_warp_instructions += result.counters[Counter::WarpInstructions];
        if let Some(command) = self.launches.blocks_ended(self.running[slot].sequence, result) {
            self.streams.finish(command);
            self.follow_primaries(end.max(now));
        }
        while let Some(result) = self.launches.finished.pop() {
            self.observer.kernel(result);
        }
        self.start_tasks()?;
        Ok(true)
    }

    /// Hands out the results of the kernels that were under way at `at`, and of those that waited for them.
    fn abandon(&mut self, at: Cycle) {
        self.launches.abandon(at);
        for slot in std::mem::take(&mut self.active) {
            let result = self.result(slot, at, false);
            self.launches.finished.insert(self.running[slot].sequence, result);
        }
        std::mem::take(&mut self.launches.finished).into_rest().for_each(|result| self.observer.kernel(result));
    }
}

fn describe(kernel: &Kernel, cause: &str) -> Error {
    Error::Kernel { id: kernel.launch.id, name: kernel.code.name.clone(), cause: cause.to_owned() }
}
