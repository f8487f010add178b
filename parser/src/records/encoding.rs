//! How a warp is held in memory: as records that each stand alone, so that a warp can be cut between any two.
//!
//! A record is a [`Run`] followed by tagged items: its memory operands in order, then perhaps a [`Detail`]. Only this
//! module writes records and they never outlive the process, so reading them needs no checks.

use std::ops::Range;
use std::sync::Arc;

use super::detail::{decode_detail, encode_detail};
use crate::{Addresses, Batch, Detail, Mask, Run, WARP_SIZE};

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
    continuation: Continuation,
}

/// The instruction and the mask that would extend the last record, as one number. By default, there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Continuation(u64);

impl Continuation {
    #[inline(always)]
    fn new(index: u32, mask: Mask) -> Self {
        Self(u64::from(!index) << 32 | u64::from(mask.0))
    }
}

/// A place in [`Records`] to go back to.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordsMark {
    bytes: usize,
    last: usize,
    /// The instructions that the last record had.
    length: u8,
    continuation: Continuation,
}

/// Whole records of one warp.
#[derive(Clone, Copy, Debug)]
pub struct Recorded<'a>(pub(crate) &'a [u8]);

impl<'a> Recorded<'a> {
    pub(crate) fn records(mut self) -> impl Iterator<Item = Record<'a>> {
        std::iter::from_fn(move || Record::take(&mut self.0))
    }

    /// Replaces the contents of `batch` with them.
    pub fn read(self, batch: &mut Batch) {
        let (mut scratch, no_shared_deltas) = ([0; WARP_SIZE], Arc::default());
        batch.clear();
        self.records().for_each(|record| record.append_to(batch, &no_shared_deltas, &mut scratch));
    }
}

impl Records {
    /// The records as they lie in memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// All that it holds.
    #[inline]
    pub fn all(&self) -> Recorded<'_> {
        Recorded(&self.bytes)
    }

    /// Appends whole records, and says where [`Records::part`] finds them.
    #[inline]
    pub fn append(&mut self, Recorded(bytes): Recorded<'_>) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.continuation = Continuation::default();
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    /// The records that one call of [`Records::append`] has added.
    #[inline]
    pub fn part(&self, place: Range<usize>) -> Recorded<'_> {
        Recorded(&self.bytes[place])
    }

    /// Empties it, keeping its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.last, self.continuation) = Default::default();
    }

    /// Where it ends now.
    pub fn mark(&self) -> RecordsMark {
        let length = self.bytes.get(self.last + 8).copied().unwrap_or(0);
        RecordsMark { bytes: self.bytes.len(), last: self.last, length, continuation: self.continuation }
    }

    /// Takes back all the steps since `mark`.
    pub fn go_back(&mut self, mark: RecordsMark) {
        self.bytes.truncate(mark.bytes);
        (self.last, self.continuation) = (mark.last, mark.continuation);
        if let Some(length) = self.bytes.get_mut(self.last + 8) {
            *length = mark.length;
            self.note_size();
        }
    }

    /// Appends one instruction, to the last record if it can. Its operands and its detail come next.
    #[inline(always)]
    pub fn step(&mut self, index: u32, mask: Mask) {
        self.steps(Run { first: index, length: 1, mask });
    }

    /// [`Records::step`] for each instruction of a run. Only the last of them may have operands.
    #[inline(always)]
    pub fn steps(&mut self, run: Run) {
        let is_extension =
            self.continuation == Continuation::new(run.first, run.mask) && self.bytes.len() - self.last < FULL_BYTES;
        self.continuation = Continuation::new(run.first + run.length, run.mask);
        let old_length = if is_extension { u32::from(self.bytes[self.last + 8]) } else { 0 };
        if old_length + run.length > LONGEST_RUN {
            self.overflow(run, is_extension);
        } else if is_extension {
            self.bytes[self.last + 8] = (old_length + run.length) as u8;
        } else {
            self.begin(run);
        }
    }

    /// [`Records::steps`] for a run that does not fit in one record.
    #[cold]
    fn overflow(&mut self, run: Run, is_extension: bool) {
        let (mut first, end) = (run.first, run.first + run.length);
        if is_extension {
            first += LONGEST_RUN - u32::from(std::mem::replace(&mut self.bytes[self.last + 8], LONGEST_RUN as u8));
        }
        for first in (first..end).step_by(LONGEST_RUN as usize) {
            self.begin(Run { first, length: LONGEST_RUN.min(end - first), mask: run.mask });
        }
    }

    /// Starts a record of at most [`LONGEST_RUN`] instructions.
    #[inline(always)]
    pub(crate) fn begin(&mut self, run: Run) {
        self.last = self.bytes.len();
        let header = u128::from(run.first) | u128::from(run.mask.0) << 32 | u128::from(run.length) << 64;
        self.bytes.extend_from_slice(&header.to_le_bytes()[..HEADER_BYTES]);
    }

    /// Appends a memory operand to the last record. Equal deltas become a stride.
    #[inline(always)]
    pub fn operand(&mut self, addresses: Addresses<'_>) {
        match addresses {
            Addresses::Strided { base, stride } => self.strided(base, stride),
            Addresses::Deltas { base, deltas } => self.deltas(base, deltas),
        }
        self.note_size();
    }

    /// [`Records::operand`] for the first `count` of `deltas`. The others must be copies of the `first`, which is 0 if
    /// there is none. With a fixed number of narrow deltas, each step here is a few vector instructions.
    #[inline(always)]
    pub fn near_operand(&mut self, base: u64, first: i32, deltas: &[i32; WARP_SIZE], count: usize) {
        let (mut differences, mut magnitudes) = (0, 0);
        for &delta in deltas {
            differences |= delta ^ first;
            magnitudes |= delta ^ (delta >> 31);
        }
        if differences == 0 {
            self.strided(base, first.into());
        } else if magnitudes <= i16::MAX.into() {
            self.first_fields(DELTAS_16, base, deltas, count, |delta| (delta as i16).to_le_bytes());
        } else {
            self.first_fields(DELTAS_32, base, deltas, count, i32::to_le_bytes);
        }
        self.note_size();
    }

    #[inline(always)]
    fn first_fields<const WIDTH: usize>(
        &mut self,
        tag: u8,
        base: u64,
        deltas: &[i32; WARP_SIZE],
        count: usize,
        field: impl Fn(i32) -> [u8; WIDTH],
    ) {
        let mut fields = [[0; WIDTH]; WARP_SIZE];
        for (bytes, &delta) in fields.iter_mut().zip(deltas) {
            *bytes = field(delta);
        }
        self.tag_and_base(tag, base);
        self.bytes.extend_from_slice(fields.as_flattened());
        self.bytes.truncate(self.bytes.len() - (WARP_SIZE - count) * WIDTH);
    }

    /// Appends again the operand that lies at `earlier` in these records, with another base.
    #[inline]
    pub(crate) fn repeat_operand(&mut self, earlier: Range<usize>, base: u64) {
        let start = self.bytes.len();
        self.bytes.extend_from_within(earlier);
        self.bytes[start + 1..][..8].copy_from_slice(&base.to_le_bytes());
        self.note_size();
    }

    /// Appends an operand whose `count` deltas lie at `start` among those that are shared.
    #[inline]
    pub(crate) fn shared_operand(&mut self, base: u64, start: u16, count: u8) {
        let item =
            u128::from(SHARED_DELTAS) | u128::from(base) << 8 | u128::from(start) << 72 | u128::from(count) << 88;
        self.bytes.extend_from_slice(&item.to_le_bytes()[..12]);
        self.note_size();
    }

    #[inline(always)]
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

    #[inline]
    fn tag_and_base(&mut self, tag: u8, base: u64) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(&base.to_le_bytes());
    }

    /// Ends the last record with the detail of its last instruction.
    pub fn add_detail(&mut self, detail: &Detail) {
        self.detail(&encode_detail(detail));
    }

    /// The same for what [`encode_detail`] has given.
    pub(crate) fn detail(&mut self, encoded: &[u8]) {
        self.bytes.push(DETAIL);
        self.bytes.extend_from_slice(encoded);
        self.note_size();
        self.continuation = Continuation::default();
    }

    #[inline(always)]
    fn note_size(&mut self) {
        let size = (self.bytes.len() - self.last - HEADER_BYTES) as u32;
        self.bytes[self.last + 9..][..3].copy_from_slice(&size.to_le_bytes()[..3]);
    }
}

/// One record, being read.
pub struct Record<'a> {
    pub run: Run,
    /// The items that have not been read, and then the `later_bytes` of the records after it.
    items: &'a [u8],
    later_bytes: usize,
}

impl<'a> Record<'a> {
    /// The size of the record that `bytes` starts with, if its header is all there.
    #[inline]
    pub fn size(bytes: &[u8]) -> Option<usize> {
        let &[.., low, middle, high] = bytes.first_chunk::<HEADER_BYTES>()?;
        Some(HEADER_BYTES + u32::from_le_bytes([low, middle, high, 0]) as usize)
    }

    /// Takes the first record off `bytes`.
    #[inline(always)]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut items = *bytes;
        *bytes = bytes.get(Self::size(bytes)?..)?;
        let (first, mask) = (u32::from_le_bytes(take(&mut items)), Mask(u32::from_le_bytes(take(&mut items))));
        let length = u32::from_le_bytes(take(&mut items)) & 0xff;
        Some(Self { run: Run { first, length, mask }, items, later_bytes: bytes.len() })
    }

    /// What follows the tag of the next item, if there is one, and it has this `tag`.
    #[inline(always)]
    fn after_tag(&self, tag: u8) -> Option<&'a [u8]> {
        self.items.strip_prefix(&[tag]).filter(|_| self.items.len() > self.later_bytes)
    }

    /// Takes the next item if it is an operand with this stride, and gives its base. There must be a next item.
    #[inline(always)]
    pub fn operand_with_stride(&mut self, stride: i64) -> Option<u64> {
        let (tag, mut rest) = self.items.split_first()?;
        let (base, own_stride) = (rest.split_off(..8)?.first_chunk()?, rest.split_off(..4)?.first_chunk()?);
        (*tag == STRIDE_32 && i64::from(i32::from_le_bytes(*own_stride)) == stride).then(|| {
            self.items = rest;
            u64::from_le_bytes(*base)
        })
    }

    /// The same for an operand of all 32 lanes, if `deltas` starts with its deltas.
    #[inline(always)]
    pub fn operand_with_deltas(&mut self, deltas: &[i64; WARP_SIZE]) -> Option<u64> {
        let (&tag, rest) = self.items.split_first()?;
        let (base, fields) = rest.split_first_chunk()?;
        self.items = match tag {
            DELTAS_16 => after_deltas(fields, deltas, |field| i16::from_le_bytes(field).into())?,
            DELTAS_32 => after_deltas(fields, deltas, |field| i32::from_le_bytes(field).into())?,
            _ => return None,
        };
        Some(u64::from_le_bytes(*base))
    }

    /// The next memory operand. Its deltas, if it has any, replace the first of `scratch`, and the others are spoilt.
    #[inline(always)]
    pub fn operand<'s>(&mut self, scratch: &'s mut [i64; WARP_SIZE]) -> Option<Addresses<'s>> {
        let (&tag, rest) =
            self.items.split_first().filter(|&(&tag, rest)| tag != DETAIL && rest.len() >= self.later_bytes)?;
        self.items = rest;
        let base = u64::from_le_bytes(take(&mut self.items));
        if tag == STRIDE_32 {
            return Some(Addresses::Strided { base, stride: i32::from_le_bytes(take(&mut self.items)).into() });
        }
        let count = self.run.mask.count().saturating_sub(1);
        match tag {
            STRIDE_64 => return Some(Addresses::Strided { base, stride: i64::from_le_bytes(take(&mut self.items)) }),
            DELTAS_16 => self.widen(scratch, count, |field| i16::from_le_bytes(field).into()),
            DELTAS_32 => self.widen(scratch, count, |field| i32::from_le_bytes(field).into()),
            _ => self.widen(scratch, count, i64::from_le_bytes),
        }
        Some(Addresses::Deltas { base, deltas: &scratch[..count] })
    }

    #[inline(always)]
    fn widen<const WIDTH: usize>(
        &mut self,
        deltas: &mut [i64; WARP_SIZE],
        count: usize,
        value: impl Fn([u8; WIDTH]) -> i64,
    ) {
        let fields = self.items.as_chunks().0;
        // A loop of a fixed length becomes a few vector instructions, so it is quicker to read on into what follows.
        if let Some(fields) = fields.first_chunk::<WARP_SIZE>() {
            deltas.iter_mut().zip(fields).for_each(|(delta, &field)| *delta = value(field));
        } else {
            deltas.iter_mut().zip(fields).for_each(|(delta, &field)| *delta = value(field));
        }
        self.items = &self.items[count * WIDTH..];
    }

    /// The encoded detail, once every operand has been read.
    #[inline]
    pub fn detail(&self) -> Option<&'a [u8]> {
        self.after_tag(DETAIL).map(|rest| &rest[..rest.len() - self.later_bytes])
    }

    /// Appends the whole record to `batch`.
    #[inline(always)]
    pub fn append_to(mut self, batch: &mut Batch, shared_deltas: &Arc<[i64]>, scratch: &mut [i64; WARP_SIZE]) {
        batch.push_run(self.run);
        while self.items.len() > self.later_bytes {
            let (tag, mut rest) = (self.items[0], &self.items[1..]);
            if tag == STRIDE_32 {
                let (base, stride) = (u64::from_le_bytes(take(&mut rest)), i32::from_le_bytes(take(&mut rest)));
                batch.push_addresses(Addresses::Strided { base, stride: stride.into() });
                self.items = rest;
            } else if tag == SHARED_DELTAS {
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

/// The rest of `bytes`, if that starts with a field for each of a whole warp's `deltas`.
#[inline(always)]
fn after_deltas<'a, const WIDTH: usize>(
    bytes: &'a [u8],
    deltas: &[i64; WARP_SIZE],
    value: impl Fn([u8; WIDTH]) -> i64,
) -> Option<&'a [u8]> {
    const COUNT: usize = WARP_SIZE - 1;
    // The last delta alone rules out most that differ.
    let fields = bytes.as_chunks().0.first_chunk::<COUNT>().filter(|all| value(all[COUNT - 1]) == deltas[COUNT - 1])?;
    let mut differences = 0;
    for (&field, delta) in fields[..COUNT - 1].iter().zip(deltas) {
        differences |= value(field) ^ delta;
    }
    (differences == 0).then(|| &bytes[COUNT * WIDTH..])
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (field, rest) = bytes.split_first_chunk().expect("records are whole");
    *bytes = rest;
    *field
}

/// The size of the records at the start of `bytes` that fit in `limit`, or of the first if none does.
pub fn piece_size(bytes: &[u8], limit: usize) -> usize {
    let mut size = Record::size(bytes).unwrap_or(0);
    while let Some(next) = bytes.get(size..).and_then(Record::size).filter(|next| size + next <= limit) {
        size += next;
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_and_near_deltas_are_stored_as_single_steps_and_any_deltas_are() {
        let (mut quick, mut plain, mask) = (Records::default(), Records::default(), Mask(0b1011));
        for (first, deltas) in [(0, [4, 4]), (300, [4, -8]), (600, [1 << 20, 4])] {
            quick.steps(Run { first, length: 300, mask });
            quick.near_operand(64, deltas[0], &std::array::from_fn(|rank| deltas[usize::from(rank == 1)]), 2);
            (first..first + 300).for_each(|index| plain.step(index, mask));
            plain.operand(Addresses::Deltas { base: 64, deltas: &deltas.map(i64::from) });
        }
        assert_eq!(quick.bytes(), plain.bytes());
    }

    #[test]
    fn an_operand_is_taken_as_a_repeat_only_if_every_delta_is_the_same() {
        // These are stored in 16 bits and in 32.
        for unit in [4, 1 << 20] {
            let deltas: [i64; WARP_SIZE] = std::array::from_fn(|rank| unit * (rank as i64 % 5 - 2));
            let mut records = Records::default();
            records.step(0, Mask::FULL);
            records.operand(Addresses::Deltas { base: 1 << 30, deltas: &deltas[..WARP_SIZE - 1] });
            records.operand(Addresses::Strided { base: 8, stride: 4 });
            let mut record = Record::take(&mut records.bytes()).unwrap();
            for rank in 0..WARP_SIZE - 1 {
                let mut others = deltas;
                others[rank] += 1 << 16;
                assert_eq!(record.operand_with_deltas(&others), None, "{unit} {rank}");
            }
            assert_eq!(record.operand_with_deltas(&deltas), Some(1 << 30));
            assert_eq!((record.operand_with_deltas(&deltas), record.operand_with_stride(4)), (None, Some(8)));
        }
    }

    #[test]
    fn going_back_shortens_the_record_that_was_open() {
        let mut records = Records::default();
        records.step(0, Mask::FULL);
        let (mark, before) = (records.mark(), records.bytes().to_vec());
        records.step(1, Mask::FULL);
        records.operand(Addresses::Strided { base: 8, stride: 4 });
        records.step(7, Mask(1));
        records.go_back(mark);
        assert_eq!(records.bytes(), before);
    }
}
