//! The time in which at least one of some kernels runs. Unlike the sum of their cycles, it counts an overlap once.

use std::collections::BTreeMap;

use warpline_sim_core::KernelResult;

/// Kernels come in launch order, which is nearly that of time. So only this many of the latest stretches are kept.
const STRETCHES_KEPT: usize = 4096;

#[derive(Default)]
pub(super) struct Coverage {
    /// The end of each stretch by its start. No two touch.
    stretches: BTreeMap<u64, u64>,
    cycles: u64,
}

impl Coverage {
    pub(super) fn add(&mut self, kernel: &KernelResult) {
        self.cover(kernel.start_cycle, kernel.start_cycle + kernel.cycles);
    }

    fn cover(&mut self, mut start: u64, mut end: u64) {
        while let Some((&from, &to)) = self.stretches.range(..=end).next_back().filter(|&(_, &to)| to >= start) {
            self.stretches.remove(&from);
            self.cycles -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.stretches.insert(start, end);
        self.cycles += end - start;
        if self.stretches.len() > STRETCHES_KEPT {
            self.stretches.pop_first();
        }
    }

    pub(super) fn cycles(&self) -> u64 {
        self.cycles
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlap_counts_once_in_any_order() {
        let mut coverage = Coverage::default();
        [(50, 60), (0, 10), (20, 30), (5, 25), (22, 23)]
            .into_iter()
            .for_each(|(start, end)| coverage.cover(start, end));
        assert_eq!(coverage.cycles(), 40);
    }
}
