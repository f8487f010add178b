//! Guesses the memory that many blocks use from a few of them, which is far quicker than a scan of all.
//!
//! An instruction usually walks through an array as the block's index grows, or picks from anywhere in it. Either way,
//! the addresses that it uses in the first block and in the last one bound those of the blocks between.

use std::collections::BTreeMap;

use super::scan::{Accesses, LineUse};
use super::{LINE_BYTES, SECTOR_BYTES};
use crate::{Batch, Kernel, Result, Touched};

/// The blocks are taken to use all of an extent if their traffic is at least this share of its size.
const DENSE: f64 = 0.75;
/// The later rounds of a loop share one extent.
const MOST_ROUNDS: u32 = 16;
/// Accesses that end within this many lines of each other go through an array together, as those of a stencil do.
const NEAR_LINES: u64 = 8192;
/// Turns an address into one that no program uses.
const ELSEWHERE: u64 = 1 << 55;

/// The lines from `first` to `last`, of which the probes have used `sectors`, counting repeats.
#[derive(Clone, Copy)]
struct Extent {
    first: u64,
    last: u64,
    sectors: u64,
    written: bool,
    /// The highest line of the earlier probes, and the lowest of the last probe.
    earlier_end: u64,
    last_start: u64,
}

impl Extent {
    fn add(&mut self, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.earlier_end = self.earlier_end.max(other.earlier_end);
        self.last_start = self.last_start.min(other.last_start);
        self.sectors += other.sectors;
    }

    fn bytes(&self) -> u64 {
        (self.last - self.first + 1).saturating_mul(LINE_BYTES)
    }

    /// The bytes that are moved by `scale` times as many blocks as the probes.
    fn traffic(&self, scale: f64) -> f64 {
        (self.sectors * SECTOR_BYTES) as f64 * scale
    }

    fn is_dense(&self, scale: f64) -> bool {
        self.traffic(scale) >= DENSE * self.bytes() as f64
    }

    /// Without what the last probe is the first to reach.
    fn before_last_probe(self) -> Self {
        let ascends = self.first.max(self.earlier_end) < self.last_start;
        if ascends { Self { last: self.last.min(self.last_start - 1), ..self } } else { self }
    }

    fn touched(self, scale: f64) -> Touched {
        let (address, written) = (self.first * LINE_BYTES, self.written);
        match self.is_dense(scale) {
            true => Touched { address, bytes: self.bytes(), written },
            // Which lines they use is unknown, but as many others push as much out of L2.
            false => Touched { address: address ^ ELSEWHERE, bytes: self.traffic(scale) as u64, written },
        }
    }
}

/// The arrays that all blocks of a kernel use, if the recorded blocks numbered `probes` lie at the two ends of its grid.
pub fn estimate_touched(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Touched>> {
    let scale = kernel.launch.grid.volume() as f64 / probes.len() as f64;
    Ok(merge(extents(kernel, probes)?).into_iter().map(|array| array.touched(scale)).collect())
}

/// The arrays that the blocks between two recorded ones use.
pub fn estimate_touched_between(kernel: &Kernel, before: u64, after: u64) -> Result<Vec<Touched>> {
    let scale = (kernel.blocks.index(after)? - kernel.blocks.index(before)? - 1) as f64 / 2.0;
    // An access that goes through all of its extent has got as far as the later block. Accesses that share an array
    // have only got as far as the lowest of them.
    let (dense, sparse) = extents(kernel, &[before, after])?.into_iter().partition(|extent| extent.is_dense(scale));
    let mut reached: Vec<_> = [dense, merge(sparse)].into_iter().flatten().map(Extent::before_last_probe).collect();
    // What was used last lies at the end of each, so those that end apart stay apart.
    reached.sort_by_key(|extent| (extent.written, extent.last));
    reached.dedup_by(|next, kept| {
        let ends_near =
            next.written == kept.written && next.first <= kept.last + 1 && next.last <= kept.last + NEAR_LINES;
        ends_near.then(|| kept.add(*next)).is_some()
    });
    Ok(reached.into_iter().map(|array| array.touched(scale)).collect())
}

/// Joins the extents that overlap.
fn merge(mut extents: Vec<Extent>) -> Vec<Extent> {
    extents.sort_by_key(|extent| (extent.written, extent.first));
    extents.dedup_by(|next, kept| {
        let overlaps = next.written == kept.written && next.first <= kept.last + 1;
        overlaps.then(|| kept.add(*next)).is_some()
    });
    extents
}

/// An extent for each instruction, and for each of the first rounds of its loop.
fn extents(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Extent>> {
    let accesses = Accesses::of(&kernel.launch, &kernel.code);
    let (mut extents, mut batch) = (BTreeMap::new(), Batch::default());
    for &probe in probes {
        let is_last = probes.last() == Some(&probe);
        let mut warps: Vec<_> =
            kernel.blocks.open(probe)?.warps.into_iter().map(|warp| (warp, BTreeMap::new())).collect();
        // The warps take turns, since the frames of a long block hold a piece of each.
        while !warps.is_empty() {
            for (mut warp, mut rounds) in std::mem::take(&mut warps) {
                if !warp.read_more(&mut batch)? {
                    continue;
                }
                let mut last_access = None;
                accesses.visit(&batch, |LineUse { access, instruction, line, sectors, writes: written }| {
                    let round = rounds.entry(instruction).or_insert(0);
                    *round = MOST_ROUNDS.min(*round + u32::from(last_access.replace(access) != Some(access)));
                    let (earlier_end, last_start) = if is_last { (0, line) } else { (line, u64::MAX) };
                    let sectors = sectors.count_ones().into();
                    let new = Extent { first: line, last: line, sectors, written, earlier_end, last_start };
                    extents.entry((instruction, *round)).and_modify(|old: &mut Extent| old.add(new)).or_insert(new);
                });
                warps.push((warp, rounds));
            }
        }
    }
    Ok(extents.into_values().collect())
}
