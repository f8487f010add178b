//! `replay suite`: generates inputs for, captures, profiles and correlates every run of a manifest.

mod inputs;
mod manifest;
mod stamp;
mod steps;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use warpline_sim_core::closest;

#[cfg(feature = "fuzzing")]
pub(crate) use self::manifest::fuzz;
use super::correlate::{self, Runs};
use crate::io::number::counted;
use crate::io::signals::Interrupt;
use crate::io::{Usage, note};
use crate::jobs::in_parallel;
use manifest::{Manifest, Run};
use steps::{Steps, create_folder};

/// Which runs of a manifest to take through which steps.
pub(crate) struct Suite {
    pub manifest: PathBuf,
    /// The folders with the programs. If there are none, the manifest's folder and the `PATH` are searched.
    pub bin: Vec<PathBuf>,
    /// The folder that gets a folder for each run.
    pub output: PathBuf,
    /// The runs or programs to take; all if this is empty.
    pub only: Vec<String>,
    pub steps: Vec<Step>,
    /// The back end that captures, as `trace --device` names it.
    pub device: String,
    pub correlation: correlate::Options,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Inputs,
    Capture,
    Profile,
    Correlate,
}

impl Suite {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let manifest = Manifest::load(&self.manifest)?;
        let chosen = self.choose(&manifest)?;
        let output = std::path::absolute(&self.output)?;
        let steps = Steps { manifest: &manifest, output, program_folders: &self.bin, is_warm: self.correlation.warm };
        chosen.iter().try_for_each(|run| create_folder(&steps.folder_of(run)))?;
        // A mistake in these must not wait for hours of captures.
        if self.takes(Step::Correlate) {
            self.correlation.destinations(&self.protected_files(&steps))?;
        }

        let interrupt = Interrupt::catch();
        let failures = self.prepare_all(&steps, &chosen, &interrupt)?;
        if let Some(status) = interrupt.status() {
            note("interrupted; the same command resumes");
            return Ok(status);
        }
        drop(interrupt);

        let failed = failures.iter().filter(|&&has_failed| has_failed).count();
        let correlates = self.takes(Step::Correlate) && failed < chosen.len();
        let correlated = if correlates { self.correlate(&steps, &chosen, failures) } else { Ok(()) };
        if failed == 0 {
            return correlated.map(|()| ExitCode::SUCCESS);
        }
        correlated.unwrap_or_else(|error| note(format_args!("error: {error:#}")));
        bail!("{failed} of {} failed; the same command resumes", counted(chosen.len() as u64, "run"))
    }

    fn takes(&self, step: Step) -> bool {
        let by_default = step != Step::Profile || self.correlation.totals.is_none();
        if self.steps.is_empty() { by_default } else { self.steps.contains(&step) }
    }

    fn choose<'a>(&self, manifest: &'a Manifest) -> Result<Vec<&'a Run>, Usage> {
        let means =
            |name: &String, run: &Run| run.name == *name || run.command_line().is_ok_and(|line| line.program == *name);
        if let Some(name) = self.only.iter().find(|name| !manifest.runs.iter().any(|run| means(name, run))) {
            let suggestion = closest(name, manifest.runs.iter().map(|run| run.name.as_str()));
            let suggestion = suggestion.map_or(String::new(), |run| format!("; did you mean `{run}`?"));
            return Err(Usage(format!("the manifest has no run `{name}`{suggestion}")));
        }
        let is_chosen = |run: &&Run| self.only.is_empty() || self.only.iter().any(|name| means(name, run));
        Ok(manifest.runs.iter().filter(is_chosen).collect())
    }

    /// What no output may replace: the manifest, the runs' measurements, and the files that their commands name.
    fn protected_files(&self, steps: &Steps) -> Vec<PathBuf> {
        let mut files = vec![self.manifest.clone()];
        for run in &steps.manifest.runs {
            files.extend(correlate::measurements_in(&steps.folder_of(run)));
            let arguments = run.command_line().map_or(Vec::new(), |line| line.arguments);
            files.extend(arguments.iter().map(|argument| steps.working_folder(run).join(argument)));
        }
        files
    }

    /// Takes every run through the steps before `correlate`, and says of each whether it failed.
    fn prepare_all(&self, steps: &Steps, runs: &[&Run], interrupt: &Interrupt) -> Result<Vec<bool>> {
        // Programs that share a GPU would disturb each other's measurements.
        let may_use_gpu = self.takes(Step::Profile) || (self.takes(Step::Capture) && self.device != "cpu");
        let threads = if may_use_gpu { 1 } else { self.correlation.runner.threads() };
        in_parallel(runs.len(), threads, |index| {
            let Err(error) = self.prepare(steps, runs[index], interrupt) else { return false };
            if interrupt.signal().is_none() {
                note(format_args!("error: {}: {error:#}", runs[index].name));
            }
            true
        })
    }

    fn prepare(&self, steps: &Steps, run: &Run, interrupt: &Interrupt) -> Result<()> {
        let takes = |step| self.takes(step) && interrupt.signal().is_none();
        let runs_program = takes(Step::Capture) || takes(Step::Profile);
        if runs_program {
            steps.program(run)?;
        }
        if runs_program || takes(Step::Inputs) {
            steps.generate_inputs(run, interrupt)?;
        }
        if takes(Step::Capture) {
            let mut options = vec!["--device", &self.device];
            let gpu = &self.correlation.gpu;
            let preset = gpu.gpu.as_deref().filter(|_| gpu.file().is_none()).and_then(Path::to_str);
            let seen = preset.filter(|_| self.device == "cpu");
            options.extend(seen.into_iter().flat_map(|preset| ["--gpu", preset]));
            options.extend(run.stop.then_some("--stop"));
            steps.capture(run, &options, interrupt)?;
        }
        if takes(Step::Profile) {
            steps.profile(run, self.correlation.profile_name(), interrupt)?;
        }
        Ok(())
    }

    fn correlate(&self, steps: &Steps, chosen: &[&Run], failures: Vec<bool>) -> Result<()> {
        let has_traces = chosen.iter().any(|run| steps.trace_of(run).exists());
        ensure!(has_traces, "{} holds no traces yet; add the step `capture`", self.output.display());
        let mut runs = Runs::protecting(self.protected_files(steps));
        for (run, has_failed) in chosen.iter().zip(failures) {
            match steps.check_results(run, self.correlation.totals.is_none()) {
                _ if has_failed => runs.leave_out(&run.name, "one of its steps failed".into()),
                Ok(caveat) => runs.add(&run.name, &steps.trace_of(run), caveat),
                Err(reason) => runs.leave_out(&run.name, reason.to_string()),
            }
        }
        self.correlation.correlate(runs, self.correlation.profile_name(), Some(&steps.output.join(".store")))
    }
}
