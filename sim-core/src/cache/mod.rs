//! The parts that L1 and the L2 slices have in common: a tag store, and a table of misses in flight.

mod entry;
mod marks;
mod misses;
mod priority;
mod replacement;
mod tags;

pub(crate) use self::entry::Entry;
pub(crate) use self::misses::Misses;
pub(crate) use self::priority::Eviction;
pub(crate) use self::replacement::Requester;
pub(crate) use self::tags::{Allocation, Set, TagStore};
