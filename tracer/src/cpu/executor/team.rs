//! Several host threads that run the blocks of one launch, with the same results as one thread.
//!
//! Each thread takes the next few blocks and runs them [ahead of their turn](super::ahead). The first thread also
//! commits those parts in order. It stops the team at a part that has read what an earlier one had yet to write, or
//! that was given up. The caller then runs blocks in their turn for a while.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::Sink;
use super::ahead::{Part, Runner};
use super::setup::Surroundings;
use crate::cpu::machine::Journal;
use crate::error::Result;

/// A part has about this many instructions, or one block: under a millisecond, which fits the host's caches.
pub(super) const PART_INSTRUCTIONS: u64 = 1 << 15;
/// A team takes no more blocks after this time, so that progress is shown and signals are heard.
const SHIFT: Duration = Duration::from_millis(500);
/// More threads than this would only wait for the one that writes the trace.
const MOST_BY_DEFAULT: usize = 8;

/// How many threads to use now. By default that is one for each idle core, since running ahead is extra work.
pub(super) fn size(wanted: Option<NonZeroUsize>) -> usize {
    let idle_cores = || {
        let load = std::fs::read_to_string("/proc/loadavg").ok()?;
        let running: usize = load.split([' ', '/']).nth(3)?.parse().ok()?;
        // SAFETY: this call has no preconditions.
        let cores = usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).ok()?;
        Some(cores.saturating_sub(running))
    };
    let by_default = || match idle_cores() {
        None | Some(0) => 1,
        Some(idle) => thread::available_parallelism().map_or(1, usize::from).min(1 + idle).min(MOST_BY_DEFAULT),
    };
    wanted.map_or_else(by_default, usize::from)
}

/// What a team has committed.
#[derive(Default)]
pub(super) struct Committed {
    pub(super) blocks: u64,
    pub(super) instructions: u64,
    pub(super) cycles: u64,
    /// Whether it stopped because the next block has to run in its turn.
    pub(super) was_stopped: bool,
}

/// Runs the first of `blocks` on `threads` threads, each in the slot of its number. The blocks so far have had about
/// `block_instructions` each.
pub(super) fn run(
    around: Surroundings<'_>,
    (blocks, block_instructions): (Range<u64>, u64),
    threads: usize,
    sink: Option<&mut dyn Sink>,
) -> Result<Committed> {
    let board = Board { blocks, block_instructions, ..Board::default() };
    let team = Team {
        board: Mutex::new(board),
        has_changed: Condvar::new(),
        is_cancelled: AtomicBool::new(false),
        most_open: 2 * threads + 2,
        end: Instant::now() + SHIFT,
    };
    thread::scope(|scope| {
        let team = &team;
        for slot in 1..threads as u64 {
            // If the host refuses a thread, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, move || team.help(Runner::new(around, slot)));
        }
        team.lead(around, sink)
    })
}

/// Who does what. Parts are numbered in the order of their blocks.
#[derive(Default)]
struct Board {
    /// Those that nobody has taken.
    blocks: Range<u64>,
    block_instructions: u64,
    taken: usize,
    committed: usize,
    /// Parts that have run, each with the number of those that had been committed when it began.
    finished: BTreeMap<usize, (Part, usize)>,
    /// Committed parts, whose memory can be used again.
    spare: Vec<Part>,
}

struct Team {
    board: Mutex<Board>,
    has_changed: Condvar,
    is_cancelled: AtomicBool,
    /// How many parts may be taken and not yet committed.
    most_open: usize,
    end: Instant,
}

/// Ends the team when a thread leaves it, even by a panic, so that no other waits for ever.
struct Leaving<'a>(&'a Team);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        let _board = self.0.board();
        self.0.is_cancelled.store(true, Relaxed);
        self.0.has_changed.notify_all();
    }
}

impl Team {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn help(&self, mut runner: Runner<'_>) {
        let _leaving = Leaving(self);
        let mut board = self.board();
        while !self.is_cancelled.load(Relaxed) {
            board = self.run_or_wait(board, &mut runner);
        }
    }

    fn has_more(&self, board: &Board) -> bool {
        !board.blocks.is_empty() && (board.taken == 0 || Instant::now() < self.end)
    }

    /// Runs the next part or, if none may be taken, waits for a change.
    fn run_or_wait<'t>(&'t self, mut board: MutexGuard<'t, Board>, runner: &mut Runner<'_>) -> MutexGuard<'t, Board> {
        if !self.has_more(&board) || board.taken - board.committed >= self.most_open {
            // The time may run out between the leader's look at it and ours, and then nobody would wake the leader.
            return self.has_changed.wait_timeout(board, SHIFT).unwrap_or_else(PoisonError::into_inner).0;
        }
        let (mut part, number, seen) = (board.spare.pop().unwrap_or_default(), board.taken, board.committed);
        let count = PART_INSTRUCTIONS.div_ceil(board.block_instructions.max(1));
        part.blocks = board.blocks.start..board.blocks.end.min(board.blocks.start + count);
        (board.blocks.start, board.taken) = (part.blocks.end, number + 1);
        drop(board);
        runner.run(&mut part, &self.is_cancelled);
        let mut board = self.board();
        board.finished.insert(number, (part, seen));
        self.has_changed.notify_all();
        board
    }

    /// Commits each part as soon as its turn has come, and otherwise works like the others.
    fn lead(&self, around: Surroundings<'_>, mut sink: Option<&mut dyn Sink>) -> Result<Committed> {
        let (_leaving, mut runner, mut total) = (Leaving(self), Runner::new(around, 0), Committed::default());
        // The journals of the parts that were committed last, the latest first.
        let mut recent = VecDeque::<Journal>::new();
        let mut board = self.board();
        while (board.committed < board.taken || self.has_more(&board)) && !self.is_cancelled.load(Relaxed) {
            let number = board.committed;
            let Some((mut part, seen)) = board.finished.remove(&number) else {
                board = self.run_or_wait(board, &mut runner);
                continue;
            };
            drop(board);
            let mut unseen = recent.iter_mut().take(number - seen);
            if part.journal.is_void || unseen.any(|earlier| part.journal.depends_on(earlier)) {
                return Ok(Committed { was_stopped: true, ..total });
            }
            part.journal.commit(around.memory);
            sink.iter_mut().try_for_each(|sink| part.report(&mut **sink))?;
            let blocks = part.blocks.end - part.blocks.start;
            total.blocks += blocks;
            total.instructions += part.instructions;
            total.cycles += part.cycles;
            let oldest = if recent.len() == self.most_open { recent.pop_back() } else { None };
            recent.push_front(std::mem::replace(&mut part.journal, oldest.unwrap_or_default()));

            board = self.board();
            // A few short blocks must not make the next part of long ones too large.
            board.block_instructions = (part.instructions / blocks).max(board.block_instructions * 7 / 8);
            board.committed += 1;
            board.spare.push(part);
            self.has_changed.notify_all();
        }
        Ok(total)
    }
}
