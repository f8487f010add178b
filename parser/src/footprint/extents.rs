//! Guesses the memory that many blocks use from a few of them, which is far quicker than a scan of all.
//!
//! An instruction usually walks through an array as the block's index grows, or picks from anywhere in it. Either way,
//! the addresses that it uses in the first block and in the last one bound those of the blocks between.

use std::collections::BTreeMap;

use super::scan::Accesses;
use super::{LINE_BYTES, SECTOR_BYTES};
use crate::{Batch, Kernel, Result, Touched};

/// The blocks are taken to use all of an extent if their traffic is at least this share of its size.
const DENSE: f64 = 0.75;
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

    /// What is used by `scale` times as many blocks as the probes.
    fn touched(self, scale: f64) -> Touched {
        let Self { first, last, sectors, written, .. } = self;
        let (address, bytes) = (first * LINE_BYTES, (last - first + 1).saturating_mul(LINE_BYTES));
        let traffic = (sectors * SECTOR_BYTES) as f64 * scale;
        match traffic >= DENSE * bytes as f64 {
            true => Touched { address, bytes, written },
            // Which lines they use is unknown, but as many others push as much out of L2.
            false => Touched { address: address ^ ELSEWHERE, bytes: traffic as u64, written },
        }
    }
}

/// The arrays that all blocks of a kernel use, if the recorded blocks numbered `probes` lie at the two ends of its grid.
pub fn estimate_touched(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Touched>> {
    let scale = kernel.launch.grid.volume() as f64 / probes.len() as f64;
    Ok(arrays(kernel, probes)?.into_iter().map(|array| array.touched(scale)).collect())
}

/// The arrays that the blocks between two recorded ones use.
pub fn estimate_touched_between(kernel: &Kernel, before: u64, after: u64) -> Result<Vec<Touched>> {
    let blocks = kernel.blocks.index(after)? - kernel.blocks.index(before)? - 1;
    let without_after = |array: Extent| match array.last_start {
        // What the later block is the first to reach must not be in L2 yet.
        start if array.earlier_end < start && array.first < start => {
            Extent { last: array.last.min(start - 1), ..array }
        }
        _ => array,
    };
    Ok(arrays(kernel, &[before, after])?
        .into_iter()
        .map(|array| without_after(array).touched(blocks as f64 / 2.0))
        .collect())
}

fn arrays(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Extent>> {
    let mut extents = extents_by_instruction(kernel, probes)?;
    // The instructions of an unrolled loop share an array.
    extents.sort_by_key(|extent| (extent.written, extent.first));
    extents.dedup_by(|next, kept| {
        let overlaps = next.written == kept.written && next.first <= kept.last + 1;
        overlaps.then(|| kept.add(*next)).is_some()
    });
    Ok(extents)
}

fn extents_by_instruction(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Extent>> {
    let accesses = Accesses::of(&kernel.launch, &kernel.code);
    let (mut extents, mut batch) = (BTreeMap::new(), Batch::default());
    for &probe in probes {
        let (mut warps, is_last) = (kernel.blocks.open(probe)?.warps, probes.last() == Some(&probe));
        // The warps take turns, since the frames of a long block hold a piece of each.
        while !warps.is_empty() {
            for mut warp in std::mem::take(&mut warps) {
                if warp.read_more(&mut batch)? {
                    accesses.visit(&batch, |used| {
                        let sectors = used.sectors.count_ones().into();
                        let (line, written) = (used.line, used.writes);
                        let (earlier_end, last_start) = if is_last { (0, line) } else { (line, u64::MAX) };
                        let new = Extent { first: line, last: line, sectors, written, earlier_end, last_start };
                        extents.entry(used.instruction).and_modify(|old: &mut Extent| old.add(new)).or_insert(new);
                    });
                    warps.push(warp);
                }
            }
        }
    }
    Ok(extents.into_values().collect())
}
