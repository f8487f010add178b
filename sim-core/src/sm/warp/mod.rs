//! One warp: where it is in its trace, and what it waits for. Each unit of the SM is lent the warp that it works for.

mod scoreboard;

use std::ops::{Index, IndexMut};

use warpline_parser::{Addresses, Batch, Detail, Mask, Run, WarpReader};

use self::scoreboard::Scoreboard;
use crate::base::{Cycle, HOST_LINE_BYTES, KernelSlot, prefetch_bytes};
use crate::gpu::Parameters;
use crate::gpu::limits::{MAX_SUB_CORES, MAX_WARPS_PER_SUB_CORE};
use crate::program::{Barrier, ChildId, Loaded, Op, Program, RegisterId, Slots};
use crate::results::{Counter, InstructionResult, Stall, Tally};

/// A warp's place in its SM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(4))]
pub(crate) struct WarpId {
    index: u8,
    sub_core: u8,
    slot: u8,
}

impl WarpId {
    #[inline]
    pub fn new(sub_core: usize, slot: usize, sub_cores: usize) -> Self {
        Self { index: (slot * sub_cores + sub_core) as u8, sub_core: sub_core as u8, slot: slot as u8 }
    }

    /// Its number among all warps of the SM.
    #[inline]
    pub fn index(self) -> usize {
        self.index.into()
    }

    // The remainders change nothing, but they spare the bounds checks of fixed arrays.
    #[inline]
    pub fn sub_core(self) -> usize {
        usize::from(self.sub_core) % MAX_SUB_CORES
    }

    #[inline]
    pub fn slot(self) -> usize {
        usize::from(self.slot) % MAX_WARPS_PER_SUB_CORE
    }
}

/// Why a warp cannot yet tell when it will be ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Blocked {
    #[default]
    No,
    Scoreboard,
    Fetch,
}

/// Entries of a warp's scoreboard that are raised until some unit knows when they end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hold {
    pub warp: WarpId,
    pub generation: u32,
    pub kernel: KernelSlot,
    pub slots: Slots,
    pub reason: Stall,
}

/// Why a warp's trace could not be followed.
pub(crate) enum TraceFault {
    Unreadable(warpline_parser::Error),
    OutsideCode,
}

/// The warp slots of an SM.
#[derive(Default)]
pub(crate) struct Warps(Vec<Warp>);

impl Warps {
    /// How many slots have been used so far.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Asks the host for the part of each warp that most instructions use.
    #[inline]
    pub fn prefetch(&self) {
        let bytes = std::mem::offset_of!(Warp, scoreboard) + Scoreboard::BUSIEST_BYTES;
        self.0.iter().for_each(|warp| prefetch_bytes(std::ptr::from_ref(warp).cast(), bytes));
    }

    /// Asks it for the next runs and addresses of each warp, and for the registers of its scoreboard.
    #[inline]
    pub fn prefetch_buffers(&self) {
        for warp in &self.0 {
            let upcoming = warp.batch.upcoming(warp.next_run as usize, warp.next_operand as usize);
            upcoming.into_iter().for_each(|start| prefetch_bytes(start, 2 * HOST_LINE_BYTES));
            warp.scoreboard.prefetch_registers();
        }
    }

    /// Puts a new warp into slot `id`, keeping the slot's buffers. It is warp `number` of the block that has
    /// `block_index` in the grid, and `block_slot` on the SM.
    pub fn start(
        &mut self,
        id: WarpId,
        kernel: &Loaded,
        (block_slot, block_index, number): (u8, u64, u32),
        reader: Box<dyn WarpReader>,
        started: Cycle,
    ) -> &mut Warp {
        if self.0.len() <= id.index() {
            self.0.resize_with(id.index() + 1, Warp::default);
        }
        let warp = &mut self[id];
        warp.batch.clear();
        warp.scoreboard.reset(kernel.program.tracked_registers);
        let children = kernel.children.get(&(block_index, number)).cloned().unwrap_or_default();
        let threads = kernel.kernel.launch.block.volume() - 32 * u64::from(number);
        *warp = Warp {
            id,
            kernel: kernel.slot,
            block: block_slot,
            number,
            started,
            accounted: started,
            live: u32::MAX >> 32u64.saturating_sub(threads),
            next_child_at: children.last().map_or(0, |&(after, _)| after),
            children,
            reader: Some(reader),
            generation: warp.generation.wrapping_add(1),
            fetched_line: u32::MAX,
            batch: std::mem::take(&mut warp.batch),
            scoreboard: std::mem::take(&mut warp.scoreboard),
            ..Warp::default()
        };
        warp
    }
}

impl Index<WarpId> for Warps {
    type Output = Warp;
    #[inline]
    fn index(&self, id: WarpId) -> &Warp {
        &self.0[id.index()]
    }
}

impl IndexMut<WarpId> for Warps {
    #[inline]
    fn index_mut(&mut self, id: WarpId) -> &mut Warp {
        &mut self.0[id.index()]
    }
}

/// Fields that every issue touches come first, to share a line of the host's cache.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Warp {
    /// The warp's cycles before this one have been charged to a reason.
    pub accounted: Cycle,
    pub issued: u64,
    /// The value of `issued` at which it next launches a child; 0 if never.
    next_child_at: u64,
    /// The next instruction, or the last one once `finished`.
    pub index: u32,
    /// Instructions of the current run after that one.
    left_in_run: u32,
    pub mask: Mask,
    next_operand: u32,
    /// The line of code that it has fetched.
    pub fetched_line: u32,
    next_run: u32,
    /// Counters that the next instruction waits for, in addition to its own.
    pub also_waits: u32,
    pub id: WarpId,
    pub kernel: KernelSlot,
    /// How many lanes `mask` has.
    pub lanes: u8,
    pub open_group: u8,
    pub blocked: Blocked,
    pub finished: bool,
    /// Whether it has changed between divergent paths since it last reconverged.
    pub has_switched: bool,
    /// Whether it has written beyond its SM since its last fence.
    pub has_stored: bool,

    batch: Batch,
    reader: Option<Box<dyn WarpReader>>,
    pub started: Cycle,
    /// Tells this warp from those that had its slot before.
    pub generation: u32,
    /// Lanes that have not exited, and those of them that wait at a barrier for the rest of the warp.
    live: u32,
    at_barrier: u32,
    barrier: Option<Barrier>,
    /// Its block's slot, and its number in that block.
    pub block: u8,
    pub number: u32,
    /// The words that it waits for, and its holds.
    pub open_waits: u32,
    /// Its number for the block's barriers.
    pub member: usize,
    pub scoreboard: Scoreboard,
    /// Latest first.
    children: Vec<(u64, ChildId)>,
}

impl Warp {
    /// Moves to the next instruction of the code if the trace says no more than that, and tells whether it did.
    #[inline(always)]
    pub fn advance_in_order(&mut self, program: &Program) -> bool {
        if self.issued == self.next_child_at {
            return false;
        }
        if self.left_in_run > 0 {
            (self.left_in_run, self.index) = (self.left_in_run - 1, self.index + 1);
            return true;
        }
        // Most runs end only because a predicate changes the mask.
        match self.batch.runs().get(self.next_run as usize) {
            Some(&run) if run.first == self.index + 1 && program.contains(run) && !self.batch.has_details() => {
                self.enter(run);
                true
            }
            _ => false,
        }
    }

    /// Moves to the next instruction, or sets `finished`.
    #[inline(always)]
    pub fn advance(&mut self, program: &Program) -> Result<(), TraceFault> {
        if self.left_in_run > 0 {
            (self.left_in_run, self.index) = (self.left_in_run - 1, self.index + 1);
            return Ok(());
        }
        if self.next_run as usize == self.batch.runs().len() {
            self.refill()?;
        }
        let Some(&run) = self.batch.runs().get(self.next_run as usize) else {
            (self.finished, self.reader) = (true, None);
            return Ok(());
        };
        if !program.contains(run) {
            self.finished = true;
            return Err(TraceFault::OutsideCode);
        }
        self.enter(run);
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, Run { first, length, mask }: Run) {
        self.next_run += 1;
        (self.index, self.left_in_run, self.mask, self.lanes) = (first, length - 1, mask, mask.count() as u8);
    }

    #[inline(never)]
    fn refill(&mut self) -> Result<(), TraceFault> {
        (self.next_run, self.next_operand) = (0, 0);
        let outcome = self.reader.as_mut().map_or(Ok(()), |reader| reader.read(&mut self.batch));
        self.finished = outcome.is_err();
        outcome.map_err(TraceFault::Unreadable)
    }

    /// The addresses of a memory operand of the current instruction, if any lane executes it.
    #[inline]
    pub fn addresses(&self, operand: u8) -> Option<Addresses<'_>> {
        if self.mask.is_empty() {
            None
        } else {
            self.batch.addresses(self.next_operand as usize + usize::from(operand))
        }
    }

    /// What else the trace says of the current instruction.
    #[inline]
    pub fn detail(&self) -> Option<&Detail> {
        if self.left_in_run > 0 { None } else { self.batch.detail((self.next_run as usize).wrapping_sub(1)) }
    }

    /// Leaves behind the addresses of `op`, and the group of copies that it closes.
    #[inline]
    pub fn finish_instruction(&mut self, op: &Op) {
        self.next_operand += if self.mask.is_empty() { 0 } else { op.address_operands.into() };
        self.open_group = self.open_group.wrapping_add(op.closes_group.into());
    }

    /// A child kernel that the instruction which has just issued launches.
    #[inline]
    pub fn pop_launched_child(&mut self) -> Option<ChildId> {
        if self.issued != self.next_child_at {
            return None;
        }
        let (_, child) = self.children.pop()?;
        self.next_child_at = self.children.last().map_or(0, |&(after, _)| after);
        Some(child)
    }

    /// The entries of the scoreboard that wait for the result of `op`.
    #[inline]
    pub fn result_slots(&self, op: &Op) -> Slots {
        let mut slots = op.writes;
        slots.counters |= if op.joins_group { Slots::group(self.open_group) } else { 0 };
        slots
    }

    /// Enters an instruction of known latency, which its pipe starts at `start`, in the scoreboard.
    #[inline(always)]
    pub fn await_result(&mut self, op: &Op, program: &Program, start: Cycle, read_cycles: u32, reason: Stall) {
        self.scoreboard.hold(self.result_slots(op), &program.registers, start + op.latency, reason);
        if op.reads != 0 {
            self.scoreboard.hold(Slots::counters(op.reads), &[], start + read_cycles.min(op.latency), reason);
        }
    }

    /// Holds the next instruction for `cycles`, and until the earlier accesses have left or were `acknowledged`.
    pub fn fence(&mut self, acknowledged: bool, now: Cycle, mut cycles: u32, gpu: &Parameters) {
        if acknowledged && !std::mem::take(&mut self.has_stored) {
            cycles = cycles.saturating_sub(gpu.in_l2_domain(gpu.sm.fence_store_cycles));
        }
        self.also_waits = if acknowledged { Slots::STORES } else { Slots::DRAIN };
        self.scoreboard.hold(Slots::counters(self.also_waits), &[], now + cycles, Stall::Membar);
    }

    /// Takes note of one more wait. With very many, the warp stops issuing, so that its scoreboard can count them.
    pub fn count_wait(&mut self) {
        const MAX_OPEN_WAITS: u32 = 1024;
        self.open_waits += 1;
        self.also_waits |= if self.open_waits > MAX_OPEN_WAITS { Slots::DRAIN } else { 0 };
    }

    /// Raises `slots` until the hold is released.
    pub fn hold(&mut self, slots: Slots, reason: Stall, lists: &[RegisterId]) -> Hold {
        self.scoreboard.raise(slots, lists);
        self.count_wait();
        Hold { slots, ..self.pause_hold(reason) }
    }

    /// Holds the next instruction until the hold is released.
    pub fn hold_paused(&mut self, reason: Stall) -> Hold {
        self.also_waits |= Slots::PAUSE;
        self.hold(self.pause_hold(reason).slots, reason, &[])
    }

    /// What [`Warp::hold_paused`] gave.
    pub fn pause_hold(&self, reason: Stall) -> Hold {
        let slots = Slots::counters(Slots::PAUSE | Slots::DRAIN);
        Hold { warp: self.id, generation: self.generation, kernel: self.kernel, slots, reason }
    }

    /// Holds the next instruction until `until`.
    pub fn pause(&mut self, until: Cycle, reason: Stall) {
        self.also_waits |= Slots::PAUSE;
        self.scoreboard.hold(Slots::counters(Slots::PAUSE), &[], until.min(Cycle::LAST), reason);
    }

    /// The lanes that have not exited.
    pub fn live(&self) -> u32 {
        self.live
    }

    /// The current lanes exit.
    pub fn exit_lanes(&mut self) {
        self.live &= !self.mask.0;
    }

    /// The current lanes reach a barrier, in code for `architecture`.
    pub fn reach_barrier(&mut self, mut barrier: Barrier, architecture: u32) {
        // Operands in registers come with their values. Accel-Sim's tracer gives only that of the id.
        match self.detail().map_or(&[][..], |detail| &detail.values) {
            [id, threads] if !id.is_empty() && !threads.is_empty() => {
                (barrier.id, barrier.warps) = (id[0] as u8 % Barrier::UNKNOWN, (threads[0] / 32).min(255) as u8);
            }
            [id] if !id.is_empty() && barrier.id == Barrier::UNKNOWN => barrier.id = id[0] as u8 % Barrier::UNKNOWN,
            _ => {}
        }
        // They stand for the whole warp if some of them are there already, and always before Volta.
        let whole_warp = self.at_barrier & self.mask.0 != 0 || architecture < 70;
        self.at_barrier |= if whole_warp { u32::MAX } else { self.mask.0 };
        self.barrier = Some(barrier);
    }

    /// The barrier that all of its live lanes have reached, if any.
    pub fn take_reached_barrier(&mut self) -> Option<Barrier> {
        let barrier = self.barrier.take_if(|_| self.live & !self.at_barrier == 0)?;
        self.at_barrier = 0;
        Some(barrier)
    }

    /// When a finished warp leaves its slot. While its memory instructions leave that open, it is blocked.
    pub fn drain(&mut self, now: Cycle, exit_cycles: u32, tally: &mut Tally) -> Option<Cycle> {
        let Some((drained, _)) = self.scoreboard.clear_at(Slots::counters(Slots::DRAIN), &[], 0) else {
            self.blocked = Blocked::Scoreboard;
            return None;
        };
        let end = self.accounted.max(drained).max(now) + exit_cycles;
        self.charge(&mut tally.instructions[self.index as usize], end, Stall::Drain);
        tally.counters[Counter::WarpCycles] += end.since(self.started);
        Some(end)
    }

    /// Charges the cycles up to `until` to `reason`, at the instruction whose sums are `row`.
    #[inline]
    pub fn charge(&mut self, row: &mut InstructionResult, until: Cycle, reason: Stall) {
        if until > self.accounted {
            row.stalls[reason] += until.0 - self.accounted.0;
            self.accounted = until;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divergent_warp_reaches_a_barrier_once_its_other_lanes_have_come_or_exited() {
        let barrier = Barrier { id: 0, warps: 0, waits: true };
        let mut warp = Warp { live: 0b111, mask: Mask(0b001), ..Warp::default() };
        warp.reach_barrier(barrier, 90);
        warp.mask = Mask(0b010);
        warp.reach_barrier(barrier, 90);
        assert_eq!(warp.take_reached_barrier(), None);
        warp.mask = Mask(0b100);
        warp.exit_lanes();
        assert_eq!(warp.take_reached_barrier(), Some(barrier));
    }
}
