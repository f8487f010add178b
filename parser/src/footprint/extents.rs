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
}

impl Extent {
    fn add(&mut self, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.sectors += other.sectors;
    }
}

/// The arrays that `blocks` blocks of a kernel use, if the recorded blocks numbered `probes` lie at their two ends.
pub fn estimate_touched(kernel: &Kernel, probes: &[u64], blocks: u64) -> Result<Vec<Touched>> {
    let mut extents = extents_by_instruction(kernel, probes)?;
    // The instructions of an unrolled loop share an array.
    extents.sort_by_key(|extent| (extent.written, extent.first));
    extents.dedup_by(|next, kept| {
        let overlaps = next.written == kept.written && next.first <= kept.last + 1;
        overlaps.then(|| kept.add(*next)).is_some()
    });
    let touched = |Extent { first, last, sectors, written }| {
        let bytes = (last - first + 1).saturating_mul(LINE_BYTES);
        let traffic = (sectors * SECTOR_BYTES) as f64 * blocks as f64 / probes.len() as f64;
        match traffic >= DENSE * bytes as f64 {
            true => Touched { address: first * LINE_BYTES, bytes, written },
            // Which lines they use is unknown, but as many others push as much out of L2.
            false => Touched { address: (first * LINE_BYTES) ^ ELSEWHERE, bytes: traffic as u64, written },
        }
    };
    Ok(extents.into_iter().map(touched).collect())
}

fn extents_by_instruction(kernel: &Kernel, probes: &[u64]) -> Result<Vec<Extent>> {
    let accesses = Accesses::of(&kernel.launch, &kernel.code);
    let (mut extents, mut batch) = (BTreeMap::new(), Batch::default());
    for &probe in probes {
        let mut warps = kernel.blocks.open(probe)?.warps;
        // The warps take turns, since the frames of a long block hold a piece of each.
        while !warps.is_empty() {
            for mut warp in std::mem::take(&mut warps) {
                if warp.read_more(&mut batch)? {
                    accesses.visit(&batch, |used| {
                        let sectors = used.sectors.count_ones().into();
                        let new = Extent { first: used.line, last: used.line, sectors, written: used.writes };
                        extents.entry(used.instruction).and_modify(|old: &mut Extent| old.add(new)).or_insert(new);
                    });
                    warps.push(warp);
                }
            }
        }
    }
    Ok(extents.into_values().collect())
}
