//! Accel-Sim's options for caches and memory, each on a kernel that shows whether it acts.

use crate::accel_sim_command_line::values;
use crate::support::replay::{Body, Folder, TextKernel, assert_has};

const L2_READS: &str = "L2_cache_stats_breakdown[GLOBAL_ACC_R][TOTAL_ACCESS]";
const L2_WRITES: &str = "L2_cache_stats_breakdown[GLOBAL_ACC_W][TOTAL_ACCESS]";

/// A load of four sectors, which waits for the load before it.
fn load(offset: u64) -> String {
    format!("1 R4 LDG.E 1 R4 4 1 {:#x} 4", 0x7000_0000_0000 + offset)
}

fn store(offset: u64) -> String {
    format!("0 STG.E 2 R4 R2 4 1 {:#x} 4", 0x7000_0000_0000 + offset)
}

fn one_line_five_times(_: u64) -> Vec<String> {
    vec![load(0); 5]
}

fn one_warp(body: Body) -> Folder {
    Folder::with(&[TextKernel::new("k", 1, 1, body)])
}

/// The last value of a statistic.
#[track_caller]
fn statistic(folder: &Folder, options: &str, name: &str) -> u64 {
    let output = folder.stdout(&format!("-trace kernelslist.g -gpgpu_compute_capability_major 7 {options}"));
    values(&output, name).last().unwrap().parse().unwrap()
}

#[test]
fn loads_can_go_past_l1() {
    let folder = one_warp(one_line_five_times);
    let options = ["", "-gpgpu_cache:dl1 none", "-gpgpu_gmem_skip_L1D 1", "-gmem_skip_L1D 1"];
    assert_eq!(options.map(|options| statistic(&folder, options, L2_READS)), [4, 20, 20, 20]);
}

#[test]
fn loads_can_go_past_l2() {
    let folder = one_warp(one_line_five_times);
    let reads = |options| statistic(&folder, &format!("-gpgpu_cache:dl1 none {options}"), "total dram reads");
    let with_l2 = reads("");
    for options in ["-gpgpu_cache:dl2 none", "-gpgpu_cache:dl2_texture_only 1"] {
        assert!(reads(options) >= with_l2 + 16, "{options}");
    }
}

#[test]
fn l1_follows_its_write_policy() {
    // The store to a line that is present, and that to one that is not, are each read back.
    let folder = one_warp(|_| vec![load(0), store(0), store(128), load(0), load(128)]);
    let reads =
        |policies| statistic(&folder, &format!("-gpgpu_cache:dl1 S:4:128:64,L:{policies}:L,A:512:8,16"), L2_READS);
    assert_eq!(["T:m:L", "T:m:N", "E:m:N", "L:m:N", "B:m:L"].map(reads), [4, 8, 12, 12, 4]);

    let folder = one_warp(|_| (1..=5).flat_map(|line| [store(0), load(128 * line)]).collect());
    let writes =
        |policy| statistic(&folder, &format!("-gpgpu_cache:dl1 S:4:128:64,L:{policy}:m:L:L,A:512:8,16"), L2_WRITES);
    assert_eq!(["T", "B"].map(writes), [20, 4]);
}

#[test]
fn l2_follows_its_write_policy() {
    let folder = one_warp(|_| vec![store(0)]);
    let writes = |policies| {
        statistic(&folder, &format!("-gpgpu_cache:dl2 S:32:128:24,L:{policies}:P,A:192:4,32"), "total dram writes")
    };
    assert_eq!(["B:m:L", "T:m:L", "B:m:N", "E:m:N"].map(writes), [0, 4, 4, 4]);
}

#[test]
fn a_cache_without_sectors_fetches_whole_lines() {
    let folder = one_warp(|_| vec!["1 R4 LDG.E 1 R4 4 1 0x700000000000 0".to_owned()]);
    let reads = |kind| statistic(&folder, &format!("-gpgpu_cache:dl1 {kind}32:128:4,L:L:m:N:H,A:32:8,8"), L2_READS);
    assert_eq!(["S:", "N:", ""].map(reads), [1, 4, 4]);
}

#[test]
fn perfect_memory_has_no_misses() {
    let folder = one_warp(|_| (0..20).map(|line| load(4096 * line)).collect());
    let cycles = |options| statistic(&folder, &format!("-gpgpu_kernel_launch_latency 0 {options}"), "gpu_sim_cycle");
    assert!(4 * cycles("-gpgpu_perfect_mem 1") < cycles(""));
}

#[test]
fn copies_can_leave_l2_cold_and_l1_can_stay_warm() {
    let folder = one_warp(one_line_five_times);
    folder.write("kernelslist.g", "MemcpyHtoD,0x700000000000,4096\nkernel-1.traceg\nkernel-1.traceg\n");
    let hits = |options| statistic(&folder, options, "L2_cache_stats_breakdown[GLOBAL_ACC_R][HIT]");
    assert_eq!(["", "-gpgpu_perf_sim_memcpy 0", "-perf_sim_memcpy 0"].map(hits), [8, 4, 4]);
    let reads = |options| statistic(&folder, options, L2_READS);
    assert_eq!(["-gpgpu_flush_l1_cache 1", "-gpgpu_flush_l1_cache 0"].map(reads), [8, 4]);
}

#[test]
fn the_address_map_decides_which_channels_work() {
    let folder = one_warp(|_| (0..128).map(|line| load(1024 * line)).collect());
    let map = |bit| format!("-gpgpu_mem_addr_mapping dramid@{bit};{:0>64}", "RRRRRRRRRRRRRBBBCCCBCCCSSSSS");
    let busy_channels = |options: String| {
        let result = folder.json(&format!("-trace . -gpgpu_compute_capability_major 7 -gpgpu_n_mem 4 {options}"));
        let sectors = result["kernels"][0]["memory"]["channel_sectors"].as_array().unwrap();
        // The code is read too.
        sectors.iter().filter(|sectors| sectors.as_u64().unwrap() >= 128).count()
    };
    assert_eq!(busy_channels(map(8)), 1);
    assert_eq!(busy_channels(map(13)), 4);
    assert_has(&folder.stdout(&format!("-trace . {}", map(5))), &["warpline_tot_caveat", "128-byte line"]);
    let hashed = folder.stdout(&format!("-trace . {} -gpgpu_memory_partition_indexing 2", map(8)));
    assert_has(&hashed, &["the exact hash function 2"]);
}
