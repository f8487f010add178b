//! Hands Hopper's asynchronous instructions to their units, and lets their warps go on when those answer.

use warpline_parser::Detail;

use super::arrivals::PhaseWait;
use super::cluster::{Content, rank_and_offset};
use super::memory::{Effect, Job};
use super::products::WarpGroup;
use super::sync::{Change, ClusterBarrier, Mbarriers};
use super::warp::{Warp, WarpId};
use super::{Event, Output, Sm, World};
use crate::base::{Cycle, KernelSlot};
use crate::program::{Asynchronous, Bulk, CachePolicy, GROUP_WARPS, Kind, Op, Slots};
use crate::results::{Caveat, Stall};

/// What one block has for these instructions.
#[derive(Default)]
pub(super) struct BlockState {
    pub mbarriers: Mbarriers<PhaseWait>,
    pub cluster_barrier: ClusterBarrier,
    pub warp_groups: Vec<WarpGroup>,
}

impl Sm {
    /// Sets up the block in `slot`, whose warps have just been given their places.
    pub(super) fn start_asynchronous(
        &mut self,
        slot: u8,
        kernel: KernelSlot,
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (barriers, state) = (&self.barriers[usize::from(slot)], &mut self.asynchronous[usize::from(slot)]);
        let cluster_barrier = ClusterBarrier::new(barriers.members(), self.blocks.cluster_size(slot).unwrap_or(1));
        *state = BlockState { cluster_barrier, ..BlockState::default() };
        for member in 0..barriers.members() {
            let group = (self.warps[barriers.warp(member)].number / GROUP_WARPS) as usize;
            state.warp_groups.resize_with(group + 1, WarpGroup::default);
            state.warp_groups[group].running += 1;
        }
        let news = state.cluster_barrier.news();
        self.announce((slot, kernel), news, now, world, out);
    }

    /// A warp has issued its last instruction, so neither its group nor its cluster waits for it.
    pub(super) fn leave_asynchronous(&mut self, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let &Warp { block, kernel, member, .. } = &self.warps[id];
        self.warp_group(id).running -= 1;
        self.start_product(id, now, world, out);
        let news = self.asynchronous[usize::from(block)].cluster_barrier.exit(member);
        self.announce((block, kernel), news, now, world, out);
    }

    #[inline(never)]
    pub(super) fn execute_asynchronous(
        &mut self,
        id: WarpId,
        (op, work): (&Op, Asynchronous),
        (now, start): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let warp = &mut self.warps[id];
        let (place, state) = ((warp.block, warp.kernel), &mut self.asynchronous[usize::from(warp.block)]);
        match work {
            Asynchronous::Product(_) => {
                warp.hold_paused(Stall::Gmma);
                let index = warp.index;
                let group = self.warp_group(id);
                group.index = index;
                group.gathered.push(id);
                self.start_product(id, now, world, out);
            }
            Asynchronous::ProductWait(allowed) => {
                // Accel-Sim's traces before version 6 do not say where a group ends.
                self.warp_group(id).close_group();
                let done = self.warp_group(id).done_but_for(allowed);
                self.warps[id].pause(done, Stall::Gmma);
            }
            Asynchronous::Bulk(_) | Asynchronous::BulkCommit => self.use_tma(id, (op, work), (now, start), world, out),
            Asynchronous::ClusterArrive => {
                let news = state.cluster_barrier.arrive(warp.member, warp.mask.0, warp.live());
                self.announce(place, news, now, world, out);
            }
            Asynchronous::ClusterWait => match state.cluster_barrier.wait(warp.member, id) {
                Some(ended) => warp.pause(ended, Stall::Barrier),
                None => _ = warp.hold_paused(Stall::Barrier),
            },
            Asynchronous::LaunchDependents => {
                out.events.push((now, self.id, Event::LaunchDependents { slot: warp.block }))
            }
            Asynchronous::AwaitPrimary => match world.kernels[warp.kernel].primary_end {
                Some(end) => warp.pause(end, Stall::Barrier),
                None => out.events.push((now, self.id, Event::AwaitPrimary(warp.hold_paused(Stall::Barrier)))),
            },
            _ => self.use_mbarriers(id, (op, work), (now, start), world, out),
        }
    }

    fn warp_group(&mut self, id: WarpId) -> &mut WarpGroup {
        let warp = &self.warps[id];
        &mut self.asynchronous[usize::from(warp.block)].warp_groups[(warp.number / GROUP_WARPS) as usize]
    }

    /// Queues the product of a warp's group, if all its warps have issued it.
    fn start_product(&mut self, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let ops = &world.kernels[self.warps[id].kernel].program.ops;
        if !self.warp_group(id).is_complete() {
            return;
        }
        let op = &ops[self.warp_group(id).index as usize];
        let Kind::Asynchronous(Asynchronous::Product(product)) = op.kind else { return };
        let times = (*self.warp_group(id).began.get_or_insert(now), now);
        let (accepted, end) = self.tensor_cores.book((op, product), times, self.lsu.wavefronts(), &world.gpu.products);
        self.warp_group(id).add_product(end + op.latency);
        if product.closes_group {
            self.warp_group(id).close_group();
        }
        while let Some(member) = self.warp_group(id).gathered.pop() {
            self.issue.share_banks_until(member, end);
            let warp = &mut self.warps[member];
            warp.scoreboard.hold(Slots::counters(Slots::DRAIN | op.reads), &[], end, Stall::Gmma);
            self.release(self.warps[member].pause_hold(Stall::Gmma), (now, accepted + 1), world, out);
        }
    }

    fn use_tma(
        &mut self,
        id: WarpId,
        (op, work): (&Op, Asynchronous),
        (now, start): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let (tma, kernel) = (&world.gpu.tma, &world.kernels[self.warps[id].kernel]);
        let start = self.lsu.tma.book_intake(start, tma);
        self.use_queue(id, op.gate, start, now);
        let warp = &mut self.warps[id];
        let Asynchronous::Bulk(action) = work else {
            let hold = warp.hold(warp.result_slots(op), Stall::LongScoreboard, &kernel.program.registers);
            self.lsu.tma.commit(hold, start + op.latency);
            return self.follow_tma(now, world, out);
        };
        warp.await_result(op, &kernel.program, start, op.latency, Stall::ShortScoreboard);
        let Some(Detail { transfers: Some(transfers), cache_policy, .. }) = warp.detail() else {
            out.tallies[kernel.slot].caveats.insert(Caveat::HopperUnit);
            return;
        };
        let (slot, own) = (warp.block, self.blocks.rank(warp.block));
        let (rank, mbarrier) = rank_and_offset(transfers.mbarrier);
        if action == Bulk::ToCluster {
            let (change, at) = (Change::landed(transfers.bytes), start + tma.start_cycles);
            let data = (transfers.bytes.min(u32::MAX.into()) as u32, Content::Data(Some((mbarrier, change))));
            match self.blocks.cluster_size(slot) {
                None if rank == own => self.change_mbarrier(slot, mbarrier, change, (now, at), world, out),
                _ => _ = self.send((slot, kernel.slot), rank, data, at, world, out),
            }
            return;
        }
        // Accel-Sim's tracer may leave the rank out of a block's own addresses.
        let is_own = kernel.kernel.launch.blocks_per_cluster() == 1 || rank == 0 && !kernel.kernel.launch.records_waits;
        let receivers = transfers.multicast.map_or(1 << (if is_own { own } else { rank } % 32), |ranks| ranks as u32);
        let job = Job {
            action,
            kernel: kernel.slot,
            block: self.blocks.id(slot),
            index: warp.index,
            pc: kernel.pc(op),
            warp: id,
            cache_policy: CachePolicy(*cache_policy),
            ranks: if action == Bulk::Load { receivers } else { 1 },
            mbarrier,
        };
        if transfers.addresses == [0] {
            out.tallies[kernel.slot].caveats.insert(Caveat::TransferWithoutAddress);
        }
        // A kernel does not end before its copies have.
        out.tallies[kernel.slot].unanswered += 1;
        if !self.lsu.tma.push(job, transfers.clone(), start + tma.start_cycles + 1, tma) {
            self.lsu.tma.hold(warp.hold_paused(Stall::MioThrottle));
        }
    }

    /// Acts on what TMA has finished.
    pub(super) fn follow_tma(&mut self, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        while let Some(effect) = self.lsu.tma.effects.pop_front() {
            match effect {
                Effect::Landed { job, sectors, credit, at } => self.land(job, (sectors, credit), (now, at), world, out),
                Effect::Release(hold, at) => self.release(hold, (now, at), world, out),
            }
        }
    }
}
