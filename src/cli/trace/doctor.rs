//! `trace doctor`: what each back end needs, and how to get what is missing.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use warpline_tracer::{Finding, diagnose_cpu, diagnose_gpu, diagnose_substitutes};

use super::profile::Profiler;
use crate::io::{self, Table};

/// Say what each back end lacks on this machine, and how to get it
///
/// The exit status is 0 if at least one back end is ready.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trace doctor --nvbit ~/nvbit_release")]
pub(super) struct Arguments {
    #[command(flatten)]
    nvbit: NvbitFolder,
    #[command(flatten)]
    profiler: Profiler,
}

#[derive(clap::Args)]
pub(super) struct NvbitFolder {
    /// Your copy of NVBit, for the GPU back end [default: $NVBIT_DIR]
    #[arg(long, value_name = "DIR")]
    nvbit: Option<PathBuf>,
}

impl NvbitFolder {
    pub(super) fn folder(&self) -> Option<PathBuf> {
        // Read here, since clap would refuse a variable that is set but empty.
        let from_environment = || std::env::var_os("NVBIT_DIR").filter(|folder| !folder.is_empty());
        self.nvbit.clone().or_else(|| from_environment().map(PathBuf::from))
    }
}

pub(super) fn announce_build() {
    io::note("building the NVBit tool, which is then cached");
}

/// A subject, with what was found or what is missing.
type Row = (&'static str, Result<String, String>);

pub(super) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let rows = |findings: Vec<Finding>| -> Vec<Row> {
        findings.into_iter().map(|found| (found.subject, found.outcome.map_err(|error| error.to_string()))).collect()
    };
    let cpu = section("CPU back end", &rows(diagnose_cpu()))?;
    section("cuBLAS on the CPU back end", &rows(diagnose_substitutes()))?;
    let gpu = section("GPU back end", &rows(diagnose_gpu(arguments.nvbit.folder().as_deref(), announce_build)))?;
    let ncu = arguments.profiler.find().map(|path| path.display().to_string()).map_err(|error| error.to_string());
    section("trace profile", &[("Nsight Compute", ncu)])?;
    Ok(if cpu || gpu { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints one part of the report, and says whether that part is ready.
fn section(title: &str, rows: &[Row]) -> Result<bool> {
    let is_ready = rows.iter().all(|(_, outcome)| outcome.is_ok());
    let mut table = Table::new(&["", "", ""]);
    for (subject, outcome) in rows {
        let (Ok(text) | Err(text)) = outcome;
        let mut lead = [if outcome.is_ok() { "  ok" } else { "  missing" }, subject];
        for line in text.lines() {
            let [state, subject] = std::mem::take(&mut lead);
            table.row([state, subject, line]);
        }
    }
    io::print(format_args!("{title}: {}\n{table}", if is_ready { "ready" } else { "not ready" }))?;
    Ok(is_ready)
}
