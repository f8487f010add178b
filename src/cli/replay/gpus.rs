//! `replay gpus`.

use std::path::PathBuf;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use crate::io::print;
use crate::io::text::escape_for_strings;
use crate::replay::{accel_sim, gpus};

const EXAMPLES: &str = "\
Examples:
  replay gpus                      list the presets
  replay gpus h100 > mine.toml     start a description of your own
  replay gpus mine.toml            check one, and show every key that it ends up with
  replay gpus --import gpgpusim.config trace.config > mine.toml";

/// List the built-in GPUs, print a description, or import one of Accel-Sim's
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The preset or the description to print in full
    #[arg(value_name = "NAME|FILE.toml")]
    name: Option<PathBuf>,
    /// Print the description that Accel-Sim's configuration files amount to
    #[arg(long, value_name = "CONFIG", num_args = 1.., conflicts_with = "name")]
    import: Vec<PathBuf>,
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<()> {
        let description = match self.name {
            Some(name) => gpus::full_text(&name, mechanisms)?,
            None if self.import.is_empty() => return print(gpus::list()?),
            None => accel_sim::import(&self.import)?,
        };
        print(escape_for_strings(&description))
    }
}
