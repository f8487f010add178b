//! One kernel as text for the terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use warpline_parser::{Dim3, NvtxRange};
use warpline_sim_core::{Counter, InstructionResult, Stall, Stalls};

use super::analysis::{Amounts, Analysis, Component, Energy, ranked};
use super::source::Sources;
use super::substitute_mark;
use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{bytes, decimal, grouped, percent, ratio, scaled};
use crate::io::text::{printable, shorten};

const SOURCE_WIDTH: usize = 72;
const SASS_WIDTH: usize = 44;

/// One launch in words. What tells its name apart is known only once the run's other names are.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    id: u64,
    name: String,
    /// All that follows the name.
    pub text: String,
}

impl Description {
    pub(super) fn write(&self, names: &ShortNames, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "\nkernel {}  {}  {}", self.id, printable(names.get(&self.name)), self.text)
    }
}

/// The few lines that every kernel gets.
pub(super) fn describe(kernel: &Analysis) -> Description {
    let limiter = kernel.limiter();
    let mut facts = Table::new(&["", ""]);
    if let ranges @ [_, ..] = &kernel.result.launch.ranges[..] {
        facts.row(["range", &NvtxRange::path(ranges)]);
    }
    facts.row(["time", &time(kernel)]);
    facts.row(["work", &work(kernel)]);
    if let Some(memory) = memory(kernel) {
        facts.row(["memory", &memory]);
    }
    if let Some(used) = &kernel.energy {
        facts.row(["energy", &energy(used)]);
    }
    facts.row(["limiter", &format!("{}: {}", limiter.name, limiter.evidence)]);
    let mut section = |label: &str, lines: Vec<String>| {
        for (label, line) in [label].into_iter().chain(std::iter::repeat("")).zip(lines) {
            facts.row([label, &line]);
        }
    };
    section("stalls", Vec::from_iter(Some(top_reasons(&kernel.result.stalls, 3)).filter(|text| !text.is_empty())));
    section("costliest", costliest(kernel).to_string().lines().map(String::from).collect());
    section("counters", mechanism_counts(&kernel.amounts).collect());
    section("notes", kernel.findings());
    section("caveats", kernel.result.caveats.clone());
    let text = format!("{}\n{}", heading(kernel), indent(&facts));
    Description { id: kernel.result.launch.id, name: kernel.name().to_owned(), text }
}

/// A line for each counter of researchers' mechanisms.
pub(super) fn mechanism_counts(amounts: &Amounts) -> impl Iterator<Item = String> {
    amounts.mechanism_counts.iter().map(|(name, &count)| format!("{name} {}", grouped(count)))
}

fn heading(kernel: &Analysis) -> String {
    let launch = &kernel.result.launch;
    let mut heading = format!("grid {}, block {}", shape(launch.grid), shape(launch.block));
    if launch.stream.0 != 0 {
        heading += &format!(", stream {}", launch.stream.0);
    }
    if let Some(parent) = launch.parent {
        heading += &format!(", launched by kernel {}", parent.launch);
    }
    let marks = [substitute_mark(launch.is_substitute), if kernel.result.partial { "(partial)" } else { "" }];
    marks.iter().filter(|mark| !mark.is_empty()).fold(heading, |heading, mark| heading + "  " + mark)
}

fn shape(size: Dim3) -> String {
    match size {
        Dim3 { x, y: 1, z: 1 } => x.to_string(),
        Dim3 { x, y, z: 1 } => format!("{x}x{y}"),
        Dim3 { x, y, z } => format!("{x}x{y}x{z}"),
    }
}

fn time(kernel: &Analysis) -> String {
    let cycles = kernel.result.cycles;
    let seconds = scaled(kernel.machine.seconds(cycles), "s");
    let interval = kernel.result.cycle_bounds.filter(|[low, high]| low < high);
    let estimate = interval.map(|[low, high]| format!("; an estimate, from {} to {}", grouped(low), grouped(high)));
    format!(
        "{} cycles ({seconds}{}), of which the launch takes {}",
        grouped(cycles),
        estimate.unwrap_or_default(),
        grouped(kernel.result.launch_cycles)
    )
}

fn work(kernel: &Analysis) -> String {
    let rates = kernel.rates();
    format!(
        "{} warp instructions, IPC {} per SM, occupancy {}",
        grouped(kernel.count(Counter::WarpInstructions)),
        decimal(rates.ipc_per_sm, 2),
        percent(rates.achieved_occupancy),
    )
}

fn memory(kernel: &Analysis) -> Option<String> {
    let rates = kernel.rates();
    let moved = kernel.amounts.running_dram_bytes();
    let dram = |rate| format!("DRAM {} at {}", bytes(moved), scaled(rate, "B/s"));
    let parts = [
        rates.l1_hit_rate.map(|rate| format!("L1 hits {}", percent(rate))),
        rates.l2_hit_rate.map(|rate| format!("L2 hits {}", percent(rate))),
        rates.load_latency_cycles.map(|cycles| format!("loads take {} cycles", grouped(cycles.round() as u64))),
        rates.dram_active_bytes_per_second.filter(|_| kernel.is_mostly_data(kernel.amounts.dram_bytes())).map(dram),
    ];
    parts.into_iter().flatten().reduce(|all, part| all + ", " + &part)
}

/// The joules, the watts, and the components that take most.
pub(super) fn energy(energy: &Energy) -> String {
    let share = |&(component, joules): &(Component, f64)| {
        format!("{} {}", component.title(), percent(joules / energy.joules()))
    };
    let totals = [scaled(energy.joules(), "J")].into_iter().chain(energy.watts().map(|watts| scaled(watts, "W")));
    let shares: Vec<_> = energy.ranked().iter().take(3).map(share).collect();
    let totals = totals.collect::<Vec<_>>().join(" at ");
    if shares.is_empty() { totals } else { format!("{totals}: {}", shares.join(", ")) }
}

fn top_reasons(stalls: &Stalls, count: usize) -> String {
    let describe =
        |&(stall, cycles): &(Stall, u64)| format!("{} {}", stall.name(), percent(ratio(cycles, stalls.total())));
    ranked(stalls).iter().take(count).map(describe).collect::<Vec<_>>().join(", ")
}

fn top_reason(stalls: &Stalls) -> String {
    ranked(stalls).first().map(|(stall, _)| stall.name()).unwrap_or_default().to_owned()
}

/// An instruction's share of the warp cycles, its PC, its text, its main stall reason and its source line.
fn cells(kernel: &Analysis, cost: &InstructionResult) -> [String; 5] {
    let instruction = kernel.instruction(cost);
    [
        percent(kernel.share(cost.stalls.total())),
        format!("{:#06x}", instruction.pc),
        shorten(&instruction.to_string(), SASS_WIDTH).into_owned(),
        top_reason(&cost.stalls),
        kernel.own_line(instruction).map(|line| kernel.place(line).to_string()).unwrap_or_default(),
    ]
}

fn costliest(kernel: &Analysis) -> Table {
    let mut table = Table::new(&[">", "", "", "", ""]);
    kernel.costliest(3).into_iter().for_each(|cost| table.row(cells(kernel, cost)));
    table
}

/// The tables that `--detail` adds: energy by component, and warp cycles by reason, by source line and by instruction.
pub(super) fn detail(kernel: &Analysis, sources: &mut Sources) -> String {
    let tables = [
        kernel.energy.as_ref().map(by_component),
        Some(by_reason(kernel)),
        by_line(kernel, sources),
        Some(by_instruction(kernel)),
    ];
    tables.iter().flatten().map(|table| format!("\n{}", indent(table))).collect()
}

fn by_component(energy: &Energy) -> Table {
    let mut table = Table::new(&[">share", ">energy", "component"]);
    for (component, joules) in energy.ranked() {
        table.row([&percent(joules / energy.joules()), &scaled(joules, "J"), component.title()]);
    }
    table
}

fn by_reason(kernel: &Analysis) -> Table {
    let mut table = Table::new(&[">share", ">warp cycles", "reason", ""]);
    for (stall, cycles) in ranked(&kernel.result.stalls) {
        table.row([&percent(kernel.share(cycles)), &grouped(cycles), stall.name(), stall.description()]);
    }
    table
}

fn by_line(kernel: &Analysis, sources: &mut Sources) -> Option<Table> {
    let mut lines = Some(kernel.lines()).filter(|lines| !lines.is_empty())?;
    lines.sort_by_key(|cost| Reverse(cost.stalls.total()));
    let mut table = Table::new(&[">share", "line", "main stall", ">conflicts", "source"]);
    for cost in lines {
        let place = kernel.place(cost.line);
        table.row([
            percent(kernel.share(cost.stalls.total())),
            place.to_string(),
            top_reason(&cost.stalls),
            grouped(cost.bank_conflicts),
            shorten(sources.text(place).unwrap_or_default(), SOURCE_WIDTH).into_owned(),
        ]);
    }
    Some(table)
}

fn by_instruction(kernel: &Analysis) -> Table {
    let mut table = Table::new(&[">share", "pc", "instruction", "main stall", "line", ">executed", "each request"]);
    for cost in &kernel.result.instructions {
        let per_request =
            |count, unit| ratio(count, cost.requests).filter(|_| count > 0).map(|n| format!("{n:.1} {unit}"));
        let traffic = per_request(cost.sectors, "sectors").or(per_request(cost.wavefronts, "wavefronts"));
        table.row(cells(kernel, cost).into_iter().chain([grouped(cost.stalls[Stall::Selected])]).chain(traffic));
    }
    table
}

fn indent(table: &Table) -> String {
    table.to_string().lines().map(|line| format!("  {line}\n")).collect()
}
