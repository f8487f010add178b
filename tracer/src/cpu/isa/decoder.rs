//! A cursor over the modifiers and operands of an instruction, which insists that every one of them is used.

use warpline_parser::Opcode;
use warpline_parser::sass::{INSTRUCTION_BYTES, Operand, Statement, Value};

use super::Decoded;
use crate::cpu::machine::{Origin, Predicate, Row, Source, WideSource};

const SIGN: u32 = 1 << 31;

/// What the loader knows about an instruction.
pub(crate) struct Linkage<'a> {
    /// The address at which its function is loaded.
    pub(crate) function_address: u64,
    /// The value of its relocation.
    pub(crate) relocation: Option<u64>,
    /// Finds a function by name.
    pub(crate) address_of: &'a dyn Fn(&str) -> Option<u64>,
}

pub(super) struct Decoder<'a> {
    pub(super) mnemonic: &'a str,
    pub(super) statement: &'a Statement,
    pub(super) linkage: &'a Linkage<'a>,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand],
}

impl<'a> Decoder<'a> {
    pub(super) fn new(statement: &'a Statement, linkage: &'a Linkage<'a>) -> Self {
        let opcode = Opcode::parse(&statement.opcode);
        let modifiers = opcode.modifiers().collect();
        Self { mnemonic: opcode.mnemonic, statement, linkage, modifiers, operands: &statement.operands }
    }

    pub(super) fn finish(&self) -> Decoded<()> {
        match (self.modifiers.first(), self.operands.first()) {
            (Some(modifier), _) => Err(format!("the modifier .{modifier} is unknown")),
            (_, Some(_)) => Err(self.bad_operand()),
            _ => Ok(()),
        }
    }

    /// The mnemonic without the `U` of the uniform datapath.
    pub(super) fn operation(&self) -> &'a str {
        self.mnemonic.trim_start_matches('U')
    }

    /// The address of the instruction.
    pub(super) fn address(&self) -> u64 {
        self.linkage.function_address + u64::from(self.statement.pc)
    }

    pub(super) fn next_address(&self) -> u64 {
        self.address() + u64::from(INSTRUCTION_BYTES)
    }

    /// Takes a modifier, if it is there.
    pub(super) fn flag(&mut self, modifier: &str) -> bool {
        self.choice(&[(modifier, ())]).is_some()
    }

    /// Takes the first modifier that is among `choices`.
    pub(super) fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let meaning = |modifier: &str| choices.iter().find(|(name, _)| *name == modifier).map(|&(_, meaning)| meaning);
        let position = self.modifiers.iter().position(|modifier| meaning(modifier).is_some())?;
        meaning(self.modifiers.remove(position))
    }

    /// Takes a modifier that must be there.
    pub(super) fn required<T: Copy>(&mut self, choices: &[(&str, T)]) -> Decoded<T> {
        self.choice(choices).ok_or_else(|| match self.modifiers.first() {
            Some(modifier) => format!("the modifier .{modifier} is unknown"),
            None => "this form of the instruction is unknown".to_owned(),
        })
    }

    /// Takes modifiers that change the timing or the spelling, and not the result.
    pub(super) fn hints(&mut self, hints: &[&str]) {
        self.modifiers.retain(|modifier| !hints.contains(modifier));
    }

    pub(super) fn remaining(&self) -> usize {
        self.operands.len()
    }

    pub(super) fn peek(&self) -> Option<&'a Operand> {
        self.operands.first()
    }

    pub(super) fn skip_operands(&mut self) {
        self.operands = &[];
    }

    /// Takes the next operand if `read` understands it.
    pub(super) fn take<T>(&mut self, read: impl FnOnce(&Self, &'a Operand) -> Option<T>) -> Decoded<T> {
        let value = self.peek().and_then(|operand| read(self, operand)).ok_or_else(|| self.bad_operand())?;
        self.operands = &self.operands[1..];
        Ok(value)
    }

    fn bad_operand(&self) -> String {
        format!("operand {} has an unknown form", self.statement.operands.len() - self.operands.len() + 1)
    }

    /// A register that is read as it is.
    pub(super) fn row(&mut self) -> Decoded<Row> {
        self.take(|_, operand| Row::of(operand.register()?).filter(|_| is_plain(operand)))
    }

    pub(super) fn destination(&mut self) -> Decoded<Row> {
        self.row().map(|row| if row == Row::ZERO { Row::SINK } else { row })
    }

    pub(super) fn predicate(&mut self) -> Decoded<Predicate> {
        self.take(|_, operand| Predicate::of(operand.register()?, operand.inverted))
    }

    /// A predicate that the disassembler leaves out when it is `PT`.
    pub(super) fn optional_predicate(&mut self) -> Predicate {
        self.predicate().unwrap_or(Predicate::TRUE)
    }

    pub(super) fn number(&mut self) -> Decoded<i64> {
        self.take(|_, operand| if let Value::Integer(number) = operand.value { Some(number) } else { None })
    }

    pub(super) fn name(&mut self) -> Decoded<&'a str> {
        self.take(|_, operand| if let Value::Name(name) = &operand.value { Some(name.as_str()) } else { None })
    }

    /// An integer, which may have `-` or `~`.
    pub(super) fn integer(&mut self) -> Decoded<Source> {
        self.take(|decoder, operand| decoder.integer_of(operand).filter(|_| operand.suffixes.is_empty()))
    }

    /// An integer with a suffix such as `.B1` or `.H1`, and the bit at which that part starts.
    pub(super) fn integer_part(&mut self) -> Decoded<(Source, u32)> {
        self.take(|decoder, operand| Some((decoder.integer_of(operand)?, part(operand)?)))
    }

    /// A 64-bit integer, and the 1 that completes its negation.
    pub(super) fn wide_integer(&mut self) -> Decoded<(WideSource, u32)> {
        if let Ok(number) = self.number() {
            let [low, high] = [number, number >> 32].map(|word| Source::immediate(word as u32));
            return Ok((WideSource { low, high }, 0));
        }
        let (low, increment) = self.integer()?.without_increment();
        Ok((WideSource { low, high: Source { flip: low.flip, ..low.next_word() } }, increment))
    }

    /// An unsigned integer of 32 bits or, if `wide`, of 64.
    pub(super) fn sized_integer(&mut self, wide: bool) -> Decoded<WideSource> {
        let low = Source::new(Origin::Register(self.row()?));
        Ok(WideSource { low, high: if wide { low.next_word() } else { Source::ZERO } })
    }

    /// A single-precision number, which may have `-` and bars.
    pub(super) fn single(&mut self) -> Decoded<Source> {
        self.take(|decoder, operand| decoder.float_of(operand, SIGN).filter(|_| operand.suffixes.is_empty()))
    }

    pub(super) fn double(&mut self) -> Decoded<WideSource> {
        let source = self.single()?;
        Ok(match source.origin {
            Origin::Immediate(_) => WideSource { low: Source::ZERO, high: source },
            origin => {
                WideSource { low: Source::new(origin), high: Source { origin: source.next_word().origin, ..source } }
            }
        })
    }

    /// One half-precision number, and the bit at which it starts.
    pub(super) fn half(&mut self) -> Decoded<(Source, u32)> {
        self.take(|decoder, operand| Some((decoder.float_of(operand, 0x8000_8000)?, part(operand)?)))
    }

    /// A floating-point operand whose sign bits are `signs`. The caller deals with its suffixes.
    pub(super) fn float_of(&self, operand: &Operand, signs: u32) -> Option<Source> {
        let keep = if operand.absolute { !signs } else { !0 };
        let flip = if operand.negated { signs } else { 0 };
        Some(Source { origin: self.origin(operand)?, keep, flip, increment: 0 }).filter(|_| !operand.inverted)
    }

    fn integer_of(&self, operand: &Operand) -> Option<Source> {
        let flip = if operand.negated || operand.inverted { !0 } else { 0 };
        let source = Source { origin: self.origin(operand)?, keep: !0, flip, increment: operand.negated.into() };
        Some(source).filter(|_| !operand.absolute)
    }

    fn origin(&self, operand: &Operand) -> Option<Origin> {
        Some(match operand.value {
            Value::Register(register) => Origin::Register(Row::of(register)?),
            Value::Integer(value) => Origin::Immediate(value as u32),
            Value::Float => Origin::Immediate(self.statement.immediate()),
            Value::AddressLow | Value::Symbol(_) => Origin::Immediate(self.linkage.relocation? as u32),
            Value::AddressHigh => Origin::Immediate((self.linkage.relocation? >> 32) as u32),
            Value::Constant(bank, address) if address.base.is_constant() && address.uniform.is_none() => {
                Origin::Constant { bank, offset: address.offset as u16 }
            }
            _ => return None,
        })
    }
}

fn is_plain(operand: &Operand) -> bool {
    !(operand.negated || operand.absolute || operand.inverted) && operand.suffixes.is_empty()
}

fn part(operand: &Operand) -> Option<u32> {
    match &operand.suffixes[..] {
        [] => Some(0),
        [suffix] => [("B0", 0), ("B1", 8), ("B2", 16), ("B3", 24), ("H0", 0), ("H1", 16), ("H0_H0", 0), ("H1_H1", 16)]
            .into_iter()
            .find_map(|(name, bit)| (name == suffix).then_some(bit)),
        _ => None,
    }
}
