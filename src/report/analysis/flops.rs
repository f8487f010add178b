//! The arithmetic that a kernel does, by kind.

use serde::Serialize;
use warpline_parser::{Class, Instruction, Opcode, WARP_SIZE};
use warpline_sim_core::{InstructionResult, Stall};

use super::Step;

/// Operations, a multiply-add counting as two.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Flops {
    pub fp32: u64,
    pub fp64: u64,
    /// FP16 and BF16, outside the tensor cores.
    pub fp16: u64,
    /// Of matrix products, whatever their type.
    pub tensor: u64,
    #[serde(skip)]
    pub(super) instructions: PipeInstructions,
}

/// Warp instructions by pipe. Each takes its pipe whatever its lanes and its operation.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PipeInstructions {
    pub fp32: u64,
    pub fp64: u64,
    pub fp16: u64,
    /// `HFMA2.MMA`, which is plain FP16 arithmetic that borrows the tensor cores as a second pipe.
    pub borrowing_fp16: u64,
}

impl Flops {
    pub(super) fn of(costs: &[InstructionResult], code: &[Step]) -> Self {
        let mut flops = Self::default();
        for (cost, &(instruction, opcode)) in costs.iter().zip(code) {
            let pipes = &mut flops.instructions;
            let (operations, instructions) = match opcode.class {
                Class::Fp32 => (&mut flops.fp32, &mut pipes.fp32),
                Class::Fp64 => (&mut flops.fp64, &mut pipes.fp64),
                Class::Fp16 if opcode.has("MMA") => (&mut flops.fp16, &mut pipes.borrowing_fp16),
                Class::Fp16 => (&mut flops.fp16, &mut pipes.fp16),
                _ => {
                    let each = opcode.multiply_adds().map_or(0, |count| count.saturating_mul(2));
                    flops.tensor = flops.tensor.saturating_add(each.saturating_mul(cost.threads / WARP_SIZE as u64));
                    continue;
                }
            };
            *operations += cost.threads * lane_operations(instruction, opcode);
            *instructions += cost.stalls[Stall::Selected];
        }
        flops
    }
}

fn lane_operations(instruction: &Instruction, opcode: Opcode) -> u64 {
    let does = |operation| opcode.mnemonic.contains(operation);
    let operations = if does("FMA") { 2 } else { u64::from(does("ADD") || does("MUL")) };
    match opcode.class {
        // The compiler also uses these to widen a half, and to load a constant.
        Class::Fp16 if opcode.has("F32") || instruction.sources.iter().all(|source| source.is_constant()) => 0,
        Class::Fp16 => 2 * operations,
        _ => operations,
    }
}
