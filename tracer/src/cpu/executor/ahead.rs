//! Running some blocks ahead of their turn, on any host thread. All that they do stays in a [`Part`] until it is
//! committed, so a part that turns out to be wrong can simply be dropped.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use warpline_parser::{Recorded, Records};

use super::Sink;
use super::block::Block;
use super::queue::Next;
use super::setup::{LaunchState, Surroundings};
use crate::cpu::machine::Journal;
use crate::error::Result;

/// A part that needs more memory than this is given up. That bounds what the threads hold.
const MAX_BYTES: usize = 32 << 20;
/// So is one that runs for seconds. Only blocks that run in their turn are watched for deadlocks and can be interrupted.
const MAX_INSTRUCTIONS: u64 = 1 << 26;

/// Consecutive blocks, and what came of them.
#[derive(Default)]
pub(super) struct Part {
    pub(super) blocks: Range<u64>,
    /// It is void if the blocks did not run to their end.
    pub(super) journal: Journal,
    pub(super) instructions: u64,
    /// The estimate of their time, one after another.
    pub(super) cycles: u64,
    records: Records,
    /// The block, the warp and the place in `records` of each piece, in the order in which the warps handed them over.
    pieces: Vec<(u64, u32, Range<usize>)>,
}

impl Part {
    /// Tells `sink` what it would have heard if the blocks had run in their turn.
    pub(super) fn report(&self, sink: &mut dyn Sink) -> Result<()> {
        for of_block in self.pieces.chunk_by(|one, next| one.0 == next.0) {
            for (block, warp, place) in of_block {
                sink.push(*block, *warp, self.records.part(place.clone()))?;
            }
            sink.finish_block(of_block[0].0)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.records.bytes().len() + size_of_val(&self.pieces[..])
    }
}

/// One host thread's block slot.
pub(super) struct Runner<'a> {
    around: Surroundings<'a>,
    slot: u64,
    block: Block,
    state: LaunchState,
}

impl<'a> Runner<'a> {
    /// There must be scratch memory for `slot`.
    pub(super) fn new(around: Surroundings<'a>, slot: u64) -> Self {
        Self { around, slot, block: Block::new(around.setup, slot), state: LaunchState::default() }
    }

    /// Runs the blocks of `part`, and replaces the rest of it. It gives up once it `is_cancelled`.
    pub(super) fn run(&mut self, part: &mut Part, is_cancelled: &AtomicBool) {
        part.journal.clear();
        part.records.clear();
        part.pieces.clear();
        (self.state.journal, self.state.instructions, part.cycles) = (Some(std::mem::take(&mut part.journal)), 0, 0);
        let has_ended = part.blocks.clone().all(|index| self.run_block(index, part, is_cancelled).is_some());
        self.block.wipe(self.around.memory, self.state.activity.stack_depth);
        (part.journal, part.instructions) = (self.state.journal.take().unwrap_or_default(), self.state.instructions);
        if !has_ended {
            part.journal.is_void = true;
            *self = Self::new(self.around, self.slot);
        }
    }

    /// Gives up at anything unusual, such as a fault or a call of the driver. The block meets it again in its turn.
    fn run_block(&mut self, index: u64, part: &mut Part, is_cancelled: &AtomicBool) -> Option<()> {
        let Self { around, block, state, .. } = self;
        block.start(*around, state, (index, index % around.setup.max_resident), 0);
        while let Some((_, Next::Warp(id))) = state.waits.queue.pop() {
            block.run_warp(id.number as usize, *around, state).ok()?;
            let warp = &mut block.warps[id.number as usize];
            warp.driver_call.is_none().then_some(())?;
            let keep = |recorded: Recorded<'_>| {
                part.pieces.push((index, id.number, part.records.append(recorded)));
                Ok(())
            };
            warp.hand_over(keep).ok()?;
            let journal = state.journal.as_ref()?;
            let is_too_long = part.bytes() + journal.bytes() > MAX_BYTES || state.instructions > MAX_INSTRUCTIONS;
            if journal.is_void || is_too_long || is_cancelled.load(Relaxed) {
                return None;
            }
        }
        part.cycles += block.latest_time();
        block.is_finished().then_some(())
    }
}
