//! What the runtime says of the device and of kernels.

use std::path::PathBuf;
use std::process::Command;

use warpline_parser::Trace;

use crate::support::cpu::Capture;
use crate::support::cuda::Toolkit::Cuda13;

/// It is built by plain `nvcc`, so its PTX runs on every GPU from sm_75 on.
fn program() -> PathBuf {
    Cuda13.plain("trace-samples/checks/answers.cu")
}

fn run(part: &str, gpu: &str) -> Capture {
    Capture::new(Cuda13.trace().args(["--gpu", gpu]), &program(), &[part])
}

#[track_caller]
fn passing(part: &str, gpu: &str) -> Capture {
    let capture = run(part, gpu);
    assert!(capture.stdout.contains("answers ok"), "{part} on {gpu}: {}{}", capture.stdout, capture.stderr);
    capture
}

#[test]
fn the_properties_are_those_of_each_card() {
    for (gpu, figures) in [("h100", "is 2, ECC is 1"), ("rtx2060", "is 32, ECC is 0"), ("rtx4090", "is 64, ECC is 0")] {
        assert!(passing("properties", gpu).stdout.contains(figures), "{gpu}");
    }
}

#[test]
fn occupancy_is_that_of_cudas_calculator() {
    for gpu in ["rtx2060", "a100", "rtx3070", "rtx4090", "h100", "rtx5090"] {
        passing("occupancy", gpu);
    }
}

#[test]
fn limits_and_flags_read_back_or_are_refused() {
    passing("limits", "h100").assert_says(0, &["cudaErrorInvalidValue", "a kernel has already used malloc"]);
}

#[test]
fn attributes_take_effect_or_are_refused_with_a_reason() {
    let capture = passing("attributes", "h100");
    let carveouts: Vec<_> = capture.kernels().iter().map(|kernel| kernel.launch.carveout_percent).collect();
    assert_eq!(carveouts, [Some(25), Some(0)]);
    capture.assert_says(0, &["light<<<(1,1,1), (32,1,1)>>> asks for 50000 shared bytes", "is 49152"]);
    run("cluster", "h100").assert_says(0, &["cudaErrorInvalidClusterSize", "but a cluster has 1 to 8 blocks"]);
}

#[test]
fn errors_have_the_names_and_texts_of_nvidias_runtime() {
    let real = String::from_utf8(Command::new(program()).arg("errors").output().unwrap().stdout).unwrap();
    let ours = run("errors", "h100").stdout;
    // We also know the errors of newer runtimes.
    let known: Vec<_> = real.lines().zip(ours.lines()).filter(|(real, _)| real.starts_with("cuda")).collect();
    assert!(known.len() > 100 && ours.starts_with("unrecognized error code"));
    known.iter().for_each(|(real, ours)| assert_eq!(real, ours));
}

#[test]
fn a_failed_assertion_is_an_error_for_the_host_until_a_reset() {
    let capture = passing("assertion", "h100");
    let message =
        "void insist(unsigned int): block: [0,0,0], thread: [3,0,0] Assertion `threadIdx.x < threads` failed.";
    capture.assert_says(0, &["answers.cu:", message, "launch 1 (insist) failed an assertion"]);
    assert_eq!(capture.kernels().iter().map(|kernel| kernel.launch.id).collect::<Vec<_>>(), [2]);
    assert!(!Trace::open(capture.path()).unwrap().is_complete());
}
