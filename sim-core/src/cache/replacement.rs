//! How a tag store talks to its replacement policy.

use super::tags::Set;
use crate::base::Line;
use crate::policy::{AccessKind, CacheAccess, Instance, Oldest, Origin, ReplacementPolicy};

/// On whose behalf a cache works.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requester {
    pub kind: AccessKind,
    pub origin: Option<Origin>,
}

impl Requester {
    pub const COPY: Self = Self { kind: AccessKind::Copy, origin: None };
}

/// A policy, whose answers are checked.
pub(super) struct Replacement {
    instance: Instance<dyn ReplacementPolicy>,
    /// Takes its place if it is the usual one. Nearly every access asks it, and this can be inlined.
    lru: Option<Oldest>,
    /// Whether it wants more than `insert`, `touch` and `victim`.
    pub listens: bool,
    /// Of the access at hand, if the policy listens.
    pub requester: Requester,
    pub is_fill: bool,
}

impl Replacement {
    pub fn new(instance: Instance<dyn ReplacementPolicy>) -> Self {
        let (lru, listens) =
            (instance.policy.is_plain_lru().then_some(Oldest::LRU), !instance.policy.sees_only_words());
        Self { lru, listens, instance, requester: Requester::COPY, is_fill: false }
    }

    #[inline]
    pub fn policy(&mut self) -> &mut dyn ReplacementPolicy {
        &mut *self.instance.policy
    }

    #[cold]
    pub fn announce(&mut self, line: Line, set: Set, sets: usize, is_present: bool) {
        let (Requester { kind, origin }, is_fill) = (self.requester, self.is_fill);
        let (line, set) = (line.address(), set.index());
        self.instance.policy.access(&CacheAccess { line, set, sets, is_present, is_fill, kind, origin });
    }

    #[inline(always)]
    pub fn touch(&mut self, words: &mut [u64], way: usize) {
        match &mut self.lru {
            Some(lru) => lru.touch(words, way),
            None => self.instance.policy.touch(words, way),
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, words: &mut [u64], way: usize) {
        match &mut self.lru {
            Some(lru) => lru.insert(words, way),
            None => self.instance.policy.insert(words, way),
        }
    }

    #[inline(always)]
    pub fn victim(&mut self, words: &mut [u64]) -> usize {
        if let Some(lru) = &mut self.lru {
            return lru.victim(words);
        }
        let way = self.instance.policy.victim(words);
        if way < words.len() { way } else { self.refuse("way", way, words.len()) }
    }

    #[cold]
    pub fn set_of(&self, line: Line, usual: usize, sets: usize) -> usize {
        let set = self.instance.policy.set_of(line.address(), usual, sets);
        if set < sets { set } else { self.refuse("set", set, sets) }
    }

    /// Reports an impossible choice, and gives one to go on with.
    #[cold]
    fn refuse(&self, what: &str, choice: usize, count: usize) -> usize {
        self.instance
            .blame
            .report(format_args!("chose {what} {choice} of a cache, which offered only 0 to {}", count - 1));
        0
    }
}
