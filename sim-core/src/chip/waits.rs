//! The waits that reach beyond one SM: for words of global memory, and for the driver.
//!
//! No answer gets back to a warp in less than a window, so the chip can decide them between windows.

use super::windows::Hardware;
use super::{Chip, describe};
use crate::Error;
use crate::base::{BySlot, Cycle, KernelSlot, Port, Ticks};
use crate::gpu::Parameters;
use crate::program::Loaded;
use crate::results::Caveat;
use crate::sm::{Outcome, Visit, Waiter, Words};

/// The most warps that the report of a deadlock lists.
const REPORTED_WAITS: usize = 32;

#[derive(Default)]
pub(super) struct Waits {
    words: BySlot<Words<Waiter>>,
    /// The driver serves one thread after another.
    driver: Port,
}

impl Waits {
    pub fn start_kernel(&mut self, kernel: KernelSlot) {
        self.words.put(kernel, Words::default());
    }

    /// Takes an access that a warp of `kernel` issued at `now`.
    pub fn visit(&mut self, kernel: KernelSlot, visit: Visit<Waiter>, now: Cycle, hardware: &mut Hardware<'_>) {
        self.words[kernel].visit(visit, now, &mut |waiter, outcome| hardware.wake(waiter, outcome));
    }

    /// Takes a call to the driver that `threads` of a warp made at `now`.
    pub fn call_driver(
        &mut self,
        waiter: Waiter,
        threads: u32,
        now: Cycle,
        gpu: &Parameters,
        hardware: &mut Hardware<'_>,
    ) {
        self.driver.book(now, Ticks::whole(gpu.sm.driver_thread_cycles).times(threads));
        hardware.wake(waiter, Outcome { served: Some(self.driver.free_at()), failed_polls: 0 });
    }

    /// Lets some warps of a kernel go on without what they wait for, and says whether there were any.
    fn abandon(&mut self, kernel: KernelSlot, now: Cycle, hardware: &mut Hardware<'_>) -> bool {
        self.words[kernel].abandon(now, &mut |waiter, outcome| hardware.wake(waiter, outcome))
    }

    /// The lines of a deadlock report for the warps of `kernel`.
    fn describe(&self, kernel: &Loaded, hardware: &Hardware<'_>) -> Vec<String> {
        let visits = self.words[kernel.slot].waiting().chain(hardware.waiting());
        let own = visits.filter(|(visit, _)| visit.waiter().is_some_and(|waiter| waiter.kernel == kernel.slot));
        let mut warps: Vec<_> = own.filter_map(|(visit, writes)| visit.waiting_warp(writes)).collect();
        warps.extend(hardware.sms().iter().flat_map(|sm| sm.waiting_warps(kernel.slot)));
        warps.sort();
        warps.iter().take(REPORTED_WAITS).map(|warp| warp.describe(&kernel.kernel)).collect()
    }
}

impl Chip<'_> {
    /// Nothing more can happen. Warps that wait for blocks which will not come go on, and any others are in a deadlock.
    #[cold]
    pub(super) fn end_hopeless_waits(&mut self, now: Cycle) -> Result<(), Error> {
        self.dispatcher.check_starvation(&self.loaded);
        self.options.policies.ledger.check()?;
        for &slot in &self.active {
            let (loaded, hardware) = (&self.loaded[slot], &mut self.hardware);
            let lacks_blocks = !self.running[slot].all_placed()
                || loaded.kernel.is_partial()
                || self.running[slot].is_cut_short(loaded);
            // The kernel has a caveat already if the trace lacks copies, or its clusters were taken apart.
            let lacks_arrivals = hardware.has_caveat(slot, Caveat::HopperUnit)
                || loaded.kernel.launch.blocks_per_cluster() > loaded.cluster_blocks.into();
            let caveat = if lacks_blocks && self.waits.abandon(slot, now, hardware) {
                Some(Caveat::AbandonedWait)
            } else if hardware.with_each_sm(|sm| sm.give_up_phases(slot, lacks_arrivals, now)) {
                None
            } else if loaded.kernel.is_partial() && hardware.with_each_sm(|sm| sm.give_up_phases(slot, true, now)) {
                Some(Caveat::AbandonedWait)
            } else if loaded.program.vague_barriers && hardware.with_each_sm(|sm| sm.give_up_barriers(slot, now)) {
                Some(Caveat::GuessedBarrier)
            } else {
                continue;
            };
            caveat.into_iter().for_each(|caveat| hardware.add_caveat(slot, caveat));
            return Ok(());
        }
        let lines = |&slot: &KernelSlot| match self.waits.describe(&self.loaded[slot], &self.hardware) {
            lines if lines.is_empty() => vec![describe(&self.loaded[slot].kernel, "cannot go on").to_string()],
            lines => lines,
        };
        Err(Error::Deadlock { cycle: now.0, waiting: self.active.iter().flat_map(lines).collect() })
    }
}
