//! `replay accel-sim-setup`, used as Accel-Sim's launcher uses it.

use std::fs;
use std::process::Command;

use crate::support::replay::{Folder, TextKernel, arithmetic, assert_has};

/// Runs `script` in a shell, with `$REPLAY` as the command, and gives its standard output.
#[track_caller]
fn shell(folder: &Folder, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("REPLAY", env!("CARGO_BIN_EXE_replay")).env("PATH", "/usr/bin:/bin");
    let output = shell.current_dir(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_copy_of_the_launcher_runs_a_job_in_silence_and_a_real_build_is_left_alone() {
    let folder = Folder::with(&[TextKernel::new("k", 1, 1, arithmetic)]);
    let real = folder.path().join("it's $HOME/gpu-simulator/bin/release/accel-sim.out");
    fs::create_dir_all(real.parent().unwrap()).and_then(|()| fs::write(&real, "real")).unwrap();
    folder.write("gpgpusim.config", "-gpgpu_n_clusters 2 -gpgpu_runtime_stat 500 -network_mode 1");
    let output = shell(
        &folder,
        r#"eval "$("$REPLAY" accel-sim-setup it*)"
        test "$GPGPUSIM_SETUP_ENVIRONMENT_WAS_RUN" = 1 && nvcc --version
        cat "$GPGPUSIM_ROOT/lib/$GPGPUSIM_CONFIG/libcudart.so"
        cp "$ACCELSIM_ROOT/bin/$ACCELSIM_CONFIG/accel-sim.out" .
        ./accel-sim.out -config ./gpgpusim.config -trace ./kernelslist.g 2>errors"#,
    );
    assert_has(&output, &["release ", "gpgpu-sim_git-commit-", "warning: the model", "*** exit detected ***"]);
    assert_eq!((folder.read("errors"), fs::read_to_string(real).unwrap()), (String::new(), "real".into()));
}

#[test]
fn each_build_has_its_own_name_and_an_older_one_says_so() {
    let script = r#"cp "$REPLAY" replay
        set_up() { ./replay accel-sim-setup sim >variables && grep -o 'accelsim-commit-.*' sim/bin/*/accel-sim.out; }
        set_up && echo rebuilt >>replay && sim/bin/*/accel-sim.out --version && set_up && sim/bin/*/accel-sim.out --version"#;
    let output = shell(&Folder::empty(), script);
    let [old, warning, _, new, _] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    assert!(old != new && warning.starts_with("warning: this is an older build"), "{output}");
}
