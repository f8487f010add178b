//! The instructions that came with Blackwell.

use warpline_parser::Command;
use warpline_sim_core::{Gpu, Simulator};

use crate::build::*;

fn rtx5090() -> Gpu {
    Gpu::preset("rtx5090").unwrap()
}

/// The cycles of each instruction, where `warps` warps run nothing but `step`.
fn cycles_each(warps: u32, step: &Step) -> f64 {
    slope(&rtx5090(), 100, |count| kernel(1, warps, |_, _| times(count, |_| step.clone())))
}

#[test]
fn a_move_of_32_bits_issues_twice_as_often_as_one_of_64() {
    // Each sub-core has four warps.
    let each = |opcode| (cycles_each(16, &op(opcode, &[4], &[]).control(1, None, 0)) / 4.0).round() as u64;
    let interval = number(&rtx5090(), "pipes.alu.interval_cycles");
    assert_eq!(["MOV", "MOV.64", "LOP3.LUT"].map(each), [interval.div_ceil(2), interval, interval]);
}

#[test]
fn a_uniform_constant_load_is_awaited_but_leaves_the_unit_of_ldc_alone() {
    let chain = cycles_each(1, &op("LDCU", &[], &[]).control(2, Some(0), 1));
    assert!(chain >= number(&rtx5090(), "pipes.constant.latency_cycles") as f64, "{chain}");
    let [uniform, general] = ["LDCU", "LDC"].map(|opcode| cycles_each(4, &op(opcode, &[], &[]).control(1, Some(0), 0)));
    assert!(2.0 * uniform <= general, "{uniform} and {general}");
}

#[test]
fn a_kernel_with_tensor_memory_is_refused() {
    for opcode in ["UTCHMMA", "LDTM.x2"] {
        let launch = Command::Launch(kernel(1, 1, |_, _| vec![op(opcode, &[], &[])]));
        let error = Simulator::new(rtx5090()).run([Ok(launch)], &mut Vec::new()).unwrap_err().to_string();
        assert!(error.contains("tensor memory of sm_100"), "{error}");
    }
}
