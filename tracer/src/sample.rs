//! The rules that `trace --sample` and `replay --sample` share, and what a sampled capture records.

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_parser::{Code, Command, Launch, StreamId};
use warpline_sim_core::polling_instructions;

/// The most stretches that are timed between the start and the end of a grid.
const MOST_STRETCHES: u64 = 12;
/// The fewest. With three, a grid whose blocks differ can be estimated 15% wrong.
const FEWEST_STRETCHES: u64 = 8;
/// The first wave, and the last two, of which one may be partly filled.
const WAVES_AT_THE_ENDS: u64 = 3;
/// A stretch is far better timed if a second wave follows it. A grid affords that if its sample stays this many times
/// smaller than itself.
const GAIN_WITH_SECOND_WAVES: u64 = 20;
/// A capture cannot know what is to come, so it keeps more than a replay will time: the first launches of each kind,
/// one in this many of the later ones, and as large a part of their waves.
const ONE_IN: u64 = 16;
const FIRST_LAUNCHES: u64 = 3;

/// The blocks to time of a grid whose waves have `wave` blocks: the first wave, evenly spaced stretches, and the last
/// waves. They are about `share` of the grid, or else the fewest that will do. A small grid has no such sample.
pub fn choose_waves(blocks: u64, wave: u64, share: f64) -> Option<Vec<Range<u64>>> {
    let waves = blocks.div_ceil(wave.max(1));
    let wanted = ((waves as f64 * share) as u64).saturating_sub(WAVES_AT_THE_ENDS).max(FEWEST_STRETCHES);
    (waves >= 2 * (wanted + WAVES_AT_THE_ENDS)).then(|| {
        let (stretches, between) = (wanted.min(MOST_STRETCHES), waves - WAVES_AT_THE_ENDS);
        let affords_second_waves = waves >= GAIN_WITH_SECOND_WAVES * (2 * FEWEST_STRETCHES + WAVES_AT_THE_ENDS);
        let (stretches, length) = match wanted / stretches {
            1 if affords_second_waves => ((wanted / 2).max(FEWEST_STRETCHES), 2),
            length => (stretches, length),
        };
        let middles = (0..stretches).map(|n| 1 + (2 * n + 1) * between / (2 * stretches));
        let inner = middles.map(|middle| middle - length / 2).map(|first| first * wave..(first + length) * wave);
        std::iter::once(0..wave).chain(inner).chain(std::iter::once((waves - 2) * wave..blocks)).collect()
    })
}

/// Whether some waves of a launch can be timed without the others. Its blocks must not wait for each other.
pub fn has_independent_waves(launch: &Launch, code: &Code) -> bool {
    launch.blocks_per_cluster() == 1 && polling_instructions(code).is_empty()
}

/// The blocks from which the memory of a launch is estimated. The last one may have little to do.
pub fn probes(blocks: u64) -> Vec<u64> {
    (0..blocks.min(1)).chain(blocks.saturating_sub(2).max(1)..blocks).collect()
}

/// A number that looks random, and is the same in every run. A fixed stride could fall in step with the program.
pub fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// Tells whether the work since the host last waited for all of it is in several streams, and so may overlap.
#[derive(Default)]
pub struct Overlap {
    streams: Vec<StreamId>,
}

impl Overlap {
    /// Takes the next command, and says whether the device is idle after it.
    pub fn add(&mut self, command: &Command) -> bool {
        match *command {
            Command::Launch(ref kernel) => self.add_launch(&kernel.launch),
            Command::Copy { stream, .. } | Command::Memset { stream, .. } => self.add_work(stream),
            Command::SynchronizeStream(stream) => self.streams.retain(|&busy| busy != stream),
            Command::SynchronizeDevice => self.streams.clear(),
            _ => {}
        }
        self.streams.is_empty()
    }

    fn add_launch(&mut self, launch: &Launch) {
        // A child's time is within its parent's.
        if launch.parent.is_none() {
            self.add_work(launch.stream);
        }
    }

    fn add_work(&mut self, stream: StreamId) {
        if !self.streams.contains(&stream) {
            self.streams.push(stream);
        }
    }

    /// Whether several streams have work now.
    pub fn is_possible(&self) -> bool {
        self.streams.len() > 1
    }
}

/// Chooses, launch by launch, the blocks that a sampled capture records.
#[derive(Default)]
pub(crate) struct Sampler {
    pub(crate) overlap: Overlap,
    /// How many launches there have been, by function, block size, shared memory and the rough size of the grid.
    launches: FxHashMap<(String, u64, u32, u32), u64>,
}

impl Sampler {
    /// The blocks to record, in order, unless all are needed. The GPU holds `wave` of them at once.
    pub(crate) fn blocks(&mut self, launch: &Launch, code: &Code, wave: u64) -> Option<Vec<Range<u64>>> {
        self.overlap.add_launch(launch);
        let blocks = launch.grid.volume();
        let kind = (code.name.clone(), launch.block.volume(), launch.shared_bytes, blocks.max(1).ilog2());
        let number = *self.launches.entry(kind).and_modify(|count| *count += 1).or_default();
        if self.overlap.is_possible() || launch.parent.is_some() || launch.is_programmatic {
            None
        } else if number < FIRST_LAUNCHES || scatter(number).is_multiple_of(ONE_IN) {
            // A grid of few waves is kept whole, so that a replay that can afford it gets it exact.
            choose_waves(blocks, wave, 1.0 / ONE_IN as f64)
                .filter(|_| blocks / wave.max(1) >= 2 * ONE_IN && has_independent_waves(launch, code))
        } else {
            let probes = probes(blocks);
            (blocks > probes.len() as u64).then(|| probes.into_iter().map(|block| block..block + 1).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretches_are_whole_waves_in_order_with_gaps_between_them() {
        let chosen = choose_waves(1625, 10, 0.0).unwrap();
        assert_eq!((&chosen[..3], &chosen[8..]), (&[0..10, 110..120, 310..320][..], &[1510..1520, 1610..1625][..]));
        assert_eq!(choose_waves(210, 10, 0.0), None);
        for (waves, share) in (12..400).flat_map(|waves| [0.0, 0.03, 0.2, 0.5].map(|share| (waves, share))) {
            let chosen = choose_waves(waves * 7 - 3, 7, share).unwrap_or_default();
            assert!(chosen.windows(2).all(|pair| pair[0].end <= pair[1].start), "{waves} {share}");
            assert!(chosen.iter().all(|stretch| stretch.start % 7 == 0 && !stretch.is_empty()));
        }
    }

    #[test]
    fn the_stretches_of_a_huge_grid_have_two_waves() {
        let lengths = |waves| choose_waves(waves, 1, 0.02).unwrap().into_iter().map(|waves| waves.end - waves.start);
        assert!(lengths(379).eq([1, 1, 1, 1, 1, 1, 1, 1, 1, 2]));
        assert!(lengths(380).eq([1, 2, 2, 2, 2, 2, 2, 2, 2, 2]));
        assert!(lengths(1200).eq([1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]));
    }

    #[test]
    fn the_probes_are_the_first_block_and_the_last_two() {
        assert_eq!([0, 1, 2, 9].map(probes), [vec![], vec![0], vec![0, 1], vec![0, 7, 8]]);
    }
}
