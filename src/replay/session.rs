//! A replay with someone watching: the progress bar, warnings, Ctrl-C and the reports.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use warpline_parser::Trace;
use warpline_sim_core::{Progress, Simulator};

use super::progress::Meter;
use super::what_if::{Candidates, Setting};
use super::{ChosenGpu, Listener, Sample};
use crate::io::signals::Interrupt;
use crate::io::{self, Output, Outputs};
use crate::report::analysis::{Allocations, Analysis, Machine};
use crate::report::{Csv, Ending, Html, Json, Ranges, Report, Run, Sources, Timeline};

/// Beyond this, more threads mostly wait for each other, on a machine that others may be using too.
const DEFAULT_THREADS: usize = 8;

/// The options that Warpline's command line and Accel-Sim's have in common.
pub(crate) struct SessionOptions {
    pub threads: Option<NonZero<usize>>,
    pub control_bits: bool,
    /// Whether to show every launch by source line and by instruction.
    pub detail: bool,
    /// Whether to measure what fixes would gain.
    pub what_if: bool,
    pub json: Option<PathBuf>,
    pub csv: Option<PathBuf>,
    pub html: Option<PathBuf>,
    pub timeline: Option<PathBuf>,
    /// Where source may be read, besides the working folder.
    pub source_folders: Vec<PathBuf>,
}

type Reports = Vec<(Output, Box<dyn Report>)>;

impl SessionOptions {
    /// The reports that were asked for. `summary` joins them unless one of them needs standard output.
    fn reports(&self, inputs: &[PathBuf], summary: Box<dyn Report>) -> Result<Reports> {
        let kinds: [(_, Box<dyn Report>); 4] = [
            (&self.json, Box::new(Json::new(self.detail))),
            (&self.csv, Box::new(Csv::new())),
            (&self.html, Box::new(Html::new(Sources::new(&self.source_folders)?))),
            (&self.timeline, Box::new(Timeline::new())),
        ];
        let mut reports = Reports::new();
        for (path, report) in kinds {
            if let Some(path) = path {
                reports.push((Output::new(path, inputs)?, report));
            }
        }
        Output::check_distinct(reports.iter().map(|(output, _)| output))?;
        if !reports.iter().any(|(output, _)| output.is_stdout()) {
            reports.push((Output::Stdout, summary));
        }
        Ok(reports)
    }

    /// Whether a report goes to standard output, in place of the summary.
    pub(crate) fn takes_stdout(&self) -> bool {
        let mut paths = [&self.json, &self.csv, &self.html, &self.timeline].into_iter().flatten();
        paths.any(|path| Output::new(path, None::<&Path>).is_ok_and(|output| output.is_stdout()))
    }

    fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(DEFAULT_THREADS));
        self.threads.map_or_else(cores, NonZero::get)
    }
}

/// What to replay, and on what.
pub(crate) struct Session<'a> {
    pub started: Instant,
    pub path: &'a Path,
    pub trace: Trace,
    /// What to time, unless it is everything.
    pub sample: Option<Sample>,
    /// How many of its launches will be replayed, for the progress bar.
    pub kernels: u64,
    pub gpu: ChosenGpu,
    pub gpu_files: Vec<PathBuf>,
    pub cold: bool,
    pub limits: Limits,
    /// What is doubted about the options that it was given.
    pub caveats: Vec<String>,
}

/// Where a replay stops early.
#[derive(Default)]
pub(crate) struct Limits {
    pub cycles: Option<u64>,
    /// It stops after the kernel that reaches this.
    pub thread_instructions: Option<u64>,
    pub started_blocks: Option<u64>,
    pub ended_blocks: Option<u64>,
}

impl Session<'_> {
    /// Replays the trace, and writes `summary` and the reports that `options` ask for.
    pub(crate) fn run(mut self, options: &SessionOptions, summary: Box<dyn Report>) -> Result<ExitCode> {
        let ChosenGpu { gpu, notes: gpu_notes, caveat } = self.gpu;
        let simulator_of =
            |gpu| Simulator::new(gpu).threads(options.threads()).cold(self.cold).control_bits(options.control_bits);
        let simulator = simulator_of(gpu.clone())
            .record_blocks(options.timeline.is_some())
            .max_started_blocks(self.limits.started_blocks)
            .max_ended_blocks(self.limits.ended_blocks)
            .max_cycles(self.limits.cycles);
        if !self.cold {
            super::keep_l2_warm(&mut self.trace, &gpu);
        }
        let known_size = self.trace.warp_instructions().filter(|_| self.kernels == self.trace.kernel_count());
        let known_size = self.sample.as_ref().map(Sample::timed_warp_instructions).or(known_size);
        known_size.into_iter().for_each(super::huge_pages::prepare_for);
        let mut watcher = Watcher {
            reports: options.reports(&[self.trace.files(), &self.gpu_files].concat(), summary)?,
            ranges: Ranges::new(),
            allocations: Allocations::of(&mut self.trace),
            candidates: options.what_if.then(Candidates::default),
            wants_transfers: options.timeline.is_some() || options.html.is_some(),
            meter: Meter::new(self.kernels, known_size),
            interrupt: Interrupt::catch(),
        };
        let machine = Machine::of(&gpu);
        let mut totals = super::replay(
            &simulator,
            &machine,
            self.trace,
            self.sample,
            self.limits.thread_instructions,
            &mut watcher,
        )?;
        watcher.meter.clear();
        for caveat in caveat.into_iter().chain(self.caveats) {
            io::warn(&caveat);
            totals.add_caveat(caveat);
        }
        if let Some(warning) = watcher.ranges.warning() {
            io::warn(&warning);
            totals.warnings.push(warning);
        }
        if matches!(totals.ending, Ending::Limit | Ending::Interrupted) {
            io::warn(totals.ending.caveat().unwrap_or_default());
        }
        let (path, cold, interrupt) = (self.path, self.cold, &watcher.interrupt);
        let setting = Setting { path, gpu: &gpu, cold, simulator: &simulator_of, interrupt };
        let gains = watcher.candidates.filter(|_| totals.ending != Ending::Interrupted).and_then(|candidates| {
            let (gains, failure) = candidates.try_fixes(&setting);
            // The results of the run itself are still wanted.
            let warning = failure.map(|error| format!("--what-if has not tried every fix: {error:#}"));
            warning.iter().for_each(io::warn);
            totals.warnings.extend(warning.clone());
            (warning.is_none() || !gains.is_empty()).then_some(gains)
        });

        let (trace, host_time) = (self.path.display().to_string(), self.started.elapsed());
        let run = Run { trace, gpu, gpu_notes, machine, cold, totals, ranges: watcher.ranges, gains, host_time };
        let mut outputs = Outputs::default();
        for (output, report) in &mut watcher.reports {
            outputs.add(output, |out| report.write(&run, out));
        }
        outputs.publish()?;
        Ok(watcher.interrupt.status().unwrap_or(ExitCode::SUCCESS))
    }
}

/// Passes what the simulator says on to the reports and to the user.
struct Watcher {
    reports: Reports,
    ranges: Ranges,
    allocations: Allocations,
    candidates: Option<Candidates>,
    wants_transfers: bool,
    meter: Meter,
    interrupt: Interrupt,
}

impl Listener for Watcher {
    fn kernel(&mut self, kernel: Analysis) -> Result<()> {
        self.allocations.advance_to(kernel.result.launch.id);
        let kernel = kernel.with_allocations(&self.allocations);
        self.ranges.add(&kernel);
        self.candidates.iter_mut().for_each(|candidates| candidates.add(&kernel));
        if self.reports.iter().any(|(_, report)| report.prints_as_it_goes()) {
            self.meter.clear();
        }
        let outcome = self.reports.iter_mut().try_for_each(|(_, report)| report.kernel(&kernel));
        // Only the summary, which is last, prints as it goes. If it has lost its reader, the files are still wanted.
        if outcome.as_ref().is_err_and(io::is_broken_pipe) && self.reports.len() > 1 {
            self.reports.pop();
            return Ok(());
        }
        outcome
    }

    fn wants_transfers(&self) -> bool {
        self.wants_transfers
    }

    fn warning(&mut self, message: &str) {
        self.meter.clear();
        io::warn(message);
    }

    fn progress(&mut self, progress: Progress, finished_kernels: u64) -> ControlFlow<()> {
        self.meter.show(progress, finished_kernels);
        if self.interrupt.signal().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
