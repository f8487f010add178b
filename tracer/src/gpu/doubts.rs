//! The instructions of which NVBit cannot show everything. A launch gets their caveats only if it executes them.

use std::collections::BTreeMap;

use warpline_parser::sass::Cubin;
use warpline_parser::{Code, Instruction, Opcode};

use crate::names::brief_name;
use crate::recorder::Caveat;

/// The caveats of each doubtful instruction, by its index.
pub(super) type Doubts = BTreeMap<u32, Vec<Caveat>>;

/// The instructions that move memory through TMA.
const TMA_TRANSFERS: [&str; 7] = ["UTMALDG", "UTMASTG", "UTMAREDG", "UTMAPF", "UBLKCP", "UBLKRED", "UBLKPF"];

/// A loop that waits for a clock branches back within this many instructions of reading it.
const CLOCK_LOOP_INSTRUCTIONS: usize = 16;

pub(super) fn of_function(code: &Code, cubin: Option<&Cubin>, has_control_bits: bool) -> Doubts {
    let of_calls = cubin.map(driver_calls).unwrap_or_default();
    let caveats = |instruction: &Instruction| {
        if TMA_TRANSFERS.contains(&Opcode::parse(&instruction.opcode).mnemonic) {
            Some(vec![Caveat::new("TMA", "the kernel uses TMA, and the trace lacks the addresses of those transfers")])
        } else {
            (instruction.opcode.starts_with("CALL.ABS") && !of_calls.is_empty()).then(|| of_calls.clone())
        }
    };
    let indexed = (0..).zip(&code.instructions);
    let mut doubts: Doubts = indexed.filter_map(|(index, instruction)| Some((index, caveats(instruction)?))).collect();
    for index in (0..code.instructions.len()).filter(|&index| waits_for_clock(&code.instructions[index..])) {
        let message = "the kernel reads a clock in a loop, and made as many rounds as it had time for under the probes";
        doubts.entry(index as u32).or_default().push(Caveat::new("clock", message));
    }
    if !has_control_bits {
        let name = brief_name(&code.name);
        let message = format!("NVBit has no cubin for {name}, so it has no control bits in the trace");
        doubts.entry(0).or_default().push(Caveat::new("no control bits", message));
    }
    doubts
}

/// Whether `rest` starts with a read of a clock, in a short loop.
fn waits_for_clock(rest: &[Instruction]) -> bool {
    let text = rest[0].text.as_deref().unwrap_or_default();
    let goes_back = |later: &Instruction| {
        later.opcode.starts_with("BRA") && later.immediates.last().is_some_and(|&target| target <= rest[0].pc.into())
    };
    (text.contains("SR_CLOCK") || text.contains("SR_GLOBALTIMER"))
        && rest.iter().take(CLOCK_LOOP_INSTRUCTIONS).any(goes_back)
}

/// What an absolute call in this cubin may run beyond NVBit's sight. Its target is not known before the driver links it.
fn driver_calls(cubin: &Cubin) -> Vec<Caveat> {
    let caveat = |name: &str, is_defined: bool| match name {
        _ if name.contains("LaunchDevice") => Some(Caveat::new(
            "children",
            "NVBit does not see kernels that the device launches, so they are not in the trace",
        )),
        "malloc" | "free" if !is_defined => Some(Caveat::driver_call("device malloc and free")),
        "vprintf" if !is_defined => Some(Caveat::driver_call("device printf")),
        _ => None,
    };
    cubin.symbols.iter().filter_map(|symbol| caveat(&symbol.name, symbol.section.is_some())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_transfer_by_tma_is_doubtful() {
        let texts = ["LDG.E R0, [R2.64]", "UTMALDG.2D [UR8], [UR4]", "UTMACMDFLUSH", "EXIT"];
        let instructions = (0..).step_by(16).zip(texts).map(|(pc, text)| Instruction::parse(pc, text).unwrap());
        let code = Code::new("k", 90, instructions.collect());
        assert_eq!(of_function(&code, None, true).into_keys().collect::<Vec<_>>(), [1]);
        assert_eq!(of_function(&code, None, false).into_keys().collect::<Vec<_>>(), [0, 1]);
    }

    #[test]
    fn a_clock_is_doubtful_only_in_a_loop() {
        let texts = ["CS2R R2, SR_CLOCKLO", "CS2R R4, SR_CLOCKLO", "ISETP.GE.AND P0, PT, R4, R2, PT", "@!P0 BRA 0x10"];
        let instructions = (0..).step_by(16).zip(texts).map(|(pc, text)| Instruction::parse(pc, text).unwrap());
        let doubts = of_function(&Code::new("k", 90, instructions.collect()), None, true);
        assert_eq!(doubts.into_keys().collect::<Vec<_>>(), [1]);
    }
}
