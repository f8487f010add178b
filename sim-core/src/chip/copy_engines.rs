//! The copy engines, which run copies and memsets, and the clock that stops while only the host link is busy.
//!
//! A transfer moves at a steady rate, so its end is known without following its lines. Only while kernels wait for
//! memory do its lines queue in DRAM and on the link, where the two slow each other down.

use std::collections::VecDeque;

use warpline_parser::{CopyKind, StreamId};

use super::memory_system::MemorySystem;
use super::streams::CommandId;
use crate::base::{Cycle, LINE_BYTES};
use crate::gpu::Parameters;
use crate::memory::{Direction, Touch};
use crate::results::{TransferKind, TransferResult};

/// A copy or a memset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    kind: TransferKind,
    stream: StreamId,
    destination: u64,
    source: u64,
    bytes: u64,
}

impl Transfer {
    pub fn copy(kind: CopyKind, destination: u64, source: u64, bytes: u64, stream: StreamId) -> Self {
        let kind = match kind {
            CopyKind::HostToDevice => TransferKind::HostToDevice,
            CopyKind::DeviceToHost => TransferKind::DeviceToHost,
            CopyKind::DeviceToDevice => TransferKind::DeviceToDevice,
        };
        Self { kind, stream, destination, source, bytes }
    }

    pub fn memset(destination: u64, bytes: u64, stream: StreamId) -> Self {
        Self { kind: TransferKind::Memset, stream, destination, source: 0, bytes }
    }

    /// The way that it crosses the host link, if it does.
    fn direction(&self) -> Option<Direction> {
        match self.kind {
            TransferKind::HostToDevice => Some(Direction::ToDevice),
            TransferKind::DeviceToHost => Some(Direction::ToHost),
            TransferKind::DeviceToDevice | TransferKind::Memset => None,
        }
    }

    /// Where it reads and writes device memory, from `offset` on.
    fn sides(&self, offset: u64, is_cached: bool) -> Vec<(u64, Touch)> {
        let touch = |write| if is_cached { Touch::Copy { write } } else { Touch::Uncached { write } };
        let side = |address: u64, write| (address.wrapping_add(offset), touch(write));
        match self.kind {
            TransferKind::HostToDevice | TransferKind::Memset => vec![side(self.destination, true)],
            TransferKind::DeviceToHost => vec![side(self.source, false)],
            TransferKind::DeviceToDevice => vec![side(self.source, false), side(self.destination, true)],
        }
    }

    /// How many bytes of DRAM each of its bytes takes.
    fn dram_passes(&self) -> u64 {
        if self.kind == TransferKind::DeviceToDevice { 2 } else { 1 }
    }

    fn bytes_per_cycle(&self, gpu: &Parameters) -> f64 {
        let dram = gpu.dram_gb_per_s() * gpu.copy.dram_percent / 100.0 / self.dram_passes() as f64;
        let link =
            match self.direction().map(|way| if way == Direction::ToHost { self.destination } else { self.source }) {
                None => f64::INFINITY,
                Some(0) => gpu.host.link_gb_per_s.min(gpu.host.pageable_gb_per_s),
                Some(_pinned) => gpu.host.link_gb_per_s,
            };
        gpu.bytes_per_cycle(dram.min(link))
    }
}

/// A moment, in cycles since the run began, with those in which only the host link was busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Elapsed(u64);

impl Elapsed {
    fn after(self, cycles: f64) -> Self {
        Self(self.0.saturating_add(cycles.ceil() as u64))
    }
}

/// The transfer that an engine works on.
struct Moving {
    command: CommandId,
    transfer: Transfer,
    start: Elapsed,
    bytes_per_cycle: f64,
    /// It had moved `moved` bytes at `since`, and has not been held up after that.
    moved: u64,
    since: Elapsed,
    /// The bytes that L2 has seen.
    passed: u64,
    is_cached: bool,
}

impl Moving {
    fn new((command, transfer): (CommandId, Transfer), start: Elapsed, gpu: &Parameters) -> Self {
        let fixed_ns = gpu.copy.overhead_ns + transfer.direction().map_or(0.0, |_| gpu.host.link_latency_ns);
        let (bytes_per_cycle, since) = (transfer.bytes_per_cycle(gpu), start.after(gpu.cycles(fixed_ns)));
        Self { command, transfer, start, bytes_per_cycle, moved: 0, since, passed: 0, is_cached: gpu.l2.keeps_copies }
    }

    fn end(&self) -> Elapsed {
        self.since.after((self.transfer.bytes - self.moved) as f64 / self.bytes_per_cycle)
    }

    fn moved_by(&self, time: Elapsed) -> u64 {
        let more = time.0.saturating_sub(self.since.0) as f64 * self.bytes_per_cycle;
        self.moved.saturating_add(more as u64).min(self.transfer.bytes)
    }

    /// Takes the whole lines of its first `bytes` through L2, and through DRAM's queues if they `contend`.
    fn pass(&mut self, bytes: u64, contend: bool, memory: &mut MemorySystem) {
        let bytes = if bytes == self.transfer.bytes { bytes } else { bytes - bytes % LINE_BYTES };
        if bytes > self.passed {
            memory.pass(&self.transfer.sides(self.passed, self.is_cached), bytes - self.passed, contend);
            self.passed = bytes;
        }
    }
}

#[derive(Default)]
struct Engine {
    moving: Option<Moving>,
    waiting: VecDeque<(CommandId, Transfer)>,
}

/// The engines for the host link come first. The last is for copies within the device and for memsets.
const DEVICE_ENGINE: usize = 2;

pub(super) struct CopyEngines<'a> {
    gpu: &'a Parameters,
    /// Whether what passes through L2 will still be there for a kernel.
    warms_l2: bool,
    engines: [Engine; DEVICE_ENGINE + 1],
    /// The cycles so far in which only the host link was busy. The chip's clock leaves them out.
    link_only_cycles: u64,
}

impl<'a> CopyEngines<'a> {
    pub fn new(gpu: &'a Parameters, warms_l2: bool) -> Self {
        Self { gpu, warms_l2, engines: Default::default(), link_only_cycles: 0 }
    }

    /// The cycles since the run began, for a cycle since the chip's clock last stopped.
    pub fn elapsed_cycles(&self, at: Cycle) -> u64 {
        at.0.saturating_add(self.link_only_cycles)
    }

    pub fn is_idle(&self) -> bool {
        self.engines.iter().all(|engine| engine.moving.is_none())
    }

    pub fn add(&mut self, command: CommandId, transfer: Transfer, at: Cycle) {
        let start = Elapsed(self.elapsed_cycles(at));
        let link_engine = |direction| direction as usize % self.gpu.copy.link_engines as usize;
        let engine = &mut self.engines[transfer.direction().map_or(DEVICE_ENGINE, link_engine)];
        match engine.moving {
            Some(_) => engine.waiting.push_back((command, transfer)),
            None => engine.moving = Some(Moving::new((command, transfer), start, self.gpu)),
        }
    }

    /// The end of the transfer that ends first, and its engine.
    fn first(&self) -> Option<(Elapsed, usize)> {
        self.engines.iter().zip(0..).filter_map(|(engine, number)| Some((engine.moving.as_ref()?.end(), number))).min()
    }

    /// When the next transfer ends, unless kernels hold it up.
    pub fn next_end(&self) -> Cycle {
        let cycle = |(end, _): (Elapsed, _)| Cycle(end.0.saturating_sub(self.link_only_cycles)).min(Cycle::LAST + 1);
        self.first().map_or(Cycle::NEVER, cycle)
    }

    /// No kernel has run since `at`. If only the link is busy, the chip's clock stays there until a copy ends.
    pub fn stop_clock(&mut self, at: Cycle) {
        if let Some((end, _)) = self.first().filter(|_| self.engines[DEVICE_ENGINE].moving.is_none()) {
            self.link_only_cycles = self.link_only_cycles.max(end.0.saturating_sub(at.0));
        }
    }

    /// Ends the transfer that [`CopyEngines::next_end`] is about, and starts the next of its engine.
    pub fn end_next(&mut self, memory: &mut MemorySystem) -> Option<(CommandId, TransferResult)> {
        let (end, number) = self.first()?;
        let engine = &mut self.engines[number];
        let next = engine.waiting.pop_front().map(|next| Moving::new(next, end, self.gpu));
        let mut ended = std::mem::replace(&mut engine.moving, next)?;
        let Transfer { kind, stream, bytes, .. } = ended.transfer;
        if self.warms_l2 {
            ended.pass(bytes, false, memory);
        }
        let (elapsed_start_cycle, cycles) = (ended.start.0, end.0 - ended.start.0);
        Some((ended.command, TransferResult { kind, stream, bytes, elapsed_start_cycle, cycles }))
    }

    /// Moves the transfers through a window in which kernels use memory, as far as DRAM and the link have room.
    pub fn contend(&mut self, start: Cycle, end: Cycle, memory: &mut MemorySystem) {
        let [from, until] = [start, end].map(|at| Elapsed(self.elapsed_cycles(at)));
        for moving in self.engines.iter_mut().filter_map(|engine| engine.moving.as_mut()) {
            let (before, direction) = (moving.moved_by(from), moving.transfer.direction());
            moving.pass(before, false, memory);
            let link_room = direction.map_or(u64::MAX, |direction| memory.link.room(direction, start, end));
            let room = link_room.min(memory.room_for_copies() * LINE_BYTES / moving.transfer.dram_passes());
            let wanted = moving.moved_by(until) - before;
            if wanted > room {
                (moving.moved, moving.since) = (before + room, until);
            }
            moving.pass(before + wanted.min(room), true, memory);
            if let Some(direction) = direction {
                memory.link.carry(direction, wanted.min(room), start);
            }
        }
    }
}
