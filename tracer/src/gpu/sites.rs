//! Where probes go. A site is an instruction whose mask or addresses cannot be inferred from the site before it.

use std::ops::Range;

use warpline_parser::{Class, Instruction, Opcode, Register};

/// Divides a function into stretches, each a site and the instructions that then run with the site's active lanes.
///
/// `further` are further instructions to probe: those with values to record, and those at which NVBit's own
/// control-flow graph starts a block.
pub(super) fn stretches(function: &[Instruction], further: &[usize]) -> Vec<Range<usize>> {
    // Any instruction can be the target of a computed jump.
    let mut is_site = vec![function.iter().any(jumps_through_register); function.len() + 1];
    for &head in further.iter().chain(&[0, function.len()]) {
        is_site[head] = true;
    }
    for (index, instruction) in function.iter().enumerate() {
        is_site[index] |= instruction.guard.is_some() || instruction.address_operands > 0;
        if steers_lanes(instruction) {
            is_site[index + 1] = true;
            for &target in &instruction.immediates {
                if let Ok(index) = function.binary_search_by_key(&target, |candidate| candidate.pc.into()) {
                    is_site[index] = true;
                }
            }
        }
    }
    let sites: Vec<_> = (0..is_site.len()).filter(|&index| is_site[index]).collect();
    sites.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// Whether NVBit cannot put a probe on this instruction: on Ampere and Ada, one on a relative call faults (its issue 142).
pub(super) fn refuses_probes(instruction: &Instruction, architecture: u32) -> bool {
    (80..90).contains(&architecture) && instruction.opcode.starts_with("CALL.REL")
}

/// Whether the lanes that come to the instruction at `index` are always just those that leave the one before it.
pub(super) fn follows_directly(function: &[Instruction], index: usize) -> bool {
    let jumps_here = |other: &Instruction| steers_lanes(other) && other.immediates.contains(&function[index].pc.into());
    index > 0 && !steers_lanes(&function[index - 1]) && !function.iter().any(jumps_here)
}

/// Whether the lanes that reach the next instruction may differ from those that came to this one.
fn steers_lanes(instruction: &Instruction) -> bool {
    let class = Opcode::parse(&instruction.opcode).class;
    matches!(class, Class::Branch | Class::Convergence | Class::Exit | Class::Barrier | Class::Unknown)
}

/// A return does not count: it lands after a call, which is a site anyway.
fn jumps_through_register(instruction: &Instruction) -> bool {
    let is_address = |register: &Register| matches!(register, Register::General(_) | Register::Uniform(_));
    match Opcode::parse(&instruction.opcode).mnemonic {
        "BRX" | "BRXU" | "JMX" | "JMXU" => true,
        "CALL" => instruction.sources.iter().any(is_address),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sites(texts: &[&str], block_heads: &[usize]) -> Vec<usize> {
        let function: Vec<_> =
            (0..).step_by(16).zip(texts).map(|(pc, text)| Instruction::parse(pc, text).unwrap()).collect();
        stretches(&function, block_heads).iter().map(|stretch| stretch.start).collect()
    }

    #[test]
    fn plain_arithmetic_shares_a_probe() {
        let code =
            ["MOV R0, 0x20", "MOV R1, RZ", "MOV R2, RZ", "@P0 MOV R3, RZ", "FADD R0, R0, R0", "STS [R0], R1", "EXIT"];
        assert_eq!(sites(&code, &[]), [0, 3, 5]);
        assert_eq!(sites(&code, &[1]), [0, 1, 3, 5]);
    }

    #[test]
    fn both_ends_of_a_branch_are_probed() {
        let code = ["MOV R0, RZ", "MOV R1, RZ", "IADD3 R0, R0, 0x1, RZ", "BRA P0, 0x20", "BAR.SYNC 0x0", "EXIT"];
        assert_eq!(sites(&code, &[]), [0, 2, 4, 5]);
    }

    #[test]
    fn a_computed_jump_makes_every_instruction_a_site() {
        assert_eq!(sites(&["MOV R0, RZ", "MOV R1, RZ", "BRX R0 -0x30", "EXIT"], &[]), [0, 1, 2, 3]);
    }
}
