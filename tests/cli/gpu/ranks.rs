//! Kernels that wait for another process, another thread or the host. A program that hangs is ended by its alarm.

use super::tool::{capture, verified};
use super::{Capture, kernels, mock_program};

/// The names of the recorded kernels, sorted.
fn names(capture: &Capture) -> Vec<String> {
    let kernels = kernels(capture.trace());
    verified(&kernels);
    assert!(kernels.is_sorted_by_key(|kernel| kernel.launch.id) && capture.trace().is_complete());
    let mut names: Vec<_> = kernels.iter().map(|kernel| kernel.code.name.clone()).collect();
    names.sort();
    names
}

const COMPUTE: [&str; 2] = ["--kernel-name", "compute"];
const ALL: [&str; 5] = ["all_reduce", "all_reduce", "compute", "compute", "compute"];

#[test]
fn two_processes_that_wait_for_each_other_finish_whatever_is_selected() {
    for (options, expected) in [(&COMPUTE[..], &ALL[2..]), (&[], &ALL)] {
        let mut capture = Capture::new(options);
        capture.command.args(["sh", "-c", r#""$0" rank-0 & "$0" rank-1 && wait $!"#]).arg(mock_program());
        let (output, messages) = capture.run();
        assert!(output.status.success(), "{messages}");
        assert_eq!(names(&capture), expected);
    }
}

#[test]
fn so_do_two_threads_with_a_context_each() {
    assert_eq!(names(&capture(&COMPUTE, "ranks-in-two-contexts").0), ALL[2..]);
    assert_eq!(names(&capture(&[], "ranks-in-two-contexts").0), ALL);
}

#[test]
fn within_one_context_the_waiting_kernels_must_be_left_out() {
    assert_eq!(names(&capture(&COMPUTE, "ranks-in-one-context").0), ALL[2..]);
    assert_eq!(names(&capture(&COMPUTE, "waiting-for-host").0), ["compute"]);
}
