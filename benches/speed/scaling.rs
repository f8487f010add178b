//! The sections on how time and memory follow the threads and the trace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use warpline_parser::Trace;

use crate::measure::{Bench, cores, on_busy_cores, warp_instructions};
use crate::synthetic::Shape;
use crate::table::{Table, figure};
use crate::{builds, recorded};

pub fn threads(bench: &Bench) -> Result<()> {
    let mut subjects = Vec::from_iter(largest_recorded_kernels(bench)?);
    if bench.arguments.wants("synthetic") {
        subjects.push(("synthetic".to_owned(), Shape::grid(2e7 * bench.arguments.scale).trace(bench)?));
    }
    subjects.iter().try_for_each(|(name, trace)| thread_table(bench, name, trace))
}

/// The recorded run with the most instructions to a kernel.
fn largest_recorded_kernels(bench: &Bench) -> Result<Option<(String, PathBuf)>> {
    let (mut traces, mut sized) = (Vec::new(), Vec::new());
    for run in recorded::runs(bench)? {
        traces.push((run.name.clone(), run.native(bench)?));
    }
    for folder in &bench.arguments.traces {
        traces.extend(builds::traces(bench, folder)?);
    }
    for (name, trace) in traces {
        sized.push((warp_instructions(&trace)? / Trace::open(&trace)?.kernel_count().max(1), name, trace));
    }
    Ok(sized.into_iter().max().map(|(_, name, trace)| (name, trace)))
}

fn thread_table(bench: &Bench, name: &str, trace: &Path) -> Result<()> {
    let cores = cores();
    let doubling = std::iter::successors(Some(2), |threads| Some(2 * threads)).take_while(|&threads| threads < cores);
    let mut counts: Vec<_> = [1].into_iter().chain(doubling).chain([cores, 2 * cores, 8 * cores]).collect();
    counts.dedup();

    let title = format!("Threads on {name}, {} warp instructions", figure(warp_instructions(trace)? as f64));
    let table = Table::begin(&title, &["threads", "wall s", "CPU s", "speed-up", "serial fraction"]);
    let json = bench.scratch().join("result.json");
    let (mut alone, mut serial) = (None, None);
    for threads in counts {
        let usage = bench.replay(trace, threads, &["--json".as_ref(), json.as_ref()])?;
        let kernels = serde_json::from_slice::<serde_json::Value>(&fs::read(&json)?)?["kernels"].to_string();
        let (seconds_alone, kernels_alone) = alone.get_or_insert((usage.wall_seconds, kernels.clone()));
        ensure!(kernels == *kernels_alone, "{threads} threads give other results than one");
        let speed_up = *seconds_alone / usage.wall_seconds;
        let mut cells = Vec::from([usage.wall_seconds, usage.cpu_seconds, speed_up].map(figure));
        if (2..=cores).contains(&threads) {
            let fraction = serial.insert(serial_fraction(speed_up, threads as f64));
            cells.push(format!("{:.1}%", 100.0 * *fraction));
        }
        table.row(&format!("{threads}{}", if threads > cores { " (more than the cores)" } else { "" }), cells);
    }
    let commands = [1, cores].map(|threads| bench.command(&bench.arguments.replay, trace, threads));
    let busy = on_busy_cores(|| bench.in_turn(commands))?;
    for (threads, usage) in [1, cores].into_iter().zip(busy) {
        let figures = [usage.wall_seconds, usage.cpu_seconds, busy[0].wall_seconds / usage.wall_seconds];
        table.row(&format!("{threads}, on busy cores"), figures.map(figure));
    }
    for (serial, threads) in serial.into_iter().flat_map(|serial| [(serial, 16.0), (serial, 64.0)]) {
        let speed_up = 1.0 / (serial + (1.0 - serial) / threads);
        table.row(&format!("{threads} cores, by Amdahl's law"), [String::new(), String::new(), figure(speed_up)]);
    }
    Ok(())
}

/// Karp and Flatt's measure: the part that would have to be serial to explain the speed-up, whatever its real cause.
fn serial_fraction(speed_up: f64, threads: f64) -> f64 {
    ((1.0 / speed_up - 1.0 / threads) / (1.0 - 1.0 / threads)).clamp(0.0, 1.0)
}

pub fn lengths(bench: &Bench) -> Result<()> {
    let scale = bench.arguments.scale;
    let rows = [
        ("grid", Shape::grid(1e7 * scale)),
        ("grid, 10 times", Shape::grid(1e8 * scale)),
        ("grid, 100 times", Shape::grid(1e9 * scale)),
        ("one block of long warps", Shape::one_block(4, 2e7 * scale)),
        ("10,000 tiny kernels", Shape::tiny_kernels(10_000)),
        ("the same as one tiny grid", Shape::tiny_blocks(10_000)),
    ];
    let headings = ["trace", "warp instructions", "file MB", "CPU s", "MB", "instructions/s"];
    let table = Table::begin("Synthetic traces, on one thread", &headings);
    for (name, shape) in rows.into_iter().filter(|(name, _)| bench.arguments.wants(name)) {
        let trace = shape.trace(bench)?;
        let (instructions, usage) = (warp_instructions(&trace)? as f64, bench.replay(&trace, 1, &[])?);
        let file_megabytes = trace.metadata()?.len() as f64 / 1e6;
        let rate = instructions / usage.cpu_seconds;
        table.row(name, [instructions, file_megabytes, usage.cpu_seconds, usage.peak_megabytes, rate].map(figure));
    }
    Ok(())
}
