//! Mechanisms within an SM: throttling warps, bypassing L1, and prefetching.

use std::ops::Range;

use warpline_parser::{Addresses, Instruction, Launch, Mask};

use super::{AccessKind, Level};
use crate::base::bits;

/// Watches an SM and steers it. Each method does nothing unless it is implemented.
///
/// Accesses are booked when they issue, and those that have to queue are booked ahead. So the `cycle` of an access can
/// be later than that of the next call.
#[expect(unused_variables)]
pub trait SmPolicy: Send {
    /// A warp has come to the SM.
    fn warp_started(&mut self, warp: &WarpState<'_>) {}

    /// A warp has left, and its number is free for another.
    fn warp_ended(&mut self, warp: &WarpState<'_>) {}

    /// Narrows down the warps of one sub-core that could issue now. `sm.scheduler` chooses among those that are left.
    /// If none is, nothing issues. The wait of a warp that is held back counts as `not_selected`.
    fn select(&mut self, candidates: &mut Candidates<'_>) {}

    /// A warp issues its next instruction.
    fn issued(&mut self, warp: &WarpState<'_>) {}

    /// How one line of a load or a store is to use L1. Of several mechanisms, the one that uses it least decides.
    fn route(&mut self, access: &L1Access) -> Route {
        Route::Usual
    }

    /// One line of a load, a store or an atomic has gone through L1. This is the time to ask for prefetches.
    fn looked_up(&mut self, access: &L1Access, outcome: LookUp, prefetches: &mut Prefetches) {}

    /// Sectors of the line at `address` have come for L1, from as far away as `level`.
    fn filled(&mut self, address: u64, level: Level, cycle: u64) {}

    /// The line at `address` has had to leave L1.
    fn evicted(&mut self, address: u64, cycle: u64) {}

    /// L1 has been emptied, as it is for each kernel.
    fn emptied(&mut self, cycle: u64) {}
}

/// A warp, and the instruction that it issues next.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WarpState<'a> {
    /// The present cycle.
    pub cycle: u64,
    /// Its number in the SM, below 256.
    pub number: usize,
    /// Its sub-core.
    pub sub_core: usize,
    /// Its kernel's launch.
    pub launch: &'a Launch,
    /// The linear index of its block in the grid.
    pub block: u64,
    /// Its number in that block.
    pub number_in_block: u32,
    /// The cycle in which it came to the SM.
    pub started_at: u64,
    /// How many instructions it has issued.
    pub issued: u64,
    /// The place of its next instruction, as in [`super::Origin::pc`].
    pub pc: u64,
    /// What kind of instruction that is.
    pub next: NextInstruction,
    /// Its opcode, registers and control bits.
    pub instruction: &'a Instruction,
    /// The lanes that will execute it.
    pub lanes: Mask,
    /// Their addresses, if it has any.
    pub addresses: Option<Addresses<'a>>,
}

/// The kinds of instruction that mechanisms most often tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NextInstruction {
    /// A load from global, local or texture memory, or through a generic address.
    Load,
    /// Such a store.
    Store,
    /// Such an atomic or reduction.
    Atomic,
    /// Any access to shared memory.
    Shared,
    /// A barrier of the block.
    Barrier,
    /// A branch, a call or a return.
    Branch,
    /// Anything else.
    Other,
}

/// The warps of a sub-core that could issue in this cycle.
pub struct Candidates<'a> {
    pub(crate) slots: u32,
    pub(crate) state: &'a dyn Fn(usize) -> WarpState<'a>,
    pub(crate) cycle: u64,
}

impl<'a> Candidates<'a> {
    /// The present cycle.
    pub fn cycle(&self) -> u64 {
        self.cycle
    }

    /// Those that are left.
    pub fn iter(&self) -> impl Iterator<Item = WarpState<'a>> + use<'a> {
        bits(self.slots).map(self.state)
    }

    /// Holds back those for which `may_issue` is false.
    pub fn retain(&mut self, mut may_issue: impl FnMut(&WarpState<'a>) -> bool) {
        self.slots = bits(self.slots).filter(|&slot| may_issue(&(self.state)(slot))).map(|slot| 1 << slot).sum();
    }

    /// Keeps only those with the least `key`, which gives them priority over the others.
    pub fn prefer<K: Ord>(&mut self, key: impl Fn(&WarpState<'a>) -> K) {
        if let Some(least) = self.iter().map(|warp| key(&warp)).min() {
            self.retain(|warp| key(warp) == least);
        }
    }
}

/// What one instruction wants of one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct L1Access {
    /// When it reaches L1.
    pub cycle: u64,
    /// The instruction, as in [`super::Origin::pc`].
    pub pc: u64,
    /// The [`WarpState::number`] of its warp.
    pub warp: usize,
    /// What it does.
    pub kind: AccessKind,
    /// Whether it is to local memory.
    pub is_local: bool,
    /// The address of the line, a multiple of 128.
    pub line: u64,
    /// The first address that it wants in that line.
    pub address: u64,
    /// The distance from there to the end of the last.
    pub bytes: u64,
    /// The position of this line among those of the instruction, from 0.
    pub position: usize,
    /// How many lines the instruction touches.
    pub lines: usize,
    /// How many more reads the SM can have on their way to L2.
    pub free_reads: u32,
}

/// How an access uses L1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Route {
    /// As its instruction says.
    Usual,
    /// A load may hit, but a miss leaves nothing in L1. A store leaves nothing there either.
    NoAllocate,
    /// It goes to L2 without looking.
    Bypass,
}

/// What an access found in L1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LookUp {
    /// All that it wanted. For a store, its line.
    Hit,
    /// What was missing is already on its way.
    Pending,
    /// It has to ask L2.
    Miss,
    /// It did not look.
    Bypassed,
}

/// Takes a mechanism's requests for prefetches. They follow the access through the load-store unit, and use the same
/// bandwidth. Those for which the SM has no free reads are dropped, and so is all of a range beyond its first 4 KiB.
#[derive(Debug, Default)]
pub struct Prefetches(pub(crate) Vec<(Range<u64>, Level)>);

impl Prefetches {
    /// Brings the sectors of `addresses` into L1.
    pub fn to_l1(&mut self, addresses: Range<u64>) {
        self.0.push((addresses, Level::L1));
    }

    /// Brings them only as far as L2.
    pub fn to_l2(&mut self, addresses: Range<u64>) {
        self.0.push((addresses, Level::L2));
    }
}
