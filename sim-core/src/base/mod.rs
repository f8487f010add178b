//! What every part of the model is built from: time, lines of memory, counters, and containers for things in flight.

mod agenda;
mod counters;
mod hash;
mod kernel_slot;
mod level;
mod line;
mod mail;
mod pc;
mod prefetch;
mod slab;
mod suggest;
mod time;

use warpline_parser::Mask;

pub(crate) use self::agenda::Agenda;
pub use self::counters::{Counter, Counters, Counts, Stall, Stalls};
pub(crate) use self::hash::{Divisor, scatter, spread, unspread};
pub(crate) use self::kernel_slot::{BySlot, KernelSlot};
pub use self::level::Level;
pub(crate) use self::line::{Bytes, LINE_BYTES, Line, SECTOR_BYTES, Sectors};
pub(crate) use self::mail::{Arrivals, Inbox, Mail, Sender, Sorter};
pub(crate) use self::pc::Pc;
pub(crate) use self::prefetch::{HOST_LINE_BYTES, MESSAGES_AHEAD, prefetch, prefetch_bytes};
pub(crate) use self::slab::Slab;
pub use self::suggest::closest;
pub(crate) use self::suggest::unknown;
pub(crate) use self::time::{Cycle, Port, Ticks};

/// The positions of the set bits, lowest first. Sets of warps, gates and counters are kept as bits, like sets of lanes.
#[inline]
pub(crate) fn bits(word: u32) -> impl Iterator<Item = usize> {
    Mask(word).lanes()
}
