//! Timing a large grid by some of its waves.
//!
//! The chosen stretches of blocks run one after another as a single launch, so the GPU is as busy as in the whole one.
//! Before each, L2 gets what the blocks that are left out would have put there.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpline_parser::{
    Batch, Block, Blocks, Kernel, Result, Touched, WarpReader, estimate_touched_between, scan_touched,
};
use warpline_sim_core::{Counter, KernelResult};

use super::statistics::{Point, Uncertain, mean, slope, variance};
use super::survey::Facts;
use super::warmth::interleave;

/// How much stretches are taken to differ before any has been timed.
const PRIOR_DEVIATION: f64 = 0.02;

/// The relative error that all stretches may share, since L2 and the warps' phases are not quite those of the whole grid.
const COMMON_DEVIATION: f64 = 0.02;
/// The same for stretches of one wave, which never runs without distant blocks beside it.
const COMMON_DEVIATION_OF_SINGLE_WAVES: f64 = 0.04;

/// Blocks are alike if their instructions differ from the grid's mean by no more than this part.
const TOLERATED_DIFFERENCE: f64 = 0.05;

/// How many waves before a stretch are read for their addresses. Reading them takes a fraction of timing one.
const WAVES_READ: u64 = 6;

/// Some blocks of a launch, which the model takes for all that the trace has.
pub(super) struct Waves {
    all: Arc<dyn Blocks>,
    stretches: Vec<Stretch>,
    wave: u64,
    /// An estimate, for the progress bar.
    warp_instructions: u64,
}

struct Stretch {
    /// The numbers of its blocks among the recorded ones.
    recorded: Range<u64>,
    /// The number of its first block among the chosen ones.
    first: u64,
    skipped_before: Vec<Touched>,
    /// Those that the model has read so far.
    warp_instructions: Arc<AtomicU64>,
}

impl Stretch {
    fn blocks(&self) -> u64 {
        self.recorded.end - self.recorded.start
    }
}

impl Waves {
    /// About `share` of a kernel's waves, or those that a sampled capture kept. `None` if it is to be timed whole.
    pub(super) fn choose(kernel: &Kernel, facts: &Facts, share: f64, l2_bytes: u64) -> Result<Option<Self>> {
        let chosen = match kernel.launch.sampled_from {
            Some(_) => facts.can_be_timed.then(|| recorded_stretches(&*kernel.blocks)).transpose()?,
            None => facts.stretches(share).map(|chosen| pair_if_alike(chosen, kernel, facts)).transpose()?,
        };
        let Some(chosen) = chosen else { return Ok(None) };
        let (mut stretches, mut first) = (Vec::<Stretch>::new(), 0);
        for recorded in chosen {
            // A guess may be wrong, so once it has filled L2, it leaves half to the blocks that are still running.
            let room = if facts.is_sampled && stretches.len() > 1 { l2_bytes / 2 } else { l2_bytes };
            let gap = |last: &Stretch| end_of_gap(kernel, last.recorded.end - 1..recorded.start, facts.wave, room);
            let skipped_before = stretches.last().map(gap).transpose()?.unwrap_or_default();
            stretches.push(Stretch { recorded, first, skipped_before, warp_instructions: Arc::default() });
            first += stretches[stretches.len() - 1].blocks();
        }
        let warp_instructions = (facts.warp_instructions as f64 * first as f64 / facts.blocks as f64) as u64;
        Ok(Some(Self { all: Arc::clone(&kernel.blocks), stretches, wave: facts.wave, warp_instructions }))
    }

    /// The cycles of the whole grid, from the result of these blocks.
    pub(super) fn estimate(&self, facts: &Facts, timed: &mut KernelResult) -> Uncertain {
        timed.blocks.sort_by_key(|span| span.block);
        // Blocks start as earlier ones end. So a stretch delays the wave after it by as much as it costs.
        let start_of_wave = |first: u64| {
            let wave = timed.blocks.iter().skip(first as usize).take(self.wave as usize);
            wave.clone().map(|span| span.start_cycle as f64).sum::<f64>() / wave.len().max(1) as f64
        };
        let mean_block = |stretch: &Stretch| {
            // Its last wave is still running when L2 is given the data of the next stretch, so it counts only if it
            // is the only one.
            let measured = stretch.blocks().saturating_sub(self.wave).max(self.wave).min(stretch.blocks());
            Point {
                instructions: stretch.warp_instructions.load(Ordering::Relaxed) as f64 / stretch.blocks() as f64,
                cycles: (start_of_wave(stretch.first + measured) - start_of_wave(stretch.first)) / measured as f64,
            }
        };
        let inner = self.stretches.get(1..self.stretches.len() - 1).unwrap_or_default();
        let points: Vec<_> = inner.iter().map(mean_block).collect();
        let (typical, slope) = (mean(&points), slope(&points));

        let blocks = (facts.blocks - self.count()) as f64;
        let instructions = facts.warp_instructions.saturating_sub(timed.counters[Counter::WarpInstructions]) as f64;
        let for_extra_instructions = slope * (instructions - blocks * typical.instructions);
        let variance_of_mean = variance(&points, slope, PRIOR_DEVIATION) / points.len().max(1) as f64;
        let left_out = (blocks * typical.cycles + for_extra_instructions).max(0.0);
        let are_single_waves = inner.iter().all(|stretch| stretch.blocks() <= self.wave);
        let common_deviation = if are_single_waves { COMMON_DEVIATION_OF_SINGLE_WAVES } else { COMMON_DEVIATION };
        let doubts = [common_deviation * left_out, for_extra_instructions / 4.0];
        Uncertain {
            cycles: timed.cycles as f64 + left_out,
            variance: blocks.powi(2) * variance_of_mean + doubts.iter().map(|doubt| doubt * doubt).sum::<f64>(),
        }
    }

    fn stretch_of(&self, n: u64) -> &Stretch {
        &self.stretches[self.stretches.partition_point(|stretch| stretch.first <= n) - 1]
    }
}

/// Joins single waves into half as many stretches of two, if the grid's blocks are alike. Few places are then enough,
/// and a wave that runs only beside distant ones can spread its accesses over L2 quite differently.
fn pair_if_alike(chosen: Vec<Range<u64>>, kernel: &Kernel, facts: &Facts) -> Result<Vec<Range<u64>>> {
    let [first, inner @ .., last] = &chosen[..] else { return Ok(chosen) };
    let mean = facts.warp_instructions as f64 / facts.blocks as f64;
    for stretch in inner {
        if stretch.end - stretch.start > facts.wave
            || (warp_instructions_of(kernel, stretch.start)? as f64 - mean).abs() > TOLERATED_DIFFERENCE * mean
        {
            return Ok(chosen);
        }
    }
    let join = |pair: &[Range<u64>]| {
        let start = pair[0].start.midpoint(pair[pair.len() - 1].start) / facts.wave * facts.wave;
        start..start + pair.len() as u64 * facts.wave
    };
    Ok([first.clone()].into_iter().chain(inner.chunks(2).map(join)).chain([last.clone()]).collect())
}

fn warp_instructions_of(kernel: &Kernel, block: u64) -> Result<u64> {
    let (mut batch, mut count) = (Batch::default(), 0);
    for mut warp in kernel.blocks.open(block)?.warps {
        while warp.read_more(&mut batch)? {
            count += batch.warp_instructions();
        }
    }
    Ok(count)
}

/// The last `bytes` that the blocks between two recorded ones use. The latest of those blocks are read, if the trace has
/// them, and what the earlier ones use is guessed.
fn end_of_gap(kernel: &Kernel, Range { start, end }: Range<u64>, wave: u64, bytes: u64) -> Result<Vec<Touched>> {
    let first_of = |waves: u64| end.saturating_sub(waves * wave).max(start + 1);
    let size = |ranges: &[Touched]| ranges.iter().map(|range| range.bytes).sum::<u64>();
    // If one wave takes half of L2, little is left of older ones, and the blocks that are running would lose their data.
    if size(&scan_touched(kernel, first_of(1)..end, wave, bytes)?) >= bytes / 2 {
        return Ok(Vec::new());
    }
    let first_read = first_of(WAVES_READ);
    let latest = scan_touched(kernel, first_read..end, wave, bytes)?;
    let room = bytes.saturating_sub(size(&latest));
    let earlier = if room > 0 { guess(kernel, start..first_read, wave, room)? } else { Vec::new() };
    Ok([earlier, latest].concat())
}

/// The same from a few blocks. The guess is the better the fewer blocks it spans, so it looks back no further than it must.
fn guess(kernel: &Kernel, Range { start, end }: Range<u64>, wave: u64, bytes: u64) -> Result<Vec<Touched>> {
    let mut distance = 2 * wave;
    loop {
        let before = end.saturating_sub(distance).max(start);
        let arrays = estimate_touched_between(kernel, before, end)?;
        let share = bytes as f64 / arrays.iter().map(|array| array.bytes as f64).sum::<f64>();
        if before == start || share <= 1.0 {
            return Ok(interleave(&arrays, share, bytes));
        }
        distance = distance.saturating_mul(2);
    }
}

/// The runs of consecutive blocks among those recorded.
fn recorded_stretches(blocks: &dyn Blocks) -> Result<Vec<Range<u64>>> {
    let (mut stretches, mut expected) = (Vec::<Range<u64>>::new(), 0);
    for n in 0..blocks.count() {
        let index = blocks.index(n)?;
        match stretches.last_mut().filter(|_| index == expected) {
            Some(stretch) => stretch.end += 1,
            None => stretches.push(n..n + 1),
        }
        expected = index + 1;
    }
    Ok(stretches)
}

impl Blocks for Waves {
    fn count(&self) -> u64 {
        self.stretches.last().map_or(0, |last| last.first + last.blocks())
    }

    fn warp_instructions(&self) -> u64 {
        self.warp_instructions
    }

    fn open(&self, n: u64) -> Result<Block> {
        let stretch = self.stretch_of(n);
        let Block { index, warps } = self.all.open(stretch.recorded.start + (n - stretch.first))?;
        let counted = |warp| Box::new(Counted(warp, Arc::clone(&stretch.warp_instructions))) as Box<dyn WarpReader>;
        Ok(Block { index, warps: warps.into_iter().map(counted).collect() })
    }

    fn skipped_before(&self, n: u64) -> &[Touched] {
        let stretch = self.stretch_of(n);
        if n == stretch.first { &stretch.skipped_before } else { &[] }
    }
}

/// A warp that adds its instructions to those of its stretch.
struct Counted(Box<dyn WarpReader>, Arc<AtomicU64>);

impl WarpReader for Counted {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.0.read(batch)?;
        self.1.fetch_add(batch.warp_instructions(), Ordering::Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use warpline_parser::{Command, Trace};

    use super::*;

    /// The first launch of the sample, which has 528 blocks that do the same work.
    fn transpose() -> Kernel {
        let trace = Trace::open(concat!(env!("CARGO_MANIFEST_DIR"), "/trace-samples/traces/transpose.wtrace")).unwrap();
        trace.flatten().find_map(|command| if let Command::Launch(it) = command { Some(it) } else { None }).unwrap()
    }

    #[test]
    fn single_waves_are_paired_only_if_their_blocks_do_as_much_as_the_mean_one() {
        let (kernel, singles) = (transpose(), [0..10, 100..110, 200..210, 300..310, 510..528]);
        let chosen = |times: u64| {
            let warp_instructions = times * kernel.blocks.warp_instructions();
            let facts = Facts { blocks: 528, wave: 10, warp_instructions, ..Facts::default() };
            pair_if_alike(singles.to_vec(), &kernel, &facts).unwrap()
        };
        assert_eq!(chosen(1), [0..10, 150..170, 300..310, 510..528]);
        assert_eq!(chosen(2), singles);
    }

    #[test]
    fn a_gap_ends_with_what_its_last_waves_use_unless_one_of_them_takes_half_of_l2() {
        let (kernel, wave) = (transpose(), 10);
        let size = |ranges: &[Touched]| ranges.iter().map(|range| range.bytes).sum::<u64>();
        // Each block reads a tile of 4 KiB, and writes one.
        let latest = scan_touched(&kernel, 440..500, wave, 1 << 20).unwrap();
        assert_eq!(size(&latest), 60 * (8 << 10));
        let all = end_of_gap(&kernel, 0..500, wave, 1 << 20).unwrap();
        assert!(all.ends_with(&latest) && size(&all) > 900 << 10);
        assert_eq!(end_of_gap(&kernel, 0..500, wave, 160 << 10).unwrap(), []);
    }
}
