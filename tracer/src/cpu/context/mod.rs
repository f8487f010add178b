//! What one process has made on its device: memory, modules, streams, events and graphs. Nothing here knows C's
//! conventions.
//!
//! An [`Operation`] is done when it is given to a stream, so work happens in the order of the calls. Only a launch
//! returns before it is done, so that the program's threads can talk to the kernel through mapped memory. Their next
//! call waits for it. A stream that is being captured does nothing, and keeps the operation as a node of a graph.

mod advice;
mod blas;
mod caches;
mod clusters;
mod copies;
mod driver;
mod events;
mod failure;
mod graphs;
mod host;
mod launches;
mod limits;
mod loans;
mod memory;
mod modules;
mod pools;
mod streams;
mod timer;

use std::collections::BTreeMap;

pub(super) use advice::{Advice, Residence};
use blas::Blas;
pub(super) use blas::{BlasHandle, Descriptor};
use caches::CachePreferences;
pub(super) use caches::PersistingLimits;
pub(super) use copies::{Memcpy, Memset, Rows};
use driver::DriverState;
pub(super) use driver::{Contexts, GRANULARITY, PRIMARY_CONTEXT, PhysicalProperties, Resource};
pub(super) use events::EventHandle;
use events::Events;
pub(super) use failure::{Answer, Failure, Status, require, require_that};
use graphs::Graphs;
pub(super) use graphs::{
    CaptureMode, Change, Conditional, Control, Dependency, ExecutableHandle, Flaw, GraphHandle, LaunchOptions,
    Mismatch, NodeHandle, ObjectHandle,
};
pub(super) use host::{Host, HostFunction};
pub(super) use launches::Configuration;
use launches::{Hints, Settings};
pub(super) use limits::Limit;
use limits::Limits;
use loans::Loans;
use memory::Allocation;
pub(super) use memory::MemoryKind;
pub(super) use modules::{
    Jit, Link, LinkInput, Registry, Source, gpu_of_architecture, kernel_handle, module_handle, read_bytes, read_cubin,
    read_fat_binary, read_text,
};
use pools::Pools;
pub(super) use pools::{Placement, PoolHandle, Usage};
use rustc_hash::FxHashMap;
use streams::Streams;
pub(super) use streams::{PRIORITIES, StreamAttributes, StreamHandle};
pub(super) use timer::Timer;
use warpline_parser::{Command, StreamId};
use warpline_sim_core::Gpu;

use super::executor::{Device, Grid};
use super::machine::Image;
use crate::error::{Error, Result};
use crate::recorder::Recorder;

/// The state of one process.
pub(super) struct Context {
    number: u32,
    pub(super) device: Device,
    pub(super) driver: DriverState,
    pub(super) streams: Streams,
    events: Events,
    pub(super) graphs: Graphs,
    pub(super) pools: Pools,
    pub(super) blas: Blas,
    loans: Loans,
    advice: advice::AdviceLog,
    timer: Timer,
    /// The NVTX ranges of the current call, as the process lists them. All kernels that the call starts are in them.
    pub(super) ranges: Vec<u8>,
    /// How many of its launches are not in the trace.
    unrecorded_launches: u64,
    /// The allocations that the program has made, by address.
    allocations: FxHashMap<u64, Allocation>,
    /// Where each range of `cudaHostRegister` ends, by its start.
    registered: BTreeMap<u64, u64>,
    /// The `cudaArray`s, whose handles are their addresses.
    arrays: FxHashMap<u64, Image>,
    /// How much of the pool of pinned and managed memory the process has mapped.
    mapped_bytes: u64,
    /// What the program has said about kernels, by module and name.
    settings: FxHashMap<(usize, String), Settings>,
    pub(super) caches: CachePreferences,
    pub(super) limits: Limits,
    /// The error of a kernel that has failed.
    sticky_error: Option<Status>,
}

/// A context while it answers a call, with all that the answer can use.
pub(super) struct Current<'a, 'r> {
    pub(super) context: &'a mut Context,
    pub(super) registry: &'a mut Registry,
    pub(super) host: &'a mut dyn Host,
    pub(super) recorder: &'a mut Recorder<'r>,
}

/// A piece of work, which a stream runs or a graph keeps.
#[derive(Clone)]
pub(super) enum Operation {
    Launch(Box<Grid>),
    Memcpy(Memcpy),
    Memset(Memset),
    RecordEvent(EventHandle),
    WaitEvent(EventHandle),
    Host(HostFunction),
    // Only graphs have the rest.
    Empty,
    Graph(GraphHandle),
    Conditional(Conditional),
    Allocate { address: u64, bytes: u64 },
    Free(u64),
}

impl Context {
    pub(super) fn new(number: u32, gpu: Gpu, timer: Timer) -> Result<Self> {
        let (device, streams) = (Device::new(gpu).map_err(Error::new)?, Streams::new(number));
        let (allocations, registered, arrays, settings, caches, events) = Default::default();
        Ok(Self {
            number,
            device,
            driver: DriverState::default(),
            streams,
            events,
            graphs: Graphs::default(),
            pools: Pools::default(),
            blas: Blas::default(),
            loans: Loans::default(),
            advice: advice::AdviceLog::default(),
            timer,
            ranges: Vec::new(),
            unrecorded_launches: 0,
            allocations,
            registered,
            arrays,
            mapped_bytes: 0,
            settings,
            caches,
            limits: Limits::default(),
            sticky_error: None,
        })
    }

    /// Refuses an operation that a graph is to keep, if it could not run now.
    pub(super) fn check_operation(&self, operation: &Operation) -> Answer {
        match operation {
            Operation::Memcpy(copy) => self.check_copy(copy),
            Operation::Memset(fill) => self.check_rows(fill.to, fill.extent),
            Operation::RecordEvent(event) | Operation::WaitEvent(event) => self.check_event(*event),
            _ => Ok(()),
        }
    }
}

impl Current<'_, '_> {
    /// Gives an operation to a stream.
    pub(super) fn run(&mut self, stream: StreamHandle, operation: &Operation) -> Answer {
        if self.context.capture(stream, operation)? {
            return Ok(());
        }
        let stream = self.context.streams.number(stream)?;
        match operation {
            Operation::Launch(_) => self.flush_output().and_then(|()| self.host.resume())?,
            // The function runs in the calling thread, and what the program does next may depend on it.
            Operation::Host(_) => self.record(Command::SynchronizeStream(stream))?,
            _ => {}
        }
        self.carry_out(operation, stream)
    }

    /// Does an operation, and records it as part of `stream`.
    fn carry_out(&mut self, operation: &Operation, stream: StreamId) -> Answer {
        match operation {
            Operation::Launch(grid) => self.launch(grid, stream),
            Operation::Memcpy(copy) => self.memcpy(copy, stream),
            Operation::Memset(fill) => self.memset(fill, stream),
            Operation::RecordEvent(event) => self.record_event(*event, stream),
            Operation::WaitEvent(event) => self.wait_event(*event, stream),
            Operation::Host(function) => self.flush_output().and_then(|()| self.host.call(*function)),
            Operation::Allocate { address, bytes } => self.make_graph_allocation(*address, *bytes),
            Operation::Free(address) => self.free_graph_allocation(*address),
            // The launch of a graph runs the graphs within it.
            Operation::Empty | Operation::Graph(_) | Operation::Conditional(_) => Ok(()),
        }
    }

    /// Records that the host waits. That is also when it gets what kernels have printed, and when pools shrink.
    pub(super) fn synchronize(&mut self, wait: Command) -> Answer {
        self.record(wait)?;
        self.context.pools.trim_to_thresholds();
        self.flush_output()
    }

    /// Passes on what kernels have printed.
    pub(super) fn flush_output(&mut self) -> Answer {
        let output = std::mem::take(&mut self.context.device.runtime.output);
        if output.is_empty() { Ok(()) } else { self.host.print(&output) }
    }

    /// Destroys all allocations, streams, events, graphs and pools, forgets the settings of kernels and caches, and
    /// gives variables their first values again.
    pub(super) fn reset(&mut self) -> Answer {
        self.synchronize(Command::SynchronizeDevice)?;
        self.reset_graphs()?;
        let mut addresses: Vec<_> = self.context.allocations.keys().copied().collect();
        addresses.sort_unstable();
        addresses.into_iter().try_for_each(|address| self.free(address))?;
        self.context.pools.reset();
        self.context.streams.destroy_all();
        self.context.events.clear();
        self.context.advice.clear();
        self.context.settings.clear();
        self.context.registered.clear();
        self.reset_cache_preferences()?;
        self.context.reset_limits();
        self.context.sticky_error = None;
        let device = &mut self.context.device;
        Ok(device.modules.clone().iter().try_for_each(|module| device.initialize(module))?)
    }

    fn record(&mut self, command: Command) -> Answer {
        Ok(self.recorder.command(&command)?)
    }
}
