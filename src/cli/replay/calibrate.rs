//! `replay calibrate`.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use super::options::GpuArguments;
use crate::jobs::Runner;
use crate::study::calibrate::Options;

const EXAMPLES: &str = "\
--gpu and --set give the base, which should have the card's published sizes.

Examples:
  replay calibrate probes/ --gpu rtx4090 -o my-4090.toml
  replay calibrate probes/ --gpu rtx3090 --set sm.count=68 --set l2.size_kib=5120 -o rtx3080.toml";

/// Write a description of a GPU from probes that were measured on it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A folder for each probe program, with its trace, its stdout.txt and its hardware.csv
    #[arg(value_name = "FOLDER")]
    folder: PathBuf,
    #[command(flatten)]
    base: GpuArguments,
    /// Where to write the description; may be - for standard output
    #[arg(short, long, value_name = "FILE.toml")]
    output: PathBuf,
    /// How many replays may run at once [default: one for each core]
    #[arg(short, long, visible_alias = "threads", value_name = "N")]
    jobs: Option<NonZero<usize>>,
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<()> {
        let Self { folder, base, output, jobs } = self;
        let runner = Runner { at_once: jobs, store: None, slurm: None, mechanisms: mechanisms.clone() };
        Options { folder, base: base.choice(mechanisms), output, runner }.calibrate()
    }
}
