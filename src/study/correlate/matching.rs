//! Pairs the kernels of a replay with those that the hardware ran.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use warpline_sim_core::{Counter, Gpu};

use super::discover::Measurements;
use super::hardware::{Measured, Profile, Shape, Total};
use super::names::{bare_name, is_same_function, spellings};
use super::quantity::{CYCLES, CYCLES_OF_ALL_SMS, DURATIONS, ELAPSED_CYCLES, Metrics, compared_metric};
use crate::io::number::{counted, grouped};
use crate::io::sheet::error_at;
use crate::report::KernelSummary;
use crate::report::analysis::Amounts;

const REMEDY: &str = "trace and profile the same binary, arguments and selection of kernels";

/// One launch, the mean of several, or a whole application, as each side saw it.
#[derive(Default)]
pub(super) struct Matched {
    /// Absent unless it is a single launch.
    pub id: Option<u64>,
    pub name: String,
    /// How many launches the figures are the mean of.
    pub launches: usize,
    pub hardware: Metrics,
    pub model: Metrics,
    pub substitute: bool,
    pub partial: bool,
    pub caveats: Vec<String>,
}

pub(super) enum Matches {
    Kernels(Vec<Matched>),
    /// Only the total was measured. `others` are the cycles that other simulators gave for it.
    Application {
        total: Matched,
        others: BTreeMap<String, f64>,
    },
}

/// Gives a kernel its cycles where the profiler has them only in another form. Returns the doubts about the profile.
pub(super) fn derive_cycles(profile: &mut Profile, gpu: &Gpu) -> Vec<String> {
    let clock_mhz = gpu.peaks().clock_mhz;
    let (mut assumed_clock, mut untimed) = (false, 0);
    for Measured { metrics, .. } in profile.kernels.iter_mut().filter(|kernel| CYCLES.of(&kernel.metrics).is_none()) {
        if let Some(cycles) = metrics.get(CYCLES_OF_ALL_SMS) {
            metrics.insert(ELAPSED_CYCLES.to_owned(), cycles / sm_count(gpu));
        } else if let Some(seconds) = metrics.get(DURATIONS[0]) {
            metrics.insert(ELAPSED_CYCLES.to_owned(), seconds * clock_mhz * 1e6);
            assumed_clock = true;
        } else {
            untimed += 1;
        }
    }
    let clock =
        format!("the profile has durations but no cycles, so the card is assumed to have run at {clock_mhz} MHz");
    let gaps = format!("the error leaves out {} for which the profile has no cycles", counted(untimed, "kernel"));
    let has_gaps = (1..profile.kernels.len() as u64).contains(&untimed);
    let rounding =
        "some of the profile's durations are rounded to one or two digits; export them in nanoseconds".into();
    let is_rounded = profile.kernels.iter().any(|kernel| kernel.has_rounded_duration);
    let doubts = [(assumed_clock, clock), (is_rounded, rounding), (has_gaps, gaps)];
    doubts.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
}

fn sm_count(gpu: &Gpu) -> f64 {
    gpu.number("sm.count").unwrap_or(1.0)
}

pub(super) fn pair(measurements: &Measurements, kernels: Vec<KernelSummary>, gpu: &Gpu) -> Result<Matches> {
    let launches = host_launches(kernels);
    let compared = Amounts::count_names().enumerate().filter(|(_, name)| compared_metric(name).is_some());
    let model = Model { compared: compared.collect(), sms: sm_count(gpu), warps: gpu.peaks().resident_warps };
    match measurements {
        Measurements::Profile(profile) => {
            let groups =
                if profile.is_summary() { by_function(profile, &launches) } else { in_order(profile, &launches) }?;
            let matched = |(group, measured): (&Vec<&KernelSummary>, &Measured)| {
                let id = (group.len() == 1).then_some(group[0].id);
                Matched { id, ..model.mean(&group[0].name, &measured.metrics, group) }
            };
            Ok(Matches::Kernels(groups.iter().zip(&profile.kernels).map(matched).collect()))
        }
        Measurements::Totals(rows) => match &rows[..] {
            [Total { kernel: None, metrics, others, .. }] => {
                let model = model.metrics(&launches.iter().collect::<Vec<_>>(), 1);
                let total = Matched { launches: 1, hardware: metrics.clone(), model, ..Matched::default() };
                Ok(Matches::Application { total, others: others.clone() })
            }
            _ => {
                rows.iter().map(|row| mean_launch(row, &launches, &model)).collect::<Result<_>>().map(Matches::Kernels)
            }
        },
    }
}

/// A profiler shows a kernel and its children as one launch. A parent's cycles already cover them.
fn host_launches(kernels: Vec<KernelSummary>) -> Vec<KernelSummary> {
    let mut launches = Vec::<KernelSummary>::new();
    for kernel in kernels {
        match launches.last_mut() {
            Some(parent) if kernel.is_child => parent.add_child(&kernel),
            _ => launches.push(kernel),
        }
    }
    launches
}

/// The launch that belongs to each kernel of `profile`. Both sides must have the same launches in the same order.
fn in_order<'a>(profile: &Profile, launches: &'a [KernelSummary]) -> Result<Vec<Vec<&'a KernelSummary>>> {
    for (position, (kernel, measured)) in (1..).zip(launches.iter().zip(&profile.kernels)) {
        if let Some(difference) = difference(kernel, measured) {
            let cause = format!("mismatch: kernel {position} {difference} in the trace; {REMEDY}");
            return Err(error_at(&profile.path, measured.line, cause));
        }
    }
    let [measured, traced] = [profile.kernels.len(), launches.len()].map(|count| counted(count as u64, "kernel"));
    ensure!(
        profile.kernels.len() == launches.len(),
        "{}: mismatch: it has {measured} and the trace {traced}; {REMEDY}",
        profile.path.display()
    );
    Ok(launches.iter().map(|launch| vec![launch]).collect())
}

/// Why `measured` cannot be the launch `kernel`, if it cannot.
fn difference(kernel: &KernelSummary, measured: &Measured) -> Option<String> {
    if !is_same_function(&kernel.name, &measured.name) {
        return Some(format!("has the name {} here and {}", measured.name, kernel.name));
    }
    let shapes = [("grid", kernel.grid, measured.grid), ("block", kernel.block, measured.block)];
    shapes.into_iter().find_map(|(of, traced, shape)| {
        let shape = shape.filter(|shape| !shape.is(traced))?;
        Some(format!("({}) has the {of} {shape} here and {}", kernel.name, Shape::Dimensions(traced)))
    })
}

/// The launches that belong to each row of a summary. Every launch must have a row, and the counts must agree.
fn by_function<'a>(summary: &Profile, launches: &'a [KernelSummary]) -> Result<Vec<Vec<&'a KernelSummary>>> {
    let rows = &summary.kernels;
    // A row whose name was shortened may belong to any function, and is listed under none.
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, row) in rows.iter().enumerate() {
        by_name.entry((!row.name.ends_with('…')).then(|| bare_name(&row.name))).or_default().push(index);
    }
    let (mut groups, mut row_of) = (vec![Vec::new(); rows.len()], HashMap::new());
    for launch in launches {
        let identity = (&launch.name, launch.grid, launch.block);
        let row = match row_of.get(&identity) {
            Some(&row) => row,
            None => {
                let named = [Some(bare_name(&launch.name)), None].map(|name| by_name.get(&name));
                find_row(summary, named.into_iter().flatten().flatten().copied(), launch)?
            }
        };
        row_of.insert(identity, row);
        groups[row].push(launch);
    }
    for (row, group) in rows.iter().zip(&groups) {
        let (measured, traced) = (row.launches.unwrap_or(0), group.len() as u64);
        let cause = format!(
            "the launches of {} number {} here and {} in the trace",
            row.name,
            grouped(measured),
            grouped(traced)
        );
        ensure!(
            measured == traced && traced > 0,
            error_at(&summary.path, row.line, format!("mismatch: {cause}; {REMEDY}"))
        );
    }
    Ok(groups)
}

/// The one row among `candidates` that `launch` belongs to.
fn find_row(summary: &Profile, candidates: impl Iterator<Item = usize>, launch: &KernelSummary) -> Result<usize> {
    let rows = &summary.kernels;
    let mut fitting: Vec<_> = candidates.filter(|&row| difference(launch, &rows[row]).is_none()).collect();
    for (detail, spelling) in spellings(&launch.name).iter().enumerate() {
        let is_spelt_alike = |row: &usize| spellings(&rows[*row].name)[detail] == *spelling;
        if fitting.len() > 1 && fitting.iter().any(is_spelt_alike) {
            fitting.retain(is_spelt_alike);
        }
    }
    let KernelSummary { id, name, grid, block, .. } = launch;
    match fitting[..] {
        [row] => Ok(row),
        [] => bail!(
            "{}: mismatch: it lacks kernel {id} of the trace, {name} with the grid {} and the block {}; {REMEDY}",
            summary.path.display(),
            Shape::Dimensions(*grid),
            Shape::Dimensions(*block)
        ),
        [first, second, ..] => {
            let cause = format!(
                "this row and line {} both fit {name}; export one summary, with mangled names",
                rows[first].line
            );
            Err(error_at(&summary.path, rows[second].line, cause))
        }
    }
}

fn mean_launch(row: &Total, launches: &[KernelSummary], model: &Model) -> Result<Matched> {
    let name = row.kernel.as_deref().unwrap_or_default();
    let same: Vec<_> = launches.iter().filter(|launch| is_same_function(&launch.name, name)).collect();
    ensure!(!same.is_empty(), "line {} of the table has the kernel {name}, which the trace never launches", row.line);
    Ok(model.mean(name, &row.metrics, &same))
}

/// Turns the model's counters into the figures that Nsight Compute would show.
struct Model {
    /// The counts that any profile can have, with their places among all counts.
    compared: Vec<(usize, String)>,
    sms: f64,
    warps: f64,
}

impl Model {
    /// The mean of `launches` beside what the hardware did. It has the doubts of every one of them.
    fn mean(&self, name: &str, hardware: &Metrics, launches: &[&KernelSummary]) -> Matched {
        let caveats: BTreeSet<_> = launches.iter().flat_map(|launch| &launch.caveats).collect();
        Matched {
            id: None,
            name: name.to_owned(),
            launches: launches.len(),
            hardware: hardware.clone(),
            model: self.metrics(launches, launches.len()),
            substitute: launches.iter().any(|launch| launch.is_substitute),
            partial: launches.iter().any(|launch| launch.partial),
            caveats: caveats.into_iter().cloned().collect(),
        }
    }

    /// The sums over `kernels`, each divided by `divisor`.
    fn metrics(&self, kernels: &[&KernelSummary], divisor: usize) -> Metrics {
        let sum = |count: &dyn Fn(&KernelSummary) -> u64| {
            kernels.iter().map(|kernel| count(kernel) as f64).sum::<f64>() / divisor as f64
        };
        let counters = self.compared.iter();
        let mut metrics: Metrics = counters
            .map(|(n, name)| (name.clone(), sum(&|kernel| kernel.amounts.counts().nth(*n).unwrap_or_default())))
            .collect();
        let [active, resident] =
            [Counter::ActiveCycles, Counter::WarpCycles].map(|of| sum(&|kernel| kernel.counter(of)));
        metrics.insert("sm__cycles_active.avg".into(), active / self.sms);
        if active > 0.0 {
            let percent = 100.0 * resident / active / (self.warps / self.sms);
            metrics.insert("sm__warps_active.avg.pct_of_peak_sustained_active".into(), percent);
        }
        metrics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_count_towards_their_parent() {
        let kernel = |is_child, cycles| {
            let mut kernel = KernelSummary { is_child, ..KernelSummary::default() };
            kernel.amounts.counters[Counter::WarpInstructions] = 5;
            kernel.amounts.counters[Counter::ElapsedCycles] = cycles;
            kernel
        };
        let launches = host_launches(vec![kernel(false, 900), kernel(true, 400), kernel(false, 300)]);
        let figures =
            |launch: &KernelSummary| [Counter::ElapsedCycles, Counter::WarpInstructions].map(|of| launch.counter(of));
        assert_eq!(launches.iter().map(figures).collect::<Vec<_>>(), [[900, 10], [300, 5]]);
    }
}
