//! One warp: its registers, and its turns.

use std::hash::{Hash, Hasher};

use warpline_parser::{Detail, Dim3, Mask, Recorded, Records};

use super::block::Barriers;
use super::device_runtime::Caller;
use super::flow::Flow;
use super::pace::Timer;
use super::queue::{Next, Queue, WarpId};
use super::setup::{LaunchState, Setup, Surroundings};
use super::turn::{Stop, TURN_INSTRUCTIONS, Turn};
use super::waits::Waiter;
use super::{Device, Grid, Program};
use crate::Error;
use crate::cpu::machine::{BarrierResult, Fault, Place, Registers, Step};
use crate::names::brief_name;

/// What an instruction is taken to last in a kernel that has no pacing.
const TYPICAL_CYCLES: u8 = 4;
/// A warp that goes on hands over its records once they are this large.
const PIECE_BYTES: usize = 2 << 10;

/// Lanes have called the driver's function at `address`, with the instruction at `index`.
pub(super) struct DriverCall {
    address: u64,
    lanes: u32,
    index: u32,
}

pub(super) struct Warp {
    pub(super) place: Place,
    pub(super) barrier_result: BarrierResult,
    pub(super) flow: Flow,
    /// Whether it keeps what it executes for the trace.
    pub(super) is_recorded: bool,
    /// The call that has ended its turn, until that is served.
    pub(super) driver_call: Option<DriverCall>,
    registers: Registers,
    /// What it has executed and not yet handed over, and how many instructions can no longer be taken back.
    records: Records,
    settled: u64,
}

impl Warp {
    pub(super) fn new(program: &Program, id: WarpId, place: Place) -> Self {
        let (registers, mut flow) = (Registers::new(program.highest_register), Flow::default());
        flow.waiter.id = id;
        Self {
            place,
            barrier_result: BarrierResult::default(),
            flow,
            is_recorded: false,
            driver_call: None,
            registers,
            records: Records::default(),
            settled: 0,
        }
    }

    /// Starts `lanes` as a warp of the cluster with this number.
    pub(super) fn restart(&mut self, setup: &Setup<'_>, lanes: u32, cluster: u64, now: u64) {
        self.registers.clear(setup.launch.registers as usize, setup.program.uniform_registers.clone());
        self.flow.restart(lanes);
        self.settled = 0;
        self.flow.waiter =
            Waiter { id: self.flow.waiter.id, cluster, timer: Timer::starting_at(now), ..Waiter::default() };
    }

    /// Takes up a warp that was parked: at the time of the write that it waits for, or without any.
    pub(super) fn wake(&mut self, written_at: Option<u64>) {
        let waiter = &mut self.flow.waiter;
        (waiter.parked, waiter.was_woken, waiter.has_timed_out) =
            (None, true, written_at.is_none() && waiter.awaited.is_some());
        waiter.timer.now = waiter.timer.now.max(written_at.unwrap_or(0));
    }

    /// Lets the lanes that wait at a barrier go on, which opened at the time `opened_at`.
    pub(super) fn pass_barrier(&mut self, number: u8, opened_at: u64, queue: &mut Queue) {
        let Flow { paths, waiter, .. } = &mut self.flow;
        let had_to_wait = paths.active.lanes == 0;
        paths.release_block(number);
        if had_to_wait && paths.active.lanes != 0 {
            waiter.timer.now = waiter.timer.now.max(opened_at);
            queue.push(waiter.timer.now, Next::Warp(waiter.id));
        }
    }

    /// Gives what the warp has executed to `take`, unless that is little, or may yet turn out to be a failed poll.
    #[inline]
    pub(super) fn hand_over(&mut self, take: impl FnOnce(Recorded<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let (waiter, has_exited) = (&mut self.flow.waiter, self.flow.paths.live == 0);
        if waiter.attempts.is_empty() || waiter.executed - self.settled > TURN_INSTRUCTIONS || has_exited {
            waiter.attempts.clear();
            self.settled = waiter.executed;
            if has_exited || self.records.bytes().len() >= PIECE_BYTES {
                take(self.records.all())?;
                self.records.clear();
            }
        }
        Ok(())
    }

    pub(super) fn fingerprint(&self, hasher: &mut impl Hasher) {
        (&self.registers, &self.flow.paths).hash(hasher);
    }

    /// Runs until the warp must wait, or for a while. A call of the driver is left to the caller.
    #[inline]
    pub(super) fn take_turn(
        &mut self,
        around: Surroundings<'_>,
        state: &mut LaunchState,
        barriers: &mut Barriers,
    ) -> Result<(), Error> {
        (state.activity.polled, self.flow.waiter.has_polled) = (false, false);
        match self.run(around, state, barriers) {
            (Stop::Turn, _) => Ok(()),
            (stop, index) => self.follow_stop(stop, index, around.setup),
        }
    }

    /// Sees to whatever has stopped the warp at the instruction with `index`.
    #[cold]
    fn follow_stop(&mut self, stop: Stop, index: u32, setup: &Setup<'_>) -> Result<(), Error> {
        let (program, describe) = (setup.program, |what: String| describe(setup, index, &what));
        let cause = match stop {
            Stop::Turn => return Ok(()),
            Stop::DriverCall { address, lanes } => {
                self.driver_call = Some(DriverCall { address, lanes, index });
                return Ok(());
            }
            Stop::Stray(fault) => {
                let remark =
                    "A GPU would not notice, so the run goes on, and the kernel's other such accesses are not listed";
                program.first_stray_load.get_or_init(|| format!("{}. {remark}", describe(self.blame(fault))));
                return Ok(());
            }
            Stop::Fault(fault) => self.blame(fault),
            Stop::Unsupported(cause) => {
                format!("the CPU back end cannot run this: {cause}. Trace this program on a GPU, with --device gpu")
            }
        };
        Err(Error::new(describe(cause)))
    }

    fn blame(&self, fault: Fault) -> String {
        let [x, y, z] = self.place.thread.map(|coordinates| coordinates[fault.lane]);
        format!("thread {} of block {} {}", Dim3::new(x, y, z), self.place.block, fault.cause)
    }

    /// Also gives the index of the last instruction.
    #[inline]
    fn run(&mut self, around: Surroundings<'_>, state: &mut LaunchState, barriers: &mut Barriers) -> (Stop, u32) {
        let Surroundings { setup, memory, textures } = around;
        let mut step = Step {
            mask: 0,
            registers: &mut self.registers,
            place: &self.place,
            constants: &setup.constants,
            memory,
            textures,
            mbarriers: &mut state.mbarriers,
            barrier_result: self.barrier_result,
            clock: 0,
            clock_mhz: setup.clock_mhz,
            activity: &mut state.activity,
            records: self.is_recorded.then_some(&mut self.records),
            journal: state.journal.as_mut(),
            detail: Detail::default(),
        };
        let mut turn = Turn::new(setup.program, barriers, &mut state.waits, setup.sharers);
        let executed = self.flow.waiter.executed;
        let stop = self.flow.interpret(&mut turn, &mut step);
        if setup.program.pacing.is_none() {
            self.flow.waiter.executed += turn.instructions;
            self.flow.waiter.timer.now += turn.instructions * u64::from(TYPICAL_CYCLES.max(setup.sharers));
        }
        state.instructions += turn.instructions;
        state.dropped_instructions += executed + turn.instructions - self.flow.waiter.executed;
        (stop, turn.last_index)
    }

    /// Gives the lanes the effect of a function whose code is in the driver.
    pub(super) fn call_driver(
        &mut self,
        DriverCall { address, lanes, index }: DriverCall,
        (device, grid, setup): (&mut Device, &Grid, &Setup<'_>),
    ) -> Result<(), Error> {
        let module = device.modules[grid.kernel.module].clone();
        let outcome = Mask(lanes).lanes().try_for_each(|lane| {
            let wild = || Fault::new(lane, format_args!("jumps to {address:#x}, where there is no code"));
            let name = module.driver_function(address).ok_or_else(wild)?;
            let (registers, place, launch) = (&mut self.registers, &self.place, &grid.launch);
            device
                .call_driver(name, &mut Caller { registers, place, launch, lane, executed: self.flow.waiter.executed })
        });
        self.flow.waiter.attempts.clear();
        outcome.map_err(|fault| Error::new(describe(setup, index, &self.blame(fault))))
    }
}

fn describe(setup: &Setup<'_>, index: u32, what: &str) -> String {
    format!("kernel {} at {}: {what}", brief_name(setup.kernel_name), setup.program.describe(index))
}
