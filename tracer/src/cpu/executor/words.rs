//! The words of memory that warps may wait for: how often each has been written, and who is parked at it.
//!
//! A warp whose poll has failed is *parked* until one of the words that it read changes. Without that, each turn of a
//! lock would cost an attempt by every resident warp.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::queue::WarpId;
use crate::cpu::machine::{Location, Memory};

#[derive(Clone, Copy, Default)]
pub(super) struct Word {
    /// The writes that the trace marks as signals.
    pub(super) writes: u32,
    /// The warp that made the last of them, if it did so as it would to take a lock.
    pub(super) holder: Option<WarpId>,
    /// For shared memory, the cluster whose word it is. Another cluster in the same slots starts afresh.
    cluster: Option<u64>,
}

/// A warp's place in the queue of one word.
#[derive(Clone, Copy)]
pub(super) struct Parked {
    pub(super) warp: WarpId,
    /// Tells this time that the warp was parked from the others.
    pub(super) ticket: u64,
    /// How many bytes it read, and what it found.
    pub(super) bytes: u32,
    pub(super) contents: u64,
}

#[derive(Default)]
pub(super) struct Words {
    watched: FxHashMap<Location, Word>,
    parked: FxHashMap<Location, VecDeque<Parked>>,
}

impl Words {
    pub(super) fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    /// Whether any cluster has had this word watched.
    pub(super) fn has(&self, word: Location) -> bool {
        self.watched.contains_key(&word)
    }

    /// A word as `cluster` sees it, if it is watched. `starts_watching` makes sure that it is.
    pub(super) fn get(&mut self, word: Location, cluster: u64, starts_watching: bool) -> Option<&mut Word> {
        let fresh = Word { cluster: word.pool().is_none().then_some(cluster), ..Word::default() };
        if !starts_watching {
            return self.watched.get_mut(&word).filter(|known| known.cluster == fresh.cluster);
        }
        let known = self.watched.entry(word).or_insert(fresh);
        if known.cluster != fresh.cluster {
            *known = fresh;
        }
        Some(known)
    }

    pub(super) fn park(&mut self, word: Location, parked: Parked) {
        self.parked.entry(word).or_default().push_back(parked);
    }

    pub(super) fn has_parked(&self, word: Location) -> bool {
        self.parked.contains_key(&word)
    }

    /// Takes the first warp from the queue of a word, unless it would only find the same value again. So the first
    /// warp to take a lock ends the search. `is_current` tells the places of warps that have not been woken elsewhere.
    pub(super) fn wake_next(
        &mut self,
        word: Location,
        memory: &Memory,
        is_current: impl Fn(&Parked) -> bool,
    ) -> Option<WarpId> {
        let queue = self.parked.get_mut(&word)?;
        while let Some(first) = queue.front().copied() {
            if is_current(&first) && memory.contents(word, first.bytes) == first.contents {
                return None;
            }
            queue.pop_front();
            if is_current(&first) {
                return Some(first.warp);
            }
        }
        self.parked.remove(&word);
        None
    }

    /// Empties all queues.
    pub(super) fn forget_parked(&mut self) {
        self.parked.clear();
    }
}
