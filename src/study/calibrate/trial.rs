//! Replays the launches of one step on many descriptions.

use std::sync::Arc;

use anyhow::{Context, Result};
use warpline_parser::{Command, Kernel};
use warpline_sim_core::{Counter, Gpu, KernelResult, Simulator};

use super::steps::Step;
use crate::jobs::{Source, in_parallel};
use crate::study::correlate::{Measure, Probe, Timing};

/// The probes of a step, whose kernels are read only once.
pub(super) struct Bench {
    probes: Vec<Probe>,
    measure: Measure,
    /// One for each launch of `probes`, in order.
    kernels: Vec<Kernel>,
}

impl Bench {
    /// There is none if the folder lacks the step's probes, or their measurements are of no use.
    pub(super) fn load(step: &Step, all: &[(Arc<Source>, Probe)]) -> Result<Option<Self>> {
        let (mut probes, mut kernels) = (Vec::new(), Vec::new());
        for (source, probe) in all {
            let names = [probe.name.clone(), format!("{} {}", probe.name, probe.parameter)];
            let mut probe = probe.clone();
            probe.launches.retain(|launch| launch.length <= step.max_length);
            let is_usable = probe.figures(step.measure).is_some_and(|(hardware, _)| hardware > 0.0);
            if is_usable && names.iter().any(|name| step.probes.contains(&name.as_str())) {
                kernels.extend(read_kernels(source, probe.launches.iter().map(|launch| launch.id).collect())?);
                probes.push(probe);
            }
        }
        Ok((!probes.is_empty()).then_some(Self { probes, measure: step.measure, kernels }))
    }

    /// The logarithm of the model's time over the hardware's, on average over the probes.
    pub(super) fn bias(&mut self, gpu: &Gpu, threads: usize) -> Result<f64> {
        let simulator = Simulator::new(gpu.clone()).threads(1).cold(true);
        // The longest launches are the last, and should start first.
        let replay = |index: usize| timing(&simulator, &self.kernels[self.kernels.len() - 1 - index]);
        let timings = in_parallel(self.kernels.len(), threads, replay)?;
        let launches = self.probes.iter_mut().flat_map(|probe| &mut probe.launches);
        for (launch, timing) in launches.zip(timings.into_iter().rev()) {
            launch.model = timing?;
        }
        let figures = self.probes.iter().filter_map(|probe| probe.figures(self.measure));
        let logarithms = figures.map(|(hardware, model)| (model / hardware).max(1e-3).ln());
        Ok(logarithms.sum::<f64>() / self.probes.len() as f64)
    }
}

fn read_kernels(source: &Source, ids: Vec<u64>) -> Result<Vec<Kernel>> {
    source.read(|mut trace| {
        let count = ids.len();
        trace.retain_launches(move |id| ids.contains(&id));
        let kernels = trace.filter_map(|command| match command {
            Ok(Command::Launch(kernel)) => Some(Ok(kernel)),
            other => other.err().map(Err),
        });
        Ok(kernels.take(count).collect::<Result<_, _>>()?)
    })
}

fn timing(simulator: &Simulator, kernel: &Kernel) -> Result<Timing> {
    let mut results = Vec::<KernelResult>::new();
    simulator.run([Ok(Command::Launch(kernel.clone()))], &mut results)?;
    let counters = &results.first().context("a probe gave no result")?.counters;
    let [elapsed, active] = [Counter::ElapsedCycles, Counter::MaxActiveCycles].map(|of| Some(counters[of] as f64));
    Ok(Timing { elapsed, active })
}
