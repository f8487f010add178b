//! Takes a launch's instructions in any order, and writes them as frames in the order of their blocks.

use std::collections::BTreeSet;

use super::directory::{Directory, GROUP_BLOCKS};
use super::frame::FrameEncoder;
use super::function::Function;
use super::writer::Writer;
use crate::common::limits;
use crate::records::encoding::{self, Recorded, Records};
use crate::records::reader::Pieces;
use crate::records::{Collector, WarpId};
use crate::{Addresses, Batch, Blocks, Detail, Launch, Result, Run};

/// The records in a frame of whole blocks: enough to compress well, and few enough for the host's cache.
const FRAME_BYTES: usize = 512 << 10;
/// A replay holds one piece of each open warp. Pieces are sized so that `OPEN_WARPS` of them fit in `OPEN_BYTES`.
const OPEN_BYTES: u64 = 48 << 20;
const OPEN_WARPS: u64 = 8192;
/// A GPU has registers for that many warps if each thread has no more than this.
const FEW_REGISTERS: u64 = 32;

/// Writes one launch, with memory that does not grow with it. If it is dropped unfinished, the launch is left out.
pub struct KernelWriter<'w> {
    frames: FrameWriter<'w>,
    name: String,
    launch: Launch,
    warps_per_block: u64,
    grid_blocks: u64,
    collector: Collector,
    /// The blocks before this have been written.
    next_block: u64,
    /// Later blocks that are finished, and wait for it.
    finished: BTreeSet<u64>,
}

impl<'w> KernelWriter<'w> {
    pub(super) fn new(writer: &'w mut Writer, launch: Launch, name: String, function: Function) -> Self {
        let (warps_per_block, grid_blocks) = (launch.warps_per_block(), launch.grid.volume());
        let most_open = OPEN_WARPS * FEW_REGISTERS / u64::from(launch.registers).clamp(FEW_REGISTERS, 256);
        let open_warps = grid_blocks.saturating_mul(warps_per_block).min(most_open);
        let piece_bytes = (OPEN_BYTES / open_warps).min(FRAME_BYTES as u64 / warps_per_block) as usize;
        Self {
            collector: Collector::new(warps_per_block, writer.output.spill_folder()),
            frames: FrameWriter {
                encoder: FrameEncoder::new(&function.sites),
                writer,
                function,
                piece_bytes,
                directory: Directory::default(),
            },
            name,
            launch,
            warps_per_block,
            grid_blocks,
            next_block: 0,
            finished: BTreeSet::new(),
        }
    }

    /// Appends a run to a warp. `addresses` has the operands of its memory instructions in order, or none if no lane
    /// executes. Blocks are named by their linear index, and warps and blocks may interleave in any way.
    pub fn push(&mut self, block: u64, warp: u32, run: Run, addresses: &[Addresses<'_>]) -> Result<()> {
        self.push_detailed(WarpId { block, warp }, run, addresses, None)
    }

    /// The same, with a `detail` for the last instruction of the run.
    pub fn push_with_detail(
        &mut self,
        (block, warp): (u64, u32),
        run: Run,
        addresses: &[Addresses<'_>],
        detail: &Detail,
    ) -> Result<()> {
        self.push_detailed(WarpId { block, warp }, run, addresses, Some(detail))
    }

    fn push_detailed(
        &mut self,
        id: WarpId,
        run: Run,
        mut addresses: &[Addresses<'_>],
        detail: Option<&Detail>,
    ) -> Result<()> {
        self.check(id, run, addresses).map_err(|cause| self.frames.writer.output.refusal(cause))?;
        let end = run.first + run.length;
        for index in run.first..end {
            let operands;
            (operands, addresses) =
                addresses.split_at(self.frames.function.sites.of(Run { first: index, length: 1, ..run }).len());
            self.collector.push(id, (index, run.mask), operands, detail.filter(|_| index + 1 == end))?;
        }
        Ok(())
    }

    /// Appends whole records to a warp. They must lie within the code, and each of their memory instructions must
    /// have its operands.
    pub fn push_records(&mut self, block: u64, warp: u32, recorded: Recorded<'_>) -> Result<()> {
        let id = WarpId { block, warp };
        self.check_place(id, Run::default()).map_err(|cause| self.frames.writer.output.refusal(cause))?;
        if recorded.0.is_empty() { Ok(()) } else { self.collector.append(id, recorded) }
    }

    fn check(&self, id: WarpId, run: Run, addresses: &[Addresses<'_>]) -> std::result::Result<(), String> {
        let has_its_deltas = |operand: &Addresses<'_>| match operand {
            Addresses::Strided { .. } => true,
            Addresses::Deltas { deltas, .. } => deltas.len() + 1 == run.mask.count(),
        };
        self.check_place(id, run)?;
        if addresses.len() != self.frames.function.sites.of(run).len() || !addresses.iter().all(has_its_deltas) {
            return Err(format!("{run:?} has the wrong number of operands or deltas"));
        }
        Ok(())
    }

    #[inline]
    fn check_place(&self, WarpId { block, warp }: WarpId, run: Run) -> std::result::Result<(), String> {
        if block >= self.grid_blocks || u64::from(warp) >= self.warps_per_block {
            Err(format!("it has no warp {warp} of block {block}"))
        } else if block < self.next_block {
            Err(format!("block {block} went on after it had finished"))
        } else if run.first as usize + run.length as usize > self.frames.function.sites.instructions() {
            Err(format!("{run:?} lies outside its code"))
        } else {
            Ok(())
        }
    }

    /// [`Launch::add_caveat`], for a doubt that arises while the kernel runs.
    pub fn add_caveat(&mut self, kind: impl Into<String>, message: impl Into<String>) {
        self.launch.add_caveat(kind, message);
    }

    /// Says that only a sample of the blocks has been pushed, and how many warp instructions all of them executed.
    pub fn mark_sampled(&mut self, warp_instructions: u64) {
        self.launch.sampled_from = Some(warp_instructions);
    }

    /// Says that nothing more will be pushed to a block. If blocks finish nearly in order, this spares a temporary file.
    pub fn finish_block(&mut self, block: u64) -> Result<()> {
        if self.collector.has_spilled() {
            return self.collector.close(block);
        }
        if block != self.next_block {
            self.finished.insert(block);
        }
        while self.next_block == block || self.finished.remove(&self.next_block) {
            if let Some(warps) = self.collector.remove(self.next_block) {
                self.frames.block_in_memory(self.next_block, &warps)?;
                self.collector.reuse(warps);
            }
            self.next_block += 1;
        }
        Ok(())
    }

    /// Writes what is left, and then the launch itself.
    pub fn finish(self) -> Result<()> {
        let Self { mut frames, name, launch, collector, .. } = self;
        let collected = collector.finish()?;
        for n in 0..collected.count() {
            let (index, warps) = collected.block(n, frames.piece_bytes)?;
            frames.block(index, warps)?;
        }
        frames.end_group()?;
        frames.writer.write_launch(
            &launch,
            (name, frames.function),
            &frames.directory,
            frames.encoder.warp_instructions,
        )
    }

    /// Writes a launch that has been read from elsewhere.
    pub(super) fn copy(mut self, blocks: &dyn Blocks) -> Result<()> {
        let mut batch = Batch::default();
        for n in 0..blocks.count() {
            let block = blocks.open(n)?;
            if !self.collector.has_spilled() {
                self.next_block = self.next_block.max(block.index);
            }
            self.collector.open(block.index);
            for (warp, mut reader) in (0..).zip(block.warps) {
                while reader.read_more(&mut batch)? {
                    self.push_batch(block.index, warp, &batch)?;
                }
            }
            self.finish_block(block.index)?;
        }
        self.finish()
    }

    /// [`KernelWriter::push`] for all runs of a batch, with their details.
    pub fn push_batch(&mut self, block: u64, warp: u32, batch: &Batch) -> Result<()> {
        let operands: Vec<_> = (0..).map_while(|n| batch.addresses(n)).collect();
        let mut rest = &operands[..];
        for (n, &run) in batch.runs().iter().enumerate() {
            let own = rest.split_off(..self.frames.function.sites.of(run).len()).unwrap_or_default();
            self.push_detailed(WarpId { block, warp }, run, own, batch.detail(n))?;
        }
        Ok(())
    }
}

/// Puts blocks into groups and frames.
struct FrameWriter<'w> {
    writer: &'w mut Writer,
    function: Function,
    piece_bytes: usize,
    directory: Directory,
    encoder: FrameEncoder,
}

impl FrameWriter<'_> {
    fn block_in_memory(&mut self, index: u64, warps: &[Records]) -> Result<()> {
        // A block that is cut has frames of its own, which compress less well. That is not worth it for two pieces.
        if warps.iter().any(|warp| warp.bytes().len() > 2 * self.piece_bytes) {
            return self.block(index, warps.iter().map(|warp| InMemory::new(warp, self.piece_bytes)).collect());
        }
        if self.begin_block(index, warps.iter().map(Records::bytes)) { self.end_group() } else { Ok(()) }
    }

    /// Adds the first piece of each warp of a block, and says whether the group is full.
    fn begin_block<'p>(&mut self, index: u64, slice: impl Iterator<Item = &'p [u8]>) -> bool {
        self.directory.add_blocks(index, 1);
        self.add(slice) >= FRAME_BYTES || self.directory.ungrouped().blocks.count() as u64 == GROUP_BLOCKS
    }

    fn block(&mut self, index: u64, mut warps: Vec<impl Pieces>) -> Result<()> {
        let mut next_slice = |slice: &mut Vec<Vec<u8>>| {
            slice.resize_with(warps.len(), Vec::new);
            warps.iter_mut().zip(slice.iter_mut()).try_for_each(|(warp, piece)| warp.next(piece))?;
            Result::Ok(slice.iter().any(|piece| !piece.is_empty()))
        };
        let (mut first, mut later) = (Vec::new(), Vec::new());
        next_slice(&mut first)?;
        let is_long = next_slice(&mut later)?;
        if is_long {
            self.end_group()?;
        }
        let is_full = self.begin_block(index, first.iter().map(Vec::as_slice));
        let mut has_more = is_long;
        while has_more {
            self.end_frame()?;
            self.add(later.iter().map(Vec::as_slice));
            has_more = next_slice(&mut later)?;
        }
        if is_long || is_full { self.end_group() } else { Ok(()) }
    }

    /// Adds a piece of each warp of a block to the open frame, and returns its size.
    fn add<'p>(&mut self, slice: impl Iterator<Item = &'p [u8]>) -> usize {
        slice.for_each(|piece| self.encoder.piece(&self.function.sites, piece));
        self.encoder.record_bytes
    }

    fn end_frame(&mut self) -> Result<bool> {
        if self.encoder.record_bytes == 0 {
            return Ok(false);
        }
        let output = &mut self.writer.output;
        limits::SECTION_BYTES.check(self.encoder.record_bytes).map_err(|cause| output.refusal(cause))?;
        self.directory.frames.push(self.function.write_frame(self.encoder.finish(), output)?);
        Ok(true)
    }

    fn end_group(&mut self) -> Result<()> {
        if self.end_frame()? {
            self.directory.end_group();
        }
        Ok(())
    }
}

/// What is left of a warp that never left memory.
struct InMemory<'a> {
    records: &'a [u8],
    piece_bytes: usize,
}

impl<'a> InMemory<'a> {
    fn new(warp: &'a Records, piece_bytes: usize) -> Self {
        Self { records: warp.bytes(), piece_bytes }
    }
}

impl Pieces for InMemory<'_> {
    fn next(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        let (next, rest) = self.records.split_at(encoding::piece_size(self.records, self.piece_bytes));
        next.clone_into(piece);
        self.records = rest;
        Ok(())
    }
}
