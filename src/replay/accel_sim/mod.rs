//! Standing in for Accel-Sim: its command line, its configuration files and the statistics that its scripts scrape.

mod description;
mod memory;
mod options;
mod sm;
mod statistics;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use warpline_parser::Trace;

use self::description::{describe, number};
use self::options::Options;
pub(crate) use self::options::option_name;
use self::statistics::Statistics;
use super::{ChosenGpu, Recorded, Session, SessionOptions};
use crate::io;

/// Where Accel-Sim looks without `-trace`.
const DEFAULT_TRACE: &str = "./traces/kernelslist.g";

/// Options with these beginnings change no timing in Accel-Sim's own trace mode.
const WITHOUT_EFFECT: &[&str] = &[
    "accelwattch",
    "enable_ptx",
    "gpgpu_clock_gated",
    "gpgpu_deadlock_detect",
    "gpgpu_heap",
    "gpgpu_memlatency_stat",
    "gpgpu_num_mem_units",
    "gpgpu_ptx",
    "gpgpu_registers_per_block",
    "gpgpu_runtime",
    "gpgpu_shmem_per_block",
    "gpgpu_simd_model",
    "gpgpu_stack",
    "gpgpu_tex_cache",
    "power",
    "ptx_",
    "visualizer",
];

/// Replays as Accel-Sim would with the command line `arguments`, and prints its statistics.
pub(crate) fn run(arguments: &[String], own: &SessionOptions) -> Result<ExitCode> {
    let started = Instant::now();
    let mut options = Options::from_arguments(arguments)?;
    let path = options.get("trace", |path| Ok(PathBuf::from(path)))?.unwrap_or(DEFAULT_TRACE.into());
    let trace = Trace::open(&path)?;
    let description = describe(&mut options, Recorded::of(&trace).preset())?;
    let mut limit = |name| Ok::<_, anyhow::Error>(options.get(name, number::<u64>)?.filter(|&limit| limit > 0));
    let session = Session {
        sample: None,
        started,
        path: &path,
        kernels: trace.kernel_count(),
        trace,
        max_cycles: limit("gpgpu_max_cycle")?,
        max_thread_instructions: limit("gpgpu_max_insn")?,
        cold: limit("gpgpu_flush_l2_cache")?.is_some(),
        gpu: ChosenGpu { gpu: description.gpu, notes: Vec::new(), caveat: None },
        gpu_files: options.files().to_vec(),
    };
    report_ignored(&options);
    session.run(own, Box::new(Statistics::new(started)))
}

/// The text of the description that configuration files amount to.
pub(crate) fn import(files: &[PathBuf]) -> Result<String> {
    let mut options = Options::from_files(files)?;
    let description = describe(&mut options, Recorded::default().preset())?;
    report_ignored(&options);
    Ok(description.text)
}

#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(text: &str) {
    let _ = Options::from_text(text).and_then(|mut options| describe(&mut options, Recorded::default().preset()));
}

fn report_ignored(options: &Options) {
    let (harmless, unmodelled): (Vec<_>, Vec<_>) =
        options.unused().partition(|name| WITHOUT_EFFECT.iter().any(|start| name.starts_with(start)));
    for name in &unmodelled {
        if let Some(meant) = options.misspelling_of(name) {
            io::warn(format_args!("-{name} is ignored; did you mean -{meant}?"));
        }
    }
    if !unmodelled.is_empty() {
        io::warn(format_args!("ignored options, which the model has no counterpart for: -{}", unmodelled.join(" -")));
    }
    if !harmless.is_empty() {
        io::note(format_args!("ignored options, which change no timing in Accel-Sim either: -{}", harmless.join(" -")));
    }
}
