//! Turns the reads and writes with which warps wait for each other into the details of the trace.
//!
//! A wait is recorded as the read that ended it, with the number of writes that its word had had by then. The writes
//! that count are marked. The failed polls before that read are dropped, and `replay` decides how long it takes.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashSet, FxHasher};
use warpline_parser::{Code, Detail, Mask};

use super::attempts::{Attempt, Attempts, Repeat, Site};
use super::pace::{Role, Timer};
use super::phases::Awaited;
use super::queue::{Next, Queue, WarpId};
use super::words::{Parked, Words};
use crate::cpu::machine::{Lanes, Location, Pool, Step};

/// Parked warps hear of a write after this many cycles. One wake-up then serves all writes of a burst, and it still
/// comes before the writer can have had an answer from L2.
const WAKE_CYCLES: u64 = 100;
/// A loop that waits for a clock skips this part of the time so far in each round, so that a long wait takes few.
const CLOCK_SKIP_DIVISOR: u64 = 256;

/// What the warps of a launch share in order to wait for each other.
#[derive(Default)]
pub(super) struct Waits {
    pub(super) queue: Queue,
    pub(super) words: Words,
    /// The instructions that have failed as polls, although the code did not show them to be any.
    polls: FxHashSet<u32>,
    tickets: u64,
}

/// One warp's part in that.
#[derive(Default)]
pub(super) struct Waiter {
    pub(super) id: WarpId,
    /// The number of its cluster, which is its block in a launch without clusters.
    pub(super) cluster: u64,
    pub(super) timer: Timer,
    /// The instructions of its trace so far.
    pub(super) executed: u64,
    pub(super) attempts: Attempts,
    /// Its ticket, while it is parked.
    pub(super) parked: Option<u64>,
    /// Whether it has been woken, and has not polled since.
    pub(super) was_woken: bool,
    /// Whether it has repeated a read of memory in this turn.
    pub(super) has_polled: bool,
    /// Whether some of its lanes poll a lock that others of them hold.
    pub(super) waits_for_itself: bool,
    pub(super) awaited: Option<Awaited>,
    /// Whether its wait for that mbarrier was ended because nothing else could happen.
    pub(super) has_timed_out: bool,
}

/// The instruction that a warp has just executed. It is the last of the step's records.
pub(super) struct Executed<'a> {
    pub(super) code: &'a Code,
    pub(super) index: u32,
    pub(super) role: Role,
    /// The lanes of its path.
    pub(super) lanes: u32,
    /// Whether the warp has other paths that could run.
    pub(super) has_other_paths: bool,
}

impl Waiter {
    /// Follows a read of a clock.
    pub(super) fn after_clock(&mut self, executed: &Executed<'_>, step: &mut Step<'_>) -> Detail {
        let site = Site { index: executed.index, mask: step.mask, addresses: None };
        let (repeat, mut detail) = (self.drop_failed_poll(site, executed.code, step), Detail::default());
        let since =
            repeat.as_ref().filter(|repeat| repeat.has_failed).map_or(step.clock, |repeat| repeat.earlier.since);
        let cycles = step.clock - since;
        self.timer.now += cycles / CLOCK_SKIP_DIVISOR;
        if executed.role == (Role::Clock { in_nanoseconds: true }) {
            detail.pause_nanoseconds = cycles * 1000 / u64::from(step.clock_mhz);
        } else {
            detail.pause_cycles = cycles;
        }
        self.attempts.push(Attempt { since, ..self.attempt(site, 0, executed, step) }, repeat.as_ref());
        detail
    }

    /// Follows an access that the step has watched.
    pub(super) fn after_access(&mut self, executed: &Executed<'_>, step: &mut Step<'_>, waits: &mut Waits) -> Detail {
        let (is_read, mut is_wait, signals) = match executed.role {
            Role::Read { waits, signals, .. } => (true, waits, signals),
            role => (false, false, role == Role::Write { signals: true }),
        };
        // Most stores are to words that nobody waits for.
        let matters = |&lane: &usize| waits.words.has(step.activity.watched.locations[lane].word());
        let lanes = if is_read || signals {
            step.mask
        } else {
            step.lanes().filter(matters).fold(0, |lanes, lane| lanes | 1 << lane)
        };
        let (mut detail, changed) = (Detail::default(), changed_lanes(step, lanes));
        if is_read {
            self.awaited = None;
            let (site, contents) = identify(executed.index, step);
            let repeat = self.drop_failed_poll(site, executed.code, step);
            self.has_polled |= repeat.is_some();
            if let Some(repeat) = repeat.as_ref().filter(|repeat| repeat.has_failed) {
                waits.polls.insert(executed.index);
                detail.pause_nanoseconds = repeat.slept_nanoseconds;
                if changed == 0 && repeat.is_alone && repeat.earlier.contents == contents && !executed.has_other_paths {
                    self.park(step, waits);
                }
            }
            is_wait |= waits.polls.contains(&executed.index);
            self.attempts.push(self.attempt(site, contents, executed, step), repeat.as_ref());
        }
        if changed != 0 || !is_read {
            self.attempts.clear();
        }

        let lanes = if is_wait { step.mask } else { changed };
        for (lane, location) in distinct_words(&step.activity.watched.locations, lanes, changed) {
            let Some(word) = waits.words.get(location, self.cluster, is_wait || signals) else { continue };
            if is_wait && word.writes > 0 {
                detail.waits.push((lane as u8, word.writes));
            }
            if changed >> lane & 1 == 1 {
                (word.writes, word.holder) = (word.writes.saturating_add(1), is_wait.then_some(self.id));
                detail.signals.0 |= 1 << lane;
                if waits.words.has_parked(location) {
                    waits.queue.push(step.clock + WAKE_CYCLES, Next::Pollers(location));
                }
            }
        }
        if detail.waits.is_empty() {
            detail.pause_nanoseconds = 0;
        }
        detail
    }

    /// If the read repeats a failed poll, it takes that poll's place in the trace.
    pub(super) fn drop_failed_poll(&mut self, site: Site, code: &Code, step: &mut Step<'_>) -> Option<Repeat> {
        let repeat = self.attempts.take_repeat(site, code, step.registers)?;
        if repeat.has_failed {
            step.records.iter_mut().for_each(|records| records.go_back(repeat.earlier.recorded));
            self.executed = repeat.earlier.executed;
        }
        Some(repeat)
    }

    pub(super) fn attempt(&self, site: Site, contents: u64, executed: &Executed<'_>, step: &Step<'_>) -> Attempt {
        let recorded = step.records.as_ref().map(|records| records.mark()).unwrap_or_default();
        Attempt { site, lanes: executed.lanes, contents, recorded, executed: self.executed, since: step.clock }
    }

    /// Parks the warp at the words that it has just read, unless it has to go on in order to see them change.
    fn park(&mut self, step: &Step<'_>, waits: &mut Waits) {
        let watched = &step.activity.watched;
        let words = distinct_words(&watched.locations, step.mask, 0);
        let holder = |(_, word)| waits.words.get(word, self.cluster, false)?.holder;
        self.waits_for_itself = words.clone().map(holder).any(|holder| holder == Some(self.id));
        // Nothing tells of the host's writes.
        let polls_host = words.clone().any(|(_, word)| word.pool() == Some(Pool::Mapped));
        if self.waits_for_itself || polls_host {
            return;
        }
        let ticket = self.take_ticket(waits);
        for (lane, word) in words {
            let (bytes, contents) = (watched.bytes, watched.contents[lane]);
            waits.words.park(word, Parked { warp: self.id, ticket, bytes, contents });
        }
    }

    /// Marks the warp as parked.
    pub(super) fn take_ticket(&mut self, waits: &mut Waits) -> u64 {
        waits.tickets += 1;
        *self.parked.insert(waits.tickets)
    }
}

/// Those of `lanes` whose words differ from what the step found in them.
fn changed_lanes(step: &Step<'_>, lanes: u32) -> u32 {
    let watched = &step.activity.watched;
    let differs =
        |&lane: &usize| step.memory.contents(watched.locations[lane], watched.bytes) != watched.contents[lane];
    Mask(lanes).lanes().filter(differs).fold(0, |lanes, lane| lanes | 1 << lane)
}

/// The site of a read, and a hash of what it found.
fn identify(index: u32, step: &Step<'_>) -> (Site, u64) {
    let (watched, mut addresses, mut contents) = (&step.activity.watched, FxHasher::default(), FxHasher::default());
    for lane in step.lanes() {
        watched.locations[lane].hash(&mut addresses);
        watched.contents[lane].hash(&mut contents);
    }
    (Site { index, mask: step.mask, addresses: Some(addresses.finish()) }, contents.finish())
}

/// The words that `lanes` have accessed, each with one of its lanes: if possible, one of those that are `preferred`.
fn distinct_words(
    locations: &Lanes<Location>,
    lanes: u32,
    preferred: u32,
) -> impl Iterator<Item = (usize, Location)> + Clone {
    // Each key is a word, a bit that puts preferred lanes first, and the lane.
    let (mut keys, count) = ([0; 32], Mask(lanes).count());
    for (key, lane) in keys.iter_mut().zip(Mask(lanes).lanes()) {
        *key = locations[lane].word().0 << 6 | u64::from(!preferred >> lane & 1) << 5 | lane as u64;
    }
    keys[..count].sort_unstable();
    // Only the lanes go into the iterator, which is copied as it is handed on.
    let (mut chosen, mut words) = ([0_u8; 32], 0);
    for of_word in keys[..count].chunk_by(|key, next| key >> 6 == next >> 6) {
        chosen[words] = of_word[0] as u8 % 32;
        words += 1;
    }
    (0..words).map(move |at| usize::from(chosen[at])).map(|lane| (lane, locations[lane].word()))
}
