//! The code section: a function's instructions, a column for each of their fields.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::{Column, Cursor, Decoded};
use crate::common::schema::CodeHeader;
use crate::common::{limits, metadata};
use crate::{Code, ConstantOperand, Control, Instruction, Register, SourceLine};

/// Which of the optional fields an instruction has. The lowest two bits count its memory operands.
const GUARD: u8 = 1 << 2;
const CONSTANT: u8 = 1 << 3;
const CONTROL: u8 = 1 << 4;
const TEXT: u8 = 1 << 5;
const LINE: u8 = 1 << 6;
const CLOSES_GROUP: u8 = 1 << 7;
const NO_COUNTER: u8 = 7;

#[derive(Default)]
struct Columns<C> {
    header: C,
    places: C,
    shapes: C,
    opcodes: C,
    registers: C,
    numbers: C,
    controls: C,
    texts: C,
    lines: C,
    calls: C,
}

/// The instruction before, from which the next one's PC and line are measured, and whose inlined calls it may repeat.
#[derive(Default)]
struct Previous {
    pc: u32,
    line: u32,
    inlined_at: Arc<[SourceLine]>,
}

/// Refuses code that a reader would refuse.
pub fn check(code: &Code) -> Decoded<()> {
    limits::CODE_INSTRUCTIONS.check(code.instructions.len())?;
    code.instructions.iter().try_for_each(|instruction| check_instruction(instruction, code.files.len()))
}

fn check_instruction(instruction: &Instruction, files: usize) -> Decoded<()> {
    let operands = [instruction.destinations.len(), instruction.sources.len(), instruction.immediates.len()];
    let mut registers = instruction.destinations.iter().chain(&instruction.sources).chain(&instruction.guard);
    let mut lines = instruction.line.iter().chain(&*instruction.inlined_at);
    let control = instruction.control.unwrap_or_default();
    operands.into_iter().try_for_each(|count| limits::OPERANDS.check(count))?;
    limits::OPCODE_BYTES.check(instruction.opcode.len())?;
    let is_possible = registers
        .all(|register| !matches!(register, Register::Predicate(8..) | Register::UniformPredicate(8..)))
        && !instruction.opcode.is_empty()
        && instruction.opcode.bytes().all(|byte| byte.is_ascii_graphic())
        && instruction.address_operands <= 2
        && (control.stall < 16 && control.reuse < 16 && control.wait_mask < 64)
        && control.write_counter.max(control.read_counter) < Some(NO_COUNTER)
        && instruction.inlined_at.len() <= limits::MOST_INLINED_CALLS
        && lines.all(|line| line.file.is_none_or(|file| (file as usize) < files));
    if is_possible {
        Ok(())
    } else {
        Err(format!("the instruction at PC {:04x} is not a possible one", instruction.pc))
    }
}

/// Encodes `code`, but for as many instructions as are in the earlier section that it `extends`.
pub fn encode(code: &Code, extends: Option<(u64, usize)>) -> [Column; 10] {
    let instructions = &code.instructions[extends.map_or(0, |(_, known)| known)..];
    let header = CodeHeader {
        name: code.name.clone(),
        architecture: code.architecture,
        files: code.files.clone(),
        extends: extends.map(|(offset, _)| offset),
        instructions: instructions.len() as u32,
    };
    let mut columns = Columns { header: Column(metadata::encode(&header)), ..Columns::default() };
    let (mut previous, mut opcodes) = (Previous::default(), FxHashMap::default());
    let has_inlining = instructions.iter().any(|instruction| !instruction.inlined_at.is_empty());
    for instruction in instructions {
        columns.write_shape(instruction, &mut previous, &mut opcodes);
        columns.write_fields(instruction, &mut previous);
        if has_inlining {
            columns.write_calls(instruction, &mut previous);
        }
    }
    let Columns { header, places, shapes, opcodes, registers, numbers, controls, texts, lines, calls } = columns;
    [header, places, shapes, opcodes, registers, numbers, controls, texts, lines, calls]
}

/// Gives `code` the name and files of a section, and appends its instructions. The caller has checked their number.
pub fn decode(contents: &[u8], code: &mut Code) -> Decoded<()> {
    let [header, places, shapes, opcodes, registers, numbers, controls, texts, lines, calls] = Cursor::split(contents)?;
    let mut columns = Columns { header, places, shapes, opcodes, registers, numbers, controls, texts, lines, calls };
    let header: CodeHeader = metadata::decode(columns.header.0)?;
    (code.name, code.architecture, code.files) = (header.name, header.architecture, header.files);
    let (mut previous, mut shapes) = (Previous::default(), Vec::new());
    for _ in 0..header.instructions {
        let shape = columns.read_shape(&mut shapes)?;
        code.instructions.push(columns.read_instruction(shape, &mut previous)?);
    }
    Ok(())
}

/// An opcode, the flags, and the numbers of destinations, sources and immediates. Few of these differ.
type Shape<'a> = (&'a str, [u8; 4]);

impl Columns<Column> {
    fn write_shape<'a>(
        &mut self,
        new: &'a Instruction,
        previous: &mut Previous,
        known: &mut FxHashMap<Shape<'a>, usize>,
    ) {
        self.places.signed(new.pc.wrapping_sub(std::mem::replace(&mut previous.pc, new.pc)) as i32 as i64);
        self.places.unsigned(new.function.into());
        let options = [
            (GUARD, new.guard.is_some()),
            (CONSTANT, new.constant.is_some()),
            (CONTROL, new.control.is_some()),
            (TEXT, new.text.is_some()),
            (LINE, new.line.is_some()),
            (CLOSES_GROUP, new.closes_group),
        ];
        let flags =
            options.iter().filter(|(_, present)| *present).fold(new.address_operands, |all, (flag, _)| all | flag);
        let counts = [flags, new.destinations.len() as u8, new.sources.len() as u8, new.immediates.len() as u8];
        let next = known.len() + 1;
        let number = *known.entry((&new.opcode, counts)).or_insert(next);
        self.shapes.unsigned(if number == next { 0 } else { number as u64 });
        if number == next {
            self.opcodes.bytes(new.opcode.as_bytes());
            self.opcodes.0.extend(counts);
        }
    }

    fn write_fields(&mut self, instruction: &Instruction, previous: &mut Previous) {
        for register in instruction.guard.iter().chain(&instruction.destinations).chain(&instruction.sources) {
            match *register {
                Register::General(255) => self.registers.byte(0),
                Register::General(number @ ..252) => self.registers.byte(number + 1),
                Register::General(number) => self.registers.0.extend([253, number]),
                Register::Uniform(number) => self.registers.0.extend([254, number]),
                Register::Predicate(number) => self.registers.0.extend([255, number]),
                Register::UniformPredicate(number) => self.registers.0.extend([255, number + 8]),
            }
        }
        instruction.immediates.iter().for_each(|&immediate| self.numbers.signed(immediate));
        if let Some(ConstantOperand { bank, offset }) = instruction.constant {
            self.numbers.byte(bank);
            self.numbers.unsigned(offset.into());
        }
        if let Some(Control { stall, yields, write_counter, read_counter, wait_mask, reuse }) = instruction.control {
            let counters = write_counter.unwrap_or(NO_COUNTER) | read_counter.unwrap_or(NO_COUNTER) << 3;
            self.controls.0.extend([stall | reuse << 4, counters | u8::from(yields) << 6, wait_mask]);
        }
        if let Some(text) = &instruction.text {
            self.texts.bytes(text.as_bytes());
        }
        if let Some(SourceLine { file, line }) = instruction.line {
            self.lines.unsigned(file.map_or(0, |file| u64::from(file) + 1));
            self.lines.signed(line.wrapping_sub(std::mem::replace(&mut previous.line, line)) as i32 as i64);
        }
    }

    fn write_calls(&mut self, Instruction { inlined_at, .. }: &Instruction, previous: &mut Previous) {
        if *inlined_at == previous.inlined_at {
            return self.calls.byte(0);
        }
        self.calls.byte(inlined_at.len() as u8 + 1);
        for &SourceLine { file, line } in inlined_at.iter() {
            self.calls.unsigned(file.map_or(0, |file| u64::from(file) + 1));
            self.calls.unsigned(line.into());
        }
        previous.inlined_at = Arc::clone(inlined_at);
    }
}

impl<'a> Columns<Cursor<'a>> {
    fn read_shape(&mut self, known: &mut Vec<Shape<'a>>) -> Decoded<Shape<'a>> {
        if let Some(number) = self.shapes.narrow::<usize>()?.checked_sub(1) {
            return known.get(number).copied().ok_or_else(|| "an instruction has an unknown shape".to_owned());
        }
        let opcodes = &mut self.opcodes;
        let shape = (opcodes.text()?, [opcodes.byte()?, opcodes.byte()?, opcodes.byte()?, opcodes.byte()?]);
        limits::OPCODE_BYTES.check(shape.0.len())?;
        shape.1[1..].iter().try_for_each(|&count| limits::OPERANDS.check(count))?;
        known.push(shape);
        Ok(shape)
    }

    fn read_instruction(&mut self, (opcode, counts): Shape<'_>, previous: &mut Previous) -> Decoded<Instruction> {
        let [flags, destinations, sources, immediates] = counts;
        let has = |flag| flags & flag != 0;
        previous.pc = previous.pc.wrapping_add(self.places.signed()? as u32);
        Ok(Instruction {
            pc: previous.pc,
            function: self.places.narrow()?,
            opcode: opcode.to_owned(),
            guard: has(GUARD).then(|| self.read_register()).transpose()?,
            destinations: (0..destinations).map(|_| self.read_register()).collect::<Decoded<_>>()?,
            sources: (0..sources).map(|_| self.read_register()).collect::<Decoded<_>>()?,
            immediates: (0..immediates).map(|_| self.numbers.signed()).collect::<Decoded<_>>()?,
            constant: has(CONSTANT).then(|| self.read_constant()).transpose()?,
            address_operands: flags & 3,
            closes_group: has(CLOSES_GROUP),
            control: has(CONTROL).then(|| self.read_control()).transpose()?,
            text: has(TEXT).then(|| self.texts.text().map(str::to_owned)).transpose()?,
            line: has(LINE).then(|| self.read_line(previous)).transpose()?,
            inlined_at: self.read_calls(previous)?,
        })
    }

    fn read_register(&mut self) -> Decoded<Register> {
        Ok(match self.registers.byte()? {
            253 => Register::General(self.registers.byte()?),
            254 => Register::Uniform(self.registers.byte()?),
            255 => match self.registers.byte()? {
                number @ ..8 => Register::Predicate(number),
                number => Register::UniformPredicate(number - 8),
            },
            number => Register::General(number.wrapping_sub(1)),
        })
    }

    fn read_constant(&mut self) -> Decoded<ConstantOperand> {
        Ok(ConstantOperand { bank: self.numbers.byte()?, offset: self.numbers.narrow()? })
    }

    fn read_control(&mut self) -> Decoded<Control> {
        let (first, second, wait_mask) = (self.controls.byte()?, self.controls.byte()?, self.controls.byte()?);
        let counter = |at: u8| Some(second >> at & 7).filter(|&counter| counter != NO_COUNTER);
        let (write_counter, read_counter, yields) = (counter(0), counter(3), second >> 6 != 0);
        Ok(Control { stall: first & 15, reuse: first >> 4, yields, write_counter, read_counter, wait_mask })
    }

    fn read_line(&mut self, previous: &mut Previous) -> Decoded<SourceLine> {
        let file = self.lines.narrow::<u32>()?.checked_sub(1);
        previous.line = previous.line.wrapping_add(self.lines.signed()? as u32);
        Ok(SourceLine { file, line: previous.line })
    }

    fn read_calls(&mut self, previous: &mut Previous) -> Decoded<Arc<[SourceLine]>> {
        if !self.calls.is_empty()
            && let Some(count) = self.calls.byte()?.checked_sub(1)
        {
            let calls = &mut self.calls;
            let call = |_| Ok(SourceLine { file: calls.narrow::<u32>()?.checked_sub(1), line: calls.narrow()? });
            previous.inlined_at = (0..count).map(call).collect::<Decoded<_>>()?;
        }
        Ok(Arc::clone(&previous.inlined_at))
    }
}
