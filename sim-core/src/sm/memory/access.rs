//! A memory instruction in flight.

use crate::base::{Cycle, KernelSlot, Pc};
use crate::memory::{Purpose, Requester};
use crate::policy::{AccessKind, Origin};
use crate::program::{CachePolicy, Gate, Hints, Op, Slots};
use crate::results::{Counter, Level, Stall, Tallies};
use crate::sm::warp::{Warp, WarpId};

/// What an instruction asks of the load-store unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// Wavefronts through the banks, and no more.
    OnChip,
    /// A load through L1.
    Load,
    /// Requests straight to L2.
    Direct(Purpose),
    Store,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub work: Work,
    /// Where its hits in L1 are counted.
    pub hit_counter: Option<Counter>,
    pub hints: Hints,
    /// What mechanisms are told that it does.
    pub kind: AccessKind,
    pub cache_policy: CachePolicy,
    pub warp: WarpId,
    pub generation: u32,
    pub kernel: KernelSlot,
    /// The instruction's index in the code.
    pub index: u32,
    pub pc: Pc,
    pub gate: Gate,
    /// The entries of the warp's scoreboard that wait for its result, and the counters that wait for its sources.
    pub writes: Slots,
    pub reads: u32,
    pub issued: Cycle,
    /// When it can enter the unit; once it has, when its result is there as far as is known.
    pub ready: Cycle,
    pub wavefronts: u32,
    pub latency: u32,
    /// The farthest that it has had to go; none for what is not a load.
    pub level: Option<Level>,
    /// The answers from L2 that it still waits for.
    pub unanswered: u16,
}

impl Access {
    /// The instruction that `warp` issues at `now`, and which leaves its address stage at `start`.
    #[inline]
    pub fn new(warp: &Warp, (op, pc): (&Op, Pc), (now, start): (Cycle, Cycle)) -> Self {
        Self {
            work: Work::OnChip,
            hit_counter: None,
            hints: Hints::default(),
            kind: AccessKind::Load,
            cache_policy: CachePolicy::default(),
            warp: warp.id,
            generation: warp.generation,
            kernel: warp.kernel,
            index: warp.index,
            pc,
            gate: op.gate,
            writes: warp.result_slots(op),
            reads: op.reads,
            issued: now,
            ready: start,
            wavefronts: 1,
            latency: op.latency,
            level: None,
            unanswered: 0,
        }
    }

    /// A prefetch that a mechanism has asked for after this access. No warp waits for it.
    pub fn prefetch(&self, work: Work) -> Self {
        let (hints, cache_policy, writes) = Default::default();
        let (kind, hit_counter, level) = (AccessKind::Prefetch, None, None);
        Self { work, kind, hit_counter, hints, cache_policy, writes, reads: 0, level, unanswered: 0, ..*self }
    }

    pub fn requester(&self, sm: usize) -> Requester {
        Requester { kind: self.kind, origin: Some(Origin { pc: self.pc.address(), sm, warp: self.warp.index() }) }
    }

    /// Takes an answer that came from `level` and was in at `received`, and tells whether it was the last.
    #[inline]
    pub fn take_answer(&mut self, received: Cycle, level: Level) -> bool {
        self.ready = self.ready.max(received + self.latency);
        self.level = self.level.map(|nearer| nearer.max(level));
        self.unanswered -= 1;
        self.unanswered == 0
    }

    /// The reason that a warp is given while it waits for this instruction.
    #[inline]
    pub fn stall(&self) -> Stall {
        if self.gate == Gate::Mio { Stall::ShortScoreboard } else { Stall::LongScoreboard }
    }

    /// The same for a warp that waits for its result, or for a fence after it.
    #[inline]
    pub fn result_stall(&self) -> Stall {
        if self.writes.counters & Slots::STORES == 0 { self.stall() } else { Stall::Membar }
    }

    /// Counts how long it has taken, if it is a load.
    #[inline]
    pub fn record_latency(&self, tallies: &mut Tallies) {
        if let Some(level) = self.level {
            tallies[self.kernel].record_latency(level, self.ready.since(self.issued));
        }
    }
}
