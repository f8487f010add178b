//! What an SM does when a block arrives.

use super::mechanisms::state_of;
use super::{Event, Output, Placement, Sm, TraceFault, Words, World};
use crate::base::Cycle;

impl Sm {
    pub(super) fn start_block(&mut self, block: Placement, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let (kernel, slot) = (&world.kernels[block.kernel], usize::from(block.slot));
        if self.blocks.is_new_kernel(kernel) {
            self.fetch.start_kernel(kernel, now, world.cold && kernel.kernel.launch.parent.is_none());
            self.lsu.clean_l1(kernel.slot, now, out);
            self.lsu.carve_out(&world.gpu.l1, block.carveout_bytes, world.gpu.l1.outlasts_kernels && !world.cold, now);
            // Only a program's first kernel finds the TLBs empty: they reach far, and outlast a flush of the caches.
            let launch = &world.gpu.launch;
            let walk_cycles = if world.cold { launch.cold_page_walk_cycles } else { launch.page_walk_cycles };
            self.lsu.miss_tlb(if kernel.kernel.launch.id == 1 { walk_cycles } else { 0 });
        }
        let mut report = |fault| out.events.push((now, self.id, Event::BadTrace(block.kernel, fault)));
        let opened = match kernel.kernel.blocks.open(block.number) {
            Ok(opened) => opened,
            Err(error) => return report(TraceFault::Unreadable(error)),
        };
        let barriers = &mut self.barriers[slot];
        barriers.clear();
        self.shared_words[slot] = Words::default();
        for (number, reader) in (0..kernel.kernel.launch.warps_per_block() as u32).zip(opened.warps) {
            let started = self.blocks.book_warp_start(now);
            let id = self.issue.admit(started);
            let warp = self.warps.start(id, kernel, (block.slot, opened.index, number), reader, started);
            warp.advance(&kernel.program).unwrap_or_else(&mut report);
            if warp.finished { self.issue.retire(id) } else { warp.member = barriers.add_warp(id) }
        }
        let (number, launch) = (block.slot, &kernel.kernel.launch);
        let rank = if launch.cluster.is_some() { launch.place_in_cluster(opened.index).1 } else { 0 };
        let ended = self.blocks.start(block, (opened.index, rank), barriers.members(), now);
        out.events.extend(ended.map(|(at, event)| (at, self.id, event)));
        if kernel.program.is_asynchronous {
            self.start_asynchronous(number, kernel.slot, now, world, out);
        }
        for member in 0..self.barriers[slot].members() {
            let id = self.barriers[slot].warp(member);
            self.lsu
                .mechanisms
                .tell(|policy| policy.warp_started(&state_of(&self.warps[id], &self.blocks, world, now)));
            self.resume(id, now, world, out);
        }
        self.lsu.mechanisms.progress(now);
    }
}
