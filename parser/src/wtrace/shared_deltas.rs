//! The irregular patterns of addresses that repeat within a frame. A tiled kernel has a few, which all its warps use
//! again and again, so the decoder keeps each once and lets the records refer to it.

use std::sync::Arc;

/// A frame with more patterns than this has no such few, and looking through them would only cost time.
const MAX_PATTERNS: usize = 64;

/// Where the deltas of a pattern lie among all that are shared.
#[derive(Clone, Copy, Debug)]
pub struct SharedPattern {
    pub start: u16,
    pub count: u8,
}

#[derive(Default)]
pub struct SharedDeltas {
    deltas: Vec<i64>,
    patterns: Vec<SharedPattern>,
}

impl SharedDeltas {
    pub fn is_full(&self) -> bool {
        self.patterns.len() >= MAX_PATTERNS
    }

    /// Finds or adds the pattern with these deltas. There must be room for it.
    pub fn share(&mut self, deltas: &[i64]) -> SharedPattern {
        let is_same = |known: &&SharedPattern| self.deltas[known.start.into()..][..known.count.into()] == *deltas;
        self.patterns.iter().find(is_same).copied().unwrap_or_else(|| {
            let pattern = SharedPattern { start: self.deltas.len() as u16, count: deltas.len() as u8 };
            self.deltas.extend_from_slice(deltas);
            self.patterns.push(pattern);
            pattern
        })
    }

    pub fn finish(self) -> Arc<[i64]> {
        self.deltas.into()
    }
}
