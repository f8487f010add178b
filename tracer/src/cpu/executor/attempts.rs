//! Finds the failed polls of one warp, which the trace leaves out.
//!
//! A read *repeats* an earlier one if the same lanes read the same addresses with the same instruction, and the warp
//! has written nothing in between. What it executed from the one to the other is a *round*. If a round hands no value
//! on to the next, only a change in what it reads can end the loop, so the round was a failed poll. A loop that counts
//! its rounds, or does any other work, keeps them all.

use std::hash::Hasher;

use rustc_hash::FxHasher;
use warpline_parser::{Code, RecordsMark, Register};

use crate::cpu::machine::Registers;

/// A loop of more instructions than this is not taken for a poll.
const LONGEST_ROUND: usize = 128;

/// What must be the same for one read to repeat another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Site {
    pub(super) index: u32,
    pub(super) mask: u32,
    /// A hash of the addresses, or none for a clock.
    pub(super) addresses: Option<u64>,
}

/// A read that has changed nothing.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub(super) site: Site,
    /// The lanes of its path, those that its guard left out included.
    pub(super) lanes: u32,
    /// A hash of what it found.
    pub(super) contents: u64,
    /// The warp's records and its count of instructions, up to and with this read.
    pub(super) recorded: RecordsMark,
    pub(super) executed: u64,
    /// The time of the first read in the series of failed polls that it ends.
    pub(super) since: u64,
}

/// An attempt, with what only this file needs to know of it.
struct Entry {
    attempt: Attempt,
    /// Where it stands in the history.
    position: usize,
    /// A hash of the registers that the round before handed on.
    handed_on: Option<u64>,
    slept_before: u64,
}

/// How a read repeats an earlier one.
pub(super) struct Repeat {
    pub(super) earlier: Attempt,
    /// Whether the round was a failed poll.
    pub(super) has_failed: bool,
    /// Whether it read nothing else that another warp is expected to change.
    pub(super) is_alone: bool,
    pub(super) slept_nanoseconds: u64,
    handed_on: Option<u64>,
}

/// The latest attempts of a warp, and all that it has executed from the first of them on.
#[derive(Default)]
pub(super) struct Attempts {
    entries: Vec<Entry>,
    /// The index and the mask of each instruction.
    history: Vec<(u32, u32)>,
    pub(super) slept_nanoseconds: u64,
}

impl Attempts {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The warp has done something that no failed poll does.
    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.history.clear();
    }

    /// The warp is about to execute an instruction.
    #[inline]
    pub(super) fn note(&mut self, index: u32, mask: u32) {
        if self.history.len() == 2 * LONGEST_ROUND {
            self.clear();
        } else if !self.entries.is_empty() {
            self.history.push((index, mask));
        }
    }

    /// If the read that has just executed repeats an attempt, forgets all from that on, and says what the round was.
    pub(super) fn take_repeat(&mut self, site: Site, code: &Code, registers: &Registers) -> Option<Repeat> {
        let number = self.entries.iter().rposition(|entry| entry.attempt.site == site)?;
        let (entry, others) = (&self.entries[number], &self.entries[number + 1..]);
        let round = &self.history[entry.position..self.history.len() - 1];
        let mut hasher = FxHasher::default();
        let handed_on = handed_on(round, code);
        handed_on.iter().for_each(|&register| registers.hash_one(register, &mut hasher));
        // A delay that has grown to its limit is handed on, but no longer changes.
        let is_futile = handed_on.is_empty() || entry.handed_on == Some(hasher.finish());
        let is_one_path = round.iter().all(|&(_, mask)| mask & !entry.attempt.lanes == 0);
        // With both a word and a clock, the trace could not say which of them ended the wait.
        let is_of_one_kind =
            others.iter().all(|other| other.attempt.site.addresses.is_some() == site.addresses.is_some());
        let repeat = Repeat {
            earlier: entry.attempt,
            has_failed: is_futile && is_one_path && is_of_one_kind && round.len() <= LONGEST_ROUND,
            is_alone: others.is_empty(),
            slept_nanoseconds: self.slept_nanoseconds - entry.slept_before,
            handed_on: Some(hasher.finish()),
        };
        if repeat.has_failed {
            self.history.truncate(entry.position + 1);
            self.entries.truncate(number);
        } else {
            self.clear();
        }
        Some(repeat)
    }

    /// Adds the read that has just executed, which may have been a `repeat`.
    pub(super) fn push(&mut self, attempt: Attempt, repeat: Option<&Repeat>) {
        if self.entries.is_empty() {
            self.history.clear();
            self.history.push((attempt.site.index, attempt.site.mask));
        }
        let (position, handed_on) = (self.history.len() - 1, repeat.and_then(|repeat| repeat.handed_on));
        self.entries.push(Entry { attempt, position, handed_on, slept_before: self.slept_nanoseconds });
    }
}

/// The registers that a round reads before it writes them, and so has from the round before.
fn handed_on(round: &[(u32, u32)], code: &Code) -> Vec<Register> {
    let (mut read_first, mut written) = (Vec::new(), Vec::new());
    for &(index, mask) in round {
        let instruction = &code.instructions[index as usize];
        let (sources, destinations) =
            if mask == 0 { (&[][..], &[][..]) } else { (&instruction.sources[..], &instruction.destinations[..]) };
        read_first.extend(sources.iter().chain(&instruction.guard).filter(|register| !written.contains(*register)));
        written.extend(destinations.iter().filter(|register| !register.is_constant()).copied());
    }
    read_first.retain(|register| written.contains(register));
    read_first
}

#[cfg(test)]
mod tests {
    use warpline_parser::Instruction;

    use super::*;

    /// Whether the second and the third read of a loop each end a failed poll. Registers do not change.
    fn failures(lines: &[&str]) -> [bool; 2] {
        let code = Code::new("k", 90, lines.iter().map(|line| Instruction::parse(0, line).unwrap()).collect());
        let (mut attempts, registers) = (Attempts::default(), Registers::new(16));
        let site = Site { index: 0, mask: 1, addresses: Some(0) };
        let attempt = Attempt { site, lanes: 1, contents: 0, recorded: RecordsMark::default(), executed: 0, since: 0 };
        attempts.push(attempt, None);
        [(); 2].map(|()| {
            (1..lines.len() as u32).chain([0]).for_each(|index| attempts.note(index, 1));
            let repeat = attempts.take_repeat(site, &code, &registers).unwrap();
            attempts.push(attempt, Some(&repeat));
            repeat.has_failed
        })
    }

    #[test]
    fn a_round_that_hands_a_value_on_has_failed_only_once_that_value_stays_the_same() {
        let (read, test, back) = ("LDG.E.STRONG.GPU R0, [R2.64]", "ISETP.NE.AND P0, PT, R0, RZ, PT", "@!P0 BRA 0x0");
        assert_eq!(failures(&[read, test, back]), [true, true]);
        assert_eq!(failures(&[read, "VIMNMX R5, R5, R6, PT", test, back]), [false, true]);
    }
}
