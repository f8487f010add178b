//! A sweep's short form for the terminal.

use std::io::Write;

use anyhow::Result;

use super::Swept;
use crate::io::Table;
use crate::io::number::{decimal, grouped, percent};
use crate::io::text::printable;
use crate::report::analysis::{Machine, Rates};
use crate::report::{SUBSTITUTE_MEANING, doubt_mark, marked};

/// The terminal gets this many points. The table has them all.
const LISTED_POINTS: usize = 1000;

/// Each point's time, its speed-up over the first point of its trace that finished, and then the caveats.
pub(super) fn write(swept: &Swept, out: &mut dyn Write) -> Result<()> {
    let keys: Vec<_> = swept.points.axes.iter().map(|axis| format!(">{}", axis.key)).collect();
    let keys = keys.iter().map(String::as_str);
    // These keys act on time that `cycles` leaves out.
    let shows_elapsed =
        swept.points.axes.iter().any(|axis| axis.key.starts_with("host.") || axis.key.starts_with("copy."));
    let elapsed = shows_elapsed.then_some(">elapsed µs");
    let headings = ["trace"].into_iter().chain(keys).chain([">cycles", ">µs", ">IPC per SM", ">speed-up"]);
    let headings = headings.chain(elapsed).chain([""]);
    let mut table = Table::new(&headings.collect::<Vec<_>>());
    let mut notes = Vec::new();
    for numbers in swept.points.by_trace() {
        let mut first_time = None;
        for index in numbers.take_while(|&index| index < LISTED_POINTS) {
            let (point, totals) = swept.get(index)?;
            let mut row = vec![point.trace()];
            row.extend(point.settings.iter().map(|&(_, value)| value.to_owned()));
            let Some(totals) = totals else {
                table.row(row.into_iter().chain(["failed".into()]));
                continue;
            };
            let (time, caveats) = (point.microseconds(totals.cycles), totals.caveats());
            let speed_up = Some(*first_time.get_or_insert(time) / time).filter(|_| time > 0.0);
            let ipc = Rates::of(&totals.amounts, &Machine::of(&point.chosen.gpu)).ipc_per_sm;
            row.extend([grouped(totals.cycles), decimal(time, 2), decimal(ipc, 2), decimal(speed_up, 3)]);
            row.extend(shows_elapsed.then(|| decimal(point.microseconds(totals.elapsed_cycles), 2)));
            let share = totals.substitute_share().filter(|&share| share > 0.0);
            let substitutes = share.map(|share| format!("({} substitute)", percent(share))).unwrap_or_default();
            row.push(marked(substitutes, doubt_mark(totals.is_partial(), !caveats.is_empty())));
            table.row(row);
            let caveats = caveats.iter().map(|caveat| format!("caveat: {}: {caveat}", point.trace()));
            for note in caveats.chain(share.map(|_| format!("a substitute is {SUBSTITUTE_MEANING}"))) {
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
    }
    write!(out, "{table}")?;
    if let Some(more @ 1..) = swept.points.count().checked_sub(LISTED_POINTS) {
        writeln!(out, "and {} more, in the table", grouped(more as u64))?;
    }
    Ok(notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?)
}
