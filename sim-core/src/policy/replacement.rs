//! Cache replacement policies.

use super::{Named, maker};

/// Chooses the line that a cache evicts.
///
/// The cache keeps one word for the policy beside each line, zero at first. `set` is those words for one set.
#[expect(unused_variables)]
pub trait ReplacementPolicy: Send {
    /// Says what the cache is working on. The calls that follow, up to the next of these, are about this access.
    fn access(&mut self, access: &CacheAccess) {}

    /// Whether the access's line is to get a place in its set at all. If not, its data passes the cache by.
    fn admits(&mut self, set: &[u64]) -> bool {
        true
    }

    /// A line was placed in `way`, whose word is still that of the line before it.
    fn insert(&mut self, set: &mut [u64], way: usize);

    /// The line in `way` was used again.
    fn touch(&mut self, set: &mut [u64], way: usize);

    /// The way to evict from a full set. Where hints give its lines different eviction priorities, `set` has only the
    /// words of those that go first.
    fn victim(&mut self, set: &mut [u64]) -> usize;

    /// The victim has gone: the line at `address`, whose word was `word`.
    fn evicted(&mut self, address: u64, word: u64) {}

    /// The set, below `sets`, for the line at `address`, if it is not to be the `usual` one. It must always be the same.
    fn set_of(&self, address: u64, usual: usize, sets: usize) -> usize {
        usual
    }

    /// Whether it implements only `insert`, `touch` and `victim`. The rest is then not called, which is faster.
    fn sees_only_words(&self) -> bool {
        false
    }

    /// Whether it is the built-in `lru`, which a cache then runs without a call.
    #[doc(hidden)]
    fn is_plain_lru(&self) -> bool {
        false
    }
}

/// A look-up in a cache, or data that has come for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheAccess {
    /// The address of the line, a multiple of 128.
    pub line: u64,
    /// Its set.
    pub set: usize,
    /// How many sets the cache has now.
    pub sets: usize,
    /// Whether the set has the line, if perhaps not all of its sectors.
    pub is_present: bool,
    /// Whether it finishes an earlier access: with the sectors that a load missed, which is when its line is inserted,
    /// or with the result of an atomic.
    pub is_fill: bool,
    /// What the access does.
    pub kind: AccessKind,
    /// The instruction that made it. Copies, fetches of code and write-backs have none.
    pub origin: Option<Origin>,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AccessKind {
    /// It reads data.
    Load,
    /// It writes data.
    Store,
    /// An atomic or a reduction.
    Atomic,
    /// It asks for data ahead of its use.
    Prefetch,
    /// It reads code or constants.
    Fetch,
    /// A copy, a memset or a launch that is not replayed leaves the line in L2.
    Copy,
}

/// The instruction behind an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// Its place among all code: its offset in its kernel in the low 24 bits, and a number for the kernel above them.
    pub pc: u64,
    /// Its SM.
    pub sm: usize,
    /// The number of its warp in that SM.
    pub warp: usize,
}

pub(super) fn built_in() -> [Named<dyn ReplacementPolicy>; 2] {
    let oldest = |use_renews| maker::<dyn ReplacementPolicy>(move |_| Box::new(Oldest { use_renews, ..Oldest::LRU }));
    [("lru", oldest(true)), ("fifo", oldest(false))]
}

/// Enough for the most ways that a description allows.
const WAY_BITS: u32 = 12;

/// Evicts the line with the oldest stamp.
pub(crate) struct Oldest {
    clock: u64,
    use_renews: bool,
}

impl Oldest {
    pub const LRU: Self = Self { clock: 0, use_renews: true };
}

impl ReplacementPolicy for Oldest {
    #[inline(always)]
    fn insert(&mut self, set: &mut [u64], way: usize) {
        self.clock += 1;
        set[way] = self.clock;
    }

    #[inline(always)]
    fn touch(&mut self, set: &mut [u64], way: usize) {
        if self.use_renews {
            self.insert(set, way);
        }
    }

    #[inline(always)]
    fn victim(&mut self, set: &mut [u64]) -> usize {
        // As one number, a stamp and a way are compared without a branch, and four at a time.
        let key = |way: usize, stamp: u64| stamp << WAY_BITS | way as u64;
        let (fours, rest) = set.as_chunks::<4>();
        let mut least = u64::MAX;
        for (way, &[a, b, c, d]) in (0..).step_by(4).zip(fours) {
            least = least.min(key(way, a).min(key(way + 1, b)).min(key(way + 2, c).min(key(way + 3, d))));
        }
        for (way, &stamp) in (4 * fours.len()..).zip(rest) {
            least = least.min(key(way, stamp));
        }
        least as usize % (1 << WAY_BITS)
    }

    fn sees_only_words(&self) -> bool {
        true
    }

    fn is_plain_lru(&self) -> bool {
        self.use_renews
    }
}
