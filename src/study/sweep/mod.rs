//! `replay sweep`: every combination of some parameters' values, over several traces.

mod axis;
mod bars;
mod baseline;
mod destinations;
mod labels;
mod lines;
mod points;
mod rows;
mod summary;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use warpline_sim_core::closest;

pub(crate) use self::axis::Axis;
use self::baseline::Baseline;
use self::destinations::Destinations;
use self::points::{Point, Points};
pub(crate) use self::rows::Grain;
use self::rows::{Row, Swept};
use crate::io::number::counted;
use crate::io::{Output, Outputs, Usage, is_broken_pipe, note};
use crate::jobs::{self, DEFAULT_STORE, Runner};
use crate::replay::GpuChoice;
use crate::report::analysis::Energy;

/// Checking this many points takes long enough that the user is told of it.
const MANY_POINTS: usize = 1000;

/// What to sweep, and where the results go.
pub(crate) struct Sweep {
    pub traces: Vec<PathBuf>,
    pub axes: Vec<Axis>,
    /// The values that speed-ups are taken over, each written as `KEY=VALUE`.
    pub baseline: Vec<String>,
    /// What all points share.
    pub gpu: GpuChoice,
    pub options: jobs::Options,
    pub selection: jobs::Selection,
    pub has_launch_overhead: bool,
    pub csv: Option<PathBuf>,
    pub grain: Grain,
    pub plot: Option<PathBuf>,
    /// The column to plot, unless it is time.
    pub metric: Option<String>,
    pub runner: Runner,
}

impl Sweep {
    pub(crate) fn run(&self) -> Result<()> {
        let mut axes = self.axes.clone();
        let baseline = Baseline::new(&self.baseline, &mut axes)?;
        let points = Points::new(self, &axes, &baseline)?;
        let destinations = Destinations::check(self, &points)?;
        self.check_metric(&points)?;
        if points.count() >= MANY_POINTS {
            note(format_args!("checking {} before any runs", counted(points.count() as u64, "point")));
        }
        let make = |index| Ok(points.get(index)?.job(self));
        let results = self.runner.run_numbered(points.count(), &make, Some(Path::new(DEFAULT_STORE)))?;

        let mut failed = 0;
        for (index, error) in (0..points.count()).filter_map(|index| Some((index, results.failure(index)?))) {
            note(format_args!("error: {}: {error}", points.get(index)?.name()));
            failed += 1;
        }
        ensure!(
            failed < points.count() || !destinations.hold_older_results(),
            "every point failed, so the older table and plot stay as they were"
        );
        match self.write(&Swept { points: &points, results }, &destinations) {
            // A reader that has gone must not turn failed points into success.
            Err(error) if !is_broken_pipe(&error) => return Err(error),
            _ => ensure!(failed == 0, "{failed} of {} failed", counted(points.count() as u64, "point")),
        }
        Ok(())
    }

    fn check_metric(&self, points: &Points) -> Result<()> {
        let Some(metric) = &self.metric else { return Ok(()) };
        let mut known: BTreeSet<_> = Row::figure_names().collect();
        // Every trace has the same mechanisms.
        for index in 0..points.combinations {
            if !known.contains(metric) {
                known.extend(points.get(index)?.chosen.gpu.mechanism_counters().iter().map(|counter| counter.name()));
            }
        }
        let mistake = match metric.as_str() {
            "speedup" if !points.baseline.is_given() => "it needs --baseline".to_owned(),
            "elapsed_microseconds" if self.grain == Grain::Function => "only a whole trace has it".to_owned(),
            _ if Energy::column_names().any(|name| name == *metric) && !has_energies(points)? => {
                "no GPU of this sweep has measured energies; `replay gpus` lists those that have".to_owned()
            }
            _ if known.contains(metric) => return Ok(()),
            _ => match closest(metric, known.iter().map(String::as_str)) {
                Some(meant) => format!("the table has no such total; did you mean `{meant}`?"),
                None => "the table has no such total; name one of its columns, such as l2_hit_rate".to_owned(),
            },
        };
        Err(Usage(format!("--metric {metric}: {mistake}")).into())
    }

    fn write(&self, swept: &Swept, destinations: &Destinations) -> Result<()> {
        let Destinations { csv, plot, .. } = destinations;
        // There may be too many launches for anything but the table.
        let coarse = if self.grain == Grain::Kernel { Grain::Trace } else { self.grain };
        let draw = || match swept.points.baseline.is_given() {
            true => bars::draw(swept, coarse, self.metric.as_deref()).map(|bars| bars.to_string()),
            false => lines::draw(swept, self.metric.as_deref()).map(|panels| panels.to_string()),
        };
        let mut outputs = Outputs::default();
        outputs.add(csv, |out| table::write(swept, self.grain, self.selection.sample, out));
        if let Some(plot) = plot {
            outputs.add(plot, |out| Ok(out.write_all(&destinations.plot_file(&draw()?)?)?));
        }
        let named = || [csv].into_iter().chain(plot);
        if !named().any(Output::is_stdout) {
            outputs.add(&Output::Stdout, |out| summary::write(swept, coarse, out));
        }
        outputs.publish()?;
        named().filter(|output| matches!(output, Output::File(_))).for_each(|file| note(format_args!("wrote {file}")));
        Ok(())
    }
}

/// Whether any point has a GPU whose energy is known.
fn has_energies(points: &Points) -> Result<bool> {
    for index in 0..points.count() {
        if points.get(index)?.chosen.gpu.energy_source().is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
