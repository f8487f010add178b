//! The frame section: a piece of each of several neighbouring warps, each predicted from those before it.

use std::ops::Range;
use std::sync::Arc;

use super::columns::{Column, Contents, Cursor, Decoded};
use super::operand::OperandColumns;
use super::path::{PathColumns, PathModel};
use super::shared_deltas::SharedDeltas;
use super::site::{SiteModel, Sites};
use crate::WARP_SIZE;
use crate::common::limits;
use crate::records::detail::decode_detail;
use crate::records::encoding::{Record, Records};
use crate::vectors::with_wide_vectors;

pub struct FrameEncoder {
    path_model: PathModel,
    site_model: SiteModel,
    /// The number of runs in each piece.
    pieces: Column,
    path: PathColumns<Column>,
    operands: OperandColumns<Column>,
    details: Column,
    /// The runs since the last that had a detail.
    plain_runs: u64,
    /// The size of the records so far.
    pub record_bytes: usize,
    /// The instructions of all its frames.
    pub warp_instructions: u64,
}

impl FrameEncoder {
    pub fn new(sites: &Sites) -> Self {
        Self {
            path_model: PathModel::new(sites.instructions()),
            site_model: SiteModel::new(sites),
            pieces: Column::default(),
            path: PathColumns::default(),
            operands: OperandColumns::default(),
            details: Column::default(),
            plain_runs: 0,
            record_bytes: 0,
            warp_instructions: 0,
        }
    }

    pub fn piece(&mut self, sites: &Sites, records: &[u8]) {
        with_wide_vectors(
            #[inline(always)]
            || self.encode_piece(sites, records),
        );
    }

    #[inline(always)]
    fn encode_piece(&mut self, sites: &Sites, mut records: &[u8]) {
        // An empty piece takes memory too.
        self.record_bytes += records.len() + size_of::<usize>();
        self.site_model.piece += 1;
        let (mut runs, mut scratch) = (0, [0; WARP_SIZE]);
        while let Some(mut record) = Record::take(&mut records) {
            let run = record.run;
            self.path_model.encode(run, &mut self.path);
            for site in sites.of(run) {
                let position = self.site_model.position(site);
                self.operands.encode(&mut self.site_model, position, &mut record, &mut scratch);
            }
            self.plain_runs += 1;
            if let Some(detail) = record.detail() {
                self.details.unsigned(std::mem::take(&mut self.plain_runs));
                self.details.bytes(detail);
            }
            (runs, self.warp_instructions) = (runs + 1, self.warp_instructions + u64::from(run.length));
        }
        self.pieces.unsigned(runs);
    }

    /// Gives the frame, and starts the next with the same memory.
    pub fn finish(&mut self) -> Contents {
        let PathColumns { symbols: runs, places, masks } = &mut self.path;
        let OperandColumns { symbols, patterns, distances, low, high } = &mut self.operands;
        let columns =
            [&mut self.pieces, runs, places, masks, symbols, patterns, distances, low, high, &mut self.details];
        let contents = Contents::new(&columns);
        columns.into_iter().for_each(|column| column.0.clear());
        self.path_model.restart();
        self.site_model.restart();
        (self.plain_runs, self.record_bytes) = (0, 0);
        contents
    }
}

/// A decoded frame.
pub struct Frame {
    records: Vec<u8>,
    /// Where each piece starts, and where the last ends.
    bounds: Vec<usize>,
    pub shared_deltas: Arc<[i64]>,
}

impl Frame {
    /// Decodes the contents of a section that must hold `count` pieces.
    pub fn decode(contents: &[u8], sites: &Sites, count: u64) -> Decoded<Self> {
        let [mut pieces, runs, places, masks, symbols, patterns, distances, low, high, mut details] =
            Cursor::split(contents)?;
        let mut path = PathColumns { symbols: runs, places, masks };
        let mut operands = OperandColumns { symbols, patterns, distances, low, high };
        let (mut path_model, mut site_model) = (PathModel::new(sites.instructions()), SiteModel::new(sites));
        let (mut records, mut bounds, mut shared) = (Records::default(), vec![0], SharedDeltas::default());
        let next_detail = |details: &mut Cursor<'_>| if details.is_empty() { Ok(0) } else { details.unsigned() };
        let mut runs_to_detail = next_detail(&mut details)?;
        for _ in 0..count {
            site_model.piece += 1;
            for _ in 0..pieces.unsigned()? {
                let run = path_model.decode(&mut path)?;
                records.begin(run);
                for site in sites.of(run) {
                    operands.decode(&mut site_model, site, run.mask, &mut records, &mut shared)?;
                }
                runs_to_detail = runs_to_detail.wrapping_sub(1);
                if runs_to_detail == 0 {
                    records.detail(checked_detail(details.bytes()?)?);
                    runs_to_detail = next_detail(&mut details)?;
                }
                limits::SECTION_BYTES.check(records.bytes().len())?;
            }
            bounds.push(records.bytes().len());
        }
        Ok(Self { records: records.into_bytes(), bounds, shared_deltas: shared.finish() })
    }

    /// The records of some consecutive pieces.
    pub fn pieces(&self, pieces: Range<usize>) -> &[u8] {
        &self.records[self.bounds[pieces.start]..self.bounds[pieces.end]]
    }
}

fn checked_detail(encoded: &[u8]) -> Decoded<&[u8]> {
    limits::DETAIL_BYTES.check(encoded.len())?;
    decode_detail(encoded).map(|_| encoded)
}
