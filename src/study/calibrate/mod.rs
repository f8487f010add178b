//! `replay calibrate`: a description of a card, from our probes as they were measured on it.
//!
//! Each of the [`steps`] changes one key until the model takes as long as the card on the probes of that mechanism.
//! The model itself turns a value into a time, so whatever else a probe waits for is allowed for.

mod outcome;
mod search;
mod steps;
mod trial;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use warpline_sim_core::Gpu;

use crate::io::number::percent;
use crate::io::{Output, note, print, progress_bar};
use crate::jobs::{Runner, Source};
use crate::replay::GpuChoice;
use crate::study::correlate::{Measure, Probe, ProbeRuns};
use outcome::{Errors, Origin, Outcome};
use steps::{STEPS, Step};
use trial::Bench;

/// A later key moves the earlier probes a little, so all steps are taken again.
const ROUNDS: usize = 2;

pub(crate) struct Options {
    pub folder: PathBuf,
    pub base: GpuChoice,
    pub output: PathBuf,
    pub runner: Runner,
}

/// The description as it stands, and what is known of its keys.
struct Calibration {
    gpu: Gpu,
    origins: Vec<(&'static str, Origin)>,
    threads: usize,
}

impl Options {
    pub(crate) fn calibrate(&self) -> Result<()> {
        let runs = ProbeRuns::open(&self.folder)?;
        let inputs = runs.files().chain(self.base.file().map(Path::to_owned));
        let output = Output::for_calibrated_description(&self.output, inputs)?;
        let base = self.base.resolve(runs.recorded())?.gpu;
        let probes = runs.replay(&base, &self.runner)?;

        let mut calibration = Calibration { gpu: base.clone(), origins: Vec::new(), threads: self.runner.threads() };
        calibration.take_clocks(runs.clocks_mhz())?;
        calibration.take_steps(&probes)?;
        let (before, after) = (errors(&probes), errors(&runs.replay(&calibration.gpu, &self.runner)?));

        let stem = self.output.file_stem().filter(|_| !output.is_stdout());
        let labels = [
            ("name", stem.map_or("calibrated".into(), |stem| stem.to_string_lossy().into_owned())),
            ("title", format!("calibrated from {}", base.name())),
            ("checked_against", format!("{} off on the probes that it was calibrated on", percent(after.mean()))),
        ];
        // No probe measures power, and the card need not have the base's chip.
        let gpu = calibration
            .gpu
            .without_energy()
            .with(labels.map(|(key, text)| (key, toml::Value::from(text).to_string())))?;
        let outcome = Outcome { base, gpu, origins: calibration.origins, before, after };
        output.write(|out| Ok(out.write_all(outcome.description()?.as_bytes())?))?;
        if output.is_stdout() {
            note(&outcome);
            return Ok(());
        }
        print(&outcome)
    }
}

impl Calibration {
    fn take_clocks(&mut self, clocks_mhz: [Option<f64>; 2]) -> Result<()> {
        for (key, clock_mhz) in ["sm.clock_mhz", "l2.clock_mhz"].into_iter().zip(clocks_mhz) {
            let origin = match clock_mhz {
                Some(clock_mhz) => {
                    // The latencies are about to be measured at these clocks.
                    let changes = [(key, clock_mhz.round().to_string()), ("l2.latency_clock_ratio", "0".into())];
                    self.gpu = self.gpu.with(changes).context("the clock in the profiles")?;
                    Origin::Measured("the profiles".into())
                }
                None => Origin::Kept("the profiles do not have it".into()),
            };
            self.origins.push((key, origin));
        }
        Ok(())
    }

    fn take_steps(&mut self, probes: &[(Arc<Source>, Probe)]) -> Result<()> {
        let (bar, mut has_any) = (progress_bar(ROUNDS * STEPS.len(), "steps"), false);
        for step in STEPS.iter().cycle().take(ROUNDS * STEPS.len()) {
            bar.set_message(step.keys[0].name);
            match Bench::load(step, probes)? {
                Some(mut bench) => {
                    has_any = true;
                    self.take_step(step, &mut bench)?;
                }
                None => self.note(step.keys[0].name, Origin::Kept(format!("the folder lacks {}", step.probes[0]))),
            }
            bar.inc(1);
        }
        ensure!(has_any, "none of these probes measures a key; measure the programs that docs/calibrate.md names");
        Ok(())
    }

    fn take_step(&mut self, step: &Step, bench: &mut Bench) -> Result<()> {
        let probes = step.probes.join(", ");
        for &key in step.keys {
            let with = |value: f64| self.gpu.with([(key.name, value.to_string())]);
            let start = self.gpu.number(key.name).context("a step names a key that is no number")?;
            let bias_at = |value| bench.bias(&with(value)?, self.threads);
            if let Some(value) = search::best_value(key, self.gpu.is_whole_number(key.name), start, bias_at)? {
                self.gpu = with(value)?;
                self.note(key.name, Origin::Measured(probes));
                return Ok(());
            }
            self.note(key.name, Origin::Kept(format!("no value of it explains {probes}")));
        }
        Ok(())
    }

    /// A key that any round has measured counts as measured.
    fn note(&mut self, key: &'static str, origin: Origin) {
        match self.origins.iter_mut().find(|(known, _)| *known == key) {
            Some((_, Origin::Measured(_))) => {}
            Some((_, known)) => *known = origin,
            None => self.origins.push((key, origin)),
        }
    }
}

/// The error of each probe's slope. A probe that a step uses is judged as that step judges it.
fn errors(probes: &[(Arc<Source>, Probe)]) -> Errors {
    let error = |(_, probe): &(_, Probe)| {
        let is_for_it = |step: &&Step| step.probes.iter().any(|name| name.split(' ').next() == Some(&probe.name));
        let measure = STEPS.iter().find(is_for_it).map_or(Measure::Slope, |step| step.measure);
        let (hardware, model) = probe.figures(measure).filter(|&(hardware, _)| hardware > 0.0)?;
        Some((format!("{} {}", probe.name, probe.parameter), model / hardware - 1.0))
    };
    Errors(probes.iter().filter_map(error).collect())
}
