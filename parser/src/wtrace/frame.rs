//! The frame section: a piece of each of several neighbouring warps, each predicted from those before it.

use std::ops::Range;
use std::sync::Arc;

use super::columns::{Column, Cursor, Decoded};
use super::operand::{FEW_DELTAS, OperandColumns};
use super::path::{PathColumns, PathModel};
use super::shared_deltas::SharedDeltas;
use super::site::{SiteModel, Sites};
use crate::common::limits;
use crate::records::encoding::{self, Record, Records};
use crate::{Mask, WARP_SIZE};

pub struct FrameEncoder {
    path_model: PathModel,
    site_model: SiteModel,
    /// By the position of a site, the mask and the stored deltas of its last operand. A stride has no deltas.
    last_deltas: Vec<(Mask, Vec<u8>)>,
    /// The number of runs in each piece.
    pieces: Column,
    path: PathColumns<Column>,
    operands: OperandColumns<Column>,
    details: Column,
    /// The runs since the last that had a detail.
    plain_runs: u64,
    /// The size of the records so far.
    pub record_bytes: usize,
}

impl FrameEncoder {
    pub fn new(sites: &Sites) -> Self {
        Self {
            path_model: PathModel::new(sites.instructions()),
            site_model: SiteModel::new(sites),
            last_deltas: Vec::new(),
            pieces: Column::default(),
            path: PathColumns::default(),
            operands: OperandColumns::default(),
            details: Column::default(),
            plain_runs: 0,
            record_bytes: 0,
        }
    }

    pub fn piece(&mut self, sites: &Sites, mut records: &[u8]) {
        // An empty piece takes memory too.
        self.record_bytes += records.len() + size_of::<usize>();
        self.site_model.piece += 1;
        let (mut runs, mut scratch) = (0, [0; WARP_SIZE - 1]);
        while let Some(mut record) = Record::take(&mut records) {
            let run = record.run;
            self.path_model.encode(run, &mut self.path);
            for site in sites.of(run) {
                self.operand(site, &mut record, &mut scratch);
            }
            self.plain_runs += 1;
            if let Some(detail) = record.detail() {
                self.details.unsigned(std::mem::take(&mut self.plain_runs));
                self.details.bytes(detail);
            }
            runs += 1;
        }
        self.pieces.unsigned(runs);
    }

    /// Most sites repeat their deltas, which shows without unpacking them.
    #[inline]
    fn operand(&mut self, site: usize, record: &mut Record<'_>, scratch: &mut [i64; WARP_SIZE - 1]) {
        let (position, mask) = (self.site_model.position(site), record.run.mask);
        if position >= self.last_deltas.len() {
            self.last_deltas.resize_with(position + 1, Default::default);
        }
        let (last_mask, last_deltas) = &mut self.last_deltas[position];
        match record.peek_deltas() {
            Some((base, stored)) if mask == *last_mask && stored == *last_deltas && mask.count() > FEW_DELTAS => {
                record.skip_deltas(stored);
                return self.operands.encode_repeat(&mut self.site_model, position, mask, base);
            }
            Some((_, stored)) => {
                *last_mask = mask;
                stored.clone_into(last_deltas);
            }
            None => last_deltas.clear(),
        }
        let addresses = record.operand(scratch).expect("a run has an operand for each site");
        self.operands.encode(&mut self.site_model, position, mask, addresses);
    }

    pub fn finish(self) -> [Column; 10] {
        let PathColumns { symbols: runs, places, masks } = self.path;
        let OperandColumns { symbols, patterns, distances, low, high } = self.operands;
        [self.pieces, runs, places, masks, symbols, patterns, distances, low, high, self.details]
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
    encoding::decode_detail(encoded).map(|_| encoded)
}
