//! The section that compares two builds of `replay`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::measure::{Bench, warp_instructions};
use crate::recorded::SUMMARIES;
use crate::table::{Table, figure};

/// The `.wtrace` files in `folder` that `--only` chooses, each with its name.
pub fn traces(bench: &Bench, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut traces = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if path.extension().is_some_and(|extension| extension == "wtrace") && bench.arguments.wants(&name) {
            traces.push((name, path));
        }
    }
    traces.sort();
    Ok(traces)
}

pub fn compare(bench: &Bench) -> Result<()> {
    let other = bench.arguments.against.as_deref().context("--against is missing")?;
    for folder in &bench.arguments.traces {
        let title = format!("{}, against {}: CPU seconds on one thread", folder.display(), other.display());
        let table = Table::begin(&title, &["trace", "instructions", "other s", "MB", "this s", "MB", "speed-up"]);
        let mut speed_ups = Vec::new();
        for (name, trace) in traces(bench, folder)? {
            let [theirs, ours] =
                bench.in_turn([other, &bench.arguments.replay].map(|build| bench.command(build, &trace, 1)))?;
            let (instructions, speed_up) = (warp_instructions(&trace)? as f64, theirs.cpu_seconds / ours.cpu_seconds);
            let figures = [
                instructions,
                theirs.cpu_seconds,
                theirs.peak_megabytes,
                ours.cpu_seconds,
                ours.peak_megabytes,
                speed_up,
            ];
            table.row(&name, figures.map(figure));
            speed_ups.push(speed_up);
        }
        for (name, summarise) in SUMMARIES.into_iter().filter(|_| !speed_ups.is_empty()) {
            table.row(name, vec![String::new(); 5].into_iter().chain([figure(summarise(&speed_ups))]));
        }
    }
    Ok(())
}
