//! What a replay produces: counters, histograms and caveats, for each kernel and for the run.

mod caveats;
mod histogram;
mod kernel;
mod packed;
mod run;
mod scaling;
mod tally;
mod transfer;

pub(crate) use self::caveats::Caveat;
pub use self::histogram::Histogram;
pub use self::kernel::{BlockSpan, HotAtomics, InstructionResult, Interval, KernelResult, MemoryResult};
pub(crate) use self::packed::PackedResult;
pub use self::run::{End, Observer, Outcome, Progress};
pub(crate) use self::tally::{Tallies, Tally};
pub use self::transfer::{TransferKind, TransferResult};
pub use crate::base::{Counter, Counters, Counts, Level, Stall, Stalls};
