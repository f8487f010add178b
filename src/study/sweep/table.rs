//! A sweep as a CSV file.

use std::io::Write;

use anyhow::Result;
use warpline_sim_core::Counter;

use super::axis::GPU;
use super::{Grain, Point, Row, Swept};
use crate::io::number::decimal;
use crate::io::text::{csv_text, short_name};
use crate::report::analysis::{Amounts, Energy, Rates};
use crate::report::caveats_field;

/// The rates that come before the counters. The others follow them.
const HIT_RATES: [&str; 2] = ["l1_hit_rate", "l2_hit_rate"];

/// Whether `line` is the first of a table that [`write`] gave.
pub(super) fn is_heading(line: &str) -> bool {
    line.starts_with("trace,") && line.contains(",cycles,microseconds,") && line.ends_with(",error")
}

/// A column for each variable, and the rows of each point. A failed point has one row, with its error and no figures.
pub(super) fn write(swept: &Swept, grain: Grain, is_sampled: bool, out: &mut dyn Write) -> Result<()> {
    let means = swept.mean_speedups(grain)?;
    let columns = columns(swept, grain, is_sampled);
    let mut heading: Vec<_> = variables(swept, &swept.points.get(0)?).into_iter().map(|(name, _)| name).collect();
    heading.extend(columns.iter().map(|(name, _)| text(name)));

    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(heading.iter().map(String::as_str).chain(["error"]))?;
    for index in 0..swept.points.count() {
        let variables = variables(swept, &swept.points.get(index)?);
        let variables = || variables.iter().map(|(_, value)| text(value));
        if let Some(error) = swept.results.failure(index) {
            csv.write_record(variables().chain(columns.iter().map(|_| String::new())).chain([text(error)]))?;
        }
        let mean_speedup = means.get(index % swept.points.combinations).copied().flatten();
        swept.rows(index, grain, |row| {
            let (rates, counts) = (row.rates().named().collect(), row.launches.summary.amounts.counts().collect());
            let cells = Cells { row, rates, counts, mean_speedup };
            let fields = columns.iter().map(|(_, field)| field(&cells));
            Ok(csv.write_record(variables().chain(fields).chain([String::new()]))?)
        })?;
    }
    Ok(csv.flush()?)
}

/// The columns that say which point a row is of, each with its name.
fn variables(swept: &Swept, point: &Point) -> Vec<(String, String)> {
    let gpu = &point.chosen.gpu;
    let mut variables = vec![("trace".to_owned(), point.trace())];
    variables.extend((!swept.points.varies_gpu()).then(|| (GPU.to_owned(), gpu.name().to_owned())));
    variables.extend(point.settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
    let relative = swept.points.axes.iter().filter(|axis| axis.has_relative_values());
    variables.extend(relative.map(|axis| (format!("{}_absolute", axis.key), exact(gpu.number(&axis.key)))));
    variables
}

/// What the fields of one row are taken from.
struct Cells {
    row: Row,
    rates: Vec<(&'static str, Option<f64>)>,
    counts: Vec<u64>,
    mean_speedup: Option<f64>,
}

type Field = Box<dyn Fn(&Cells) -> String>;

/// The columns between the variables and the error.
fn columns(swept: &Swept, grain: Grain, is_sampled: bool) -> Vec<(String, Field)> {
    let mut columns = Vec::new();
    let mut add = |name: &str, is_shown: bool, field: Field| columns.extend(is_shown.then(|| (name.to_owned(), field)));
    let of_row = |field: fn(&Row) -> String| -> Field { Box::new(move |cells| field(&cells.row)) };
    let (is_trace, has_baseline) = (grain == Grain::Trace, swept.points.baseline.is_given());

    add("kernel_id", grain == Grain::Kernel, of_row(|row| row.launches.summary.id.to_string()));
    add("kernel", !is_trace, of_row(|row| text(&row.launches.summary.name)));
    add("kernels", grain != Grain::Kernel, of_row(|row| row.launches.count.to_string()));
    add("demangled_name", true, of_row(|row| text(&short_name(&row.launches.summary.name))));
    add("limiter", true, of_row(|row| row.launches.limiter().to_owned()));
    add("cycles", true, of_row(|row| row.launches.summary.cycles.to_string()));
    add("microseconds", true, of_row(|row| decimal(row.microseconds(), 3)));
    add("speedup", has_baseline, of_row(|row| exact(row.speedup)));
    add("speedup_geomean", has_baseline, Box::new(|cells| exact(cells.mean_speedup)));
    for (end, name) in ["cycles_low", "cycles_high"].into_iter().enumerate() {
        add(name, is_sampled, Box::new(move |cells| exact(cells.row.launches.cycle_bounds.map(|ends| ends[end]))));
    }

    let rates = || Rates::default().named().map(|(name, _)| name).enumerate();
    for (at, name) in rates() {
        let rounded = move |cells: &Cells| exact(cells.rates[at].1.map(|rate| decimal(rate, 4)));
        add(name, HIT_RATES.contains(&name), Box::new(rounded));
    }
    add("warp_instructions", true, of_row(|row| row.launches.summary.counter(Counter::WarpInstructions).to_string()));
    add(
        "thread_instructions",
        true,
        of_row(|row| row.launches.summary.counter(Counter::ThreadInstructions).to_string()),
    );
    for (at, name) in Amounts::count_names().enumerate() {
        // A longest time has no total.
        add(
            &name,
            grain == Grain::Kernel || name.ends_with(".sum"),
            Box::new(move |cells| cells.counts[at].to_string()),
        );
    }
    for name in &swept.results.mechanism_counters {
        let key = name.clone();
        add(name, true, Box::new(move |cells| exact(cells.row.launches.summary.amounts.mechanism_counts.get(&key))));
    }
    for (at, name) in rates() {
        add(name, !HIT_RATES.contains(&name), Box::new(move |cells| exact(cells.rates[at].1)));
    }

    for (at, name) in Energy::column_names().enumerate() {
        add(&name, true, Box::new(move |cells| exact(Energy::columns(cells.row.energy.as_ref()).nth(at).flatten())));
    }
    add("elapsed_microseconds", is_trace, of_row(|row| decimal(row.elapsed_microseconds(), 3)));
    add("substitute_share", is_trace, of_row(|row| exact(row.substitute_share)));
    add("substitute", !is_trace, of_row(|row| row.launches.summary.is_substitute.to_string()));
    add("partial", true, of_row(|row| row.launches.summary.partial.to_string()));
    add("caveats", true, of_row(|row| caveats_field(&row.launches.summary.caveats)));
    columns
}

fn text(words: &str) -> String {
    csv_text(words).into_owned()
}

/// A number with all its digits, or an empty field.
fn exact(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}
