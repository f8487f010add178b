//! When a warp's next instruction can issue, and the stall reason for each cycle until then.

use warpline_parser::Mask;

use crate::base::Cycle;
use crate::gpu::{Parameters, parameters};
use crate::program::{Kind, Loaded, Op, Slots};
use crate::results::{InstructionResult, Stall};
use crate::sm::fetch::Fetch;
use crate::sm::memory::constant_offsets;
use crate::sm::warp::{Blocked, Warp};

/// When the fetch, the dependences and the constant of `op`, the warp's next instruction, let it issue. The waits are
/// charged to `row` as far as they are known, so asking again repeats nothing.
#[inline(always)]
pub(super) fn ready_at(
    warp: &mut Warp,
    op: &Op,
    row: &mut InstructionResult,
    kernel: &Loaded,
    fetch: &mut Fetch,
    now: Cycle,
    gpu: &Parameters,
) -> Result<Cycle, Blocked> {
    let line = op.position / Op::PER_LINE;
    if line != warp.fetched_line {
        let there = fetch.instruction(kernel, line, now).ok_or(Blocked::Fetch)?;
        warp.fetched_line = line;
        warp.charge(row, there, Stall::NoInstruction);
    }
    if op.has_waits || warp.also_waits != 0 {
        let mut waits = op.waits;
        waits.counters |= warp.also_waits;
        if let Kind::GroupWait(allowed) = op.kind {
            waits.counters |= Slots::groups_beyond(warp.open_group, allowed);
        }
        // A predicate takes longer to reach a branch than to reach the ALU.
        let delay = match op.kind {
            Kind::Branch { .. } | Kind::AbsoluteCall | Kind::Exit => {
                gpu.sm.predicate_latency_cycles.saturating_sub(gpu.pipes.alu.latency_cycles)
            }
            _ => 0,
        };
        let (clear, reason) =
            warp.scoreboard.clear_at(waits, &kernel.program.registers, delay).ok_or(Blocked::Scoreboard)?;
        warp.charge(row, clear, reason);
    }
    if let Some(constant) = op.constant {
        // `LDC` waits for its line after it issues, unless that has to come from L2.
        let indexed = op.kind == Kind::ConstantLoad;
        let at = warp.accounted.max(now);
        let there = match indexed {
            true => fetch.load_constants(kernel, constant, &constant_offsets(warp, op), at),
            false => fetch.constant(kernel, constant, false, at),
        };
        let reason = if indexed { Stall::ShortScoreboard } else { Stall::ImcMiss };
        warp.charge(row, now, reason);
        warp.charge(row, if indexed { there.and(Some(now)) } else { there }.ok_or(Blocked::Fetch)?, reason);
    }
    Ok(warp.accounted)
}

/// [`ready_at`] as a function of its own, which leaves the host's registers to the loop that mostly does without it.
/// It tells whether the warp is ready from `accounted` on, and otherwise marks it as blocked.
#[inline(never)]
pub(super) fn ready_apart(
    warp: &mut Warp,
    op: &Op,
    row: &mut InstructionResult,
    kernel: &Loaded,
    fetch: &mut Fetch,
    now: Cycle,
    gpu: &Parameters,
) -> bool {
    ready_at(warp, op, row, kernel, fetch, now, gpu).map_err(|blocked| warp.blocked = blocked).is_ok()
}

/// Charges what it takes to get from `op`, which `mask` executed, to `next`.
pub(super) fn charge_branch(
    warp: &mut Warp,
    op: &Op,
    next: &Op,
    mask: Mask,
    row: &mut InstructionResult,
    sm: &parameters::Sm,
) {
    let jumped = !next.follows(op);
    let resolving = match op.kind {
        Kind::Branch { .. } | Kind::AbsoluteCall if mask.is_empty() && !jumped => 0,
        Kind::Branch { indirect: true } => sm.indirect_branch_cycles,
        Kind::Branch { .. } | Kind::AbsoluteCall => sm.branch_cycles,
        Kind::Exit if !jumped => sm.reconverge_cycles,
        Kind::Reconverge if !jumped => {
            warp.has_switched = false;
            sm.reconverge_cycles
        }
        // These lanes have stopped, and the warp goes on with others that had taken another path.
        _ if std::mem::replace(&mut warp.has_switched, true) => sm.further_switch_cycles,
        _ => sm.first_switch_cycles,
    };
    warp.charge(row, warp.accounted + resolving, Stall::BranchResolving);
    if jumped {
        let percent = if next.position > op.position { sm.forward_refetch_percent } else { 100 };
        warp.charge(row, warp.accounted + sm.refetch_cycles * percent / 100, Stall::NoInstruction);
    }
}
