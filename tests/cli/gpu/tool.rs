//! What the tool makes of the calls of `mock/program.cpp`, and how it behaves when things go wrong.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use warpline_parser::{AccessProperty, Command, CopyKind, Dim3, EventId, Kernel, Mask, NvtxRange, StreamId};

use super::{Capture, MOCK, cubins, kernels, mock_program, trace_with};
use crate::support::cuda::Toolkit;
use crate::support::processes::{Background, after, send};
use crate::support::warps::{Step, warps};

/// As in `mock/gpu.h`.
const DEVICE_MEMORY: u64 = 0x70_0000_0000;
const PINNED_MEMORY: u64 = 0x60_0000_0000;

/// Captures one of the mock's programs, which must run to its end with its standard output untouched.
pub(super) fn capture(options: &[&str], program: &str) -> (Capture, String) {
    let mut capture = Capture::new(options);
    capture.command.arg(mock_program()).arg(program);
    let (output, messages) = capture.run();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"finished\n"[..]), "{messages}");
    (capture, messages)
}

/// Checks that each kernel holds just what `straight_kernel` executes, and gives their numbers and names.
pub(super) fn verified(kernels: &[Kernel]) -> Vec<String> {
    for kernel in kernels {
        assert_eq!(kernel.blocks.count(), kernel.launch.grid.volume());
        for (block, warp, steps) in warps(kernel) {
            let (mask, first) = (Mask([!0, 0xffff][warp as usize]), 48 * block + 32 * u64::from(warp));
            let loads: Vec<_> = (first..).take(mask.count()).map(|thread| DEVICE_MEMORY + 4 * thread).collect();
            let step = |index| Step { index, mask, addresses: if index == 1 { vec![loads.clone()] } else { vec![] } };
            assert_eq!(steps, [0, 1, 2, 3].map(step));
        }
    }
    kernels.iter().map(|kernel| format!("{} {}", kernel.launch.id, kernel.code.name)).collect()
}

#[test]
fn every_way_to_launch_is_recorded_or_warned_of() {
    let (capture, messages) = capture(&[], "every-launch");
    let kernels = kernels(capture.trace());
    assert_eq!(verified(&kernels), ["1 plain", "2 plain", "3 by_handle", "4 clustered", "5 cooperative"]);
    for Kernel { launch, code, .. } in &kernels {
        assert_eq!((launch.registers, launch.shared_bytes, code.architecture), (24, 1024 + 16, 90));
        assert_eq!(launch.cluster, (launch.id == 4).then_some(Dim3::new(2, 1, 1)));
        assert_eq!(launch.stream, StreamId((launch.id == 4).into()), "only the fourth uses a per-thread stream");
        let window =
            launch.access_window.map(|window| (window.address, window.bytes, window.hit_ratio_ppm, window.hit));
        let urgent = (-3, Some((DEVICE_MEMORY, 4096, 600_000, AccessProperty::Persisting)));
        assert_eq!((launch.priority, window), if launch.id == 4 { urgent } else { (0, None) });
        assert_eq!((&*code.files[0], code.instructions[2].line.unwrap().line), ("/src/mock.cu", 3));
    }
    assert_eq!(capture.trace().device(), Some("Mock GPU"));
    for call in ["cuLaunchGrid", "cuSubgridScheduleLaunch"] {
        assert!(messages.contains(&format!("warning: kernels launched by {call} are not in the trace")), "{messages}");
    }
    assert!(messages.contains("warning: NVBit has no cubin for plain"), "{messages}");
}

#[test]
fn a_launch_has_its_carve_out_and_its_ranges() {
    let describe = |Kernel { launch, .. }: &Kernel| {
        (launch.carveout_percent, launch.is_programmatic, NvtxRange::path(&launch.ranges))
    };
    let (whole, _) = capture(&[], "attributes");
    assert!(whole.trace().any(|command| matches!(command, Ok(Command::RecordEvent { .. }))), "the last has an event");
    let all: Vec<_> = kernels(whole.trace()).iter().map(describe).collect();
    let expected =
        [(None, false, ""), (Some(50), false, "outer"), (Some(100), false, "outer/inner"), (Some(25), true, "outer")];
    assert_eq!(all, expected.map(|(carveout, is_programmatic, path)| (carveout, is_programmatic, path.to_owned())));
    assert_eq!(verified(&kernels(capture(&["--nvtx-range=inner"], "attributes").0.trace())), ["3 preferring"]);
}

#[test]
fn a_kernel_runs_in_the_context_of_its_stream() {
    let kernels = kernels(capture(&[], "other-context").0.trace());
    assert_eq!(verified(&kernels), ["1 here", "2 there"]);
    assert_ne!(kernels[0].launch.context, kernels[1].launch.context);
}

#[test]
fn a_kernel_that_is_not_selected_runs_no_probes_that_it_shares() {
    let kernels = kernels(capture(&["--kernel-name", "wanted"], "shared-callee").0.trace());
    // Four warps run four instructions, and one calls a function of one.
    let sizes = kernels.iter().map(|it| (it.launch.id, it.code.instructions.len(), it.blocks.warp_instructions()));
    assert_eq!(sizes.collect::<Vec<_>>(), [(1, 5, 17), (3, 5, 17), (6, 5, 17)]);
}

#[test]
fn a_graphs_kernels_are_told_apart_though_they_run_at_once() {
    let (all, _) = capture(&[], "graph");
    let expected = ["1 beside", "2 left", "3 right", "4 left", "5 left", "6 left", "7 right", "8 left", "9 left"];
    assert_eq!(verified(&kernels(all.trace())), expected);
    assert!(kernels(all.trace()).iter().all(|kernel| kernel.launch.caveats().all(|text| !text.contains("graph"))));
    assert!(!all.trace().any(|command| matches!(command, Ok(Command::Memset { .. }))), "a captured call does not run");

    let (some, _) = capture(&["--kernels", "3,6"], "graph");
    assert_eq!(verified(&kernels(some.trace())), ["3 right", "6 left"]);
}

#[test]
fn the_edges_of_a_graph_become_streams_and_events() {
    let (capture, _) = capture(&[], "diamond");
    assert_eq!(verified(&kernels(capture.trace())), ["1 left", "2 right", "3 swapped", "4 right"]);
    let describe = |command| match command {
        Command::Launch(Kernel { launch, code, .. }) => {
            Some(format!("{} {}/{} in {}", code.name, launch.grid.x, launch.blocks_per_cluster(), launch.stream.0))
        }
        Command::Memset { bytes, stream, .. } => Some(format!("set {bytes} in {}", stream.0)),
        Command::Copy { kind, bytes, stream, .. } => Some(format!("{kind:?} {bytes} in {}", stream.0)),
        Command::RecordEvent { event, stream } => Some(format!("record {} in {}", event.0, stream.0)),
        Command::WaitEvent { event, stream } => Some(format!("await {} in {}", event.0, stream.0)),
        _ => None,
    };
    let launch = |left: &str| {
        format!(
            "record 2 in 1, {left}/2 in 1, await 2 in 2, right 2/1 in 2, record 3 in 2, await 3 in 1, \
             DeviceToHost 32 in 1, record 1 in 1"
        )
    };
    let commands: Vec<_> = capture.trace().map(Result::unwrap).filter_map(describe).collect();
    assert_eq!(commands.join(", "), format!("set 64 in 1, {}, {}", launch("left 2"), launch("swapped 4")));
}

#[test]
fn the_kernels_under_a_condition_are_recorded_with_a_caveat() {
    let (capture, messages) = capture(&[], "conditional");
    let kernels = kernels(capture.trace());
    assert_eq!(verified(&kernels), ["1 first", "2 second", "3 third"]);
    assert!(kernels.iter().all(|kernel| kernel.launch.caveats().any(|text| text.contains("in its graph"))));
    assert!(messages.contains("warning: a graph's conditions"), "{messages}");
}

#[test]
fn copies_memsets_and_events_keep_their_order_and_streams() {
    let (capture, messages) = capture(&[], "commands");
    let (buffer, event, [legacy, stream, per_thread]) = (DEVICE_MEMORY, EventId(1), [0, 1, 2].map(StreamId));
    let pinned = Command::SOME_PINNED_ADDRESS;
    let expected = [
        Command::CreateStream { stream, non_blocking: true },
        Command::Allocate { address: buffer, bytes: 4096 },
        Command::Copy { kind: CopyKind::HostToDevice, destination: buffer, source: 0, bytes: 64, stream: legacy },
        Command::SynchronizeStream(legacy),
        Command::Memset { destination: buffer, bytes: 32, stream },
        Command::RecordEvent { event, stream },
        Command::WaitEvent { event, stream: per_thread },
        Command::Copy { kind: CopyKind::DeviceToHost, destination: 0, source: buffer, bytes: 16, stream },
        Command::SynchronizeStream(stream),
        Command::Memset { destination: buffer, bytes: 60, stream },
        // The two queries that succeed.
        Command::SynchronizeStream(stream),
        Command::SynchronizeEvent(event),
        Command::SynchronizeEvent(event),
        Command::AllocateHost { address: PINNED_MEMORY, bytes: 256 },
        Command::Copy { kind: CopyKind::DeviceToHost, destination: pinned, source: buffer, bytes: 256, stream },
        Command::SetPersistingL2 { bytes: 1024 },
        Command::ResetPersistingL2,
        Command::SynchronizeDevice,
        Command::Free { address: buffer },
        Command::SynchronizeDevice,
    ];
    let recorded: Vec<_> = capture.trace().map(Result::unwrap).collect();
    assert_eq!(format!("{recorded:#?}"), format!("{expected:#?}"));
    for call in ["cuMemcpyAtoH_v2", "cuCtxWaitEvent", "cuStreamWaitValue32_v2"] {
        assert!(messages.contains(&format!("warning: calls of {call} are not in the trace")), "{messages}");
    }
    assert!(messages.contains("which SMs a green context has"), "{messages}");
    assert!(messages.contains("warning: the program launched no kernel"), "{messages}");
}

#[test]
fn threads_contexts_and_child_processes_share_one_trace() {
    let mut capture = Capture::new(&[]);
    let launcher = r#"unset LD_PRELOAD; "$0" threads & "$0" threads; wait; exit 3"#;
    capture.command.args(["sh", "-c", launcher]).arg(mock_program());
    let (output, messages) = capture.run();
    assert_eq!(output.status.code(), Some(3), "{messages}");
    let kernels = kernels(capture.trace());
    assert_eq!(verified(&kernels), (1..=40).map(|id| format!("{id} worker")).collect::<Vec<_>>());
    let distinct = |key: fn(&Kernel) -> u64| kernels.iter().map(key).collect::<BTreeSet<_>>().len();
    assert_eq!((distinct(|kernel| kernel.launch.context.into()), distinct(|kernel| kernel.launch.stream.0)), (4, 8));
}

#[test]
fn selection_applies_to_a_function_that_is_already_instrumented() {
    let selected = |options| verified(&kernels(capture(options, "region").0.trace()));
    assert_eq!(selected(&["--profiler-region"]), ["2 _Z4stepv", "3 other"]);
    assert_eq!(selected(&["--kernels", "1-3", "--kernel-name", r"^step\("]), ["1 _Z4stepv", "2 _Z4stepv"]);
}

#[test]
fn a_listing_names_each_launch_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let output =
        trace_with(&MOCK).current_dir(&folder).args(["--list", "--"]).arg(mock_program()).arg("region").output();
    let messages = String::from_utf8(output.unwrap().stderr).unwrap();
    let lines: Vec<_> = messages.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(lines[0].starts_with("using the GPU back end: Mock GPU (sm_90)"), "{messages}");
    assert_eq!(lines[4..], ["3 0 (2,1,1) (48,1,1) 24 1040 other", "4 0 (2000,1,1) (48,1,1) 24 1040 step()"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_launch_that_fails_is_left_out_with_its_cause() {
    let (capture, messages) = capture(&[], "failures");
    assert_eq!(verified(&kernels(capture.trace())), ["2 first"]);
    assert!(messages.contains("launch 1 (too_wide) is not in the trace"), "{messages}");
    assert!(messages.contains("launch 3 (doomed) is not in the trace: error 700"), "{messages}");
    assert!(messages.contains("recorded 1 of 3 kernels") && !capture.trace().is_complete(), "{messages}");
}

#[test]
fn a_program_that_is_killed_keeps_its_finished_kernels() {
    let mut capture = Capture::new(&[]);
    capture.command.arg(mock_program()).arg("crash");
    let (output, messages) = capture.run();
    assert_eq!(output.status.code(), Some(128 + 9), "{messages}");
    assert!(!capture.trace().is_complete());
    assert_eq!(verified(&kernels(capture.trace())), ["1 first"]);
}

#[test]
fn a_trace_that_is_killed_takes_its_program_along_and_keeps_the_finished_kernels() {
    let mut capture = Capture::new(&[]);
    capture.command.env("TMPDIR", capture.folder.path()).arg(mock_program()).arg("orphan");
    let (output, messages) = capture.run();
    assert_eq!((output.status.code(), &*output.stdout), (None, &b""[..]), "{messages}");
    assert!(!capture.trace().is_complete());
    assert_eq!(verified(&kernels(capture.trace())), ["1 first"]);
}

#[test]
fn a_signal_ends_the_program_in_the_middle_of_a_kernel() {
    let mut capture = Capture::new(&[]);
    let trace =
        Background::start(capture.command.env("TMPDIR", capture.folder.path()).arg(mock_program()).arg("stuck"));
    send(Signal::TERM, trace.id());
    let (status, messages) = trace.finish();
    assert_eq!((status.signal(), fs::read_dir(&capture.folder).unwrap().count()), (Some(15), 1), "{messages}");
    assert!(!capture.trace().is_complete());
    assert_eq!(verified(&kernels(capture.trace())), ["1 first"]);
}

#[test]
fn a_file_that_cannot_grow_ends_the_capture() {
    let capture = Capture::new(&[]);
    let mut limited = after("ulimit -f 1", &capture.command);
    let output = limited.arg(mock_program()).arg("long").output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{messages}");
    assert!(messages.contains("File too large"), "{messages}");
}

#[test]
fn what_is_missing_is_named_before_the_program_starts() {
    let cases = [
        ("MOCK_DRIVER", "empty", "it finds no GPU"),
        ("MOCK_DRIVER", "old", "no GPU of sm_70 or newer"),
        ("MOCK_DRIVER", "hang", "does not work on Mock GPU (sm_90)"),
        ("MOCK_DRIVER", "untagged", "0 of 2 launches were recorded"),
        ("MOCK_DRIVER", "misplaced", "with the wrong lanes or addresses"),
        ("NVBIT_DIR", "", "NVBit was not given"),
        ("NVBIT_DIR", ".", "has no core/nvbit.h"),
    ];
    for (variable, value, cause) in cases {
        let mut capture = Capture::new(&[]);
        capture.command.env(variable, value).args(["echo", "started"]);
        let (output, messages) = capture.run();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{messages}");
        assert!(messages.contains(cause), "{messages}");

        let doctor = trace_with(&MOCK).env(variable, value).arg("doctor").output().unwrap();
        let report = String::from_utf8(doctor.stdout).unwrap();
        assert!(
            ["CPU back end: ready", "GPU back end: not ready", cause].iter().all(|part| report.contains(part)),
            "{report}"
        );
    }
}

/// The tool as `toolkit` builds it, once its probes have been seen to keep within NVBit's 24 registers.
fn tool_within_the_register_limit(toolkit: Toolkit) -> Vec<u8> {
    let path = format!("{}/bin:{}/bin:/usr/bin:/bin", toolkit.root().display(), Toolkit::Cuda13.root().display());
    let report = String::from_utf8(trace_with(&MOCK).env("PATH", path).arg("doctor").output().unwrap().stdout).unwrap();
    assert!(report.contains("GPU back end: ready"), "{report}");
    let tool = fs::read(report.lines().find_map(|line| line.split_once("built as ")).unwrap().1).unwrap();
    let probes = cubins(&tool).find(|cubin| cubin.symbols.iter().any(|symbol| symbol.name == "record_site")).unwrap();
    // The attribute with the registers of a function is its kind, its size, a symbol and the count.
    let attributes = probes.contents(probes.section(".nv.info").unwrap()).windows(12).step_by(4);
    let counts: Vec<_> = attributes.filter(|bytes| bytes.starts_with(&[4, 0x2f, 8, 0])).map(|bytes| bytes[8]).collect();
    assert!(counts.len() >= 2 && counts.iter().all(|&count| count <= 24), "{counts:?}");
    tool
}

#[test]
fn the_tool_has_small_probes_and_needs_no_shared_libstdcxx() {
    let tool = tool_within_the_register_limit(Toolkit::Cuda13);
    let needs = |library: &str| tool.windows(library.len()).any(|name| name == library.as_bytes());
    assert!(needs("libcuda.so.1\0") && !needs("libstdc++.so.6\0"));
}

#[test]
#[ignore = "needs CUDA 12.2, which .ci/cuda12.sh installs"]
fn the_probes_of_cuda_12_are_small_too() {
    tool_within_the_register_limit(Toolkit::Cuda12);
}

#[test]
fn a_launcher_that_drops_the_tool_is_pointed_out() {
    let mut capture = Capture::new(&[]);
    capture.command.args(["env", "-u", "CUDA_INJECTION64_PATH"]).arg(mock_program()).arg("region");
    let (_, messages) = capture.run();
    assert!(messages.contains("warning: no process loaded the tool"), "{messages}");
}
