//! Opens the blocks of a stored launch, and decodes each frame once if memory allows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::directory::{Directory, Group};
use super::file::SectionFile;
use super::frame::Frame;
use super::section::FRAME;
use super::site::Sites;
use crate::records::reader::{Piece, PieceReader, Pieces, ShortWarp};
use crate::{Block, Blocks, Result, WarpReader};

/// A decoded frame is cached until all of its blocks have been opened, and at most this many frames are. A replay's
/// first wave of blocks draws on as many frames at once as an SM holds blocks.
const CACHED_FRAMES: usize = 40;
/// Pieces decoded for warps that lag far behind may take this much. Beyond it, their frames are decoded again.
const WAITING_BYTES: usize = 32 << 20;

type SharedFrame = Arc<OnceLock<Result<Frame>>>;

struct CachedFrame {
    number: usize,
    frame: SharedFrame,
    unopened_blocks: u64,
}

pub struct StoredBlocks {
    frames: Arc<Frames>,
    warp_instructions: u64,
    /// Newest first.
    kept: Mutex<VecDeque<CachedFrame>>,
}

/// What the open blocks of a launch share.
struct Frames {
    file: Arc<SectionFile>,
    sites: Arc<Sites>,
    directory: Directory,
    warps_per_block: usize,
    waiting_bytes: AtomicUsize,
}

impl Frames {
    fn decode(&self, frame: usize, blocks: u64) -> Result<Frame> {
        let pieces = blocks * self.warps_per_block as u64;
        self.file.read(self.directory.frames[frame], FRAME, |contents| Frame::decode(contents, &self.sites, pieces))
    }
}

impl StoredBlocks {
    pub fn new(
        file: Arc<SectionFile>,
        sites: Arc<Sites>,
        directory: Directory,
        warps_per_block: u64,
        warp_instructions: u64,
    ) -> Self {
        let warps_per_block = warps_per_block as usize;
        let frames = Arc::new(Frames { file, sites, directory, warps_per_block, waiting_bytes: AtomicUsize::new(0) });
        Self { frames, warp_instructions, kept: Mutex::default() }
    }

    /// The place for the frame of `group`, from which `opening` blocks are taken, and whether it is new. The thread
    /// that gets a new place is the one to fill it.
    fn place(&self, group: &Group, opening: u64) -> (SharedFrame, bool) {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let found = kept.iter().position(|kept| kept.number == group.frames.start);
        if found.is_none() {
            kept.truncate(CACHED_FRAMES - 1);
            let unopened_blocks = group.blocks.end - group.blocks.start;
            kept.push_front(CachedFrame { number: group.frames.start, frame: SharedFrame::default(), unopened_blocks });
        }
        let position = found.unwrap_or(0);
        let frame = Arc::clone(&kept[position].frame);
        kept[position].unopened_blocks -= opening;
        if kept[position].unopened_blocks == 0 {
            kept.remove(position);
        }
        (frame, found.is_none())
    }

    fn fill<'a>(&self, place: &'a SharedFrame, group: &Group) -> &'a Result<Frame> {
        place.get_or_init(|| self.frames.decode(group.frames.start, group.blocks.end - group.blocks.start))
    }

    /// Decodes the frame after that of `group`, which is better than to wait while another thread decodes that one.
    fn read_ahead(&self, group: &Group) {
        let next = (group.blocks.end < self.count()).then(|| self.frames.directory.group(group.blocks.end));
        if let Some(next) = next.filter(|next| next.frames.len() == 1)
            && let (place, true) = self.place(next, 0)
        {
            self.fill(&place, next);
        }
    }
}

impl Blocks for StoredBlocks {
    fn count(&self) -> u64 {
        self.frames.directory.blocks
    }

    fn warp_instructions(&self) -> u64 {
        self.warp_instructions
    }

    fn index(&self, n: u64) -> Result<u64> {
        Ok(self.frames.directory.index(n))
    }

    fn open(&self, n: u64) -> Result<Block> {
        let group @ Group { blocks, frames } = self.frames.directory.group(n);
        let warps = 0..self.frames.warps_per_block;
        let warps = if frames.len() == 1 {
            let (place, is_new) = self.place(group, 1);
            if !is_new && place.get().is_none() {
                self.read_ahead(group);
            }
            let frame = self.fill(&place, group);
            let (frame, first) = (frame.as_ref().map_err(Clone::clone)?, (n - blocks.start) as usize * warps.len());
            // A copy, so that a block which runs for long does not keep the whole frame in memory.
            let block = Arc::new(copy_of(frame, first..first + warps.len()));
            let offset = |warp| frame.pieces(first..first + warp).len();
            let reader = |warp| ShortWarp { block: Arc::clone(&block), unread: offset(warp)..offset(warp + 1) };
            warps.map(|warp| Box::new(reader(warp)) as Box<dyn WarpReader>).collect()
        } else {
            let queues = warps.clone().map(|_| Queue { pieces: VecDeque::new(), frames: frames.clone() }).collect();
            let block = Arc::new(LongBlock { frames: Arc::clone(&self.frames), queues: Mutex::new(queues) });
            warps
                .map(|warp| {
                    PieceReader::boxed(LongWarp { block: Arc::clone(&block), warp, shared_deltas: Arc::default() })
                })
                .collect()
        };
        Ok(Block { index: self.frames.directory.index(n), warps })
    }
}

fn copy_of(frame: &Frame, pieces: Range<usize>) -> Piece {
    Piece { records: frame.pieces(pieces).to_vec(), shared_deltas: Arc::clone(&frame.shared_deltas) }
}

/// A block of several frames. The warp that first needs a frame decodes it for the others too.
struct LongBlock {
    frames: Arc<Frames>,
    queues: Mutex<Vec<Queue>>,
}

/// What is left of a warp: decoded pieces, and then frames.
struct Queue {
    pieces: VecDeque<Piece>,
    frames: Range<usize>,
}

struct LongWarp {
    block: Arc<LongBlock>,
    warp: usize,
    shared_deltas: Arc<[i64]>,
}

impl LongBlock {
    /// Gives a frame's pieces to the warps whose next it is.
    fn distribute(&self, number: usize, queues: &mut [Queue]) -> Result<()> {
        let (frame, waiting_bytes) = (self.frames.decode(number, 1)?, &self.frames.waiting_bytes);
        for (warp, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| queue.frames.start == number) {
            let piece = frame.pieces(warp..warp + 1);
            if piece.is_empty() {
                queue.frames.start = queue.frames.end;
            } else if queue.pieces.is_empty() || waiting_bytes.load(Ordering::Relaxed) < WAITING_BYTES {
                waiting_bytes.fetch_add(piece.len(), Ordering::Relaxed);
                queue.pieces.push_back(copy_of(&frame, warp..warp + 1));
                queue.frames.start += 1;
            }
        }
        Ok(())
    }
}

impl Pieces for LongWarp {
    fn next(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        let mut queues = self.block.queues.lock().unwrap_or_else(PoisonError::into_inner);
        let Queue { pieces, frames } = &queues[self.warp];
        if pieces.is_empty() && !frames.is_empty() {
            self.block.distribute(frames.start, &mut queues)?;
        }
        Piece { records: *piece, shared_deltas: self.shared_deltas } =
            queues[self.warp].pieces.pop_front().unwrap_or_default();
        self.block.frames.waiting_bytes.fetch_sub(piece.len(), Ordering::Relaxed);
        Ok(())
    }

    fn shared_deltas(&self) -> Arc<[i64]> {
        Arc::clone(&self.shared_deltas)
    }
}
