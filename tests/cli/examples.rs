//! The mechanisms in `examples/`: each helps the kind of kernel that it is for, and gets all of `replay`.
#![allow(dead_code, reason = "each example has a `main`, and the builder has more than these tests need")]

#[path = "../../sim-core/tests/model/build.rs"]
mod build;
#[path = "../../examples/bypass.rs"]
mod bypass;
#[path = "../../examples/ccws.rs"]
mod ccws;
#[path = "../../examples/interleave.rs"]
mod interleave;
#[path = "../../examples/neighbours.rs"]
mod neighbours;
#[path = "../../examples/ship.rs"]
mod ship;
#[path = "../../examples/stride.rs"]
mod stride;

use std::fs;
use std::process::ExitCode;

use warpline::Mechanism;
use warpline_parser::{Command, Kernel};
use warpline_sim_core::{Counter, KernelResult, Simulator};

use self::build::*;
use crate::support::replay::sample;

fn all() -> [Mechanism; 6] {
    [
        bypass::mechanism,
        ccws::mechanism,
        interleave::mechanism,
        neighbours::mechanism,
        ship::mechanism,
        stride::mechanism,
    ]
    .map(|make| make())
}

/// One SM with small caches, and its share of DRAM's bandwidth.
const SMALL: &[(&str, &str)] = &[
    ("sm.count", "1"),
    ("l1.size_kib", "48"),
    ("shared.carveouts_kib", "[8]"),
    ("l2.size_kib", "32"),
    ("l2.slices", "1"),
    ("l2.partitions", "1"),
    ("dram.channels", "1"),
    ("dram.bandwidth_gb_per_s", "25"),
    ("launch.overhead_cycles", "0"),
];

/// The results without and with one more key, which must speed the kernel up at least `gain` times.
#[track_caller]
fn helps(shared: &[(&str, &str)], choice: (&str, &str), kernel: &Kernel, gain: f64) -> [KernelResult; 2] {
    let results = [shared, &[shared, &[choice]].concat()].map(|changes| replay(&gpu_with(all(), changes), kernel));
    let speedup = results[0].cycles as f64 / results[1].cycles as f64;
    assert!(speedup >= gain, "{:?}", results.map(|result| (result.cycles, result.counters[Counter::L2ReadSectors])));
    assert!(results[0].mechanism_counts.is_empty() && results[1].mechanism_counts.iter().all(|&(_, count)| count > 0));
    results
}

/// A load of four whole lines, which the next one has to wait for.
fn load(address: u64) -> Step {
    op("LDG.E.128", &[4], &[4]).at(DATA + address, 16)
}

/// Four warps go round and round 16 KiB, while they stream through three times as much in each round.
fn reuse_amid_a_stream() -> Kernel {
    kernel(1, 4, |_, warp| {
        let streamed = |round, n| load((1 << 20) + ((round * 3 + n) * 4 + warp) * 512);
        repeated(400, |round| [vec![load((round % 8 * 4 + warp) * 512)], times(3, |n| streamed(round, n))].concat())
    })
}

#[test]
fn ccws_stops_warps_from_evicting_each_other_s_lines() {
    // Each of 32 warps goes round 2 KiB of its own, and L1 holds half of that.
    let work = times(12, |n| op("FFMA", &[8 + n as u8], &[4, 5]));
    let body = |warp: u64, round: u64| [vec![load((warp * 4 + round % 4) * 512)], work.clone()].concat();
    let thrashing = kernel(1, 32, |_, warp| repeated(200, |round| body(warp, round)));
    let changes = [SMALL, &[("dram.bandwidth_gb_per_s", "8")]].concat();
    let [usual, throttled] = helps(&changes, ("sm.mechanism", "ccws"), &thrashing, 1.1);
    assert!(throttled.counters[Counter::L2ReadSectors] < usual.counters[Counter::L2ReadSectors] * 6 / 10);
}

#[test]
fn ship_keeps_reused_lines_in_l2_while_a_stream_passes() {
    let changes = [SMALL, &[("l1.holds", "nothing")]].concat();
    let [usual, predicted] = helps(&changes, ("l2.replacement", "ship"), &reuse_amid_a_stream(), 1.1);
    let reused = 400 * 4 * 16;
    assert_eq!(usual.counters[Counter::L2ReadHits], 0);
    assert!(predicted.counters[Counter::L2ReadHits] > reused * 8 / 10);
}

#[test]
fn bypassing_keeps_a_stream_out_of_l1() {
    let [usual, bypassed] = helps(SMALL, ("sm.mechanism", "bypass"), &reuse_amid_a_stream(), 1.1);
    assert!(bypassed.counters[Counter::GlobalLoadHits] > 400 * 4 * 16 / 2 + usual.counters[Counter::GlobalLoadHits]);
}

#[test]
fn the_stride_prefetcher_hides_the_latency_of_a_loop_and_moves_hardly_more_data() {
    let walk = kernel(1, 1, |_, _| repeated(200, |round| vec![load(round * 8192)]));
    let [usual, into_l1] = helps(&[], ("sm.mechanism", "stride"), &walk, 3.0);
    let [_, into_l2] = helps(&[("stride.into", "l2")], ("sm.mechanism", "stride"), &walk, 1.5);
    assert!(into_l1.cycles < into_l2.cycles && into_l2.counters[Counter::GlobalLoadHits] == 0);
    // The four rounds after the last are fetched in vain.
    assert_eq!(into_l1.counters[Counter::DramReadSectors] - usual.counters[Counter::DramReadSectors], 4 * 16);
}

#[test]
fn neighbouring_blocks_on_one_sm_share_their_loads() {
    let independent = |place: u64| op("LDG.E.128", &[8 + (place % 8 * 4) as u8], &[2]).at(DATA + place * 8192, 16);
    let pairs = kernel(64, 2, |block, warp| times(16, |n| independent((block / 2 * 2 + warp) * 16 + n)));
    // The H100's ports are as wide as its L1, so it would gain nothing. Those of older GPUs are narrower.
    let changes = [("sm.count", "4"), ("crossbar.response_bytes_per_cycle", "32"), ("launch.overhead_cycles", "0")];
    let [usual, together] = helps(&changes, ("launch.scheduler", "neighbours"), &pairs, 1.5);
    assert_eq!(2 * together.counters[Counter::L2ReadSectors], usual.counters[Counter::L2ReadSectors]);
}

#[test]
fn interleaving_single_lines_spreads_the_atomics_on_a_small_table() {
    let histogram =
        kernel(132, 4, |_, warp| times(32, |n| op("RED.E.ADD", &[], &[2]).at(DATA + (warp + n) % 4 * 128, 4)));
    helps(&[], ("address_map.policy", "interleave"), &histogram, 2.0);
}

#[test]
fn all_six_together_give_the_same_results_on_any_number_of_threads() {
    let gpu = gpu_with(
        all(),
        &[
            ("sm.mechanism", "ccws+bypass+stride"),
            ("l1.replacement", "ship"),
            ("l2.replacement", "ship"),
            ("launch.scheduler", "neighbours"),
            ("address_map.policy", "interleave"),
            ("ccws.throttle", "0.2"),
            ("sm.count", "8"),
            ("l1.size_kib", "32"),
            ("l2.size_kib", "640"),
        ],
    );
    let mixed =
        kernel(32, 8, |block, warp| repeated(24, |round| vec![load(((block * 8 + warp) * 8 + round % 8) * 512)]));
    let [one, several] = [1, 4]
        .map(|threads| replay_all(&Simulator::new(gpu.clone()).threads(threads), [Command::Launch(mixed.clone())]));
    assert!(one == several);
    assert_eq!(one[0].mechanism_counts.iter().filter(|&&(_, count)| count > 0).count(), 5);
}

#[test]
fn a_mechanism_s_parameters_are_swept_and_its_counters_are_in_every_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let run = |words: &[&str]| warpline::replay_from_with([&["replay"], words].concat(), all());
    let (trace, files) = (sample().display().to_string(), ["r.json", "r.csv", "r.html", "sweep.csv"].map(path));
    let small = ["--kernels", "1", "--set", "sm.count=2"];

    let outputs = ["--json", &files[0], "--csv", &files[1], "--html", &files[2]];
    let single = [&[&*trace, "--set", "launch.scheduler=neighbours"], &small[..], &outputs].concat();
    assert_eq!(run(&single), ExitCode::SUCCESS);
    let axes = ["--vary", "neighbours.group=2,2x", "--vary", "launch.scheduler=neighbours"];
    let (store, baseline) = (path("store"), "launch.scheduler=in-order");
    let outputs = ["--baseline", baseline, "--csv", &files[3], "--store", &store];
    assert_eq!(run(&[&["sweep", &*trace], &small[..], &axes, &outputs].concat()), ExitCode::SUCCESS);

    for file in &files {
        assert!(fs::read_to_string(file).unwrap().contains("neighbours.kept_together"), "{file}");
    }
    let mut table = csv::Reader::from_path(&files[3]).unwrap();
    let column = table.headers().unwrap().iter().position(|name| name == "neighbours.kept_together").unwrap();
    let counts: Vec<u64> = table.records().filter_map(|row| row.unwrap()[column].parse().ok()).collect();
    // One of two blocks follows its neighbour, and three of four.
    assert!(counts.len() == 2 && 3 * counts[0] == 2 * counts[1], "{counts:?}");
    assert_eq!(run(&[&trace, "--set", "neighbours.group=0"]), ExitCode::FAILURE);
}

#[test]
fn a_mechanism_s_counter_has_the_energy_that_its_key_gives() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, file) = (sample().display().to_string(), folder.path().join("r.json").display().to_string());
    let settings = ["sm.count=2", "sm.clock_mhz=1980", "launch.scheduler=neighbours", "neighbours.kept_together_pj=3x"];
    let words = ["replay", &trace, "--kernels", "1", "--json", &file].into_iter();
    let words: Vec<_> = words.chain(settings.into_iter().flat_map(|setting| ["--set", setting])).collect();
    let with_energy = neighbours::mechanism().energy("kept_together", 10.0);
    assert_eq!(warpline::replay_from_with(&words, [with_energy]), ExitCode::SUCCESS);

    let run: serde_json::Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    let count = run["mechanism_counters"]["neighbours.kept_together"].as_f64().unwrap();
    for of in [&run, &run["kernels"][0]] {
        assert!((of["energy_breakdown"]["mechanisms"].as_f64().unwrap() / (count * 30e-12) - 1.0).abs() < 1e-9);
    }
}
