//! Choosing what to time.
//!
//! Launches of one function and about one size form a *stratum*. Each stratum is cut into *slices*, and one launch of
//! each slice is timed. Cheap launches get more slices than costly ones, by Neyman's rule for the least variance.

use std::collections::BTreeMap;

use warpline_tracer::sample::scatter;

use super::survey::Facts;

/// The share of the warp instructions that is timed.
const BUDGET: f64 = 0.02;
/// So many are always timed, which takes under a second. A run that is no larger is replayed whole.
const LEAST_BUDGET: f64 = 2e6;
/// More launches of a stratum, or more waves of a grid, would hardly narrow the interval.
const MOST_SLICES: usize = 48;
const MOST_WAVES: f64 = 48.0;
/// The host's work for a launch, and the GPU's time for one, each as a number of warp instructions that takes as long.
const HOST_COST_OF_A_LAUNCH: f64 = 10e3;
const GPU_COST_OF_A_LAUNCH: f64 = 500e3;
/// Launches with one grid and one number of instructions are a stratum of their own if they are at least one in this
/// many of their function's. Other strata span a factor of two in instructions.
const RARE: usize = 16;

/// Launches that are estimated from one that is timed. All are named by their places in the survey.
pub(super) struct Slice {
    pub timed: usize,
    /// The share of its waves that is enough.
    pub share_of_waves: f64,
    pub members: Vec<usize>,
}

pub(super) type Stratum = Vec<Slice>;

/// The strata of each function.
pub(super) fn plan(launches: &[Facts]) -> Vec<Vec<Stratum>> {
    let mut functions: Vec<Vec<usize>> = Vec::new();
    for (place, launch) in launches.iter().enumerate() {
        functions.resize_with(functions.len().max(launch.function + 1), Vec::new);
        functions[launch.function].push(place);
    }
    let is_alone = |place: &usize| launches[*place].is_entangled && launches[*place].can_be_timed;
    let strata: Vec<_> =
        functions.iter().map(|places| strata(launches, places.iter().copied().filter(|at| !is_alone(at)))).collect();

    let total: f64 = launches.iter().map(|launch| launch.warp_instructions as f64).sum();
    let all_weights: f64 = strata.iter().flatten().map(|members| weight(launches, members)).sum();
    let budget = if total <= LEAST_BUDGET { f64::INFINITY } else { LEAST_BUDGET.max(BUDGET * total) };
    let plan_function = |(places, strata): (&Vec<usize>, Vec<Vec<usize>>)| {
        let alone = |&timed: &usize| vec![Slice { timed, share_of_waves: 1.0, members: vec![timed] }];
        let cut = |members: Vec<usize>| {
            let own_budget = budget * weight(launches, &members) / all_weights;
            slices(launches, places, members, own_budget)
        };
        strata.into_iter().map(cut).chain(places.iter().filter(|at| is_alone(at)).map(alone)).collect()
    };
    functions.iter().zip(strata).map(plan_function).collect()
}

/// Splits the launches of a function. Each stratum is in order of size.
fn strata(launches: &[Facts], places: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    places.for_each(|at| by_size.entry((launches[at].warp_instructions, launches[at].blocks)).or_default().push(at));
    let count: usize = by_size.values().map(Vec::len).sum();
    let (mut strata, mut mixed) = (Vec::new(), Vec::<Vec<usize>>::new());
    for ((instructions, _), same) in by_size {
        let is_near = |stratum: &&mut Vec<usize>| instructions / 2 < launches[stratum[0]].warp_instructions;
        if same.len() > 1 && same.len() * RARE >= count {
            strata.push(same);
        } else if let Some(stratum) = mixed.last_mut().filter(is_near) {
            stratum.extend(same);
        } else {
            mixed.push(same);
        }
    }
    strata.extend(mixed);
    strata
}

fn mean_instructions(launches: &[Facts], members: &[usize]) -> f64 {
    members.iter().map(|&at| launches[at].warp_instructions as f64).sum::<f64>() / members.len() as f64
}

/// A stratum's claim on the budget: its expected time on the GPU, times the root of what one sample costs.
fn weight(launches: &[Facts], members: &[usize]) -> f64 {
    let instructions = mean_instructions(launches, members);
    members.len() as f64 * (instructions + GPU_COST_OF_A_LAUNCH) * (instructions + HOST_COST_OF_A_LAUNCH).sqrt()
}

/// Cuts a stratum into as many slices as `budget` pays for. `function` has all launches of its function.
fn slices(launches: &[Facts], function: &[usize], mut members: Vec<usize>, budget: f64) -> Stratum {
    let affordable = budget / (mean_instructions(launches, &members) + HOST_COST_OF_A_LAUNCH);
    let most = if budget.is_finite() { MOST_SLICES.min(members.len()) } else { members.len() };
    let mut count = (affordable.round() as usize).clamp(1, most);
    let share = affordable / count as f64;
    let slice = |timed: usize, members: Vec<usize>| {
        let waves = launches[timed].blocks as f64 / launches[timed].wave as f64;
        let share_of_waves = if budget.is_finite() { share.min(MOST_WAVES / waves) } else { 1.0 };
        Slice { timed, share_of_waves, members }
    };
    let mut stratum = Vec::new();
    // The first launch of a function finds its code and often its data cold, so it stands for no other.
    if count > 2
        && let Some(first) = members.iter().position(|&at| at == function[0] && launches[at].can_be_timed)
    {
        stratum.push(slice(members.remove(first), vec![function[0]]));
        count -= 1;
    }
    for n in 0..count {
        let members = members[n * members.len() / count..(n + 1) * members.len() / count].to_vec();
        stratum.push(slice(typical(launches, function, &members), members));
    }
    stratum
}

/// The launch to time for `members`: one of those nearest to their mean size. If the trace lacks the blocks of them
/// all, it is another launch of their function.
fn typical(launches: &[Facts], function: &[usize], members: &[usize]) -> usize {
    let mean = mean_instructions(launches, members);
    let distance = |at: usize| (launches[at].warp_instructions as f64 - mean).abs() as u64;
    let best = |places: &[usize]| {
        let candidates = places.iter().copied().filter(|&at| launches[at].can_be_timed);
        candidates.min_by_key(|&at| (at == function[0], distance(at), scatter(at as u64)))
    };
    best(members).or_else(|| best(function)).unwrap_or(members[0])
}
