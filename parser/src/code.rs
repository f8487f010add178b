//! What is static about a kernel: its instructions, with their operands and scheduling control bits.

use std::fmt;
use std::sync::Arc;

use crate::{Class, Opcode};

/// The instructions of one kernel and of the functions that it calls.
///
/// An imported trace knows only the instructions that ran, and has no text or control bits unless they are attached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Code {
    /// The kernel's mangled name.
    pub name: String,
    /// The architecture that it was compiled for: 90 for sm_90.
    pub architecture: u32,
    /// The instructions, to which warps refer by index. A PC can recur, since each function counts from 0.
    pub instructions: Vec<Instruction>,
    /// The source files that [`SourceLine::file`] indexes.
    pub files: Vec<String>,
}

impl Code {
    /// Code without source files.
    pub fn new(name: impl Into<String>, architecture: u32, instructions: Vec<Instruction>) -> Self {
        Self { name: name.into(), architecture, instructions, files: Vec::new() }
    }
}

/// One SASS instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Instruction {
    /// Its offset in its function, in bytes.
    pub pc: u32,
    /// Its function: 0 for the kernel itself, and wherever the trace does not say.
    pub function: u32,
    /// The opcode with its modifiers, such as `LDG.E.64`. [`crate::Opcode::parse`] interprets it.
    pub opcode: String,
    /// The predicate that guards it.
    pub guard: Option<Register>,
    /// The registers written. A wide operand is listed by its first register.
    pub destinations: Vec<Register>,
    /// The registers read, in operand order. A memory operand gives its base register.
    pub sources: Vec<Register>,
    /// The integer immediates, in operand order. An imported trace has no zeros at the end, and before Accel-Sim 2.0
    /// only the last.
    pub immediates: Vec<i64>,
    /// The constant-bank operand.
    pub constant: Option<ConstantOperand>,
    /// How many memory operands have their addresses in the trace. `LDGSTS` has two, the shared destination first,
    /// or only the global source where the tracer dropped the other. `TEX` has two: the first and the last of the
    /// texels that it blends. The addresses of `LDC` and `LDCU` are offsets in the bank. `SYNCS` and `ARRIVES` have their
    /// mbarrier, and `STAS` and `REDAS` have their destination and then their mbarrier.
    pub address_operands: u8,
    /// Whether it closes a commit group of warp-group matrix instructions.
    pub closes_group: bool,
    /// The compiler's scheduling control bits.
    pub control: Option<Control>,
    /// The whole instruction as the disassembler prints it, without the semicolon.
    pub text: Option<String>,
    /// The source line that it was compiled from.
    pub line: Option<SourceLine>,
    /// If that line lies in a function that was inlined: the line of each call that led there, innermost first.
    pub inlined_at: Arc<[SourceLine]>,
}

impl Instruction {
    /// An instruction without operands.
    pub fn new(pc: u32, opcode: impl Into<String>) -> Self {
        Self { pc, opcode: opcode.into(), ..Self::default() }
    }

    /// Whether all its operands are known. Accel-Sim's traces leave out the predicates, and list some results as sources.
    pub fn has_all_operands(&self) -> bool {
        self.text.is_some()
    }

    /// The dependence counters that a `DEPBAR` names, if the trace has all its operands.
    pub fn depbar(&self) -> Option<Depbar> {
        let text = self.text.as_ref().filter(|_| Opcode::parse(&self.opcode).class == Class::DependenceWait)?;
        let counters = |after| text.split_once(after).map_or("", |(_, rest)| rest).chars().map(|c| c.to_digit(6));
        Some(Depbar {
            compared: counters("SB").next().flatten().map(|counter| counter as u8),
            wait_mask: counters("{").flatten().fold(0, |mask, counter| mask | 1 << counter),
        })
    }
}

/// The counters of `DEPBAR.LE SB0, 0x1, {3,2}`. The count that it allows, here 1, is its first immediate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Depbar {
    /// The dependence counter, 0 to 5, that must fall to that count.
    pub compared: Option<u8>,
    /// The counters in braces, which must be zero, a bit each.
    pub wait_mask: u8,
}

/// The disassembler's text where the trace has it, and otherwise the opcode and the registers.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = &self.text {
            return f.write_str(text);
        }
        f.write_str(&self.opcode)?;
        for (position, register) in self.destinations.iter().chain(&self.sources).enumerate() {
            write!(f, "{}{register}", if position == 0 { " " } else { ", " })?;
        }
        Ok(())
    }
}

/// A register operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Register {
    /// `R0` to `R254`; 255 is `RZ`.
    General(u8),
    /// `UR0` to `UR79`, except that 63 is `URZ`. Only Blackwell has a `UR63`, and that is 255.
    Uniform(u8),
    /// `P0` to `P6`; 7 is `PT`.
    Predicate(u8),
    /// `UP0` to `UP6`; 7 is `UPT`.
    UniformPredicate(u8),
}

impl Register {
    /// How many uniform registers Blackwell has. Before it there were 63.
    pub const UNIFORM_COUNT: u8 = 80;

    /// The uniform register whose name has this number.
    pub fn uniform(number: u8) -> Self {
        Self::Uniform(if number == 63 { 255 } else { number })
    }

    /// The register that is `n` places further, in an operand that covers several. A constant or a predicate has none.
    #[must_use]
    pub fn plus(self, n: u8) -> Self {
        match self {
            _ if self.is_constant() => self,
            Self::General(number) => Self::General(number.saturating_add(n)),
            Self::Uniform(_) => Self::uniform(self.number().saturating_add(n)),
            predicate => predicate,
        }
    }

    /// The number in its name, unless it [is constant](Self::is_constant).
    pub fn number(self) -> u8 {
        match self {
            Self::Uniform(255) => 63,
            Self::General(number)
            | Self::Uniform(number)
            | Self::Predicate(number)
            | Self::UniformPredicate(number) => number,
        }
    }

    /// Whether this is `RZ`, `URZ`, `PT` or `UPT`, which hold a constant and carry no dependence.
    pub fn is_constant(self) -> bool {
        matches!(self, Self::General(255) | Self::Uniform(63) | Self::Predicate(7) | Self::UniformPredicate(7))
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, constant) = match *self {
            Self::General(_) => ("R", "Z"),
            Self::Uniform(_) => ("UR", "Z"),
            Self::Predicate(_) => ("P", "T"),
            Self::UniformPredicate(_) => ("UP", "T"),
        };
        if self.is_constant() { write!(f, "{file}{constant}") } else { write!(f, "{file}{}", self.number()) }
    }
}

/// An operand `c[bank][offset]`, less any index register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConstantOperand {
    /// The bank; 0 holds the kernel's parameters.
    pub bank: u8,
    /// Bytes into the bank.
    pub offset: u32,
}

/// The scheduling control bits of an instruction, from Volta on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Control {
    /// The least distance to this warp's next issue, 0 to 15 cycles.
    pub stall: u8,
    /// Whether the warp lets another issue in the next cycle.
    pub yields: bool,
    /// The dependence counter, 0 to 5, that is raised until the result is written.
    pub write_counter: Option<u8>,
    /// The dependence counter that is raised until the sources are read.
    pub read_counter: Option<u8>,
    /// The counters that must be zero before it issues, a bit each.
    pub wait_mask: u8,
    /// The source slots to keep in the reuse cache, a bit each.
    pub reuse: u8,
}

impl Control {
    /// Extracts the bits from a 128-bit instruction word.
    pub fn decode(word: u128) -> Self {
        let field = |at: u32, width: u32| (word >> at) as u8 & ((1 << width) - 1);
        let counter = |at: u32| Some(field(at, 3)).filter(|&counter| counter != 7);
        Self {
            stall: field(105, 4),
            yields: field(109, 1) == 0,
            write_counter: counter(110),
            read_counter: counter(113),
            wait_mask: field(116, 6),
            reuse: field(122, 4),
        }
    }
}

/// A line of CUDA source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// An index into [`Code::files`]. Accel-Sim's traces have lines but no files.
    pub file: Option<u32>,
    /// The line, counted from 1.
    pub line: u32,
}
