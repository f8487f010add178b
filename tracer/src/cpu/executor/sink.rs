//! Where the executor puts what warps have executed.

use std::ops::Range;

use warpline_parser::{KernelWriter, Recorded};

use crate::error::Result;

/// Hears what each warp of a launch executes. Warps and blocks interleave in any way.
pub(crate) trait Sink {
    /// The blocks that it wants to hear of. The others run without making records.
    fn wanted_blocks(&self) -> Vec<Range<u64>> {
        std::iter::once(0..u64::MAX).collect()
    }

    /// Takes the next piece of a warp.
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()>;

    /// Nothing more will come from this block.
    fn finish_block(&mut self, _block: u64) -> Result<()> {
        Ok(())
    }

    /// The launch has ended. A trace of all its blocks would have this many instructions.
    fn finish_launch(&mut self, _warp_instructions: u64) {}
}

impl Sink for KernelWriter<'_> {
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        Ok(self.push_records(block, warp, recorded)?)
    }

    fn finish_block(&mut self, block: u64) -> Result<()> {
        Ok(KernelWriter::finish_block(self, block)?)
    }
}

/// Records only some blocks of a launch.
pub(crate) struct SampleSink<'a, 'w> {
    pub(crate) writer: &'a mut KernelWriter<'w>,
    pub(crate) blocks: Vec<Range<u64>>,
}

impl Sink for SampleSink<'_, '_> {
    fn wanted_blocks(&self) -> Vec<Range<u64>> {
        self.blocks.clone()
    }

    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        Sink::push(self.writer, block, warp, recorded)
    }

    fn finish_block(&mut self, block: u64) -> Result<()> {
        Sink::finish_block(self.writer, block)
    }

    fn finish_launch(&mut self, warp_instructions: u64) {
        self.writer.mark_sampled(warp_instructions);
    }
}
