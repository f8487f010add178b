//! Recording NVTX ranges, and selecting launches by them.

use warpline_parser::NvtxRange;

use crate::support::commands::Ran;
use crate::support::cpu::Capture;
use crate::support::cuda::Toolkit;

fn program() -> std::path::PathBuf {
    Toolkit::Cuda13.nvcc("tests/cli/data/ranges.cu", &["-arch=sm_90", "-rdc=true", "-lcudadevrt"])
}

fn capture(options: &[&str], case: &str) -> Capture {
    let capture = Capture::new(Toolkit::Cuda13.trace().args(options), &program(), &[case]);
    assert_eq!(capture.status, Some(0), "{}{}", capture.stdout, capture.stderr);
    capture
}

fn paths(capture: &Capture) -> Vec<String> {
    capture.kernels().iter().map(|kernel| NvtxRange::path(&kernel.launch.ranges)).collect()
}

#[test]
fn every_form_of_call_opens_and_closes_its_range() {
    let capture = capture(&[], "calls");
    let wide = "step/größe €😀";
    assert_eq!(paths(&capture), [wide, wide, "step/narrow/", "step/known", "known", "", "first/wide", "wide", ""]);
    let [first, second] = [0, 1].map(|index| capture.kernels()[index].launch.ranges.clone());
    assert!(first[0] == second[0] && first[1] != second[1], "{first:?} {second:?}");
    assert!(!capture.stderr.contains("warning"), "{}", capture.stderr);
}

#[test]
fn threads_and_forked_processes_inherit_the_ranges_of_the_main_thread() {
    assert_eq!(paths(&capture(&[], "threads")), ["main/child", "main", "main/never popped", "main/shared", "main"]);
}

#[test]
fn a_kernel_has_the_ranges_of_the_call_that_started_it() {
    assert_eq!(paths(&capture(&[], "indirect")), ["graph", "family", "family", "waiting", "queued"]);
}

#[test]
fn deep_ranges_and_long_names_are_cut_with_a_warning() {
    let capture = capture(&[], "limits");
    capture.assert_says(0, &["outermost 64", "first 1024 bytes"]);
    let [deep, shallow] = [0, 1].map(|index| capture.kernels()[index].launch.ranges.clone());
    assert_eq!((deep.len(), &deep[..3]), (64, &shallow[..]));
    assert_eq!(NvtxRange::names(&shallow), [&format!("x{}", "ü".repeat(511)), &"€".repeat(341), "deep"]);
}

#[test]
fn a_pattern_selects_by_name_or_path_together_with_the_other_filters() {
    let ids =
        |options, case| capture(options, case).kernels().iter().map(|kernel| kernel.launch.id).collect::<Vec<_>>();
    assert_eq!(ids(&["--nvtx-range=^known$"], "calls"), [4, 5]);
    assert_eq!(ids(&["--nvtx-range=^step/(narrow|known)$"], "calls"), [3, 4]);
    assert_eq!(ids(&["--nvtx-range=family"], "indirect"), [2, 3]);
    assert_eq!(ids(&["--nvtx-range=known", "--kernels=1-4", "--stop"], "calls"), [4]);
    capture(&["--nvtx-range=known", "--stop"], "calls").assert_says(0, &["--stop has no effect", "2 of 9 kernels"]);
}

#[test]
fn a_selection_that_takes_nothing_says_why() {
    capture(&["--nvtx-range=absent"], "calls").assert_says(0, &["takes none of the program's launches"]);
    capture(&["--nvtx-range=absent"], "none").assert_says(0, &["no kernel within an NVTX range"]);
}

#[test]
fn the_listing_shows_the_ranges() {
    Ran::of(&mut Toolkit::Cuda13.trace(), &[&"--list", &"--nvtx-range=first", &"--", &program(), &"calls"])
        .expect(0, "work()  in first/wide\n");
}
