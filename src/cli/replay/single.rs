//! `replay TRACE`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Result, anyhow};
use warpline_parser::Trace;
use warpline_sim_core::Mechanisms;
use warpline_tracer::{LaunchRanges, RangePattern};

use super::options::{GpuArguments, SessionArguments};
use crate::io;
use crate::replay::{Limits, Recorded, Sample, Session, SessionOptions};
use crate::report::{Sources, Summary};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// A .wtrace, or an Accel-Sim kernel list, its folder or one of its kernels
    #[arg(required = true)]
    trace: Option<PathBuf>,
    #[command(flatten)]
    gpu: GpuArguments,
    /// Run kernels one at a time and empty all caches before each, as Nsight Compute does
    #[arg(long)]
    cold: bool,
    /// Replay only these launches, counted from 1, as in 2,5-8,20-
    #[arg(long, value_name = "RANGES")]
    kernels: Option<LaunchRanges>,
    /// Replay only launches within an NVTX range whose name or a/b/c path contains a match of this regular expression
    #[arg(long, value_name = "PATTERN")]
    nvtx_range: Option<RangePattern>,
    /// Time some launches of each kind and some waves of a large grid, and estimate the rest with a 95% interval
    #[arg(long, conflicts_with = "max_cycles")]
    sample: bool,
    /// Stop at this cycle, with partial results
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_cycles: Option<u64>,
    #[command(flatten)]
    options: SessionArguments,
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<ExitCode> {
        let started = Instant::now();
        let path = self.trace.expect("clap requires a trace");
        let (gpu, options) = (self.gpu.choice(mechanisms), SessionOptions::from(self.options));
        let open_selected = || {
            let mut trace = open(&path)?;
            if let Some(ranges) = self.kernels.clone() {
                trace.retain_launches(move |id| ranges.contains(id));
            }
            if let Some(pattern) = self.nvtx_range.clone() {
                trace.retain_ranges(move |ranges| pattern.matches(ranges));
            }
            Ok(trace)
        };
        let trace: Trace = open_selected()?;
        let mut selected = trace.kernel_count();
        if let Some(ranges) = &self.kernels {
            // A trace may skip numbers, so this is only a guess.
            selected = (1..=selected).filter(|&id| ranges.contains(id)).count().max(1) as u64;
        }
        if let Some(pattern) = &self.nvtx_range {
            selected = count_within(open(&path)?, self.kernels.clone(), pattern.clone())?;
            if selected == 0 {
                io::warn("--nvtx-range takes no launch; `trace inspect` shows the ranges of each");
            }
        }
        let chosen = gpu.resolve(&Recorded::of(&trace))?;
        let sample = self.sample.then(|| Sample::choose(open_selected, &chosen.gpu, self.cold)).transpose()?;
        let session = Session {
            started,
            path: &path,
            gpu: chosen,
            gpu_files: gpu.file().map(Path::to_owned).into_iter().collect(),
            trace,
            sample,
            kernels: selected,
            cold: self.cold,
            limits: Limits { cycles: self.max_cycles, ..Limits::default() },
            caveats: Vec::new(),
        };
        let sources = options.detail.then(|| Sources::new(&options.source_folders)).transpose()?;
        session.run(&options, Box::new(Summary::new(sources)))
    }
}

/// How many of `launches` are within a range that `pattern` takes. Only their headers are read.
fn count_within(mut trace: Trace, launches: Option<LaunchRanges>, pattern: RangePattern) -> Result<u64> {
    let count = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&count);
    trace.retain_launches(move |id| launches.as_ref().is_none_or(|launches| launches.contains(id)));
    trace.retain_ranges(move |ranges| {
        counter.fetch_add(pattern.matches(ranges).into(), Ordering::Relaxed);
        false
    });
    trace.try_for_each(|command| command.map(drop))?;
    Ok(count.load(Ordering::Relaxed))
}

fn open(path: &Path) -> Result<Trace> {
    Trace::open(path).map_err(|error| {
        let word = path.to_str().filter(|word| !word.contains(['/', '.']) && !path.exists());
        match word.and_then(super::closest_subcommand) {
            Some(subcommand) => anyhow!("{error}; did you mean `replay {subcommand}`?"),
            None => error.into(),
        }
    })
}
