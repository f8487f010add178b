//! L2: persisting windows, what skipped launches leave in it, its clock, and atomics on one address.

use warpline_parser::{AccessProperty, AccessWindow, Command, Kernel, StreamId, Touched};
use warpline_sim_core::{Counter, Gpu, KernelResult, Observer, Simulator};

use crate::build::*;

/// What `stream(TABLE_BLOCKS)` reads: an eighth of L2.
const TABLE_BLOCKS: u64 = 4;
const TABLE_BYTES: u64 = 64 << 10;

fn small_l2() -> Simulator {
    Simulator::new(gpu(&[("sm.count", "8"), ("l2.size_kib", "512"), ("l2.slices", "8"), ("dram.channels", "8")]))
}

fn with_window(mut kernel: Kernel, bytes: u64, hit_ratio_ppm: u32, hit: AccessProperty) -> Command {
    let miss = AccessProperty::Streaming;
    kernel.launch.access_window = Some(AccessWindow { address: DATA, bytes, hit_ratio_ppm, hit, miss });
    Command::Launch(kernel)
}

fn persist_table(hit_ratio_ppm: u32) -> Command {
    with_window(stream(TABLE_BLOCKS), TABLE_BYTES, hit_ratio_ppm, AccessProperty::Persisting)
}

fn set_aside(bytes: u64) -> Command {
    Command::SetPersistingL2 { bytes }
}

/// Writes twice the size of L2, beyond the table.
fn overwrite() -> Kernel {
    let address = |block, warp, n| DATA + TABLE_BYTES + ((block * 4 + warp) * 8 + n) * 512;
    kernel(64, 4, |block, warp| times(8, |n| op("STG.E.128", &[], &[2, 4]).at(address(block, warp, n), 16)))
}

/// The share of the table that comes from DRAM after `commands`, in tenths. The launch's own reads round away.
fn tenths_lost(commands: &[Command]) -> u64 {
    let results = replay_all(&small_l2(), commands.iter().cloned().chain([Command::Launch(stream(TABLE_BLOCKS))]));
    results.last().unwrap().counters[Counter::DramReadSectors] * 32 * 10 / TABLE_BYTES
}

#[test]
fn a_persisting_table_survives_as_far_as_the_set_aside_and_the_hit_ratio_allow() {
    let lost = |bytes, ppm| tenths_lost(&[set_aside(bytes), persist_table(ppm), Command::Launch(overwrite())]);
    assert_eq!([lost(2 * TABLE_BYTES, 1_000_000), lost(0, 1_000_000)], [0, 10]);
    assert_eq!([lost(TABLE_BYTES / 2, 1_000_000), lost(2 * TABLE_BYTES, 500_000)], [5, 5]);
}

#[test]
fn lines_persist_through_a_memset_until_they_are_reset() {
    let memset = Command::Memset { destination: 2 * DATA, bytes: 1 << 30, stream: StreamId(0) };
    let lost = |between| tenths_lost(&[set_aside(u64::MAX), persist_table(1_000_000), between, memset.clone()]);
    let normal = with_window(stream(TABLE_BLOCKS), TABLE_BYTES, 1_000_000, AccessProperty::Normal);
    assert_eq!([Command::Launch(stream(TABLE_BLOCKS)), Command::ResetPersistingL2, normal].map(lost), [0, 10, 10]);
}

#[test]
fn streaming_data_evicts_itself_and_spares_the_rest() {
    let (table, streaming) =
        (Command::Launch(stream(TABLE_BLOCKS)), with_window(overwrite(), u64::MAX, 0, AccessProperty::Normal));
    assert_eq!([streaming, Command::Launch(overwrite())].map(|other| tenths_lost(&[table.clone(), other])), [0, 10]);
}

fn skipped(touched: Option<&[Touched]>) -> Command {
    Command::Skipped { stream: StreamId(0), touched: touched.map(Into::into) }
}

#[test]
fn skipped_launches_warm_l2_in_no_time_unless_the_replay_is_cold() {
    let (table, touched) =
        (Command::Launch(stream(TABLE_BLOCKS)), Touched { address: DATA, bytes: TABLE_BYTES, written: false });
    let picked = [skipped(Some(&[touched])), table.clone()];
    let whole = replay_all(&small_l2(), [table.clone(), table]);
    let warm = replay_all(&small_l2(), picked.clone()).remove(0);
    assert!(warm.start_cycle == 0 && warm.caveats.is_empty());
    assert!(
        warm.cycles.abs_diff(whole[1].cycles) < whole[1].cycles / 20,
        "{} against {}",
        warm.cycles,
        whole[1].cycles
    );
    assert_eq!(replay_all(&small_l2().cold(true), picked)[0].counters, whole[0].counters);
    let everything = Touched { address: 0, bytes: u64::MAX, written: true };
    assert_eq!(
        [[everything, touched], [touched, everything]].map(|order| tenths_lost(&[skipped(Some(&order))])),
        [0, 10]
    );
}

#[test]
fn a_warm_kernel_after_launches_of_which_nothing_is_known_has_a_caveat() {
    #[derive(Default)]
    struct Counts {
        caveats: Vec<usize>,
        warnings: usize,
    }
    impl Observer for Counts {
        fn kernel(&mut self, result: KernelResult) {
            self.caveats.push(result.caveats.len());
        }
        fn warning(&mut self, _message: &str) {
            self.warnings += 1;
        }
    }
    let launch = Command::Launch(arithmetic(1, 1));
    let commands = [skipped(None), launch.clone(), launch.clone(), skipped(None), launch];
    let counts = [false, true].map(|cold| {
        let mut counts = Counts::default();
        small_l2().cold(cold).run(commands.clone().map(Ok), &mut counts).unwrap();
        (counts.caveats, counts.warnings)
    });
    assert_eq!(counts, [(vec![1, 0, 1], 1), (vec![0, 0, 0], 0)]);
}

fn hit_cycles(gpu: &Gpu) -> f64 {
    let gpu = gpu.with([("l2.partitions", "1")]).unwrap();
    slope(&gpu, 100, |steps| chase("LDG.E.STRONG.GPU", 1, steps)).round()
}

#[test]
fn about_half_of_a_hit_follows_the_clock_of_l2() {
    // L1 and the way there take 130 cycles of the SM. The slice and the way back take 140 at the preset's clocks.
    let changes: [&[_]; 4] =
        [&[], &[("sm.clock_mhz", "985")], &[("l2.clock_mhz", "845")], &[("l2.latency_cycles", "50")]];
    assert_eq!(
        changes.map(|changes| hit_cycles(&gpu(changes))),
        [130.0 + 140.0, 130.0 + 70.0, 130.0 + 280.0, 130.0 + 150.0]
    );
}

#[test]
fn the_latencies_of_a_preset_or_a_stored_description_hold_at_its_own_clocks() {
    let stored = include_str!("version-1.toml").replace("clock_mhz = 1690.0", "clock_mhz = 400.0");
    let stored = Gpu::from_toml(&stored).unwrap();
    assert_eq!(stored.number("l2.clock_mhz"), Some(400.0));
    // The V100's were measured at another clock than its own.
    let presets = Gpu::preset_names().filter(|&name| name != "v100");
    for gpu in presets.map(|name| Gpu::preset(name).unwrap()).chain([stored]) {
        let [sm, l2, ratio] =
            ["sm.clock_mhz", "l2.clock_mhz", "l2.latency_clock_ratio"].map(|key| gpu.number(key).unwrap());
        assert_eq!(sm / l2, ratio, "{}", gpu.name());
    }
}

#[test]
fn a_v100_takes_3_15_cycles_for_each_atomic_on_one_address_and_less_on_several() {
    let gpu = Gpu::preset("v100").unwrap();
    let cycles = |lanes: u32, addresses: u64| {
        let atomic = |n: u64| op("RED.E.ADD.F32", &[], &[2, 4]).lanes(lanes).at(DATA + n % addresses * 4, 0);
        slope(&gpu, 32, |length| kernel(8, 4, |block, warp| times(length, |n| atomic(n + block + 3 * warp))))
            / f64::from(32 * lanes.count_ones())
    };
    for lanes in [u32::MAX, 1] {
        assert!((cycles(lanes, 1) - 3.15).abs() < 0.05, "{}", cycles(lanes, 1));
    }
    assert!(cycles(1, 8) < 2.0, "{}", cycles(1, 8));
}

#[test]
fn reads_that_wait_for_one_miss_still_take_their_turns_at_the_slice() {
    let gpu = Gpu::preset("a40").unwrap();
    let same_lines = |lines| {
        kernel(84, 8, |_, warp| {
            times(lines, |n| op("LDG.E", &[8 + (n % 16) as u8], &[2]).at(DATA + (8 * n + warp) * 128, 4))
        })
    };
    let sectors_per_l2_cycle = 84.0 * 8.0 * 4.0 / slope(&gpu, 32, same_lines) * 1740.0 / 1650.0;
    assert!((24.0..=48.0).contains(&sectors_per_l2_cycle), "{sectors_per_l2_cycle}");
}
