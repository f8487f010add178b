//! Finds the instructions that the model does not time, and gives a launch the caveats of those that it executed.

use std::collections::{BTreeMap, BTreeSet};

use warpline_parser::{Class, Code, Instruction, Opcode};

use super::Loaded;
use super::operands::has_addresses;
use super::polling::{self, Read};
use crate::gpu::{BlockNeeds, Gpu};
use crate::results::{Caveat, Tally};

/// A sentence names this many opcodes, and this many characters of each.
const NAMED_OPCODES: usize = 8;
const NAMED_CHARACTERS: usize = 40;

/// The constant banks with a kernel's parameters, and with the addresses of functions and variables.
const PARAMETER_BANK: u8 = 0;
const ADDRESS_BANK: u8 = 4;

/// The instructions that may deserve a caveat, by index.
pub(super) fn find(code: &Code) -> Vec<(usize, Caveat)> {
    let alone = code.instructions.iter().map(|instruction| of_instruction(instruction, code.architecture));
    let polls = polling::find(code).into_iter().flat_map(|(index, read)| {
        let takes_work = (read == Read::Counter).then_some((index, Caveat::WorkQueue));
        [(index, Caveat::Polling)].into_iter().chain(takes_work)
    });
    alone.enumerate().filter_map(|(index, caveat)| Some((index, caveat?))).chain(polls).collect()
}

fn of_instruction(instruction: &Instruction, architecture: u32) -> Option<Caveat> {
    let opcode = Opcode::parse(&instruction.opcode);
    let lacks_addresses = !has_addresses(instruction);
    match opcode.class {
        Class::Unknown => Some(Caveat::UnknownOpcode),
        Class::Asynchronous if opcode.mnemonic == "ARRIVES" && lacks_addresses => Some(Caveat::HopperUnit),
        Class::Texture if lacks_addresses => Some(Caveat::Texture),
        Class::ConstantLoad if opcode.mnemonic == "LDC" && lacks_addresses => {
            of_constant_load(instruction, architecture)
        }
        // Its loop may lie in a caller, or in code that the trace lacks because no warp had to try again.
        Class::Atomic if opcode.has("CAS") || opcode.has("CAST") => Some(Caveat::Polling),
        Class::Convergence if opcode.mnemonic == "NANOSLEEP" && instruction.immediates.is_empty() => {
            Some(Caveat::Sleep)
        }
        Class::Prefetch if lacks_addresses => Some(Caveat::Prefetch),
        _ => None,
    }
}

fn of_constant_load(instruction: &Instruction, architecture: u32) -> Option<Caveat> {
    let bank = instruction.constant.map(|constant| constant.bank);
    if bank == Some(ADDRESS_BANK) {
        // The compiler reads this bank through a register that is the same in all lanes.
        None
    } else if instruction.sources.iter().any(|register| !register.is_constant()) {
        Some(Caveat::IndexedConstant)
    } else if instruction.has_all_operands() {
        None
    } else {
        // Before sm_90 the compiler seldom uses `LDC` without an index. Since then, it reads parameters with it.
        bank.map_or(architecture < 90, |bank| bank != PARAMETER_BANK).then_some(Caveat::PossiblyIndexedConstant)
    }
}

impl Loaded {
    /// The caveats of a launch that has ended with `tally`, each with its sentence.
    pub fn caveats(&self, tally: &Tally, gpu: &Gpu) -> Vec<(Caveat, String)> {
        let (code, launch) = (&self.kernel.code, &self.kernel.launch);
        let mut found: BTreeMap<Caveat, BTreeSet<&str>> =
            tally.caveats.iter().map(|&caveat| (caveat, BTreeSet::new())).collect();
        let fits = || launch.grid.volume() <= gpu.resident_blocks(BlockNeeds::of(launch, self.program.barriers));
        let applies = |caveat| match caveat {
            Caveat::Polling | Caveat::Sleep => !launch.records_waits,
            Caveat::WorkQueue => launch.records_waits && !fits(),
            _ => true,
        };
        let executed = self.program.caveats.iter().filter(|&&(index, _)| tally.instructions[index].threads > 0);
        for &(index, caveat) in executed.filter(|&&(_, caveat)| applies(caveat)) {
            found.entry(caveat).or_default().insert(Opcode::parse(&code.instructions[index].opcode).mnemonic);
        }
        if launch.blocks_per_cluster() > self.cluster_blocks.into() {
            found.entry(Caveat::Clusters).or_default();
        }
        let architectures = (!gpu.runs(code.architecture)).then(|| {
            let subject = format!("sm_{}, but {} is sm_{}", code.architecture, gpu.name(), gpu.architecture());
            (Caveat::OtherArchitecture, subject)
        });
        let subjects = architectures.into_iter().chain(found.iter().map(|(&caveat, opcodes)| (caveat, list(opcodes))));
        subjects.map(|(caveat, subject)| (caveat, caveat.sentence(&subject))).collect()
    }
}

fn list(opcodes: &BTreeSet<&str>) -> String {
    let shortened = |opcode: &&str| opcode.chars().take(NAMED_CHARACTERS).collect::<String>();
    let named = opcodes.iter().take(NAMED_OPCODES).map(shortened).collect::<Vec<_>>().join(", ");
    match opcodes.len().saturating_sub(NAMED_OPCODES) {
        0 => named,
        others => format!("{named} and {others} more"),
    }
}
