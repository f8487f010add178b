//! The slopes of timing probes: what one more unit of work costs, without the fixed costs of a kernel.

use std::path::Path;

use serde::Serialize;
use warpline_parser::files::read_text;

use super::matching::Matched;
use super::quantity::{ACTIVE_CYCLES, CYCLES, Metrics};
use super::statistics::{Pair, mean, slope};

/// The file in which a probe program's output is expected.
pub(super) const LISTING: &str = "stdout.txt";

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Slope {
    pub probe: String,
    pub parameter: String,
    /// Cycles for each unit of length.
    #[serde(flatten)]
    pub cycles: Pair,
}

/// The launches of one kernel that differ only in their length.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub name: String,
    pub parameter: String,
    pub launches: Vec<ProbeLaunch>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProbeLaunch {
    pub id: u64,
    pub length: f64,
    pub hardware: Timing,
    pub model: Timing,
}

/// The cycles of one launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub elapsed: Option<f64>,
    /// Those of the busiest SM.
    pub active: Option<f64>,
}

/// What is compared of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    /// The slope of the busiest SM's cycles, which are the steadiest since they leave out the launch. If the profile
    /// lacks them, it is that of the kernel's.
    Slope,
    /// The slope of the kernel's cycles.
    ElapsedSlope,
    /// The kernel's mean cycles.
    Elapsed,
}

impl Probe {
    /// The figure of the hardware, and that of the model.
    pub(crate) fn figures(&self, measure: Measure) -> Option<(f64, f64)> {
        let has_active = self.launches.iter().all(|launch| launch.hardware.active.is_some());
        let cycles =
            |timing: Timing| if has_active && measure == Measure::Slope { timing.active } else { timing.elapsed };
        let figure = |side: fn(&ProbeLaunch) -> Timing| {
            let points = self.launches.iter().map(|launch| Some((launch.length, cycles(side(launch))?)));
            let points = points.collect::<Option<Vec<_>>>()?;
            if measure == Measure::Elapsed { mean(points.iter().map(|point| point.1)) } else { slope(&points) }
        };
        figure(|launch| launch.hardware).zip(figure(|launch| launch.model))
    }
}

/// The slopes of the run in `folder`. It has none unless its output names every launch.
pub(super) fn slopes(folder: &Path, kernels: &[Matched]) -> Vec<Slope> {
    read_text(&folder.join(LISTING)).map_or(Vec::new(), |listing| slopes_of(&listing, kernels))
}

fn slopes_of(listing: &str, kernels: &[Matched]) -> Vec<Slope> {
    let slope = |probe: Probe| {
        let (hardware, model) = probe.figures(Measure::Slope)?;
        Some(Slope { probe: probe.name, parameter: probe.parameter, cycles: Pair::of_counts(hardware, model) })
    };
    probes_of(listing, kernels).into_iter().filter_map(slope).collect()
}

/// The launches that a program's output names, each by a line `index probe parameter length` with tabs between.
pub(super) fn listed(listing: &str) -> impl Iterator<Item = (usize, (&str, &str), f64)> {
    listing.lines().filter_map(|line| {
        let [index, probe, parameter, length] = line.trim().split('\t').collect::<Vec<_>>()[..] else { return None };
        Some((index.parse().ok()?, (probe, parameter), length.parse::<u64>().ok()? as f64))
    })
}

/// The probes among `kernels`. There are none unless `listing` names every launch.
pub(super) fn probes_of(listing: &str, kernels: &[Matched]) -> Vec<Probe> {
    let launches: Vec<_> = listed(listing).collect();
    if !launches.iter().map(|launch| launch.0).eq(0..kernels.len()) || kernels.iter().any(|kernel| kernel.launches > 1)
    {
        return Vec::new();
    }
    let timing =
        |metrics: &Metrics| Timing { elapsed: CYCLES.of(metrics), active: metrics.get(ACTIVE_CYCLES).copied() };
    let launch = |&(index, _, length): &(usize, _, f64)| {
        let Matched { id, hardware, model, .. } = &kernels[index];
        ProbeLaunch { id: id.unwrap_or_default(), length, hardware: timing(hardware), model: timing(model) }
    };
    let probes = launches.chunk_by(|a, b| a.1 == b.1).map(|lengths| {
        let (name, parameter) = lengths[0].1;
        Probe { name: name.to_owned(), parameter: parameter.to_owned(), launches: lengths.iter().map(launch).collect() }
    });
    probes.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels(cycles: &[(f64, f64)]) -> Vec<Matched> {
        let metrics = |cycles| Metrics::from([(ACTIVE_CYCLES.to_owned(), cycles)]);
        let kernel = |&(hardware, model): &(f64, f64)| Matched {
            hardware: metrics(hardware),
            model: metrics(model),
            ..Matched::default()
        };
        cycles.iter().map(kernel).collect()
    }

    #[test]
    fn a_probe_needs_two_lengths() {
        let listing = "0\tffma\twarps=1\t100\n1\tffma\twarps=1\t200\n2\tffma\twarps=4\t100\n";
        let slopes = slopes_of(listing, &kernels(&[(1400.0, 900.0), (1800.0, 1400.0), (5.0, 5.0)]));
        assert_eq!(
            slopes,
            [Slope { probe: "ffma".into(), parameter: "warps=1".into(), cycles: Pair::of_counts(4.0, 5.0) }]
        );
    }

    #[test]
    fn output_that_names_other_launches_gives_no_slopes() {
        let kernels = kernels(&[(1.0, 1.0), (2.0, 2.0), (3.0, 3.0)]);
        assert_eq!(slopes_of("0\ta\tb\t1\n1\ta\tb\t2\n", &kernels), []);
        assert_eq!(slopes_of("vecadd ok hash=12\n", &kernels), []);
    }
}
