//! `trace --threads` changes nothing but the time that a capture takes. See `trace-samples/checks/host_threads.cu`.

use std::path::Path;

use crate::support::cpu::{Capture, check};
use crate::support::cuda::{Toolkit, workload};

/// Captures a program with several numbers of threads, insists that all give the same, and returns one capture.
fn same_with_any_threads(program: &Path, arguments: &[&str]) -> Capture {
    let capture = |threads| Capture::new(Toolkit::Cuda13.trace().args(["--threads", threads]), program, arguments);
    let alone = capture("1");
    for threads in ["2", "5"] {
        let together = capture(threads);
        assert_eq!((together.status, &together.stdout), (alone.status, &alone.stdout), "{}", together.stderr);
        let [bytes, wanted] = [&together, &alone].map(|capture| std::fs::read(capture.path()).unwrap());
        assert!(bytes == wanted, "the trace of {} differs with {threads} threads", program.display());
    }
    alone
}

#[test]
fn blocks_that_depend_on_each_other_get_the_results_of_their_order() {
    let capture = same_with_any_threads(&check(Toolkit::Cuda13, "host_threads", &[90]), &[]);
    assert_eq!(capture.status, Some(0), "{}{}", capture.stdout, capture.stderr);
    assert!(capture.stdout.starts_with("block 1999\nblock 3999\n"), "{}", capture.stdout);
}

#[test]
fn a_fault_in_a_block_that_ran_ahead_is_reported_in_its_turn() {
    let program = check(Toolkit::Cuda13, "host_threads", &[90]);
    let capture = Capture::new(Toolkit::Cuda13.trace().args(["--threads", "3"]), &program, &["miss"]);
    capture.assert_says(1, &["late_call", "block (3000,0,0)", "out of bounds"]);
}

#[test]
fn workloads_give_the_same_bytes_with_any_number_of_threads() {
    for name in ["hgemm_mma", "spmv", "calls"] {
        assert_eq!(same_with_any_threads(&workload(Toolkit::Cuda13, name, &[90]), &[]).status, Some(0));
    }
}
