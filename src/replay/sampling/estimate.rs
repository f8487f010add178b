//! From the launches that were timed to the cycles of every launch, and of the run.

use std::collections::BTreeMap;

use super::plan::Stratum;
use super::statistics::{Point, Uncertain, slope, variance};
use super::survey::Facts;

/// Standard errors in a 95% interval.
const Z: f64 = 2.0;
/// How much launches of one stratum are taken to differ before any has been timed, and those of one slice if their
/// sizes differ, since time grows in steps of a wave.
const PRIOR_DEVIATION: f64 = 0.02;
const PRIOR_DEVIATION_OF_MIXED: f64 = 0.08;
/// What an interval adds for errors that do not average out, such as those in the contents of the caches.
const ALLOWANCE_FOR_BIAS: f64 = 0.02;

/// The cycles of a launch that was timed, whole or in part.
pub(super) struct Timing {
    pub total: Uncertain,
    /// The part before its first block, which does not grow with its size.
    pub launch_cycles: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// The launch that it comes from.
    pub timed: usize,
    pub cycles: u64,
    pub bounds: [u64; 2],
}

/// The ends of the 95% interval around `cycles`, of which `doubtful` come from sampling.
pub(super) fn bounds(cycles: u64, doubtful: f64, variance: f64) -> [u64; 2] {
    let margin = (Z * variance.sqrt() + ALLOWANCE_FOR_BIAS * doubtful).ceil() as u64;
    [cycles.saturating_sub(margin), cycles.saturating_add(margin)]
}

/// The estimate of each launch whose sample has been timed, and the variance of their sum.
pub(super) fn estimate(
    launches: &[Facts],
    functions: &[Vec<Stratum>],
    timings: &BTreeMap<usize, Timing>,
) -> (Vec<Option<Estimate>>, f64) {
    let (mut estimates, mut total_variance) = (vec![None; launches.len()], 0.0);
    let size = |place: usize| launches[place].warp_instructions as f64;
    let point = |place: usize, timing: &Timing| Point { instructions: size(place), cycles: timing.total.cycles };
    for strata in functions {
        let timed = strata.iter().flatten().filter_map(|slice| Some((slice.timed, timings.get(&slice.timed)?)));
        let running = |(place, timing): (usize, &Timing)| Point {
            cycles: timing.total.cycles - timing.launch_cycles as f64,
            ..point(place, timing)
        };
        let slope = slope(&timed.map(running).collect::<Vec<_>>());
        for stratum in strata {
            let slices = || stratum.iter().filter_map(|slice| Some((slice, timings.get(&slice.timed)?)));
            let is_mixed = slices().any(|(slice, _)| slice.members.iter().any(|&at| size(at) != size(slice.timed)));
            let samples = slices().filter(|(slice, _)| slice.members != [slice.timed]);
            let points: Vec<_> = samples.map(|(slice, timing)| point(slice.timed, timing)).collect();
            let noise = variance(&points, slope, if is_mixed { PRIOR_DEVIATION_OF_MIXED } else { PRIOR_DEVIATION });
            for (slice, timing @ Timing { total, .. }) in slices() {
                let running = running((slice.timed, timing));
                let slope = slope.min(running.cycles / running.instructions.max(1.0));
                let (mut others, mut for_sizes) = (0.0, 0.0);
                for &member in &slice.members {
                    let for_size = slope * (size(member) - size(slice.timed));
                    let is_other = f64::from(member != slice.timed);
                    let (cycles, own_noise) = (total.cycles + for_size, 2.0 * noise * is_other);
                    let bounds = bounds(cycles as u64, cycles, total.variance + own_noise + (for_size / 4.0).powi(2));
                    estimates[member] = Some(Estimate { timed: slice.timed, cycles: cycles as u64, bounds });
                    (others, for_sizes) = (others + is_other, for_sizes + for_size);
                }
                total_variance += others * (others + 1.0) * noise
                    + (slice.members.len() as f64).powi(2) * total.variance
                    + (for_sizes / 4.0).powi(2);
            }
        }
    }
    (estimates, total_variance)
}
