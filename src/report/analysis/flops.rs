//! The arithmetic that a kernel does, by kind.

use serde::Serialize;
use warpline_parser::{Class, Instruction, Opcode, WARP_SIZE};
use warpline_sim_core::{KernelResult, Stall};

/// The warps that share one warp-group product.
const GROUP_WARPS: u64 = 4;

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
    pub(super) fn of(kernel: &KernelResult) -> Self {
        let mut flops = Self::default();
        for cost in &kernel.instructions {
            let instruction = &kernel.code.instructions[cost.index as usize];
            let (opcode, pipes) = (Opcode::parse(&instruction.opcode), &mut flops.instructions);
            let (operations, instructions) = match opcode.class {
                Class::Fp32 => (&mut flops.fp32, &mut pipes.fp32),
                Class::Fp64 => (&mut flops.fp64, &mut pipes.fp64),
                Class::Fp16 if opcode.has("MMA") => (&mut flops.fp16, &mut pipes.borrowing_fp16),
                Class::Fp16 => (&mut flops.fp16, &mut pipes.fp16),
                _ => {
                    let each = product_multiply_adds(opcode).map_or(0, |count| count.saturating_mul(2));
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

/// One warp's share of the multiply-adds of a matrix product, whose shape is written as `16816` or as `64x128x16`.
fn product_multiply_adds(opcode: Opcode) -> Option<u64> {
    let is_of_group = opcode.mnemonic.ends_with("GMMA");
    if opcode.class != Class::Tensor && !is_of_group {
        return None;
    }
    let shape = opcode.modifiers().find(|modifier| modifier.starts_with(|c: char| c.is_ascii_digit()))?;
    let volume = if shape.contains('x') {
        shape.split('x').try_fold(1, |volume: u64, side| volume.checked_mul(side.parse().ok()?))?
    } else {
        let (area, depth) =
            shape.strip_prefix("168").map(|k| (16 * 8, k)).or(shape.strip_prefix("88").map(|k| (8 * 8, k)))?;
        area * u64::from(depth.parse::<u16>().ok()?)
    };
    Some(match shape {
        _ if is_of_group => volume / GROUP_WARPS,
        // Volta does four such products at once, in four steps if their sums are FP32 and otherwise in two.
        "884" if opcode.mnemonic == "HMMA" && !opcode.has("F32") => 2 * volume,
        _ => volume,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_does_the_work_of_its_shape() {
        for (text, expected) in [
            ("HMMA.16816.F32", Some(16 * 8 * 16)),
            ("HMMA.SP.16832.F32.BF16", Some(16 * 8 * 32)),
            ("IMMA.8816.S8.S8", Some(8 * 8 * 16)),
            ("DMMA.8x8x4", Some(8 * 8 * 4)),
            ("HMMA.884.F32.F32.STEP0", Some(8 * 8 * 4)),
            ("QGMMA.64x128x32.F32.E4M3.E4M3", Some(16 * 128 * 32)),
            ("LDG.E.128", None),
        ] {
            assert_eq!(product_multiply_adds(Opcode::parse(text)), expected, "{text}");
        }
    }
}
