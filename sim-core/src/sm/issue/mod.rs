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
use crate::policy::{Instance, IssuePolicy, Policies, ReadyWarps};
use crate::program::{Barrier, Gate, Kind, Loaded, Op};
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

/// The number of sub-cores that real GPUs have.
pub(super) const USUAL_SUB_CORES: usize = 4;

pub(super) struct IssueStage {
    /// The next cycle in which each sub-core might issue.
    next_issue: [Cycle; MAX_SUB_CORES],
    /// Only as many are in use as there are `schedulers`. In an array they need no pointer and no bounds check.
    sub_cores: [SubCore; MAX_SUB_CORES],
    schedulers: Vec<Instance<dyn IssuePolicy>>,
    /// The sub-core whose turn it is to get a new warp.
    next_sub_core: usize,
}

impl IssueStage {
    pub fn new(sm: usize, gpu: &Parameters, policies: &Policies) -> Self {
        let count = gpu.sm.sub_cores as usize;
        let schedulers: Vec<_> = (0..count).map(|number| policies.make(&policies.issue, sm * count + number)).collect();
        let is_greedy = |number: usize| schedulers.get(number).is_some_and(|own| own.policy.stays_until_yield());
        let sub_cores = std::array::from_fn(|number| SubCore::new(gpu, is_greedy(number)));
        Self { next_issue: [Cycle::NEVER; MAX_SUB_CORES], sub_cores, schedulers, next_sub_core: 0 }
    }

    #[inline]
    pub fn sub_cores(&self) -> usize {
        self.schedulers.len()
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

    /// The next cycle in which any of the first `COUNT` sub-cores might issue.
    #[inline(always)]
    pub fn next_issue<const COUNT: usize>(&self) -> Cycle {
        Cycle(self.next_issue[..COUNT].iter().map(|cycle| cycle.0).fold(u64::MAX, u64::min))
    }

    /// A bit for each of them that might issue at `now`.
    #[inline(always)]
    pub fn due<const COUNT: usize>(&self, now: Cycle) -> u32 {
        self.next_issue[..COUNT].iter().rev().fold(0, |due, &cycle| 2 * due + u32::from(cycle == now))
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.next_issue);
        self.sub_cores[..self.sub_cores()].iter().for_each(prefetch);
    }

    /// The slot of the warp that a sub-core issues at `now`, if any can and `filter` lets it.
    /// [`IssueStage::issue`] must follow.
    #[inline(always)]
    pub fn select(
        &mut self,
        number: usize,
        now: Cycle,
        filter: Option<impl FnOnce(u32) -> Result<u32, Cycle>>,
    ) -> Option<usize> {
        let pick = |ready: &ReadyWarps<'_>| ask(&mut self.schedulers[number], ready);
        self.sub_cores[number].select(now, &mut self.next_issue[number], filter, pick)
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
    /// Most instructions are arithmetic and are followed by the next in the code, and this does all that they need.
    /// For any other it gives the warp and the cycle in which its pipe starts it, and [`IssueStage::move_on`] must
    /// follow.
    #[inline(always)]
    pub fn issue(
        &mut self,
        id: WarpId,
        (warps, fetch): (&mut Warps, &mut Fetch),
        now: Cycle,
        world: &World<'_>,
        tallies: &mut Tallies,
    ) -> Option<(WarpId, Cycle)> {
        let (number, slot, warp) = (id.sub_core(), id.slot(), &mut warps[id]);
        let (sub_core, next_issue) = (&mut self.sub_cores[number], &mut self.next_issue[number]);
        let (kernel, tally) = (&world.kernels[warp.kernel], &mut tallies[warp.kernel]);
        let (program, index) = (&*kernel.program, warp.index as usize);
        let (ops, rows) = (&program.ops[..], &mut tally.instructions[..]);
        let (op, row) = (&ops[index], &mut rows[index]);

        tally.counters[Counter::WarpInstructions] += 1;
        row.stalls[Stall::Selected] += 1;
        row.threads += u64::from(warp.lanes);
        if now > warp.accounted {
            sub_core.explain_wait(slot, now.0 - warp.accounted.0, now, &mut row.stalls);
        }
        warp.issued += 1;
        warp.also_waits = 0;
        let start = sub_core.issue(slot, op, now);

        if !(op.is_simple && warp.advance_in_order(program)) {
            warp.accounted = now + 1;
            return Some((warp.id, start));
        }
        if let Kind::Piped(reason) = op.kind {
            warp.await_result(op, program, start, world.gpu.lsu.source_read_cycles, reason);
        }
        let (next, row) = (&ops[index + 1], &mut rows[index + 1]);
        warp.accounted = now + u32::from(op.stall);
        row.stalls[Stall::Wait] += u64::from(op.stall) - 1;
        if next.needs_checks && !ready_apart(warp, next, row, kernel, fetch, now, world.gpu) {
            return None;
        }
        sub_core.wake(slot, next.gate, warp.accounted, now);
        *next_issue = warp.accounted.min(*next_issue);
        None
    }

    /// Takes a warp from `op`, which it has just issued, to whatever its trace has next.
    #[inline]
    pub fn move_on(
        &mut self,
        warp: &mut Warp,
        (op, kernel): (&Op, &Loaded),
        fetch: &mut Fetch,
        now: Cycle,
        world: &World<'_>,
        tallies: &mut Tallies,
    ) -> Result<Next, TraceFault> {
        let (tally, mask) = (&mut tallies[warp.kernel], warp.mask);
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

/// The slot of the warp that a scheduler picks.
#[inline(always)]
fn ask(scheduler: &mut Instance<dyn IssuePolicy>, ready: &ReadyWarps<'_>) -> usize {
    let picked = scheduler.policy.pick(ready).index();
    if ready.slots >> picked & 1 == 1 {
        return picked;
    }
    scheduler.blame.report("picked a warp that was not ready");
    ready.slots.trailing_zeros() as usize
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
