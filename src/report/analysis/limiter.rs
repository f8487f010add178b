//! What limits a kernel: time in which it has no block, else atomics on a few addresses, else idle SMs, else a unit near
//! its peak, else whatever its warps wait for most. `docs/reports.md` states these rules for users.

use std::collections::BTreeMap;

use serde::Serialize;
use warpline_parser::{Class, Opcode, Space};
use warpline_sim_core::{Counter, InstructionResult, Stall};

use super::atomics::CONTENTION;
use super::waits::Waits;
use super::{Analysis, Unit};
use crate::io::number::{percent, ratio};

/// The share of its peak from which a unit is the bottleneck. Ramping up and draining keep real kernels below 1.
pub(super) const SATURATED: f64 = 0.6;
/// The share of a kernel's time that its last wave must waste to be the limiter.
const WASTEFUL_WAVE: f64 = 0.3;

/// What limits a kernel, and the evidence.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Limiter {
    pub name: &'static str,
    pub evidence: String,
}

pub(super) const LAST_WAVE: &str = "a partly filled last wave";
pub(super) const LOCKS: &str = "contention on atomics and locks";
const LAUNCH: &str = "launch overhead";
const UNCOALESCED: &str = "uncoalesced accesses";
const MEMORY_LATENCY: &str = "memory latency";
const ATOMIC_LATENCY: &str = "atomic latency";
const MEMORY_QUEUES: &str = "memory queues";
const SHARED_MEMORY: &str = "shared memory";
const MATH_PIPES: &str = "math pipes";
const PRODUCTS: &str = "warp-group products";
const TENSOR: &str = "tensor throughput";
const FP32: &str = "FP32 throughput";

/// A limiter, what warps then wait for, and a measure of that wait.
type Cause<Measure> = (&'static str, &'static str, Measure);

/// The causes that stall reasons name by themselves. [`Waits`] has the others.
const CAUSES: &[Cause<&[Stall]>] = {
    use Stall::*;
    &[
        (MEMORY_QUEUES, "to hand over loads and stores", &[LgThrottle, TexThrottle, Drain]),
        (SHARED_MEMORY, "for that unit", &[ShortScoreboard, MioThrottle]),
        (MATH_PIPES, "for a pipe", &[MathPipeThrottle, DispatchStall]),
        ("instruction latency", "for an earlier result", &[Wait, BranchResolving]),
        ("instruction issue", "for their turn", &[NotSelected]),
        (PRODUCTS, "for the tensor cores", &[Gmma]),
        ("memory fences", "at a fence", &[Membar]),
        ("sleep", "for a sleep to end", &[Sleeping]),
        ("instruction fetch", "for instructions", &[NoInstruction]),
        ("constant cache", "for constants", &[ImcMiss]),
    ]
};

impl Analysis<'_> {
    pub(crate) fn limiter(&self) -> Limiter {
        let share = |cycles| ratio(cycles, self.result.cycles).unwrap_or(1.0);
        let (launch, ending) = (share(self.result.launch_cycles), share(self.idle_ending()));
        match self.while_running() {
            Some(_) if ending > 0.5 => Limiter {
                name: "child kernels",
                evidence: format!("{} of the cycles pass after its own blocks have ended", percent(ending)),
            },
            Some(limiter) if launch <= 0.5 => limiter,
            later => {
                let has_queued = self.result.launch_cycles as f64 > 2.0 * self.machine.launch_cycles;
                let later = later.map(|later| format!("; after that, {}", later.name)).unwrap_or_default();
                let evidence = format!("{} of the cycles pass before the first block starts{later}", percent(launch));
                Limiter { name: if has_queued { "other kernels" } else { LAUNCH }, evidence }
            }
        }
    }

    fn while_running(&self) -> Option<Limiter> {
        let last_wave = || self.last_wave().filter(|wave| wave.waste() >= WASTEFUL_WAVE);
        self.hot_slice()
            .filter(|_| !self.has_contended_lock())
            .or_else(|| last_wave().map(|wave| Limiter { name: LAST_WAVE, evidence: wave.sentence() }))
            .or_else(|| self.saturated_unit())
            .or_else(|| self.longest_wait())
    }

    fn has_contended_lock(&self) -> bool {
        self.longest_wait().is_some_and(|limiter| limiter.name == LOCKS)
    }

    fn saturated_unit(&self) -> Option<Limiter> {
        let is_saturated = |&(_, share): &(Unit, f64)| share >= SATURATED;
        let busiest = self.utilization().filter(is_saturated).max_by(|a, b| a.1.total_cmp(&b.1))?;
        // FP32 can take every issue slot, so a kernel that does little else fills both.
        let fp32 = self.utilization().filter(is_saturated).find(|&(unit, _)| unit == Unit::Fp32);
        let (unit, share) = fp32.filter(|_| busiest.0 == Unit::Issue).unwrap_or(busiest);
        let name = match unit {
            Unit::Issue => "instruction issue",
            Unit::Fp32 => FP32,
            Unit::Fp64 => "FP64 throughput",
            Unit::Fp16 => "FP16 throughput",
            Unit::Tensor => TENSOR,
            Unit::L1 if self.mostly_bank_conflicts() => self.cause_of_conflicts(),
            Unit::L1 | Unit::L2 if self.mostly_excess_sectors() => UNCOALESCED,
            Unit::L1 => "L1 and shared-memory bandwidth",
            Unit::L2 => "L2 bandwidth",
            Unit::Dram => "DRAM bandwidth",
            Unit::HostLink => "host link bandwidth",
        };
        Some(Limiter { name, evidence: format!("{} at {} of peak", unit.title(), percent(share)) })
    }

    fn longest_wait(&self) -> Option<Limiter> {
        let cycles = |reasons: &[Stall]| reasons.iter().map(|&reason| self.result.stalls[reason]).sum::<u64>();
        let by_reason = CAUSES.iter().map(|&(name, what, reasons)| (name, what, cycles(reasons)));
        let (cause, what, cycles) = by_reason.chain(self.awaited()).max_by_key(|&(.., cycles)| cycles)?;
        if [MEMORY_LATENCY, MEMORY_QUEUES, ATOMIC_LATENCY].contains(&cause)
            && let Some(crowd) = self.moving_crowd()
        {
            return Some(crowd);
        }
        let wavefronts = |cost: &InstructionResult| cost.wavefronts.max(cost.stalls[Stall::Selected]);
        let name = match cause {
            SHARED_MEMORY if self.mostly_bank_conflicts() => Some(self.cause_of_conflicts()),
            SHARED_MEMORY => self.heaviest(short_unit, wavefronts),
            MEMORY_LATENCY | MEMORY_QUEUES => self.mostly_excess_sectors().then_some(UNCOALESCED),
            MATH_PIPES => self.heaviest(math_pipe, |cost| cost.stalls[Stall::MathPipeThrottle]),
            PRODUCTS => (self.utilization_of(Unit::Tensor) >= Some(0.5)).then_some(TENSOR),
            _ => None,
        };
        let evidence = format!("warps wait {what} in {} of their cycles", percent(self.share(cycles)?));
        Some(Limiter { name: name.unwrap_or(cause), evidence })
    }

    /// The causes that `long_scoreboard` and `barrier` cover, each with its warp cycles.
    fn awaited(&self) -> Vec<Cause<u64>> {
        let Waits { loads, volatile_loads, atomics, mbarriers, driver_calls, barriers, polls, has_swaps } =
            self.waits();
        let has_tma = self.count(Counter::TmaLoadSectors) > 0;
        let mut causes = vec![
            (MEMORY_LATENCY, "for memory", loads + volatile_loads),
            (ATOMIC_LATENCY, "for the results of atomics", atomics),
            ("calls into the driver", "for the driver, as in malloc, printf or a child's launch,", driver_calls),
            ("barriers", "for other warps", barriers + if has_tma { 0 } else { mbarriers }),
            ("TMA latency", "for the data of bulk copies", if has_tma { mbarriers } else { 0 }),
        ];
        if self.count(Counter::FailedPolls) >= polls.max(1) {
            // Often one warp polls, while the rest of its block waits for it at a barrier.
            let polling = atomics + volatile_loads;
            let cycles = polling + barriers.min(polling * (self.result.launch.warps_per_block() - 1));
            causes.push(match has_swaps {
                true => (LOCKS, "for a lock, or repeat a compare-and-swap,", cycles),
                false => ("waiting for flags", "for another warp's write", cycles),
            });
        }
        causes
    }

    fn cause_of_conflicts(&self) -> &'static str {
        if self.conflicts_are_of_atomics() { CONTENTION } else { "bank conflicts" }
    }

    fn mostly_bank_conflicts(&self) -> bool {
        2 * self.count(Counter::SharedBankConflicts) > self.count(Counter::SharedWavefronts)
    }

    fn mostly_excess_sectors(&self) -> bool {
        let (excess, sectors) = self.excess_and_all_sectors();
        2 * excess > sectors
    }

    /// The name under which most of `weight` falls, among the instructions that have one.
    fn heaviest(
        &self,
        name_of: fn(Opcode) -> Option<&'static str>,
        weight: fn(&InstructionResult) -> u64,
    ) -> Option<&'static str> {
        let mut weights = BTreeMap::<_, u64>::new();
        for (cost, opcode) in self.costs().filter(|(cost, _)| weight(cost) > 0) {
            if let Some(name) = name_of(opcode) {
                *weights.entry(name).or_default() += weight(cost);
            }
        }
        weights.into_iter().max_by_key(|&(_, weight)| weight).map(|(name, _)| name)
    }
}

fn math_pipe(opcode: Opcode) -> Option<&'static str> {
    match opcode.class {
        Class::Fp32 => Some(FP32),
        Class::Fp64 => Some("FP64 throughput"),
        Class::Fp16 => Some("FP16 throughput"),
        Class::Tensor => Some(TENSOR),
        Class::Alu | Class::IntegerMultiply | Class::WideMultiply => Some("integer throughput"),
        _ => None,
    }
}

/// What an instruction of variable latency that stays within the SM is part of.
fn short_unit(opcode: Opcode) -> Option<&'static str> {
    match opcode.class {
        _ if opcode.space == Some(Space::Shared) => Some(SHARED_MEMORY),
        Class::Transcendental | Class::Conversion => Some("special functions"),
        Class::Shuffle => Some("shuffles"),
        Class::ConstantLoad | Class::SpecialRegister => Some("constants and special registers"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stall_reason_has_one_cause() {
        let elsewhere = [Stall::Selected, Stall::LongScoreboard, Stall::Barrier];
        let mut explained: Vec<_> = CAUSES.iter().flat_map(|&(.., reasons)| reasons).chain(&elsewhere).collect();
        explained.sort();
        assert_eq!(explained, Stall::ALL.iter().collect::<Vec<_>>());
    }
}
