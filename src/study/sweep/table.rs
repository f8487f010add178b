//! A sweep as a CSV file.

use std::io::Write;

use anyhow::Result;
use warpline_sim_core::Counter;

use super::axis::GPU;
use super::{Point, Swept};
use crate::io::number::decimal;
use crate::io::text::csv_text;
use crate::report::analysis::{Amounts, Machine, Rates};
use crate::report::caveats_field;

/// The rates that come before the counters. The others follow them.
const HIT_RATES: [&str; 2] = ["l1_hit_rate", "l2_hit_rate"];

/// Whether `line` is the first of a table that [`write`] gave.
pub(super) fn is_heading(line: &str) -> bool {
    line.starts_with("trace,") && line.contains(",cycles,microseconds,") && line.ends_with(",error")
}

/// A column for each variable and a row for each point, or for each kernel of each. A failed point has one row, with
/// its error and no figures.
pub(super) fn write(swept: &Swept, by_kernel: bool, out: &mut dyn Write) -> Result<()> {
    let table = Table::new(by_kernel);
    let mut heading = vec!["trace".to_owned()];
    heading.extend((!swept.points.varies_gpu()).then(|| GPU.to_owned()));
    heading.extend(swept.points.axes.iter().map(|axis| axis.key.clone()));
    heading.extend(table.heading());

    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(heading.iter().map(String::as_str).chain(["error"]))?;
    for index in 0..swept.points.count() {
        let (point, totals) = swept.get(index)?;
        let gpu = (!swept.points.varies_gpu()).then(|| point.chosen.gpu.name());
        let trace = point.trace();
        let variables = [&*trace].into_iter().chain(gpu).chain(point.settings.iter().map(|&(_, value)| value));
        let variables: Vec<_> = variables.map(|text| csv_text(text).into_owned()).collect();
        let mut write_row = |fields: Vec<String>| {
            let mut row = [variables.clone(), fields].concat();
            row.resize(heading.len(), String::new());
            row.push(csv_text(swept.results.failure(index).unwrap_or_default()).into_owned());
            Ok(csv.write_record(row)?)
        };

        let machine = Machine::of(&point.chosen.gpu);
        let figures = |cycles, amounts: &Amounts| table.figures(&point, &machine, cycles, amounts);
        match totals {
            None => write_row(Vec::new())?,
            Some(totals) if by_kernel => swept.results.kernels(index, |kernel| {
                let identity = vec![kernel.id.to_string(), csv_text(&kernel.name).into_owned()];
                let caveats = caveats_field(kernel.caveats.iter().map(String::as_str).chain(totals.run_caveats()));
                let is_partial = kernel.partial || totals.is_partial();
                let doubts = vec![kernel.is_substitute.to_string(), is_partial.to_string(), caveats];
                write_row([identity, figures(kernel.cycles, &kernel.amounts), doubts].concat())
            })?,
            Some(totals) => {
                let elapsed = decimal(point.microseconds(totals.elapsed_cycles), 3);
                let share = totals.substitute_share().map(|share| share.to_string()).unwrap_or_default();
                let last = vec![elapsed, share, totals.is_partial().to_string(), caveats_field(totals.caveats())];
                write_row([vec![totals.kernels.to_string()], figures(totals.cycles, &totals.amounts), last].concat())?;
            }
        }
    }
    Ok(csv.flush()?)
}

/// The columns after the variables.
struct Table {
    by_kernel: bool,
    /// For each of [`Amounts::count_names`], whether it has a column. A longest time has no total.
    has_column: Vec<bool>,
}

impl Table {
    fn new(by_kernel: bool) -> Self {
        Self { by_kernel, has_column: Amounts::count_names().map(|name| by_kernel || name.ends_with(".sum")).collect() }
    }

    fn shown<T>(&self, counts: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        counts.zip(&self.has_column).filter_map(|(count, &is_shown)| is_shown.then_some(count))
    }

    fn heading(&self) -> Vec<String> {
        let identity = if self.by_kernel { &["kernel_id", "kernel"][..] } else { &["kernels"] };
        let first = [identity, &["cycles", "microseconds"], &HIT_RATES, &["warp_instructions", "thread_instructions"]];
        let other_rates = Rates::default().named().map(|(name, _)| name).filter(|name| !HIT_RATES.contains(name));
        let own = if self.by_kernel { &["substitute"][..] } else { &["elapsed_microseconds", "substitute_share"] };
        let last = other_rates.chain(own.iter().copied()).chain(["partial", "caveats"]).map(String::from);
        first.concat().into_iter().map(String::from).chain(self.shown(Amounts::count_names())).chain(last).collect()
    }

    /// The fields from `cycles` to the last rate.
    fn figures(&self, point: &Point, machine: &Machine, cycles: u64, amounts: &Amounts) -> Vec<String> {
        let (hit_rates, other_rates): (Vec<_>, Vec<_>) =
            Rates::of(amounts, machine).named().partition(|(name, _)| HIT_RATES.contains(name));
        let instructions = [Counter::WarpInstructions, Counter::ThreadInstructions].map(|of| amounts.counters[of]);

        let mut fields = vec![cycles.to_string(), decimal(point.microseconds(cycles), 3)];
        fields.extend(hit_rates.iter().map(|(_, rate)| rate.map(|rate| decimal(rate, 4)).unwrap_or_default()));
        fields.extend(instructions.into_iter().chain(self.shown(amounts.counts())).map(|count| count.to_string()));
        fields.extend(other_rates.iter().map(|(_, rate)| rate.map(|rate| rate.to_string()).unwrap_or_default()));
        fields
    }
}
