//! What the store keeps of a launch, and of a whole replay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::report::analysis::Analysis;
use crate::report::{KernelSummary, Totals};

/// Launches that are summed keep this many different caveats.
const MOST_CAVEATS: usize = 30;

/// A replay without its single launches.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Overview {
    pub totals: Totals,
    /// The launches of each function, in the order of their first.
    pub functions: Vec<Launches>,
}

/// One launch, or the sum of several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launches {
    pub count: u64,
    /// In a sum, the number, the name and the shape are those of the first launch.
    pub summary: KernelSummary,
    /// If the cycles are an estimate: the sums of the ends of the launches' 95% intervals.
    pub cycle_bounds: Option<[u64; 2]>,
    cycles_by_limiter: BTreeMap<String, u64>,
}

impl Launches {
    pub(super) fn of(kernel: &Analysis) -> Self {
        let result = kernel.result;
        Self {
            count: 1,
            summary: KernelSummary::of(result, kernel.amounts.clone()),
            cycle_bounds: result.cycle_bounds,
            cycles_by_limiter: [(kernel.limiter().name.to_owned(), result.cycles)].into(),
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        let bounds = |of: &Self| of.cycle_bounds.unwrap_or([of.summary.cycles; 2]);
        if self.cycle_bounds.or(other.cycle_bounds).is_some() {
            self.cycle_bounds = Some([0, 1].map(|end| bounds(self)[end] + bounds(other)[end]));
        }
        self.count += other.count;
        self.summary.cycles += other.summary.cycles;
        self.summary.add_child(&other.summary);
        self.summary.caveats.truncate(MOST_CAVEATS);
        for (limiter, cycles) in &other.cycles_by_limiter {
            *self.cycles_by_limiter.entry(limiter.clone()).or_default() += cycles;
        }
    }

    /// The limiter whose launches take the most cycles. It is empty if there are no launches.
    pub(crate) fn limiter(&self) -> &str {
        self.cycles_by_limiter.iter().max_by_key(|&(_, cycles)| cycles).map_or("", |(name, _)| name)
    }
}
