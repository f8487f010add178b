//! The warps that can run, earliest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::cpu::machine::Location;

/// A resident warp: the slot of its block, and its number in that block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WarpId {
    pub(super) slot: u32,
    pub(super) number: u32,
}

/// Who has the next turn.
#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    /// The warps that are parked at a word which has changed.
    Pollers(Location),
    Warp(WarpId),
}

impl Next {
    const IS_WARP: u64 = 1 << 63;

    /// A number that is quick to compare. At one time, pollers come first, and then warps in the order of their ids.
    fn to_bits(self) -> u64 {
        match self {
            Self::Pollers(Location(word)) => word,
            Self::Warp(WarpId { slot, number }) => Self::IS_WARP | u64::from(slot) << 32 | u64::from(number),
        }
    }

    fn from_bits(bits: u64) -> Self {
        match bits.checked_sub(Self::IS_WARP) {
            Some(id) => Self::Warp(WarpId { slot: (id >> 32) as u32, number: id as u32 }),
            None => Self::Pollers(Location(bits)),
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    /// The time of each turn, and below that its [`Next::to_bits`].
    turns: BinaryHeap<Reverse<u128>>,
    /// The latest time that any turn has had.
    latest: u64,
}

impl Queue {
    pub(super) fn push(&mut self, at: u64, turn: Next) {
        self.turns.push(Reverse(u128::from(at) << 64 | u128::from(turn.to_bits())));
        self.latest = self.latest.max(at);
    }

    pub(super) fn pop(&mut self) -> Option<(u64, Next)> {
        self.turns.pop().map(|Reverse(turn)| ((turn >> 64) as u64, Next::from_bits(turn as u64)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// The time of the next turn, or [`u64::MAX`] if there is none.
    #[inline]
    pub(super) fn next_time(&self) -> u64 {
        self.turns.peek().map_or(u64::MAX, |&Reverse(turn)| (turn >> 64) as u64)
    }

    pub(super) fn latest_time(&self) -> u64 {
        self.latest
    }
}
