//! The [`WarpReader`]s: they turn records into batches.

use std::ops::Range;
use std::sync::Arc;

use super::encoding::Record;
use crate::{Batch, Result, WARP_SIZE, WarpReader};

/// Records of about this size make one batch. Replay keeps thousands of batches, and is bound by host cache misses.
const BATCH_BYTES: usize = 384;

/// Whole records, with the shared deltas that they refer to.
#[derive(Default)]
pub struct Piece {
    pub records: Vec<u8>,
    pub shared_deltas: Arc<[i64]>,
}

impl Piece {
    /// Fills `batch` from the start of `unread`, and takes that off.
    #[inline]
    fn read(&self, unread: &mut Range<usize>, batch: &mut Batch) {
        let (mut bytes, mut scratch) = (&self.records[unread.clone()], [0; WARP_SIZE]);
        let enough = bytes.len().saturating_sub(BATCH_BYTES);
        while bytes.len() > enough
            && let Some(record) = Record::take(&mut bytes)
        {
            record.append_to(batch, &self.shared_deltas, &mut scratch);
        }
        unread.start = unread.end - bytes.len();
    }
}

/// Reads a warp that lies within one piece, beside the other warps of its block.
pub struct ShortWarp {
    pub block: Arc<Piece>,
    pub unread: Range<usize>,
}

impl WarpReader for ShortWarp {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        batch.clear();
        self.block.read(&mut self.unread, batch);
        Ok(())
    }
}

/// The records of one warp, a piece at a time.
pub trait Pieces: Send {
    /// Replaces `piece` with the next whole records, and leaves it empty at the end.
    fn next(&mut self, piece: &mut Vec<u8>) -> Result<()>;

    /// The shared deltas that those records refer to.
    fn shared_deltas(&self) -> Arc<[i64]> {
        Arc::default()
    }
}

/// Reads a warp of any length, wherever its pieces come from.
pub struct PieceReader<P> {
    piece: Piece,
    unread: Range<usize>,
    rest: P,
}

impl<P: Pieces + 'static> PieceReader<P> {
    pub fn boxed(pieces: P) -> Box<dyn WarpReader> {
        Box::new(Self { piece: Piece::default(), unread: 0..0, rest: pieces })
    }
}

impl<P: Pieces> WarpReader for PieceReader<P> {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        batch.clear();
        if self.unread.is_empty() {
            self.unread = 0..0;
            self.rest.next(&mut self.piece.records)?;
            (self.unread.end, self.piece.shared_deltas) = (self.piece.records.len(), self.rest.shared_deltas());
        }
        self.piece.read(&mut self.unread, batch);
        Ok(())
    }
}
