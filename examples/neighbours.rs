//! A block scheduler that keeps neighbouring blocks on one SM, where they find each other's data in L1 (after Lee and
//! others, "Improving GPGPU Resource Utilization Through Alternative Thread Block Scheduling", HPCA 2014).
//!
//! `cargo run --release --example neighbours -- run.wtrace --set launch.scheduler=neighbours`

use std::collections::HashMap;
use std::ops::Range;
use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{BlockChoice, BlockPolicy, Count, Offer};

struct Neighbours {
    group: u64,
    /// By launch and SM, the rest of the group that the SM is working through.
    promised: HashMap<(u64, usize), Range<u64>>,
    /// By launch, the first block that is in no group yet.
    ungrouped: HashMap<u64, u64>,
    kept_together: Count,
}

impl BlockPolicy for Neighbours {
    fn place(&mut self, offer: &Offer<'_>) -> BlockChoice {
        let (kernel, sm) = (offer.kernel(), offer.sm);
        if !kernel.fits(sm) {
            return BlockChoice::Pass;
        }
        let promised = self.promised.entry((kernel.launch.id, sm)).or_default();
        if promised.is_empty() {
            // Groups are smaller in a small grid, so that every SM gets one.
            let size = self.group.min(kernel.blocks().div_ceil(offer.sms() as u64));
            let first = self.ungrouped.entry(kernel.launch.id).or_default();
            *promised = *first..kernel.blocks().min(*first + size);
            *first = promised.end;
        } else {
            self.kept_together.add(1);
        }
        promised.next().map_or(BlockChoice::Pass, |block| kernel.place(block, sm))
    }

    fn ignores_stalls(&self) -> bool {
        true
    }
}

/// The mechanism, for `launch.scheduler=neighbours`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("neighbours")
        .whole("group", 2, 1..=1024, "How many consecutive blocks go to one SM.")
        .counter("kept_together", "Blocks that went to the SM of the block before them.")
        .blocks(|setup| Neighbours {
            group: setup.whole("neighbours.group"),
            promised: HashMap::new(),
            ungrouped: HashMap::new(),
            kept_together: setup.counter("neighbours.kept_together"),
        })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
