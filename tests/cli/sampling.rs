//! `replay --sample` and `trace --sample`, against full replays. A GPU of few SMs makes a small grid one of many waves.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::cpu::{Capture, check};
use crate::support::cuda::Toolkit::Cuda13;
use crate::support::replay::sample;

fn capture(options: &[&str], arguments: [&str; 2]) -> Capture {
    let capture = Capture::new(Cuda13.trace().args(options), &check(Cuda13, "long_runs", &[90]), &arguments);
    assert_eq!(capture.status, Some(0), "{}", capture.stderr);
    capture
}

fn replay(trace: &Path, options: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_replay")).arg(trace).args(options).output().unwrap()
}

fn results(trace: &Path, options: &[&str]) -> Value {
    let output = replay(trace, &[options, &["--json=-"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn kernels(results: &Value) -> &[Value] {
    results["kernels"].as_array().unwrap()
}

fn is_estimated(kernel: &Value) -> bool {
    kernel["caveats"].to_string().contains("its figures are estimates")
}

#[track_caller]
fn assert_estimates(sampled: &Value, full: &Value) {
    let [low, cycles, high] = ["cycles_low", "cycles", "cycles_high"].map(|key| sampled[key].as_f64().unwrap());
    let truth = full["cycles"].as_f64().unwrap();
    assert!((low..=high).contains(&truth) && (cycles / truth - 1.0).abs() < 0.05, "{truth}: {low} {cycles} {high}");
    assert!(low < cycles && cycles < high && high < 1.3 * cycles, "{low} {cycles} {high}");
    assert_eq!((&sampled["warp_instructions"], &sampled["partial"]), (&full["warp_instructions"], &Value::Bool(false)));
    assert!(sampled["caveats"].to_string().contains("95% interval"));
}

#[test]
fn launches_of_unequal_size_are_estimated_from_some_of_them() {
    let capture = capture(&[], ["unequal_loops", "12"]);
    let [full, sampled] = [&[][..], &["--sample"]].map(|options| results(&capture.path(), options));
    assert_estimates(&sampled, &full);
    assert!(kernels(&sampled).iter().filter(|kernel| is_estimated(kernel)).count() > 40);
    assert_eq!(kernels(&sampled).len(), 72);
    for pair in kernels(&sampled).windows(2) {
        let [start, cycles] = ["start_cycle", "cycles"].map(|key| pair[0][key].as_u64().unwrap());
        assert_eq!(pair[1]["start_cycle"], start + cycles);
    }
    assert_eq!(results(&capture.path(), &["--sample", "--threads=3"])["kernels"], sampled["kernels"]);
    assert!(full.get("cycles_low").is_none());
    for output in [&[][..], &["--csv=-"], &["--html=-"], &["--timeline=-"]] {
        let text = String::from_utf8(replay(&capture.path(), &[output, &["--sample"]].concat()).stdout).unwrap();
        assert!(text.contains("the 95% interval of its cycles"), "{output:?}");
    }
}

#[test]
fn a_grid_whose_later_blocks_do_more_is_estimated_from_some_of_its_waves() {
    let capture = capture(&[], ["growing", "6"]);
    let [full, sampled] =
        [&["--set=sm.count=4"][..], &["--set=sm.count=4", "--sample"]].map(|options| results(&capture.path(), options));
    assert_estimates(&sampled, &full);
    assert!(kernels(&sampled)[0]["caveats"].to_string().contains("some of its waves"));
}

#[test]
fn a_grid_whose_waves_write_parts_of_the_same_lines_is_replayed_whole() {
    let sampled = results(&capture(&[], ["halves", "3"]).path(), &["--set=sm.count=4", "--sample"]);
    assert!(sampled["warp_instructions"].as_u64() > Some(2_500_000), "{}", sampled["warp_instructions"]);
    assert!(sampled["cycles_low"] == sampled["cycles_high"] && !is_estimated(&kernels(&sampled)[0]));
}

#[test]
fn the_jump_to_a_stretch_leaves_running_blocks_their_partly_written_sectors() {
    let (capture, small) = (capture(&[], ["words", "6"]), ["--set=sm.count=4", "--set=l2.size_kib=320"]);
    let [full, sampled] = [&[][..], &["--sample"]].map(|more| results(&capture.path(), &[&small, more].concat()));
    assert_estimates(&sampled, &full);
    // The kernel reads nothing but its code.
    let reads = |results: &Value| kernels(results)[0]["counters"]["dram__sectors_read.sum"].as_u64().unwrap();
    assert!(reads(&full) < 1000 && reads(&sampled) < 1000, "{} {}", reads(&full), reads(&sampled));
}

#[test]
fn a_sampled_capture_of_such_a_grid_has_a_caveat() {
    let sampled = results(&capture(&["--sample"], ["halves", "44"]).path(), &["--sample"]);
    assert!(kernels(&sampled)[0]["caveats"].to_string().contains("parts of the same lines"), "{}", sampled["caveats"]);
}

#[test]
fn a_sampled_capture_keeps_what_the_estimate_needs() {
    let [whole, part] = [&[][..], &["--sample"]].map(|options| capture(options, ["unequal_grids", "20"]));
    let blocks = |capture: &Capture| capture.kernels().iter().map(|kernel| kernel.blocks.count()).sum::<u64>();
    assert!(2 * blocks(&part) < blocks(&whole));
    assert_estimates(&results(&part.path(), &["--sample"]), &results(&whole.path(), &[]));
    let unsampled = results(&part.path(), &[]);
    assert!(unsampled["partial"] == true && unsampled["caveats"].to_string().contains("use `replay --sample`"));
}

#[test]
fn small_runs_and_streams_that_overlap_are_replayed_whole() {
    let capture = capture(&[], ["two_streams", "3"]);
    for trace in [capture.path(), sample()] {
        let [full, sampled] = [&[][..], &["--sample"]].map(|options| results(&trace, options));
        assert_eq!(["cycles_low", "cycles", "cycles_high"].map(|key| &sampled[key]), [&full["cycles"]; 3]);
        assert_eq!(sampled["caveats"], full["caveats"]);
    }
}

#[test]
fn a_text_trace_must_be_converted_first() {
    let trace = crate::support::repository().join("parser/tests/data/dialects/v5-imm.traceg");
    let output = replay(&trace, &["--sample"]);
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("trace convert"));
}
