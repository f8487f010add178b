//! Where the executor puts what warps have executed.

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
