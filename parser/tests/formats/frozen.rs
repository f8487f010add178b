//! The files `data/version-N.wtrace` are never written again. Every later reader must find in each what `write_sample`
//! put there.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use warpline_parser::{
    AccessProperty, AccessWindow, Addresses, Batch, Code, Command, ConstantOperand, Control, CopyKind, Detail, Dim3,
    EventId, Instruction, Launch, Mask, Parent, Register, Result, Run, SourceLine, StreamId, Touched, Trace, Writer,
};

use crate::support::{Contents, data, read};

fn code(instructions: u32) -> Arc<Code> {
    let instruction = |index: u32| {
        let (opcode, address_operands) =
            [("IMAD", 0), ("LDG.E", 1), ("LDG.E.U8", 1), ("LDGSTS.E.128", 2)][index as usize % 4];
        let mut instruction = Instruction::new(index % 6 * 16, opcode);
        (instruction.function, instruction.address_operands) = (index / 6, address_operands);
        instruction.guard = Some(Register::Predicate(index as u8 % 8)).filter(|_| index > 2);
        instruction.destinations = vec![Register::General(255 - index as u8), Register::UniformPredicate(1)];
        instruction.sources = vec![Register::General(index as u8), Register::Uniform(4)];
        instruction.immediates = vec![-1, 1 << 40];
        instruction.constant = Some(ConstantOperand { bank: 3, offset: 0x210 + index });
        instruction.control = Some(Control::decode(u128::from(0x2f_a5c3 * (index + 1)) << 105));
        instruction.text = Some(format!("{opcode} R{index}"));
        instruction.line = Some(SourceLine { file: Some(0), line: 40 - index });
        instruction
    };
    let mut code = Code::new("_Z6samplePf", 90, (0..instructions).map(instruction).collect());
    code.files.push("sample.cu".into());
    Arc::new(code)
}

/// A launch whose masks and addresses need every kind of prediction.
fn write_kernel(writer: &mut Writer, launch: &Launch, code: &Arc<Code>) -> Result<()> {
    const MASKS: [u32; 9] = [!0, 0xff00, 0x0f00, 0xf000, 0, 0xf001, 0x8000_0001, 0x4000, 0xf001];
    let mut kernel = writer.begin_kernel(launch, code)?;
    for (block, warp, round) in
        [0, 2].into_iter().flat_map(|block| (0..36).map(move |n| (block, n / 18, u64::from(n % 18))))
    {
        let mask = Mask(MASKS[(round as usize).saturating_sub(4) % MASKS.len()]);
        let of_lanes = |address: &dyn Fn(u64) -> u64| mask.lanes().map(|lane| address(lane as u64)).collect::<Vec<_>>();
        let index = |lane: u64| (lane * lane + round / 2) * 7919 % 1000;
        let operands = [
            of_lanes(&|lane| 0x7f00_0000_0000 + 4 * index(lane)),
            of_lanes(&|lane| 0x7f00_1000_0000 + index(lane)),
            (0..mask.count() as u64).map(|rank| 0x400 + 16 * rank).collect(),
            of_lanes(&|lane| 0x7f00_2000_0000 + (block * 64 + u64::from(warp) * 32 + lane) * 16 + round * 4096),
        ];
        let mut scratch = [[0; 31]; 4];
        let encoded = operands.iter().zip(&mut scratch).map(|(lanes, scratch)| Addresses::encode(lanes, scratch));
        let addresses: Vec<_> = encoded.filter(|_| !mask.is_empty()).collect();
        let first = if round % 5 == 4 { code.instructions.len() as u32 - 4 } else { 0 };
        kernel.push(block, warp, Run { first, length: 4, mask }, &addresses)?;
    }
    kernel.finish()
}

/// Writes all that this `version` of the format can hold.
fn write_sample(path: &Path, version: u32) -> Result<()> {
    let (mut writer, stream, event) = (Writer::create(path)?, StreamId(5), EventId(6));
    if version >= 2 {
        writer.set_device("h200");
        writer.set_exit_status(ExitStatus::from_raw(3 << 8));
        writer.mark_incomplete();
    }
    let copy = |kind| Command::Copy { kind, destination: 1, source: 2, bytes: 3, stream };
    let commands = [
        Command::Allocate { address: 0x7f00_0000_0000, bytes: 1 << 30 },
        Command::CreateStream { stream, non_blocking: true },
        copy(CopyKind::HostToDevice),
        copy(CopyKind::DeviceToHost),
        copy(CopyKind::DeviceToDevice),
        Command::Memset { destination: 7, bytes: 8, stream },
        Command::RecordEvent { event, stream },
        Command::WaitEvent { event, stream },
        Command::SynchronizeEvent(event),
        Command::SynchronizeStream(stream),
        Command::SynchronizeDevice,
        Command::Free { address: 9 },
    ];
    commands.iter().try_for_each(|command| writer.command(command))?;
    Trace::open(data("hopper.traceg"))?.try_for_each(|command| writer.command(&command?))?;

    let mut launch = Launch::new(2, Dim3::new(2, 2, 1), Dim3::new(16, 2, 2));
    (launch.context, launch.stream, launch.cluster) = (1, stream, Some(Dim3::new(2, 1, 1)));
    (launch.registers, launch.shared_bytes, launch.carveout_percent, launch.parameter_bytes) = (40, 512, Some(25), 24);
    (launch.shared_base, launch.local_base) = (0x7f80 << 32, 0x7f70 << 32);
    write_kernel(&mut writer, &launch, &code(8))?;
    (launch.id, launch.parent) = (3, Some(Parent { launch: 2, block: 2, warp: 1, instructions: 4 }));
    if version >= 2 {
        launch.add_caveat(Launch::PARTIAL, "a stored caveat");
    }
    write_kernel(&mut writer, &launch, &code(12))?;
    writer.warn("a stored warning")?;
    writer.finish()
}

/// The stored sample of a version, which must hold the same as one that is written today.
fn sample(version: u32) -> Contents {
    let scratch = tempfile::tempdir().unwrap();
    let fresh = scratch.path().join("fresh.wtrace");
    write_sample(&fresh, version).unwrap();
    let stored = read(&data(&format!("version-{version}.wtrace"))).unwrap();
    let mut fresh = read(&fresh).unwrap();
    // The first launch was imported, and a file keeps the words that its caveat had at the time.
    let (imported, today) = (&stored.kernels[0].launch, &mut fresh.kernels[0].launch);
    assert_eq!((imported.block, imported.registers), (today.block, today.registers));
    assert!(matches!(imported.caveats().collect::<Vec<_>>()[..], [only] if only.contains("spin loops")));
    today.clone_from(imported);
    assert_eq!((&stored.kernels, &stored.host), (&fresh.kernels, &fresh.host));
    assert_eq!((stored.host.len(), stored.steps().count()), (12, 586));
    assert_eq!(stored.kernels[2].code, *code(12));
    assert_eq!(stored.kernels[2].blocks[1].1[1][3].addresses[1][31], 0x7f00_2000_0bf0);
    stored
}

#[test]
fn format_version_1_still_reads() {
    let stored = sample(1);
    assert_eq!((stored.device, stored.exit_status, stored.is_complete), (None, None, true));
    assert_eq!(stored.warnings.len(), 3);
}

#[test]
fn format_version_2_still_reads() {
    let stored = sample(2);
    assert_eq!((stored.device.as_deref(), stored.exit_status.unwrap().code()), (Some("h200"), Some(3)));
    assert!(!stored.is_complete && stored.kernels[2].launch.caveats().any(|caveat| caveat == "a stored caveat"));
    assert!(stored.warnings.iter().any(|warning| warning.contains("exit status 3")), "{:?}", stored.warnings);
}

/// Writes what only the timing needs: waits, hints, priorities, pinned memory and skipped launches.
fn write_timing_sample(path: &Path) -> Result<()> {
    let mut writer = Writer::create(path)?;
    let touched = [Touched { address: 0x7f00_0000_0000, bytes: 96, written: true }];
    let commands = [
        Command::AllocateHost { address: 0x7e00_0000_0000, bytes: 4096 },
        Command::SetPersistingL2 { bytes: 1 << 20 },
        Command::ResetPersistingL2,
        Command::Skipped { stream: StreamId(5), touched: Some(touched.into()) },
        Command::Skipped { stream: StreamId(5), touched: None },
    ];
    commands.iter().try_for_each(|command| writer.command(command))?;
    let mut launch = Launch::new(1, Dim3::new(1, 1, 1), Dim3::new(32, 1, 1));
    let (hit, miss) = (AccessProperty::Persisting, AccessProperty::Streaming);
    launch.access_window = Some(AccessWindow { address: 1 << 40, bytes: 512, hit_ratio_ppm: 250_000, hit, miss });
    (launch.priority, launch.is_tail, launch.records_waits, launch.is_programmatic) = (-3, true, true, true);
    let (mut kernel, mut batch) = (writer.begin_kernel(&launch, &code(2))?, Batch::default());
    batch.push_run(Run { first: 0, length: 2, mask: Mask(0b110) });
    batch.push_addresses(Addresses::Strided { base: 1 << 40, stride: 4 });
    batch.push_detail(timing_detail());
    kernel.push_batch(0, 0, &batch)?;
    kernel.finish()?;
    writer.finish()
}

fn timing_detail() -> Detail {
    let mut detail = Detail::default();
    (detail.waits, detail.signals, detail.cache_policy) = (vec![(1, 7), (2, 70_000)], Mask(0b100), 0x14f0_0000);
    (detail.pause_nanoseconds, detail.pause_cycles) = (256, 1 << 33);
    let transfers = detail.transfers.insert(Default::default());
    (transfers.bytes_each, transfers.addresses, transfers.repeats) = (128, vec![1 << 41], vec![(64, 8192), (2, -16)]);
    detail
}

#[test]
fn the_records_for_timing_in_format_version_2_still_read() {
    let scratch = tempfile::tempdir().unwrap();
    let fresh = scratch.path().join("fresh.wtrace");
    write_timing_sample(&fresh).unwrap();
    let [stored, fresh] = [data("version-2-timing.wtrace"), fresh].map(|path| read(&path).unwrap());
    assert_eq!((&stored.kernels, &stored.host), (&fresh.kernels, &fresh.host));
    assert_eq!((stored.host.len(), stored.kernels[0].launch.priority), (5, -3));
    assert_eq!(stored.steps().last().unwrap().detail, Some(timing_detail()));
}

#[test]
fn the_origin_and_the_sample_of_a_launch_in_format_version_2_still_read() {
    let stored = read(&data("version-2-origin.wtrace")).unwrap();
    let launch = &stored.kernels[0].launch;
    assert_eq!((launch.is_substitute, launch.sampled_from), (true, Some(70_000)));
    let ranges: Vec<_> = launch.ranges.iter().map(|range| (range.name.as_str(), range.instance)).collect();
    assert_eq!(ranges, [("model", 1), ("h.0", 300)]);
}

#[test]
fn inlined_calls_in_format_version_2_still_read() {
    let mut code = Arc::unwrap_or_clone(code(8));
    code.files.push("atomics.h".into());
    let at = |file, line| SourceLine { file: Some(file), line };
    for (index, calls) in [(1, &[at(1, 300), at(0, 7)][..]), (2, &[at(1, 300), at(0, 7)]), (5, &[at(0, 9)])] {
        code.instructions[index].inlined_at = calls.into();
    }
    let scratch = tempfile::tempdir().unwrap();
    let (fresh, code) = (scratch.path().join("fresh.wtrace"), Arc::new(code));
    let mut writer = Writer::create(&fresh).unwrap();
    write_kernel(&mut writer, &Launch::new(1, Dim3::new(2, 2, 1), Dim3::new(16, 2, 2)), &code).unwrap();
    writer.finish().unwrap();
    for path in [fresh, data("version-2-inlining.wtrace")] {
        assert_eq!(read(&path).unwrap().kernels[0].code, *code);
    }
}

/// A reader of version 1 would drop the device and the exit status, so it must find another number in the header.
#[test]
fn a_version_that_is_newer_than_the_reader_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("run.wtrace");
    write_sample(&path, 2).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    assert_eq!(bytes[8..12], 2u32.to_le_bytes());
    bytes[8] += 1;
    std::fs::write(&path, bytes).unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("needs a newer Warpline"));
}
