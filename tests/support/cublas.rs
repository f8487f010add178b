//! Running `trace-samples/checks/cublas.cu`, which checks matrix products against the host.

use std::process::Command;

use super::cpu::Capture;
use super::cuda::Toolkit;

/// Each of `cases` is an argument of the program. It has no kernel, so one build serves every GPU.
pub fn run(toolkit: Toolkit, trace: &mut Command, cases: &[&str]) -> Capture {
    let architecture = if toolkit == Toolkit::Cuda12 { 70 } else { 75 };
    Capture::new(trace, &toolkit.compile("trace-samples/checks/cublas.cu", &[architecture], &[]), cases)
}

/// Insists that the cases give the right results on a preset.
pub fn passing(gpu: &str, cases: &[&str]) -> Capture {
    let toolkit = if gpu == "v100" { Toolkit::Cuda12 } else { Toolkit::Cuda13 };
    let capture = run(toolkit, toolkit.trace().args(["--gpu", gpu]), cases);
    let passes = capture.status == Some(0) && capture.stdout.contains(" ok hash=");
    assert!(passes, "on the {gpu}: {}{}", capture.stdout, capture.stderr);
    capture
}

/// The names of the launched kernels, without `warpline_`. All must be marked as substitutes.
pub fn substitutes(capture: &Capture) -> Vec<String> {
    let kernels = capture.kernels();
    assert!(kernels.iter().all(|kernel| kernel.launch.is_substitute));
    kernels.iter().map(|kernel| kernel.code.name.trim_start_matches("warpline_").to_owned()).collect()
}
