//! The part that each instruction of a kernel has in the waits of its warps, as far as the code shows.

use warpline_parser::{Class, Code, Instruction, Opcode, Space};
use warpline_sim_core::polling_instructions;

/// What an instruction means to other warps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    None,
    /// A store, or an atomic without a result. If it `signals`, it is counted even before any warp has polled its word.
    Write {
        signals: bool,
    },
    /// A volatile load, or an atomic with a result. Either may turn out to poll. If it `waits`, the code shows that.
    Read {
        is_atomic: bool,
        waits: bool,
        signals: bool,
    },
    /// An instruction for mbarriers, or a copy by TMA. If it `polls`, it tests a phase without waiting for it.
    Mbarrier {
        polls: bool,
    },
    /// A read of the SM's clock, or of the timer that counts nanoseconds.
    Clock {
        in_nanoseconds: bool,
    },
}

impl Role {
    /// Whether it must happen in order of time with the like instructions of other warps.
    #[inline]
    pub(crate) fn is_ordered(self) -> bool {
        matches!(self, Self::Read { .. } | Self::Write { signals: true } | Self::Mbarrier { polls: true })
    }
}

/// The role of each instruction of `code`, whose `opcodes` these are.
pub(crate) fn roles(code: &Code, opcodes: &[Opcode<'_>]) -> Vec<Role> {
    let mut polls = polling_instructions(code);
    polls.retain(|&poll| opcodes[poll].class != Class::Asynchronous);
    let is_strong = |opcode: &Opcode<'_>| {
        opcode.class != Class::Load && opcode.class != Class::Store || opcode.has("STRONG") || opcode.has("MMIO")
    };
    // A write counts from the start if a loop polls its kind of memory. Volatile shared memory looks like any other.
    let signals = |write: &Opcode<'_>| {
        let is_in_reach = |poll: &Opcode<'_>| {
            poll.space == write.space || poll.space == Some(Space::Generic) || write.space == Some(Space::Generic)
        };
        let reads = || polls.iter().map(|&poll| &opcodes[poll]).filter(|poll| is_in_reach(poll));
        write.space != Some(Space::Local) && reads().any(|poll| is_strong(write) || !is_strong(poll))
    };
    let role = |(index, (instruction, opcode)): (usize, (&Instruction, &Opcode<'_>))| {
        let has_result = instruction.destinations.iter().any(|register| !register.is_constant());
        let swaps = opcode.has("CAS") || opcode.has("CAST");
        let waits = swaps || polls.contains(&index);
        let reads = |name: &str| instruction.text.as_ref().is_some_and(|text| text.contains(name));
        match opcode.class {
            Class::Load if waits || is_strong(opcode) => Role::Read { is_atomic: false, waits, signals: false },
            // The slots that an atomic in shared memory hands out stay within the block, which the order of warps
            // hardly affects.
            Class::Atomic if has_result && (waits || opcode.space != Some(Space::Shared)) => {
                Role::Read { is_atomic: true, waits, signals: signals(opcode) }
            }
            Class::Store | Class::Atomic | Class::Reduction => Role::Write { signals: signals(opcode) },
            Class::Asynchronous if code.architecture >= 90 && !opcode.mnemonic.ends_with("GMMA") => {
                Role::Mbarrier { polls: opcode.has("PHASECHK") && !opcode.has("TRYWAIT") }
            }
            _ if !matches!(opcode.mnemonic, "CS2R" | "CS2UR" | "S2R" | "S2UR") => Role::None,
            _ if reads("SR_CLOCK") => Role::Clock { in_nanoseconds: false },
            _ if reads("SR_GLOBALTIMER") => Role::Clock { in_nanoseconds: true },
            _ => Role::None,
        }
    };
    code.instructions.iter().zip(opcodes).enumerate().map(role).collect()
}
