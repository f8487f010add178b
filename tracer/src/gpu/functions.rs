//! The instrumented functions of all processes: their instructions, their probes, and the kernels made of them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_parser::sass::{Cubin, Statement};
use warpline_parser::{Code, Control, Instruction, Opcode, Register, SourceLine};

use super::doubts::{self, Doubts};
use super::items::{self, Item, Source};
use super::message::{FunctionDescription, InstructionDescription};
use super::sites;
use super::waits::Roles;
use crate::error::{Error, Result};
use crate::names::brief_name;
use crate::recorder::Caveat;

/// An instruction with probes, and those after it that need none.
#[derive(Debug)]
pub(super) struct Site {
    /// The instruction's index in its function.
    pub index: u32,
    /// How many instructions its records stand for.
    pub length: u32,
    /// Whether the last of them ends every lane that executes it.
    pub exits: bool,
    /// What it records besides the masks, with a probe for each. Without any, it has one probe.
    pub items: Vec<Item>,
    /// Set if its probe stands after the instruction before it. That probe reads the predicate of its guard, if any.
    stand_in: Option<StandIn>,
}

#[derive(Clone, Copy, Debug)]
struct StandIn {
    predicate: Option<Register>,
    is_inverted: bool,
}

impl Site {
    /// Whether its records have the lanes that do not execute it in place of those that do.
    pub(super) fn is_inverted(&self) -> bool {
        self.stand_in.is_some_and(|stand_in| stand_in.is_inverted)
    }
}

/// One call of a device function.
#[derive(Clone, Debug)]
pub(super) struct Probe {
    pub site: Arc<Site>,
    /// Which of the site's items it records.
    pub item: usize,
}

impl Probe {
    /// What the tool needs to insert it, as `Probe` in `tool/instrument.h` reads it.
    fn request(&self, number: usize) -> [u64; 7] {
        let code = |register: Option<Register>| match register.filter(|register| !register.is_constant()) {
            None => 0,
            Some(Register::General(number)) => 0x100 + u64::from(number),
            Some(uniform @ Register::Uniform(_)) => 0x200 + u64::from(uniform.number()),
            Some(Register::Predicate(number)) => 0x300 + u64::from(number),
            Some(Register::UniformPredicate(number)) => 0x400 + u64::from(number),
        };
        let Site { index, items, stand_in, .. } = &*self.site;
        let (source, low, high) = match items.get(self.item).map(|item| item.source) {
            None => (0, 0, 0),
            Some(Source::Operand(operand)) => (u64::from(operand) + 1, 0, 0),
            Some(Source::Registers(low, high)) => (3, code(low), code(high)),
        };
        let (is_after, predicate) = (u64::from(stand_in.is_some()), code(stand_in.and_then(|it| it.predicate)));
        [number as u64, u64::from(*index) - is_after, is_after, predicate, source, low, high]
    }
}

/// A kernel with its callees.
pub(super) struct Linked {
    pub code: Arc<Code>,
    pub doubts: Doubts,
    pub registers: Option<u32>,
    /// Present if its warps may wait for each other.
    pub roles: Option<Roles>,
    /// Its functions in the order of their probes' numbers, each with where it starts in `code`.
    parts: Vec<(Arc<Function>, u32)>,
}

impl Linked {
    /// The probe with this number and the index of its instruction in `code`, if it is one of this kernel's.
    pub(super) fn probe(&self, number: usize) -> Option<(&Probe, u32)> {
        let later = self.parts.partition_point(|(function, _)| function.first_probe <= number);
        let (function, start) = self.parts[..later].last()?;
        let probe = function.probes.get(number - function.first_probe)?;
        Some((probe, start + probe.site.index))
    }
}

struct Function {
    /// Its instructions alone.
    code: Code,
    doubts: Doubts,
    registers: Option<u32>,
    probes: Vec<Probe>,
    first_probe: usize,
}

#[derive(Default)]
pub(super) struct Functions {
    functions: Vec<Arc<Function>>,
    kernels: FxHashMap<Vec<usize>, Arc<Linked>>,
}

impl Functions {
    /// Takes in a function and chooses its probes. Gives the answer to its message.
    pub(super) fn add(&mut self, description: &FunctionDescription) -> Vec<u64> {
        let described = &description.instructions;
        let mut code = Code::new(&description.name, description.architecture.unwrap_or(0), Vec::new());
        code.instructions = described.iter().map(|described| instruction(described, &mut code.files)).collect();
        let cubin = description.cubin.as_ref().and_then(|path| Cubin::parse(fs::read(path).ok()?).ok());
        let has_control_bits = cubin.as_ref().and_then(|cubin| attach_control_bits(&mut code, cubin)).is_some();
        let mut doubts = doubts::of_function(&code, cubin.as_ref(), has_control_bits);

        let mut items = items::choose(&mut code.instructions, described);
        let further = (0..items.len()).filter(|&index| described[index].is_block_head || !items[index].is_empty());
        let mut probes = Vec::new();
        for stretch in sites::stretches(&code.instructions, &further.collect::<Vec<_>>()) {
            let (first, last) = (&code.instructions[stretch.start], &code.instructions[stretch.end - 1]);
            let mut site = Site {
                index: stretch.start as u32,
                length: stretch.len() as u32,
                exits: Opcode::parse(&last.opcode).mnemonic == "EXIT" && last.sources.is_empty(),
                items: std::mem::take(&mut items[stretch.start]),
                stand_in: None,
            };
            if sites::refuses_probes(first, code.architecture) {
                if !sites::follows_directly(&code.instructions, stretch.start) {
                    let name = brief_name(&code.name);
                    let message = format!("NVBit cannot watch some calls in {name}, so their CALL is not in the trace");
                    doubts.entry(0).or_default().push(Caveat::new("unwatched calls", message));
                    continue;
                }
                let guard = Statement::parse(0, &described[stretch.start].text).and_then(|statement| statement.guard);
                let is_inverted = guard.is_some_and(|(_, is_inverted)| is_inverted);
                site.stand_in = Some(StandIn { predicate: first.guard, is_inverted });
            }
            let site = Arc::new(site);
            probes.extend((0..site.items.len().max(1)).map(|item| Probe { site: site.clone(), item }));
        }

        let first_probe = self.functions.last().map_or(0, |last| last.first_probe + last.probes.len());
        let requests = (first_probe..).zip(&probes).flat_map(|(number, probe)| probe.request(number));
        let answer = [self.functions.len() as u64, probes.len() as u64].into_iter().chain(requests).collect();
        self.functions.push(Arc::new(Function { code, doubts, registers: description.registers, probes, first_probe }));
        answer
    }

    /// The code of the kernel `numbers[0]`, which may call the rest.
    pub(super) fn link(&mut self, numbers: Vec<usize>) -> Result<Arc<Linked>> {
        if let Some(linked) = self.kernels.get(&numbers) {
            return Ok(linked.clone());
        }
        let mut seen = FxHashSet::default();
        let distinct = numbers.iter().filter(|&&number| seen.insert(number));
        let functions: Option<Vec<_>> = distinct.map(|&number| self.functions.get(number)).collect();
        let Some(functions @ [kernel, ..]) = functions.as_deref() else {
            return Err(Error::new("the traced process launched a function that it had not described"));
        };
        let mut code = Code::new(&kernel.code.name, kernel.code.architecture, Vec::new());
        let (mut parts, mut doubts) = (Vec::new(), Doubts::new());
        for (position, &function) in (0..).zip(functions) {
            let start = code.instructions.len() as u32;
            doubts.extend(function.doubts.iter().map(|(index, caveats)| (start + index, caveats.clone())));
            append(&mut code, &function.code, position);
            parts.push((function.clone(), start));
        }
        parts.sort_by_key(|(function, _)| function.first_probe);
        let (roles, registers) = (Roles::of(&code), kernel.registers);
        let linked = Arc::new(Linked { code: Arc::new(code), doubts, registers, roles, parts });
        self.kernels.insert(numbers, linked.clone());
        Ok(linked)
    }
}

fn instruction(described: &InstructionDescription, files: &mut Vec<String>) -> Instruction {
    // Text that cannot be read makes an unknown opcode, of which replay warns.
    let unreadable = || Instruction::new(described.pc, described.text.trim());
    let mut instruction = Instruction::parse(described.pc, &described.text).unwrap_or_else(unreadable);
    if !described.file.is_empty() {
        let path = Path::new(&described.folder).join(&described.file);
        instruction.line =
            Some(SourceLine { file: Some(intern(files, &path.to_string_lossy())), line: described.line });
    }
    instruction
}

fn append(code: &mut Code, function: &Code, number: u32) {
    for mut instruction in function.instructions.iter().cloned() {
        instruction.function = number;
        if let Some(SourceLine { file: Some(file), .. }) = &mut instruction.line {
            *file = intern(&mut code.files, &function.files[*file as usize]);
        }
        code.instructions.push(instruction);
    }
}

fn intern(files: &mut Vec<String>, name: &str) -> u32 {
    let index = files.iter().position(|file| file == name).unwrap_or(files.len());
    if index == files.len() {
        files.push(name.to_owned());
    }
    index as u32
}

/// Takes the architecture and the control bits from the cubin, if it holds all of the function.
fn attach_control_bits(code: &mut Code, cubin: &Cubin) -> Option<()> {
    code.architecture = cubin.architecture;
    let symbol = cubin.symbols.iter().find(|symbol| symbol.is_function && symbol.name == code.name)?;
    let text = cubin.contents(&cubin.sections[symbol.section?]).get(symbol.offset as usize..)?;
    let word = |at: &Instruction| Some(u128::from_le_bytes(*text.get(at.pc as usize..)?.first_chunk()?));
    let words: Vec<_> = code.instructions.iter().map(word).collect::<Option<_>>()?;
    for (instruction, word) in code.instructions.iter_mut().zip(words) {
        instruction.control = Some(Control::decode(word));
    }
    Some(())
}
