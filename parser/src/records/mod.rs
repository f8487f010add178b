//! Groups a kernel's instructions by block and warp, in whatever order they arrive and with bounded memory.
//!
//! A [`Collector`] buffers the records of open blocks. When a block is closed, or the buffers are full, what it has so
//! far becomes a *part* in the [`Spill`]: the size of each warp's records, then the records. A warp is then its
//! extents in the parts of its block, in order.

pub mod detail;
pub mod encoding;
pub mod reader;
mod spill;

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::encoding::{Recorded, Records};
use self::reader::{PieceReader, Pieces};
use self::spill::Spill;
use crate::{Addresses, Block, Blocks, Detail, Mask, Result};

/// The buffers of open blocks may hold this much, and the spill as much again before it takes a file.
const MEMORY_BYTES: usize = 24 << 20;
/// What each warp of an open block holds in replay.
const PIECE_BYTES: usize = 4 << 10;

/// A warp of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WarpId {
    pub block: u64,
    pub warp: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    block: u64,
    offset: u64,
}

pub struct Collector {
    warps_per_block: usize,
    memory_bytes: usize,
    /// The block last written to is kept out of the map, which spares a look-up for each instruction.
    current: Option<(u64, Vec<Records>)>,
    open: FxHashMap<u64, Vec<Records>>,
    /// The emptied buffers of a block, for the next one.
    spare: Option<Vec<Records>>,
    buffered_bytes: usize,
    spill: Spill,
    parts: Vec<Part>,
    warp_instructions: u64,
}

impl Collector {
    /// A collector whose temporary file, if it needs one, is in `folder`.
    pub fn new(warps_per_block: u64, folder: PathBuf) -> Self {
        Self::with_memory(warps_per_block, folder, MEMORY_BYTES)
    }

    fn with_memory(warps_per_block: u64, folder: PathBuf, memory_bytes: usize) -> Self {
        Self {
            warps_per_block: warps_per_block as usize,
            memory_bytes,
            current: None,
            open: FxHashMap::default(),
            spare: None,
            buffered_bytes: 0,
            spill: Spill::new(folder, memory_bytes),
            parts: Vec::new(),
            warp_instructions: 0,
        }
    }

    /// Appends one instruction to a warp. `operands` is empty if `mask` is.
    #[inline]
    pub fn push(
        &mut self,
        id: WarpId,
        (index, mask): (u32, Mask),
        operands: &[Addresses<'_>],
        detail: Option<&Detail>,
    ) -> Result<()> {
        let records = &mut self.open(id.block)[id.warp as usize];
        let before = records.bytes().len();
        records.step(index, mask);
        for &addresses in operands {
            records.operand(addresses);
        }
        if let Some(detail) = detail {
            records.add_detail(detail);
        }
        self.buffered_bytes += records.bytes().len() - before;
        self.warp_instructions += 1;
        if self.buffered_bytes > self.memory_bytes { self.close_all() } else { Ok(()) }
    }

    /// Appends whole records to a warp. Their instructions are not counted.
    pub fn append(&mut self, id: WarpId, recorded: Recorded<'_>) -> Result<()> {
        self.buffered_bytes += self.open(id.block)[id.warp as usize].append(recorded).len();
        if self.buffered_bytes > self.memory_bytes { self.close_all() } else { Ok(()) }
    }

    /// Takes back the buffers that [`Collector::remove`] has given, to spare allocations.
    pub fn reuse(&mut self, mut warps: Vec<Records>) {
        // Each buffer keeps its largest size, so those of long warps could add up.
        if warps.iter().all(|warp| warp.bytes().len() <= self.memory_bytes / self.warps_per_block) {
            warps.iter_mut().for_each(Records::clear);
            self.spare = Some(warps);
        }
    }

    /// Opens a block, which then counts as recorded even if nothing is pushed to it.
    #[inline]
    pub fn open(&mut self, block: u64) -> &mut [Records] {
        if self.current.as_ref().is_none_or(|&(current, _)| current != block) {
            self.switch_to(block);
        }
        self.current.as_mut().map_or(&mut [], |(_, warps)| warps)
    }

    fn switch_to(&mut self, block: u64) {
        let warps = self.open.remove(&block).unwrap_or_else(|| {
            self.buffered_bytes += self.warps_per_block * size_of::<Records>();
            self.spare.take().unwrap_or_else(|| (0..self.warps_per_block).map(|_| Records::default()).collect())
        });
        self.open.extend(self.current.replace((block, warps)));
    }

    /// Whether any block has been moved to the spill.
    pub fn has_spilled(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Removes an open block, and returns what is buffered for each of its warps.
    pub fn remove(&mut self, block: u64) -> Option<Vec<Records>> {
        let current = self.current.take_if(|(current, _)| *current == block);
        let warps = current.map(|(_, warps)| warps).or_else(|| self.open.remove(&block))?;
        self.buffered_bytes -= warps.iter().map(|warp| size_of::<Records>() + warp.bytes().len()).sum::<usize>();
        Some(warps)
    }

    /// Moves what a block has so far to the spill.
    pub fn close(&mut self, block: u64) -> Result<()> {
        let Some(warps) = self.remove(block) else { return Ok(()) };
        self.parts.push(Part { block, offset: self.spill.len() });
        let sizes: Vec<u8> = warps.iter().flat_map(|warp| (warp.bytes().len() as u32).to_le_bytes()).collect();
        self.spill.append(&sizes)?;
        warps.iter().try_for_each(|warp| self.spill.append(warp.bytes()))
    }

    #[cold]
    fn close_all(&mut self) -> Result<()> {
        let mut blocks: Vec<u64> =
            self.open.keys().chain(self.current.iter().map(|(block, _)| block)).copied().collect();
        blocks.sort_unstable();
        blocks.into_iter().try_for_each(|block| self.close(block))
    }

    pub fn finish(mut self) -> Result<CollectedBlocks> {
        self.close_all()?;
        self.parts.sort_unstable();
        let is_first = |&at: &usize| at == 0 || self.parts[at - 1].block != self.parts[at].block;
        Ok(CollectedBlocks {
            first_parts: (0..self.parts.len()).filter(is_first).collect(),
            warps_per_block: self.warps_per_block,
            spill: Arc::new(self.spill),
            parts: self.parts,
            warp_instructions: self.warp_instructions,
        })
    }
}

/// A collected kernel.
pub struct CollectedBlocks {
    warps_per_block: usize,
    spill: Arc<Spill>,
    parts: Vec<Part>,
    /// Where each block starts in `parts`.
    first_parts: Vec<usize>,
    warp_instructions: u64,
}

impl CollectedBlocks {
    /// The linear index of the `n`-th block, and its warps in pieces of at most `piece_bytes` or one record.
    pub fn block(&self, n: u64, piece_bytes: usize) -> Result<(u64, Vec<Extents>)> {
        let parts = &self.parts[self.first_parts[n as usize]..];
        let index = parts[0].block;
        let empty = || Extents { spill: Arc::clone(&self.spill), piece_bytes, remaining: Vec::new() };
        let mut warps: Vec<_> = std::iter::repeat_with(empty).take(self.warps_per_block).collect();
        let mut sizes = Vec::new();
        for part in parts.iter().take_while(|part| part.block == index) {
            self.spill.read(part.offset, 4 * self.warps_per_block, &mut sizes)?;
            let mut offset = part.offset + sizes.len() as u64;
            for (warp, &size) in warps.iter_mut().zip(sizes.as_chunks().0) {
                let size = u32::from_le_bytes(size) as usize;
                warp.remaining.extend((size > 0).then_some((offset, size)));
                offset += size as u64;
            }
        }
        warps.iter_mut().for_each(|warp| warp.remaining.reverse());
        Ok((index, warps))
    }
}

impl Blocks for CollectedBlocks {
    fn count(&self) -> u64 {
        self.first_parts.len() as u64
    }

    fn warp_instructions(&self) -> u64 {
        self.warp_instructions
    }

    fn open(&self, n: u64) -> Result<Block> {
        let (index, warps) = self.block(n, PIECE_BYTES)?;
        Ok(Block { index, warps: warps.into_iter().map(PieceReader::boxed).collect() })
    }
}

/// What is left of one warp in the spill.
pub struct Extents {
    spill: Arc<Spill>,
    piece_bytes: usize,
    /// Offsets and sizes, the next one last.
    remaining: Vec<(u64, usize)>,
}

impl Pieces for Extents {
    fn next(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        piece.clear();
        let Some((offset, size)) = self.remaining.pop() else { return Ok(()) };
        self.spill.read(offset, size.min(self.piece_bytes), piece)?;
        if piece.len() < size {
            let whole = encoding::piece_size(piece, self.piece_bytes);
            if whole > piece.len() {
                self.spill.read(offset, whole, piece)?;
            }
            piece.truncate(whole);
            self.remaining.extend((whole < size).then_some((offset + whole as u64, size - whole)));
        }
        Ok(())
    }
}
