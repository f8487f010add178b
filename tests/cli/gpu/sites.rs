//! Site selection. The mock GPU executes what the CPU back end recorded for a program, but only the probes that
//! `trace` inserted report anything. Their records must expand to the whole trace.

use std::path::Path;

use warpline_parser::{Code, Detail, Dim3, Instruction, Kernel, Launch, Mask, Run, Trace};

use super::kernels;
use super::script::{Piece, Script, pieces};
use crate::support::cpu::{self, HOPPER_WORKLOADS, WORKLOADS, check};
use crate::support::cuda::{Toolkit, workload};
use crate::support::replay::Folder;
use crate::support::warps::warps;

/// A program as the CPU back end records it, and as the GPU back end records the mock's run of that.
struct Both {
    on_cpu: cpu::Capture,
    on_gpu: Script,
    messages: String,
}

impl Both {
    fn new(program: &Path, arguments: &[&str]) -> Self {
        let (on_cpu, mut on_gpu) = (cpu::Capture::new(&mut Toolkit::Cuda13.trace(), program, arguments), Script::new());
        assert_eq!(on_cpu.status, Some(0), "{}", on_cpu.stderr);
        let full = kernels(Trace::open(on_cpu.path()).unwrap());
        full.iter().for_each(|kernel| on_gpu.kernel(kernel, program));
        let messages = on_gpu.run();
        Self { on_cpu, on_gpu, messages }
    }

    fn the_same(program: &Path) -> Self {
        let both = Self::new(program, &[]);
        let (full, expanded) =
            (kernels(Trace::open(both.on_cpu.path()).unwrap()), kernels(both.on_gpu.capture.trace()));
        assert_eq!(full.len(), expanded.len(), "{}: {}", program.display(), both.messages);
        full.iter().zip(&expanded).for_each(|(full, expanded)| assert_same(full, expanded));
        both
    }

    /// The model's cycles for the first kernel of the GPU back end, over those for that of the CPU back end.
    fn ratio_of_cycles(&self) -> f64 {
        // A script has no copies, which would leave L2 warm.
        let cycles = |path: &Path| {
            let results = Folder::empty().json(&format!("{} --cold", path.display()));
            results["kernels"][0]["cycles"].as_f64().unwrap()
        };
        cycles(&self.on_gpu.capture.path()) / cycles(&self.on_cpu.path())
    }
}

/// Leaves in a piece's detail only what both back ends record alike.
fn comparable(mut piece: Piece, code: &Code, uses_tma: bool) -> Piece {
    let (opcode, detail) =
        (&code.instructions[piece.run.first as usize].opcode, piece.detail.take().unwrap_or_default());
    let mut kept = Detail::default();
    if !(opcode.contains("PHASECHK") || uses_tma && opcode.starts_with("SYNCS.ARRIVE")) {
        let of_lanes = |values: &Vec<u64>| piece.run.mask.lanes().map(|lane| values[lane % values.len()]).collect();
        kept.values = detail.values.iter().map(of_lanes).collect();
    }
    kept.cache_policy = if detail.transfers.is_some() { 0 } else { detail.cache_policy };
    piece.detail = (kept != Detail::default()).then(|| Box::new(kept));
    piece
}

fn assert_same(full: &Kernel, expanded: &Kernel) {
    let name = &full.code.name;
    let essence = |at: &Instruction| (at.pc, at.function, at.text.clone(), at.control.filter(|_| at.function == 0));
    let [ours, theirs] =
        [full, expanded].map(|kernel| kernel.code.instructions.iter().map(essence).collect::<Vec<_>>());
    assert_eq!((ours, full.blocks.count()), (theirs, expanded.blocks.count()), "{name}");
    let uses_tma =
        full.code.instructions.iter().any(|at| ["UTMALDG", "UBLKCP"].iter().any(|it| at.opcode.contains(it)));
    for n in 0..full.blocks.count() {
        let [ours, theirs] = [full, expanded].map(|kernel| {
            let warps = kernel.blocks.open(n).unwrap().warps.into_iter();
            warps.map(|mut warp| {
                // A detail that is not compared must not cut a piece.
                let mut joined: Vec<Piece> = Vec::new();
                for piece in
                    pieces(&mut *warp, &kernel.code).into_iter().map(|it| comparable(it, &kernel.code, uses_tma))
                {
                    match joined.last_mut() {
                        Some(Piece { run, .. })
                            if (run.first + run.length, run.mask) == (piece.run.first, piece.run.mask)
                                && piece.operands.is_empty()
                                && piece.detail.is_none() =>
                        {
                            run.length += piece.run.length;
                        }
                        _ => joined.push(piece),
                    }
                }
                joined
            })
        });
        for (warp, (ours, theirs)) in ours.zip(theirs).enumerate() {
            let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
            assert!(ours == theirs, "{name}, launch {}, block {n}, warp {warp}: {difference:x?}", full.launch.id);
        }
    }
}

#[test]
fn the_chosen_sites_expand_to_the_full_trace_of_every_workload() {
    for name in WORKLOADS.into_iter().chain(HOPPER_WORKLOADS) {
        let both = Both::the_same(&workload(Toolkit::Cuda13, name, &[90]));
        let expected: &[&str] = match name {
            "device_malloc" => &["malloc and free is in the driver"],
            "child_launch" => &["kernels that the device launches"],
            "scatter_alloc" => &["its waits were inferred"],
            "attention" | "fp8_gemm" | "hopper_gemm" | "tma_copy" => &["uses TMA"],
            _ => &[],
        };
        let warnings = both.messages.lines().filter(|line| line.contains("warning") && !line.contains("control bits"));
        let warnings: Vec<_> = warnings.collect();
        let is_expected = warnings.len() == expected.len() && warnings.iter().zip(expected).all(|(a, b)| a.contains(b));
        assert!(is_expected, "{name}: {warnings:?}");
        if name == "cluster_reduce" {
            assert!((0.95..1.05).contains(&both.ratio_of_cycles()), "{}", both.ratio_of_cycles());
        } else if name == "tma_copy" {
            // Its mbarriers must not wait for the bytes of transfers that the trace lacks.
            assert!(both.ratio_of_cycles() < 1.0, "{}", both.ratio_of_cycles());
        }
    }
}

#[test]
fn locks_and_flags_take_as_long_as_from_the_cpu_back_end() {
    let program = check(Toolkit::Cuda13, "waits", &[90]);
    for kernel in ["spin_lock", "lock_with_backoff", "ticket_lock", "flags"] {
        let both = Both::new(&program, &[kernel, "16", "32"]);
        assert!((0.9..1.1).contains(&both.ratio_of_cycles()), "{kernel}: {}", both.ratio_of_cycles());
        assert!(both.messages.contains("its waits were inferred"), "{}", both.messages);
    }
}

/// A kernel of one warp in each block, whose first lane executes the instructions at the given indices, block by block
/// in the order of `turns`. Every access is to one word. Gives the capture's messages, and the kernel.
fn scripted(architecture: u32, sass: &[&str], turns: &[(u64, &[i32])]) -> (String, Kernel) {
    let instructions = (0..).step_by(16).zip(sass).map(|(pc, text)| Instruction::parse(pc, text).unwrap());
    let (code, mut script) = (Code::new("k", architecture, instructions.collect()), Script::new());
    let blocks = turns.iter().map(|&(block, _)| block as u32 + 1).max().unwrap();
    script.begin_kernel(&Launch::new(1, Dim3::new(blocks, 1, 1), Dim3::new(1, 1, 1)), &code, Path::new(""));
    for &(block, indices) in turns {
        // A negative index stands for an instruction whose guard is false.
        for &index in indices {
            let run = Run { first: index.unsigned_abs(), length: 1, mask: Mask((index >= 0).into()) };
            let operands = vec![vec![1, 0, 0x400]; code.instructions[run.first as usize].address_operands.into()];
            script.piece([block, 0], &Piece { run, operands, detail: None }, Mask(1), &code);
        }
    }
    script.end_kernel();
    let messages = script.run();
    (messages, kernels(script.capture.trace()).remove(0))
}

/// The indices that each warp executed, in the notation of [`scripted`].
fn paths(kernel: &Kernel) -> Vec<Vec<i32>> {
    let signed = |index: u32, mask: Mask| if mask.is_empty() { -(index as i32) } else { index as i32 };
    warps(kernel).map(|(.., steps)| steps.iter().map(|step| signed(step.index, step.mask)).collect()).collect()
}

/// For each detail of a block: the writes that it waits for, whether it signals, and its pause.
fn details(kernel: &Kernel, block: u64) -> Vec<(u32, bool, u64)> {
    let pieces = pieces(&mut *kernel.blocks.open(block).unwrap().warps[0], &kernel.code);
    let brief = |it: Box<Detail>| (it.waits.first().map_or(0, |wait| wait.1), it.signals.0 == 1, it.pause_nanoseconds);
    pieces.into_iter().filter_map(|piece| piece.detail).map(brief).collect()
}

#[test]
fn failed_polls_are_dropped_and_the_last_one_waits_for_the_release() {
    let lock = [
        "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], R4, R5",
        "ISETP.NE.AND P0, PT, R0, RZ, PT",
        "@P0 NANOSLEEP 0x40",
        "@P0 BRA 0x0",
        "STG.E.STRONG.GPU [R2.64], RZ",
        "EXIT",
    ];
    let (fail, take): (&[i32], &[i32]) = (&[0, 1, 2, 3], &[0, 1, -2, -3]);
    let turns = [(1, take), (0, fail), (0, fail), (1, &[4, 5]), (0, fail), (0, take), (0, &[4, 5])];
    let (_, kernel) = scripted(90, &lock, &turns);
    assert_eq!(paths(&kernel), [[0, 1, -2, -3, 4, 5]; 2]);
    assert_eq!(details(&kernel, 1), [(0, true, 0), (0, true, 0)]);
    assert_eq!(details(&kernel, 0), [(2, true, 0x40), (0, true, 0)]);
    assert!(kernel.launch.records_waits);
}

#[test]
fn a_wait_for_an_mbarrier_that_timed_out_is_dropped_but_a_loop_that_counts_is_not() {
    let wait = ["SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ", "@!P0 BRA 0x0", "EXIT"];
    let (messages, kernel) = scripted(90, &wait, &[(0, &[0, 1, 0, 1, 0, -1, 2])]);
    assert_eq!(paths(&kernel), [[0, -1, 2]]);
    assert!(!messages.contains("inferred"), "{messages}");

    let count = [
        "LDG.E.STRONG.GPU R0, [R2.64]",
        "IADD3 R4, R4, 0x1, RZ",
        "ISETP.NE.AND P0, PT, R0, RZ, PT",
        "@P0 BRA 0x0",
        "EXIT",
    ];
    let rounds = [0, 1, 2, 3, 0, 1, 2, -3, 4];
    assert_eq!(paths(&scripted(90, &count, &[(0, &rounds)]).1), [rounds]);
}

#[test]
fn a_relative_call_gets_no_probe_on_ampere() {
    let exit_by_call =
        ["MOV R0, RZ", "ISETP.NE.AND P0, PT, R0, RZ, PT", "@!P0 CALL.REL.NOINC 0x40", "BRA 0x10", "EXIT"];
    let path = [0, 1, -2, 3, 1, 2, 4];
    let (messages, kernel) = scripted(86, &exit_by_call, &[(0, &path)]);
    assert_eq!((paths(&kernel), messages.contains("cannot watch")), (vec![path.to_vec()], false));

    let after_a_branch = ["MOV R0, RZ", "@P0 BRA 0x30", "CALL.REL.NOINC 0x30", "EXIT"];
    let (messages, kernel) = scripted(80, &after_a_branch, &[(0, &[0, -1, 2, 3])]);
    assert_eq!((paths(&kernel), messages.contains("cannot watch")), (vec![vec![0, -1, 3]], true));
    assert_eq!(paths(&scripted(90, &after_a_branch, &[(0, &[0, -1, 2, 3])]).1), [[0, -1, 2, 3]]);
}

#[test]
fn indexed_constants_and_cache_policies_are_those_of_the_cpu_back_end() {
    let both = Both::the_same(&Toolkit::Cuda13.compile("tests/cli/data/hints.cu", &[90], &[]));
    let kernel = kernels(both.on_gpu.capture.trace()).remove(0);
    let pieces = pieces(&mut *kernel.blocks.open(0).unwrap().warps[0], &kernel.code);
    let opcode = |piece: &&Piece| &kernel.code.instructions[piece.run.first as usize].opcode;
    let offsets =
        pieces.iter().find(|piece| opcode(piece) == "LDC" && !piece.operands.is_empty()).unwrap().addresses(0);
    assert_eq!(offsets[..6], [0, 4, 8, 12, 16, 0]);
    let with_policy: Vec<_> = pieces.iter().filter(|piece| piece.detail.is_some()).map(|it| opcode(&it)).collect();
    assert_eq!(with_policy, ["STG.E"]);
}
