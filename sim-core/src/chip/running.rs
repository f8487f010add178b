//! A kernel between its launch and its end, and the result that it leaves.

use crate::base::Cycle;
use crate::gpu::Occupancy;
use crate::gpu::occupancy::Footprint;
use crate::policy::Unplaced;
use crate::program::Loaded;
use crate::results::{BlockSpan, Counter, Counters, InstructionResult, Interval, KernelResult, Stall, Stalls, Tally};

const MAX_INTERVALS: usize = 128;

/// The blocks that a kernel has on one SM, and for how long it has had any there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Residency {
    pub blocks: u32,
    since: Cycle,
    cycles: u64,
}

pub(super) struct Running {
    /// Its position among the launches of the trace.
    pub sequence: u64,
    pub footprint: Footprint,
    pub occupancy: Occupancy,
    pub sms: Vec<Residency>,
    pub spans: Vec<BlockSpan>,
    start: Cycle,
    first_block: Option<Cycle>,
    /// When its last block so far ended; at first, when its launch is through.
    pub last_end: Cycle,
    pub unplaced: Unplaced,
    blocks: u64,
    placed: u64,
    ended: u64,
    triggered: u64,
    last_trigger: Cycle,
    /// Totals since the start, at the end of each interval.
    samples: Vec<Interval>,
    sample_cycles: u64,
}

impl Running {
    pub fn new(
        sequence: u64,
        loaded: &Loaded,
        (footprint, occupancy): (Footprint, Occupancy),
        (sms, blocks): (usize, u64),
        (start, launched): (Cycle, Cycle),
    ) -> Self {
        Self {
            sequence,
            footprint,
            occupancy,
            sms: vec![Residency::default(); sms],
            spans: Vec::new(),
            start,
            first_block: None,
            last_end: launched,
            unplaced: Unplaced::new(blocks / u64::from(loaded.cluster_blocks)),
            blocks,
            placed: 0,
            ended: 0,
            triggered: 0,
            last_trigger: start,
            samples: Vec::new(),
            sample_cycles: 128,
        }
    }

    /// Takes note of a block that has a place on `sm`.
    pub fn block_placed(&mut self, sm: usize) {
        let residency = &mut self.sms[sm];
        if residency.blocks == 0 {
            residency.since = Cycle::NEVER;
        }
        residency.blocks += 1;
        self.placed += 1;
    }

    /// Takes note that it starts at `at`.
    pub fn block_sent(&mut self, sm: usize, at: Cycle) {
        self.sms[sm].since = self.sms[sm].since.min(at);
        self.first_block.get_or_insert(at);
    }

    /// `next_start` is the earliest start among the kernel's other blocks on `sm`, which may still lie ahead.
    pub fn block_ended(&mut self, sm: usize, at: Cycle, next_start: Option<Cycle>) {
        let residency = &mut self.sms[sm];
        residency.blocks -= 1;
        residency.cycles += at.since(residency.since);
        residency.since = next_start.unwrap_or(at).max(at);
        self.ended += 1;
        self.last_end = self.last_end.max(at);
    }

    /// Takes note of a block that lets a programmatic launch start, as one that ends does too.
    pub fn block_triggered(&mut self, at: Cycle) {
        self.triggered += 1;
        self.last_trigger = self.last_trigger.max(at);
    }

    /// The cycle in which the last block did that. It is given only once.
    pub fn take_trigger(&mut self) -> Option<Cycle> {
        (self.triggered == self.blocks).then(|| {
            self.triggered += 1;
            self.last_trigger
        })
    }

    /// Whether a limit keeps some of its blocks from ever starting.
    pub fn is_cut_short(&self, loaded: &Loaded) -> bool {
        self.blocks < loaded.kernel.blocks.count()
    }

    pub fn all_placed(&self) -> bool {
        self.placed == self.blocks
    }

    pub fn all_ended(&self) -> bool {
        self.ended == self.blocks
    }

    pub fn sample_is_due(&self, now: Cycle) -> bool {
        now.since(self.start) >= self.samples.last().map_or(0, |last| last.cycles) + self.sample_cycles
    }

    pub fn sample(&mut self, now: Cycle, counters: &Counters) {
        let cycles = now.since(self.start);
        while self.samples.pop_if(|last| last.cycles >= cycles).is_some() {}
        if self.samples.len() == MAX_INTERVALS {
            self.samples = self.samples.iter().copied().skip(1).step_by(2).collect();
            self.sample_cycles = cycles / (MAX_INTERVALS as u64 / 2);
        }
        self.samples.push(Interval {
            cycles,
            warp_instructions: counters[Counter::WarpInstructions],
            l2_sectors: counters[Counter::L2ReadSectors] + counters[Counter::L2WriteSectors],
            dram_sectors: counters[Counter::DramReadSectors] + counters[Counter::DramWriteSectors],
            resident_warps: (self.placed - self.ended) * u64::from(self.footprint.warps),
        });
    }

    pub fn result(&mut self, loaded: &Loaded, tally: Tally, end: Cycle, complete: bool) -> KernelResult {
        let Tally { mut counters, instructions: rows, memory, .. } = tally;
        self.sample(end, &counters);
        let code = &loaded.kernel.code;
        let mut executed: Vec<usize> = (0..rows.len()).filter(|&index| rows[index].stalls.total() > 0).collect();
        // Functions that a trace does not tell apart can share a PC, and their order must not depend on the format.
        executed.sort_by_key(|&index| {
            let (instruction, stalls) = (&code.instructions[index], &rows[index].stalls);
            (instruction.function, instruction.pc, &instruction.opcode, stalls[Stall::Selected], stalls[Stall::Wait])
        });
        let numbered = |index: usize| InstructionResult { index: index as u32, ..rows[index].clone() };
        let instructions: Vec<InstructionResult> = executed.into_iter().map(numbered).collect();
        let mut stalls = Stalls::default();
        instructions.iter().for_each(|row| stalls += &row.stalls);

        let cycles = end.since(self.start);
        let active = || {
            self.sms
                .iter()
                .map(|residency| residency.cycles + if residency.blocks > 0 { end.since(residency.since) } else { 0 })
        };
        counters[Counter::ElapsedCycles] = cycles;
        counters[Counter::MaxActiveCycles] = active().max().unwrap_or(0);
        counters[Counter::ActiveCycles] = active().sum();
        counters[Counter::Blocks] = self.placed;
        instructions.iter().for_each(|row| loaded.program.work[row.index as usize].count(row, &mut counters));
        if !complete {
            // Warps are counted as they leave, and some have not.
            counters[Counter::WarpCycles] = stalls.total();
        }
        let mut before = Interval::default();
        let activity = self.samples.iter().map(|&totals| {
            let earlier = std::mem::replace(&mut before, totals);
            Interval {
                cycles: totals.cycles - earlier.cycles,
                warp_instructions: totals.warp_instructions - earlier.warp_instructions,
                l2_sectors: totals.l2_sectors - earlier.l2_sectors,
                dram_sectors: totals.dram_sectors - earlier.dram_sectors,
                ..totals
            }
        });
        KernelResult {
            launch: loaded.kernel.launch.clone(),
            code: code.clone(),
            complete,
            partial: !complete || loaded.kernel.is_partial() || self.is_cut_short(loaded),
            caveats: loaded.kernel.launch.caveats().map(String::from).collect(),
            start_cycle: self.start.0,
            elapsed_start_cycle: self.start.0,
            cycles,
            cycle_bounds: None,
            launch_cycles: self.first_block.unwrap_or(end).min(end).since(self.start),
            occupancy: self.occupancy,
            counters,
            stalls,
            mechanism_counts: Vec::new(),
            instructions,
            memory,
            activity: activity.collect(),
            blocks: std::mem::take(&mut self.spans),
        }
    }
}
