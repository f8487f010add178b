//! A kernel and the functions that it calls, decoded once for all its launches.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use warpline_parser::sass::{INSTRUCTION_BYTES, Listing};
use warpline_parser::{Class, Code, Opcode, Register};
use warpline_sim_core::Gpu;

use super::Module;
use super::pace::{Pacing, Role};
use crate::cpu::isa::{Action, Linkage, Operation};
use crate::cpu::machine::Predicate;
use crate::error::{Error, Result};
use crate::names::brief_name;

/// The calling convention uses the registers below this one, whether or not a kernel names them.
const LEAST_REGISTERS: u8 = 24;

pub(crate) struct Program {
    pub(crate) code: Arc<Code>,
    /// One for each instruction of `code`.
    pub(super) operations: Vec<Operation>,
    pub(super) pacing: Option<Pacing>,
    pub(super) highest_register: u8,
    /// The numbers of the uniform registers that it may write.
    pub(super) uniform_registers: Range<usize>,
    /// Whether its blocks may run ahead of their turn: their course does not depend on time, and a journal can follow
    /// their accesses.
    pub(super) can_run_ahead: bool,
    /// How often in a row they have had to stop doing so.
    pub(super) setbacks: AtomicU32,
    pub(super) first_stray_load: OnceLock<String>,
    functions: Vec<Function>,
}

struct Function {
    name: String,
    addresses: Range<u64>,
    first: u32,
}

impl Program {
    pub(super) fn new(module: &Module, listing: &Listing, kernel: &str, gpu: &Gpu) -> Result<Self> {
        let missing = || Error::new(format!("nvdisasm printed no code for kernel {kernel}"));
        let code = listing.code(&module.cubin, kernel).ok_or_else(missing)?;
        let (mut operations, mut functions) = (Vec::new(), Vec::new());
        for function in listing.reachable(&module.cubin, kernel).ok_or_else(missing)? {
            let section_name = format!(".text.{}", function.name);
            let (section, start) = module.sections().find(|(at, _)| at.name == section_name).ok_or_else(missing)?;
            let relocations: FxHashMap<_, _> =
                section.relocations.iter().map(|at| (at.offset, module.relocated(at))).collect();
            let end = start + function.statements.len() as u64 * u64::from(INSTRUCTION_BYTES);
            functions.push(Function {
                name: function.name.clone(),
                addresses: start..end,
                first: operations.len() as u32,
            });
            operations.extend(function.statements.iter().map(|statement| {
                let relocation = relocations.get(&statement.pc.into()).copied();
                let address_of = |name: &str| module.symbol(name).map(|(address, _)| address);
                Operation::decode(statement, &Linkage { function_address: start, relocation, address_of: &address_of })
            }));
        }
        let registers = code.instructions.iter().flat_map(|at| at.destinations.iter().chain(&at.sources));
        let numbers = registers.filter_map(|&register| match register {
            Register::General(number) if !register.is_constant() => Some(number),
            _ => None,
        });
        // The result of a warp-group product fills up to 128 registers, and the code names only the first. `Rpc` is
        // kept after the last register.
        let needs_all =
            code.instructions.iter().any(|at| at.opcode.contains("GMMA") || at.opcode.starts_with("RPCMOV"));
        let pacing = Pacing::of(&code, gpu);
        find_stretches(&mut operations, &code, pacing.as_ref());
        let mut classes = code.instructions.iter().map(|at| Opcode::parse(&at.opcode).class);
        Ok(Self {
            uniform_registers: uniform_registers(&code),
            can_run_ahead: pacing.is_none()
                && !classes.any(|class| matches!(class, Class::Texture | Class::Asynchronous)),
            setbacks: AtomicU32::new(0),
            highest_register: if needs_all { u8::MAX } else { numbers.fold(LEAST_REGISTERS, u8::max) },
            pacing,
            code: Arc::new(code),
            operations,
            functions,
            first_stray_load: OnceLock::new(),
        })
    }

    /// Describes the first load, in any launch, that narrowly missed its allocation.
    pub(crate) fn first_stray_load(&self) -> Option<&str> {
        self.first_stray_load.get().map(String::as_str)
    }

    /// The index of the instruction at `address`.
    #[inline]
    pub(super) fn index_at(&self, address: u64) -> Option<u32> {
        let function = self.functions.iter().find(|function| function.addresses.contains(&address))?;
        Some(function.first + (address - function.addresses.start) as u32 / INSTRUCTION_BYTES)
    }

    /// Names an instruction for the user: its PC, its text and its source line.
    pub(super) fn describe(&self, index: u32) -> String {
        let Some(instruction) = self.code.instructions.get(index as usize) else {
            return "the end of its code".to_owned();
        };
        let mut text = format!("PC {:#06x}", instruction.pc);
        if instruction.function != 0 {
            text += &format!(" of {}", brief_name(&self.functions[instruction.function as usize].name));
        }
        text += &format!(" `{instruction}`");
        if let Some((line, file)) = instruction.line.and_then(|line| Some((line.line, line.file?))) {
            text += &format!(" ({}:{line})", self.code.files[file as usize]);
        }
        text
    }
}

fn uniform_registers(code: &Code) -> Range<usize> {
    let named = code.instructions.iter().flat_map(|instruction| {
        // An operand names the first of its registers. Only sources can be wider than this.
        let width = if instruction.opcode.contains(".128") { 4 } else { 2 };
        let registers = instruction.destinations.iter().chain(&instruction.sources);
        let uniform = registers.filter(|register| matches!(register, Register::Uniform(_)) && !register.is_constant());
        uniform.map(|register| usize::from(register.number())).map(move |first| first..first + width)
    });
    named.reduce(|all, more| all.start.min(more.start)..all.end.max(more.end)).unwrap_or_default()
}

fn find_stretches(operations: &mut [Operation], code: &Code, pacing: Option<&Pacing>) {
    let mut stretch = 0;
    for (index, (operation, instruction)) in operations.iter_mut().zip(&code.instructions).enumerate().rev() {
        let has_role = pacing.is_some_and(|pacing| pacing.paces[index].role != Role::None);
        let only_computes = matches!(operation.action, Action::Compute(_)) && instruction.address_operands == 0;
        stretch = if only_computes && !has_role && operation.guard == Predicate::TRUE { stretch + 1 } else { 0 };
        operation.stretch = stretch;
    }
}
