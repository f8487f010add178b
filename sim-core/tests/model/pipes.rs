//! The rates of pipes, also where they are faster than those which the code was compiled for.

use warpline_sim_core::Gpu;

use crate::build::*;

/// The cycles of each round of `steps` with these changes to the H100.
fn round(changes: &[(&str, &str)], steps: &[Step]) -> f64 {
    slope(&gpu(changes), 50, |rounds| kernel(1, 1, |_, _| (0..rounds).flat_map(|_| steps.to_vec()).collect()))
}

#[test]
fn a_chain_follows_the_latency_of_its_pipe_in_both_directions() {
    let chain = [op("FFMA", &[4], &[4, 1]).control(4, None, 0)];
    let rounds = ["2", "3", "4", "6"].map(|cycles| round(&[("pipes.fp32.latency_cycles", cycles)], &chain));
    assert_eq!(rounds, [2.0, 3.0, 4.0, 6.0]);
}

#[test]
fn a_stall_for_another_pipe_stays() {
    let (faster, chain) = ([("pipes.fp32.latency_cycles", "2")], [op("DADD", &[4], &[4, 2]).control(8, None, 0)]);
    assert_eq!(round(&faster, &chain), 8.0);
    // The multiply-add could go on sooner, but the addition of doubles beside it cannot.
    let both = [op("DADD", &[4], &[4, 2]).control(4, None, 0), op("FFMA", &[8], &[8, 1]).control(4, None, 0)];
    assert_eq!(round(&faster, &both), 8.0);
}

#[test]
fn independent_instructions_follow_the_interval_of_their_pipe() {
    let products: Vec<_> = times(8, |n| op("HMMA.16816.F32", &[16 + 4 * n as u8], &[0, 4]).control(6, None, 0));
    let rounds = ["3", "6"].map(|cycles| round(&[("pipes.tensor.interval_cycles", cycles)], &products));
    assert_eq!(rounds, [8.0 * 3.0, 8.0 * 6.0]);
}

/// The multiply-adds that an SM of a preset does in a cycle, with `opcode`, of which each does `multiply_adds`.
fn tensor_rate(preset: &str, opcode: &str, multiply_adds: f64) -> f64 {
    let products = |rounds| repeated(rounds, |_| times(256, |n| op(opcode, &[16 + 4 * (n % 8) as u8], &[0, 4])));
    let cycles = slope(&Gpu::preset(preset).unwrap(), 20, |rounds| kernel(1, 4, |_, _| products(rounds)));
    // The loop's branch takes a little of the time.
    (4.0 * 256.0 * multiply_adds / cycles / 32.0).round() * 32.0
}

/// The rates follow from the TFLOPS, SMs and clocks in NVIDIA's whitepapers.
#[test]
fn each_preset_has_the_tensor_rates_of_its_card() {
    let rates = [
        ("a100", [1024.0, 1024.0]),
        ("a40", [512.0, 512.0]),
        ("rtx-a6000", [512.0, 512.0]),
        ("rtx3070", [512.0, 256.0]),
        ("rtx3090", [512.0, 256.0]),
        ("l40", [256.0, 256.0]),
        ("rtx4090", [512.0, 256.0]),
        ("rtx5090", [512.0, 256.0]),
    ];
    for (preset, expected) in rates {
        let opcodes = ["HMMA.16816.F16", "HMMA.16816.F32"];
        assert_eq!(opcodes.map(|opcode| tensor_rate(preset, opcode, 2048.0)), expected, "{preset}");
    }
    assert_eq!(tensor_rate("rtx3090", "HMMA.1688.F32.TF32", 1024.0), 128.0);
    assert_eq!(tensor_rate("rtx3090", "IMMA.16832.S8.S8", 4096.0), 1024.0);
    assert_eq!(["HMMA.1688.F16", "HMMA.1688.F32"].map(|opcode| tensor_rate("rtx2060", opcode, 1024.0)), [512.0, 256.0]);
    assert_eq!(tensor_rate("v100", "HMMA.884.F16.F16.STEP0", 512.0), 512.0);
    assert_eq!(tensor_rate("v100", "HMMA.884.F32.F32.STEP0", 256.0), 512.0);
}

#[test]
fn a_slow_fp64_pipe_also_has_the_wide_conversions() {
    let mix = |n: u64| {
        let result = 16 + 2 * (n % 8) as u8;
        if n.is_multiple_of(2) { op("I2F.F64", &[result], &[0]) } else { op("DADD", &[result], &[0, 2]) }
    };
    let pair = |preset| slope(&Gpu::preset(preset).unwrap(), 40, |pairs| kernel(1, 1, |_, _| times(2 * pairs, mix)));
    assert_eq!([pair("a40"), pair("a100")], [64.0 + 64.0, 8.0]);
}
