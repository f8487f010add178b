//! The instructions that steer a warp: branches, barriers, yields, and exchanges between its paths.

use warpline_parser::vectors::with_wide_vectors;
use warpline_parser::{Detail, Mask};

use super::Program;
use super::turn::{Stop, Turn, add_detail};
use super::waits::Waiter;
use crate::cpu::isa::{Action, Agreement, BarrierMode, Control, Exchange, Offers, Target};
use crate::cpu::machine::{Fault, Lanes, Path, Paths, Step, Wait, WarpSync, lanes_where};

/// How often lanes may yield with nothing changing before those that wait to converge with them are let go. The
/// hardware has a timer for this.
const MAX_FUTILE_YIELDS: u32 = 32;

/// The state that control instructions work on.
#[derive(Default)]
pub(super) struct Flow {
    pub(super) paths: Paths,
    /// For each barrier of the block, the lanes that have reached it while others have not.
    pub(super) arrived: [u32; 16],
    /// The lanes that have reached the cluster's barrier in its current phase.
    pub(super) arrived_in_cluster: u32,
    pub(super) waiter: Waiter,
    futile_yields: u32,
    /// For each lane between `WARPSYNC.COLLECTIVE` and `ENDCOLLECTIVE`, the lanes that it is there with.
    partners: Lanes,
    /// The lanes among those whose value for the exchange has been taken, and those values.
    offered: u32,
    offers: Lanes<u64>,
}

impl Flow {
    pub(super) fn restart(&mut self, lanes: u32) {
        self.paths.restart(lanes);
        (self.futile_yields, self.arrived, self.arrived_in_cluster) = (0, [0; 16], 0);
    }

    /// The step's mask has only the lanes in which the instruction's condition holds.
    #[inline(always)]
    pub(super) fn steer(&mut self, control: &Control, turn: &mut Turn<'_>, step: &mut Step<'_>) -> Result<(), Stop> {
        let program = turn.program;
        let (paths, lanes) = (&mut self.paths, step.mask);
        if lanes == 0 && !matches!(control, Control::JumpTogether { .. }) {
            return Ok(());
        }
        match *control {
            Control::Jump { target, .. } => return jump(paths, program, target, step),
            Control::JumpTogether { target, agreement, .. } => {
                step.mask = paths.active.lanes;
                let is_taken = match agreement {
                    Agreement::All => lanes == step.mask,
                    Agreement::Any => lanes != 0,
                    Agreement::Convergence { lanes: wanted, converged } => {
                        let wanted = step.read_first(wanted) & paths.live;
                        ((wanted | step.mask) & !lanes == 0) == converged
                    }
                };
                return if is_taken { jump(paths, program, target, step) } else { Ok(()) };
            }
            Control::Exit { .. } => paths.exit(lanes),
            Control::OpenConvergence { barrier, .. } => paths.open(barrier, lanes),
            Control::Converge { barrier, .. } => {
                paths.wait(lanes, Wait::Convergence(barrier));
                paths.settle();
            }
            Control::LeaveConvergence { barrier, .. } => paths.leave(barrier, lanes),
            Control::SaveConvergence { barrier, to, clears } => {
                step.write(to, &paths.members[usize::from(barrier)]);
                if clears {
                    paths.set_members(barrier, lanes, &[0; 32]);
                }
            }
            Control::RestoreConvergence { barrier, from } => paths.set_members(barrier, lanes, &step.read(from)),
            Control::SynchronizeWarp { lanes: masks, kind } => self.synchronize(lanes, &step.read(masks), kind),
            Control::EndCollective => {
                let partners = self.partners;
                step.lanes().for_each(|lane| self.partners[lane] = 0);
                self.synchronize(lanes, &partners, WarpSync::Plain);
            }
            Control::Barrier { mode, number, threads, packed, vote } => {
                let is_in_code = number.constant().is_some() && threads.constant().is_some();
                let (number, threads) = (step.read_first(number), step.read_first(threads));
                let (number, threads) = (number as u8 % 16, if packed { threads >> 16 } else { threads } % 4096);
                if !is_in_code {
                    step.detail.values = vec![vec![number.into()], vec![threads.into()]];
                    add_detail(std::mem::take(&mut step.detail), step);
                }
                self.waiter.attempts.clear();
                turn.barriers.arrive(number, threads, mode, lanes, lanes & step.test(vote));
                self.arrived[usize::from(number)] |= lanes;
                if mode != BarrierMode::Arrive {
                    paths.wait(lanes, Wait::Block(number));
                    paths.settle();
                }
                return Err(Stop::Turn);
            }
            Control::ArriveInCluster => {
                self.waiter.attempts.clear();
                self.arrived_in_cluster |= lanes;
                return Err(Stop::Turn);
            }
            Control::WaitForCluster if lanes & self.arrived_in_cluster == 0 => {}
            Control::WaitForCluster => {
                paths.wait(lanes, Wait::Block(Wait::CLUSTER_BARRIER));
                paths.settle();
            }
            Control::Yield { .. } => self.step_aside(program, step),
            Control::Sleep { nanoseconds } => {
                let (wanted, mut detail) = (step.read(nanoseconds), Detail::default());
                let longest = step.lanes().map(|lane| wanted[lane]).max().unwrap_or(0);
                detail.pause_nanoseconds = longest.min(Detail::MAX_SLEEP_NANOSECONDS).into();
                self.waiter.timer.now += detail.pause_nanoseconds * u64::from(step.clock_mhz) / 1000;
                self.waiter.attempts.slept_nanoseconds += detail.pause_nanoseconds;
                add_detail(detail, step);
                self.step_aside(program, step);
            }
            Control::Trap => {
                let cause = "executes a trap, as `grid.sync()` does without a cooperative launch, and a debug build when its stack is full";
                return Err(Stop::Fault(Fault::new(step.first_lane(), cause)));
            }
        }
        Ok(())
    }

    /// Lets the warp's other paths run.
    fn step_aside(&mut self, program: &Program, step: &mut Step<'_>) {
        if let Some(journal) = &mut step.journal {
            // What happens then depends on whether stores have changed memory, and a journal cannot tell.
            journal.is_void |= self.paths.ready.is_empty() && !self.paths.waiting.is_empty();
        }
        self.futile_yields = if step.activity.changed { 0 } else { (self.futile_yields + 1) % (MAX_FUTILE_YIELDS + 1) };
        let holds_lock = std::mem::take(&mut self.waiter.waits_for_itself);
        self.paths.step_aside(holds_lock || self.futile_yields == MAX_FUTILE_YIELDS);
        // With paces, the turn ends when the warp has got ahead of another.
        step.activity.polled |= program.pacing.is_none();
    }

    /// `WARPSYNC`, in which each lane may name other lanes to wait for.
    fn synchronize(&mut self, mut lanes: u32, masks: &Lanes, kind: WarpSync) {
        if kind == WarpSync::Collective {
            Mask(lanes).lanes().for_each(|lane| self.partners[lane] = masks[lane]);
            self.offered &= !lanes;
        }
        while let Some(lane) = Mask(lanes).lanes().next() {
            let group = lanes & lanes_where(|other| masks[other] == masks[lane]);
            self.paths.wait(group, Wait::Warp { lanes: masks[lane], kind });
            lanes &= !group;
        }
        self.paths.settle();
    }

    pub(super) fn exchange(&mut self, program: &Program, exchange: &Exchange, step: &mut Step<'_>) {
        let partners = self.partners[step.first_lane()] & self.paths.live;
        if partners & !step.mask == 0 {
            return (exchange.whole)(step);
        }
        // The partners are ready, each just before an exchange of its own. The first to run takes everyone's value.
        let others = self.paths.ready.iter().filter(|path| path.lanes & partners != 0).filter_map(|path| {
            let upcoming =
                program.operations[path.next as usize..].iter().find_map(|operation| match &operation.action {
                    Action::Exchange(exchange) => Some(exchange),
                    _ => None,
                });
            Some((path.lanes, upcoming?))
        });
        for (lanes, exchange) in others.chain([(step.mask, exchange)]) {
            let values = (exchange.offer)(step);
            Mask(lanes & !self.offered).lanes().for_each(|lane| self.offers[lane] = values[lane]);
            self.offered |= lanes;
        }
        (exchange.take)(step, &Offers { lanes: partners, values: self.offers });
    }
}

#[inline(always)]
fn jump(paths: &mut Paths, program: &Program, target: Target, step: &Step<'_>) -> Result<(), Stop> {
    let (mut address, lanes) = (target.base, step.mask);
    if let Some(register) = target.register {
        let (low, high, first) = (step.read(register.low), step.read(register.high), step.first_lane());
        if lanes & lanes_where(|lane| (low[lane] ^ low[first]) | (high[lane] ^ high[first]) != 0) != 0 {
            return with_wide_vectors(
                #[inline(always)]
                || scatter(paths, program, target.base, lanes, [&low, &high]),
            );
        }
        address = address.wrapping_add(u64::from(high[first]) << 32 | u64::from(low[first]));
    }
    let Some(next) = program.index_at(address) else { return Err(Stop::DriverCall { address, lanes }) };
    paths.branch(lanes, next);
    Ok(())
}

/// A jump whose `lanes` add different offsets to its `base`.
#[inline(always)]
fn scatter(
    paths: &mut Paths,
    program: &Program,
    base: u64,
    mut lanes: u32,
    [low, high]: [&Lanes; 2],
) -> Result<(), Stop> {
    let (mut targets, mut count) = ([Path::default(); 32], 0);
    while let Some(lane) = Mask(lanes).lanes().next() {
        let group = lanes & lanes_where(|other| (low[other] ^ low[lane]) | (high[other] ^ high[lane]) == 0);
        let address = base.wrapping_add(u64::from(high[lane]) << 32 | u64::from(low[lane]));
        let wild = || Stop::Fault(Fault::new(lane, format_args!("jumps to {address:#x}, where there is no code")));
        targets[count] = Path { next: program.index_at(address).ok_or_else(wild)?, lanes: group };
        (count, lanes) = (count + 1, lanes & !group);
    }
    paths.scatter(&targets[..count]);
    Ok(())
}
