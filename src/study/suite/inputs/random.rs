//! The random numbers of generated inputs.

use std::ops::RangeInclusive;

use sha2::{Digest, Sha256};

/// SplitMix64. A library's generator may change between releases, and inputs must not.
pub(super) struct Random(u64);

impl Random {
    pub(super) fn new(seed: u64, name: &str) -> Self {
        Self(Sha256::digest(name).iter().take(8).fold(0, |bits, &byte| bits << 8 | u64::from(byte)) ^ seed)
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(super) fn integer(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.bits() % (range.end() - range.start() + 1)
    }

    pub(super) fn real(&mut self, min: f64, max: f64) -> f64 {
        min + (max - min) * (self.bits() as f64 / u64::MAX as f64)
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.integer(0..=last as u64) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_splitmix64() {
        assert_eq!(Random(0).bits(), 0xe220_a839_7b1d_cdaf);
    }
}
