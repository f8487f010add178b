//! A first pass over the launches. Of their blocks it reads only one wave for each function that has a large grid.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use warpline_parser::{Command, Kernel, Result, Touched, Trace, scan_touched};
use warpline_sim_core::{BlockNeeds, Gpu, named_barriers};
use warpline_tracer::sample::{Overlap, choose_waves, has_independent_waves, probes};

use super::warmth::{L2, LINE_BYTES};

/// Waves depend on each other if they leave one line in this many partly written.
const LINES_PER_PARTIAL: u64 = 8;

/// What is known of a launch before anything is timed.
#[cfg_attr(test, derive(Default))]
pub(super) struct Facts {
    /// Launches of one function with the same block and shared memory have the same number here.
    pub function: usize,
    pub blocks: u64,
    pub warp_instructions: u64,
    /// How many of its blocks the GPU holds at once.
    pub wave: u64,
    pub has_independent_waves: bool,
    /// Whether the capture kept only some of its blocks.
    pub is_sampled: bool,
    /// Whether it should run whole, since its waves write parts of the same lines, but the capture left some out.
    pub lacks_needed_waves: bool,
    /// Whether the trace has enough of its blocks to time it.
    pub can_be_timed: bool,
    /// Whether it is unlike any other, or its time depends on other work. No sample can then stand for it.
    pub is_entangled: bool,
}

impl Facts {
    /// The stretches of blocks that stand for the launch if about `share` of it is timed, unless it must run whole.
    pub(super) fn stretches(&self, share: f64) -> Option<Vec<Range<u64>>> {
        choose_waves(self.blocks, self.wave, share).filter(|_| self.has_independent_waves)
    }
}

/// With `one_at_a_time`, launches in different streams do not overlap.
pub(super) fn survey(trace: Trace, gpu: &Gpu, one_at_a_time: bool) -> Result<Vec<Facts>> {
    let (mut launches, mut functions) = (Vec::<Facts>::new(), HashMap::new());
    // The launches from this one on may still run, and have not been found to overlap.
    let (mut overlap, mut first_pending) = (Overlap::default(), 0);
    let mut completes_lines = HashMap::new();
    for command in trace {
        let command = command?;
        if let Command::Launch(kernel @ Kernel { launch, code, blocks }) = &command {
            let next = functions.len();
            let key = (code.name.clone(), code.instructions.len(), launch.block, launch.cluster, launch.shared_bytes);
            let &mut (function, has_independent_waves, barriers) = functions
                .entry(key)
                .or_insert_with(|| (next, has_independent_waves(launch, code), named_barriers(code)));
            let overlaps_the_last = launch.parent.is_some() || launch.is_programmatic;
            launches.last_mut().into_iter().for_each(|last| last.is_entangled |= overlaps_the_last);
            let is_sampled = launch.sampled_from.is_some();
            let wave = gpu.resident_blocks(BlockNeeds::of(launch, barriers)).max(1);
            let mut shares_lines = false;
            if has_independent_waves
                && choose_waves(launch.grid.volume(), wave, 0.0).is_some()
                && blocks.count() >= wave
            {
                shares_lines = !match completes_lines.entry(function) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(a_wave_completes_its_lines(kernel, wave, L2::of(gpu).bytes)?),
                };
            }
            launches.push(Facts {
                function,
                blocks: launch.grid.volume(),
                warp_instructions: kernel.unsampled_warp_instructions(),
                wave,
                has_independent_waves: has_independent_waves && (is_sampled || !shares_lines),
                is_sampled,
                lacks_needed_waves: shares_lines && is_sampled && blocks.count() < launch.grid.volume(),
                can_be_timed: !is_sampled || blocks.count() > probes(launch.grid.volume()).len() as u64,
                is_entangled: overlaps_the_last || launch.access_window.is_some() || kernel.is_partial() && !is_sampled,
            });
        }
        let is_idle = overlap.add(&command);
        if overlap.is_possible() && !one_at_a_time {
            launches[first_pending..].iter_mut().for_each(|launch| launch.is_entangled = true);
        }
        if is_idle || overlap.is_possible() {
            first_pending = launches.len();
        }
    }
    Ok(launches)
}

/// Whether the wave in the middle of a grid writes most of its lines whole. If other waves write the rest, as in a transpose
/// with small tiles, the time depends on the order in which L2 writes them back, which no sample of waves reproduces.
fn a_wave_completes_its_lines(kernel: &Kernel, wave: u64, l2_bytes: u64) -> Result<bool> {
    // Of a sampled capture, only the first wave is sure to be in one piece.
    let first = if kernel.launch.sampled_from.is_some() { 0 } else { kernel.blocks.count() / wave / 2 * wave };
    let ranges = scan_touched(kernel, first..first + wave, wave, l2_bytes)?;
    let is_partial = |range: &&Touched| range.written && !(range.address | range.bytes).is_multiple_of(LINE_BYTES);
    let lines = ranges.iter().map(|range| range.bytes.div_ceil(LINE_BYTES)).sum::<u64>();
    Ok(ranges.iter().filter(is_partial).count() as u64 * LINES_PER_PARTIAL <= lines)
}
