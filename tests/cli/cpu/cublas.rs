//! The stand-ins for cuBLAS and cuBLASLt. The extended tests have more types and shapes, and the kernels' speed.

use crate::support::cublas::{passing, run, substitutes};
use crate::support::cuda::Toolkit::Cuda13;

#[test]
fn each_form_of_a_call_computes_its_product() {
    assert_eq!(substitutes(&passing("h100", &["settings", "S", "S_64"])).len(), 16);
}

#[test]
fn the_kernel_follows_from_the_gpu_the_type_and_the_shape() {
    let families = |gpu, cases| -> Vec<String> {
        let capture = passing(gpu, cases);
        capture.assert_replays();
        substitutes(&capture).iter().map(|name| name.split('_').take(2).collect::<Vec<_>>().join(" ")).collect()
    };
    // The second product is split, and its launches are kept in a graph.
    let on_hopper = ["bf16 nn 136x72x80 beta=1", "f32 tn 130x16x2048 lt epilogue=36 graph"];
    assert_eq!(families("h100", &on_hopper), ["wgmma bf16", "simt f32", "reduce f32"]);
    assert_eq!(families("a100", &["f32 nt 72x40x50 tf32", "f16 tn 100x1x64"]), ["mma tf32", "gemv f16"]);
}

#[test]
fn invalid_arguments_get_the_statuses_of_cublas() {
    let refusal = "cublasSgemm_v2 returned CUBLAS_STATUS_INVALID_VALUE to the program: a leading dimension is 3";
    let capture = passing("h100", &["refusals"]);
    capture.assert_says(0, &[refusal, "CUBLAS_STATUS_NOT_SUPPORTED"]);
    assert!(capture.kernels().is_empty());
}

#[test]
fn a_call_that_we_lack_or_a_missing_compiler_stops_the_run() {
    run(Cuda13, &mut Cuda13.trace(), &["lacking"]).assert_says(1, &["calls cublasStrsm_v2", "--device gpu"]);
    let with_nvrtc = |path| run(Cuda13, Cuda13.trace().env("NVRTC", path), &["f32 nn 8x8x8"]);
    with_nvrtc("/absent").assert_says(1, &["NVRTC was not found", "pip install nvidia-cuda-nvrtc"]);
    with_nvrtc("/bin/sh").assert_says(1, &["cannot compile warpline_simt_f32", "Set NVRTC"]);
}
