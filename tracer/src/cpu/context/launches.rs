//! Checking a launch as CUDA would, and running it and its children.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpline_parser::{Batch, Dim3, KernelWriter, Launch, LaunchScan, Recorded, StreamId};
use warpline_sim_core::BlockNeeds;

use super::{Answer, Context, Current, Failure, Host, Status, StreamAttributes};
use crate::cpu::executor::{
    Child, Device, DeviceStream, Execution, Grid, Kernel, MAX_BLOCK, MAX_GRID, Program, Progress, SampleSink, Sink,
};
use crate::error::Result;
use crate::names::brief_name;
use crate::notice::{Notice, Notifier};
use crate::ranges;
use crate::recorder::KernelEnd;

/// How the program asks for a kernel to be launched.
pub(crate) struct Configuration {
    pub(crate) grid: Dim3,
    pub(crate) block: Dim3,
    pub(crate) dynamic_shared_bytes: u64,
    pub(crate) is_cooperative: bool,
    pub(crate) attributes: StreamAttributes,
}

/// What the program can say about a kernel before it launches it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) max_dynamic_shared_bytes: u32,
    pub(crate) carveout_percent: Option<u8>,
    /// What its cache configuration stands for. `carveout_percent` overrides it.
    pub(crate) cache_carveout_percent: Option<u8>,
    /// The blocks that each of its clusters must have, or zeros.
    pub(crate) cluster: [u32; 3],
    pub(crate) cluster_scheduling_policy: u32,
    pub(crate) allows_large_clusters: bool,
}

/// The other attributes of a stream or a launch. Only the first three change a trace; the rest are read back.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hints {
    /// The blocks in a cluster, or zeros.
    pub(crate) cluster: [u32; 3],
    pub(crate) is_programmatic: bool,
    pub(crate) carveout_percent: Option<u8>,
    pub(crate) synchronization_policy: Option<u32>,
    pub(crate) memory_sync_domain: u32,
    pub(crate) memory_sync_domain_map: Option<[u8; 2]>,
}

impl Context {
    pub(crate) fn settings(&self, kernel: &Kernel) -> Settings {
        let room = self.device.properties.default_shared_bytes_per_block.saturating_sub(kernel.static_shared_bytes);
        let cluster = kernel.info.cluster.map_or([0; 3], |Dim3 { x, y, z }| [x, y, z]);
        let default = Settings { max_dynamic_shared_bytes: room, cluster, ..Settings::default() };
        self.settings.get(&(kernel.module, kernel.name.clone())).copied().unwrap_or(default)
    }

    pub(crate) fn settings_mut(&mut self, kernel: &Kernel) -> &mut Settings {
        let current = self.settings(kernel);
        self.settings.entry((kernel.module, kernel.name.clone())).or_insert(current)
    }

    /// The share of L1 that a kernel, or else the device, prefers to have as shared memory.
    pub(crate) fn carveout_percent(&self, kernel: &Kernel) -> Option<u8> {
        let settings = self.settings(kernel);
        settings.carveout_percent.or(settings.cache_carveout_percent).or(self.caches.carveout_percent)
    }

    /// How many blocks of a kernel an SM holds. It is 0 for a block that cannot be launched.
    pub(crate) fn blocks_per_sm(&self, kernel: &Kernel, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        if dynamic_shared_bytes > self.settings(kernel).max_dynamic_shared_bytes.into() {
            return 0;
        }
        self.device.gpu.blocks_per_sm(BlockNeeds {
            threads: threads.into(),
            registers: kernel.info.registers,
            shared_bytes: kernel.static_shared_bytes.saturating_add(dynamic_shared_bytes as u32),
            carveout_percent: self.carveout_percent(kernel),
            barriers: kernel.info.barriers,
        })
    }

    /// The grid for a launch, unless CUDA would refuse it.
    pub(crate) fn configure(
        &self,
        kernel: Rc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
    ) -> Answer<Grid> {
        let Configuration { grid: blocks, block, dynamic_shared_bytes, is_cooperative, attributes } = configuration;
        let settings = self.settings(&kernel);
        let cluster = self.cluster_shape(&kernel, attributes.hints.cluster)?;
        let refuse = |status: Status, reason: String| {
            Err(status.because(format_args!("{}<<<{blocks}, {block}>>> {reason}", brief_name(&kernel.name))))
        };
        let Device { gpu, properties, .. } = &self.device;
        let (max_threads, max_bytes) = (kernel.info.max_threads.unwrap_or(u32::MAX), settings.max_dynamic_shared_bytes);
        let carveout_percent = attributes.hints.carveout_percent.or(self.carveout_percent(&kernel));
        let mut grid = Grid::new(Rc::clone(&kernel), blocks, block, dynamic_shared_bytes as u32, parameters);
        if !grid.has_valid_shape(properties) {
            let ([x, y, z], most) = (MAX_GRID, properties.max_threads_per_block);
            let limits = format!("a grid has 1 to ({x},{y},{z}) blocks, and a block 1 to {most} threads");
            return refuse(
                Status::InvalidConfiguration,
                format!("has no valid shape: {limits}, {} deep", MAX_BLOCK[2]),
            );
        }
        if dynamic_shared_bytes > max_bytes.into() {
            let limit = format!("its cudaFuncAttributeMaxDynamicSharedMemorySize is {max_bytes}");
            return refuse(Status::InvalidValue, format!("asks for {dynamic_shared_bytes} shared bytes, but {limit}"));
        }
        if block.volume() > max_threads.into() {
            return refuse(Status::InvalidValue, format!("exceeds its launch bound of {max_threads} threads"));
        }
        let Launch { registers, shared_bytes, .. } = grid.launch;
        let per_sm = gpu.blocks_per_sm(BlockNeeds { carveout_percent, ..grid.block_needs() });
        if per_sm == 0 {
            let needs = format!("{registers} registers for each thread and {shared_bytes} shared bytes");
            return refuse(Status::LaunchOutOfResources, format!("does not fit on an SM, with {needs}"));
        }
        let ranks = cluster.map_or(1, |shape| shape.volume() as u32);
        let resident = u64::from(self.device.resident_clusters(per_sm, ranks) * ranks);
        (grid.launch.cluster, grid.launch.is_programmatic) = (cluster, attributes.hints.is_programmatic);
        if let Some(shape) = cluster {
            if !grid.has_whole_clusters() {
                return refuse(Status::InvalidClusterSize, format!("does not consist of whole clusters of {shape}"));
            } else if resident == 0 {
                return refuse(Status::InvalidClusterSize, format!("has clusters of {shape}, which fit in no GPC"));
            }
        }
        if is_cooperative && blocks.volume() > resident {
            return refuse(
                Status::CooperativeLaunchTooLarge,
                format!("is cooperative, but only {resident} blocks fit"),
            );
        }
        grid.launch.carveout_percent = attributes.hints.carveout_percent;
        grid.launch.is_substitute = self.blas.is_substitute(&kernel);
        grid.is_cooperative = is_cooperative;
        (grid.launch.priority, grid.launch.access_window) = (attributes.priority, attributes.access_window);
        Ok(grid)
    }

    /// The launches of the kernel that has just run, in the order to run them. Those that must follow one another
    /// share a stream, and all have their parent's `priority`.
    fn take_children(&mut self, priority: i32) -> Vec<Grid> {
        let mut children = std::mem::take(&mut self.device.runtime.children);
        children.sort_by_key(|child| child.stream == DeviceStream::Tail);
        let mut numbers = FxHashMap::default();
        let numbered = |Child { mut grid, stream }| {
            (grid.launch.priority, grid.launch.is_tail) = (priority, stream == DeviceStream::Tail);
            let mut fresh = || self.streams.next_number();
            grid.launch.stream = StreamId(match stream {
                DeviceStream::FireAndForget => fresh(),
                _ => *numbers.entry(stream).or_insert_with(fresh),
            });
            grid
        };
        children.into_iter().map(numbered).collect()
    }
}

impl Current<'_, '_> {
    pub(super) fn launch(&mut self, grid: &Grid, stream: StreamId) -> Answer {
        // The kernels of a graph come one after another, with no call between them.
        if self.recorder.stops_program() {
            return Err(Failure::Disconnected);
        }
        self.context.check_sticky_error()?;
        // Children wait on a stack, so that each one's own children run before its next sibling.
        let mut pending = vec![grid.clone()];
        pending[0].launch.stream = stream;
        while let Some(grid) = pending.pop() {
            let priority = grid.launch.priority;
            self.run_grid(grid)?;
            if self.context.sticky_error.is_some() {
                self.context.device.runtime.children.clear();
                break;
            }
            pending.extend(self.context.take_children(priority).into_iter().rev());
            if !pending.is_empty() && self.host.has_gone() {
                self.recorder.mark_incomplete("the process ended before all child kernels had run");
                return Err(Failure::Disconnected);
            }
        }
        Ok(())
    }

    fn run_grid(&mut self, mut grid: Grid) -> Answer {
        grid.launch.carveout_percent = grid.launch.carveout_percent.or(self.context.carveout_percent(&grid.kernel));
        let notifier = self.recorder.notifier.clone();
        let device = &mut self.context.device;
        let (program, gpu) = (device.program(&grid.kernel)?, device.gpu.name().to_owned());
        grid.launch.context = self.context.number;
        grid.launch.records_waits = true;
        grid.launch.ranges = ranges::parse(&self.context.ranges);
        let is_whole = if self.recorder.announce(&mut grid.launch, &grid.kernel.name) {
            let sample = self.recorder.sampler.as_mut().and_then(|sampler| {
                let blocks = sampler.blocks(&grid.launch, &program.code, device.resident_blocks(&grid));
                blocks.filter(|_| !device.modules[grid.kernel.module].has_device_launches())
            });
            let run = |writer: &mut KernelWriter<'_>| match sample {
                Some(blocks) => {
                    execute(device, &grid, &program, Some(&mut SampleSink { writer, blocks }), self.host, &notifier)
                }
                None => execute(device, &grid, &program, Some(writer), self.host, &notifier),
            };
            self.recorder.record(&grid.launch, &program.code, &gpu, run)?
        } else {
            self.context.unrecorded_launches += 1;
            let (footprint, resident) =
                (self.recorder.footprint(u64::from(device.properties.l2_kib) << 10), device.resident_blocks(&grid));
            let mut scan = footprint.map(|footprint| footprint.add_launch(&grid.launch, &program.code, resident));
            matches!(execute(device, &grid, &program, scan.as_mut(), self.host, &notifier)?, KernelEnd::Whole(_))
        };
        program.first_stray_load().into_iter().for_each(|description| self.recorder.show(description));
        self.context.limits.has_printed |= !device.runtime.output.is_empty();
        let assertions = std::mem::take(&mut device.runtime.assertions);
        if !assertions.is_empty() {
            self.fail_assertions(&grid, &assertions);
            return Ok(());
        }
        if is_whole { Ok(()) } else { Err(Failure::Disconnected) }
    }

    /// The launch has already returned, so the program hears of it from its next calls.
    fn fail_assertions(&mut self, grid: &Grid, messages: &[u8]) {
        self.context.sticky_error = Some(Status::Assert);
        self.recorder.notifier.send(Notice::FailedAssertions(&String::from_utf8_lossy(messages)));
        let (id, name) = (grid.launch.id, brief_name(&grid.kernel.name));
        self.recorder.warn(format!("launch {id} ({name}) failed an assertion, so later calls return cudaErrorAssert"));
    }
}

impl Sink for LaunchScan<'_> {
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        let mut batch = Batch::default();
        recorded.read(&mut batch);
        LaunchScan::push(self, block, warp, &batch);
        Ok(())
    }

    fn finish_block(&mut self, block: u64) -> Result<()> {
        LaunchScan::finish_block(self, block);
        Ok(())
    }
}

/// Runs a grid to its end, or until its process has gone.
fn execute(
    device: &mut Device,
    grid: &Grid,
    program: &Program,
    sink: Option<&mut impl Sink>,
    host: &mut dyn Host,
    notifier: &Notifier<'_>,
) -> Result<KernelEnd> {
    let report = |(blocks, instructions)| {
        notifier.send(Notice::Progress { launch: &grid.launch, name: &grid.kernel.name, blocks, instructions });
    };
    let mut execution = Execution::new(device, grid, program, sink);
    let end = advance_to_end(&mut execution, host, report);
    report(execution.progress());
    notifier.send(Notice::LaunchEnded);
    end
}

fn advance_to_end(
    execution: &mut Execution<'_>,
    host: &mut dyn Host,
    report: impl Fn((u64, u64)),
) -> Result<KernelEnd> {
    loop {
        report(execution.progress());
        let can_go_on = match execution.advance()? {
            Progress::Finished => return Ok(KernelEnd::Whole(execution.caveats())),
            Progress::AssertionFailed => return Ok(KernelEnd::Lost("an assertion failed".to_owned())),
            Progress::Paused => true,
            Progress::WaitsForHost => host.wait(),
        };
        if host.has_gone() {
            return Ok(KernelEnd::Lost(KernelEnd::CUT_OFF.to_owned()));
        }
        if !can_go_on {
            return Err(execution.deadlock());
        }
    }
}
