//! What warps wait for in `long_scoreboard` and `barrier`, which each cover several things.
//!
//! A wait is charged to the instruction that comes next, so its cause is found in the code around that instruction.

use warpline_parser::{Class, Instruction, Opcode, Space};
use warpline_sim_core::Stall;

use super::{Analysis, INSTRUCTION_BYTES, Step};

/// How many instructions are searched for the cause of a wait.
const REACH: usize = 256;

/// Warp cycles by what was awaited, and how often some of these were asked for.
#[derive(Default)]
pub(super) struct Waits {
    /// Ordinary loads, and whatever cannot be told.
    pub loads: u64,
    /// Volatile loads, with which a warp can poll a flag.
    pub volatile_loads: u64,
    pub atomics: u64,
    /// Mbarriers, mostly for the data that TMA brings.
    pub mbarriers: u64,
    /// Such as `malloc`, `printf` or the launch of a child.
    pub driver_calls: u64,
    pub barriers: u64,
    /// Executions of volatile loads and of atomics that return a value.
    pub polls: u64,
    /// Whether any of those atomics is a compare-and-swap or an exchange, as a lock needs.
    pub has_swaps: bool,
}

impl Analysis<'_> {
    /// Leaves out the waits of warps that have nothing to do, since they hold nobody up.
    pub(super) fn waits(&self) -> Waits {
        let (code, mut waits) = (&self.code, Waits::default());
        for (place, cost) in self.result.instructions.iter().enumerate() {
            let (before, rest) = (&code[place.saturating_sub(REACH)..place], &code[place..]);
            let (instruction, opcode) = rest[0];
            if opcode.class == Class::Atomic || is_volatile_load(opcode) {
                waits.polls += cost.stalls[Stall::Selected];
                waits.has_swaps |= ["CAS", "CAST", "EXCH"].iter().any(|modifier| opcode.has(modifier));
            }
            if cost.stalls[Stall::Barrier] > 0 && next_work(rest).is_none_or(|next| next.class != Class::Exit) {
                waits.barriers += cost.stalls[Stall::Barrier];
            }
            let cycles @ 1.. = cost.stalls[Stall::LongScoreboard] else { continue };
            *match awaited(instruction, before) {
                _ if follows_absolute_call(instruction, before) => &mut waits.driver_calls,
                // The warp that issues TMA's loads is ahead of the others, and waits for a free buffer.
                Some(awaited) if awaited.has("PHASECHK") && next_work(rest).is_some_and(is_bulk_copy) => continue,
                Some(awaited) if awaited.has("PHASECHK") => &mut waits.mbarriers,
                Some(awaited) if awaited.class == Class::Atomic => &mut waits.atomics,
                Some(awaited) if is_volatile_load(awaited) => &mut waits.volatile_loads,
                _ => &mut waits.loads,
            } += cycles;
        }
        waits
    }
}

/// A callee that the trace holds finishes its loads before it returns, so a wait here is for one that it lacks.
/// In an imported trace, instructions of other functions can lie between the call and the one after it.
fn follows_absolute_call(waiter: &Instruction, before: &[Step]) -> bool {
    let mut previous = before.iter().rev().take_while(|(earlier, _)| {
        earlier.function == waiter.function && u64::from(earlier.pc) + INSTRUCTION_BYTES >= waiter.pc.into()
    });
    previous.any(|(earlier, opcode)| earlier.pc < waiter.pc && opcode.mnemonic == "CALL" && opcode.has("ABS"))
}

/// The nearest slow instruction among those `before` whose result `waiter` needs.
fn awaited<'a>(waiter: &Instruction, before: &[Step<'a>]) -> Option<Opcode<'a>> {
    let is_slow = |opcode: &Opcode| opcode.space.is_some_and(|space| space != Space::Shared) || opcode.has("PHASECHK");
    let is_needed = |earlier: &Instruction| match (earlier.control, waiter.control) {
        (Some(earlier), Some(waiter)) => earlier.write_counter.is_some_and(|bit| waiter.wait_mask >> bit & 1 == 1),
        _ => waiter.sources.iter().chain(&waiter.guard).any(|source| earlier.destinations.contains(source)),
    };
    before.iter().rev().find(|(earlier, opcode)| is_slow(opcode) && is_needed(earlier)).map(|&(_, opcode)| opcode)
}

/// The first instruction of `code` that moves data, multiplies matrices, or ends the whole warp.
fn next_work<'a>(code: &[Step<'a>]) -> Option<Opcode<'a>> {
    let is_work = |(instruction, opcode): &&Step| match opcode.class {
        Class::Exit => instruction.guard.is_none(),
        _ => opcode.space.is_some() || opcode.mnemonic.ends_with("MMA") || is_bulk_copy(*opcode),
    };
    code.iter().take(REACH).find(is_work).map(|&(_, opcode)| opcode)
}

fn is_bulk_copy(opcode: Opcode) -> bool {
    matches!(opcode.mnemonic, "UTMALDG" | "UBLKCP")
}

fn is_volatile_load(opcode: Opcode) -> bool {
    opcode.class == Class::Load && opcode.has("STRONG")
}
