//! The decisions that a researcher can replace, each a small trait. `docs/extending.md` is their manual.
//!
//! A [`crate::Mechanism`] gives an implementation a name, by which a description chooses it. Each hardware unit gets an
//! instance of its own, which must be deterministic for results to be reproducible.
//!
//! | Trait | Decides | One for each | Chosen by |
//! |---|---|---|---|
//! | [`SmPolicy`] | Which warps may issue, what bypasses L1, what to prefetch | SM | `sm.mechanism` |
//! | [`IssuePolicy`] | Which of those warps issues | sub-core | `sm.scheduler` |
//! | [`ReplacementPolicy`] | Which line is evicted, if any | L1 or L2 slice | `l1.replacement`, `l2.replacement` |
//! | [`BlockPolicy`] | Which block goes to which SM, and when | GPU | `launch.scheduler` |
//! | [`AddressPolicy`] | The slice, channel, bank and row of an address | GPU | `address_map.policy` |
//! | [`DramPolicy`] | Which request is served | DRAM channel | `dram.scheduler` |

mod address;
mod blocks;
mod dram;
mod hooks;
mod issue;
mod replacement;
mod setup;
mod sm;

pub use self::address::{AddressPolicy, Geometry, Location};
pub use self::blocks::{BlockChoice, BlockPolicy, Offer, SmLoad, WaitingKernel};
pub(crate) use self::blocks::{Dispatch, Unplaced};
pub(crate) use self::dram::{Bank, Queued};
pub use self::dram::{DramPolicy, DramQueue, DramRequest};
pub(crate) use self::hooks::{Hooks, Instance, Maker, Named, Policies, built_in, maker};
pub(crate) use self::issue::History;
pub use self::issue::{IssuePolicy, ReadyWarps, WarpSlot};
pub(crate) use self::replacement::Oldest;
pub use self::replacement::{AccessKind, CacheAccess, Origin, ReplacementPolicy};
pub(crate) use self::setup::{Blame, Ledger, Patience};
pub use self::setup::{Count, MechanismCounter, Setup};
pub use self::sm::{Candidates, L1Access, LookUp, NextInstruction, Prefetches, Route, SmPolicy, WarpState};
pub use crate::base::{Level, Stall, Stalls};
