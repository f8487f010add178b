//! The issue stage: the sub-cores, and a warp's way from one issue to the next. Every cycle of that way is charged to
//! one stall reason.

mod readiness;
mod sub_core;
mod wheel;

use self::readiness::{charge_branch, ready_apart, ready_at};
use self::sub_core::SubCore;
use super::context::World;
use super::fetch::Fetch;
use super::warp::{Blocked, TraceFault, Warp, WarpId, Warps};
use crate::base::{Cycle, prefetch};
use crate::gpu::Parameters;
use crate::gpu::limits::MAX_SUB_CORES;
use crate::policy::Policies;
use crate::program::{Barrier, Gate, Kind, Op};
use crate::results::{Caveat, Counter, Stall, Tallies};

/// What a warp comes to after an instruction.
pub(super) enum Next {
    /// Another instruction, which the issue stage takes care of.
    Instruction,
    /// A barrier, which all of its live lanes have now reached.
    Barrier(Barrier),
    /// The instruction after a call to the driver, which that many threads have made.
    DriverCall(u32),
    /// The end of its trace.
    End,
}

pub(super) struct IssueStage {
    /// The next cycle in which each sub-core might issue.
    next_issue: [Cycle; MAX_SUB_CORES],
    sub_cores: Vec<SubCore>,
    /// The sub-core whose turn it is to get a new warp.
    next_sub_core: usize,
}

impl IssueStage {
    pub fn new(sm: usize, gpu: &Parameters, policies: &Policies) -> Self {
        let count = gpu.sm.sub_cores as usize;
        let sub_cores = (0..count).map(|n| SubCore::new(gpu, policies.make(&policies.issue, sm * count + n))).collect();
        Self { next_issue: [Cycle::NEVER; MAX_SUB_CORES], sub_cores, next_sub_core: 0 }
    }

    #[inline]
    pub fn sub_cores(&self) -> usize {
        self.sub_cores.len()
    }

    /// The first `count` warp slots of the SM.
    pub fn slots(&self, count: usize) -> impl Iterator<Item = WarpId> + use<> {
        let sub_cores = self.sub_cores();
        (0..count).map(move |index| WarpId::new(index % sub_cores, index / sub_cores, sub_cores))
    }

    /// Gives a new warp a slot in the emptiest sub-core. Equals take turns.
    pub fn admit(&mut self, now: Cycle) -> WarpId {
        let count = self.sub_cores();
        let in_turn = (self.next_sub_core..count).chain(0..self.next_sub_core);
        let sub_core = in_turn.min_by_key(|&sub_core| self.sub_cores[sub_core].warps()).unwrap_or(0);
        self.next_sub_core = (sub_core + 1) % count;
        WarpId::new(sub_core, self.sub_cores[sub_core].admit(now), count)
    }

    pub fn retire(&mut self, id: WarpId) {
        self.sub_cores[id.sub_core()].retire(id.slot());
    }

    /// The next cycle in which any sub-core might issue.
    #[inline(always)]
    pub fn next_issue(&self) -> Cycle {
        let earliest = |[a, b, c, d]: [Cycle; 4]| Cycle(a.0.min(b.0).min(c.0.min(d.0)));
        let [usual, further] = self.by_fours();
        if self.sub_cores() <= 4 { earliest(usual) } else { earliest(usual).min(earliest(further)) }
    }

    /// A bit for each sub-core that might issue at `now`.
    #[inline(always)]
    pub fn due(&self, now: Cycle) -> u32 {
        let is_due = |cycle: Cycle| u32::from(cycle == now);
        let due = |[a, b, c, d]: [Cycle; 4]| is_due(a) + 2 * is_due(b) + 4 * is_due(c) + 8 * is_due(d);
        let [usual, further] = self.by_fours();
        if self.sub_cores() <= 4 { due(usual) } else { due(usual) | due(further) << 4 }
    }

    /// The next issues of the four sub-cores that real GPUs have, and of any others. Written out, they need no loop.
    #[inline(always)]
    fn by_fours(&self) -> [[Cycle; 4]; 2] {
        let [a, b, c, d, e, f, g, h] = self.next_issue;
        [[a, b, c, d], [e, f, g, h]]
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.sub_cores[..]);
    }

    /// The warp that a sub-core issues at `now`, if any can and `filter` lets it. [`IssueStage::issue`] must follow.
    #[inline(always)]
    pub fn select(
        &mut self,
        number: usize,
        now: Cycle,
        filter: Option<impl FnOnce(u32) -> Result<u32, Cycle>>,
    ) -> Option<WarpId> {
        let slot;
        (slot, self.next_issue[number % MAX_SUB_CORES]) = self.sub_cores[number].select(now, filter);
        slot.map(|slot| WarpId::new(number, slot, self.sub_cores()))
    }

    /// Has the sub-cores look at their ready warps again by `at`, since a mechanism may have changed its mind.
    pub fn look_again(&mut self, at: Cycle) {
        let waiting =
            self.sub_cores.iter().zip(&mut self.next_issue).filter(|(sub_core, _)| sub_core.has_ready_warps());
        waiting.for_each(|(_, next_issue)| *next_issue = at.min(*next_issue));
    }

    pub fn is_empty(&self) -> bool {
        self.sub_cores.iter().all(|sub_core| sub_core.warps() == 0)
    }

    /// Issues the next instruction of a warp.
    ///
    /// Most instructions are plain arithmetic and are followed by the next in the code, and this does all that they
    /// need. For any other it gives the cycle in which its pipe starts it, and [`IssueStage::move_on`]
    /// must follow.
    #[inline(always)]
    pub fn issue(
        &mut self,
        id: WarpId,
        (warps, fetch): (&mut Warps, &mut Fetch),
        now: Cycle,
        world: &World<'_>,
        tallies: &mut Tallies,
    ) -> Option<Cycle> {
        let (sub_core, next_issue) = (&mut self.sub_cores[id.sub_core()], &mut self.next_issue[id.sub_core()]);
        let (slot, warp) = (id.slot(), &mut warps[id]);
        let (kernel, tally) = (&world.kernels[warp.kernel], &mut tallies[warp.kernel]);
        let index = warp.index as usize;
        let (op, row) = (&kernel.program.ops[index], &mut tally.instructions[index]);

        tally.counters[Counter::WarpInstructions] += 1;
        row.stalls[Stall::Selected] += 1;
        row.threads += u64::from(warp.lanes);
        if now > warp.accounted {
            sub_core.explain_wait(slot, now.0 - warp.accounted.0, now, &mut row.stalls);
        }
        warp.issued += 1;
        warp.also_waits = 0;
        let start = sub_core.issue(slot, op, now);

        if !(op.is_simple && warp.advance_within_run()) {
            warp.accounted = now + 1;
            return Some(start);
        }
        let (next, row) = (&kernel.program.ops[index + 1], &mut tally.instructions[index + 1]);
        warp.accounted = now + u32::from(op.stall);
        row.stalls[Stall::Wait] += u64::from(op.stall) - 1;
        let ready = if next.needs_checks {
            ready_apart(warp, next, row, kernel, fetch, now, world.gpu)
        } else {
            Ok(warp.accounted)
        };
        match ready {
            Ok(ready) => {
                sub_core.wake(slot, next.gate, ready, now);
                *next_issue = ready.min(*next_issue);
            }
            Err(blocked) => warp.blocked = blocked,
        }
        None
    }

    /// Takes a warp from `op`, which it has just issued, to whatever its trace has next.
    #[inline]
    pub fn move_on(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        fetch: &mut Fetch,
        now: Cycle,
        world: &World<'_>,
        tallies: &mut Tallies,
    ) -> Result<Next, TraceFault> {
        let (kernel, tally, mask) = (&world.kernels[warp.kernel], &mut tallies[warp.kernel], warp.mask);
        warp.finish_instruction(op);
        warp.advance(&kernel.program)?;
        let (next, row) = (&kernel.program.ops[warp.index as usize], &mut tally.instructions[warp.index as usize]);
        warp.charge(row, now + u32::from(op.stall), Stall::Wait);
        if warp.finished {
            return Ok(Next::End);
        }
        if op.gate == Gate::Branch || !next.follows(op) {
            charge_branch(warp, op, next, mask, row, &world.gpu.sm);
            if op.kind == Kind::AbsoluteCall && next.follows(op) && !mask.is_empty() {
                tally.caveats.insert(Caveat::DriverCall);
                return Ok(Next::DriverCall(mask.count() as u32));
            }
        }
        if matches!(op.kind, Kind::Barrier(_) | Kind::Exit)
            && let Some(barrier) = warp.take_reached_barrier()
        {
            return Ok(Next::Barrier(barrier));
        }
        let ready = ready_at(warp, next, row, kernel, fetch, now, world.gpu);
        self.schedule(warp, next, ready, now);
        Ok(Next::Instruction)
    }

    /// Takes up a warp that is new, or for which something that blocked it has changed.
    #[inline(never)]
    pub fn resume(&mut self, warp: &mut Warp, fetch: &mut Fetch, now: Cycle, world: &World<'_>, tallies: &mut Tallies) {
        let kernel = &world.kernels[warp.kernel];
        let op = &kernel.program.ops[warp.index as usize];
        let row = &mut tallies[warp.kernel].instructions[warp.index as usize];
        let ready = ready_at(warp, op, row, kernel, fetch, now, world.gpu);
        self.schedule(warp, op, ready.map(|ready| ready.max(now)), now);
    }

    /// Hands a warp to its scheduler, or sets it aside until what blocks it has changed.
    #[inline(always)]
    fn schedule(&mut self, warp: &mut Warp, op: &Op, ready: Result<Cycle, Blocked>, now: Cycle) {
        match ready {
            Ok(ready) => {
                let sub_core = warp.id.sub_core();
                self.sub_cores[sub_core].wake(warp.id.slot(), op.gate, ready, now);
                self.next_issue[sub_core] = self.next_issue[sub_core].min(ready);
            }
            Err(blocked) => warp.blocked = blocked,
        }
    }

    /// A product of the warp uses its sub-core's register banks until `end`.
    pub fn share_banks_until(&mut self, id: WarpId, end: Cycle) {
        self.sub_cores[id.sub_core()].share_banks_until(end);
    }

    /// Closes a gate of the warp's sub-core from `from` until `opens`, because the queue behind it is full.
    #[inline]
    pub fn set_gate(&mut self, id: WarpId, gate: Gate, opens: Cycle, from: Cycle) {
        let sub_core = &mut self.sub_cores[id.sub_core()];
        sub_core.set_gate(gate, opens, from);
        if sub_core.waits_at(gate) {
            self.next_issue[id.sub_core()] = self.next_issue[id.sub_core()].min(opens.max(from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_warp_goes_to_the_emptiest_sub_core_and_equals_take_turns() {
        let gpu = Parameters::h100(&[]);
        let mut stage = IssueStage::new(0, &gpu, &gpu.policies());
        let warps = [(); 5].map(|()| stage.admit(Cycle(0)));
        assert_eq!(warps.map(WarpId::sub_core), [0, 1, 2, 3, 0]);
        stage.retire(warps[2]);
        assert_eq!(stage.admit(Cycle(0)), warps[2]);
    }
}
