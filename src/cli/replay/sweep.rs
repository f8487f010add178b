//! `replay sweep`.

use std::path::PathBuf;

use anyhow::Result;
use warpline_sim_core::Mechanisms;
use warpline_tracer::LaunchRanges;

use super::options::{GpuArguments, RunnerArguments};
use crate::jobs;
use crate::study::sweep::{Axis, Grain, Sweep};

const EXAMPLES: &str = "\
Examples:
  replay sweep run.wtrace --vary l2.size_kib=12800,25600,51200
  replay sweep a.wtrace b.wtrace --vary sm.count=66,132 --vary sm.scheduler=lrr,gto --csv sms.csv
  replay sweep *.wtrace --vary l2.size_kib=0.5x,2x --baseline l2.size_kib=1x --plot l2.pdf
  replay sweep *.wtrace --vary gpu=a100,h100,h200 --slurm --sbatch=\"--time=30\"";

/// Replay traces at every combination of some parameters' values
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The traces to replay at every point
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// A key of the GPU's description, or `gpu`, and its values; 2x is twice the GPU's own. Several give every combination
    #[arg(long, value_name = "KEY=V1,V2...", required = true)]
    vary: Vec<Axis>,
    /// Give speed-ups over this value of a varied key, and plot them as bars; may be repeated for other keys
    #[arg(long, value_name = "KEY=VALUE")]
    baseline: Vec<String>,
    #[command(flatten)]
    gpu: GpuArguments,
    /// Run kernels one at a time, and empty all caches before each
    #[arg(long)]
    cold: bool,
    /// Replay only these launches of each trace, counted from 1, as in 2,5-8,20-
    #[arg(long, value_name = "RANGES", value_parser = launch_ranges)]
    kernels: Option<String>,
    /// Time a sample of each trace, and estimate the rest with a 95% interval
    #[arg(long)]
    sample: bool,
    /// Ignore the compiler's scheduling control bits, and issue by a register scoreboard
    #[arg(long)]
    no_control_bits: bool,
    /// Let launches take no fixed time, which would dilute the speed-ups of short kernels
    #[arg(long)]
    no_launch_overhead: bool,
    /// Write the table here [default: sweep.csv]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    csv: Option<PathBuf>,
    /// Give the table a row for each kernel, in place of one for each point
    #[arg(long, help_heading = "Output")]
    by_kernel: bool,
    /// Give the table, the summary and the bars a row for each function, with the sums of its launches
    #[arg(long, conflicts_with = "by_kernel", help_heading = "Output")]
    by_function: bool,
    /// Write the plot here, as SVG, or as PDF if the name ends in .pdf [default: beside the table]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    plot: Option<PathBuf>,
    /// Plot this column of the table, such as l2_hit_rate, energy_joules or energy_delay_product [default: time]
    #[arg(long, value_name = "COLUMN", help_heading = "Output")]
    metric: Option<String>,
    #[command(flatten)]
    runner: RunnerArguments,
}

/// Checks the ranges, and keeps their text, which is what goes to a job.
fn launch_ranges(text: &str) -> Result<String> {
    text.parse::<LaunchRanges>()?;
    Ok(text.to_owned())
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<()> {
        let grain = match (self.by_kernel, self.by_function) {
            (true, _) => Grain::Kernel,
            (_, true) => Grain::Function,
            _ => Grain::Trace,
        };
        let sweep = Sweep {
            traces: self.traces,
            axes: self.vary,
            baseline: self.baseline,
            gpu: self.gpu.choice(mechanisms),
            options: jobs::Options { cold: self.cold, one_at_a_time: false, control_bits: !self.no_control_bits },
            selection: jobs::Selection { kernels: self.kernels, sample: self.sample },
            has_launch_overhead: !self.no_launch_overhead,
            csv: self.csv,
            grain,
            plot: self.plot,
            metric: self.metric,
            runner: self.runner.runner(mechanisms),
        };
        sweep.run()
    }
}
