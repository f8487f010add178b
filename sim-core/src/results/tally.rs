//! What one host thread has counted for one kernel. It holds only sums, maxima and sets, so that the tallies of several
//! threads can be merged in any order.

use std::collections::BTreeSet;

use warpline_parser::WARP_SIZE;

use super::{Caveat, Counters, Histogram, InstructionResult, Level, MemoryResult, Stalls};
use crate::base::{BySlot, Cycle};
use crate::gpu::Parameters;

pub(crate) struct Tally {
    pub counters: Counters,
    /// By index in the kernel's code.
    pub instructions: Vec<InstructionResult>,
    pub memory: MemoryResult,
    /// The caveats that showed only while the kernel ran.
    pub caveats: BTreeSet<Caveat>,
    /// Requests sent less answers received. One thread's share can be negative.
    pub unanswered: i64,
    pub last_answer: Cycle,
}

impl Tally {
    pub fn new(gpu: &Parameters, instructions: usize) -> Self {
        // Queues stretch a latency to several times its least.
        let latencies = Level::ALL.iter().map(|&level| (level, Histogram::spanning(4 * least_latency(gpu, level))));
        let channels = gpu.dram.channels as usize;
        let dram_banks = channels * gpu.dram.banks as usize;
        let memory = MemoryResult {
            latencies: latencies.collect(),
            sectors_per_request: Histogram::exact(32),
            wavefronts_per_request: Histogram::exact(32 * 32usize.div_ceil(gpu.shared.banks as usize).min(4)),
            dram_banks_per_request: Histogram::exact(dram_banks.min(WARP_SIZE)),
            channel_sectors: vec![0; channels],
            slice_atomic_cycles: vec![0; gpu.l2.slices as usize],
            repeated_atomics: 0,
            hot_atomics: Vec::new(),
        };
        let instructions = vec![InstructionResult::default(); instructions];
        Self {
            counters: Counters::default(),
            instructions,
            memory,
            caveats: BTreeSet::new(),
            unanswered: 0,
            last_answer: Cycle(0),
        }
    }

    #[inline]
    pub fn record_latency(&mut self, level: Level, cycles: u64) {
        self.memory.latencies[level as usize].1.record(cycles);
    }

    pub fn merge(&mut self, other: &Self) {
        self.counters += &other.counters;
        self.caveats.extend(&other.caveats);
        for (sum, row) in self.instructions.iter_mut().zip(&other.instructions) {
            sum.stalls += &row.stalls;
            sum.threads += row.threads;
            sum.requests += row.requests;
            sum.sectors += row.sectors;
            sum.ideal_sectors += row.ideal_sectors;
            sum.l1_hits += row.l1_hits;
            sum.wavefronts += row.wavefronts;
            sum.bank_conflicts += row.bank_conflicts;
        }
        let (sum, memory) = (&mut self.memory, &other.memory);
        sum.latencies.iter_mut().zip(&memory.latencies).for_each(|((_, sum), (_, other))| sum.merge(other));
        sum.sectors_per_request.merge(&memory.sectors_per_request);
        sum.wavefronts_per_request.merge(&memory.wavefronts_per_request);
        sum.dram_banks_per_request.merge(&memory.dram_banks_per_request);
        sum.channel_sectors.iter_mut().zip(&memory.channel_sectors).for_each(|(sum, sectors)| *sum += sectors);
        sum.slice_atomic_cycles.iter_mut().zip(&memory.slice_atomic_cycles).for_each(|(sum, cycles)| *sum += cycles);
        sum.repeated_atomics += memory.repeated_atomics;
    }
}

fn least_latency(gpu: &Parameters, level: Level) -> u64 {
    let l2 = gpu.l1.latency_cycles + gpu.crossbar.latency_cycles + gpu.l2_response_cycles();
    let far_l2 = l2 + 2 * gpu.in_l2_domain(gpu.l2.link_latency_cycles) * (gpu.l2.partitions - 1);
    let dram_ns = gpu.dram.controller_ns + gpu.dram.rcd_ns + gpu.dram.cl_ns;
    match level {
        Level::Shared => gpu.shared.latency_cycles.into(),
        Level::L1 => gpu.l1.latency_cycles.into(),
        Level::L2 => l2.into(),
        Level::FarL2 => far_l2.into(),
        Level::Dram => u64::from(far_l2) + gpu.cycles(dram_ns) as u64,
        Level::Host => u64::from(l2) + gpu.cycles(gpu.host.link_latency_ns) as u64,
    }
}

/// One host thread's tallies.
pub(crate) type Tallies = BySlot<Tally>;

impl Tallies {
    /// The stalls of all instructions of all kernels.
    pub fn stalls(&self) -> Stalls {
        let mut sum = Stalls::default();
        self.iter().flat_map(|tally| &tally.instructions).for_each(|row| sum += &row.stalls);
        sum
    }
}
