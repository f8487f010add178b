//! `replay suite`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use super::correlate::CorrelationArguments;
use crate::study::suite::{Step, Suite};

const EXAMPLES: &str = "\
Examples:
  replay suite rodinia-3.1 --bin ~/rodinia/bin --html rodinia.html
  replay suite rodinia-3.1 --bin ~/rodinia/bin --device cpu --gpu gv100 --warm --totals cycles.tsv
  replay suite mine.toml --steps capture,profile -o /shared/runs";

/// Capture, profile and correlate every program of a manifest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A manifest's file (.toml, .tsv or .csv), or the built-in rodinia-3.1
    manifest: PathBuf,
    /// A folder with the programs [default: that of the manifest, and the PATH]
    #[arg(long, value_name = "FOLDER")]
    bin: Vec<PathBuf>,
    /// The folder that gets a folder for each run
    #[arg(short, long, value_name = "FOLDER", default_value = "runs")]
    output: PathBuf,
    /// Only these runs, or all runs of these programs
    #[arg(long, value_name = "RUN,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Only these steps [default: all, but no profile with --totals]
    #[arg(long, value_enum, value_name = "STEP,...", value_delimiter = ',')]
    steps: Vec<StepName>,
    /// The back end that captures
    #[arg(long, value_parser = ["auto", "gpu", "cpu"], default_value = "auto")]
    device: String,
    #[command(flatten)]
    correlation: CorrelationArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StepName {
    Inputs,
    Capture,
    Profile,
    Correlate,
}

impl From<StepName> for Step {
    fn from(name: StepName) -> Self {
        match name {
            StepName::Inputs => Self::Inputs,
            StepName::Capture => Self::Capture,
            StepName::Profile => Self::Profile,
            StepName::Correlate => Self::Correlate,
        }
    }
}

impl Arguments {
    pub(super) fn run(self, mechanisms: &Mechanisms) -> Result<ExitCode> {
        let Self { manifest, bin, output, only, steps, device, correlation } = self;
        let steps = steps.into_iter().map(Step::from).collect();
        Suite { manifest, bin, output, only, steps, device, correlation: correlation.options(mechanisms) }.run()
    }
}
