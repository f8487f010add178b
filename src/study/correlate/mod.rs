//! `replay correlate`: the model's error against measurements of a real GPU.
//!
//! [`discover`] finds the runs and [`hardware`] reads their profiles. Once the traces are replayed, [`matching`] pairs
//! the kernels and [`comparison`] works out the errors. To compare another counter, add it to [`quantity`].

mod comparison;
mod discover;
mod hardware;
mod matching;
mod names;
mod page;
mod probe_runs;
mod probes;
mod quantity;
mod statistics;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use warpline_sim_core::Gpu;

use crate::io::number::{counted, percent};
use crate::io::{Output, Outputs, is_broken_pipe, note, warn, write_json};
use crate::jobs::{self, Finished, Job, Replayed, Runner, Source};
use crate::replay::{ChosenGpu, GpuChoice};
use comparison::{Comparison, Conditions, Failure, Run};
use discover::{Found, LeftOut, Measurements, PROFILE_NAMES, Paired};
#[cfg(feature = "fuzzing")]
pub(crate) use hardware::fuzz;
use hardware::{Method, Totals};
pub(crate) use probe_runs::ProbeRuns;
pub(crate) use probes::{Measure, Probe, Timing};

/// How to correlate, and where the results go.
pub(crate) struct Options {
    pub gpu: GpuChoice,
    /// Whether caches stay warm between kernels.
    pub warm: bool,
    pub no_control_bits: bool,
    /// A table with a row for each application, which takes the place of the profiles.
    pub totals: Option<PathBuf>,
    /// The largest mean error that passes, as a fraction.
    pub max_error: Option<f64>,
    /// The largest error of any one run that passes.
    pub max_run_error: Option<f64>,
    pub json: Option<PathBuf>,
    pub html: Option<PathBuf>,
    pub plot: Option<PathBuf>,
    pub runner: Runner,
}

/// A run that is ready to replay.
struct Planned {
    paired: Paired,
    gpu: Gpu,
    conditions: Conditions,
}

/// Where the JSON, the page and the plot go.
type Destinations = [Option<Output>; 3];

/// The runs to correlate.
pub(crate) struct Runs {
    found: Vec<Found>,
    left_out: Vec<LeftOut>,
    /// Files that no output may replace.
    protected: Vec<PathBuf>,
}

impl Runs {
    pub(crate) fn protecting(files: Vec<PathBuf>) -> Self {
        Self { found: Vec::new(), left_out: Vec::new(), protected: files }
    }

    /// Adds the run whose profile lies beside `trace`.
    pub(crate) fn add(&mut self, name: &str, trace: &Path, caveat: Option<String>) {
        let (name, folder) = (name.to_owned(), trace.parent().unwrap_or(trace).to_owned());
        self.found.push(Found { aliases: vec![name.clone()], name, folder, trace: Some(trace.to_owned()), caveat });
    }

    /// Notes a run that cannot be compared. The `reason` is a clause about it, such as `it has no trace`.
    pub(crate) fn leave_out(&mut self, name: &str, reason: String) {
        self.left_out.push(LeftOut { name: name.to_owned(), reason });
    }
}

/// The files in a run's folder that took a GPU to make.
pub(crate) fn measurements_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    PROFILE_NAMES.into_iter().chain([probes::LISTING]).map(|name| folder.join(name))
}

impl Options {
    /// Correlates the runs in `folders`, but for those named in `exclude`.
    pub(crate) fn correlate_folders(
        &self,
        folders: &[PathBuf],
        exclude: &[String],
        profile_name: Option<&Path>,
    ) -> Result<()> {
        let profile_name = profile_name.unwrap_or(self.profile_name());
        let mut found = discover::runs(folders, profile_name)?;
        let files =
            |run: &Found| measurements_in(&run.folder).chain([run.folder.join(profile_name)]).collect::<Vec<_>>();
        let protected = found.iter().flat_map(files).collect();
        for name in exclude.iter().filter(|name| !found.iter().any(|run| run.aliases.contains(name))) {
            warn(format_args!("there is no run called {name} to exclude"));
        }
        found.retain(|run| !run.aliases.iter().any(|alias| exclude.contains(alias)));
        ensure!(!found.is_empty(), "every run is excluded");
        self.correlate(Runs { found, left_out: Vec::new(), protected }, profile_name, None)
    }

    /// The name of the profile in a run's folder.
    pub(crate) fn profile_name(&self) -> &'static Path {
        Path::new(PROFILE_NAMES[usize::from(self.warm)])
    }

    /// Correlates `runs`, and keeps their replays in `store` unless told otherwise.
    pub(crate) fn correlate(&self, runs: Runs, profile_name: &Path, store: Option<&Path>) -> Result<()> {
        let Runs { found, mut left_out, mut protected } = runs;
        let paired = match &self.totals {
            _ if found.is_empty() => Err(anyhow!("every run is left out")),
            Some(table) => discover::with_totals(&found, &Totals::read(table)?, &mut left_out),
            None => discover::with_profiles(&found, profile_name, &mut left_out),
        };
        left_out.iter().for_each(warn);
        let (planned, jobs): (Vec<_>, Vec<_>) = paired?.into_iter().map(|run| self.plan(run)).collect::<Result<_>>()?;
        protected.extend(jobs.iter().flat_map(|job| job.source.files.iter().cloned()));
        let destinations = self.destinations(&protected)?;

        let (runs, failures) = compare(planned, self.runner.run(&jobs, store)?);
        failures.iter().for_each(|Failure { name, error }| note(format_args!("error: {name}: {error}")));
        ensure!(!runs.is_empty(), "no run could be correlated");
        let comparison = Comparison::new(runs, failures, left_out, !self.no_control_bits);
        match write(&comparison, &destinations) {
            Err(error) if !is_broken_pipe(&error) => Err(error),
            // A reader that has gone must not turn a missed limit into success.
            _ => self.judge(&comparison),
        }
    }

    /// Checks that every output can be written, and would replace none of the `protected` files and no input.
    pub(crate) fn destinations(&self, protected: &[PathBuf]) -> Result<Destinations> {
        let inputs = || protected.iter().map(PathBuf::as_path).chain(self.totals.as_deref()).chain(self.gpu.file());
        let check = |path: &Option<PathBuf>| path.as_deref().map(|path| Output::new(path, inputs())).transpose();
        let destinations = [check(&self.json)?, check(&self.html)?, check(&self.plot)?];
        Output::check_distinct(destinations.iter().flatten())?;
        Ok(destinations)
    }

    fn plan(&self, mut paired: Paired) -> Result<(Planned, Job)> {
        let source = Arc::new(Source::open(&paired.trace)?);
        let ChosenGpu { gpu, caveat, .. } = self.gpu.resolve(&source.recorded)?;
        let (method, mut caveats) = match &mut paired.measurements {
            Measurements::Profile(profile) => (profile.method, matching::derive_cycles(profile, &gpu)),
            Measurements::Totals(_) => (Method::Counters, Vec::new()),
        };
        caveats.extend(paired.caveat.take());
        caveats.iter().for_each(|caveat| warn(format_args!("{}: {caveat}", paired.name)));
        let options = jobs::Options {
            cold: method == Method::Counters && !self.warm,
            one_at_a_time: method != Method::Timestamps { kernels_may_overlap: true },
            control_bits: !self.no_control_bits,
        };
        let (name, selection) = (paired.name.clone(), jobs::Selection::default());
        // Doubts about energy have no place in a comparison of times.
        let job = Job { name, source, gpu: gpu.without_energy().to_toml(), caveat, options, selection };
        let conditions = Conditions { gpu: gpu.name().to_owned(), options, caveats };
        Ok((Planned { paired, gpu, conditions }, job))
    }

    /// Fails if a run failed, or unless the limits are shown to hold for all of every run.
    fn judge(&self, comparison: &Comparison) -> Result<()> {
        ensure!(comparison.failures.is_empty(), "{} failed", counted(comparison.failures.len() as u64, "run"));
        let worst = comparison.worst_run().map(|(run, error)| (format!("of {}", run.name), error));
        let mean = comparison.mean_error.map(|error| ("over runs".to_owned(), error));
        let limits = [("--max-error", self.max_error, mean), ("--max-run-error", self.max_run_error, worst)];
        for (option, limit, figure) in limits {
            let Some(limit) = limit else { continue };
            if let Some((subject, error)) = figure.filter(|&(_, error)| error > limit) {
                bail!("the error {subject} is {}, and {option} allows {}", percent(error), percent(limit));
            }
            if let Some(gap) = comparison.gap() {
                bail!("{option} cannot pass while {gap}; complete that run, or correlate without it");
            }
        }
        Ok(())
    }
}

fn compare(planned: Vec<Planned>, finished: Vec<Finished>) -> (Vec<Run>, Vec<Failure>) {
    let (mut runs, mut failures) = (Vec::new(), Vec::new());
    for (Planned { paired, gpu, conditions }, replayed) in planned.into_iter().zip(finished) {
        let run = replayed.map_err(|message| anyhow!(message)).and_then(|Replayed { totals, kernels }| {
            let matches = matching::pair(&paired.measurements, kernels, &gpu);
            // A trace that was cut short is the likeliest reason for a mismatch.
            let matches = matches
                .map_err(|error| if totals.is_partial() { error.context("the trace is partial") } else { error });
            Ok(Run::new(&paired, conditions, &totals, matches?))
        });
        match run {
            Ok(run) => runs.push(run),
            Err(error) => failures.push(Failure { name: paired.name, error: format!("{error:#}") }),
        }
    }
    (runs, failures)
}

/// Writes all the files or none, and prints the tables unless a file takes their place.
fn write(comparison: &Comparison, destinations: &Destinations) -> Result<()> {
    let ([json, html, plot], terminal) = (destinations, Output::Stdout);
    let mut outputs = Outputs::default();
    if let Some(json) = json {
        outputs.add(json, |out| write_json(out, comparison));
    }
    if let Some(html) = html {
        outputs.add(html, |out| Ok(out.write_all(page::html(comparison)?.as_bytes())?));
    }
    if let Some(plot) = plot {
        outputs.add(plot, |out| Ok(write!(out, "{}", page::cycles_plot(comparison))?));
    }
    if !destinations.iter().flatten().any(Output::is_stdout) {
        outputs.add(&terminal, |out| Ok(write!(out, "{comparison}")?));
    }
    outputs.publish()
}
