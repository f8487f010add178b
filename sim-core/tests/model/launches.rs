//! The order of kernels: streams, events, the host and the device's own launches.

use warpline_parser::{Command, EventId, Kernel, Parent, StreamId};
use warpline_sim_core::{BlockNeeds, Counter, Gpu, KernelResult, Simulator, named_barriers};

use crate::build::*;

fn launch(stream: u64) -> Command {
    let mut kernel = arithmetic(1, 1);
    kernel.launch.stream = StreamId(stream);
    Command::Launch(kernel)
}

fn end(result: &KernelResult) -> u64 {
    result.start_cycle + result.cycles
}

/// Whether the last kernel starts only when the first has ended.
fn waits(commands: impl IntoIterator<Item = Command>) -> bool {
    let results = replay_all(&Simulator::new(gpu(&[])), commands);
    let last = results.last().unwrap().start_cycle;
    assert!(last == 0 || last == end(&results[0]));
    last > 0
}

#[test]
fn a_stream_runs_in_order_and_two_streams_overlap() {
    assert!(waits([launch(1), launch(1)]));
    assert!(!waits([launch(1), launch(2)]));
}

#[test]
fn the_default_stream_orders_itself_against_blocking_streams_only() {
    assert!(waits([launch(1), launch(0)]) && waits([launch(0), launch(1)]));
    assert!(!waits([Command::CreateStream { stream: StreamId(1), non_blocking: true }, launch(0), launch(1)]));
}

#[test]
fn an_event_holds_back_the_stream_that_waits_for_it() {
    let record = Command::RecordEvent { event: EventId(7), stream: StreamId(1) };
    let wait = Command::WaitEvent { event: EventId(7), stream: StreamId(2) };
    assert!(waits([launch(1), record.clone(), wait.clone(), launch(2)]));
    assert!(!waits([record, launch(1), wait, launch(2)]));
}

#[test]
fn a_waiting_host_launches_nothing() {
    assert!(waits([launch(1), Command::SynchronizeDevice, launch(2)]));
    assert!(waits([launch(1), Command::SynchronizeStream(StreamId(1)), launch(2)]));
    assert!(!waits([launch(1), Command::SynchronizeStream(StreamId(3)), launch(2)]));
}

#[test]
fn cold_kernels_run_one_at_a_time_and_find_nothing_cached() {
    let commands = [1, 2].map(|stream| {
        let mut kernel = chase("LDG.E", 8, 8);
        kernel.launch.stream = StreamId(stream);
        Command::Launch(kernel)
    });
    let results = replay_all(&Simulator::new(gpu(&[])).cold(true), commands);
    assert_eq!(results[1].start_cycle, end(&results[0]));
    assert_eq!(results[1].counters, results[0].counters);
}

#[test]
fn a_copy_warms_l2_unless_the_replay_is_cold() {
    let commands =
        [Command::Memset { destination: DATA, bytes: 1 << 20, stream: StreamId(0) }, Command::Launch(stream(64))];
    let reads =
        |cold| replay_all(&Simulator::new(gpu(&[])).cold(cold), commands.clone())[0].counters[Counter::DramReadSectors];
    assert_eq!(reads(true) - reads(false), (1 << 20) / 32);
}

#[test]
fn streams_issued_one_after_another_overlap_as_much_as_those_issued_in_turns() {
    let short = kernel(1, 1, |_, _| Vec::new());
    let cycles = |stream_of: fn(u64) -> u64| {
        let commands = (0..2400).flat_map(|n| {
            let (mut kernel, stream) = (short.clone(), StreamId(stream_of(n)));
            kernel.launch.stream = stream;
            [Command::Launch(kernel), Command::RecordEvent { event: EventId(n), stream }]
        });
        replay_all(&Simulator::new(gpu(&[("sm.count", "2")])), commands).iter().map(end).max().unwrap()
    };
    let (in_turns, one) = (cycles(|n| 1 + n % 2), replay(&gpu(&[]), &short).cycles);
    assert_eq!(cycles(|n| 1 + n / 1200), in_turns);
    assert!(in_turns < 1210 * one);
}

#[test]
fn an_urgent_kernel_takes_the_next_room_that_frees_but_stops_no_block() {
    // The urgent kernel's launch is through after the first of 16 rounds has begun, because it follows a memset.
    let run = |priority| {
        let (mut long, mut urgent) = (arithmetic(16, 32), arithmetic(1, 32));
        long.launch.stream = StreamId(1);
        (urgent.launch.stream, urgent.launch.priority) = (StreamId(2), priority);
        let memset = Command::Memset { destination: DATA, bytes: 0, stream: StreamId(2) };
        let gpu = gpu(&[("sm.count", "1"), ("sm.max_warps", "32"), ("copy.overhead_ns", "200")]);
        let results = replay_all(
            &Simulator::new(gpu).record_blocks(true),
            [Command::Launch(long), memset, Command::Launch(urgent)],
        );
        results[0].blocks.iter().filter(|block| block.end_cycle <= results[1].blocks[0].start_cycle).count()
    };
    assert_eq!([run(-1), run(0)], [1, 16]);
}

#[test]
fn tail_launches_wait_for_the_parent_and_its_other_children_and_then_run_in_order() {
    let tail = |id, block| {
        let Command::Launch(mut kernel) = child(id, block, 1, 0) else { unreachable!() };
        kernel.launch.is_tail = true;
        Command::Launch(kernel)
    };
    let (simulator, parent) = (Simulator::new(gpu(&[])), arithmetic(2, 1));
    let results = replay_all(&simulator, [Command::Launch(parent.clone()), tail(2, 0)]);
    assert_eq!(results[1].start_cycle, replay(&gpu(&[]), &parent).cycles);

    let results = replay_all(&simulator, [Command::Launch(parent), tail(2, 0), child(3, 0, 150, 0), tail(4, 1)]);
    assert_eq!((results[1].start_cycle, results[3].start_cycle), (end(&results[2]), end(&results[1])));
    assert_eq!(end(&results[0]), end(&results[3]));
}

fn child(id: u64, block: u64, instructions: u64, parameter_bytes: u32) -> Command {
    let mut kernel: Kernel = arithmetic(1, 1);
    (kernel.launch.id, kernel.launch.parameter_bytes) = (id, parameter_bytes);
    kernel.launch.parent = Some(Parent { launch: 1, block, warp: 0, instructions });
    Command::Launch(kernel)
}

#[test]
fn a_child_starts_at_its_launch_and_its_parent_ends_with_it() {
    let gpu = gpu(&[]);
    let results = replay_all(&Simulator::new(gpu.clone()), [launch(0), child(2, 0, 101, 16), launch(0)]);
    assert_eq!(results[1].start_cycle, results[0].launch_cycles + 100 * number(&gpu, "pipes.fp32.latency_cycles"));
    assert_eq!((end(&results[0]), results[2].start_cycle), (end(&results[1]), end(&results[1])));
}

#[test]
fn a_result_that_waits_for_an_earlier_launch_keeps_all_its_counts() {
    let mut second = stream(4);
    second.launch.stream = StreamId(2);
    let second_result = |nanoseconds| {
        let mut first =
            kernel(1, 1, |_, _| vec![op("NANOSLEEP", &[], &[]).immediates(&[nanoseconds]), op("NOP", &[], &[])]);
        first.launch.stream = StreamId(1);
        let results = replay_all(&Simulator::new(gpu(&[])), [Command::Launch(first), Command::Launch(second.clone())]);
        (end(&results[0]) > end(&results[1]), results[1].instructions.clone(), results[1].memory.clone())
    };
    let (at_once, waited) = (second_result(1), second_result(1_000_000));
    assert_eq!((at_once.0, waited.0), (false, true));
    assert_eq!((at_once.1, at_once.2), (waited.1, waited.2));
}

#[test]
fn children_of_one_block_run_in_order_and_their_parameters_add_up() {
    let commands = [Command::Launch(arithmetic(2, 1)), child(2, 0, 1, 16), child(3, 0, 2, 520), child(4, 1, 1, 56)];
    let mut results = Vec::new();
    let outcome = Simulator::new(gpu(&[])).run(commands.map(Ok), &mut results).unwrap();
    assert_eq!(outcome.max_total_param_size, 16 + 520 + 56);
    assert_eq!(results[2].start_cycle, end(&results[1]));
    assert!(results[3].start_cycle < end(&results[1]));
}

#[test]
fn children_run_even_where_kernels_may_not_overlap() {
    let simulator = Simulator::new(gpu(&[("launch.max_concurrent_kernels", "1")])).cold(true);
    let results = replay_all(&simulator, [launch(0), child(2, 0, 5, 8), child(3, 0, 10_000, 8)]);
    assert_eq!(
        results.iter().map(|result| (result.launch.id, result.complete)).collect::<Vec<_>>(),
        [(1, true), (2, true), (3, true)]
    );
}

#[test]
fn named_barriers_limit_occupancy_from_sm_90_on() {
    let blocks = |preset, id| {
        let kernel = kernel(1, 1, |_, _| vec![op("BAR.SYNC", &[], &[]).immediates(&[id])]);
        let gpu = Gpu::preset(preset).unwrap();
        let blocks = replay(&gpu, &kernel).occupancy.blocks;
        // Sampling and the warming of L2 go by this size of a wave.
        let wave = gpu.resident_blocks(BlockNeeds::of(&kernel.launch, named_barriers(&kernel.code)));
        assert_eq!(wave, u64::from(blocks) * number(&gpu, "sm.count"));
        blocks
    };
    assert_eq!([blocks("h100", 0), blocks("h100", 15), blocks("a100", 15), blocks("rtx5090", 3)], [32, 4, 32, 6]);
}
