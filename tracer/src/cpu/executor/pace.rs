//! An estimate of when each warp gets where, for kernels whose course depends on that: those that poll, use the result
//! of an atomic, read the clock, or have mbarriers.
//!
//! The estimate obeys the compiler's control bits, and gives every result a typical latency. It knows nothing of caches
//! and queues. It only has to put the warps in a likely order, since `replay` times them afresh.

use warpline_parser::{Class, Code, Instruction, Mask, Opcode, Space};
use warpline_sim_core::{Gpu, polling_instructions};

/// What an instruction means to other warps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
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
    pub(super) fn is_ordered(self) -> bool {
        matches!(self, Self::Read { .. } | Self::Write { signals: true } | Self::Mbarrier { polls: true })
    }
}

/// What the estimate needs of one instruction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub(super) role: Role,
    pub(super) is_fence: bool,
    stall: u16,
    /// The dependence counters that it waits for, and the one that its result holds for `latency` cycles.
    wait_mask: u8,
    write_counter: Option<u8>,
    latency: u32,
}

/// The paces of a kernel's instructions.
pub(super) struct Pacing {
    pub(super) paces: Vec<Pace>,
    /// Whether the course of one block can depend on that of another, so that all must be resident as on the GPU.
    pub(super) spans_blocks: bool,
}

impl Pacing {
    /// There is none for a kernel whose course does not depend on time.
    pub(super) fn of(code: &Code, gpu: &Gpu) -> Option<Self> {
        let opcodes: Vec<_> = code.instructions.iter().map(|instruction| Opcode::parse(&instruction.opcode)).collect();
        let roles = roles(code, &opcodes);
        let is_timed = |role: &Role| matches!(role, Role::Read { .. } | Role::Clock { .. });
        let timed = || roles.iter().zip(&opcodes).filter(|(role, _)| is_timed(role));
        let sleeps = opcodes.iter().any(|opcode| opcode.mnemonic == "NANOSLEEP");
        let has_mbarriers = roles.iter().any(|role| matches!(role, Role::Mbarrier { .. }));
        if timed().next().is_none() && !sleeps && !has_mbarriers {
            return None;
        }
        let latencies = Latencies::of(gpu);
        let pace = |((instruction, opcode), &role): ((&Instruction, &Opcode<'_>), _)| {
            let control = instruction.control.unwrap_or_default();
            let (wait_mask, write_counter) = (control.wait_mask, control.write_counter);
            let stall = product_cycles(opcode).unwrap_or(control.stall.into());
            let is_fence = opcode.mnemonic == "MEMBAR";
            Pace { role, is_fence, stall, wait_mask, write_counter, latency: latencies.of_result(opcode) }
        };
        Some(Self {
            paces: code.instructions.iter().zip(&opcodes).zip(&roles).map(pace).collect(),
            spans_blocks: timed().any(|(_, opcode)| opcode.space != Some(Space::Shared)),
        })
    }
}

/// A warp-group product of N columns keeps the tensor cores for N / 2 cycles, and most kernels have two groups that
/// take turns at them.
fn product_cycles(opcode: &Opcode<'_>) -> Option<u16> {
    opcode.modifiers().next().filter(|_| opcode.mnemonic.ends_with("GMMA"))?.split('x').nth(1)?.parse().ok()
}

fn roles(code: &Code, opcodes: &[Opcode<'_>]) -> Vec<Role> {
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

/// Typical latencies of the GPU, in cycles.
struct Latencies {
    on_chip: u32,
    l1: u32,
    l2: u32,
}

impl Latencies {
    fn of(gpu: &Gpu) -> Self {
        let cycles = |key: &str| gpu.number(key).unwrap_or(0.0) as u32;
        let l1 = cycles("l1.latency_cycles");
        let l2 = l1 + 2 * cycles("crossbar.latency_cycles") + cycles("l2.latency_cycles");
        Self { on_chip: cycles("shared.latency_cycles"), l1, l2 }
    }

    fn of_result(&self, opcode: &Opcode<'_>) -> u32 {
        match opcode.space {
            Some(Space::Local) => self.l1,
            Some(Space::Global | Space::Generic) => self.l2,
            _ if opcode.class == Class::Texture => self.l2,
            _ => self.on_chip,
        }
    }
}

/// One warp's estimate of the time.
#[derive(Clone, Copy, Default)]
pub(super) struct Timer {
    /// The first cycle in which it can issue again.
    pub(super) now: u64,
    /// When each dependence counter is clear.
    clear_at: [u64; 8],
}

impl Timer {
    pub(super) fn starting_at(now: u64) -> Self {
        Self { now, ..Self::default() }
    }

    /// Waits until the operands of an instruction are there.
    #[inline]
    pub(super) fn await_operands(&mut self, pace: &Pace) {
        self.now = Mask(pace.wait_mask.into()).lanes().map(|counter| self.clear_at[counter]).fold(self.now, u64::max);
    }

    /// Issues it, on a scheduler that `sharers` warps take turns at.
    #[inline]
    pub(super) fn issue(&mut self, pace: &Pace, sharers: u8) {
        if let Some(counter) = pace.write_counter {
            self.clear_at[usize::from(counter) % 8] = self.now + u64::from(pace.latency);
        }
        self.now += u64::from(pace.stall.max(sharers.into()));
    }
}
