//! `trace profile`, against a mock of Nsight Compute.

use std::fs;
use std::process::{Command, Output};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::processes::{Background, send};
use crate::support::repository;

struct Profile {
    folder: TempDir,
    output: Output,
}

impl Profile {
    /// Profiles a program that prints a word. `behaviour` is for `mock-ncu`.
    fn run(options: &[&str], behaviour: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut trace = Command::new(env!("CARGO_BIN_EXE_trace"));
        trace.current_dir(&folder).env("MOCK_NCU", behaviour).arg("profile").args(options);
        trace.arg("--ncu").arg(repository().join("tests/cli/mock-ncu")).args(["--", "echo", "two words; $HOME"]);
        Self { output: trace.output().unwrap(), folder }
    }

    fn messages(&self) -> String {
        String::from_utf8_lossy(&self.output.stderr).into_owned()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    /// One column of a table, below its heading.
    fn column(&self, file: &str, title: &str) -> Vec<String> {
        let text = self.file(file);
        let mut table = csv::ReaderBuilder::new().comment(Some(b'=')).from_reader(text.as_bytes());
        let column = table.headers().unwrap().iter().position(|heading| heading == title);
        table.records().filter_map(|row| Some(row.unwrap()[column?].to_owned())).collect()
    }
}

#[test]
fn times_and_counters_come_from_separate_runs_with_the_clocks_left_alone() {
    let profile = Profile::run(&[], "");
    assert_eq!((profile.output.status.code(), &*profile.output.stdout), (Some(0), &b"two words; $HOME\n"[..]));
    assert_eq!(profile.column("hardware.csv", "Kernel Name"), ["", "_Z1av", "_Z1bv", "'=cmd()"]);
    assert_eq!(profile.column("hardware.csv", "gpc__cycles_elapsed.max"), ["unit", "1,000", "1,001", "1,002"]);
    assert_eq!(profile.column("hardware.csv", "smsp__inst_executed.sum"), ["unit", "2,000", "2,001", "2,002"]);
    let calls = profile.file("calls");
    assert_eq!(calls.lines().count(), 2);
    assert!(calls.lines().all(|call| call.contains("--clock-control none") && call.contains("--cache-control all")));
}

#[test]
fn a_profile_has_what_accel_sims_correlator_looks_for() {
    for (options, file) in [(&[][..], "hardware.csv"), (&["--warm"], "hardware-warm.csv")] {
        let profile = Profile::run(options, "");
        assert!(profile.file(file).starts_with("==PROF== Disconnected\n\"ID\","));
        assert_eq!(profile.column(file, "device__attribute_display_name")[..2], ["", "Tesla V100-SXM2-32GB"]);
        assert_eq!(profile.column(file, "gpc__cycles_elapsed.avg")[1], "1,000");
    }
}

#[test]
fn a_warm_profile_of_some_launches_takes_one_run() {
    let profile = Profile::run(&["--warm", "--kernels", "3,1"], "");
    assert_eq!(profile.column("hardware-warm.csv", "ID"), ["", "0", "2"]);
    let calls = profile.file("calls");
    assert_eq!(calls.lines().count(), 1);
    assert!(calls.contains("--cache-control none") && calls.contains("--launch-skip 0 --launch-count 3"), "{calls}");
}

#[test]
fn a_metric_that_the_gpu_lacks_is_left_out() {
    for behaviour in ["blackwell", "refusing"] {
        let profile = Profile::run(&[], behaviour);
        let warning = "warning: this GPU has no lts__t_sectors_srcunit_ltcfabric.sum\n";
        assert!(profile.messages().contains(warning), "{}", profile.messages());
        assert!(!profile.file("hardware.csv").contains("ltcfabric"));
        let dram = if behaviour == "blackwell" { "dram__sectors_op_read.sum" } else { "dram__sectors_read.sum" };
        assert_eq!(profile.column("hardware.csv", dram).len(), 4);
    }
}

#[test]
fn an_option_of_the_user_replaces_ours_and_its_metrics_join_ours() {
    let options = ["--warm", "--ncu-option=--target-processes=application-only", "--ncu-option=--metrics=a.sum,b.sum"];
    let profile = Profile::run(&options, "");
    assert!(profile.file("calls").contains("--target-processes=application-only"));
    for metric in ["gpc__cycles_elapsed.max", "b.sum"] {
        assert_eq!(profile.column("hardware-warm.csv", metric).len(), 4, "{}", profile.messages());
    }
}

#[test]
fn a_release_that_has_a_configuration_file_and_a_boost_state_uses_neither() {
    for (behaviour, has_them) in [("", true), ("old", false)] {
        let profile = Profile::run(&["--warm"], behaviour);
        assert_eq!(profile.output.status.code(), Some(0), "{}", profile.messages());
        assert_eq!(profile.file("calls").contains("--config-file off --pipeline-boost-state dynamic"), has_them);
    }
}

#[test]
fn the_programs_status_is_passed_on() {
    let profile = Profile::run(&[], "status");
    assert_eq!((profile.output.status.code(), profile.column("hardware.csv", "ID").len()), (Some(3), 4));
}

#[test]
fn a_failed_profile_says_why_and_writes_nothing() {
    let cases = [
        (&[][..], "forbidden", 1, "NVreg_RestrictProfilingToAdminUsers"),
        (&[], "idle", 1, "profiled no kernel"),
        (&[], "fault", 1, "LaunchFailed"),
        (&[], "varying", 1, "differ at launch 2"),
        (&[], "driverless", 1, "reached no process that uses CUDA"),
        (&[], "unsupported", 1, "dropped Volta"),
        (&["--ncu-option=--bogus=1"], "", 1, "before it started the program"),
        (&["--ncu-option=--bogus=1", "-o", "-"], "", 1, "unrecognised option '--bogus'"),
        (&["--ncu-option=--page=details"], "", 2, "--page is not passed on"),
        (&["--ncu-option=-c3", "--kernels=2"], "", 2, "--kernels chooses the launches"),
        (&["--ncu-option=--clock-control=base"], "", 2, "never changes the GPU's clocks"),
    ];
    for (options, behaviour, status, cause) in cases {
        let profile = Profile::run(options, behaviour);
        assert_eq!(profile.output.status.code(), Some(status), "{behaviour}");
        assert!(profile.messages().contains(cause), "{}", profile.messages());
        assert!(!profile.folder.path().join("hardware.csv").exists());
    }
}

#[test]
fn a_signal_ends_the_profiled_program_and_keeps_the_older_profile() {
    let (folder, temporaries) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("hardware.csv"), "older").unwrap();
    let mut trace = Command::new(env!("CARGO_BIN_EXE_trace"));
    trace.current_dir(&folder).env("TMPDIR", temporaries.path()).args(["profile", "--ncu"]);
    trace.arg(repository().join("tests/cli/mock-ncu")).args(["--", "sh", "-c", "echo $$; exec sleep 600"]);
    let trace = Background::start(&mut trace);
    send(Signal::TERM, trace.id());
    let (status, messages) = trace.finish();
    assert_eq!((status.code(), fs::read_dir(&temporaries).unwrap().count()), (None, 0), "{messages}");
    assert_eq!(fs::read_to_string(folder.path().join("hardware.csv")).unwrap(), "older");
}
