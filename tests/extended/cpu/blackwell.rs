//! The workloads and the checks of instructions, compiled for sm_120.

use crate::support::commands::replay;
use crate::support::cpu::{Capture, INSTRUCTION_CHECKS, WORKLOADS, check};
use crate::support::cuda::Toolkit::Cuda13;
use crate::support::cuda::{SM_120A, workload};

/// Insists that a program passes, and that the model knows every instruction that it executes.
fn assert_passes(program: &std::path::Path) {
    let capture = Capture::passing(Cuda13, program, 120);
    capture.assert_replays();
    let caveats: String = replay(&capture.path()).kernels().iter().map(|at| at["caveats"].to_string()).collect();
    assert!(!caveats.contains("unknown opcode") && !caveats.contains("trace does not say"), "{caveats}");
}

/// The other three are made of warp-group products, which only sm_90a has.
#[test]
fn every_workload_passes_and_replays() {
    for name in WORKLOADS.into_iter().chain(["cluster_reduce", "tma_copy"]) {
        assert_passes(&workload(Cuda13, name, &[120]));
    }
}

#[test]
fn every_instruction_check_passes() {
    for name in INSTRUCTION_CHECKS.into_iter().chain(["newer", "cooperative", "symbols"]) {
        assert_passes(&check(Cuda13, name, &[120]));
    }
    assert_passes(&Cuda13.compile("trace-samples/checks/narrow.cu", &[], &[SM_120A]));
}

#[test]
fn the_uniform_datapath_gives_the_same_results() {
    for name in ["integers", "floats"] {
        assert_passes(&Cuda13.compile(&format!("trace-samples/checks/{name}.cu"), &[120], &["-DUNIFORM"]));
    }
}
