//! The points of a sweep. Each is worked out from its number when it is needed, since there may be a million.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Sweep;
use super::axis::{self, Axis, GPU, Setting};
use super::baseline::Baseline;
use crate::io::Usage;
use crate::jobs::{Job, Source};
use crate::replay::{ChosenGpu, GpuChoice};

/// The keys that make up the fixed time of a launch.
const LAUNCH_OVERHEAD: [&str; 3] = ["launch.overhead_cycles", "launch.child_overhead_cycles", "launch.finish_cycles"];

/// All points, numbered trace by trace, with the last axis varying fastest.
pub(super) struct Points<'a> {
    sweep: &'a Sweep,
    pub axes: &'a [Axis],
    pub baseline: &'a Baseline,
    pub combinations: usize,
    /// Each trace, with its GPU unless the key `gpu` is varied.
    traces: Vec<(Arc<Source>, ChosenGpu)>,
    /// The GPU for each value of the key `gpu`.
    gpus: HashMap<&'a str, ChosenGpu>,
}

/// One trace at one combination of values.
pub(super) struct Point<'a> {
    source: &'a Arc<Source>,
    pub settings: Vec<Setting<'a>>,
    pub chosen: ChosenGpu,
}

impl<'a> Points<'a> {
    /// Opens every trace and reads every description, once.
    pub(super) fn new(sweep: &'a Sweep, axes: &'a [Axis], baseline: &'a Baseline) -> Result<Self> {
        let combinations = axis::count_combinations(axes, sweep.traces.len())?;
        let mut keys = axes.iter().map(|axis| &axis.key).chain(sweep.gpu.set.iter().map(|(key, _)| key));
        if let Some(key) = keys.find(|key| !sweep.has_launch_overhead && LAUNCH_OVERHEAD.contains(&key.as_str())) {
            return Err(Usage(format!("--no-launch-overhead sets `{key}` to 0; give only one of the two")).into());
        }
        let mut traces = Vec::new();
        for path in &sweep.traces {
            let source = Source::open(path)?;
            let gpu = sweep.gpu.base(&source.recorded)?;
            traces.push((Arc::new(source), gpu));
        }
        let mut gpus = HashMap::new();
        for name in axes.iter().filter(|axis| axis.key == GPU).flat_map(|axis| &axis.values) {
            let gpu =
                GpuChoice { gpu: Some(name.into()), set: Vec::new(), ..sweep.gpu.clone() }.base(&Default::default());
            gpus.insert(name.as_str(), gpu.with_context(|| invalid(&[(GPU, name)]))?);
        }
        Ok(Self { sweep, axes, baseline, combinations, traces, gpus })
    }

    pub(super) fn count(&self) -> usize {
        self.traces.len() * self.combinations
    }

    /// The numbers of each trace's points.
    pub(super) fn by_trace(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count()).step_by(self.combinations).map(|first| first..first + self.combinations)
    }

    /// The number of the point that point number `index` is compared with, if there is a baseline.
    pub(super) fn baseline_of(&self, index: usize) -> Option<usize> {
        self.baseline.of(self.axes, index)
    }

    pub(super) fn varies_gpu(&self) -> bool {
        !self.gpus.is_empty()
    }

    /// Every file that the sweep reads.
    pub(super) fn inputs(&self) -> Vec<PathBuf> {
        let traces = self.traces.iter().flat_map(|(source, _)| source.files.iter().cloned());
        traces.chain(self.gpus.keys().map(PathBuf::from)).chain(self.sweep.gpu.file().map(Path::to_owned)).collect()
    }

    pub(super) fn get(&self, index: usize) -> Result<Point<'_>> {
        let (source, of_trace) = &self.traces[index / self.combinations];
        let settings = axis::combination(self.axes, index % self.combinations);
        let base = settings.iter().find(|&&(key, _)| key == GPU).map_or(of_trace, |(_, name)| &self.gpus[name]);
        let shared = self.sweep.gpu.set.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let free_launches =
            LAUNCH_OVERHEAD.map(|key| (key, "0")).into_iter().filter(|_| !self.sweep.has_launch_overhead);
        let changes = shared.chain(free_launches).chain(settings.iter().copied().filter(|&(key, _)| key != GPU));
        let gpu = base.gpu.with(changes).with_context(|| invalid(&settings))?;
        Ok(Point { source, settings, chosen: ChosenGpu { gpu, notes: Vec::new(), caveat: base.caveat.clone() } })
    }
}

fn invalid(settings: &[Setting]) -> String {
    format!("nothing was run, since the point {} is invalid", axis::describe(settings))
}

impl Point<'_> {
    /// The trace, as the user named it.
    pub(super) fn trace(&self) -> String {
        self.source.path.display().to_string()
    }

    /// What messages call it.
    pub(super) fn name(&self) -> String {
        format!("{} at {}", self.trace(), axis::describe(&self.settings))
    }

    pub(super) fn clock_mhz(&self) -> f64 {
        self.chosen.gpu.peaks().clock_mhz
    }

    pub(super) fn job(self, sweep: &Sweep) -> Job {
        Job {
            name: self.name(),
            source: Arc::clone(self.source),
            gpu: self.chosen.gpu.to_toml(),
            caveat: self.chosen.caveat,
            options: sweep.options,
            selection: sweep.selection.clone(),
        }
    }
}
