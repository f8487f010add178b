//! `replay slurm-task`.

use std::path::PathBuf;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use crate::jobs::slurm;

/// The hidden command that a job script runs.
#[derive(clap::Args)]
pub(super) struct Arguments {
    folder: PathBuf,
    #[arg(long, env = "SLURM_ARRAY_TASK_ID")]
    task: usize,
    #[arg(long, env = "SLURM_CPUS_PER_TASK", default_value_t = 1)]
    threads: usize,
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<()> {
        slurm::run_task(&self.folder, self.task, self.threads, mechanisms)
    }
}
