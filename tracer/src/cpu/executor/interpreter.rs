//! The loop that executes a warp's instructions, and keeps them in order of time with those of other warps.

use warpline_parser::Detail;

use super::Program;
use super::flow::Flow;
use super::pace::{Pace, Role};
use super::turn::{Stop, TURN_INSTRUCTIONS, Turn, add_detail};
use super::waits::Executed;
use crate::cpu::isa::{Action, PhaseCheck};
use crate::cpu::machine::{Fault, Path, Step};

impl Flow {
    /// Executes instructions until the turn ends.
    pub(super) fn interpret(&mut self, turn: &mut Turn<'_>, step: &mut Step<'_>) -> Stop {
        match &turn.program.pacing {
            Some(pacing) => self.execute::<true>(&pacing.paces, turn, step),
            None => self.execute::<false>(&[], turn, step),
        }
    }

    /// Only a kernel that is `PACED` has `paces`. The others are spared all that they are for.
    fn execute<const PACED: bool>(&mut self, paces: &[Pace], turn: &mut Turn<'_>, step: &mut Step<'_>) -> Stop {
        let operations = &turn.program.operations[..];
        loop {
            let Path { next: index, lanes } = self.paths.active;
            if lanes == 0 {
                return Stop::Turn;
            }
            let Some(operation) = operations.get(index as usize) else {
                return Stop::Fault(Fault::new(lanes.trailing_zeros() as usize, "runs off the end of its code"));
            };
            if !PACED && operation.stretch > 0 {
                (step.mask, self.paths.active.next) = (lanes, index + operation.stretch);
                turn.begin(index, operation.stretch, step);
                for operation in &operations[index as usize..][..operation.stretch as usize] {
                    if let Action::Compute(execute) = &operation.action {
                        execute(step);
                    }
                }
                continue;
            }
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
            turn.begin(index, 1, step);
            match &operation.action {
                Action::Unsupported(cause) => return Stop::Unsupported(cause.clone()),
                Action::Control(control) => {
                    if let Err(stop) = self.steer(control, turn, step) {
                        return stop;
                    }
                    // Going round a loop that polls again would only repeat what it has seen.
                    if turn.instructions >= TURN_INSTRUCTIONS || step.activity.polled && self.paths.active.next <= index
                    {
                        return Stop::Turn;
                    }
                }
                _ if step.mask == 0 => {}
                Action::Compute(execute) => {
                    execute(step);
                    if PACED && let role @ Role::Clock { .. } = paces[index as usize].role {
                        self.follow(index, role, 0, turn, step);
                    }
                }
                Action::Access(execute) => {
                    let cache_policy = step.registers.row(operation.cache_policy)[0];
                    if let Err(fault) = execute(step) {
                        return Stop::Fault(fault);
                    }
                    if PACED || cache_policy != 0 {
                        let role = if PACED { paces[index as usize].role } else { Role::None };
                        self.follow(index, role, cache_policy, turn, step);
                    }
                    if let Some(stray) = step.activity.stray.take() {
                        return Stop::Stray(stray);
                    } else if PACED && self.waiter.has_polled {
                        return Stop::Turn;
                    }
                }
                Action::CheckPhase(check) => match self.check_phase(check, index, turn, step) {
                    Err(fault) => return Stop::Fault(fault),
                    Ok(()) if self.waiter.has_polled => return Stop::Turn,
                    Ok(()) => {}
                },
                Action::Exchange(exchange) => self.exchange(turn.program, exchange, step),
            }
        }
    }

    /// Moves the warp's time on to an instruction, and says whether it may execute that before other warps go on.
    #[inline]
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

    #[inline(never)]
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
