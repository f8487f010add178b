//! What each instruction waits for and what it releases, from the control bits or from its registers.

use warpline_parser::{Class, Code, Instruction, Opcode, Register};

use super::operands::Operand;

/// A register's place in a warp's scoreboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RegisterId(pub u16);

impl RegisterId {
    pub const COUNT: usize = 80 + 256 + 16;

    /// The few predicates and uniform registers come first, so a kernel with few registers has a small scoreboard.
    /// Those that Blackwell added come last.
    pub(super) fn of(register: Register) -> Self {
        Self(match register {
            Register::Predicate(number) => u16::from(number % 8),
            Register::UniformPredicate(number) => 8 + u16::from(number % 8),
            Register::Uniform(_) if register.number() < 64 => 16 + u16::from(register.number()),
            Register::Uniform(number) => 80 + 256 + u16::from(number % 16),
            Register::General(number) => 80 + u16::from(number),
        })
    }

    #[inline]
    pub fn is_predicate(self) -> bool {
        self.0 < 16
    }
}

/// Some entries of a warp's scoreboard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slots {
    /// A bit for each of the hardware's six counters, then those below.
    pub counters: u32,
    /// Where its list starts in `Program::registers`, plus one, or 0 if it has none. A list starts with its length.
    list: u32,
}

impl Slots {
    pub const COUNTERS: usize = u32::BITS as usize;
    /// Raised by whatever must finish before the warp can leave.
    pub const DRAIN: u32 = 1 << 6;
    /// Raised by a store until L2 has it.
    pub const STORES: u32 = 1 << 7;
    /// Held while the whole warp pauses: asleep, or in a call to the driver.
    pub const PAUSE: u32 = 1 << 16;
    /// A ring of eight groups, which take the place of the counter that `DEPBAR` compares.
    pub const GROUPS: u32 = 0xff00;

    pub fn counters(counters: u32) -> Self {
        Self { counters, ..Self::default() }
    }

    /// These and some further counters.
    pub fn and(self, counters: u32) -> Self {
        Self { counters: self.counters | counters, ..self }
    }

    /// Appends the registers of `operands` to `lists`, and refers to them there.
    pub(super) fn with_registers<'a>(
        self,
        operands: impl Iterator<Item = &'a Operand>,
        lists: &mut Vec<RegisterId>,
    ) -> Self {
        lists.push(RegisterId(0));
        let first = lists.len();
        for register in operands.flat_map(|operand| operand.registers()).filter(|register| !register.is_constant()) {
            if !lists[first..].contains(&RegisterId::of(register)) {
                lists.push(RegisterId::of(register));
            }
        }
        if lists.len() == first {
            lists.pop();
            return self;
        }
        lists[first - 1] = RegisterId((lists.len() - first) as u16);
        Self { list: first as u32, ..self }
    }

    #[inline]
    pub fn has_registers(self) -> bool {
        self.list > 0
    }

    /// It must have some.
    #[inline]
    pub fn registers(self, lists: &[RegisterId]) -> &[RegisterId] {
        let first = self.list as usize;
        &lists[first..][..lists[first - 1].0.into()]
    }

    /// The bit of the group that is open at position `group` of the ring.
    #[inline]
    pub fn group(group: u8) -> u32 {
        0x100 << (group % 8)
    }

    /// The closed groups but for the latest `allowed`.
    pub fn groups_beyond(open: u8, allowed: u8) -> u32 {
        (0..=allowed.min(7)).fold(Self::GROUPS, |groups, back| groups & !Self::group(open.wrapping_sub(back)))
    }
}

pub(super) fn counter_bit(counter: Option<u8>) -> u32 {
    counter.filter(|&counter| counter < 6).map_or(0, |counter| 1 << counter)
}

/// The counter whose increments are told apart, as groups: that of `LDGDEPBAR`, or else that of the first `DEPBAR`.
/// Accel-Sim's traces do not name it, and then it is taken to be that of the last load before.
pub(super) fn grouped_counter(code: &Code) -> Option<u8> {
    let of_class = |class| move |instruction: &&Instruction| Opcode::parse(&instruction.opcode).class == class;
    let instructions = || code.instructions.iter();
    if !instructions().any(|instruction| instruction.opcode.contains("DEPBAR")) {
        return None;
    }
    if let Some(commit) = instructions().filter(of_class(Class::CopyCommit)).min_by_key(|commit| commit.pc) {
        return commit.control?.write_counter;
    }
    let wait = instructions().filter(of_class(Class::DependenceWait)).min_by_key(|wait| wait.pc)?;
    wait.depbar().and_then(|depbar| depbar.compared).or_else(|| {
        let loads = instructions().filter(of_class(Class::Load)).filter(|load| load.pc < wait.pc);
        loads.filter_map(|load| Some((load.pc, load.control?.write_counter?))).max().map(|(_, counter)| counter)
    })
}
