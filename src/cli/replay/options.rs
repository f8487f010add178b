//! Groups of options that several of `replay`'s commands take.

use std::num::NonZero;
use std::path::PathBuf;

use warpline_sim_core::Mechanisms;

use crate::jobs::{Runner, slurm};
use crate::replay::{GpuChoice, SessionOptions};

/// Which GPU to model.
#[derive(clap::Args)]
pub(super) struct GpuArguments {
    /// A preset that `replay gpus` lists, or a description [default: the GPU that the traced program saw]
    #[arg(long, value_name = "NAME|FILE.toml")]
    gpu: Option<PathBuf>,
    /// Change one key of the description; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as l2.size_kib=8192")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl GpuArguments {
    pub(super) fn choice(self, mechanisms: &Mechanisms) -> GpuChoice {
        GpuChoice { gpu: self.gpu, set: self.set, mechanisms: mechanisms.clone() }
    }
}

/// The options that Warpline's command line and Accel-Sim's have in common.
#[derive(clap::Args)]
pub(super) struct SessionArguments {
    /// Host threads; results do not depend on it [default: the cores, at most 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Ignore the compiler's scheduling control bits, and issue by a register scoreboard
    #[arg(long)]
    no_control_bits: bool,
    /// Show every launch by source line and by instruction, in the summary and in --json
    #[arg(long, help_heading = "Output")]
    detail: bool,
    /// Replay costly kernels without bank conflicts, coalesced, with perfect caches and with more occupancy; rank the gains
    #[arg(long, help_heading = "Output")]
    what_if: bool,
    /// Write all results as JSON; FILE may be - for standard output, here and below
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,
    /// Write a table with a row for each kernel
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    csv: Option<PathBuf>,
    /// Write a self-contained page with charts and annotated SASS
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Write streams, kernels and blocks for Perfetto (ui.perfetto.dev)
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    timeline: Option<PathBuf>,
    /// Show source lines from this folder too, besides the working folder; may be repeated
    #[arg(long, value_name = "FOLDER", help_heading = "Output")]
    source: Vec<PathBuf>,
}

impl From<SessionArguments> for SessionOptions {
    fn from(arguments: SessionArguments) -> Self {
        let SessionArguments { threads, no_control_bits, detail, what_if, json, csv, html, timeline, source } =
            arguments;
        Self {
            threads,
            control_bits: !no_control_bits,
            detail,
            what_if,
            json,
            csv,
            html,
            timeline,
            source_folders: source,
        }
    }
}

/// Where and how to run many replays.
#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub(super) struct RunnerArguments {
    /// How many replays may run at once [default: one for each core; on Slurm, what the site allows]
    #[arg(short, long, visible_alias = "threads", value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Keep finished replays here, and reuse them [default for sweeps and --slurm: warpline-store]
    #[arg(long, value_name = "FOLDER", env = "WARPLINE_STORE")]
    store: Option<PathBuf>,
    /// Run on Slurm, as job arrays. The nodes must see the traces, the store and this executable
    #[arg(long)]
    slurm: bool,
    /// Options for sbatch, such as --sbatch="--partition=short --time=30"
    #[arg(long, value_name = "OPTIONS", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// How often to resubmit a task that failed, was cancelled or was pre-empted
    #[arg(long, value_name = "N", default_value_t = 2, requires = "slurm")]
    retries: u32,
}

impl RunnerArguments {
    pub(super) fn runner(self, mechanisms: &Mechanisms) -> Runner {
        let Self { jobs, store, slurm, sbatch, retries } = self;
        let slurm = slurm.then_some(slurm::Options { sbatch, retries });
        Runner { at_once: jobs, store, slurm, mechanisms: mechanisms.clone() }
    }
}
