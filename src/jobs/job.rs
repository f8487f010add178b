//! One replay of one trace on one GPU, whose result goes to the store.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use warpline_sim_core::{Gpu, KernelResult, Simulator};

use super::store::Entry;
use super::{Fingerprint, Source, Store, Stored};
use crate::replay::{Listener, keep_l2_warm, replay};
use crate::report::KernelSummary;

/// What changes a result, besides the trace and the GPU.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Options {
    pub cold: bool,
    /// Whether kernels never overlap, even with warm caches.
    pub one_at_a_time: bool,
    pub control_bits: bool,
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
}

impl Job {
    /// What its result is stored under.
    pub(crate) fn key(&self) -> Result<Fingerprint> {
        let (simulator, trace) = (Fingerprint::of_this_executable()?, self.source.fingerprint()?);
        Fingerprint::of(&(simulator, trace, &self.gpu, &self.caveat, self.options))
    }

    /// Replays it, and puts its result in `store`. Even a fault in the simulator fails this job alone.
    pub(crate) fn run(&self, threads: usize, store: &Store) -> Stored {
        match catch_unwind(AssertUnwindSafe(|| self.replay(threads, store))) {
            Ok(outcome) => outcome.map_err(|error| format!("{error:#}")),
            Err(_) => Err("the simulator panicked, which is a bug in Warpline".to_owned()),
        }
    }

    fn replay(&self, threads: usize, store: &Store) -> Result<()> {
        let Options { cold, one_at_a_time, control_bits } = self.options;
        let gpu = Gpu::from_toml(&self.gpu)?;
        let simulator = Simulator::new(gpu.clone()).threads(threads);
        let simulator = simulator.cold(cold).one_at_a_time(one_at_a_time).control_bits(control_bits);
        let mut entry = Entry::new(self.key()?);
        let mut totals = self.source.read(|mut trace| {
            if !cold {
                keep_l2_warm(&mut trace, &gpu);
            }
            replay(&simulator, trace, None, None, &mut entry)
        })?;
        self.caveat.iter().for_each(|caveat| totals.add_caveat(caveat.clone()));
        store.save(entry, &totals)
    }
}

impl Listener for Entry {
    fn kernel(&mut self, result: &KernelResult) -> Result<()> {
        self.add(&KernelSummary::of(result))
    }
}
