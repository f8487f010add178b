//! What one execution of an instruction adds to the counters. It is multiplied by the executions once a kernel has
//! ended, so that issuing pays nothing for it.

use warpline_parser::{Class, Opcode, Register, WARP_SIZE};

use super::operands::{Operand, Operands};
use super::{Asynchronous, GROUP_WARPS, Gate, Kind, Op};
use crate::results::{Counter, Counters, InstructionResult, Stall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Work {
    /// Where its lanes are counted, if it does arithmetic.
    lanes: Option<Counter>,
    /// The registers that each lane reads and writes.
    registers: u8,
    /// The cycles for which it holds its sub-core's tensor core.
    tensor_cycles: u16,
    /// These two are a warp's share of a matrix product.
    tensor_work: u32,
    product_wavefronts: u16,
}

impl Work {
    pub(super) fn of(opcode: &Opcode<'_>, operands: &Operands, op: &Op) -> Self {
        let product =
            if let Kind::Asynchronous(Asynchronous::Product(product)) = op.kind { Some(product) } else { None };
        Self {
            lanes: lane_counter(opcode),
            registers: if product.is_some() { 0 } else { registers(&operands.read) + registers(&operands.written) },
            tensor_cycles: if product.is_some() || op.gate == Gate::Tensor { op.interval } else { 0 },
            tensor_work: tensor_work(opcode),
            product_wavefronts: product.map_or(0, |product| product.wavefronts / GROUP_WARPS as u16),
        }
    }

    /// Adds the work of all executions in `row`.
    pub fn count(&self, row: &InstructionResult, counters: &mut Counters) {
        counters[Counter::ThreadInstructions] += row.threads;
        if let Some(lanes) = self.lanes {
            counters[lanes] += row.threads;
        }
        counters[Counter::RegisterAccesses] += row.threads * u64::from(self.registers);
        // A warp that is predicated off takes no part in a product.
        let warps = row.threads.div_ceil(WARP_SIZE as u64).min(row.stalls[Stall::Selected]);
        counters[Counter::TensorCycles] += warps * u64::from(self.tensor_cycles);
        counters[Counter::TensorWork] += warps * u64::from(self.tensor_work);
        counters[Counter::ProductWavefronts] += warps * u64::from(self.product_wavefronts);
    }
}

fn lane_counter(opcode: &Opcode<'_>) -> Option<Counter> {
    // The compiler uses the multiplier's pipe for these, to spread the load.
    let multiplies_nothing = opcode.mnemonic == "VIADD" || ["MOV", "SHL", "IADD"].iter().any(|form| opcode.has(form));
    Some(match opcode.class {
        Class::Fp32 => Counter::Fp32Lanes,
        Class::Fp64 => Counter::Fp64Lanes,
        Class::Fp16 => Counter::Fp16Lanes,
        Class::IntegerMultiply if multiplies_nothing => Counter::AluLanes,
        Class::IntegerMultiply | Class::WideMultiply => Counter::ImadLanes,
        Class::Alu | Class::Unknown => Counter::AluLanes,
        Class::Transcendental | Class::Conversion => Counter::XuLanes,
        Class::Texture => Counter::TextureLanes,
        _ => return None,
    })
}

/// The general registers among `operands`. One that is named twice is read once.
fn registers(operands: &[Operand]) -> u8 {
    let is_new = |&(position, operand): &(usize, &Operand)| !operands[..position].contains(operand);
    let all = operands.iter().enumerate().filter(is_new).flat_map(|(_, operand)| operand.registers());
    all.filter(|register| matches!(register, Register::General(_))).count().min(i8::MAX as usize) as u8
}

/// Its multiply-adds, each weighted by the time that it takes beside one on 16-bit inputs.
fn tensor_work(opcode: &Opcode<'_>) -> u32 {
    let sixteenths = match opcode.mnemonic {
        "DMMA" => 256,
        "BMMA" | "BGMMA" => 1,
        "OMMA" => 4,
        "IMMA" if opcode.has("S4") || opcode.has("U4") => 4,
        "IMMA" | "IGMMA" | "QMMA" | "QGMMA" => 8,
        _ if opcode.has("TF32") => 32,
        _ => 16,
    };
    // A sparse product skips the half of its multiplications that have a zero.
    let performed = opcode.multiply_adds().unwrap_or(0) / if opcode.has("SP") { 2 } else { 1 };
    // No real shape comes near the limit, which keeps the sums of a made-up one from overflowing.
    (performed.min(1 << 20) * sixteenths / 16) as u32
}

#[cfg(test)]
mod tests {
    use warpline_parser::{Code, Instruction};

    use super::*;
    use crate::gpu::Parameters;
    use crate::program::Program;

    /// The counts that are not zero after one execution by a whole warp.
    fn counts(text: &str, destinations: &[u8], sources: &[u8]) -> Vec<(Counter, u64)> {
        let mut instruction = Instruction::new(0, text);
        instruction.destinations = destinations.iter().map(|&n| Register::General(n)).collect();
        instruction.sources = sources.iter().map(|&n| Register::General(n)).collect();
        let program = Program::decode(&Code::new("k", 90, vec![instruction]), &Parameters::h100(&[]), true);
        let (mut row, mut counters) = (InstructionResult { threads: 32, ..Default::default() }, Counters::default());
        row.stalls[Stall::Selected] = 1;
        program.work[0].count(&row, &mut counters);
        let is_telling = |counter| !matches!(counter, Counter::ThreadInstructions | Counter::TensorCycles);
        counters.iter().filter(|&(counter, count)| count > 0 && is_telling(counter)).collect()
    }

    #[test]
    fn arithmetic_counts_its_lanes_and_its_registers() {
        use Counter::*;
        assert_eq!(counts("FFMA", &[0], &[1, 2, 0]), [(Fp32Lanes, 32), (RegisterAccesses, 4 * 32)]);
        assert_eq!(counts("FMUL", &[0], &[1, 1]), [(Fp32Lanes, 32), (RegisterAccesses, 2 * 32)]);
        assert_eq!(counts("DADD", &[0], &[2, 4]), [(Fp64Lanes, 32), (RegisterAccesses, 6 * 32)]);
        assert_eq!(counts("IMAD", &[0], &[1, 2, 255]), [(ImadLanes, 32), (RegisterAccesses, 3 * 32)]);
        assert_eq!(counts("IMAD.MOV.U32", &[0], &[255, 255, 1]), [(AluLanes, 32), (RegisterAccesses, 2 * 32)]);
        assert_eq!(counts("LDG.E.128", &[4], &[2]), [(RegisterAccesses, 6 * 32)]);
    }

    #[test]
    fn a_product_is_weighted_by_its_inputs() {
        let work = |text| tensor_work(&Opcode::parse(text));
        let alike =
            ["HMMA.16816.F32", "HMMA.1688.F32.TF32", "IMMA.16832.S8.S8", "HMMA.SP.16832.F32", "OMMA.SF.16864.F32"];
        assert_eq!(alike.map(work), [2048; 5]);
        // Each of four warps has a quarter of the work, and of the 64 + 128 rows of 32 bytes.
        let of_group = [(Counter::TensorWork, 16 * 128 * 16), (Counter::ProductWavefronts, 12)];
        assert_eq!(counts("HGMMA.64x128x16.F32", &[24], &[24]), of_group);
    }
}
