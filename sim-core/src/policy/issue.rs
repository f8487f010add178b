//! Warp schedulers.

use super::{Named, maker};
use crate::base::{Cycle, bits};

/// Chooses the warp that a sub-core issues.
pub trait IssuePolicy: Send {
    /// Picks one of `ready`. It is asked only in cycles when two or more warps could issue.
    fn pick(&mut self, ready: &ReadyWarps<'_>) -> WarpSlot;

    /// Whether it always picks the warp that issued last, if that is ready and did not yield. It is then not asked in
    /// those cycles, which makes a replay faster.
    fn stays_until_yield(&self) -> bool {
        false
    }
}

/// A warp's place in its sub-core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WarpSlot(pub(crate) u8);

impl WarpSlot {
    /// Its number, below 32.
    pub fn index(self) -> usize {
        usize::from(self.0) % History::WARPS
    }
}

/// What a sub-core remembers for its scheduler.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The bit of the warp that issued last, while it is resident.
    pub last: u32,
    pub last_yielded: bool,
    pub issued_at: [Cycle; Self::WARPS],
    pub started_at: [Cycle; Self::WARPS],
}

impl History {
    pub const WARPS: usize = u32::BITS as usize;
}

/// The warps of a sub-core that could issue in this cycle. There is always at least one.
#[derive(Clone, Copy, Debug)]
pub struct ReadyWarps<'a> {
    pub(crate) slots: u32,
    pub(crate) history: &'a History,
}

impl ReadyWarps<'_> {
    /// Each of them, by slot.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = WarpSlot> + use<> {
        bits(self.slots).map(|slot| WarpSlot(slot as u8))
    }

    /// The one with the least `key`, and of equals the one in the lowest slot.
    #[inline]
    pub fn least_by<K: Ord>(&self, mut key: impl FnMut(WarpSlot) -> K) -> WarpSlot {
        self.iter().min_by_key(|&warp| key(warp)).unwrap_or(WarpSlot(0))
    }

    /// The warp that issued last, ready or not.
    #[inline]
    pub fn last(&self) -> Option<WarpSlot> {
        first_of(self.history.last)
    }

    /// The warp that issued last, if it is ready again.
    #[inline]
    pub fn last_if_ready(&self) -> Option<WarpSlot> {
        first_of(self.history.last & self.slots)
    }

    /// Whether the control bits of the last instruction asked for another warp to go next.
    #[inline]
    pub fn last_yielded(&self) -> bool {
        self.history.last_yielded
    }

    /// The cycle in which `warp` last issued; 0 if it has not yet.
    #[inline]
    pub fn issued_at(&self, warp: WarpSlot) -> u64 {
        self.history.issued_at[warp.index()].0
    }

    /// The cycle in which `warp` came to the SM.
    #[inline]
    pub fn started_at(&self, warp: WarpSlot) -> u64 {
        self.history.started_at[warp.index()].0
    }
}

#[inline]
fn first_of(slots: u32) -> Option<WarpSlot> {
    bits(slots).next().map(|slot| WarpSlot(slot as u8))
}

pub(super) fn built_in() -> [Named<dyn IssuePolicy>; 3] {
    [
        ("hardware", maker::<dyn IssuePolicy>(|_| Box::new(Hardware))),
        ("lrr", maker::<dyn IssuePolicy>(|_| Box::new(LooseRoundRobin))),
        ("gto", maker::<dyn IssuePolicy>(|_| Box::new(GreedyThenOldest))),
    ]
}

/// Stays with a warp until it stalls or yields, then takes the one that has waited longest.
struct Hardware;

impl IssuePolicy for Hardware {
    fn pick(&mut self, ready: &ReadyWarps<'_>) -> WarpSlot {
        let same = (!ready.last_yielded()).then(|| ready.last_if_ready()).flatten();
        same.unwrap_or_else(|| {
            // As one number, a cycle and a slot are compared without a branch.
            let keys = ready.iter().map(|warp| ready.issued_at(warp) << u8::BITS | u64::from(warp.0));
            WarpSlot(keys.fold(u64::MAX, u64::min) as u8)
        })
    }

    fn stays_until_yield(&self) -> bool {
        true
    }
}

struct LooseRoundRobin;

impl IssuePolicy for LooseRoundRobin {
    fn pick(&mut self, ready: &ReadyWarps<'_>) -> WarpSlot {
        ready.least_by(|warp| Some(warp) <= ready.last())
    }
}

struct GreedyThenOldest;

impl IssuePolicy for GreedyThenOldest {
    fn pick(&mut self, ready: &ReadyWarps<'_>) -> WarpSlot {
        ready.last_if_ready().unwrap_or_else(|| ready.least_by(|warp| ready.started_at(warp)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheduler_prefers_another_warp() {
        // Warp 1 issued last and yielded. Warp 3 has waited longest.
        let mut history = History { last: 1 << 1, last_yielded: true, ..History::default() };
        history.issued_at[..4].copy_from_slice(&[8, 9, 7, 6].map(Cycle));
        let ready = ReadyWarps { slots: 0b1111, history: &history };
        assert_eq!(Hardware.pick(&ready), WarpSlot(3));
        assert_eq!(LooseRoundRobin.pick(&ready), WarpSlot(2));
        assert_eq!(GreedyThenOldest.pick(&ready), WarpSlot(1));
    }
}
