//! A warp's outstanding results: the hardware's dependence counters and, where needed, one entry for each register.

use crate::base::{Cycle, bits, prefetch};
use crate::gpu::limits::MAX_IN_FLIGHT;
use crate::program::{RegisterId, Slots};
use crate::results::Stall;

/// Operations whose end is not yet known, the latest known end, and the reason to give for waiting on it. They are
/// packed so that the greatest of several entries is the one to wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u64);

impl Entry {
    const REASON_BITS: u32 = 5;
    const ONE_UNKNOWN: u64 = 1 << 48;

    #[inline]
    fn extend(&mut self, until: Cycle, reason: Stall) {
        let known = (until.0 << Self::REASON_BITS | reason as u64) % Self::ONE_UNKNOWN;
        self.0 = self.0.max(self.0 & !(Self::ONE_UNKNOWN - 1) | known);
    }
}

const _: () = assert!(Stall::ALL.len() <= 1 << Entry::REASON_BITS, "an entry has too few bits for the stall reasons");
const _: () =
    assert!((2 * Cycle::LAST.0) << Entry::REASON_BITS <= Entry::ONE_UNKNOWN, "an entry cannot hold all cycles");
const _: () = assert!(3 * MAX_IN_FLIGHT as u64 <= u64::MAX / Entry::ONE_UNKNOWN, "an entry cannot count all accesses");

#[derive(Default)]
#[repr(C)]
pub(crate) struct Scoreboard {
    registers: Vec<Entry>,
    counters: [Entry; Slots::COUNTERS],
}

impl Scoreboard {
    /// Its first bytes, which have all but the counters of groups and pauses.
    pub const BUSIEST_BYTES: usize = std::mem::offset_of!(Self, counters) + 8 * size_of::<Entry>();

    #[inline]
    pub fn prefetch_registers(&self) {
        prefetch(&self.registers[..]);
    }

    pub fn reset(&mut self, registers: usize) {
        self.counters = Default::default();
        self.registers.clear();
        self.registers.resize(registers, Entry::default());
    }

    /// When all of `slots` are clear, and why not sooner; nothing while that is unknown. A predicate takes
    /// `predicate_delay` longer to reach this reader.
    #[inline(always)]
    pub fn clear_at(&self, slots: Slots, lists: &[RegisterId], predicate_delay: u32) -> Option<(Cycle, Stall)> {
        let mut latest = bits(slots.counters).map(|counter| self.counters[counter].0).fold(0, u64::max);
        if slots.has_registers() {
            for register in slots.registers(lists) {
                let delay = if register.is_predicate() { u64::from(predicate_delay) << Entry::REASON_BITS } else { 0 };
                latest = latest.max(self.registers[usize::from(register.0)].0 + delay);
            }
        }
        let reason = || Stall::ALL[latest as usize % (1 << Entry::REASON_BITS)];
        (latest < Entry::ONE_UNKNOWN).then(|| (Cycle(latest >> Entry::REASON_BITS), reason()))
    }

    /// Holds `slots` until a known cycle.
    #[inline]
    pub fn hold(&mut self, slots: Slots, lists: &[RegisterId], until: Cycle, reason: Stall) {
        self.each(slots, lists, |entry| entry.extend(until, reason));
    }

    /// Holds `slots` until [`Scoreboard::release`].
    #[inline]
    pub fn raise(&mut self, slots: Slots, lists: &[RegisterId]) {
        self.each(slots, lists, |entry| entry.0 += Entry::ONE_UNKNOWN);
    }

    /// Takes back [`Scoreboard::raise`].
    #[inline]
    pub fn lower(&mut self, slots: Slots, lists: &[RegisterId]) {
        self.each(slots, lists, |entry| entry.0 -= Entry::ONE_UNKNOWN);
    }

    #[inline]
    pub fn release(&mut self, slots: Slots, lists: &[RegisterId], at: Cycle, reason: Stall) {
        self.each(slots, lists, |entry| {
            entry.0 -= Entry::ONE_UNKNOWN;
            entry.extend(at, reason);
        });
    }

    #[inline]
    fn each(&mut self, slots: Slots, lists: &[RegisterId], change: impl Fn(&mut Entry)) {
        bits(slots.counters).for_each(|counter| change(&mut self.counters[counter]));
        if slots.has_registers() {
            slots.registers(lists).iter().for_each(|register| change(&mut self.registers[usize::from(register.0)]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_with_the_latest_result_and_takes_its_reason() {
        let mut scoreboard = Scoreboard::default();
        let [first, last, both] = [1, 1 << 31, 1 | 1 << 31].map(Slots::counters);
        scoreboard.hold(first, &[], Cycle(30), Stall::ShortScoreboard);
        scoreboard.raise(last, &[]);
        assert_eq!(scoreboard.clear_at(both, &[], 0), None);
        scoreboard.release(last, &[], Cycle::LAST, Stall::Drain);
        assert_eq!(scoreboard.clear_at(first, &[], 0), Some((Cycle(30), Stall::ShortScoreboard)));
        assert_eq!(scoreboard.clear_at(both, &[], 0), Some((Cycle::LAST, Stall::Drain)));
    }
}
