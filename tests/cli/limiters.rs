//! What the reports say of real programs: their limiters, the places of their faults, and what a fix would gain.

use std::fs;

use serde_json::Value;

use crate::support::cpu::{Capture, HOPPER_WORKLOADS, WORKLOADS};
use crate::support::cuda::{Toolkit, workload};
use crate::support::replay::{Folder, assert_has, column, items};
use crate::support::repository;

// The workloads are small, so that launching them would take most of their time. A smaller GPU stands in for more data.
const WHOLE_GPU: &str = "";
const FEW_SMS: &str = "--set sm.count=8";
const SLOW_DRAM: &str = "--cold --set dram.bandwidth_gb_per_s=100";

/// A workload, its arguments, how to replay it, and the limiters of its first launches. An empty one is not checked.
const LIMITERS: [(&str, &[&str], &str, &[&str]); 22] = [
    ("attention", &["1", "2048"], WHOLE_GPU, &["warp-group products"]),
    ("bitonic_sort", &[], FEW_SMS, &["L1 and shared-memory bandwidth"]),
    ("calls", &[], WHOLE_GPU, &["instruction latency"]),
    ("child_launch", &[], WHOLE_GPU, &["calls into the driver", "launch overhead"]),
    ("cluster_reduce", &[], SLOW_DRAM, &["DRAM bandwidth"]),
    ("device_malloc", &[], WHOLE_GPU, &["calls into the driver", "calls into the driver"]),
    // Between its products, two warps of each sub-core scale their sums in single precision.
    ("fp8_gemm", &[], WHOLE_GPU, &["", "instruction latency"]),
    // With tiles of 64 by 64, both GEMMs load more from shared memory than they compute.
    ("hgemm_mma", &[], FEW_SMS, &["L1 and shared-memory bandwidth"]),
    ("sgemm", &[], FEW_SMS, &["L1 and shared-memory bandwidth"]),
    ("histogram", &[], WHOLE_GPU, &["memory latency", "contention on atomics"]),
    ("hopper_gemm", &["2"], WHOLE_GPU, &["tensor throughput"]),
    ("mandelbrot", &[], WHOLE_GPU, &["instruction latency"]),
    ("nbody", &[], FEW_SMS, &["FP32 throughput"]),
    ("reduce_scan", &["4"], SLOW_DRAM, &["DRAM bandwidth", "", "", "memory latency"]),
    ("scatter_alloc", &[], WHOLE_GPU, &["atomic latency"]),
    ("softmax_layernorm", &[], SLOW_DRAM, &["DRAM bandwidth"]),
    ("spmv", &[], WHOLE_GPU, &["uncoalesced accesses", "uncoalesced accesses"]),
    ("stencil3d", &[], SLOW_DRAM, &["DRAM bandwidth"]),
    ("streams", &[], WHOLE_GPU, &["instruction latency", "", "launch overhead"]),
    ("tma_copy", &[], SLOW_DRAM, &["DRAM bandwidth"]),
    ("transpose", &[], WHOLE_GPU, &["uncoalesced accesses", "bank conflicts", "launch overhead"]),
    ("vecadd", &[], SLOW_DRAM, &["DRAM bandwidth"]),
];

/// A folder with the trace of `program` as `run.wtrace`.
fn capture(program: &std::path::Path, arguments: &[&str]) -> Folder {
    let capture = Capture::new(Toolkit::Cuda13.trace().args(["--gpu=h100", "--untimed"]), program, arguments);
    let folder = Folder::empty();
    assert_eq!(capture.status, Some(0), "{}{}", capture.stdout, capture.stderr);
    fs::copy(capture.path(), folder.path().join("run.wtrace")).unwrap();
    folder
}

fn of_workload(name: &str, arguments: &[&str]) -> Folder {
    capture(&workload(Toolkit::Cuda13, name, &[90]), arguments)
}

const FAULTS: &str = "tests/cli/data/faults.cu";

fn faults() -> Folder {
    capture(&Toolkit::Cuda13.compile(FAULTS, &[90], &["-lineinfo"]), &[])
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_workload_has_the_limiter_that_it_was_written_to_have() {
    let mut wrong = Vec::new();
    for name in WORKLOADS.into_iter().chain(HOPPER_WORKLOADS) {
        let (_, arguments, options, limiters) = LIMITERS.into_iter().find(|case| case.0 == name).expect(name);
        let result = of_workload(name, arguments).json(&format!("run.wtrace --kernels 1-{} {options}", limiters.len()));
        for (place, expected) in limiters.iter().enumerate().filter(|(_, expected)| !expected.is_empty()) {
            let limiter = &result["kernels"][place]["limiter"];
            wrong.extend((limiter["name"] != *expected).then(|| format!("{name}, kernel {}: {limiter}", place + 1)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn contention_is_named_with_its_line_its_address_and_its_allocation() {
    let folder = faults();
    let result = folder.json("run.wtrace --kernels 1-2 --detail");
    let (lock, crowd) = (&result["kernels"][0], &result["kernels"][1]);
    assert_eq!(lock["limiter"]["name"], "contention on atomics and locks");
    assert_eq!(crowd["limiter"]["name"], "contention on atomics");
    let hottest = &lock["memory"]["hot_atomics"][0];
    assert_eq!(number(&hottest["address"]) - number(&hottest["allocation"]["address"]), 64.0);

    let source = fs::read_to_string(repository().join(FAULTS)).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("atomicAdd")).unwrap();
    let summary = folder.stdout("run.wtrace --kernels 1-2");
    assert_has(&summary, &["at byte 64 of allocation 2 (256.00 KiB)", &format!("(faults.cu:{line})")]);
    assert!(!summary.contains(".hpp"), "{summary}");
    let atomic = items(&crowd["instructions"]).into_iter().find(|it| it["text"].to_string().contains("ATOM")).unwrap();
    assert_eq!(atomic["line"], line);
    assert_has(&atomic["inlined_from"]["file"].to_string(), &["device_atomic_functions.hpp"]);
}

#[test]
fn half_precision_and_matrix_products_count_as_work() {
    let halves = &faults().json("run.wtrace --kernels 3")["kernels"][0];
    assert_eq!(halves["limiter"]["name"], "FP16 throughput");
    assert!((number(&halves["flops"]["fp16"]) / f64::from(1024 * 256 * 8 * 4) - 1.0).abs() < 0.01);
    assert_eq!((&halves["flops"]["tensor"], number(&halves["utilization"]["tensor"])), (&0.into(), 0.0));
    let gemm = of_workload("hopper_gemm", &[]).json("run.wtrace");
    assert_eq!(gemm["kernels"][0]["flops"]["tensor"], 2 * 512 * 512 * 512);
}

#[test]
fn only_a_partly_filled_last_wave_is_named() {
    let summary = faults().stdout("run.wtrace --kernels 4-7");
    let kernels: Vec<_> = summary.split("\nkernel ").skip(1).collect();
    assert_eq!(Vec::from_iter(kernels.iter().map(|kernel| kernel.contains("last wave"))), [false, true, false, false]);
    assert_has(kernels[1], &["limiter    a partly filled last wave", "has 1 of the 132 blocks that fit"]);
}

#[test]
fn a_parent_that_only_waits_is_limited_by_its_children() {
    let folder = of_workload("child_launch", &[]);
    let slow_children = folder.json("run.wtrace --set launch.child_overhead_cycles=900000");
    assert_eq!(slow_children["kernels"][0]["limiter"]["name"], "child kernels");
}

#[test]
fn the_predicted_gain_is_within_a_fifth_of_the_twins() {
    let (sample, faults) = (Folder::empty(), faults());
    for (folder, line, twins) in [
        (&sample, "SAMPLE", &[(1, "coalesced_accesses", 3), (2, "no_bank_conflicts", 3)][..]),
        (&faults, "run.wtrace --kernels 8-9 --cold", &[(8, "coalesced_accesses", 9)]),
        (&faults, "run.wtrace --kernels 6-7", &[(6, "more_occupancy", 7)]),
    ] {
        let result = folder.json(&format!("{line} --what-if"));
        let cycles = |id| number(&items(&result["kernels"]).into_iter().find(|it| it["id"] == id).unwrap()["cycles"]);
        for &(id, fix, twin) in twins {
            let gain = items(&result["what_if"]).into_iter().find(|it| it["id"] == id && it["fix"] == fix).unwrap();
            let (predicted, actual) = (number(&gain["speedup"]), cycles(id) / cycles(twin));
            assert!(actual > 1.3 && (predicted / actual - 1.0).abs() < 0.2, "{line}, {fix}: {predicted}, {actual}");
        }
    }
}

#[test]
fn gains_are_ranked_in_every_output_and_change_no_result() {
    let folder = Folder::empty();
    let summary = folder.stdout("SAMPLE --what-if --csv out.csv --json out.json");
    let first = summary.lines().skip_while(|line| !line.starts_with("saves")).nth(1).unwrap();
    assert_has(first, &["coalesced accesses", "transpose_naive"]);
    let (result, plain) = (serde_json::from_str::<Value>(&folder.read("out.json")).unwrap(), folder.json("SAMPLE"));
    assert!(items(&result["what_if"]).is_sorted_by_key(|gain| -number(&gain["saved_share"])));
    assert!(result["kernels"] == plain["kernels"] && plain.get("what_if").is_none());
    let tried = column(&folder.read("out.csv"), "speedup_with_no_bank_conflicts");
    assert_eq!(Vec::from_iter(tried.iter().map(|speedup| !speedup.is_empty())), [false, true, false]);
}
