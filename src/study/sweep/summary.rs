//! A sweep's short form for the terminal.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;

use super::{Grain, Row, Swept, axis};
use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{decimal, grouped, percent, scaled};
use crate::io::text::printable;
use crate::report::{SUBSTITUTE_MEANING, doubt_mark, marked};

/// The terminal gets this many points. The table has them all.
const LISTED_POINTS: usize = 1000;
const FUNCTION_CHARACTERS: usize = 40;

/// Each row's time, speed-up and energy, their means, and then the caveats. Without a baseline, a speed-up is over the first
/// point of its trace that finished.
pub(super) fn write(swept: &Swept, grain: Grain, out: &mut dyn Write) -> Result<()> {
    let mut summary = Summary::new(swept, grain);
    for numbers in swept.points.by_trace() {
        summary.add_trace(numbers.take_while(|&index| index < LISTED_POINTS))?;
    }
    summary.add_means()?;
    write!(out, "{}", summary.table)?;
    if let Some(more @ 1..) = swept.points.count().checked_sub(LISTED_POINTS) {
        writeln!(out, "and {} more, in the table", grouped(more as u64))?;
    }
    Ok(summary.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?)
}

struct Summary<'a> {
    swept: &'a Swept<'a>,
    grain: Grain,
    shows_elapsed: bool,
    table: Table,
    notes: Vec<String>,
}

impl<'a> Summary<'a> {
    fn new(swept: &'a Swept, grain: Grain) -> Self {
        let (axes, baseline) = (swept.points.axes, swept.points.baseline);
        // These keys act on time that `cycles` leaves out.
        let shows_elapsed = axes.iter().any(|axis| axis.key.starts_with("host.") || axis.key.starts_with("copy."));
        let shows_elapsed = shows_elapsed && grain == Grain::Trace;
        let keys: Vec<_> = axes.iter().map(|axis| format!(">{}", axis.key)).collect();
        let mut headings = vec!["trace"];
        headings.extend((grain == Grain::Function).then_some("function"));
        headings.extend(keys.iter().map(String::as_str).chain([
            ">cycles",
            ">µs",
            ">IPC per SM",
            ">speed-up",
            ">energy",
            ">W",
        ]));
        headings.extend(shows_elapsed.then_some(">elapsed µs").into_iter().chain(["limiter", ""]));
        let notes =
            Vec::from_iter(baseline.is_given().then(|| format!("speed-ups are over {}", baseline.describe(axes))));
        Self { swept, grain, shows_elapsed, table: Table::new(&headings), notes }
    }

    /// The cells before the figures.
    fn start_row(&self, trace: &str, function: &str, index: usize) -> Vec<String> {
        let mut cells = vec![trace.to_owned()];
        cells.extend((self.grain == Grain::Function).then(|| function.to_owned()));
        let settings = axis::combination(self.swept.points.axes, index);
        cells.into_iter().chain(settings.iter().map(|&(_, value)| value.to_owned())).collect()
    }

    /// Adds the points of one trace, with the rows of each function together.
    fn add_trace(&mut self, numbers: impl Iterator<Item = usize>) -> Result<()> {
        let (mut lines, mut firsts) = (Vec::new(), HashMap::new());
        for index in numbers {
            let trace = self.swept.points.get(index)?.trace();
            if self.swept.results.failure(index).is_some() {
                lines.push((0, [self.start_row(&trace, "", index), vec!["failed".into()]].concat()));
            }
            let rows = self.swept.list(index, self.grain)?;
            let names = ShortNames::new(rows.iter().map(|row| row.key.as_str()), FUNCTION_CHARACTERS);
            for mut row in rows {
                let next_place = firsts.len();
                let (place, first_time) = *firsts.entry(row.key.clone()).or_insert((next_place, row.microseconds()));
                if !self.swept.points.baseline.is_given() {
                    row.speedup = row.speedup_over(first_time);
                }
                let start = self.start_row(&trace, names.get(&row.key), index);
                lines.push((place, [start, self.figures(&trace, &row)].concat()));
            }
        }
        lines.sort_by_key(|&(place, _)| place);
        lines.into_iter().for_each(|(_, cells)| self.table.row(cells));
        Ok(())
    }

    fn figures(&mut self, trace: &str, row: &Row) -> Vec<String> {
        let summary = &row.launches.summary;
        let (time, ipc) = (decimal(row.microseconds(), 2), decimal(row.rates().ipc_per_sm, 2));
        let mut cells = vec![grouped(summary.cycles), time, ipc, decimal(row.speedup, 3)];
        cells.push(scaled(row.energy.map(|energy| energy.joules()), "J"));
        cells.push(decimal(row.energy.and_then(|energy| energy.watts()), 0));
        cells.extend(self.shows_elapsed.then(|| decimal(row.elapsed_microseconds(), 2)));
        cells.push(row.launches.limiter().to_owned());
        let share = row.substitute_share.filter(|&share| share > 0.0);
        let substitutes = share.map(|share| format!("({} substitute)", percent(share))).unwrap_or_default();
        cells.push(marked(substitutes, doubt_mark(summary.partial, !summary.caveats.is_empty())));

        let caveats = summary.caveats.iter().map(|caveat| format!("caveat: {trace}: {caveat}"));
        for note in caveats.chain(share.map(|_| format!("a substitute is {SUBSTITUTE_MEANING}"))) {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        cells
    }

    fn add_means(&mut self) -> Result<()> {
        let means = self.swept.mean_speedups(self.grain)?;
        for (combination, &mean) in means.iter().enumerate().take(LISTED_POINTS) {
            let figures = [String::new(), String::new(), String::new(), decimal(mean, 3)];
            self.table.row(self.start_row("geometric mean", "", combination).into_iter().chain(figures));
        }
        if (0..means.len()).any(|combination| !self.swept.is_complete(combination)) {
            self.notes.push("a mean is left out where a point or its baseline failed on any trace".into());
        }
        Ok(())
    }
}
