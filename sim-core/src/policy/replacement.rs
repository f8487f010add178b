//! Cache replacement policies.

use std::hint::select_unpredictable;

use super::Named;

/// Chooses the line that a cache evicts.
///
/// The cache keeps one word for the policy beside each line, zero at first. `set` is those words for one set.
pub trait ReplacementPolicy: Send {
    /// A line was placed in `way`.
    fn insert(&mut self, set: &mut [u64], way: usize);

    /// The line in `way` was used again.
    fn touch(&mut self, set: &mut [u64], way: usize);

    /// The way to evict from a full set. Where hints give its lines different eviction priorities, `set` has only the
    /// words of those that go first.
    fn victim(&mut self, set: &mut [u64]) -> usize;
}

pub(super) const BUILT_IN: &[Named<dyn ReplacementPolicy>] = &[
    ("lru", || Box::new(Oldest { clock: 0, use_renews: true })),
    ("fifo", || Box::new(Oldest { clock: 0, use_renews: false })),
];

/// Evicts the line with the oldest stamp.
struct Oldest {
    clock: u64,
    use_renews: bool,
}

impl ReplacementPolicy for Oldest {
    fn insert(&mut self, set: &mut [u64], way: usize) {
        self.clock += 1;
        set[way] = self.clock;
    }

    fn touch(&mut self, set: &mut [u64], way: usize) {
        if self.use_renews {
            self.insert(set, way);
        }
    }

    fn victim(&mut self, set: &mut [u64]) -> usize {
        let older = |(way, least), (other, &stamp)| select_unpredictable(stamp < least, (other, stamp), (way, least));
        set.iter().enumerate().fold((0, u64::MAX), older).0
    }
}
