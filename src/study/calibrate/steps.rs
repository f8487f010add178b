//! Which probe measures which key. To calibrate another key, add a row.

use crate::study::correlate::Measure::{self, Elapsed, ElapsedSlope, Slope};

/// Some probes of one mechanism, and the keys that set its time.
pub(super) struct Step {
    /// Each is a probe's name, or its name and its parameter with a space between.
    pub probes: &'static [&'static str],
    pub measure: Measure,
    /// Longer launches are left out, because they take long to replay or show something else.
    pub max_length: f64,
    /// The first is changed if that can explain the probes. Otherwise it stays, and the next is tried.
    pub keys: &'static [Key],
}

/// A key of the description, with the values that a real GPU might have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub name: &'static str,
    pub least: f64,
    pub most: f64,
    /// Whether a larger value makes the probes take longer.
    pub slows: bool,
}

const fn time(name: &'static str, least: f64, most: f64) -> Key {
    Key { name, least, most, slows: true }
}

const fn rate(name: &'static str, least: f64, most: f64) -> Key {
    Key { name, least, most, slows: false }
}

const fn step(probes: &'static [&'static str], keys: &'static [Key]) -> Step {
    Step { probes, measure: Slope, max_length: f64::INFINITY, keys }
}

const fn latency(name: &'static str) -> Key {
    time(name, 1.0, 500.0)
}

const fn interval(name: &'static str) -> Key {
    time(name, 1.0, 256.0)
}

/// A step comes after those whose keys its probes also depend on.
pub(super) const STEPS: &[Step] = &[
    step(&["ffma_throughput warps=16"], &[rate("pipes.fp32_count", 1.0, 2.0), interval("pipes.fp32.interval_cycles")]),
    step(&["ffma_latency"], &[latency("pipes.fp32.latency_cycles")]),
    step(&["imad_throughput warps=16"], &[interval("pipes.imad.interval_cycles")]),
    step(&["imad_latency"], &[latency("pipes.imad.latency_cycles")]),
    step(&["imad_wide_throughput warps=16"], &[interval("pipes.imad_wide.interval_cycles")]),
    step(&["iadd3_lop3_throughput warps=16"], &[interval("pipes.alu.interval_cycles")]),
    step(&["iadd3_lop3_latency"], &[latency("pipes.alu.latency_cycles")]),
    step(&["hfma2_throughput warps=16"], &[interval("pipes.fp16.interval_cycles")]),
    step(&["hfma2_latency"], &[latency("pipes.fp16.latency_cycles")]),
    step(&["dfma_throughput warps=16"], &[interval("pipes.fp64.interval_cycles")]),
    step(&["dfma_latency"], &[latency("pipes.fp64.latency_cycles")]),
    step(&["mufu_throughput warps=16"], &[interval("pipes.xu.interval_cycles")]),
    step(&["mufu_latency"], &[latency("pipes.xu.latency_cycles")]),
    step(&["hmma_throughput warps=16"], &[interval("pipes.tensor.interval_cycles")]),
    step(&["hmma_latency"], &[latency("pipes.tensor.latency_cycles")]),
    step(&["sts_throughput bytes=4,ways=1"], &[interval("lsu.interval_cycles")]),
    step(&["shfl_throughput warps=16"], &[interval("pipes.shuffle.interval_cycles")]),
    step(&["shfl_latency"], &[latency("pipes.shuffle.latency_cycles")]),
    step(&["taken_branch"], &[time("sm.refetch_cycles", 0.0, 100.0), time("sm.branch_cycles", 0.0, 100.0)]),
    step(&["divergent_branch ways=8", "divergent_branch ways=32"], &[time("sm.further_switch_cycles", 0.0, 200.0)]),
    step(&["block_barrier warps=1"], &[time("sm.barrier_latency_cycles", 0.0, 200.0)]),
    step(&["block_barrier warps=32"], &[time("sm.adu_interval_cycles", 0.0, 64.0)]),
    step(&["fetch_looped code_kb=64"], &[interval("fetch.line_interval_cycles")]),
    step(&["constant_chase addresses=1"], &[latency("pipes.constant.latency_cycles")]),
    step(&["constant_chase addresses=32"], &[time("fetch.constant_replay_cycles", 0.0, 100.0)]),
    step(&["lds_latency"], &[latency("shared.latency_cycles")]),
    step(&["l1_latency"], &[latency("l1.latency_cycles")]),
    step(&["l1_throughput lines=32"], &[rate("l1.tags_per_cycle", 1.0, 8.0)]),
    step(&["l2_latency"], &[time("l2.latency_cycles", 0.0, 2000.0), time("crossbar.latency_cycles", 10.0, 1000.0)]),
    step(&["dram_latency stride=128", "dram_latency stride=4096"], &[time("dram.controller_ns", 0.0, 2000.0)]),
    step(&["store_then_fence"], &[time("sm.gpu_fence_cycles", 0.0, 5000.0)]),
    step(&["one_sm_reread"], &[rate("crossbar.response_bytes_per_cycle", 16.0, 256.0)]),
    step(&["atomic_reduction thread_stride=4"], &[rate("crossbar.request_bytes_per_cycle", 8.0, 256.0)]),
    step(&["atomic_reduction thread_stride=0"], &[time("l2.same_address_l2_cycles", 0.1, 50.0)]),
    step(&["l2_reread footprint_mb=8"], &[rate("l2.slice_bytes_per_l2_cycle", 8.0, 256.0)]),
    // Refresh is the usual reason for missing the published bandwidth, but too much of it would distort latencies.
    Step {
        max_length: 32.0,
        ..step(&["read unit=MB"], &[time("dram.refresh_ns", 0.0, 390.0), rate("dram.bandwidth_gb_per_s", 10.0, 1e5)])
    },
    step(&["copy unit=MB"], &[time("dram.turnaround_ns", 0.0, 100.0)]),
    step(&["random_gather"], &[time("dram.rrd_ns", 0.5, 50.0)]),
    Step { measure: ElapsedSlope, ..step(&["empty threads=32"], &[time("launch.block_interval_cycles", 0.1, 50.0)]) },
    // An SM that waits for its next block is not active.
    Step { measure: ElapsedSlope, ..step(&["shared_occupancy"], &[time("launch.block_latency_cycles", 20.0, 5000.0)]) },
    Step {
        probes: &["empty", "store_parameter"],
        measure: Elapsed,
        max_length: 200.0,
        keys: &[time("launch.overhead_cycles", 0.0, 50_000.0)],
    },
];
