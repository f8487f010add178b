//! `replay accel-sim-setup`.

use std::path::PathBuf;

use anyhow::Result;

use crate::jobs::Fingerprint;
use crate::replay::accel_sim;

const EXAMPLES: &str = "\
Example:
  eval \"$(replay accel-sim-setup accel-sim-framework)\"
  accel-sim-framework/util/job_launching/run_simulations.py -B rodinia_2.0-ft -C QV100-SASS -T traces -N test";

/// Let Accel-Sim's scripts run this executable: write what they look for, and print the variables to set
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A checkout of accel-sim-framework, or its folder gpu-simulator. A build of Accel-Sim in it is left alone
    folder: PathBuf,
    /// A checkout of gpgpu-sim_distribution, for its configurations [default: gpgpu-sim in gpu-simulator]
    #[arg(long, value_name = "FOLDER")]
    gpgpu_sim: Option<PathBuf>,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        accel_sim::setup(&self.folder, self.gpgpu_sim.as_deref(), &Fingerprint::of_this_executable()?.to_string())
    }
}
