//! The rows of a sweep that has run, which its table, its summary and its plot all show.

use std::collections::HashMap;

use anyhow::Result;
use warpline_sim_core::Counter;

use super::Points;
use crate::jobs::{Launches, Overview, Results};
use crate::report::analysis::{Amounts, Energy, Machine, Rates};
use crate::report::substitute_note;

/// The figure that speed-ups are taken from. Cycles of different clocks do not compare.
pub(super) const TIME: &str = "microseconds";

/// What a point has a row for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    Trace,
    /// All launches of a function.
    Function,
    Kernel,
}

/// A trace, a function or a launch at one point.
pub(super) struct Row {
    /// What tells it from the other rows of its point, and is the same at every point.
    pub key: String,
    /// A trace has the name of the function that takes the most cycles. The doubts include those about the run.
    pub launches: Launches,
    machine: Machine,
    /// Absent if the GPU has no measured energies.
    pub energy: Option<Energy>,
    /// Only a trace has these.
    elapsed_cycles: Option<u64>,
    pub substitute_share: Option<f64>,
    /// Absent without a baseline, if that failed, or if no kernel ran.
    pub speedup: Option<f64>,
}

type Figure = fn(&Row) -> Option<f64>;

/// The figures that are no rate, no counter and no energy.
const FIGURES: [(&str, Figure); 6] = [
    ("speedup", |row| row.speedup),
    ("cycles", |row| Some(row.launches.summary.cycles as f64)),
    (TIME, |row| Some(row.microseconds())),
    ("elapsed_microseconds", Row::elapsed_microseconds),
    ("warp_instructions", |row| Some(row.launches.summary.counter(Counter::WarpInstructions) as f64)),
    ("thread_instructions", |row| Some(row.launches.summary.counter(Counter::ThreadInstructions) as f64)),
];

impl Row {
    pub(super) fn microseconds(&self) -> f64 {
        self.launches.summary.cycles as f64 / self.machine.peaks.clock_mhz
    }

    pub(super) fn elapsed_microseconds(&self) -> Option<f64> {
        self.elapsed_cycles.map(|cycles| cycles as f64 / self.machine.peaks.clock_mhz)
    }

    pub(super) fn rates(&self) -> Rates {
        Rates::of(&self.launches.summary.amounts, &self.machine)
    }

    /// How many times as fast it is as something that takes `microseconds`.
    pub(super) fn speedup_over(&self, microseconds: f64) -> Option<f64> {
        (self.launches.count > 0 && self.launches.summary.cycles > 0).then(|| microseconds / self.microseconds())
    }

    /// The names that [`Row::figure`] takes, apart from those of mechanisms' counters. A longest time has no total.
    pub(super) fn figure_names() -> impl Iterator<Item = String> {
        let named = FIGURES.into_iter().map(|(name, _)| name).chain(Rates::default().named().map(|(name, _)| name));
        named
            .map(String::from)
            .chain(Energy::column_names())
            .chain(Amounts::count_names().filter(|name| name.ends_with(".sum")))
    }

    /// The number in the table's column `name`.
    pub(super) fn figure(&self, name: &str) -> Option<f64> {
        if let Some((_, figure)) = FIGURES.iter().find(|&&(known, _)| known == name) {
            return figure(self);
        }
        if let Some((_, rate)) = self.rates().named().find(|&(known, _)| known == name) {
            return rate;
        }
        let mut energies = Energy::column_names().zip(Energy::columns(self.energy.as_ref()));
        if let Some((_, figure)) = energies.find(|(known, _)| known == name) {
            return figure;
        }
        let mut counts = Amounts::count_names().zip(self.launches.summary.amounts.counts());
        let built_in = counts.find(|(known, _)| known == name).map(|(_, count)| count);
        built_in.or_else(|| self.launches.summary.amounts.mechanism_counts.get(name).copied()).map(|count| count as f64)
    }

    /// `figures`, and then all that is doubted about them.
    pub(super) fn tooltip(&self, figures: String) -> String {
        let notes = substitute_note(self.substitute_share).into_iter().chain(self.launches.summary.caveats.clone());
        [figures].into_iter().chain(notes).collect::<Vec<_>>().join(" | ")
    }
}

/// A sweep that has run. Its results stay in the store, and are read a point at a time.
pub(super) struct Swept<'a> {
    pub points: &'a Points<'a>,
    pub results: Results,
}

impl Swept<'_> {
    /// Gives `take` the rows of point number `index`. A point that failed has none.
    pub(super) fn rows(&self, index: usize, grain: Grain, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut baselines = HashMap::new();
        if let Some(baseline) = self.points.baseline_of(index) {
            self.rows_alone(baseline, grain, |row| {
                baselines.insert(row.key.clone(), (row.microseconds(), row.launches.summary.caveats));
                Ok(())
            })?;
        }
        self.rows_alone(index, grain, |mut row| {
            if let Some((microseconds, caveats)) = baselines.remove(&row.key) {
                row.speedup = row.speedup_over(microseconds);
                // A speed-up is as doubtful as either of its times.
                let own = &mut row.launches.summary.caveats;
                let further: Vec<_> = caveats.into_iter().filter(|caveat| !own.contains(caveat)).collect();
                own.extend(further.iter().map(|caveat| format!("at the baseline, {caveat}")));
            }
            take(row)
        })
    }

    /// The same rows as a list.
    pub(super) fn list(&self, index: usize, grain: Grain) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.rows(index, grain, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    fn rows_alone(&self, index: usize, grain: Grain, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        if self.results.failure(index).is_some() {
            return Ok(());
        }
        let Overview { totals, functions } = self.results.overview(index)?;
        let machine = Machine::of(&self.points.get(index)?.chosen.gpu);
        let part = |key: String, mut launches: Launches| {
            launches.summary.partial |= totals.is_partial();
            launches.summary.caveats.extend(totals.run_caveats().map(String::from));
            let substitute_share = Some(f64::from(launches.summary.is_substitute));
            let energy = machine.energy(&launches.summary.amounts, launches.summary.cycles);
            Row {
                key,
                launches,
                machine: machine.clone(),
                energy,
                elapsed_cycles: None,
                substitute_share,
                speedup: None,
            }
        };
        match grain {
            Grain::Kernel => self.results.kernels(index, |kernel| take(part(kernel.summary.id.to_string(), kernel))),
            Grain::Function => functions.into_iter().try_for_each(|each| take(part(each.summary.name.clone(), each))),
            Grain::Trace => {
                let mut launches = Launches::default();
                functions.iter().for_each(|function| launches.add(function));
                launches.cycle_bounds = totals.cycle_bounds;
                let (all, longest) = (&mut launches.summary, functions.iter().max_by_key(|each| each.summary.cycles));
                all.name = longest.map(|function| function.summary.name.clone()).unwrap_or_default();
                (all.cycles, all.amounts) = (totals.cycles, totals.amounts.clone());
                (all.partial, all.caveats) = (totals.is_partial(), totals.caveats());
                let (elapsed_cycles, substitute_share) = (Some(totals.elapsed_cycles), totals.substitute_share());
                let (key, energy) = (String::new(), totals.energy(&machine));
                take(Row { key, launches, machine, energy, elapsed_cycles, substitute_share, speedup: None })
            }
        }
    }

    /// Whether combination number `combination` and its baseline ran on every trace. A mean over only some traces
    /// would not compare with the other means.
    pub(super) fn is_complete(&self, combination: usize) -> bool {
        let points = self.points.by_trace().map(|numbers| numbers.start + combination);
        let mut needed = points.flat_map(|index| [Some(index), self.points.baseline_of(index)]).flatten();
        needed.all(|index| self.results.failure(index).is_none())
    }

    /// For each combination of values, the geometric mean of the speed-ups of its rows. Empty without a baseline.
    pub(super) fn mean_speedups(&self, grain: Grain) -> Result<Vec<Option<f64>>> {
        let mean = |combination| {
            let mut speedups = Vec::new();
            for numbers in self.points.by_trace() {
                self.rows(numbers.start + combination, grain, |row| {
                    speedups.extend(row.speedup);
                    Ok(())
                })?;
            }
            Ok(geometric_mean(&speedups).filter(|_| self.is_complete(combination)))
        };
        (0..self.points.combinations).take_while(|_| self.points.baseline.is_given()).map(mean).collect()
    }
}

pub(super) fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    (!ratios.is_empty()).then(|| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp())
}
