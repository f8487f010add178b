//! The deltas of an operand in a fixed number of places. The number of lanes is often random, so a loop over just the
//! deltas would end where the host does not expect it to. One over all places becomes a few vector instructions.

use crate::WARP_SIZE;

/// Room for the deltas of any operand.
pub type Places = [i64; WARP_SIZE];

/// The first so many places. The others may hold anything.
#[derive(Clone, Copy)]
pub struct Deltas<'a> {
    places: &'a Places,
    count: usize,
}

impl<'a> Deltas<'a> {
    #[inline(always)]
    pub fn new(places: &'a Places, count: usize) -> Self {
        Self { places, count: count % WARP_SIZE }
    }

    #[inline(always)]
    pub fn as_slice(self) -> &'a [i64] {
        &self.places[..self.count]
    }

    /// All bits for the places that count, and none for the others.
    #[inline(always)]
    fn kept(self) -> &'static Places {
        static HALF_SET: [Places; 2] = [[!0; WARP_SIZE], [0; WARP_SIZE]];
        HALF_SET.as_flattened()[WARP_SIZE - self.count..].first_chunk().expect("there are fewer deltas than places")
    }

    /// The bits that `value` has for any of the deltas, given its rank and the delta itself.
    #[inline(always)]
    pub fn union(self, value: impl Fn(usize, i64) -> i64) -> i64 {
        let (kept, mut bits) = (self.kept(), 0);
        for (rank, &delta) in self.places.iter().enumerate() {
            bits |= value(rank, delta) & kept[rank];
        }
        bits
    }

    /// Whether `other` starts with them.
    #[inline(always)]
    pub fn start(self, other: &Places) -> bool {
        self.union(|rank, delta| delta ^ other[rank]) == 0
    }

    /// Replaces the first places of `other`.
    #[inline(always)]
    pub fn copy_to(self, other: &mut Places) {
        let (kept, new) = (self.kept(), *self.places);
        for (rank, old) in other.iter_mut().enumerate() {
            *old ^= (*old ^ new[rank]) & kept[rank];
        }
    }

    /// The lower words of the deltas, and then zeros.
    #[inline(always)]
    pub fn narrowed(self) -> [i32; WARP_SIZE] {
        let (kept, mut words) = (self.kept(), [0; WARP_SIZE]);
        for (rank, word) in words.iter_mut().enumerate() {
            *word = (self.places[rank] & kept[rank]) as i32;
        }
        words
    }
}
