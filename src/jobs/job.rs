//! One replay of one trace on one GPU, whose result goes to the store.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use warpline_parser::Trace;
use warpline_sim_core::{Mechanisms, Simulator};
use warpline_tracer::LaunchRanges;

use super::store::Entry;
use super::{Fingerprint, Launches, Overview, Source, Store, Stored};
use crate::replay::{Listener, Sample, keep_l2_warm, replay};
use crate::report::analysis::{Analysis, Machine};

/// What changes a result, besides the trace and the GPU.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Options {
    pub cold: bool,
    /// Whether kernels never overlap, even with warm caches.
    pub one_at_a_time: bool,
    pub control_bits: bool,
}

/// How much of a trace is timed. The default is all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// Only these launches, written as in `2,5-8`.
    pub kernels: Option<String>,
    /// Whether to time a sample of them, and estimate the rest.
    pub sample: bool,
}

impl Selection {
    fn apply(&self, mut trace: Trace) -> Result<Trace> {
        if let Some(ranges) = self.kernels.as_deref().map(str::parse::<LaunchRanges>).transpose()? {
            trace.retain_launches(move |id| ranges.contains(id));
        }
        Ok(trace)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    /// What messages call it.
    pub name: String,
    pub source: Arc<Source>,
    /// The whole description, as TOML.
    pub gpu: String,
    /// The doubt about that GPU, if it stands in for another.
    pub caveat: Option<String>,
    pub options: Options,
    pub selection: Selection,
}

impl Job {
    /// What its result is stored under.
    pub(crate) fn key(&self) -> Result<Fingerprint> {
        let (simulator, trace) = (Fingerprint::of_this_executable()?, self.source.fingerprint()?);
        Fingerprint::of(&(simulator, trace, &self.gpu, &self.caveat, self.options, &self.selection))
    }

    /// Replays it, and puts its result in `store`. Even a fault in the simulator fails this job alone.
    pub(crate) fn run(&self, threads: usize, mechanisms: &Mechanisms, store: &Store) -> Stored {
        match catch_unwind(AssertUnwindSafe(|| self.replay(threads, mechanisms, store))) {
            Ok(outcome) => outcome.map_err(|error| format!("{error:#}")),
            Err(_) => Err("the simulator panicked, which is a bug in Warpline or in a mechanism".to_owned()),
        }
    }

    fn replay(&self, threads: usize, mechanisms: &Mechanisms, store: &Store) -> Result<()> {
        let Options { cold, one_at_a_time, control_bits } = self.options;
        let gpu = mechanisms.read(&self.gpu)?;
        let simulator = Simulator::new(gpu.clone()).threads(threads);
        let simulator = simulator.cold(cold).one_at_a_time(one_at_a_time).control_bits(control_bits);
        let (entry, machine) = (Entry::new(self.key()?), Machine::of(&gpu));
        let mut recorder = Recorder { entry, functions: Vec::new(), places: HashMap::new() };
        let mut totals = self.source.read(|trace| {
            let mut trace = self.selection.apply(trace)?;
            let open = || self.selection.apply(Trace::open(&self.source.path)?);
            let sample = self.selection.sample.then(|| Sample::choose(open, &gpu, cold)).transpose()?;
            if !cold {
                keep_l2_warm(&mut trace, &gpu);
            }
            replay(&simulator, &machine, trace, sample, None, &mut recorder)
        })?;
        self.caveat.iter().for_each(|caveat| totals.add_caveat(caveat.clone()));
        store.save(recorder.entry, &Overview { totals, functions: recorder.functions })
    }
}

/// Writes each launch to the store's entry, and sums the launches of each function.
struct Recorder {
    entry: Entry,
    functions: Vec<Launches>,
    /// Where each name stands in `functions`.
    places: HashMap<String, usize>,
}

impl Listener for Recorder {
    fn kernel(&mut self, kernel: Analysis) -> Result<()> {
        let launch = Launches::of(&kernel);
        self.entry.add(&launch)?;
        match self.places.get(&launch.summary.name) {
            Some(&place) => self.functions[place].add(&launch),
            None => {
                self.places.insert(launch.summary.name.clone(), self.functions.len());
                self.functions.push(launch);
            }
        }
        Ok(())
    }
}
