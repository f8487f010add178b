//! How a warp is held in memory: as records that each stand alone, so that a warp can be cut between any two.
//!
//! A record is a [`Run`] followed by tagged items: its memory operands in order, then perhaps a [`Detail`]. Only this
//! module writes records and they never outlive the process, so reading them needs no checks.

use std::ops::Range;
use std::sync::Arc;

use crate::common::{limits, metadata};
use crate::{Addresses, Batch, Detail, Mask, Run, Transfers, WARP_SIZE};

/// First instruction (4 bytes), mask (4), length (1) and the size of the items (3).
pub const HEADER_BYTES: usize = 12;
/// The most instructions in a record.
pub const LONGEST_RUN: u32 = 255;
/// The most that an operand with a stride takes: its tag, its base and the stride.
pub const STRIDED_BYTES: usize = 17;
/// A record takes no more instructions once it is this large, which keeps batches small.
const FULL_BYTES: usize = 256;

const STRIDE_32: u8 = 0;
const STRIDE_64: u8 = 1;
const DELTAS_16: u8 = 2;
const DELTAS_32: u8 = 3;
const DELTAS_64: u8 = 4;
const DETAIL: u8 = 5;
/// Deltas that are kept beside the records, by their position there. Only a decoded frame has them.
const SHARED_DELTAS: u8 = 6;

/// A warp's records, being written.
#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Where the last record starts.
    last: usize,
    /// The instruction and mask that would extend it.
    continuation: Option<(u32, Mask)>,
}

impl Records {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Appends one instruction, to the last record if it can.
    #[inline]
    pub fn step(&mut self, index: u32, mask: Mask) {
        if self.continuation == Some((index, mask))
            && self.bytes.len() - self.last < FULL_BYTES
            && u32::from(self.bytes[self.last + 8]) < LONGEST_RUN
        {
            self.bytes[self.last + 8] += 1;
        } else {
            self.begin(Run { first: index, length: 1, mask });
        }
        self.continuation = Some((index + 1, mask));
    }

    /// Starts a record of at most [`LONGEST_RUN`] instructions.
    #[inline]
    pub fn begin(&mut self, run: Run) {
        self.last = self.bytes.len();
        let header = u128::from(run.first) | u128::from(run.mask.0) << 32 | u128::from(run.length) << 64;
        self.bytes.extend_from_slice(&header.to_le_bytes()[..HEADER_BYTES]);
    }

    /// Appends a memory operand to the last record. Equal deltas become a stride.
    #[inline]
    pub fn operand(&mut self, addresses: Addresses<'_>) {
        match addresses {
            Addresses::Strided { base, stride } => self.strided(base, stride),
            Addresses::Deltas { base, deltas } => self.deltas(base, deltas),
        }
        self.note_size();
    }

    /// Appends again the operand that lies at `earlier` in these records, with another base.
    #[inline]
    pub fn repeat_operand(&mut self, earlier: Range<usize>, base: u64) {
        let start = self.bytes.len();
        self.bytes.extend_from_within(earlier);
        self.bytes[start + 1..][..8].copy_from_slice(&base.to_le_bytes());
        self.note_size();
    }

    /// Appends an operand whose `count` deltas lie at `start` among those that are shared.
    #[inline]
    pub fn shared_operand(&mut self, base: u64, start: u16, count: u8) {
        let item =
            u128::from(SHARED_DELTAS) | u128::from(base) << 8 | u128::from(start) << 72 | u128::from(count) << 88;
        self.bytes.extend_from_slice(&item.to_le_bytes()[..12]);
        self.note_size();
    }

    #[inline]
    fn strided(&mut self, base: u64, stride: i64) {
        let item = u128::from(base) << 8 | u128::from(stride as u32) << 72;
        if i32::try_from(stride).is_ok() {
            self.bytes.extend_from_slice(&(item | u128::from(STRIDE_32)).to_le_bytes()[..13]);
        } else {
            self.tag_and_base(STRIDE_64, base);
            self.bytes.extend_from_slice(&stride.to_le_bytes());
        }
    }

    fn deltas(&mut self, base: u64, deltas: &[i64]) {
        let stride = deltas.first().copied().unwrap_or(0);
        let (mut differences, mut magnitudes) = (0, 0);
        for &delta in deltas {
            differences |= delta ^ stride;
            magnitudes |= delta ^ (delta >> 63);
        }
        if differences == 0 {
            self.strided(base, stride);
        } else if magnitudes <= i16::MAX.into() {
            self.narrowed::<2>(DELTAS_16, base, deltas);
        } else if magnitudes <= i32::MAX.into() {
            self.narrowed::<4>(DELTAS_32, base, deltas);
        } else {
            self.narrowed::<8>(DELTAS_64, base, deltas);
        }
    }

    fn narrowed<const WIDTH: usize>(&mut self, tag: u8, base: u64, deltas: &[i64]) {
        self.tag_and_base(tag, base);
        let start = self.bytes.len();
        self.bytes.resize(start + deltas.len() * WIDTH, 0);
        for (field, delta) in self.bytes[start..].chunks_exact_mut(WIDTH).zip(deltas) {
            field.copy_from_slice(&delta.to_le_bytes()[..WIDTH]);
        }
    }

    fn tag_and_base(&mut self, tag: u8, base: u64) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(&base.to_le_bytes());
    }

    /// Ends the last record with the detail of its last instruction, from [`encode_detail`].
    pub fn detail(&mut self, encoded: &[u8]) {
        self.bytes.push(DETAIL);
        self.bytes.extend_from_slice(encoded);
        self.note_size();
        self.continuation = None;
    }

    #[inline]
    fn note_size(&mut self) {
        let size = (self.bytes.len() - self.last - HEADER_BYTES) as u32;
        self.bytes[self.last + 9..][..3].copy_from_slice(&size.to_le_bytes()[..3]);
    }
}

/// One record, being read.
pub struct Record<'a> {
    pub run: Run,
    items: &'a [u8],
}

impl<'a> Record<'a> {
    /// The size of the record that `bytes` starts with, if its header is all there.
    #[inline]
    pub fn size(bytes: &[u8]) -> Option<usize> {
        let &[.., low, middle, high] = bytes.first_chunk::<HEADER_BYTES>()?;
        Some(HEADER_BYTES + u32::from_le_bytes([low, middle, high, 0]) as usize)
    }

    /// Takes the first record off `bytes`.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut record = bytes.split_off(..Self::size(bytes)?)?;
        let [first, mask, rest] = [(); 3].map(|()| u32::from_le_bytes(take(&mut record)));
        Some(Self { run: Run { first, length: rest & 0xff, mask: Mask(mask) }, items: record })
    }

    /// The next memory operand.
    #[inline]
    pub fn operand<'s>(&mut self, scratch: &'s mut [i64; WARP_SIZE - 1]) -> Option<Addresses<'s>> {
        let (&tag, rest) = self.items.split_first().filter(|&(&tag, _)| tag != DETAIL)?;
        self.items = rest;
        let base = u64::from_le_bytes(take(&mut self.items));
        match tag {
            STRIDE_32 => Some(Addresses::Strided { base, stride: i32::from_le_bytes(take(&mut self.items)).into() }),
            STRIDE_64 => Some(Addresses::Strided { base, stride: i64::from_le_bytes(take(&mut self.items)) }),
            _ => {
                let deltas = &mut scratch[..self.run.mask.count() - 1];
                match tag {
                    DELTAS_16 => self.widen(deltas, |field| i16::from_le_bytes(field).into()),
                    DELTAS_32 => self.widen(deltas, |field| i32::from_le_bytes(field).into()),
                    _ => self.widen(deltas, i64::from_le_bytes),
                }
                Some(Addresses::Deltas { base, deltas })
            }
        }
    }

    #[inline]
    fn widen<const WIDTH: usize>(&mut self, deltas: &mut [i64], value: impl Fn([u8; WIDTH]) -> i64) {
        let (fields, rest) = self.items.split_at(deltas.len() * WIDTH);
        for (delta, &field) in deltas.iter_mut().zip(fields.as_chunks().0) {
            *delta = value(field);
        }
        self.items = rest;
    }

    /// The encoded detail, once every operand has been read.
    #[inline]
    pub fn detail(&self) -> Option<&'a [u8]> {
        self.items.strip_prefix(&[DETAIL])
    }

    /// Appends the whole record to `batch`.
    #[inline]
    pub fn append_to(mut self, batch: &mut Batch, shared_deltas: &Arc<[i64]>, scratch: &mut [i64; WARP_SIZE - 1]) {
        batch.push_run(self.run);
        loop {
            if let Some(mut rest) = self.items.strip_prefix(&[SHARED_DELTAS]) {
                let (base, start) = (u64::from_le_bytes(take(&mut rest)), u16::from_le_bytes(take(&mut rest)));
                batch.push_shared(base, shared_deltas, start.into(), u8::from_le_bytes(take(&mut rest)));
                self.items = rest;
            } else if let Some(addresses) = self.operand(scratch) {
                batch.push_addresses(addresses);
            } else {
                break;
            }
        }
        if let Some(detail) = self.detail().and_then(|encoded| decode_detail(encoded).ok()) {
            batch.push_detail(detail);
        }
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (field, rest) = bytes.split_first_chunk().expect("records are whole");
    *bytes = rest;
    *field
}

/// The stored form of [`Detail`], with each address of a transfer as its distance from the one before.
type StoredDetail = (Vec<Vec<u64>>, Option<(u64, u64, Option<u64>, u64, u64, Vec<i64>)>);
/// What follows it from format version 2 on, unless all of that is empty: waits, signals, pauses, the cache policy and
/// the repeats of a box.
type StoredTiming = (Vec<(u8, u32)>, u32, u64, u64, u32, Vec<(u32, i64)>);

pub fn encode_detail(detail: &Detail) -> Vec<u8> {
    let transfers = detail.transfers.as_ref().map(|all| {
        let mut previous = 0;
        let step = |&address: &u64| address.wrapping_sub(std::mem::replace(&mut previous, address)) as i64;
        let steps = all.addresses.iter().map(step).collect();
        (all.bytes_each, all.mbarrier, all.multicast, all.bytes, all.out_of_bounds_bytes, steps)
    });
    let stored: StoredDetail = (detail.values.clone(), transfers);
    let Detail { ref waits, signals, pause_nanoseconds, pause_cycles, cache_policy, .. } = *detail;
    let repeats = detail.transfers.as_ref().map_or_else(Vec::new, |all| all.repeats.clone());
    let timing: StoredTiming = (waits.clone(), signals.0, pause_nanoseconds, pause_cycles, cache_policy, repeats);
    if timing == StoredTiming::default() { metadata::encode(&stored) } else { metadata::encode(&(stored, timing)) }
}

pub fn decode_detail(encoded: &[u8]) -> Result<Detail, String> {
    let ((values, transfers), size): (StoredDetail, _) = metadata::decode_first(encoded)?;
    let (waits, signals, pause_nanoseconds, pause_cycles, cache_policy, repeats): StoredTiming =
        if size < encoded.len() { metadata::decode(&encoded[size..])? } else { StoredTiming::default() };
    let transfers = transfers.map(|(bytes_each, mbarrier, multicast, bytes, out_of_bounds_bytes, steps)| {
        let mut address = 0u64;
        let advance = |step| {
            address = address.wrapping_add_signed(step);
            address
        };
        let addresses = steps.into_iter().map(advance).collect();
        Transfers { bytes_each, mbarrier, multicast, bytes, out_of_bounds_bytes, addresses, repeats }
    });
    transfers.iter().try_for_each(|all| limits::TRANSFERS.check(all.count().try_into().unwrap_or(usize::MAX)))?;
    Ok(Detail { values, transfers, waits, signals: Mask(signals), pause_nanoseconds, pause_cycles, cache_policy })
}

/// The size of the records at the start of `bytes` that fit in `limit`, or of the first if none does.
pub fn piece_size(bytes: &[u8], limit: usize) -> usize {
    let mut size = Record::size(bytes).unwrap_or(0);
    while let Some(next) = bytes.get(size..).and_then(Record::size).filter(|next| size + next <= limit) {
        size += next;
    }
    size
}
