//! `replay diff`: two results that `--json` wrote, side by side.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use warpline_parser::files;

use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{ABSENT, counted, grouped, scaled};
use crate::io::text::printable;
use crate::report::{doubt_mark, marked, substitute_mark, substitute_note};

/// Without `--all`, this many kernels are listed, and the counters that changed by this much.
const KERNELS_LISTED: usize = 20;
const NOTABLE_CHANGE: f64 = 0.01;
const NAME_WIDTH: usize = 48;
const SIDES: [&str; 2] = ["before", "after"];

#[derive(Deserialize)]
struct Results {
    format_version: Option<u32>,
    gpu: String,
    #[serde(default)]
    gpu_notes: Vec<String>,
    #[serde(default)]
    cold: bool,
    #[serde(default)]
    partial: bool,
    /// Of the whole run, in which kernels may overlap.
    cycles: u64,
    clock_mhz: f64,
    /// Absent from a file that was written before results had caveats. Its `warnings` hold the same doubts.
    caveats: Option<Vec<String>>,
    #[serde(default)]
    warnings: Vec<String>,
    substitute_share: Option<f64>,
    #[serde(flatten)]
    energy: Energy,
    kernels: Vec<Kernel>,
}

impl Results {
    fn caveats(&self) -> &[String] {
        self.caveats.as_ref().unwrap_or(&self.warnings)
    }
}

/// It is empty if the GPU had no measured energies.
#[derive(Deserialize)]
struct Energy {
    energy_joules: Option<f64>,
    average_watts: Option<f64>,
    #[serde(default)]
    energy_breakdown: BTreeMap<String, f64>,
}

#[derive(Default, Deserialize)]
struct Kernel {
    id: u64,
    name: String,
    cycles: u64,
    #[serde(default)]
    limiter: Limiter,
    #[serde(default)]
    partial: bool,
    #[serde(default)]
    caveats: Vec<String>,
    #[serde(default)]
    substitute: bool,
    energy_joules: Option<f64>,
    counters: BTreeMap<String, u64>,
}

#[derive(Default, Deserialize)]
struct Limiter {
    name: String,
}

/// The kernels of two results, side by side.
struct Matching<'a> {
    pairs: Vec<[&'a Kernel; 2]>,
    unmatched: [Vec<&'a Kernel>; 2],
}

/// What changed from the first of `paths` to the second: everything if `all` is set, and otherwise the most.
pub(crate) fn compare(paths: [&Path; 2], all: bool) -> Result<String> {
    let results = [read(paths[0])?, read(paths[1])?];
    let matching = match_kernels(&results[0].kernels, &results[1].kernels);
    let all_kernels = results.iter().flat_map(|results| &results.kernels);
    let names = ShortNames::new(all_kernels.map(|kernel| kernel.name.as_str()), NAME_WIDTH);
    let mut text = String::new();
    for ((side, path), results) in SIDES.iter().zip(paths).zip(&results) {
        let setting =
            [&results.gpu].into_iter().chain(&results.gpu_notes).fold(String::new(), |all, note| all + note + "; ");
        let caches = if results.cold { "cold" } else { "warm" };
        let mark = doubt_mark(results.partial, !results.caveats().is_empty());
        let line = marked(format!("{side:6}  {} ({setting}{caches} caches)", path.display()), mark);
        writeln!(text, "{}", printable(&line))?;
    }
    let differs = |[before, after]: &[&Kernel; 2]| (before.cycles, &before.counters) != (after.cycles, &after.counters);
    let [before, after] = &results;
    let energies = energy_table([&before.energy, &after.energy], all);
    let has_other_times = (before.cycles, before.clock_mhz) != (after.cycles, after.clock_mhz);
    if matching.pairs.iter().any(differs) || has_other_times || energies.is_some() {
        write!(text, "\n{}", kernel_table(&results, &matching.pairs, &names, all))?;
        for table in energies.into_iter().chain(counter_table(&matching.pairs, all)) {
            write!(text, "\n{table}")?;
        }
    } else {
        writeln!(text, "\nno difference in {}", counted(matching.pairs.len() as u64, "matched kernel"))?;
    }
    for (path, kernels) in paths.iter().zip(&matching.unmatched) {
        let Some(first) = kernels.first() else { continue };
        let (count, name) = (counted(kernels.len() as u64, "kernel"), names.get(&first.name));
        let line = format!("{count} only in {}, from kernel {} ({name})", path.display(), first.id);
        writeln!(text, "\n{}", printable(&line))?;
    }
    let notes = SIDES
        .iter()
        .zip(&results)
        .filter_map(|(side, results)| Some((side, substitute_note(results.substitute_share)?)));
    let notes: String = notes.map(|(side, note)| format!("{side}: {note}\n")).collect();
    if !notes.is_empty() {
        write!(text, "\n{notes}")?;
    }
    for (side, results) in SIDES.iter().zip(&results).filter(|(_, results)| !results.caveats().is_empty()) {
        writeln!(text)?;
        results.caveats().iter().try_for_each(|caveat| writeln!(text, "caveat, {side}: {}", printable(caveat)))?;
    }
    Ok(text)
}

fn read(path: &Path) -> Result<Results> {
    let results: Results = serde_json::from_str(&files::read_text(path)?)
        .with_context(|| format!("{} is not a result of `replay TRACE --json`", path.display()))?;
    ensure!(results.format_version.unwrap_or(1) == 1, "{} has a newer format; upgrade Warpline", path.display());
    if results.partial {
        crate::io::warn(format_args!("{} holds partial results", path.display()));
    }
    Ok(results)
}

/// Pairs the n-th launches of each function. Those that are left pair in order if both sides have equally many, as
/// when a kernel was renamed or replaced by a variant.
fn match_kernels<'a>(before: &'a [Kernel], after: &'a [Kernel]) -> Matching<'a> {
    let mut waiting = HashMap::<&str, VecDeque<&Kernel>>::new();
    after.iter().for_each(|kernel| waiting.entry(&kernel.name).or_default().push_back(kernel));
    let (mut pairs, mut only_before) = (Vec::new(), Vec::new());
    for kernel in before {
        match waiting.get_mut(kernel.name.as_str()).and_then(VecDeque::pop_front) {
            Some(partner) => pairs.push([kernel, partner]),
            None => only_before.push(kernel),
        }
    }
    let mut only_after: Vec<_> = waiting.into_values().flatten().collect();
    only_after.sort_by_key(|kernel| kernel.id);
    if only_before.len() == only_after.len() {
        pairs.extend(only_before.drain(..).zip(only_after.drain(..)).map(<[_; 2]>::from));
    }
    Matching { pairs, unmatched: [only_before, only_after] }
}

fn kernel_table(results: &[Results; 2], pairs: &[[&Kernel; 2]], names: &ShortNames, all: bool) -> Table {
    let mut listed = pairs.to_vec();
    listed.sort_by_key(|[before, after]| Reverse(before.cycles.abs_diff(after.cycles)));
    listed.truncate(if all { usize::MAX } else { KERNELS_LISTED });
    listed.sort_by_key(|[before, _]| before.id);
    // Cycles of different clocks do not compare, so the change is always that of the time.
    let slowing = results[0].clock_mhz / results[1].clock_mhz;
    let change = if slowing == 1.0 { ">change" } else { ">change in time" };
    let run_joules = results.each_ref().map(|results| results.energy.energy_joules);
    let has_energy = run_joules.iter().all(Option::is_some);
    let in_energy = |joules: [Option<f64>; 2]| has_energy.then(|| change_between(joules));
    let headings = [">id", "kernel", ">cycles before", ">after", change].into_iter();
    let headings = headings.chain(has_energy.then_some(">in energy")).chain(["limiter", ""]);
    let mut table = Table::new(&headings.collect::<Vec<_>>());
    for pair in &listed {
        let both = |field: &dyn Fn(&Kernel) -> String| match pair.map(field) {
            [before, after] if before == after => before,
            [before, after] => format!("{before} -> {after}"),
        };
        let [before, after, change] = compared(pair.map(|kernel| kernel.cycles), slowing);
        let any = |has: fn(&Kernel) -> bool| pair.iter().any(|kernel| has(kernel));
        let name = both(&|kernel| marked(names.get(&kernel.name).to_owned(), substitute_mark(kernel.substitute)));
        let mut cells = vec![both(&|kernel| kernel.id.to_string()), name, before, after, change];
        cells.extend(in_energy(pair.map(|kernel| kernel.energy_joules)));
        cells.extend([
            both(&|kernel| kernel.limiter.name.clone()),
            doubt_mark(any(|kernel| kernel.partial), any(|kernel| !kernel.caveats.is_empty())).to_owned(),
        ]);
        table.row(cells);
    }
    if listed.len() < pairs.len() {
        table.row([String::new(), format!("{} more that changed less", grouped((pairs.len() - listed.len()) as u64))]);
    }
    let sums = [0, 1].map(|side| pairs.iter().fold(0, |sum: u64, pair| sum.saturating_add(pair[side].cycles)));
    let runs = results.each_ref().map(|results| results.cycles);
    // They differ where kernels overlap or are unmatched.
    if pairs.len() > 1 && sums != runs {
        table.row([String::new(), "sum of these kernels".to_owned()].into_iter().chain(compared(sums, slowing)));
    }
    if pairs.len() > 1 || sums != runs {
        let any = |has: fn(&Results) -> bool| results.iter().any(has);
        let mark = doubt_mark(any(|run| run.partial), any(|run| !run.caveats().is_empty()));
        let figures =
            compared(runs, slowing).into_iter().chain(in_energy(run_joules)).chain([String::new(), mark.to_owned()]);
        table.row([String::new(), "total of the run".to_owned()].into_iter().chain(figures));
    }
    table
}

/// The energy of the two runs, and of the components that changed. Absent unless both have one, and it differs.
fn energy_table(sides: [&Energy; 2], all: bool) -> Option<Table> {
    let joules = sides.map(|side| side.energy_joules);
    let total = joules[0].zip(joules[1]).filter(|(before, after)| before != after)?.0;
    let mut table = Table::new(&["energy of the run", ">before", ">after", ">change"]);
    let mut add = |name: &str, unit: &str, figures: [Option<f64>; 2]| {
        table.row([name, &scaled(figures[0], unit), &scaled(figures[1], unit), &change_between(figures)]);
    };
    add("total", "J", joules);
    add("average power", "W", sides.map(|side| side.average_watts));
    let least = if all { 0.0 } else { NOTABLE_CHANGE * total };
    for name in sides.iter().flat_map(|side| side.energy_breakdown.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = sides.map(|side| side.energy_breakdown.get(name).copied().unwrap_or_default());
        if (after - before).abs() > least {
            add(name, "J", [Some(before), Some(after)]);
        }
    }
    Some(table)
}

fn counter_table(pairs: &[[&Kernel; 2]], all: bool) -> Option<Table> {
    let mut sums = BTreeMap::<&str, [u64; 2]>::new();
    for [before, after] in pairs {
        for name in before.counters.keys().chain(after.counters.keys()).collect::<BTreeSet<_>>() {
            let counts = [before, after].map(|kernel| kernel.counters.get(name).copied());
            // A counter that only one release has is not a change. A mechanism's, whose name has no `__`, is.
            if counts.contains(&None) && name.contains("__") {
                continue;
            }
            let [count, other] = counts.map(Option::unwrap_or_default);
            let sum = sums.entry(name).or_default();
            *sum = [sum[0].saturating_add(count), sum[1].saturating_add(other)];
        }
    }
    let least = if all { 0.0 } else { NOTABLE_CHANGE };
    sums.retain(|_, &mut [before, after]| before.abs_diff(after) as f64 > least * before as f64);
    let mut table = Table::new(&["counter", ">before", ">after", ">change"]);
    sums.iter().for_each(|(&name, &sum)| table.row([name.to_owned()].into_iter().chain(compared(sum, 1.0))));
    (!sums.is_empty()).then_some(table)
}

/// Two counts and their change, where each of the second weighs `weight` times one of the first.
fn compared([before, after]: [u64; 2], weight: f64) -> [String; 3] {
    [grouped(before), grouped(after), change_between([Some(before as f64), Some(after as f64 * weight)])]
}

fn change_between(figures: [Option<f64>; 2]) -> String {
    match figures {
        [Some(before), Some(after)] if before > 0.0 => format!("{:+.1}%", 100.0 * (after / before - 1.0)),
        _ => ABSENT.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(before: &[&str], after: &[&str]) -> (Vec<[u64; 2]>, [usize; 2]) {
        let kernel = |(id, name): (u64, &&str)| Kernel { id, name: name.to_string(), ..Kernel::default() };
        let [before, after] = [before, after].map(|names| (1..).zip(names).map(kernel).collect::<Vec<_>>());
        let Matching { pairs, unmatched } = match_kernels(&before, &after);
        (pairs.iter().map(|pair| pair.map(|kernel| kernel.id)).collect(), unmatched.map(|kernels| kernels.len()))
    }

    #[test]
    fn an_inserted_kernel_does_not_shift_the_rest() {
        assert_eq!(ids(&["a", "b", "a"], &["new", "a", "b", "a"]), (vec![[1, 2], [2, 3], [3, 4]], [0, 1]));
    }

    #[test]
    fn a_variant_is_compared_with_what_it_replaced() {
        assert_eq!(ids(&["a", "naive"], &["a", "tiled"]), (vec![[1, 1], [2, 2]], [0, 0]));
    }
}
