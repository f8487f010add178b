//! `replay correlate`.

use std::path::PathBuf;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use super::options::{GpuArguments, RunnerArguments};
use crate::study::correlate::Options;

const EXAMPLES: &str = "\
Examples:
  replay correlate runs/ --html correlation.html
  replay correlate runs/ --gpu h100 --warm --max-error 15
  replay correlate runs/ --gpu gv100 --warm --totals cycles.tsv";

/// Compare the model with measurements of a real GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Folders to search. A run is a folder with a trace and its hardware.csv
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,
    /// Leave out the runs of these names
    #[arg(long, value_name = "RUN,...", value_delimiter = ',')]
    exclude: Vec<String>,
    /// The name of the profile in each run's folder [default: hardware.csv, or hardware-warm.csv with --warm]
    #[arg(long, value_name = "NAME", conflicts_with = "totals")]
    hardware: Option<PathBuf>,
    #[command(flatten)]
    options: CorrelationArguments,
}

/// What `replay suite` takes too.
#[derive(clap::Args)]
#[group(id = "correlation-options")]
pub(super) struct CorrelationArguments {
    #[command(flatten)]
    gpu: GpuArguments,
    /// Keep caches warm between kernels, which still run one at a time, and compare with hardware-warm.csv
    #[arg(long)]
    warm: bool,
    /// Ignore the compiler's control bits, as in a trace imported without them
    #[arg(long)]
    no_control_bits: bool,
    /// Compare with a table that has a row for each application, in place of the profiles
    #[arg(long, value_name = "FILE")]
    totals: Option<PathBuf>,
    /// Exit with status 1 if the mean error of cycles over runs exceeds this, or any run is incomplete
    #[arg(long, value_name = "PERCENT", value_parser = fraction_of_percent)]
    max_error: Option<f64>,
    /// Exit with status 1 if the error of any one run exceeds this, or any run is incomplete
    #[arg(long, value_name = "PERCENT", value_parser = fraction_of_percent)]
    max_run_error: Option<f64>,
    /// Write every figure as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,
    /// Write a page with scatter plots and the worst offenders
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Write the scatter plot of cycles as SVG
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    runner: RunnerArguments,
}

fn fraction_of_percent(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').parse::<f64>().ok().filter(|percent| (0.0..f64::INFINITY).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("give a percentage, such as 10 or 12.5%")
}

impl CorrelationArguments {
    pub(super) fn options(self, mechanisms: &Mechanisms) -> Options {
        let Self { gpu, warm, no_control_bits, totals, max_error, max_run_error, json, html, plot, runner } = self;
        let (gpu, runner) = (gpu.choice(mechanisms), runner.runner(mechanisms));
        Options { gpu, warm, no_control_bits, totals, max_error, max_run_error, json, html, plot, runner }
    }
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<()> {
        self.options.options(mechanisms).correlate_folders(&self.folders, &self.exclude, self.hardware.as_deref())
    }
}
