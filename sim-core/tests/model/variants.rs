//! The keys that make caches work in other ways than the H100's, or take a cost away.

use warpline_parser::{Command, CopyKind, Kernel, StreamId};
use warpline_sim_core::Counter::*;
use warpline_sim_core::{BlockNeeds, Counter, End, Simulator};

use crate::build::*;

fn counts<const N: usize>(changes: &[(&str, &str)], kernel: &Kernel, counters: [Counter; N]) -> [u64; N] {
    let result = replay(&gpu(changes), kernel);
    counters.map(|counter| result.counters[counter])
}

/// One warp makes these accesses to one whole line, each after the one before has ended.
fn in_turn(opcodes: &[&str]) -> Kernel {
    let access = |opcode: &&str| {
        let loads = opcode.starts_with("LD");
        let address = if opcode.contains('G') { (DATA, 4) } else { (0, 0) };
        [op(opcode, if loads { &[2] } else { &[] }, &[2]).at(address.0, address.1), op("MEMBAR.SC.GPU", &[], &[])]
    };
    kernel(1, 1, |_, _| opcodes.iter().flat_map(access).collect())
}

#[test]
fn l1_holds_only_the_spaces_that_it_is_told_to() {
    let kernel = in_turn(&["LDG.E", "LDG.E", "LDL", "LDL"]);
    let hits =
        ["all", "local", "nothing"].map(|held| counts(&[("l1.holds", held)], &kernel, [GlobalLoadHits, LocalLoadHits]));
    assert_eq!(hits, [[4, 4], [0, 4], [0, 0]]);
}

#[test]
fn a_store_allocates_updates_or_evicts_its_line_in_either_cache() {
    let (absent, present) = (in_turn(&["STG.E", "LDG.E"]), in_turn(&["LDG.E", "STG.E", "LDG.E"]));
    for (key, held, counter) in [("l1.stores", "all", GlobalLoadHits), ("l2.stores", "nothing", L2ReadHits)] {
        let hits = ["allocate", "update", "evict"].map(|stores| {
            let changes = [(key, stores), ("l1.holds", held), ("l2.partitions", "1")];
            [&absent, &present].map(|kernel| counts(&changes, kernel, [counter])[0])
        });
        assert_eq!(hits, [[4, 4], [0, 4], [0, 0]], "{key}");
    }
}

#[test]
fn an_l1_that_writes_back_sends_a_global_line_once_and_a_local_one_only_when_it_is_evicted() {
    let twice = in_turn(&["STG.E", "STG.E", "STL", "STL"]);
    let written =
        ["nothing", "local", "all"].map(|spaces| counts(&[("l1.writes_back", spaces)], &twice, [L2WriteSectors]));
    assert_eq!(written, [[16], [8], [4]]);
    let many = kernel(1, 1, |_, _| times(1000, |n| op("STG.E", &[], &[2]).at(DATA + 128 * n, 4)));
    assert_eq!(counts(&[("l1.writes_back", "all"), ("l1.size_kib", "32")], &many, [L2WriteSectors]), [4000]);
}

#[test]
fn l1_can_fetch_whole_lines_and_keep_them_for_the_next_kernel() {
    let sectors = kernel(1, 1, |_, _| times(4, |n| op("LDG.E", &[2], &[2]).lanes(1).at(DATA + 32 * n, 0)));
    assert_eq!(["32", "128"].map(|bytes| counts(&[("l1.fill_bytes", bytes)], &sectors, [GlobalLoadHits])), [[0], [3]]);
    let second = |outlasts| {
        let simulator = Simulator::new(gpu(&[("l1.outlasts_kernels", outlasts), ("sm.count", "1")]));
        replay_all(&simulator, [&sectors; 2].map(|kernel| Command::Launch(kernel.clone())))[1].counters[GlobalLoadHits]
    };
    assert_eq!(["false", "true"].map(second), [0, 4]);
}

#[test]
fn without_l2_every_access_reaches_dram() {
    let kernel = in_turn(&["LDG.E", "LDG.E", "STG.E"]);
    let changes = [("l2.enabled", "false"), ("l1.holds", "nothing"), ("launch.descriptor_bytes", "0")];
    let [read, written, hits] = counts(&changes, &kernel, [DramReadSectors, DramWriteSectors, L2ReadHits]);
    // The line of code is the third.
    assert_eq!((read, written, hits), (3 * 4, 4, 0));
}

#[test]
fn a_copy_can_leave_l2_cold() {
    let hits = ["true", "false"].map(|keeps| {
        let (kind, stream) = (CopyKind::HostToDevice, StreamId(0));
        let copy = Command::Copy { kind, destination: DATA, source: 0, bytes: 128, stream };
        let simulator = Simulator::new(gpu(&[("l2.keeps_copies", keeps), ("l2.partitions", "1")]));
        replay_all(&simulator, [copy, Command::Launch(in_turn(&["LDG.E"]))])[0].counters[L2ReadHits]
    });
    assert_eq!(hits, [4, 0]);
}

#[test]
fn each_ideal_key_takes_away_its_own_cost() {
    let scattered = kernel(1, 1, |_, _| {
        vec![op("LDG.E", &[4], &[2]).at(DATA, 4096), op("LDS", &[5], &[2]).at(0, 128), op("FADD", &[6], &[4, 5])]
    });
    let counters = [SharedBankConflicts, GlobalLoadSectors, L2ReadSectors, L2ReadHits];
    let with = |key| counts(&[(key, "true")], &scattered, counters);
    assert_eq!(counts(&[], &scattered, counters), [31, 32, 32, 0]);
    assert_eq!(with("ideal.shared_banks"), [0, 32, 32, 0]);
    assert_eq!(with("ideal.coalescing"), [31, 4, 4, 0]);
    assert_eq!(with("ideal.l1"), [31, 32, 0, 0]);
    assert_eq!(with("ideal.l2"), [31, 32, 32, 32]);
    let needs = BlockNeeds { threads: 256, registers: 128, shared_bytes: 100 << 10, ..BlockNeeds::default() };
    let blocks = ["false", "true"].map(|ideal| gpu(&[("ideal.occupancy", ideal)]).blocks_per_sm(needs));
    assert_eq!(blocks, [2, 8]);
}

#[test]
fn the_lines_on_which_atomics_queue_are_listed_longest_first() {
    let atomic = |address, stride| op("RED.E.ADD", &[], &[2]).at(address, stride);
    let contended = kernel(4, 1, |_, _| vec![atomic(DATA + 4096, 4), atomic(DATA + 8, 0)]);
    let hot = replay(&gpu(&[]), &contended).memory.hot_atomics;
    let found: Vec<_> = hot.iter().map(|hot| (hot.address - DATA, hot.bytes, hot.operations)).collect();
    assert_eq!(found, [(8, 4, 4 * 32), (4096, 128, 4 * 4)]);
}

#[test]
fn a_replay_can_stop_at_a_number_of_blocks() {
    let run = |simulator: Simulator| {
        let (launches, mut results) = ([(); 3].map(|()| Ok(Command::Launch(arithmetic(40, 1)))), Vec::new());
        let end = simulator.run(launches, &mut results).unwrap().end;
        (
            end,
            results.iter().map(|result| (result.counters[WarpInstructions] / 201, result.partial)).collect::<Vec<_>>(),
        )
    };
    let simulator = Simulator::new(gpu(&[("sm.count", "1"), ("sm.max_blocks", "1")]));
    assert_eq!(run(simulator.clone().max_started_blocks(Some(50))), (End::BlockLimit, vec![(40, false), (10, true)]));
    assert_eq!(run(simulator.max_ended_blocks(Some(45))), (End::BlockLimit, vec![(40, false), (5, true)]));
}
