//! One sub-core: its ready warps, its pipes and its register banks.

use std::hint::select_unpredictable;

use super::wheel::Wheel;
use crate::base::{Cycle, bits};
use crate::gpu::Parameters;
use crate::gpu::limits::{MAX_REGISTER_BANKS, MAX_WARPS_PER_SUB_CORE as WARPS};
use crate::policy::{History, ReadyWarps};
use crate::program::{Gate, Op};
use crate::results::{Stall, Stalls};

/// The length of a table by gate. Indexing by a remainder of this, or of `WARPS`, needs no bounds check.
const GATES: usize = Gate::COUNT.next_power_of_two();
/// The table of gates has three more entries: the FP32 pipe that does not multiply integers, the pipe of the
/// instructions that need none, and a gate at which no warp ever waits. The last two are faster to use than a branch.
const LIGHT_PIPE: usize = GATES - 3;
const NO_PIPE: usize = GATES - 2;
const NO_GATE: usize = GATES - 1;
const _: () = assert!(Gate::COUNT <= LIGHT_PIPE);
const _: () = assert!(GATES <= u32::BITS as usize, "a sub-core keeps a set of gates in one word");
const _: () = assert!(WARPS == History::WARPS);

/// A structural hazard: a gate or the register banks, which are closed until a cycle. It also knows for how long it has
/// been closed in all, so that a warp's wait can be explained without looking at each cycle.
#[derive(Clone, Copy, Debug, Default)]
struct Hazard {
    opens: Cycle,
    /// Up to `opens`. Only differences matter, so it may wrap.
    closed_cycles: u32,
    /// The warps that are ready at a gate.
    ready: u32,
}

impl Hazard {
    #[inline]
    fn set(&mut self, opens: Cycle, now: Cycle) {
        let change = opens.0.max(now.0).wrapping_sub(self.opens.0.max(now.0));
        (self.opens, self.closed_cycles) = (opens, self.closed_cycles.wrapping_add(change as u32));
    }

    #[inline]
    fn closed_until(&self, now: Cycle) -> u32 {
        self.closed_cycles.wrapping_add(now.0 as u32).wrapping_sub(self.opens.0.max(now.0) as u32)
    }
}

/// How long a warp's gate, and the register banks, had been closed when it became ready.
#[derive(Clone, Copy, Debug, Default)]
struct ClosedBefore {
    gate: u32,
    banks: u32,
}

#[repr(align(64))]
pub(super) struct SubCore {
    gates: [Hazard; GATES],
    /// The gates at which any warp is ready.
    wanted: u32,
    banks: Hazard,
    bank_free: [Cycle; MAX_REGISTER_BANKS],
    has_more_banks: bool,
    all_read: Cycle,
    /// Until when warp-group products use the banks for their accumulators, and how often a warp can issue meanwhile.
    products_end: Cycle,
    interval_beside_products: u32,
    /// By gate, when each pipe that has a queue can start another instruction.
    pipe_free: [Cycle; Gate::COUNT],
    queue_instructions: u32,
    register_read_cycles: u64,
    /// The slots in use, and how many they are.
    resident: u32,
    warps: u32,
    /// By slot: the gate of each warp's next instruction.
    gate_of: [Gate; WARPS],
    closed_before: [ClosedBefore; WARPS],
    wheel: Wheel,
    history: History,
    /// Whether its scheduler stays with a warp until that yields.
    is_greedy: bool,
}

impl SubCore {
    pub fn new(gpu: &Parameters, is_greedy: bool) -> Self {
        let mut gates = [Hazard::default(); GATES];
        gates[LIGHT_PIPE].opens = if gpu.pipes.fp32_count > 1 { Cycle(0) } else { Cycle::NEVER };
        Self {
            gates,
            wanted: 0,
            banks: Hazard::default(),
            bank_free: Default::default(),
            has_more_banks: gpu.sm.register_banks > 2,
            all_read: Cycle(0),
            products_end: Cycle(0),
            interval_beside_products: gpu.products.issue_interval_cycles,
            pipe_free: Default::default(),
            queue_instructions: gpu.lsu.queue_instructions,
            register_read_cycles: gpu.sm.register_read_cycles.into(),
            resident: 0,
            warps: 0,
            gate_of: Default::default(),
            closed_before: Default::default(),
            wheel: Wheel::new(),
            history: History::default(),
            is_greedy,
        }
    }

    pub fn warps(&self) -> u32 {
        self.warps
    }

    /// Gives a new warp the lowest free slot.
    pub fn admit(&mut self, now: Cycle) -> usize {
        let slot = self.resident.trailing_ones() as usize;
        self.resident |= 1 << slot;
        self.warps += 1;
        (self.history.started_at[slot], self.history.issued_at[slot]) = (now, Cycle(0));
        slot
    }

    pub fn retire(&mut self, slot: usize) {
        self.resident &= !(1 << slot);
        self.warps -= 1;
        self.history.last &= !(1 << slot);
    }

    /// From `at`, the warp in `slot` needs only `gate` and its turn.
    #[inline]
    pub fn wake(&mut self, slot: usize, gate: Gate, at: Cycle, now: Cycle) {
        self.gate_of[slot % WARPS] = gate;
        self.wheel.schedule(slot, at, now);
    }

    /// The warp that issues at `now`, if any. `next_issue` becomes the next cycle in which one might. A `filter` can
    /// hold warps back, and gives the cycle for another try if it holds back all. If several are left, one is `pick`ed.
    #[inline(always)]
    pub fn select(
        &mut self,
        now: Cycle,
        next_issue: &mut Cycle,
        filter: Option<impl FnOnce(u32) -> Result<u32, Cycle>>,
        pick: impl FnOnce(&ReadyWarps<'_>) -> usize,
    ) -> Option<usize> {
        let woken = self.wheel.take(now);
        let mut next = self.wheel.next_after(now);
        // A lone warp whose way is clear needs no choosing, and has no wait to explain.
        if filter.is_none() && self.wanted == 0 && woken.is_power_of_two() {
            let slot = woken.trailing_zeros() as usize;
            if self.gates[self.gate_of[slot % WARPS] as usize].opens.max(self.banks.opens) <= now {
                *next_issue = next;
                return Some(slot);
            }
        }
        for slot in bits(woken) {
            let gate = self.gate_of[slot % WARPS] as usize;
            self.closed_before[slot % WARPS] =
                ClosedBefore { gate: self.gates[gate].closed_until(now), banks: self.banks.closed_until(now) };
            self.gates[gate].ready |= 1 << slot;
            self.wanted |= 1 << gate;
        }
        if self.banks.opens > now {
            *next_issue = next.min(self.banks.opens);
            return None;
        }
        let (mut eligible, mut wanted) = (0, self.wanted);
        loop {
            // The host cannot predict how many gates are wanted, but there are seldom more than two.
            for _ in 0..2 {
                let Hazard { opens, ready, .. } = self.gates[(wanted | 1 << NO_GATE).trailing_zeros() as usize % GATES];
                eligible |= select_unpredictable(opens <= now, ready, 0);
                next = next.min(select_unpredictable(opens <= now, next, opens));
                wanted &= wanted.wrapping_sub(1);
            }
            if wanted == 0 {
                break;
            }
        }
        if eligible == 0 {
            *next_issue = next;
            return None;
        }
        let are_several = |warps: u32| warps & (warps - 1) != 0;
        let allowed = match filter.map_or(Ok(eligible), |filter| filter(eligible)) {
            Ok(allowed) => allowed,
            Err(retry) => {
                *next_issue = next.min(retry);
                return None;
            }
        };
        *next_issue = select_unpredictable(are_several(eligible), now + 1, next);
        let staying = select_unpredictable(self.is_greedy & !self.history.last_yielded, allowed & self.history.last, 0);
        let choice = select_unpredictable(staying != 0, staying, allowed);
        let slot = match are_several(choice) {
            true => pick(&ReadyWarps { slots: choice, history: &self.history }) % WARPS,
            false => choice.trailing_zeros() as usize % WARPS,
        };
        let gate = self.gate_of[slot % WARPS] as usize;
        self.gates[gate].ready &= !(1 << slot);
        self.wanted ^= u32::from(self.gates[gate].ready == 0) << gate;
        Some(slot)
    }

    /// Divides the `cycles` for which a warp was ready but did not issue among their reasons.
    #[inline(always)]
    pub fn explain_wait(&self, slot: usize, cycles: u64, now: Cycle, stalls: &mut Stalls) {
        let (gate, before) = (self.gate_of[slot % WARPS], self.closed_before[slot % WARPS]);
        let throttled = cycles.min(self.gates[gate as usize].closed_until(now).wrapping_sub(before.gate).into());
        let held = (cycles - throttled).min(self.banks.closed_until(now).wrapping_sub(before.banks).into());
        stalls[gate.throttle()] += throttled;
        stalls[Stall::DispatchStall] += held;
        stalls[Stall::NotSelected] += cycles - throttled - held;
    }

    /// Books the register banks and the pipe for `op`, and gives the cycle in which the pipe starts it.
    #[inline(always)]
    pub fn issue(&mut self, slot: usize, op: &Op, now: Cycle) -> Cycle {
        let warp = 1 << slot;
        let reads = op.bank_reads[usize::from(self.history.last == warp)];
        (self.history.last, self.history.last_yielded) = (warp, op.yields);
        self.history.issued_at[slot % WARPS] = now;

        // One read of a bank is over before the next issue, so many instructions can leave no mark.
        if u32::from_le_bytes(reads) & 0xfefe_fefe != 0 || self.all_read > now {
            self.read_banks(reads, now);
        }
        if now < self.products_end {
            self.banks.set(self.banks.opens.max(now + self.interval_beside_products), now + 1);
        }
        match op.gate {
            Gate::Xu | Gate::Texture | Gate::Mio | Gate::Lg => self.book_queue(op.gate, op.interval.into(), now),
            gate => {
                self.book_pipe(gate, op.interval.into(), now);
                now
            }
        }
    }

    /// Books a pipe that starts an instruction as it issues. Warps take turns, so the host could not predict which
    /// pipe is next, and all go through the same steps.
    #[inline(always)]
    fn book_pipe(&mut self, gate: Gate, interval: u32, now: Cycle) {
        let fp32_pipe = select_unpredictable(self.gates[LIGHT_PIPE].opens <= now, LIGHT_PIPE, Gate::Imad as usize);
        let own_pipe = select_unpredictable(gate == Gate::Open, NO_PIPE, gate as usize);
        let pipe = &mut self.gates[select_unpredictable(gate == Gate::Fp32, fp32_pipe, own_pipe) % GATES];
        (pipe.opens, pipe.closed_cycles) = (now + interval, pipe.closed_cycles.wrapping_add(interval).wrapping_sub(1));
        let either = self.gates[LIGHT_PIPE].opens.min(self.gates[Gate::Imad as usize].opens);
        self.gates[Gate::Fp32 as usize].set(either, now + 1);
    }

    /// Books a pipe that has a queue in front of it, and gives the cycle in which it starts the instruction.
    #[inline]
    fn book_queue(&mut self, gate: Gate, interval: u32, now: Cycle) -> Cycle {
        // Both queues of the load-store unit feed one address stage. That unit opens and closes their gates.
        let is_lsu = matches!(gate, Gate::Mio | Gate::Lg);
        let pipe_free = &mut self.pipe_free[if is_lsu { Gate::Mio } else { gate } as usize];
        let start = (*pipe_free).max(now);
        *pipe_free = start + interval;
        if !is_lsu {
            let queue_has_room = Cycle(start.0.saturating_sub(u64::from(interval * (self.queue_instructions - 1))));
            self.gates[gate as usize].set(queue_has_room, now + 1);
        }
        start
    }

    #[inline]
    fn read_banks(&mut self, reads: [u8; MAX_REGISTER_BANKS], now: Cycle) {
        let mut read = |bank: usize| {
            self.bank_free[bank] = self.bank_free[bank].max(now) + u32::from(reads[bank]);
            self.bank_free[bank]
        };
        self.all_read = read(0).max(read(1));
        if self.has_more_banks {
            self.all_read = (2..MAX_REGISTER_BANKS).map(read).fold(self.all_read, Cycle::max);
        }
        if self.all_read.0 > now.0 + self.register_read_cycles {
            self.banks.set(Cycle(self.all_read.0 + 1 - self.register_read_cycles), now + 1);
        }
    }

    pub fn share_banks_until(&mut self, products_end: Cycle) {
        self.products_end = products_end;
    }

    /// Closes `gate` from `now` until `opens`.
    #[inline]
    pub fn set_gate(&mut self, gate: Gate, opens: Cycle, now: Cycle) {
        self.gates[gate as usize].set(opens, now);
    }

    /// Whether any warp needs no more than its gate and its turn.
    pub fn has_ready_warps(&self) -> bool {
        self.wanted != 0
    }

    /// Whether any ready warp is held at `gate`.
    #[inline]
    pub fn waits_at(&self, gate: Gate) -> bool {
        self.wanted >> gate as u32 & 1 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cycle in which the second of two warps that are ready for `op` issues, and why not in the first.
    fn second_issue(op: Op, changes: &[(&str, &str)]) -> (u64, Stalls) {
        let gpu = Parameters::h100(changes);
        let (mut sub_core, mut now, mut stalls) = (SubCore::new(&gpu, false), Cycle(0), Stalls::default());
        (0..2).for_each(|slot| sub_core.wake(slot, op.gate, now, now));
        loop {
            let mut next = now;
            match sub_core.select(now, &mut next, None::<fn(u32) -> _>, |_| 0) {
                Some(0) => drop(sub_core.issue(0, &op, now)),
                Some(slot) => {
                    sub_core.explain_wait(slot, now.0, now, &mut stalls);
                    return (now.0, stalls);
                }
                None => {}
            }
            now = next;
        }
    }

    #[test]
    fn a_pipe_takes_one_instruction_in_each_interval() {
        let (cycle, stalls) = second_issue(Op { gate: Gate::Fp64, interval: 8, ..Op::default() }, &[]);
        assert_eq!((cycle, stalls[Stall::NotSelected], stalls[Stall::MathPipeThrottle]), (8, 1, 7));
    }

    #[test]
    fn reads_of_one_bank_beyond_the_time_for_them_hold_up_the_next_instruction() {
        let op = Op { bank_reads: [[5, 0, 0, 0]; 2], ..Op::default() };
        let held =
            ["3", "5"].map(|cycles| second_issue(op, &[("sm.register_read_cycles", cycles)]).1[Stall::DispatchStall]);
        assert_eq!(held, [2, 0]);
    }
}
