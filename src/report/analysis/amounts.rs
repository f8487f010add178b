//! The sums that rates are taken from, which add up over kernels.

use std::collections::BTreeMap;
use std::ops::{AddAssign, IndexMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use warpline_sim_core::{Counter, Counters, Interval, KernelResult, Level, Stall, Stalls};

use super::{Machine, SECTOR_BYTES};

/// The sums of one kernel or of many.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Amounts {
    #[serde(serialize_with = "write_counters", deserialize_with = "read_counters")]
    pub counters: Counters,
    #[serde(serialize_with = "write_stalls", deserialize_with = "read_stalls")]
    pub stalls: Stalls,
    /// What researchers' mechanisms counted, by name. Which names there are depends on the GPU.
    pub mechanism_counts: BTreeMap<String, u64>,
    /// Cycles from the first block's start to the kernel's end.
    pub running_cycles: u64,
    pub(super) l2: Traffic,
    pub(super) dram: Traffic,
    /// Global and local loads.
    pub(super) loads: u64,
    /// Their cycles from issue to result.
    pub(super) load_cycles: f64,
}

/// The intervals in which something moved.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub(super) sectors: u64,
    pub(super) cycles: u64,
}

impl Traffic {
    pub(super) fn add(&mut self, Self { sectors, cycles }: Self) {
        if sectors > 0 {
            self.sectors += sectors;
            self.cycles += cycles;
        }
    }

    pub(super) fn bytes_per_second(self, machine: &Machine) -> Option<f64> {
        machine.per_second(self.sectors * SECTOR_BYTES, self.cycles)
    }
}

impl Amounts {
    pub(crate) fn of(kernel: &KernelResult) -> Self {
        let running_cycles = kernel.cycles.saturating_sub(kernel.launch_cycles);
        let mut amounts = Self { counters: kernel.counters, stalls: kernel.stalls, running_cycles, ..Self::default() };
        amounts
            .mechanism_counts
            .extend(kernel.mechanism_counts.iter().map(|&(counter, count)| (counter.name(), count)));
        let mut end = 0;
        for &Interval { cycles, l2_sectors, dram_sectors, .. } in &kernel.activity {
            end += cycles;
            // The launch fetches a little code, which does not make memory active for all that time.
            if end > kernel.launch_cycles {
                amounts.l2.add(Traffic { sectors: l2_sectors, cycles });
                amounts.dram.add(Traffic { sectors: dram_sectors, cycles });
            }
        }
        for (_, latencies) in kernel.memory.latencies.iter().filter(|(level, _)| *level != Level::Shared) {
            amounts.loads += latencies.samples();
            amounts.load_cycles += latencies.mean().map_or(0.0, |mean| mean * latencies.samples() as f64);
        }
        amounts
    }

    /// The names of the counters and then of the stall reasons, as Nsight Compute has them.
    pub(crate) fn count_names() -> impl Iterator<Item = String> {
        let stalls = Stall::ALL.iter().map(|stall| format!("smsp__warps_issue_stalled_{}.sum", stall.name()));
        Counter::ALL.iter().map(|counter| counter.name().to_owned()).chain(stalls)
    }

    /// The value of each of [`Amounts::count_names`].
    pub(crate) fn counts(&self) -> impl Iterator<Item = u64> {
        self.counters.iter().map(|(_, count)| count).chain(self.stalls.iter().map(|(_, cycles)| cycles))
    }

    /// The sum of some counters.
    pub(crate) fn sum(&self, counters: &[Counter]) -> u64 {
        counters.iter().map(|&counter| self.counters[counter]).sum()
    }

    /// Bytes that DRAM read and wrote after the launch, to which its rate while active refers.
    pub(crate) fn running_dram_bytes(&self) -> u64 {
        self.dram.sectors * SECTOR_BYTES
    }

    /// Bytes that DRAM read and wrote.
    pub(crate) fn dram_bytes(&self) -> u64 {
        self.sum(&[Counter::DramReadSectors, Counter::DramWriteSectors]) * SECTOR_BYTES
    }
}

impl AddAssign<&Self> for Amounts {
    fn add_assign(&mut self, other: &Self) {
        self.counters += &other.counters;
        self.stalls += &other.stalls;
        for (name, count) in &other.mechanism_counts {
            *self.mechanism_counts.entry(name.clone()).or_default() += count;
        }
        self.running_cycles += other.running_cycles;
        self.l2.add(other.l2);
        self.dram.add(other.dram);
        self.loads += other.loads;
        self.load_cycles += other.load_cycles;
    }
}

// Counts are stored as plain lists. Only the build that wrote one reads it, so their order is fixed.

fn write_counters<S: Serializer>(counters: &Counters, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(counters.iter().map(|(_, count)| count))
}

fn write_stalls<S: Serializer>(stalls: &Stalls, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(stalls.iter().map(|(_, cycles)| cycles))
}

fn read_counters<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Counters, D::Error> {
    Vec::deserialize(deserializer).map(|counts| keyed(Counter::ALL, counts))
}

fn read_stalls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Stalls, D::Error> {
    Vec::deserialize(deserializer).map(|cycles| keyed(Stall::ALL, cycles))
}

fn keyed<Key: Copy, Counts: Default + IndexMut<Key, Output = u64>>(keys: &[Key], values: Vec<u64>) -> Counts {
    let mut counts = Counts::default();
    keys.iter().zip(values).for_each(|(&key, value)| counts[key] = value);
    counts
}
