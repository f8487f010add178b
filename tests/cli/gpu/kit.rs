//! The kit of `scripts/gpu-kit`, with the executables of this build. Programs that use CUDA's runtime cannot run on the
//! mock driver, so most steps fail, which must not keep the later ones from running.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::{MOCK, trace_with};
use crate::support::commands::Ran;
use crate::support::repository;

#[test]
fn the_kit_runs_to_its_end_on_the_mock_and_stops_at_once_without_a_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, binaries) = (folder.path(), Path::new(env!("CARGO_BIN_EXE_trace")).parent().unwrap());
    let shell = |line: &str| Ran::of(Command::new("bash").current_dir(folder), &[&"-c", &line]).expect(0, "").stdout;
    let mut build = Command::new(repository().join("scripts/gpu-kit"));
    Ran::of(&mut build, &[&"--binaries", &binaries, &folder]).expect(0, "");
    // One workload and one probe are enough, and compile quickly.
    shell("tar -xzf gpu-kit.tar.gz && find gpu-kit -name '*.cu' ! -name vecadd.cu ! -name launch.cu -delete");
    symlink(repository().join("tests/cli/mock-ncu"), folder.join("gpu-kit/bin/ncu")).unwrap();
    let run = |driver: &str| {
        let mut kit = Command::new(folder.join("gpu-kit/run"));
        kit.envs(trace_with(&MOCK).get_envs().filter_map(|(name, value)| Some((name, value?))));
        kit.envs((!driver.is_empty()).then_some(("MOCK_DRIVER", driver)));
        Ran::of(kit.current_dir(folder).env_remove("NVBIT_DIR"), &[&*MOCK])
    };

    assert_eq!(run("empty").expect(1, "there is no GPU to check: the NVIDIA driver cannot be used").stdout, "");
    assert!(!folder.join("gpu-kit-results.tar.gz").exists());

    let ran = run("").expect(1, "");
    shell("tar -xzf gpu-kit-results.tar.gz");
    let results = folder.join("gpu-kit-results");
    let summary = fs::read_to_string(results.join("summary.txt")).unwrap();
    assert!(ran.stdout.starts_with(&summary) && summary.contains("on Mock GPU (sm_90)"), "{ran:?}");
    let outcome = |step: &str| summary.lines().find_map(|line| line.strip_prefix(step)?.split_whitespace().next());
    let outcomes = ["doctor", "build", "workloads", "hopper", "traces", "counters"].map(outcome);
    assert_eq!(outcomes, ["passed", "passed", "FAILED", "skipped", "passed", "FAILED"].map(Some), "{summary}");
    assert!(results.join("probes/launch/run.wtrace").is_file());
    assert!(fs::read_to_string(results.join("logs/workloads.txt")).unwrap().contains("apps/vecadd: FAILED"));
    run("").expect(1, "gpu-kit-results.tar.gz exists");
}
