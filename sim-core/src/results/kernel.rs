//! What a replay tells about each kernel.

use std::sync::Arc;

use warpline_parser::{Code, Launch};

use super::{Counter, Counters, Histogram, Level, Stall, Stalls};
use crate::gpu::Occupancy;
use crate::policy::MechanismCounter;

/// The result of one launch. It depends on the trace, the GPU and the options, never on the thread count.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelResult {
    /// The launch.
    pub launch: Launch,
    /// Its code, which has its name.
    pub code: Arc<Code>,
    /// False if the replay stopped while it ran.
    pub complete: bool,
    /// Whether the figures cover only a part of the launch: the replay stopped while it ran, or its trace lacks some of it.
    pub partial: bool,
    /// Why the figures may be wrong, a sentence each: first what the trace says of this launch, and then what it did
    /// that the model does not time. An ordinary kernel has none.
    pub caveats: Vec<String>,
    /// The cycle at which its launch began.
    pub start_cycle: u64,
    /// The same, counted as [`crate::Outcome::elapsed_cycles`] is.
    pub elapsed_start_cycle: u64,
    /// Its duration, with the launch and any children.
    pub cycles: u64,
    /// If `cycles` is an estimate from a sample: the ends of its 95% interval.
    pub cycle_bounds: Option<[u64; 2]>,
    /// The part of `cycles` before its first block started.
    pub launch_cycles: u64,
    /// How many blocks an SM can hold, and why.
    pub occupancy: Occupancy,
    /// Event counts.
    pub counters: Counters,
    /// Warp cycles by reason: the sum over [`KernelResult::instructions`].
    pub stalls: Stalls,
    /// The counts of the mechanisms in use, in the order of [`crate::Gpu::mechanism_counters`]. While kernels overlap,
    /// the one that ends next gets all that mechanisms count.
    pub mechanism_counts: Vec<(MechanismCounter, u64)>,
    /// The instructions that ran, in order of function and PC.
    pub instructions: Vec<InstructionResult>,
    /// Distributions within the memory system.
    pub memory: MemoryResult,
    /// What happened over time, in at most 129 consecutive intervals that cover [`KernelResult::cycles`].
    pub activity: Vec<Interval>,
    /// Where and when each block ran, if [`crate::Simulator::record_blocks`] asked for it.
    pub blocks: Vec<BlockSpan>,
}

impl KernelResult {
    /// Adds the time until `end_cycle`, in which the kernel only waited for its children.
    pub(crate) fn extend_to(&mut self, end_cycle: u64) {
        let cycles = end_cycle.saturating_sub(self.start_cycle + self.cycles);
        if cycles > 0 {
            self.cycles += cycles;
            self.counters[Counter::ElapsedCycles] = self.cycles;
            self.activity.push(Interval { cycles, ..Interval::default() });
        }
    }

    /// Every counter and stall reason under its full name in Nsight Compute, and then the mechanisms' counters.
    pub fn named_counters(&self) -> impl Iterator<Item = (String, u64)> + '_ {
        let stall_name = |stall: Stall| format!("smsp__warps_issue_stalled_{}.sum", stall.name());
        let counters = self.counters.iter().map(|(counter, count)| (counter.name().to_owned(), count));
        let stalls = self.stalls.iter().map(move |(stall, cycles)| (stall_name(stall), cycles));
        counters.chain(stalls).chain(self.mechanism_counts.iter().map(|&(counter, count)| (counter.name(), count)))
    }
}

/// The sums over all executions of one SASS instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InstructionResult {
    /// Its index in [`Code::instructions`].
    pub index: u32,
    /// Lanes that executed it.
    pub threads: u64,
    /// Cycles that warps spent with it as their next instruction, as Nsight Compute samples them: the wait for a
    /// load is charged to the load's first user. [`Stall::Selected`] is the number of executions.
    pub stalls: Stalls,
    /// Executions that touched memory.
    pub requests: u64,
    /// Global and local sectors that they touched.
    pub sectors: u64,
    /// The sectors that would have held the same bytes packed together.
    pub ideal_sectors: u64,
    /// Sectors that hit in L1.
    pub l1_hits: u64,
    /// Wavefronts in shared memory: the cycles for which they held its banks.
    pub wavefronts: u64,
    /// Those of them that bank conflicts added.
    pub bank_conflicts: u64,
}

/// Distributions within the memory system, each sized from the GPU's description.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryResult {
    /// Cycles from a load's issue to its result, for each of [`Level::ALL`].
    pub latencies: Vec<(Level, Histogram)>,
    /// Sectors that one global instruction touched.
    pub sectors_per_request: Histogram,
    /// Wavefronts that one shared-memory instruction took.
    pub wavefronts_per_request: Histogram,
    /// DRAM banks, over all channels, that the addresses of one global instruction lie in.
    pub dram_banks_per_request: Histogram,
    /// Sectors that each DRAM channel read and wrote.
    pub channel_sectors: Vec<u64>,
    /// Cycles for which atomics held each L2 slice.
    pub slice_atomic_cycles: Vec<u64>,
    /// Atomic operations that waited for another lane of their warp, which had the same address.
    pub repeated_atomics: u64,
    /// The lines on which atomics held L2 longest, longest first. There are at most eight.
    pub hot_atomics: Vec<HotAtomics>,
}

/// The atomics on one line. Where many lines are about equally busy, the counts are lower bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HotAtomics {
    /// The first byte that they changed.
    pub address: u64,
    /// The distance from there to the end of the last.
    pub bytes: u64,
    /// Operations on a sector. Lanes that share an address each take their own.
    pub operations: u64,
    /// The cycles for which they held the line's slice.
    pub cycles: u64,
}

/// What a kernel did in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interval {
    /// Its length.
    pub cycles: u64,
    /// Instructions issued.
    pub warp_instructions: u64,
    /// Sectors that SMs read from L2 or wrote to it.
    pub l2_sectors: u64,
    /// Sectors read from DRAM or written to it.
    pub dram_sectors: u64,
    /// Warps of the blocks that SMs held at its end.
    pub resident_warps: u64,
}

/// Where and when one block ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockSpan {
    /// The block's linear index in the grid.
    pub block: u64,
    /// The SM.
    pub sm: u32,
    /// Which of the SM's block slots it had. Blocks in one slot never overlap.
    pub slot: u32,
    /// The cycle at which it started.
    pub start_cycle: u64,
    /// The cycle at which its last warp left.
    pub end_cycle: u64,
}
