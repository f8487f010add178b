//! `trace -- PROGRAM`: records a program, or lists its launches.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use warpline_parser::{Launch, NvtxRange};
use warpline_tracer::{BackEnd, Capture, GpuBackEnd, LaunchRanges, NamePattern, Notice, Outcome, RangePattern};

use super::doctor::{self, NvbitFolder};
use super::program::Program;
use super::progress::Progress;
use crate::io::signals::Interrupt;
use crate::io::{self, Output, Usage, number, text};
use crate::report::{marked, substitute_mark};

#[derive(clap::Args)]
#[group(id = "capture")]
pub(super) struct Arguments {
    /// What runs the kernels
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    device: Device,
    /// The device that the program sees on the CPU back end [default: by the program's architecture]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// Do not run the model for cudaEventElapsedTime on the CPU back end; the program's times then mean nothing
    #[arg(long)]
    untimed: bool,
    /// Let a store that narrowly misses its allocation go on with a warning, on the CPU back end
    #[arg(long)]
    allow_stray_stores: bool,
    /// Host threads of the CPU back end; the trace is the same with any number [default: the idle cores, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    nvbit: NvbitFolder,
    /// The trace to write [default: PROGRAM.wtrace, in this folder]
    #[arg(short, long, value_name = "FILE.wtrace")]
    output: Option<PathBuf>,
    /// Record only these launches, counted from 1, such as 2,5-8,20-
    #[arg(long, value_name = "RANGES", help_heading = "Selection")]
    kernels: Option<LaunchRanges>,
    /// Record only kernels whose mangled or demangled name contains a match of this regular expression
    #[arg(long, value_name = "PATTERN", help_heading = "Selection")]
    kernel_name: Option<NamePattern>,
    /// Record only launches within an NVTX range whose name or a/b/c path contains a match of this regular expression
    #[arg(long, value_name = "PATTERN", help_heading = "Selection")]
    nvtx_range: Option<RangePattern>,
    /// Record only launches between cudaProfilerStart and cudaProfilerStop
    #[arg(long, help_heading = "Selection")]
    profiler_region: bool,
    /// End the program after the last launch of --kernels, or at the end of --profiler-region, with status 0
    #[arg(long, help_heading = "Selection")]
    stop: bool,
    /// Record only the blocks that `replay --sample` needs; the program's times then mean nothing, as with --untimed
    #[arg(long, help_heading = "Selection")]
    sample: bool,
    /// List the selected launches on standard error, and record nothing
    #[arg(long, conflicts_with = "output", help_heading = "Selection")]
    list: bool,
    #[command(flatten)]
    program: Program,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Device {
    /// The GPU if it is usable, and otherwise the CPU
    Auto,
    /// A real GPU, through NVBit
    Gpu,
    /// An interpreter of the program's SASS, which needs no GPU
    Cpu,
}

pub(super) fn run(arguments: Arguments) -> Result<ExitCode> {
    let output = (!arguments.list).then(|| output_path(&arguments)).transpose()?;
    let mut capture = Capture::new(back_end(&arguments)?);
    capture.output = output;
    capture.untimed = arguments.untimed;
    capture.allows_stray_stores = arguments.allow_stray_stores;
    capture.threads = arguments.threads;
    capture.selection.launches = arguments.kernels;
    capture.selection.names = arguments.kernel_name;
    capture.selection.ranges = arguments.nvtx_range;
    capture.selection.profiler_region = arguments.profiler_region;
    capture.selection.stops_program = arguments.stop;
    capture.selection.samples = arguments.sample;
    if arguments.stop && !capture.selection.has_end() {
        io::warn("--stop has no effect, because any later launch may be selected; give --kernels a last launch");
    }

    let mut listing = arguments.list.then(Listing::default);
    let mut progress = Progress::new();
    let interrupt = Interrupt::catch();
    let outcome = capture.run(&mut arguments.program.command(), &|| interrupt.signal(), |notice| {
        match (notice, &mut listing) {
            (Notice::Warning(text), _) => io::warn(text),
            (Notice::Launch { launch, name, selected: true }, Some(listing)) => listing.print(launch, name),
            (Notice::Progress { launch, name, blocks, instructions }, _) => {
                progress.show(launch, name, blocks, instructions);
            }
            (Notice::LaunchEnded, _) => progress.end_launch(),
            (Notice::FailedAssertions(lines), _) => io::note(lines),
            _ => {}
        }
    })?;
    if outcome.was_stopped {
        io::note(format_args!("stopped the program after launch {}", outcome.launches));
    }
    if let Some(path) = &capture.output {
        summarize(&outcome, path);
    }
    interrupt.obey();
    Ok(arguments.program.pass_on(outcome.status))
}

fn output_path(arguments: &Arguments) -> Result<PathBuf> {
    let path = arguments.output.clone().unwrap_or_else(|| {
        let mut name = arguments.program.path().file_name().unwrap_or_default().to_owned();
        name.push(".wtrace");
        name.into()
    });
    match Output::for_trace(&path, arguments.program.words())? {
        Output::File(_) => Ok(path),
        _ => bail!(Usage(format!("a trace needs a regular file, and {} is not one", path.display()))),
    }
}

fn back_end(arguments: &Arguments) -> Result<BackEnd> {
    let cpu = BackEnd::Cpu { gpu: arguments.gpu.clone() };
    let gpu = || GpuBackEnd::prepare(arguments.nvbit.folder().as_deref(), doctor::announce_build);
    Ok(match (arguments.device, &arguments.gpu) {
        (Device::Cpu, _) => cpu,
        (Device::Gpu, _) if arguments.sample => {
            bail!(Usage("--sample needs the CPU back end; on a GPU, record all and use `replay --sample`".into()))
        }
        (Device::Auto, None) if arguments.sample => {
            io::note("using the CPU back end, since only it records a sample");
            cpu
        }
        (Device::Gpu, None) => BackEnd::Gpu(gpu().context("the GPU back end cannot run")?),
        (Device::Gpu, Some(_)) => {
            bail!(Usage("--gpu is for the CPU back end; CUDA_VISIBLE_DEVICES picks a real GPU".into()))
        }
        (Device::Auto, Some(_)) => {
            io::note("using the CPU back end, since --gpu names a device for it");
            cpu
        }
        (Device::Auto, None) => match gpu() {
            Ok(gpu) => {
                io::note(format_args!("using the GPU back end: {gpu}"));
                BackEnd::Gpu(gpu)
            }
            Err(reason) => {
                io::note(format_args!("using the CPU back end: {reason}"));
                cpu
            }
        },
    })
}

fn summarize(outcome: &Outcome, path: &Path) {
    if !outcome.wrote_trace {
        let older = if path.exists() { "still holds the older trace" } else { "was not written" };
        return io::warn(format_args!("no kernel was recorded, so {} {older}", path.display()));
    }
    let launched = number::counted(outcome.launches, "kernel");
    let kernels = match outcome.recorded {
        all if all == outcome.launches => launched,
        some => format!("{} of {launched}", number::grouped(some)),
    };
    let size = fs::metadata(path).map_or(0, |file| file.len());
    io::note(format_args!("recorded {kernels} in {} ({})", path.display(), number::bytes(size)));
}

/// The table of `--list`. Rows appear as the program launches, so the columns have fixed widths.
#[derive(Default)]
struct Listing {
    has_heading: bool,
}

impl Listing {
    fn print(&mut self, launch: &Launch, name: &str) {
        let row = |[id, stream, grid, block, registers, shared]: [String; 6], name: &str| {
            io::note(format_args!(
                "{id:>6}  {stream:>6}  {grid:<14}  {block:<12}  {registers:>9}  {shared:>6}  {name}"
            ));
        };
        if !std::mem::replace(&mut self.has_heading, true) {
            row(["launch", "stream", "grid", "block", "registers", "shared"].map(String::from), "kernel");
        }
        let Launch { id, stream, grid, block, registers, shared_bytes, .. } = launch;
        let cells: [&dyn ToString; 6] = [id, &stream.0, grid, block, registers, shared_bytes];
        let parent = launch.parent.map_or(String::new(), |parent| format!(" (child of {})", parent.launch));
        let kernel = marked(text::demangle(name) + &parent, substitute_mark(launch.is_substitute));
        let path = NvtxRange::path(&launch.ranges);
        let ranges = if launch.ranges.is_empty() { String::new() } else { format!("  in {}", text::printable(&path)) };
        row(cells.map(ToString::to_string), &(kernel + &ranges));
    }
}
