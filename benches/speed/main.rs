//! How fast `replay` is, as a whole process: `cargo bench --bench speed -- --help`. `docs/speed.md` has the method.

mod builds;
mod measure;
mod recorded;
mod scaling;
mod synthetic;
mod table;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use measure::Bench;

/// Times replay, and prints the results as Markdown tables.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Arguments {
    /// The sections to run [default: all that have their inputs]
    #[arg(value_enum)]
    sections: Vec<Section>,
    /// A folder with a folder for each recorded run, which holds its kernelslist.g
    #[arg(long, value_name = "FOLDER")]
    runs: Option<PathBuf>,
    /// A TSV file with Accel-Sim's `seconds`, and optionally its `peak_mb`, for each `run`
    #[arg(long, value_name = "FILE", requires = "runs")]
    baseline: Option<PathBuf>,
    /// A command that starts Accel-Sim with its configuration, to time it side by side. `-trace LIST` is appended
    #[arg(long, value_name = "COMMAND", requires = "runs")]
    accel_sim: Option<String>,
    /// A folder of .wtrace files; may be repeated
    #[arg(long, value_name = "FOLDER")]
    traces: Vec<PathBuf>,
    /// Another build of replay to compare with. It must be able to read the traces
    #[arg(long, value_name = "FILE", requires = "traces")]
    against: Option<PathBuf>,
    /// Only the rows whose name contains one of these
    #[arg(long, value_name = "TEXT,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Multiplies the length of the synthetic traces, of which the longest has a billion warp instructions
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    scale: f64,
    /// Take the median of this many timings, of whatever takes under ten seconds
    #[arg(long, value_name = "N", default_value = "3")]
    repeat: NonZero<usize>,
    /// The GPU to model
    #[arg(long, value_name = "NAME|FILE.toml", default_value = "h100")]
    gpu: String,
    /// The executable to time
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_replay"))]
    replay: PathBuf,
    /// Keep the generated traces in this folder, and reuse those that it has
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Section {
    /// Against Accel-Sim, from .wtrace and from text. Needs --runs, and --baseline or --accel-sim
    AccelSim,
    /// Against another build, on one thread. Needs --traces and --against
    Builds,
    /// Warp instructions a second on one thread. Needs --runs
    Throughput,
    /// Several threads inside one large kernel
    Threads,
    /// Time and memory on very long traces, and on very many kernels
    Scaling,
}

impl Arguments {
    fn sections(&self) -> Result<Vec<Section>> {
        let has_inputs = |section: &Section| match section {
            Section::AccelSim => self.baseline.is_some() || self.accel_sim.is_some(),
            Section::Builds => self.against.is_some(),
            Section::Throughput => self.runs.is_some(),
            Section::Threads | Section::Scaling => true,
        };
        ensure!(self.sections.iter().all(has_inputs), "a section lacks its inputs; see --help");
        let asked = if self.sections.is_empty() { Section::value_variants() } else { &self.sections };
        Ok(asked.iter().copied().filter(has_inputs).collect())
    }

    fn wants(&self, row: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|text| row.contains(text))
    }
}

fn main() -> Result<()> {
    if let Some(done) = synthetic::write_if_asked() {
        return done;
    }
    let arguments = Arguments::parse();
    let sections = arguments.sections()?;
    let bench = Bench::new(&arguments)?;
    println!("{} on {}, {} cores\n", arguments.gpu, processor(), measure::cores());
    for section in sections {
        match section {
            Section::AccelSim => recorded::against_accel_sim(&bench)?,
            Section::Builds => builds::compare(&bench)?,
            Section::Throughput => recorded::throughput(&bench)?,
            Section::Threads => scaling::threads(&bench)?,
            Section::Scaling => scaling::lengths(&bench)?,
        }
    }
    Ok(())
}

fn processor() -> String {
    let description = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = description.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or("an unknown processor", |(_, name)| name.trim()).to_owned()
}
