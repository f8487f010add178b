//! What a warp works with during one turn, and how what it executes gets into its records.

use std::ops::Range;

use warpline_parser::{Detail, Mask, Run};

use super::Program;
use super::block::Barriers;
use super::waits::Waits;
use crate::cpu::machine::{Fault, Step};

/// A turn ends at the first jump after this many instructions.
pub(super) const TURN_INSTRUCTIONS: u64 = 1 << 14;

/// What a warp is lent for one turn, and what it has done in that.
pub(super) struct Turn<'a> {
    pub(super) program: &'a Program,
    pub(super) barriers: &'a mut Barriers,
    pub(super) waits: &'a mut Waits,
    pub(super) sharers: u8,
    /// The index of the last instruction so far.
    pub(super) last_index: u32,
    pub(super) instructions: u64,
    /// Whether it has made an access that is ordered with those of other warps.
    pub(super) has_read: bool,
}

/// Why the loop over instructions stopped.
pub(super) enum Stop {
    /// The turn is over.
    Turn,
    /// These lanes have called the driver's function at this address.
    DriverCall {
        address: u64,
        lanes: u32,
    },
    /// A load has narrowly missed its allocation; the warp can go on.
    Stray(Fault),
    Fault(Fault),
    Unsupported(String),
}

impl<'a> Turn<'a> {
    pub(super) fn new(program: &'a Program, barriers: &'a mut Barriers, waits: &'a mut Waits, sharers: u8) -> Self {
        Self { program, barriers, waits, sharers, last_index: 0, instructions: 0, has_read: false }
    }

    /// Notes that `lanes` execute these instructions. Only the last may have operands, which are recorded next.
    #[inline(always)]
    pub(super) fn note(&mut self, Range { start: first, end }: Range<u32>, lanes: u32, step: &mut Step<'_>) {
        self.instructions += u64::from(end - first);
        self.last_index = end - 1;
        if let Some(records) = &mut step.records {
            records.steps(Run { first, length: end - first, mask: Mask(lanes) });
        }
    }
}

/// Gives the last instruction its detail, unless that is empty.
pub(super) fn add_detail(detail: Detail, step: &mut Step<'_>) {
    if let Some(records) = step.records.as_mut().filter(|_| detail != Detail::default()) {
        records.add_detail(&detail);
    }
}
