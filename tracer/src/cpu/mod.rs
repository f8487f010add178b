//! The CPU back end. The program loads libraries that stand in for CUDA's and forward each call to this process, which
//! runs the program's real SASS on an interpreter.
//!
//! Each module imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | [`api`] | Turns C calls into typed operations |
//! | [`context`] | The memory, modules, streams and events of one process |
//! | [`substitute`] | The kernels that stand in for cuBLAS's, and the choice among them |
//! | [`executor`] | Runs a grid until it ends or must wait |
//! | [`isa`] | What each instruction does |
//! | [`machine`] | Registers, the paths of a warp, and the address spaces |

mod api;
mod context;
mod executor;
mod isa;
mod machine;
mod substitute;

use std::num::NonZeroUsize;
use std::process::{Command, ExitStatus};

use warpline_parser::sass::Disassembler;
use warpline_sim_core::Gpu;

use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::program::SignalSource;
use crate::recorder::Recorder;
use crate::server::Server;

/// What the user has chosen for all processes of the program.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// Keeps the model from timing their events.
    pub(crate) untimed: bool,
    pub(crate) allows_stray_stores: bool,
    pub(crate) threads: Option<NonZeroUsize>,
}

/// Runs `program` to its end. `gpu` names the device that it sees.
pub(crate) fn run(
    program: &mut Command,
    gpu: Option<&str>,
    options: Options,
    signal_source: SignalSource<'_>,
    recorder: &mut Recorder<'_>,
) -> Result<ExitStatus> {
    let (gpu, server) = (gpu.map(gpu_named).transpose()?, Server::new()?);
    keep_freed_memory();
    api::stand_in::install(server.folder(), program)?;
    server.run(program, signal_source, &mut api::Api::new(gpu, options), recorder)
}

/// Each launch makes its warps and their records anew. If glibc gave that memory back to the system after every launch,
/// the page faults would take a tenth of the time of a kernel with many resident blocks.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these calls have no preconditions. If they fail, the capture is only slower.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
    }
}

/// Finds a preset by its name, or by an architecture such as `sm_86`.
fn gpu_named(name: &str) -> Result<Gpu> {
    let architecture = name.strip_prefix("sm_").and_then(|digits| digits.parse().ok());
    match architecture {
        Some(architecture) => context::gpu_of_architecture(architecture).ok_or_else(|| {
            Error::new(format!("no preset has the architecture {name}; `replay gpus` lists those that there are"))
        }),
        None => Gpu::preset(name).map_err(|error| Error::new(error.message())),
    }
}

/// Looks for what the CPU back end needs.
pub fn diagnose() -> Vec<Finding> {
    let disassembler = Disassembler::find().map(|found| found.program().display().to_string()).map_err(Error::new);
    vec![Finding::of("nvdisasm", &disassembler)]
}

/// Looks for what the substitutes for cuBLAS's kernels need besides.
pub fn diagnose_substitutes() -> Vec<Finding> {
    let nvrtc = substitute::Nvrtc::find(None, u32::MAX).map(|found| found.path().display().to_string());
    vec![Finding::of("NVRTC", &nvrtc)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_named_by_its_preset_or_its_architecture() {
        assert_eq!(["H200", "sm_89"].map(|name| gpu_named(name).unwrap().name().to_owned()), ["h200", "rtx4090"]);
        assert!(gpu_named("rtx4900").unwrap_err().to_string().contains("did you mean `rtx4090`"));
        assert!(gpu_named("sm_100").is_err());
    }
}
