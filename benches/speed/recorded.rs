//! The sections that replay recorded runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::measure::{Bench, warp_instructions};
use crate::table::{Table, figure};

/// Accel-Sim exits with status 0 on many traces that it has not simulated.
const ACCEL_SIM_RESULT: &str = "gpu_tot_sim_cycle";

pub struct Run {
    pub name: String,
    list: PathBuf,
}

/// What Accel-Sim took on one run.
#[derive(Clone, Deserialize)]
struct Baseline {
    run: String,
    seconds: f64,
    peak_mb: Option<f64>,
}

/// The runs that `--runs` and `--only` choose, by name.
pub fn runs(bench: &Bench) -> Result<Vec<Run>> {
    let Some(folder) = &bench.arguments.runs else { return Ok(Vec::new()) };
    let mut runs = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        let list = std::path::absolute(entry.path().join("kernelslist.g"))?;
        runs.push(Run { name: entry.file_name().to_string_lossy().into_owned(), list });
    }
    runs.retain(|run| run.list.is_file() && bench.arguments.wants(&run.name));
    runs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(runs)
}

impl Run {
    /// The run as a `.wtrace`.
    pub fn native(&self, bench: &Bench) -> Result<PathBuf> {
        bench.trace(&self.name, |output| {
            let mut convert = Command::new(env!("CARGO_BIN_EXE_trace"));
            convert.arg("convert").arg(&self.list).arg(output);
            convert
        })
    }

    fn time_accel_sim(&self, bench: &Bench, command_line: &str) -> Result<Baseline> {
        let words = shlex::split(command_line).context("--accel-sim has an open quote")?;
        // It litters its working folder, so it runs elsewhere and the user's files need absolute paths.
        let absolute = |word: &String| Path::new(word).canonicalize().unwrap_or_else(|_| word.into());
        let mut words = words.iter().map(absolute);
        let mut accel_sim = Command::new(words.next().context("--accel-sim is empty")?);
        let usage = bench.time(accel_sim.args(words).arg("-trace").arg(&self.list).current_dir(bench.scratch()))?;
        // A line at a time: the peak memory of this process would count towards that of its later children.
        let (mut last, mut has_result) = (String::new(), false);
        for line in BufReader::new(File::open(bench.log())?).split(b'\n') {
            last = String::from_utf8_lossy(&line?).into_owned();
            has_result |= last.contains(ACCEL_SIM_RESULT);
        }
        ensure!(has_result, "Accel-Sim simulated nothing of {}: {last}", self.name);
        Ok(Baseline { run: self.name.clone(), seconds: usage.cpu_seconds, peak_mb: Some(usage.peak_megabytes) })
    }
}

fn read_baseline(path: &Path) -> Result<Vec<Baseline>> {
    let read = || csv::ReaderBuilder::new().delimiter(b'\t').from_path(path)?.deserialize().collect::<csv::Result<_>>();
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn against_accel_sim(bench: &Bench) -> Result<()> {
    let baseline = bench.arguments.baseline.as_deref().map(read_baseline).transpose()?;
    let live = bench.arguments.accel_sim.as_deref();
    let origin = if live.is_some() { "timed in this run" } else { "as the baseline gives it" };
    let table = Table::begin(
        &format!("Against Accel-Sim, {origin}: CPU seconds on one thread, caches cold"),
        &["run", "instructions", "Accel-Sim s", "MB", ".wtrace s", "MB", "speed-up", "text s", "MB", "speed-up"],
    );
    let (mut from_native, mut from_text) = (Vec::new(), Vec::new());
    for run in runs(bench)? {
        let listed = baseline.as_ref().map(|rows| rows.iter().find(|row| row.run == run.name));
        let theirs = match (listed, live) {
            (Some(None), _) | (None, None) => continue,
            (_, Some(command_line)) => run.time_accel_sim(bench, command_line)?,
            (Some(Some(row)), None) => row.clone(),
        };
        let native = run.native(bench)?;
        let mut cells = vec![figure(warp_instructions(&native)? as f64), figure(theirs.seconds)];
        cells.push(theirs.peak_mb.map(figure).unwrap_or_default());
        for (trace, speed_ups) in [(&native, &mut from_native), (&run.list, &mut from_text)] {
            let ours = bench.replay(trace, 1, &["--cold".as_ref()])?;
            let speed_up = theirs.seconds / ours.cpu_seconds;
            cells.extend([ours.cpu_seconds, ours.peak_megabytes, speed_up].map(figure));
            speed_ups.push(speed_up);
        }
        table.row(&run.name, cells);
    }
    for (name, summarise) in SUMMARIES.into_iter().filter(|_| !from_native.is_empty()) {
        let mut cells = vec![String::new(); 9];
        (cells[5], cells[8]) = (figure(summarise(&from_native)), figure(summarise(&from_text)));
        table.row(name, cells);
    }
    Ok(())
}

pub fn throughput(bench: &Bench) -> Result<()> {
    let headings = ["run", "instructions", "CPU s", "MB", "instructions/s"];
    let table = Table::begin("Warp instructions a second, from .wtrace on one thread", &headings);
    let mut rates_by_size = BTreeMap::<_, Vec<_>>::new();
    for run in runs(bench)? {
        let native = run.native(bench)?;
        let (instructions, usage) = (warp_instructions(&native)? as f64, bench.replay(&native, 1, &[])?);
        let rate = instructions / usage.cpu_seconds;
        table.row(&run.name, [instructions, usage.cpu_seconds, usage.peak_megabytes, rate].map(figure));
        // `bfs-medium` is of the size `medium`.
        let size = run.name.rsplit_once('-').map_or(String::new(), |(_, size)| format!(", {size}"));
        rates_by_size.entry(size).or_default().push(rate);
    }
    for (size, rates) in rates_by_size {
        for (name, summarise) in SUMMARIES {
            table.row(
                &format!("{name}{size}"),
                [String::new(), String::new(), String::new(), figure(summarise(&rates))],
            );
        }
    }
    Ok(())
}

type Summary = fn(&[f64]) -> f64;

pub const SUMMARIES: [(&str, Summary); 2] = [
    ("geometric mean", |values| (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()),
    ("worst", |values| values.iter().copied().fold(f64::INFINITY, f64::min)),
];
