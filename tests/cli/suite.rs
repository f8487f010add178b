//! `replay suite`, with the CPU back end and a script that stands in for Nsight Compute.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, test_kill_process};

use crate::support::cuda::{Toolkit, workload};
use crate::support::processes::Running;
use crate::support::replay::{Folder, assert_has, utf16};

const PROFILER: &str = r#"#!/bin/sh
[ "$1" != --help ] || exit
while [ "$1" != --log-file ]; do shift; done
cat >"$2" <<'PAGE'
"ID","Kernel Name","Block Size","Grid Size","gpc__cycles_elapsed.max"
"","","","","cycle"
"0","_Z6vecaddPKfS0_Pfi","(256, 1, 1)","(1954, 1, 1)","9,000"
PAGE
"#;

/// The suite of `suite.toml`, whose programs and profiler lie in `bin`.
fn command(folder: &Folder, options: &str) -> Command {
    let mut replay = folder.command(&format!("suite suite.toml --device cpu --bin bin {options}"));
    replay.envs(Toolkit::Cuda13.trace().get_envs().filter_map(|(name, value)| Some((name, value?))));
    replay.env("PATH", format!("{}:{}", folder.path().join("bin").display(), std::env::var("PATH").unwrap()));
    replay
}

fn install(folder: &Folder, name: &str, script: &str) {
    fs::create_dir_all(folder.path().join("bin")).unwrap();
    folder.write(&format!("bin/{name}"), script);
    fs::set_permissions(folder.path().join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs the suite, and gives its messages.
#[track_caller]
fn suite(folder: &Folder, options: &str, status: i32) -> String {
    let output = command(folder, options).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{messages}");
    messages
}

#[test]
fn a_suite_is_captured_profiled_and_correlated_and_then_resumes() {
    let folder = Folder::empty();
    fs::create_dir(folder.path().join("bin")).unwrap();
    fs::copy(workload(Toolkit::Cuda13, "vecadd", &[90]), folder.path().join("bin/vecadd-1.0")).unwrap();
    let run = |name: &str, command: &str| format!("[[run]]\nname = '{name}'\ncommand = '{command}'\n");
    folder.write("suite.toml", format!("suffix = '-1.0'\n{}{}", run("lost", "nowhere"), run("add", "vecadd 1")));
    install(&folder, "ncu", "#!/bin/sh\nexit 3\n");

    let messages = suite(&folder, "", 1);
    assert!(messages.contains("error: lost: found no program `nowhere`"), "{messages}");
    assert!(messages.contains("add: capture\n") && messages.contains("error: add: profile failed"), "{messages}");
    assert!(folder.read("runs/add/stdout.txt").starts_with("vecadd ok"));

    folder.write("bin/ncu", PROFILER);
    let messages = suite(&folder, "--only vecadd --json first.json", 0);
    assert!(!messages.contains("add: capture") && messages.contains("add: profile"), "{messages}");
    let result: serde_json::Value = serde_json::from_str(&folder.read("first.json")).unwrap();
    assert_eq!(result["runs"][0]["kernels"][0]["cycles"]["hardware"], 9000.0);

    let messages = suite(&folder, "--only add --json again.json", 0);
    assert!(!messages.contains("add: ") && messages.contains("0 to run"), "{messages}");
    assert_eq!(folder.read("again.json"), folder.read("first.json"));

    suite(&folder, "--json all.json", 1);
    assert_has(&folder.read("all.json"), &["lost is left out, because one of its steps failed"]);
    assert_has(&suite(&folder, "--steps correlate --max-error 999", 1), &["cannot pass while lost is left out"]);

    folder.edit("suite.toml", "vecadd 1", "vecadd");
    assert_has(&suite(&folder, "--only add --steps correlate", 1), &["has changed since the step `capture`"]);
    assert_has(
        &suite(&folder, "--only add --steps capture,correlate", 1),
        &["add: capture", "since the step `profile`"],
    );
}

#[test]
fn a_changed_input_is_captured_again_and_a_failure_keeps_the_older_results() {
    let folder = Folder::empty();
    let vecadd = workload(Toolkit::Cuda13, "vecadd", &[90]);
    install(&folder, "job", &format!("#!/bin/sh\n'{}'\necho $$ >$2\ncat $1\nexit $(cat $1)\n", vecadd.display()));
    install(&folder, "ncu", &format!("{PROFILER}echo $$ >written.txt\n"));
    folder.write("suite.toml", "[[run]]\nname = 'a'\ncommand = 'job status.txt written.txt'\n");
    folder.write("written.txt", "");
    folder.write("status.txt", "0");
    let options = "--gpu h100 --json out.json --steps";
    suite(&folder, &format!("{options} capture,profile"), 0);
    folder.write("written.txt", "only an output");
    assert_eq!(suite(&folder, &format!("{options} capture,profile"), 0), "");

    let results =
        || ["run.wtrace", "stdout.txt"].map(|name| fs::read(folder.path().join("runs/a").join(name)).unwrap());
    let older = results();
    folder.write("status.txt", "3");
    assert_has(&suite(&folder, &format!("{options} capture"), 1), &["capture failed"]);
    assert!(results() == older && folder.read("runs/a/stdout.txt.unfinished").ends_with('3'));

    folder.write("status.txt", "00");
    suite(&folder, &format!("{options} capture,correlate"), 0);
    assert_has(&folder.read("out.json"), &["changed between the capture and the profile"]);
}

#[test]
fn a_signal_ends_the_running_program_and_starts_no_other() {
    let folder = Folder::empty();
    install(&folder, "job", "#!/bin/sh\necho $$ >pid.new\nmv pid.new pid\nexec sleep 60\n");
    folder.write("suite.toml", "run = [{ name = 'a', command = 'job' }, { name = 'b', command = 'job' }]");
    let replay = Running::start(&mut command(&folder, "--gpu h100 --steps capture --jobs 1"));
    let has_started = |_| {
        sleep(Duration::from_millis(20));
        folder.path().join("pid").exists()
    };
    assert!((0..3000).any(has_started), "{}", folder.read("runs/a/capture.log"));
    assert_eq!(replay.end_with(Signal::TERM).code(), Some(143));

    assert!(test_kill_process(Pid::from_raw(folder.read("pid").trim().parse().unwrap()).unwrap()).is_err());
    let files = |run: &str| {
        let entries = fs::read_dir(folder.path().join("runs").join(run)).unwrap().map(Result::unwrap);
        entries.filter(|entry| entry.path().is_file()).map(|entry| entry.file_name()).collect::<Vec<_>>()
    };
    assert!(files("a") == ["capture.log"] && files("b").is_empty(), "{:?}", files("a"));
}

#[test]
fn a_manifest_is_read_however_it_was_saved() {
    let toml = "[[run]]\nname = 'a'\ncommand = 'job'\n";
    let manifests = [
        ("SUITE.CSV", b"run,command\na,job\n".to_vec()),
        ("excel.Csv", "\u{feff}sep=;\r\nName;Command;\r\n;;\r\n a ;job;\r\n".into()),
        ("unicode.txt", utf16("run\tcommand\na\tjob\n")),
        ("SUITE.TOML", utf16(toml)),
        ("suite", format!("\u{feff}{toml}").into()),
    ];
    for (name, contents) in manifests {
        let folder = Folder::empty();
        folder.write(name, contents);
        folder.run(&format!("suite {name} --steps inputs"), 0);
        assert!(folder.path().join("runs/a/work").is_dir(), "{name}");
    }
}

#[test]
fn a_wrong_output_or_an_oversized_input_is_refused_before_any_work() {
    let folder = Folder::empty();
    folder.write("suite.csv", "run,command\na,job\n");
    assert_has(&folder.run("suite suite.csv --json suite.csv", 1).1, &["it is an input"]);
    folder.write("big.toml", "[[run]]\nname = 'a'\ncommand = 'job'\ninputs.g = { kind = 'graph', nodes = 4000000000 }");
    assert_has(&folder.run("suite big.toml", 1).1, &["`nodes` may be at most 16,777,216"]);
}

#[test]
fn inputs_are_the_same_in_any_folder_and_need_no_program() {
    let folder = Folder::empty();
    let inputs = |output: &str| {
        folder.run(&format!("suite rodinia-3.1 --steps inputs --only bfs-graph4096,myocyte -o {output}"), 0);
        ["bfs-graph4096/work/graph4096.txt", "myocyte/work/cuda/myocyte/../../data/myocyte/y.txt"]
            .map(|file| folder.read(&format!("{output}/{file}")))
    };
    let [graph, state] = inputs("here");
    assert!(graph.starts_with("4096\n0 ") && state.lines().count() == 91);
    assert_eq!([graph, state], inputs("there"));
}

#[test]
fn a_run_can_end_with_its_last_kernel() {
    let (folder, program) = (Folder::empty(), workload(Toolkit::Cuda13, "vecadd", &[90]));
    install(&folder, "job", &format!("#!/bin/sh\nexec {}", program.display()));
    folder.write("suite.toml", "[[run]]\nname = 'a'\ncommand = 'job'\nkernels = '1'\nstop = true");
    suite(&folder, "--steps capture", 0);
    assert_has(&folder.read("runs/a/capture.log"), &["stopped the program after launch 1"]);
}

#[test]
fn a_mistyped_run_gets_a_suggestion() {
    assert!(Folder::empty().run("suite rodinia-3.1 --only backporp", 2).1.contains("did you mean `backprop`?"));
}
