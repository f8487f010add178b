//! Contention on atomics: whether there is any, and for which addresses.

use serde::Serialize;
use warpline_parser::Class;
use warpline_sim_core::{Counter, HotAtomics, InstructionResult, Stall};

use super::limiter::{Limiter, SATURATED};
use super::{Allocation, Analysis};
use crate::io::number::{bytes, counted, grouped, percent, ratio};

pub(super) const CONTENTION: &str = "contention on atomics";
/// An access to an idle L2 takes a few hundred cycles, so one that takes this long has stood in a queue.
const QUEUED_CYCLES: u64 = 1000;
/// The share of a kernel's cycles after its launch from which a line that atomics hold is worth a note.
const HOT: f64 = 0.1;
const ADDRESSES_NAMED: usize = 3;

/// The atomics on one line of global memory.
#[derive(Serialize)]
pub(crate) struct HotAddress {
    address: u64,
    bytes: u64,
    operations: u64,
    cycles: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocation: Option<Allocation>,
}

impl HotAddress {
    fn sentence(&self) -> String {
        let within = self.allocation.map(|Allocation { number, address, bytes: size }| {
            format!(", at byte {} of allocation {number} ({})", grouped(self.address - address), bytes(size))
        });
        let (operations, size) = (counted(self.operations, "atomic operation"), counted(self.bytes, "byte"));
        format!("{operations} on the {size} from {:#x}{}", self.address, within.unwrap_or_default())
    }
}

impl Analysis<'_> {
    /// The lines that atomics held longest, longest first.
    pub(crate) fn hot_addresses(&self) -> impl Iterator<Item = HotAddress> {
        self.result.memory.hot_atomics.iter().map(|&HotAtomics { address, bytes, operations, cycles, .. }| {
            let allocation = self.allocations.and_then(|allocations| allocations.holding(address));
            HotAddress { address, bytes, operations, cycles, allocation }
        })
    }

    /// Atomics that keep one slice of L2 busy, and most others not.
    pub(super) fn hot_slice(&self) -> Option<Limiter> {
        let cycles = &self.result.memory.slice_atomic_cycles;
        let (busiest, mean) = (*cycles.iter().max()?, cycles.iter().sum::<u64>() / cycles.len() as u64);
        let share = ratio(busiest, self.amounts.running_cycles)?.min(1.0);
        let evidence = format!("atomics hold one slice of L2 for {} of the cycles", percent(share));
        (share >= SATURATED && busiest > 2 * mean).then_some(Limiter { name: CONTENTION, evidence })
    }

    /// Atomics that crowd one line after another, as when all threads search a table in the same order. No slice is busy
    /// for long, but some slice nearly always is, and whatever goes there waits.
    pub(super) fn moving_crowd(&self) -> Option<Limiter> {
        let memory = &self.result.memory;
        let (hottest, held) = (memory.hot_atomics.first()?, memory.slice_atomic_cycles.iter().sum());
        let reasons = [Stall::LongScoreboard, Stall::LgThrottle, Stall::Drain, Stall::Membar];
        let waited: u64 = reasons.iter().map(|&reason| self.result.stalls[reason]).sum();
        let requests = self.result.instructions.iter().filter(|cost| cost.sectors > 0).map(|cost| cost.requests).sum();
        let each = waited.checked_div(requests)?;
        let is_crowded = ratio(held, self.amounts.running_cycles)? >= SATURATED
            && hottest.cycles >= 2 * QUEUED_CYCLES
            && each >= QUEUED_CYCLES;
        let evidence = format!("they queue for the same lines, so warps wait {} cycles for each access", grouped(each));
        is_crowded.then_some(Limiter { name: CONTENTION, evidence })
    }

    /// Whether most bank conflicts are those of atomics, whose lanes also conflict on one address.
    pub(super) fn conflicts_are_of_atomics(&self) -> bool {
        let conflicts: u64 = self.atomics().map(|cost| cost.bank_conflicts).sum();
        2 * conflicts > self.count(Counter::SharedBankConflicts)
    }

    /// The busiest atomic and the hottest addresses, if atomics contend or `is_limiter` says that they matter.
    pub(super) fn hot_address_notes(&self, is_limiter: bool) -> Vec<String> {
        let hottest = self.result.memory.hot_atomics.first().map_or(0, |hot| hot.cycles);
        let is_hot = ratio(hottest, self.amounts.running_cycles).is_some_and(|share| share >= HOT);
        let busiest = self.atomics().max_by_key(|cost| cost.sectors).filter(|_| hottest > 0 && (is_hot || is_limiter));
        let Some(busiest) = busiest else { return Vec::new() };
        let addresses = self.hot_addresses().filter(|hot| 10 * hot.cycles >= hottest).take(ADDRESSES_NAMED);
        let first = format!("the busiest atomic is {}", self.locate(busiest));
        [first].into_iter().chain(addresses.map(|hot| hot.sentence())).collect()
    }

    pub(super) fn atomics(&self) -> impl Iterator<Item = &InstructionResult> {
        self.costs()
            .filter(|(_, opcode)| matches!(opcode.class, Class::Atomic | Class::Reduction))
            .map(|(cost, _)| cost)
    }
}
