//! The loop that executes a warp's instructions, and keeps them in order of time with those of other warps.

use warpline_parser::Detail;
use warpline_parser::vectors::with_wide_vectors;

use super::Program;
use super::flow::Flow;
use super::pace::{Pace, Role};
use super::turn::{Stop, TURN_INSTRUCTIONS, Turn, add_detail};
use super::waits::Executed;
use crate::cpu::isa::{Action, Operation, PhaseCheck};
use crate::cpu::machine::{Fault, Path, Step};

impl Flow {
    /// Executes instructions until the turn ends.
    pub(super) fn interpret(&mut self, turn: &mut Turn<'_>, step: &mut Step<'_>) -> Stop {
        match &turn.program.pacing {
            Some(pacing) => with_wide_vectors(
                #[inline(always)]
                || self.execute::<true>(&pacing.paces, turn, step),
            ),
            None => with_wide_vectors(
                #[inline(always)]
                || self.execute::<false>(&[], turn, step),
            ),
        }
    }

    /// Only a kernel that is `PACED` has `paces`. The others are spared all that they are for.
    #[inline(always)]
    fn execute<const PACED: bool>(&mut self, paces: &[Pace], turn: &mut Turn<'_>, step: &mut Step<'_>) -> Stop {
        let operations = &turn.program.operations[..];
        loop {
            let Path { next: mut first, lanes } = self.paths.active;
            if lanes == 0 {
                return Stop::Turn;
            }
            let index = compute_stretch(operations, first, lanes, step);
            if PACED && first < index {
                for earlier in first..index {
                    self.issue(earlier, &paces[earlier as usize], turn, step);
                }
                turn.note(first..index, lanes, step);
                (first, self.paths.active.next) = (index, index);
            }
            let Some(operation) = operations.get(index as usize) else {
                turn.last_index = index.saturating_sub(1);
                return Stop::Fault(Fault::new(lanes.trailing_zeros() as usize, "runs off the end of its code"));
            };
            step.mask = lanes & step.test(operation.guard);
            if PACED
                && let Action::CheckPhase(check) = &operation.action
                && self.waiter.suspends(check, index, step, turn.waits)
            {
                return Stop::Turn;
            }
            if PACED && !self.issue(index, &paces[index as usize], turn, step) {
                return Stop::Turn;
            }
            self.paths.active.next = index.wrapping_add(1);
            if step.mask != lanes && first < index {
                turn.note(first..index, lanes, step);
                first = index;
            }
            turn.note(first..index + 1, step.mask, step);
            let role = if PACED { paces[index as usize].role } else { Role::None };
            // With more cases, this would be a jump through a table, which the host predicts less well than tests.
            match &operation.action {
                Action::Control(control) => {
                    step.mask &= step.test(operation.condition);
                    if let Err(stop) = self.steer(control, turn, step) {
                        return stop;
                    }
                    // Going round a loop that polls again would only repeat what it has seen.
                    if turn.instructions >= TURN_INSTRUCTIONS || step.activity.polled && self.paths.active.next <= index
                    {
                        return Stop::Turn;
                    }
                }
                Action::Compute(_) | Action::Access(_) if step.mask == 0 => {}
                Action::Compute(execute) => {
                    execute(step);
                    if let Role::Clock { .. } = role {
                        self.follow(index, role, 0, turn, step);
                    }
                }
                Action::Access(execute) => {
                    let cache_policy = step.registers.row(operation.cache_policy)[0];
                    if let Err(fault) = execute(step) {
                        return Stop::Fault(fault);
                    }
                    if PACED || cache_policy != 0 {
                        self.follow(index, role, cache_policy, turn, step);
                    }
                    if step.activity.stray.is_some()
                        && let Some(stray) = step.activity.stray.take()
                    {
                        return Stop::Stray(stray);
                    } else if PACED && self.waiter.has_polled {
                        return Stop::Turn;
                    }
                }
                rare => {
                    if let Some(stop) = self.execute_rare(rare, index, turn, step) {
                        return stop;
                    }
                }
            }
        }
    }

    /// The other kinds of action. Says why the turn ends, if it does.
    #[inline(never)]
    fn execute_rare(&mut self, action: &Action, index: u32, turn: &mut Turn<'_>, step: &mut Step<'_>) -> Option<Stop> {
        match action {
            Action::Unsupported(cause) => return Some(Stop::Unsupported(cause.clone())),
            Action::Exchange(exchange) if step.mask != 0 => self.exchange(turn.program, exchange, step),
            Action::CheckPhase(check) if step.mask != 0 => {
                let fault = self.check_phase(check, index, turn, step).err();
                return fault.map(Stop::Fault).or(self.waiter.has_polled.then_some(Stop::Turn));
            }
            _ => {}
        }
        None
    }

    /// Moves the warp's time on to an instruction, and says whether it may execute that before other warps go on.
    #[inline(always)]
    fn issue(&mut self, index: u32, pace: &Pace, turn: &mut Turn<'_>, step: &mut Step<'_>) -> bool {
        let waiter = &mut self.waiter;
        waiter.timer.await_operands(pace);
        // A fence takes time, so what comes after it does not follow at once on anything.
        turn.has_read &= !pace.is_fence;
        if pace.role.is_ordered() && step.mask != 0 {
            // A compare-and-swap may follow at once on the read that it is based on, so that it seldom fails.
            let is_atomic = matches!(pace.role, Role::Read { is_atomic: true, .. });
            let follows_read = is_atomic && turn.has_read && !waiter.attempts.is_empty();
            // A warp that was woken is next, however much it has to execute before it polls.
            if waiter.timer.now > turn.waits.queue.next_time()
                && !follows_read
                && !std::mem::take(&mut waiter.was_woken)
            {
                return false;
            }
            (turn.has_read, waiter.was_woken) = (true, false);
        }
        step.clock = waiter.timer.now;
        waiter.timer.issue(pace, turn.sharers);
        waiter.executed += 1;
        waiter.attempts.note(index, step.mask);
        step.activity.is_watching = match pace.role {
            Role::Read { .. } | Role::Write { signals: true } => true,
            Role::Write { .. } => !turn.waits.words.is_empty(),
            _ => false,
        };
        true
    }

    fn check_phase(
        &mut self,
        check: &PhaseCheck,
        index: u32,
        turn: &mut Turn<'_>,
        step: &mut Step<'_>,
    ) -> Result<(), Fault> {
        let phases = check.look(step)?;
        step.record(&phases.addresses);
        step.set(check.has_ended, !phases.pending);
        let executed = self.executed(index, Role::Mbarrier { polls: !check.suspends }, turn.program);
        let detail = self.waiter.after_check(&phases, &executed, step, turn.waits);
        add_detail(detail, step);
        Ok(())
    }

    fn executed<'a>(&self, index: u32, role: Role, program: &'a Program) -> Executed<'a> {
        let (lanes, has_other_paths) = (self.paths.active.lanes, !self.paths.ready.is_empty());
        Executed { code: &program.code, index, role, lanes, has_other_paths }
    }

    /// Gives the instruction that has just executed its detail, if it needs one.
    #[inline(never)]
    fn follow(&mut self, index: u32, role: Role, cache_policy: u32, turn: &mut Turn<'_>, step: &mut Step<'_>) {
        let executed = self.executed(index, role, turn.program);
        let mut detail = match role {
            Role::None => Detail::default(),
            Role::Mbarrier { .. } => {
                self.waiter.attempts.clear();
                turn.waits.wake_after_phases(step);
                std::mem::take(&mut step.detail)
            }
            Role::Clock { .. } => {
                step.activity.read_clock = true;
                self.waiter.after_clock(&executed, step)
            }
            Role::Write { signals: false } if turn.waits.words.is_empty() => {
                self.waiter.attempts.clear();
                Detail::default()
            }
            Role::Read { .. } | Role::Write { .. } => self.waiter.after_access(&executed, step, turn.waits),
        };
        detail.cache_policy = cache_policy;
        add_detail(detail, step);
    }
}

/// Executes the instructions from `first` on that only compute, in all `lanes`. Gives the index of the next one.
#[inline(always)]
fn compute_stretch(operations: &[Operation], first: u32, lanes: u32, step: &mut Step<'_>) -> u32 {
    let rest = operations.get(first as usize..).unwrap_or_default();
    let length = rest.first().map_or(0, |operation| operation.stretch);
    step.mask = lanes;
    for chunk in rest[..length as usize].chunks(32) {
        // The host remembers only a few targets for each indirect call, and a wrong guess costs more than the
        // instruction does. So each position has a call of its own.
        macro_rules! execute {
            ($($position:literal)*) => {$(
                let Some(Operation { action: Action::Compute(execute), .. }) = chunk.get($position) else { break };
                execute(step);
            )*};
        }
        execute!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    }
    first + length
}
