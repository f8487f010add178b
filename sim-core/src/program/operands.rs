//! The registers that an instruction really reads and writes.
//!
//! A trace lists a wide operand by its first register only, and Accel-Sim's lists no predicates.

use warpline_parser::{Class, Instruction, Opcode, Register, Space};

/// An operand and the number of consecutive registers that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub first: Register,
    pub width: u8,
}

impl Operand {
    pub fn registers(self) -> impl Iterator<Item = Register> {
        let width = if self.first.is_constant() { 0 } else { self.width };
        (0..width).map(move |n| self.first.plus(n))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Operands {
    pub written: Vec<Operand>,
    /// In operand order.
    pub read: Vec<Operand>,
}

/// Stands in for every predicate of a trace that lists none.
const SOME_PREDICATE: Operand = Operand { first: Register::Predicate(0), width: 1 };

pub(super) fn of(instruction: &Instruction, opcode: &Opcode<'_>) -> Operands {
    let (mut destinations, mut sources) = (&instruction.destinations[..], &instruction.sources[..]);
    let abridged = !instruction.has_all_operands() && destinations.is_empty();
    // Where the first operand is a predicate, Accel-Sim lists the result as a source.
    if abridged && !sources.is_empty() && matches!(opcode.mnemonic, "SHFL" | "ATOM" | "ATOMG" | "LOP3") {
        (destinations, sources) = sources.split_at(1);
    }
    let operand = |first: Register, width: u8| match first {
        Register::General(_) | Register::Uniform(_) => Operand { first, width },
        _ => Operand { first, width: 1 },
    };
    let is_data = |register: &&Register| matches!(register, Register::General(_));
    let data_sources = sources.iter().filter(is_data).count();
    let mut data_seen = 0;
    let read = sources.iter().map(|source| {
        let position = data_seen;
        data_seen += usize::from(is_data(&source));
        operand(*source, source_width(opcode, position, data_sources))
    });
    let mut operands = Operands {
        written: destinations.iter().map(|&first| operand(first, result_width(opcode))).collect(),
        read: read.chain(instruction.guard.map(|guard| operand(guard, 1))).collect(),
    };
    if abridged && (opcode.mnemonic.ends_with("SETP") || matches!(opcode.mnemonic, "LOP3" | "PLOP3" | "FCHK")) {
        operands.written.push(SOME_PREDICATE);
    } else if abridged && matches!(opcode.class, Class::Branch | Class::Exit) {
        operands.read.push(SOME_PREDICATE);
    }
    operands
}

/// Whether the trace says where an instruction accesses memory. For a surface, NVBit can give only a coordinate.
pub(super) fn has_addresses(instruction: &Instruction) -> bool {
    instruction.address_operands > 0 && (instruction.has_all_operands() || !instruction.opcode.starts_with("SU"))
}

/// The registers that hold what a memory instruction moves for each lane.
pub(super) fn data_width(opcode: &Opcode<'_>) -> u8 {
    match matrices(opcode) {
        0 => opcode.access_bytes().div_ceil(4) as u8,
        matrices => matrices,
    }
}

pub(super) fn matrices(opcode: &Opcode<'_>) -> u8 {
    match opcode.mnemonic {
        "LDSM" | "STSM" if opcode.has("4") => 4,
        "LDSM" | "STSM" if opcode.has("2") => 2,
        "LDSM" | "STSM" => 1,
        _ => 0,
    }
}

/// Whether a conversion gives, and whether it takes, 64 bits.
pub(super) fn conversion_is_wide(opcode: &Opcode<'_>) -> (bool, bool) {
    let wide_float = opcode.has("F64");
    let wide_integer = opcode.has("S64") || opcode.has("U64");
    match opcode.mnemonic {
        "F2I" => (wide_integer, wide_float),
        "I2F" => (wide_float, wide_integer),
        "F2F" => {
            let mut types = opcode.modifiers().filter(|modifier| matches!(*modifier, "F16" | "BF16" | "F32" | "F64"));
            (types.next() == Some("F64"), types.next() == Some("F64"))
        }
        _ => (wide_float, wide_float),
    }
}

/// Whether all its operands are 64-bit integers. A shift names such a type too, but takes each word by itself.
pub(super) fn is_wide_integer(opcode: &Opcode<'_>) -> bool {
    let mnemonic = opcode.mnemonic.trim_start_matches('U');
    matches!(mnemonic, "IADD" | "IADD3" | "MOV" | "SEL" | "ISETP" | "IMNMX") && opcode.access_bytes() == 8
}

/// An access of 256 bits names two operands of four registers.
fn data_operand_width(opcode: &Opcode<'_>) -> u8 {
    data_width(opcode).min(4)
}

fn result_width(opcode: &Opcode<'_>) -> u8 {
    match opcode.class {
        Class::Load | Class::Atomic | Class::ConstantLoad => data_operand_width(opcode),
        Class::Fp64 => 2,
        Class::Conversion => 1 + u8::from(conversion_is_wide(opcode).0),
        Class::Tensor => accumulator_width(opcode),
        _ if matches!(opcode.mnemonic, "CS2R" | "CS2UR") => 2 - u8::from(opcode.has("32")),
        _ => 1 + u8::from(opcode.has("WIDE") || opcode.has("64") || is_wide_integer(opcode)),
    }
}

/// The width of the source at `position` among `count` general registers.
fn source_width(opcode: &Opcode<'_>, position: usize, count: usize) -> u8 {
    let address_width = 1 + u8::from(opcode.has("E") && opcode.space != Some(Space::Shared));
    match opcode.class {
        Class::AsyncCopy => 1 + u8::from(position > 0),
        Class::Load | Class::Store | Class::Atomic | Class::Reduction | Class::Prefetch if position == 0 => {
            address_width
        }
        Class::Store | Class::Atomic | Class::Reduction => data_operand_width(opcode),
        Class::Fp64 => 2,
        Class::Conversion => 1 + u8::from(conversion_is_wide(opcode).1),
        Class::WideMultiply => 1 + u8::from(position > 0 && position + 1 == count),
        Class::Tensor if position == 2 => accumulator_width(opcode),
        // The scales of a block-scaled product, and their selector.
        Class::Tensor if position > 2 && opcode.has("SF") => 1,
        Class::Tensor if opcode.mnemonic == "QMMA" && opcode.has("16816") => 2 >> position.min(1),
        Class::Tensor if ["16816", "16832", "16864", "TF32"].iter().any(|shape| opcode.has(shape)) => {
            4 >> position.min(1)
        }
        Class::Tensor if opcode.has("1688") => 2 >> position.min(1),
        Class::Tensor => 2,
        _ => 1 + u8::from(is_wide_integer(opcode)),
    }
}

fn accumulator_width(opcode: &Opcode<'_>) -> u8 {
    let small = opcode.has("884") || opcode.has("8816") || opcode.modifiers().nth(1) == Some("F16");
    if small && opcode.mnemonic != "DMMA" { 2 } else { 4 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str, destinations: &[u8], sources: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let mut instruction = Instruction::new(0, text);
        instruction.destinations = destinations.iter().map(|&n| Register::General(n)).collect();
        instruction.sources = sources.iter().map(|&n| Register::General(n)).collect();
        let Operands { written, read } = of(&instruction, &Opcode::parse(text));
        let general = |operands: Vec<Operand>| {
            let registers = operands.into_iter().flat_map(Operand::registers);
            registers.filter_map(|register| if let Register::General(n) = register { Some(n) } else { None }).collect()
        };
        (general(written), general(read))
    }

    #[test]
    fn wide_operands_cover_their_upper_registers() {
        assert_eq!(numbers("LDG.E.128", &[4], &[2]), (vec![4, 5, 6, 7], vec![2, 3]));
        assert_eq!(numbers("STS.64", &[], &[1, 8]), (vec![], vec![1, 8, 9]));
        assert_eq!(numbers("DADD", &[0], &[2, 255]), (vec![0, 1], vec![2, 3]));
        assert_eq!(numbers("IMAD.WIDE", &[4], &[0, 6]), (vec![4, 5], vec![0, 6, 7]));
        assert_eq!(numbers("F2F.F32.F64", &[1], &[2]), (vec![1], vec![2, 3]));
        assert_eq!(numbers("LDSM.16.M88.2", &[2], &[0]), (vec![2, 3], vec![0]));
        assert_eq!(numbers("HMMA.16816.F32", &[0], &[4, 8, 0]), (vec![0, 1, 2, 3], vec![4, 5, 6, 7, 8, 9, 0, 1, 2, 3]));
    }

    #[test]
    fn blackwells_operands_cover_theirs() {
        assert_eq!(numbers("IADD.64", &[4], &[2, 8]), (vec![4, 5], vec![2, 3, 8, 9]));
        assert_eq!(numbers("IMNMX.S64", &[4], &[2]), (vec![4, 5], vec![2, 3]));
        assert_eq!(numbers("ISETP.GE.U64.AND", &[], &[2]), (vec![], vec![2, 3]));
        assert_eq!(numbers("SHF.L.U64.HI", &[4], &[2, 7]), (vec![4], vec![2, 7]));
        assert_eq!(numbers("LDG.E.ENL2.256", &[8, 0], &[4]), (vec![8, 9, 10, 11, 0, 1, 2, 3], vec![4, 5]));
        assert_eq!(numbers("QMMA.16816.F16.E4M3.E4M3", &[0], &[4, 8, 0]), (vec![0, 1], vec![4, 5, 8, 0, 1]));
        let (_, read) = numbers("OMMA.SF.16864.F32.E2M1.E2M1.E8", &[0], &[4, 8, 255, 12, 14]);
        assert_eq!(read, [4, 5, 6, 7, 8, 9, 12, 14]);
        let pair = Operand { first: Register::uniform(62), width: 2 };
        assert_eq!(pair.registers().map(|register| register.to_string()).collect::<Vec<_>>(), ["UR62", "UR63"]);
    }

    #[test]
    fn a_result_that_accel_sim_lists_as_a_source_is_written() {
        assert_eq!(numbers("SHFL.BFLY", &[], &[3, 2]), (vec![3], vec![2]));
    }
}
