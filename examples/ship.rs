//! Signature-based hit prediction (Wu and others, MICRO 2011), with the PC as the signature.
//!
//! Each line has a predicted distance to its next use, and the most distant is evicted. A table learns which
//! instructions bring in lines that are never used again. Their lines start at the greatest distance.
//!
//! `cargo run --release --example ship -- run.wtrace --set l2.replacement=ship`

use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{CacheAccess, Count, ReplacementPolicy};

/// A line's word has its distance in the lowest two bits, then whether it has been reused, and then its signature.
const DISTANT: u64 = 0b11;
const REUSED: u64 = 0b100;
const SIGNATURE_SHIFT: u32 = 3;

const MAX_CONFIDENCE: u8 = 7;

struct Ship {
    /// For each signature, how sure it is that its lines will be reused.
    confidence: Vec<u8>,
    /// Of the access at hand.
    signature: usize,
    is_fill: bool,
    predicted_dead: Count,
}

impl ReplacementPolicy for Ship {
    fn access(&mut self, access: &CacheAccess) {
        let instruction = access.origin.map_or(0, |origin| origin.pc / 16 + 1);
        self.signature = (instruction ^ instruction >> 13) as usize % self.confidence.len();
        self.is_fill = access.is_fill;
    }

    fn insert(&mut self, set: &mut [u64], way: usize) {
        let is_dead = self.confidence[self.signature] == 0;
        self.predicted_dead.add(is_dead.into());
        set[way] = (self.signature as u64) << SIGNATURE_SHIFT | if is_dead { DISTANT } else { DISTANT - 1 };
    }

    fn touch(&mut self, set: &mut [u64], way: usize) {
        // Further sectors that arrive for a line are no reuse.
        if !self.is_fill {
            let confidence = &mut self.confidence[(set[way] >> SIGNATURE_SHIFT) as usize];
            *confidence = (*confidence + 1).min(MAX_CONFIDENCE);
            set[way] = set[way] & !DISTANT | REUSED;
        }
    }

    fn victim(&mut self, set: &mut [u64]) -> usize {
        // All lines age together until one is distant.
        let greatest = set.iter().map(|word| word & DISTANT).max().unwrap_or(0);
        set.iter_mut().for_each(|word| *word += DISTANT - greatest);
        set.iter().position(|word| word & DISTANT == DISTANT).unwrap_or(0)
    }

    fn evicted(&mut self, _: u64, word: u64) {
        if word & REUSED == 0 {
            let confidence = &mut self.confidence[(word >> SIGNATURE_SHIFT) as usize];
            *confidence = confidence.saturating_sub(1);
        }
    }
}

/// The mechanism, for `l1.replacement=ship` or `l2.replacement=ship`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("ship")
        .whole("signatures", 16384, 1..=1 << 20, "The size of the table in each cache.")
        .counter("predicted_dead", "Lines that were inserted at the greatest distance.")
        .replacement(|setup| Ship {
            confidence: vec![1; setup.whole("ship.signatures") as usize],
            signature: 0,
            is_fill: false,
            predicted_dead: setup.counter("ship.predicted_dead"),
        })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
