//! Some tracers write junk for a kernel's registers, shared memory and architecture. This estimates them from what
//! the kernel executed.

use std::ops::RangeInclusive;

use super::header::Header;
use crate::{Batch, Class, Instruction, Kernel, Opcode, Register, Result, Space, WARP_SIZE};

const REGISTERS: RangeInclusive<i64> = 1..=255;
const ARCHITECTURES: RangeInclusive<i64> = 30..=199;
/// From sm_90, a block's shared addresses start after the driver's reserve.
const SHARED_RESERVE: u64 = 1024;
/// The bits of a shared address above these name a block of the cluster.
const SHARED_WINDOW: u64 = 1 << 24;

fn plausible(value: Option<i64>, range: RangeInclusive<i64>) -> Option<u32> {
    value.filter(|value| range.contains(value)).map(|value| value as u32)
}

/// The header's architecture, unless it is junk.
pub fn stated_architecture(header: &Header) -> Option<u32> {
    plausible(header.architecture, ARCHITECTURES)
}

/// The oldest architecture whose compiler would have written `instructions`.
pub fn infer_architecture(instructions: &[Instruction]) -> u32 {
    if instructions.iter().any(|instruction| instruction.pc % 16 == 8) {
        return 61;
    }
    let oldest = |instruction: &Instruction| {
        let opcode = Opcode::parse(&instruction.opcode);
        match opcode.mnemonic {
            "QMMA" | "OMMA" => 120,
            "IADD" if opcode.has("64") => 120,
            "LDCU" => 100,
            // Up to sm_89 a kernel's first instruction, which loads the stack pointer, is a move.
            "LDC" if instruction.pc == 0 => 90,
            "VIADD" | "VIMNMX" | "VIADDMNMX" | "REDG" | "STSM" | "ELECT" => 90,
            "ARRIVES" | "LDGSTS" | "LDGDEPBAR" | "REDUX" | "DMMA" | "I2FP" => 80,
            "LDG" | "STG" if !opcode.has("SYS") && !opcode.has("STRONG") => 80,
            _ if opcode.class == Class::Asynchronous => 90,
            "LDSM" | "S2UR" => 75,
            _ if opcode.class == Class::Uniform => 75,
            _ => 70,
        }
    };
    instructions.iter().map(oldest).max().unwrap_or(70)
}

/// Sets the registers and shared memory of `kernel` from `header`, with a caveat if any had to be assumed.
pub fn set_resources(header: &Header, kernel: &mut Kernel) -> Result<()> {
    let architecture = stated_architecture(header);
    // One failed query leaves all three unset, so when one is impossible the others are only believed with care.
    let is_junk = |value: Option<i64>, range| value.is_some() && plausible(value, range).is_none();
    let (junk_architecture, junk_registers) =
        (is_junk(header.architecture, ARCHITECTURES), is_junk(header.registers, REGISTERS));
    let mut registers = plausible(header.registers, REGISTERS);
    let mut shared_bytes = plausible(header.shared_bytes, 0..=u32::MAX.into());
    if junk_architecture || junk_registers {
        registers = registers.filter(|&stated| stated >= registers_used(&kernel.code.instructions));
        let used = shared_bytes_used(kernel)?;
        shared_bytes = shared_bytes.filter(|&stated| {
            stated == used || registers.or(architecture).is_some() && (used..1 << 18).contains(&stated)
        });
    }
    kernel.launch.registers = registers.unwrap_or_else(|| registers_used(&kernel.code.instructions));
    kernel.launch.shared_bytes = shared_bytes.map_or_else(|| shared_bytes_used(kernel), Ok)?;

    let (launch, code) = (&kernel.launch, &kernel.code);
    let fields = [
        ("nregs", header.registers, registers, format!("{} registers from those used", launch.registers)),
        (
            "shmem",
            header.shared_bytes,
            shared_bytes,
            format!("{} bytes of shared memory from its addresses", launch.shared_bytes),
        ),
        ("binary version", header.architecture, architecture, format!("sm_{} from the opcodes", code.architecture)),
    ];
    let (found, assumed): (Vec<_>, Vec<_>) = fields
        .into_iter()
        .filter(|(_, _, believed, _)| believed.is_none())
        .map(|(key, stated, _, assumed)| {
            (stated.map_or(format!("no {key}"), |value| format!("{key} = {value}")), assumed)
        })
        .unzip();
    if !found.is_empty() {
        let message = format!("the header cannot be right ({}); assumed {}", found.join(", "), assumed.join(", "));
        kernel.launch.add_caveat("header", message);
    }
    Ok(())
}

fn registers_used(instructions: &[Instruction]) -> u32 {
    // The compiler's count is two above the registers in use, and a wide operand is listed only by its first.
    let count = |instruction: &Instruction| {
        let opcode = Opcode::parse(&instruction.opcode);
        let width = if opcode.class == Class::Tensor { 4 } else { opcode.access_bytes().div_ceil(4) };
        let number = |register: &Register| match *register {
            Register::General(number) if !register.is_constant() => Some(u32::from(number)),
            _ => None,
        };
        let written = instruction.destinations.iter().filter_map(number).map(|first| first + width);
        written.chain(instruction.sources.iter().filter_map(number).map(|first| first + 1)).max()
    };
    (instructions.iter().filter_map(count).max().unwrap_or(0) + 2).min(255)
}

fn shared_bytes_used(kernel: &Kernel) -> Result<u32> {
    let shared_width = |instruction: &Instruction| {
        let opcode = Opcode::parse(&instruction.opcode);
        let is_paired_copy = opcode.class == Class::AsyncCopy && instruction.address_operands == 2;
        (opcode.space == Some(Space::Shared) || is_paired_copy).then(|| u64::from(opcode.access_bytes()))
    };
    let widths: Vec<_> = kernel.code.instructions.iter().map(shared_width).collect();
    let blocks = if widths.iter().any(Option::is_some) { kernel.blocks.count() } else { 0 };
    let (mut end, mut batch) = (0, Batch::default());
    for n in 0..blocks {
        for mut warp in kernel.blocks.open(n)?.warps {
            while warp.read_more(&mut batch)? {
                for step in batch.instructions(&kernel.code) {
                    let (Some(width), Some(addresses)) = (widths[step.index as usize], step.addresses().next()) else {
                        continue;
                    };
                    let ends = |address: &u64| address % SHARED_WINDOW + width;
                    end = addresses.decode(step.mask, &mut [0; WARP_SIZE]).iter().map(ends).fold(end, u64::max);
                }
            }
        }
    }
    Ok(end.saturating_sub(if kernel.code.architecture >= 90 { SHARED_RESERVE } else { 0 }) as u32)
}
