//! The substitutes for cuBLAS's kernels: their results on each architecture, and their speed in the model.

use std::process::Command;

use warpline_sim_core::Gpu;

use crate::support::cublas::{passing, substitutes};

/// `trace-samples/checks/cublas/products.cuh` explains these.
const PRODUCTS: [&str; 35] = [
    "f32 nn 130x70x50 beta=2",
    "f32 nt 129x33x67 pad=1 shift=1",
    "f32 tt 20x300x40 batch=3 beta=-1 device",
    "f32 tn 40x24x3000 graph beta=1",
    "f32 nn 33x17x0 beta=3",
    "f32 nn 33x17x9 alpha=0 device",
    "f32 nn 3x2x2 batch=70000",
    "f32 nt 260x72x100 tf32",
    "f32 tn 260x72x100 tf32 beta=1 lt",
    "f64 nt 70x66x35 beta=1",
    "c32 ct 40x36x21 beta=2",
    "c64 nc 20x18x11",
    "f16 nn 264x136x200 beta=1",
    "f16 tt 264x136x200 out=f32 batch=2",
    "f16 tn 72x40x1030 half pad=2",
    "bf16 nt 520x264x72 graph",
    "bf16 nn 251x127x77",
    "bf16 tn 8x200x4096",
    "bf16 nn 64x24x32 batch=3 listed",
    "i8 tn 136x72x272 out=i32 beta=1",
    "i8 nn 36x20x30 out=i32",
    "i8 tt 132x16x96 out=i32 batch=130",
    "i8 tn 64x48x64 lt",
    "f32 tn 1x300x500",
    "f32 nn 300x1x9000 beta=1",
    "f16 tn 1x1x100000 out=f32",
    "bf16 tn 301x1x77 shift=1 batch=2",
    "f16 nn 72x40x64 lt rows beta=1 batch=2 epilogue=4",
    "f32 tn 132x20x40 lt epilogue=134",
    "bf16 tn 136x40x64 lt epilogue=164 batch=2",
    "f32 nn 132x20x40 lt epilogue=152",
    "f16 nn 72x40x24 lt epilogue=208",
    "f32 nt 40x24x100 lt epilogue=256",
    "bf16 nt 40x24x104 lt epilogue=512 batch=2",
    "f32 tn 200x1x64 lt epilogue=36 device",
];

const FP8_PRODUCTS: [&str; 2] =
    ["e4m3 tn 144x48x256 out=bf16 lt scales epilogue=4", "e4m3 tn 64x32x64 b=e5m2 lt scales beta=1"];

#[test]
fn every_type_layout_and_epilogue_is_right_on_hopper() {
    passing("h100", &[&PRODUCTS[..], &FP8_PRODUCTS, &["D", "H", "C", "Z"]].concat()).assert_replays();
}

#[test]
fn the_other_architectures_have_kernels_of_their_own() {
    // Vector products and epilogues have the same code everywhere.
    let cases: Vec<_> =
        PRODUCTS.into_iter().filter(|case| !case.contains("x1x") && !case.contains("epilogue")).collect();
    passing("a100", &cases);
    let few =
        ["f32 nt 130x70x50 beta=2", "f16 nn 264x136x200", "f16 tt 71x41x33", "bf16 tn 72x40x64", "f32 nn 300x1x900"];
    for gpu in ["v100", "rtx2060", "rtx3070", "rtx5090"] {
        passing(gpu, &few);
    }
    passing("rtx4090", &FP8_PRODUCTS);
}

#[test]
fn large_products_take_large_tiles() {
    let cases = ["f32 tn 2040x2040x32", "f16 nn 2040x2040x256", "f16 tt 2040x1656x256 beta=1"];
    for gpu in ["h100", "a100"] {
        let names = substitutes(&passing(gpu, &cases));
        let tiles = ["_128x64x", "_128x128x", "_128x256x", "_256x128x"];
        let is_large = |name: &String| tiles.iter().any(|tile| name.contains(tile));
        assert!(names.len() == cases.len() && names.iter().all(is_large), "{names:?}");
    }
}

#[test]
fn k_is_not_split_where_smaller_tiles_fill_the_gpu() {
    assert_eq!(substitutes(&passing("h100", &["bf16 tn 4096x512x4096"])), ["wgmma_bf16_128x128x64_tn"]);
}

/// The time of a product's kernels with their launches, from empty caches.
fn seconds(gpu: &str, case: &str) -> f64 {
    let capture = passing(gpu, &[case]);
    let mut replay = Command::new(env!("CARGO_BIN_EXE_replay"));
    let output = replay.arg(capture.path()).args(["--cold", "--json", "-"]).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let cycles: u64 =
        report["kernels"].as_array().unwrap().iter().map(|kernel| kernel["cycles"].as_u64().unwrap()).sum();
    cycles as f64 / (1e6 * f64::from(Gpu::preset(gpu).unwrap().device_properties().clock_mhz))
}

#[test]
fn a_large_product_reaches_70_percent_of_the_tensor_peak() {
    for (gpu, multiply_adds_per_sm_cycle) in [("h100", 2048.0), ("a100", 1024.0)] {
        let device = Gpu::preset(gpu).unwrap().device_properties();
        let peak = multiply_adds_per_sm_cycle * f64::from(device.sms * device.clock_mhz) * 1e6;
        let share = 4096_f64.powi(3) / seconds(gpu, "bf16 tn 4096x4096x4096") / peak;
        assert!(share >= 0.7, "{gpu}: {share}");
    }
}

#[test]
fn a_batch_of_one_reaches_70_percent_of_dram_bandwidth() {
    for gpu in ["h100", "a100"] {
        let device = Gpu::preset(gpu).unwrap().device_properties();
        let peak = 2e6 * f64::from(device.memory_clock_mhz) * f64::from(device.memory_bus_bits / 8);
        for transposes in ["tn", "nn"] {
            let share = 2.0 * 8192.0 * 4096.0 / seconds(gpu, &format!("bf16 {transposes} 8192x1x4096")) / peak;
            assert!(share >= 0.7, "{gpu}, {transposes}: {share}");
        }
    }
}
