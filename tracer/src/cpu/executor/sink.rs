//! Where the executor puts what warps have executed.

use std::ops::Range;

use warpline_parser::{KernelWriter, Recorded};

use crate::error::Result;

/// Hears what each warp of a launch executes. Warps and blocks interleave in any way.
pub(crate) trait Sink {
    /// Takes the next piece of a warp.
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()>;

    /// Nothing more will come from this block.
    fn finish_block(&mut self, _block: u64) -> Result<()> {
        Ok(())
    }
}

impl Sink for KernelWriter<'_> {
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        Ok(self.push_records(block, warp, recorded)?)
    }

    fn finish_block(&mut self, block: u64) -> Result<()> {
        Ok(KernelWriter::finish_block(self, block)?)
    }
}

/// Records only some blocks of a launch, and counts the instructions of all.
pub(crate) struct SampleSink<'a, 'w> {
    pub(crate) writer: &'a mut KernelWriter<'w>,
    pub(crate) blocks: Vec<Range<u64>>,
    pub(crate) warp_instructions: u64,
}

impl Sink for SampleSink<'_, '_> {
    fn push(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        self.warp_instructions += recorded.warp_instructions();
        let is_wanted = self.blocks.iter().any(|wanted| wanted.contains(&block));
        if is_wanted { Sink::push(self.writer, block, warp, recorded) } else { Ok(()) }
    }

    fn finish_block(&mut self, block: u64) -> Result<()> {
        Sink::finish_block(self.writer, block)
    }
}
