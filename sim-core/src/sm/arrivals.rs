//! The instructions that work on mbarriers: what each lane asks, and when a waiting warp goes on.

use warpline_parser::{Launch, WARP_SIZE};

use super::cluster::{Content, rank_and_offset};
use super::sync::{Change, Phase};
use super::warp::{Hold, Warp, WarpId};
use super::{Output, Sm, Visit, Waiter, World};
use crate::base::{Cycle, SECTOR_BYTES, Ticks};
use crate::program::{Amount, Arrive, Asynchronous, Op, Slots};
use crate::results::{Caveat, Stall};

/// A warp that waits for an mbarrier.
#[derive(Clone, Copy, Debug)]
pub(super) struct PhaseWait {
    pub hold: Hold,
    /// The instruction's index in the code, and when its result would be there if it did not have to wait.
    pub index: u32,
    earliest: Cycle,
    /// Whether it is a `test_wait` of which the trace does not say if it succeeded.
    pub may_have_failed: bool,
}

/// An arrival that waits for the warp's earlier `LDGSTS`.
pub(super) struct AfterCopies {
    hold: Hold,
    groups: Slots,
    arrival: Arrival,
}

pub(super) enum Arrival {
    Mbarrier(u32, Change),
    /// Before sm_90, an mbarrier is an ordinary word that warps poll.
    Word(Visit<Waiter>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    /// That of its mbarrier.
    address: u64,
    number: usize,
    /// That of the instruction's last operand.
    value: u64,
}

impl Sm {
    /// Takes such an instruction. The unit serves one mbarrier at a time, for all the lanes that name it.
    pub(super) fn use_mbarriers(
        &mut self,
        id: WarpId,
        (op, work): (&Op, Asynchronous),
        (now, start): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (warp, gpu) = (&mut self.warps[id], world.gpu);
        let (kernel, slot) = (&world.kernels[warp.kernel], warp.block);
        let lanes = lanes_of(warp, (op, work), &kernel.kernel.launch);
        if lanes.is_empty() {
            out.tallies[kernel.slot].caveats.insert(Caveat::HopperUnit);
        }
        let mbarriers = lanes.chunk_by(|a, b| a.address == b.address);
        let interval = Ticks::whole(gpu.mbarrier.interval_cycles).times(mbarriers.clone().count().max(1) as u32);
        let served = self.mbarrier_unit.book(start, interval);
        warp.await_result(op, &kernel.program, served, gpu.lsu.source_read_cycles, Stall::LongScoreboard);
        let mut left = served;
        for lanes in mbarriers {
            let (rank, offset) = rank_and_offset(lanes[0].address);
            let (bytes, mut change) = match work {
                Asynchronous::Arrive(arrive) => (SECTOR_BYTES as u32, change_of(arrive, lanes)),
                Asynchronous::RemoteStore(lane_bytes) => {
                    let bytes = lanes.len() as u32 * u32::from(lane_bytes);
                    (bytes, Change::landed(bytes.into()))
                }
                Asynchronous::ArriveAfterCopies(arrive) => {
                    self.arrive_after_copies(id, Arrival::Mbarrier(offset, change_of(arrive, lanes)), now, world, out);
                    continue;
                }
                Asynchronous::CheckPhase { parks } => {
                    self.check_phase(id, (op, parks), lanes, (now, served + op.latency), world, out);
                    continue;
                }
                _ => {
                    self.asynchronous[usize::from(slot)].mbarriers.init(offset, lanes[0].value);
                    continue;
                }
            };
            // Accel-Sim's tracer can be told to leave out the copies.
            if change.bytes != 0 && !kernel.program.credits_bytes {
                out.tallies[kernel.slot].caveats.insert(Caveat::HopperUnit);
                change.bytes = 0;
            }
            if rank == self.blocks.rank(slot) || kernel.kernel.launch.blocks_per_cluster() == 1 {
                self.change_mbarrier(slot, offset, change, (now, served), world, out);
            } else {
                let data = (bytes, Content::Data(Some((offset, change))));
                left = self.send((slot, kernel.slot), rank, data, served, world, out);
            }
        }
        self.use_queue(id, op.gate, left, now);
    }

    fn check_phase(
        &mut self,
        id: WarpId,
        (op, parks): (&Op, bool),
        lanes: &[Lane],
        (now, earliest): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (warp, (_, offset)) = (&mut self.warps[id], rank_and_offset(lanes[0].address));
        let kernel = &world.kernels[warp.kernel];
        let mbarriers = &mut self.asynchronous[usize::from(warp.block)].mbarriers;
        if !mbarriers.has(offset) {
            out.tallies[kernel.slot].caveats.insert(Caveat::HopperUnit);
        }
        // A GPU shows the parity that a warp asks for, and not the number of the phase.
        let has_parity = warp.detail().is_some_and(|detail| !detail.values.is_empty());
        let phase = if kernel.kernel.launch.records_waits && !has_parity {
            let is_own = |&&(number, _): &&(u8, u32)| lanes.iter().any(|lane| lane.number == usize::from(number));
            let Some(&(_, phases)) = warp.detail().and_then(|detail| detail.waits.iter().find(is_own)) else { return };
            Phase::Number(phases)
        } else {
            Phase::Parity(lanes[0].value >> 31 & 1 == 1)
        };
        let hold = match warp.result_slots(op) {
            // The trace does not say which instruction needs the result.
            slots if slots == Slots::default() => warp.hold_paused(Stall::LongScoreboard),
            slots => warp.hold(slots.and(Slots::DRAIN), Stall::LongScoreboard, &kernel.program.registers),
        };
        let may_have_failed = !parks && matches!(phase, Phase::Parity(_));
        let wait = PhaseWait { hold, index: warp.index, earliest, may_have_failed };
        if let Some(ended) = mbarriers.wait(offset, phase, wait) {
            self.end_phase_wait((wait, ended), now, world, out);
        }
    }

    /// Changes an mbarrier of the block in `slot`, with effect from `at`.
    pub(super) fn change_mbarrier(
        &mut self,
        slot: u8,
        offset: u32,
        change: Change,
        (now, at): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let mut woken = Vec::new();
        self.asynchronous[usize::from(slot)].mbarriers.change(offset, change, at, &mut woken);
        woken.into_iter().for_each(|wait| self.end_phase_wait(wait, now, world, out));
    }

    fn end_phase_wait(
        &mut self,
        (wait, ended): (PhaseWait, Cycle),
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let ready = wait.earliest.max(ended + world.gpu.mbarrier.wake_cycles);
        self.release(wait.hold, (now, ready), world, out);
    }

    /// Keeps an arrival until the copies that the warp has issued so far have ended. Its instruction closes their group.
    pub(super) fn arrive_after_copies(
        &mut self,
        id: WarpId,
        arrival: Arrival,
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let warp = &mut self.warps[id];
        // A commit may have closed it already.
        let groups = Slots::counters(Slots::group(warp.open_group) | Slots::group(warp.open_group.wrapping_sub(1)));
        let hold = warp.hold(Slots::counters(Slots::DRAIN), Stall::Drain, &[]);
        self.after_copies.push(AfterCopies { hold, groups, arrival });
        self.follow_copies(id, now, world, out);
    }

    /// Makes those of a warp's arrivals whose copies have ended, in order.
    #[inline(never)]
    pub(super) fn follow_copies(&mut self, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        while let Some(first) = self.after_copies.iter().position(|after| after.hold.warp == id)
            && let Some((ended, _)) = self.warps[id].scoreboard.clear_at(self.after_copies[first].groups, &[], 0)
        {
            let (AfterCopies { hold, arrival, .. }, at) = (self.after_copies.remove(first), ended.max(now));
            let slot = self.warps[id].block;
            match arrival {
                Arrival::Mbarrier(offset, change) => self.change_mbarrier(slot, offset, change, (now, at), world, out),
                Arrival::Word(visit) => {
                    self.visit_shared(slot, Visit { arrival: visit.arrival.max(at), ..visit }, now, world, out);
                }
            }
            self.release(hold, (now, at), world, out);
        }
    }
}

/// The executing lanes in the order of their mbarriers, or none if the trace lacks what the instruction needs.
fn lanes_of(warp: &Warp, (op, work): (&Op, Asynchronous), launch: &Launch) -> Vec<Lane> {
    let values = warp.detail().and_then(|detail| detail.values.last());
    let (operands, needs_values) = match work {
        Asynchronous::RemoteStore(_) => (2, false),
        Asynchronous::ArriveAfterCopies(_) => (1, false),
        // The CPU back end leaves out values that are 0, and gives waits in place of parities.
        _ => (1, !launch.records_waits),
    };
    let addresses = warp.addresses(operands - 1).filter(|_| op.address_operands == operands);
    let Some(addresses) = addresses.filter(|_| values.is_some() || !needs_values) else { return Vec::new() };
    let value = |number: usize| values.and_then(|all| all.get(number).or(all.first())).copied().unwrap_or(0);
    let mut scratch = [0; WARP_SIZE];
    let lanes = warp.mask.lanes().zip(addresses.decode(warp.mask, &mut scratch));
    let mut lanes: Vec<_> = lanes.map(|(number, &address)| Lane { address, number, value: value(number) }).collect();
    lanes.sort_unstable();
    lanes
}

fn change_of(arrive: Arrive, lanes: &[Lane]) -> Change {
    // Counts of arrivals and of bytes have 20 bits.
    let sum = |amount| match amount {
        Amount::Zero => 0,
        Amount::One => lanes.len() as u32,
        Amount::Operand => lanes.iter().map(|lane| lane.value as u32 % (1 << 20)).sum(),
    };
    let (arrivals, bytes) = (sum(arrive.arrivals), i64::from(sum(arrive.bytes)));
    Change {
        arrivals,
        drops: if arrive.drops { arrivals } else { 0 },
        bytes: if arrive.completes { -bytes } else { bytes },
    }
}
