//! The result of a correlation. It is also the JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use serde::Serialize;

use super::discover::{LeftOut, Paired};
use super::matching::{Matched, Matches};
use super::probes::{Slope, slopes};
use super::quantity::{CYCLES, Metrics, QUANTITIES, Quantity, stalls};
use super::statistics::{Errors, Pair, mean};
use crate::io::names::ShortNames;
use crate::jobs;
use crate::report::{Totals, doubt_mark, marked, substitute_mark};

/// Kernels that take the hardware longer than this are also reported apart: launch cost flatters short ones.
pub(super) const LONG_KERNEL_CYCLES: u64 = 20_000;
const NAME_WIDTH: usize = 44;

/// Both sides' figures, by [`Quantity::key`].
pub(super) type Pairs = BTreeMap<&'static str, Pair>;

#[derive(Serialize)]
pub(super) struct Comparison {
    /// The GPUs of the runs, usually one.
    pub gpu: String,
    /// `cold` or `warm`, or both if the runs differ.
    pub caches: String,
    pub control_bits: bool,
    /// Whether any run is partial.
    pub partial: bool,
    /// Every run's caveats, each after the name of its run, and a sentence for each run that is not in the figures.
    pub caveats: Vec<String>,
    /// The mean of the runs' errors: the one figure to quote.
    pub mean_error: Option<f64>,
    /// The same, of long kernels alone.
    pub long_kernel_error: Option<f64>,
    /// The mean error of the cycles that a table of totals gives for other simulators.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_simulators: BTreeMap<String, Errors>,
    pub largest_stall: StallAgreement,
    pub quantities: Vec<QuantityErrors>,
    pub probe_slopes: Errors,
    pub runs: Vec<Run>,
    pub failures: Vec<Failure>,
    pub left_out: Vec<LeftOut>,
}

/// In how many long kernels the model and the hardware agree on the largest stall reason.
#[derive(Serialize)]
pub(super) struct StallAgreement {
    pub long_kernels: usize,
    pub agreeing: usize,
}

#[derive(Serialize)]
pub(super) struct QuantityErrors {
    pub name: &'static str,
    #[serde(skip)]
    pub quantity: &'static Quantity,
    /// Every run weighs the same here, however many kernels it has.
    pub mean_over_runs: Option<f64>,
    pub by_kernel: Errors,
    pub by_long_kernel: Errors,
    /// Of each run's total, in which its kernels' errors can cancel.
    pub by_application: Errors,
}

#[derive(Serialize)]
pub(super) struct Failure {
    pub name: String,
    pub error: String,
}

#[derive(Serialize)]
pub(super) struct Run {
    pub name: String,
    pub gpu: String,
    pub caches: &'static str,
    pub kernels_may_overlap: bool,
    pub substitute_share: Option<f64>,
    pub partial: bool,
    /// Those of its kernels, each naming them, and then those of the run itself.
    pub caveats: Vec<String>,
    /// Those of the run itself, which apply to each of its kernels.
    #[serde(skip)]
    pub own_caveats: Vec<String>,
    /// The mean absolute error of its kernels' cycles, or of its total where no more was measured.
    pub error: Option<f64>,
    pub long_kernel_error: Option<f64>,
    pub total: Pairs,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_simulators: BTreeMap<String, Pair>,
    pub kernels: Vec<Kernel>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slopes: Vec<Slope>,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    pub id: Option<u64>,
    pub name: String,
    /// What tells it from the run's other functions.
    #[serde(skip)]
    pub short_name: String,
    /// How many launches the figures are the mean of.
    pub launches: usize,
    pub substitute: bool,
    pub partial: bool,
    pub caveats: Vec<String>,
    #[serde(flatten)]
    pub pairs: Pairs,
    pub largest_stall: Option<LargestStall>,
}

#[derive(Serialize)]
pub(super) struct LargestStall {
    pub hardware: String,
    pub model: String,
}

impl Kernel {
    fn new(matched: Matched, names: &ShortNames) -> Self {
        let (pairs, largest_stall) = (pairs(&[&matched]), LargestStall::of(&matched.hardware, &matched.model));
        let Matched { id, name, launches, substitute, partial, caveats, .. } = matched;
        Self {
            id,
            short_name: names.get(&name).to_owned(),
            name,
            launches,
            substitute,
            partial,
            caveats,
            pairs,
            largest_stall,
        }
    }

    pub(super) fn is_long(&self) -> bool {
        self.pairs.get(CYCLES.key).is_some_and(|cycles| cycles.hardware > LONG_KERNEL_CYCLES as f64)
    }

    /// `bfs #3 Kernel2`
    pub(super) fn label(&self, run: &Run) -> String {
        format!("{} {}{}", run.name, self.id.map_or(String::new(), |id| format!("#{id} ")), self.short_name)
    }

    /// What stands beside its figures if they are in doubt, or those of a substitute.
    pub(super) fn mark(&self, run: &Run) -> String {
        let doubt = doubt_mark(self.partial || run.partial, !self.caveats.is_empty() || !run.own_caveats.is_empty());
        marked(substitute_mark(self.substitute).to_owned(), doubt)
    }
}

impl LargestStall {
    /// Among the reasons that were measured.
    fn of(hardware: &Metrics, model: &Metrics) -> Option<Self> {
        let [hardware, model] = [hardware, model].map(|side| stalls(side.iter().map(|(name, &n)| (name.as_str(), n))));
        let largest = |side: &BTreeMap<&str, f64>| {
            let measured = side.iter().filter(|&(reason, &cycles)| hardware.contains_key(reason) && cycles > 0.0);
            measured.max_by(|a, b| a.1.total_cmp(b.1)).map(|(&reason, _)| reason.to_owned())
        };
        Some(Self { hardware: largest(&hardware)?, model: largest(&model)? })
    }
}

/// Every quantity that both sides have, over `kernels` together.
fn pairs(kernels: &[&Matched]) -> Pairs {
    let (hardware, model): (Vec<_>, Vec<_>) = kernels.iter().map(|kernel| (&kernel.hardware, &kernel.model)).unzip();
    let pair = |quantity: &Quantity| {
        let pair = if quantity.is_rate { Pair::of_rates } else { Pair::of_counts };
        Some((quantity.key, pair(quantity.over(&hardware)?, quantity.over(&model)?)))
    };
    QUANTITIES.iter().filter_map(pair).collect()
}

/// How a run was replayed, and what is doubted about its profile as a whole.
pub(super) struct Conditions {
    pub gpu: String,
    pub options: jobs::Options,
    pub caveats: Vec<String>,
}

impl Run {
    pub(super) fn new(paired: &Paired, conditions: Conditions, totals: &Totals, matches: Matches) -> Self {
        let (total, others, matched) = match matches {
            Matches::Kernels(matched) => {
                let launches: Vec<_> = matched.iter().flat_map(|kernel| repeat_n(kernel, kernel.launches)).collect();
                (pairs(&launches), BTreeMap::new(), matched)
            }
            Matches::Application { total, others } => (pairs(&[&total]), others, Vec::new()),
        };
        let other = |(name, cycles)| Some((name, Pair::of_counts(total.get(CYCLES.key)?.hardware, cycles)));
        let slopes = slopes(&paired.folder, &matched);
        let names = ShortNames::new(matched.iter().map(|kernel| kernel.name.as_str()), NAME_WIDTH);
        let kernels: Vec<_> = matched.into_iter().map(|kernel| Kernel::new(kernel, &names)).collect();
        let long = kernels.iter().filter(|kernel| kernel.is_long()).map(|kernel| &kernel.pairs);
        let mut run = Self {
            name: paired.name.clone(),
            gpu: conditions.gpu,
            caches: if conditions.options.cold { "cold" } else { "warm" },
            kernels_may_overlap: !conditions.options.one_at_a_time,
            substitute_share: totals.substitute_share(),
            partial: totals.is_partial(),
            own_caveats: totals.run_caveats().map(String::from).chain(conditions.caveats.clone()).collect(),
            // The hardware ran the real library, so a substitute puts the comparison itself in doubt.
            caveats: [totals.caveats(), conditions.caveats, Vec::from_iter(totals.substitute_note())].concat(),
            error: None,
            long_kernel_error: mean_absolute_error(long, &CYCLES),
            other_simulators: others.into_iter().filter_map(other).collect(),
            slopes,
            total,
            kernels,
        };
        run.error = mean_absolute_error(run.figures(), &CYCLES);
        run
    }

    /// What stands beside its figures if they are in doubt.
    pub(super) fn mark(&self) -> &'static str {
        doubt_mark(self.partial, !self.caveats.is_empty())
    }

    /// The figures of each kernel, or its total if no more was measured.
    fn figures(&self) -> impl Iterator<Item = &Pairs> {
        self.kernels.iter().map(|kernel| &kernel.pairs).chain(self.kernels.is_empty().then_some(&self.total))
    }
}

fn error(pairs: &Pairs, quantity: &Quantity) -> Option<f64> {
    pairs.get(quantity.key)?.error
}

fn mean_absolute_error<'a>(of: impl Iterator<Item = &'a Pairs>, quantity: &Quantity) -> Option<f64> {
    mean(of.filter_map(|pairs| error(pairs, quantity)).map(f64::abs))
}

/// Every kernel, with its run.
pub(super) fn kernels_of(runs: &[Run]) -> impl Iterator<Item = (&Run, &Kernel)> {
    runs.iter().flat_map(|run| run.kernels.iter().map(move |kernel| (run, kernel)))
}

impl Comparison {
    pub(super) fn new(runs: Vec<Run>, failures: Vec<Failure>, left_out: Vec<LeftOut>, control_bits: bool) -> Self {
        let long = kernels_of(&runs).filter(|(_, kernel)| kernel.is_long());
        let stalls: Vec<_> = long.filter_map(|(_, kernel)| kernel.largest_stall.as_ref()).collect();
        let others: BTreeSet<_> = runs.iter().flat_map(|run| run.other_simulators.keys()).collect();
        let errors_of_other = |other: &String| {
            (
                other.clone(),
                Errors::of(runs.iter().filter_map(|run| Some((&run.name, *run.other_simulators.get(other)?)))),
            )
        };
        let slopes = runs.iter().flat_map(|run| &run.slopes);
        let distinct = |of: fn(&Run) -> &str| Vec::from_iter(runs.iter().map(of).collect::<BTreeSet<_>>()).join(", ");
        let of_runs = runs.iter().flat_map(|run| run.caveats.iter().map(|caveat| format!("{}: {caveat}", run.name)));
        let of_left_out = left_out.iter().map(LeftOut::to_string);
        let of_failures = failures.iter().map(|run| format!("{} is left out, because it failed", run.name));
        Self {
            gpu: distinct(|run| &run.gpu),
            caches: distinct(|run| run.caches),
            control_bits,
            partial: runs.iter().any(|run| run.partial),
            caveats: of_runs.chain(of_left_out).chain(of_failures).collect(),
            mean_error: mean(runs.iter().filter_map(|run| run.error)),
            long_kernel_error: mean(runs.iter().filter_map(|run| run.long_kernel_error)),
            other_simulators: others.into_iter().map(errors_of_other).collect(),
            largest_stall: StallAgreement {
                long_kernels: stalls.len(),
                agreeing: stalls.iter().filter(|stall| stall.hardware == stall.model).count(),
            },
            quantities: QUANTITIES.iter().filter_map(|quantity| QuantityErrors::new(quantity, &runs)).collect(),
            probe_slopes: Errors::of(
                slopes.map(|slope| (format!("{} {}", slope.probe, slope.parameter), slope.cycles)),
            ),
            runs,
            failures,
            left_out,
        }
    }

    /// What stands beside a figure over all runs if it is in doubt.
    pub(super) fn mark(&self) -> &'static str {
        doubt_mark(self.partial, !self.caveats.is_empty())
    }

    /// The run with the largest error, and that error.
    pub(super) fn worst_run(&self) -> Option<(&Run, f64)> {
        self.runs.iter().filter_map(|run| Some((run, run.error?))).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Why the errors do not cover all cycles of all runs, if they do not.
    pub(super) fn gap(&self) -> Option<String> {
        let left_out = self.left_out.first().map(|run| format!("{} is left out", run.name));
        let partial = || self.runs.iter().find(|run| run.partial).map(|run| format!("{} is partial", run.name));
        let untimed = self.runs.iter().find(|run| run.figures().any(|pairs| error(pairs, &CYCLES).is_none()));
        left_out.or_else(partial).or(untimed.map(|run| format!("{} lacks measured cycles", run.name)))
    }
}

impl QuantityErrors {
    /// Absent if nothing measured it.
    fn new(quantity: &'static Quantity, runs: &[Run]) -> Option<Self> {
        let by_kernel = |only_long: bool| {
            let kernels = kernels_of(runs).filter(|(_, kernel)| !only_long || kernel.is_long());
            Errors::of(kernels.filter_map(|(run, kernel)| Some((kernel.label(run), *kernel.pairs.get(quantity.key)?))))
        };
        let errors = Self {
            name: quantity.key,
            quantity,
            mean_over_runs: mean(runs.iter().filter_map(|run| mean_absolute_error(run.figures(), quantity))),
            by_kernel: by_kernel(false),
            by_long_kernel: by_kernel(true),
            by_application: Errors::of(runs.iter().filter_map(|run| Some((&run.name, *run.total.get(quantity.key)?)))),
        };
        (!errors.by_kernel.is_empty() || !errors.by_application.is_empty()).then_some(errors)
    }
}
