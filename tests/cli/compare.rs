//! `trace compare`.

use std::path::Path;

use warpline_parser::{Addresses, Code, Command, Dim3, Instruction, Launch, Mask, Run, Writer};

use crate::support::commands::trace;

/// One warp loads from `offset` in an allocation at `base`, and then adds `additions` times.
fn write(path: &Path, base: u64, offset: u64, additions: usize) {
    let sass = ["LDG.E R0, [R2.64]", "FADD R0, R0, R0", "EXIT"];
    let instructions = (0..).step_by(16).zip(sass).map(|(pc, text)| Instruction::parse(pc, text).unwrap());
    let (code, mut writer) = (Code::new("k", 90, instructions.collect()).into(), Writer::create(path).unwrap());
    writer.command(&Command::Allocate { address: base, bytes: 4096 }).unwrap();
    let mut kernel = writer.begin_kernel(&Launch::new(1, Dim3::new(1, 1, 1), Dim3::new(32, 1, 1)), &code).unwrap();
    let run = |first| Run { first, length: 1, mask: Mask::FULL };
    kernel.push(0, 0, run(0), &[Addresses::Strided { base: base + offset, stride: 4 }]).unwrap();
    [vec![1; additions], vec![2]].concat().into_iter().for_each(|index| kernel.push(0, 0, run(index), &[]).unwrap());
    kernel.finish().unwrap();
    writer.finish().unwrap();
}

#[test]
fn traces_agree_if_only_their_allocations_lie_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first.wtrace", "second.wtrace"].map(|name| folder.path().join(name));
    write(&first, 0x10000, 0, 1);
    let cases = [
        (0, 1, 0, "the traces agree on 1 kernel\n", 0),
        (128, 1, 1, "warp 0 executes PC 0x0000 with other lanes or addresses\n", 1),
        (0, 2, 1, "warp 0 executes PC 0x0010 1 time in the first trace and 2 in the second\n", 0),
    ];
    for (offset, additions, status, verdict, status_of_accesses) in cases {
        write(&second, 0x70000, offset, additions);
        let printed = trace(&[&"compare", &first, &second]).expect(status, "").stdout;
        assert!(printed.ends_with(verdict), "{printed}");
        trace(&[&"compare", &"--accesses", &first, &second]).expect(status_of_accesses, "");
    }
}
