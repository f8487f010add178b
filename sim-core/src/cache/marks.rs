//! A byte for each way of a cache, made from a hash of its line.
//!
//! A search compares eight marks in one step, and then reads only the tags whose mark fits. So a miss rarely reads any.

use crate::base::{Line, prefetch};

const MARKS_PER_WORD: usize = 8;
const LOWEST_BITS: u64 = u64::MAX / 0xff;
const HIGHEST_BITS: u64 = LOWEST_BITS << 7;

pub(super) struct Marks {
    /// The mark of an empty way is zero, and that of any other has its highest bit set.
    words: Vec<u64>,
    words_per_set: usize,
}

impl Marks {
    pub fn new(ways: usize) -> Self {
        Self { words: Vec::new(), words_per_set: ways.div_ceil(MARKS_PER_WORD) }
    }

    pub fn resize(&mut self, sets: usize) {
        self.words.resize(sets * self.words_per_set, 0);
    }

    pub fn clear(&mut self, set: usize) {
        self.words[set * self.words_per_set..][..self.words_per_set].fill(0);
    }

    #[inline]
    fn of_set(&self, set: usize) -> &[u64] {
        &self.words[set * self.words_per_set..][..self.words_per_set]
    }

    #[inline]
    pub fn prefetch(&self, set: usize) {
        prefetch(&self.words[set * self.words_per_set]);
    }

    /// The way of `set` that has `line`. `holds` gives the last word on each way whose mark fits.
    #[inline(always)]
    pub fn find(&self, set: usize, line: Line, holds: impl Fn(usize) -> bool) -> Option<usize> {
        let wanted = mark(line) * LOWEST_BITS;
        for (number, word) in self.of_set(set).iter().enumerate() {
            // Subtracting one from each byte sets the highest bit of those that were zero.
            let differences = word ^ wanted;
            let mut fitting = differences.wrapping_sub(LOWEST_BITS) & !differences & HIGHEST_BITS;
            while fitting != 0 {
                let way = number * MARKS_PER_WORD + fitting.trailing_zeros() as usize / 8;
                if holds(way) {
                    return Some(way);
                }
                fitting &= fitting - 1;
            }
        }
        None
    }

    /// How many ways of `set` are taken. They fill in order.
    #[inline]
    pub fn taken(&self, set: usize) -> usize {
        self.of_set(set).iter().map(|word| (!word & HIGHEST_BITS).trailing_zeros() as usize / 8).sum()
    }

    #[inline]
    pub fn put(&mut self, set: usize, way: usize, line: Line) {
        let (word, shift) =
            (&mut self.words[set * self.words_per_set + way / MARKS_PER_WORD], way % MARKS_PER_WORD * 8);
        *word = *word & !(0xff << shift) | mark(line) << shift;
    }
}

#[inline]
fn mark(line: Line) -> u64 {
    line.0.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 56 | 0x80
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_set_is_found_though_many_share_a_mark() {
        let mut marks = Marks::new(300);
        marks.resize(2);
        (0..299).for_each(|way| marks.put(1, way, Line(way as u64)));
        let find = |set, line| marks.find(set, Line(line as u64), |way| way == line);
        assert!((0..299).all(|line| find(1, line) == Some(line) && find(0, line).is_none()));
        assert_eq!((find(1, 299), marks.taken(0), marks.taken(1)), (None, 0, 299));
    }
}
