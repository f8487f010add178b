//! Code for sm_120, and the refusal of code for sm_100. The extended tests run every workload and instruction check.

use warpline_parser::{Register, Trace};

use crate::support::commands::replay;
use crate::support::cpu::Capture;
use crate::support::cuda::Toolkit::Cuda13;
use crate::support::cuda::{SM_120A, workload};

#[test]
fn the_rtx_5090_is_the_default_unless_there_is_code_for_the_h100_too() {
    for (architectures, device) in [(&[120][..], "rtx5090"), (&[90, 120], "h100")] {
        let capture = Capture::new(&mut Cuda13.trace(), &workload(Cuda13, "vecadd", architectures), &[]);
        assert!(capture.stdout.starts_with("vecadd ok"), "{}", capture.stderr);
        assert_eq!(Trace::open(capture.path()).unwrap().device(), Some(device));
        assert_eq!(replay(&capture.path()).kernels()[0]["caveats"].to_string(), "[]");
    }
}

#[test]
fn narrow_products_wide_accesses_tma_and_clusters_work() {
    let program = Cuda13.compile("trace-samples/checks/blackwell.cu", &[], &[SM_120A, "-Xcompiler=-O0"]);
    let capture = Capture::passing(Cuda13, &program, 120);
    capture.assert_replays();
    capture.assert_says(0, &["clusterlaunchcontrol"]);
    let has_ur63 = |instruction: &warpline_parser::Instruction| instruction.sources.contains(&Register::uniform(63));
    assert!(capture.kernels().iter().any(|kernel| kernel.code.instructions.iter().any(has_ur63)));
    Capture::new(&mut Cuda13.trace(), &program, &["multicast"]).assert_says(1, &["uses TMA to multicast"]);
}

#[test]
fn code_for_sm_100_is_refused_unless_its_ptx_is_asked_for() {
    let program = Cuda13.nvcc("trace-samples/apps/vecadd.cu", &["-arch=sm_100a"]);
    Capture::new(&mut Cuda13.trace(), &program, &[]).assert_says(1, &["sm_100a", "tensor memory", "--gpu rtx5090"]);
    Capture::new(Cuda13.trace().arg("--gpu=sm_100"), &program, &[]).assert_says(1, &["no preset has"]);
    Capture::passing(Cuda13, &program, 120);
}
