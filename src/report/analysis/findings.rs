//! Waste that a kernel's author can remove, whether or not it is the limiter.

use warpline_parser::WARP_SIZE;
use warpline_sim_core::{Counter, InstructionResult, Resource};

use super::atomics::CONTENTION;
use super::limiter::{LAST_WAVE, LOCKS};
use super::{Analysis, SECTOR_BYTES};
use crate::io::number::{bytes, counted, grouped, percent, ratio};

/// The share of wavefronts or sectors from which waste is worth a line.
const NOTABLE: f64 = 0.25;
/// The share of the SMs, or of their time, from which leaving them idle is worth a line.
const NOTABLE_IDLENESS: f64 = 0.15;

fn excess(cost: &InstructionResult) -> u64 {
    cost.sectors.saturating_sub(cost.ideal_sectors)
}

impl Analysis<'_> {
    /// A sentence for each kind of waste that the kernel has.
    pub(crate) fn findings(&self) -> Vec<String> {
        let limiter = self.limiter().name;
        let last_wave = self.last_wave().filter(|wave| wave.waste() >= NOTABLE_IDLENESS && limiter != LAST_WAVE);
        let findings = [
            self.bank_conflicts(),
            self.excess_sectors(),
            self.local_memory(),
            self.divergence(),
            self.small_grid().or_else(|| self.low_occupancy()),
            last_wave.map(|wave| wave.sentence()),
            self.failed_polls(),
            self.repeated_atomics(),
        ];
        findings.into_iter().flatten().chain(self.hot_address_notes([CONTENTION, LOCKS].contains(&limiter))).collect()
    }

    /// The resource that limits the blocks on an SM.
    pub(crate) fn occupancy_limit(&self) -> &'static str {
        match self.result.occupancy.limit {
            Resource::Registers => "registers",
            Resource::SharedMemory => "shared memory",
            Resource::Blocks => "block slots",
            Resource::Barriers => "named barriers",
            _ => "warp slots",
        }
    }

    fn bank_conflicts(&self) -> Option<String> {
        let conflicts = self.count(Counter::SharedBankConflicts);
        ratio(conflicts, self.count(Counter::SharedWavefronts)).filter(|&share| share >= NOTABLE)?;
        let worst = self.worst(|cost| cost.bank_conflicts)?;
        Some(format!(
            "{} bank conflicts: {} takes {:.1} wavefronts, and ideally {:.1}",
            grouped(conflicts),
            self.locate(worst),
            ratio(worst.wavefronts, worst.requests)?,
            ratio(worst.wavefronts.saturating_sub(worst.bank_conflicts), worst.requests)?,
        ))
    }

    fn excess_sectors(&self) -> Option<String> {
        let (all_excess, sectors) = self.excess_and_all_sectors();
        ratio(all_excess, sectors).filter(|&share| share >= NOTABLE)?;
        let worst = self.worst(excess)?;
        Some(format!(
            "{} excess sectors: {} touches {:.1} sectors, and ideally {:.1}",
            grouped(all_excess),
            self.locate(worst),
            ratio(worst.sectors, worst.requests)?,
            ratio(worst.ideal_sectors, worst.requests)?,
        ))
    }

    /// The sectors beyond those that the kernel's bytes would fill, and all that it touched. An atomic counts a sector
    /// again for each lane that repeats an address, which no other layout of the data would spare.
    pub(super) fn excess_and_all_sectors(&self) -> (u64, u64) {
        let sum = |field: fn(&InstructionResult) -> u64| self.result.instructions.iter().map(field).sum::<u64>();
        (sum(excess).saturating_sub(self.result.memory.repeated_atomics), sum(|cost| cost.sectors))
    }

    fn repeated_atomics(&self) -> Option<String> {
        let repeated = self.result.memory.repeated_atomics;
        ratio(repeated, self.excess_and_all_sectors().1).filter(|&share| share >= NOTABLE)?;
        Some(format!("{} atomic operations wait for another lane with the same address", grouped(repeated)))
    }

    fn failed_polls(&self) -> Option<String> {
        let failed = self.count(Counter::FailedPolls);
        (failed > 0 && self.waits().polls <= failed)
            .then(|| format!("{} fail at locks, flags or compare-and-swap loops", counted(failed, "attempt")))
    }

    fn local_memory(&self) -> Option<String> {
        let local = self.amounts.sum(&[Counter::LocalLoadSectors, Counter::LocalStoreSectors]);
        let global = self.amounts.sum(&[Counter::GlobalLoadSectors, Counter::GlobalStoreSectors]);
        ratio(local, local + global).filter(|&share| share >= NOTABLE)?;
        Some(format!("{} of local-memory traffic: spills, a stack or indexed arrays", bytes(local * SECTOR_BYTES)))
    }

    fn divergence(&self) -> Option<String> {
        let lanes = self.rates().lanes_per_instruction.filter(|&lanes| lanes < WARP_SIZE as f64 / 2.0)?;
        Some(format!("only {lanes:.1} of {WARP_SIZE} lanes execute the average instruction"))
    }

    fn small_grid(&self) -> Option<String> {
        let (blocks, sms) = (self.result.launch.grid.volume(), self.machine.sms as u64);
        (blocks as f64 <= (1.0 - NOTABLE_IDLENESS) * sms as f64)
            .then(|| format!("a grid of {} leaves {} of {sms} SMs idle", counted(blocks, "block"), sms - blocks))
    }

    fn low_occupancy(&self) -> Option<String> {
        let occupancy = self.result.occupancy;
        let share = f64::from(occupancy.warps) * self.machine.sms / self.machine.peaks.resident_warps;
        (share <= 0.5 && self.has_waiting_blocks())
            .then(|| format!("occupancy is held to {} by {}", percent(share), self.occupancy_limit()))
    }

    /// The first of the instructions that have most of `waste`.
    fn worst(&self, waste: impl Fn(&InstructionResult) -> u64) -> Option<&InstructionResult> {
        self.result.instructions.iter().rev().max_by_key(|cost| waste(cost))
    }

    pub(super) fn locate(&self, cost: &InstructionResult) -> String {
        let instruction = self.instruction(cost);
        let place = self.own_line(instruction).map(|line| format!(" ({})", self.place(line))).unwrap_or_default();
        format!("{} at {:#06x}{place}", instruction.opcode, instruction.pc)
    }
}
