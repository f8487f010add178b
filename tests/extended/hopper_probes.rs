//! Holds Hopper's units to other people's measurements of the same mechanisms, as docs/accuracy.md reports them.
//! `cargo test --test extended hopper_probes -- --nocapture` prints the table.

use std::collections::BTreeMap;
use std::fs;

use crate::support::cpu::{Capture, capture_workload};
use crate::support::cuda::Toolkit::Cuda13;
use crate::support::replay::{Folder, items};
use crate::support::shared;

/// The clocks of the H100 NVL that the latencies were measured on. Products do not depend on them.
const CLOCKS: &str = "--set sm.clock_mhz=1635 --set l2.clock_mhz=1556";

/// How a published value follows from the slope of a probe, in cycles for each unit of its length.
#[derive(Clone, Copy)]
enum Unit {
    Cycles,
    /// The time of that many units.
    Times(f64),
    /// Bytes per cycle, if a unit has that many.
    Rate(f64),
}
use Unit::*;

/// The mechanism, our probe with its parameter, and the end of the published row's `arguments`.
const ROWS: &[(&str, &str, Unit, &str)] = &[
    ("rate of products", "product_rate columns=8,groups=1", Cycles, "m64n8k16 bf16 SS, 1 warp group, pipelined"),
    ("rate of products", "product_rate columns=32,groups=1", Cycles, "m64n32k16 bf16 SS, 1 warp group, pipelined"),
    ("rate of products", "product_rate columns=64,groups=1", Cycles, "m64n64k16 bf16 SS, 1 warp group, pipelined"),
    ("rate of products", "product_rate columns=256,groups=1", Cycles, "m64n256k16 bf16 SS, 1 warp group, pipelined"),
    ("rate of products", "product_rate columns=128,groups=2", Cycles, "m64n128k16 SS, 2 warp groups, as seen by each"),
    ("rate of products", "product_rate_registers columns=8,groups=1", Cycles, "m64n8k16 fp16 RS"),
    ("rate of products", "product_rate_registers columns=32,groups=1", Cycles, "m64n32k16 fp16 RS"),
    ("rate of products", "product_rate_registers columns=256,groups=1", Cycles, "m64n256k16 fp16 RS"),
    (
        "rate of products",
        "product_rate_registers columns=64,groups=2",
        Cycles,
        "n64k16 RS, 2 warp groups, as seen by each",
    ),
    ("waits for products", "product_wait per_commit=1,pending=0", Cycles, "inferred) SS, 1 per commit, wait_group 0"),
    ("waits for products", "product_wait per_commit=1,pending=1", Cycles, "inferred) SS, 1 per commit, wait_group 1"),
    ("waits for products", "product_wait per_commit=1,pending=3", Cycles, "inferred) SS, 1 per commit, wait_group 3"),
    ("waits for products", "product_wait per_commit=2,pending=0", Cycles, "inferred) SS, 2 per commit, wait_group 0"),
    ("waits for products", "product_wait per_commit=8,pending=0", Cycles, "inferred) SS, 8 per commit, wait_group 0"),
    ("latency of TMA", "bulk_chase level=l2", Cycles, "dependent hop: bulk copy of 16 B; in L2"),
    ("latency of TMA", "bulk_chase level=dram", Cycles, "dependent hop: bulk copy of 16 B; in HBM"),
    ("shapes of boxes", "box row_bytes=1024", Cycles, "box 256x16x1, no swizzle; in L2"),
    ("shapes of boxes", "box row_bytes=64", Cycles, "box 16x256x1, no swizzle; in L2"),
    ("shapes of boxes", "box row_bytes=16", Cycles, "box 4x4x256, no swizzle; in L2"),
    ("rate of TMA", "bulk_stream kb=2,warps=4", Cycles, "4 warps, 2 KiB, copies 33 to 64"),
    ("rate of TMA", "bulk_stream kb=4,warps=4", Cycles, "4 warps, 4 KiB, copies 17 to 32"),
    ("rate of TMA", "bulk_stream kb=16,warps=1", Times(64.0), "1 MiB in 16 KiB copies from L2"),
    ("rate of TMA", "bulk_stream_dram kb=16,warps=1", Times(64.0), "1 MiB in 16 KiB copies from HBM"),
    ("mbarriers and fences", "completed_wait threads=1", Cycles, "mbarrier try_wait on a completed phase"),
    ("mbarriers and fences", "dependent_arrive threads=1", Cycles, "arrive.expect_tx, dependent"),
    ("mbarriers and fences", "empty_fence threads=1", Cycles, "GPU-scope fence, no store since the last"),
    ("signals in a cluster", "cluster_barrier threads=128", Cycles, "arrive and wait, up to 128 threads"),
    ("signals in a cluster", "round_trip signal=relaxed", Cycles, "relaxed remote mbarrier arrive"),
    ("signals in a cluster", "round_trip signal=release", Cycles, "release remote mbarrier arrive"),
    ("signals in a cluster", "round_trip signal=store", Cycles, "st.async with mbarrier"),
    ("remote shared memory", "remote_chase threads=1", Cycles, "remote shared load, cluster of 2, median"),
    ("remote shared memory", "ring move=load", Rate(4096.0), "remote load, cluster of 2, GPC full"),
    ("remote shared memory", "ring move=store", Rate(4096.0), "remote store, cluster of 2, GPC full"),
    ("remote shared memory", "ring move=bulk_copy", Rate(4096.0), "remote bulk copy, cluster of 2, GPC full"),
];

/// The value of the one row whose `arguments` end so. That of a range is its middle.
fn published(arguments: &str) -> f64 {
    let read = |name| fs::read_to_string(shared(&format!("hardware/published/{name}-microbenchmarks.tsv"))).unwrap();
    let tables = read("hopper-wgmma") + &read("h100nvl-async");
    let rows = tables.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let found: Vec<_> = rows.filter(|row| row[5].ends_with(arguments)).collect();
    assert_eq!(found.len(), 1, "{arguments}");
    let ends: Vec<f64> = found[0][6].split("..").map(|end| end.parse().unwrap()).collect();
    ends.iter().sum::<f64>() / ends.len() as f64
}

/// The slope of each probe of a program, with cold caches.
fn slopes(name: &str) -> Vec<(String, f64)> {
    let program = Cuda13.nvcc(&format!("trace-samples/probes/{name}.cu"), &["-gencode=arch=compute_90a,code=sm_90a"]);
    let capture = Capture::new(&mut Cuda13.trace(), &program, &[]);
    assert_eq!(capture.status, Some(0), "{}", capture.stderr);
    // Without energies, any caveat is one about time.
    let result = Folder::empty().json(&format!("{} --cold {CLOCKS} --set energy.source=", capture.path().display()));
    assert_eq!(items(&result["caveats"]).len(), 0, "{}", result["caveats"]);
    let kernels = items(&result["kernels"]);
    let cycles = kernels.iter().map(|kernel| kernel["counters"]["sm__cycles_active.max"].as_f64().unwrap());
    let launches: Vec<(Vec<_>, f64)> =
        capture.stdout.lines().map(|line| line.split('\t').collect()).zip(cycles).collect();
    let slope = |pair: &[(Vec<&str>, f64)]| {
        let (columns, short) = &pair[0];
        (columns[1..3].join(" "), (pair[1].1 - short) / columns[3].parse::<f64>().unwrap())
    };
    launches.chunks(2).map(slope).collect()
}

#[test]
fn each_mechanism_is_within_ten_percent_on_average() {
    let slopes: BTreeMap<_, _> = ["products", "tma", "clusters"].into_iter().flat_map(slopes).collect();
    assert_eq!(slopes.len(), ROWS.len());
    let mut errors = BTreeMap::<_, Vec<f64>>::new();
    for &(mechanism, probe, unit, arguments) in ROWS {
        let model = match unit {
            Cycles => slopes[probe],
            Times(units) => slopes[probe] * units,
            Rate(bytes) => bytes / slopes[probe],
        };
        let (hardware, error) = (published(arguments), 100.0 * (model / published(arguments) - 1.0));
        println!("{probe:45} {hardware:8.1} {model:8.1} {error:+6.1}%");
        errors.entry(mechanism).or_default().push(error.abs());
    }
    let mean = |errors: &Vec<f64>| errors.iter().sum::<f64>() / errors.len() as f64;
    let means: BTreeMap<_, _> = errors.iter().map(|(mechanism, errors)| (mechanism, mean(errors))).collect();
    println!("{means:#.1?}");
    assert!(means.values().all(|&mean| mean < 10.0));
}

/// The cycles are those of its `hardware.csv` and `hardware-warm.csv`.
#[test]
fn the_workload_of_bulk_copies_is_within_ten_percent_of_the_h100() {
    let capture = capture_workload("tma_copy");
    for (option, hardware) in [("--cold", 11_280.0), ("", 9_861.0)] {
        let kernel = &Folder::empty().json(&format!("{} {option}", capture.path().display()))["kernels"][0];
        let ratio = kernel["cycles"].as_f64().unwrap() / hardware;
        assert!((0.9..1.1).contains(&ratio) && items(&kernel["caveats"]).is_empty(), "{option}: {ratio}");
    }
}
