//! Standing in for Accel-Sim: its command line, its configuration files and the statistics that its scripts scrape.

mod address_map;
mod cache;
mod catalogue;
mod description;
mod memory;
mod options;
mod pipes;
mod setup;
mod sm;
mod statistics;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use warpline_parser::Trace;

use self::description::{describe, number};
use self::options::Options;
pub(crate) use self::options::option_name;
pub(crate) use self::setup::setup;
use self::statistics::Statistics;
use self::verdict::judge;
use super::{ChosenGpu, Limits, Recorded, Session, SessionOptions};
use crate::io;
use crate::io::text::printable;

/// Where Accel-Sim looks without `-trace`.
const DEFAULT_TRACE: &str = "./traces/kernelslist.g";

/// The options that concern a run and not its GPU. For each, 0 is the same as leaving it out.
const OF_A_RUN: [&str; 5] =
    ["gpgpu_max_cycle", "gpgpu_max_insn", "gpgpu_max_cta", "gpgpu_max_completed_cta", "gpgpu_flush_l2_cache"];

/// Replays as Accel-Sim would with the command line `arguments`, and prints its statistics.
pub(crate) fn run(arguments: &[String], own: &SessionOptions) -> Result<ExitCode> {
    let started = Instant::now();
    let has_statistics = !own.takes_stdout();
    if has_statistics {
        // Accel-Sim's monitor fails any job that writes to standard error.
        io::send_warnings_to_stdout();
    }
    let mut options = Options::from_arguments(arguments)?;
    let path = options.get("trace", |path| Ok(PathBuf::from(path)))?.unwrap_or(DEFAULT_TRACE.into());
    let trace = Trace::open(&path)?;
    let description = describe(&mut options, Recorded::of(&trace).preset())?;
    let [cycles, thread_instructions, started_blocks, ended_blocks, flushes_l2] = values_of_a_run(&mut options)?;
    let verdict = judge(&options)?;
    if has_statistics {
        // Should the reader have gone, the other outputs are still wanted.
        let _ = io::print(statistics::BUILD_LINES);
    }
    verdict.note.into_iter().for_each(io::inform);
    let session = Session {
        sample: None,
        started,
        path: &path,
        kernels: trace.kernel_count(),
        trace,
        limits: Limits { cycles, thread_instructions, started_blocks, ended_blocks },
        cold: flushes_l2.is_some(),
        gpu: ChosenGpu { gpu: description.gpu, notes: Vec::new(), caveat: None },
        gpu_files: options.files().to_vec(),
        caveats: verdict.caveats,
    };
    session.run(own, Box::new(Statistics::new(started)))
}

fn values_of_a_run(options: &mut Options) -> Result<[Option<u64>; OF_A_RUN.len()]> {
    let mut values = [None; OF_A_RUN.len()];
    for (value, name) in values.iter_mut().zip(OF_A_RUN) {
        *value = options.get(name, number)?.filter(|&value| value > 0);
    }
    Ok(values)
}

/// The text of the description that configuration files amount to. It ends with what the model does not follow.
pub(crate) fn import(files: &[PathBuf]) -> Result<String> {
    let mut options = Options::from_files(files)?;
    let mut text = describe(&mut options, Recorded::default().preset())?.text;
    options.get("trace", |_| Ok(()))?;
    let of_a_run = values_of_a_run(&mut options)?.into_iter().zip(OF_A_RUN).filter_map(|(value, name)| {
        Some(format!("a description cannot hold -{name} {}, which concerns a run and not its GPU", value?))
    });
    let verdict = judge(&options)?;
    for caveat in verdict.caveats.into_iter().chain(of_a_run) {
        io::warn(&caveat);
        text += &format!("\n# Caveat: {}\n", printable(&caveat));
    }
    verdict.note.into_iter().for_each(io::note);
    Ok(text)
}

#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(text: &str) {
    if let Ok(mut options) = Options::from_text(text) {
        let _ = describe(&mut options, Recorded::default().preset()).and_then(|_| judge(&options));
    }
}
