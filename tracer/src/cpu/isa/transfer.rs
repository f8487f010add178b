//! Moves the data of a TMA instruction between a tile of shared memory and the other side.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpline_parser::{Launch, Mask, Space, Transfers};

use super::atomic::{Element, Update};
use super::boxes::Rows;
use super::rounding::{Format, Rounding};
use crate::cpu::machine::{Access, Arrival, Fault, Location, SHARED_BASE, Step, TensorElement, TensorMap, swizzled};

/// For the estimate of time: a load from L2 takes about this long, and then brings so many bytes in each cycle.
const LOAD_CYCLES: u64 = 400;
const BYTES_PER_CYCLE: u64 = 64;
/// A NaN in every floating-point format that a tensor can have.
const NAN_FILL: u32 = 0x7ff7_7ff7;
const OFFSET_MASK: u32 = Launch::WINDOW_BYTES as u32 - 1;

/// How data is combined with what its destination holds.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    pub(super) update: Update,
    pub(super) element: Element,
}

impl Reduction {
    pub(super) fn of_tensor(update: Update, element: TensorElement) -> Option<Self> {
        let element = Element::of_tensor(element)?;
        element.allows(update).then_some(Self { update, element })
    }
}

/// The side of a copy that is in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// With the rank of its block.
    address: u32,
    bytes: u32,
    alignment: u64,
    swizzle_bytes: u32,
    /// What a load gives for words outside the tensor.
    fill: u32,
    rounds_to_tf32: bool,
}

impl Tile {
    pub(super) fn plain(address: u32, bytes: u32) -> Self {
        Self { address, bytes, alignment: 16, swizzle_bytes: 16, fill: 0, rounds_to_tf32: false }
    }

    pub(super) fn of_tensor(address: u32, bytes: u32, map: &TensorMap) -> Self {
        let fill = if map.fills_with_nan { NAN_FILL } else { 0 };
        Self { address, bytes, alignment: 128, swizzle_bytes: map.swizzle_bytes(), fill, rounds_to_tf32: map.is_tf32 }
    }

    /// Fills the tile from global memory, and tells `mbarrier`. A multicast does both in each block of its mask.
    pub(super) fn load(
        self,
        step: &mut Step<'_>,
        rows: &Rows,
        mbarrier: u32,
        multicast: Option<u32>,
    ) -> Result<Transfers, Fault> {
        let mut data = vec![self.fill; self.bytes as usize / 4];
        for (number, address) in rows.addresses.iter().enumerate() {
            let Some(address) = *address else { continue };
            let (bytes, start) = (rows.inside.len(), number * rows.row_bytes as usize + rows.inside.start as usize);
            let from =
                step.locate_run(Access { space: Space::Global, bytes: bytes as u32, writes: false }, address, 16)?;
            let (from, to) = (step.memory.words(from, bytes.div_ceil(4)), &mut data[start / 4..][..bytes.div_ceil(4)]);
            to.iter_mut().zip(from).for_each(|(to, from)| *to = from.load(Relaxed));
            if bytes % 4 != 0 {
                to[bytes / 4] = blend(self.fill.into(), to[bytes / 4].into(), bytes % 4) as u32;
            }
        }
        if self.rounds_to_tf32 {
            let round = |word: u32| (Format::TF32.round(f32::from_bits(word).into(), Rounding::Nearest) as u32) << 13;
            data.iter_mut().for_each(|word| *word = round(*word));
        }
        let in_block = |rank: usize, address: u32| (rank as u32) << 24 | address & OFFSET_MASK;
        let each_block = |ranks| Mask(ranks).lanes().map(|rank| [self.address, mbarrier].map(|at| in_block(rank, at)));
        for [address, mbarrier] in multicast.map_or(vec![[self.address, mbarrier]], |ranks| each_block(ranks).collect())
        {
            let shared = Self { address, ..self }.locate(step, true)?;
            for (chunk, words) in data.as_chunks::<4>().0.iter().enumerate() {
                self.chunk(shared, chunk).iter().zip(words).for_each(|(to, &word)| to.store(word, Relaxed));
            }
            self.complete(step, mbarrier)?;
        }
        let mut transfers = rows.transfers();
        (transfers.mbarrier, transfers.multicast) = (mbarrier.into(), multicast.map(u64::from));
        Ok(transfers)
    }

    /// Copies the tile to global memory, except for what lies outside the tensor.
    pub(super) fn store(
        self,
        step: &mut Step<'_>,
        rows: &Rows,
        reduction: Option<Reduction>,
    ) -> Result<Transfers, Fault> {
        let data = self.read(step)?;
        for (number, address) in rows.addresses.iter().enumerate() {
            let Some(address) = *address else { continue };
            let (bytes, start) = (rows.inside.len(), number * rows.row_bytes as usize + rows.inside.start as usize);
            let to =
                step.locate_run(Access { space: Space::Global, bytes: bytes as u32, writes: true }, address, 16)?;
            write(step, to, &data[start / 4..], bytes, reduction);
        }
        Ok(rows.transfers())
    }

    /// Copies the tile to an address in the cluster's shared memory, and tells `mbarrier`.
    pub(super) fn send(
        self,
        step: &mut Step<'_>,
        address: u32,
        mbarrier: u32,
        reduction: Option<Reduction>,
    ) -> Result<Transfers, Fault> {
        let data = self.read(step)?;
        Self { address, ..self }.receive(step, &data, mbarrier, reduction)
    }

    /// Fills the tile with `data` that does not come from global memory, and tells `mbarrier`.
    pub(super) fn receive(
        self,
        step: &mut Step<'_>,
        data: &[u32],
        mbarrier: u32,
        reduction: Option<Reduction>,
    ) -> Result<Transfers, Fault> {
        let to = step.locate_run(self.access(true), generic(self.address), self.alignment)?;
        write(step, to, data, self.bytes as usize, reduction);
        self.complete(step, mbarrier)?;
        let mut transfers = Transfers::default();
        (transfers.bytes, transfers.mbarrier) = (self.bytes.into(), mbarrier.into());
        Ok(transfers)
    }

    fn access(self, writes: bool) -> Access {
        // A swizzle can move the last chunk to the end of its width.
        Access { space: Space::Generic, bytes: self.bytes.next_multiple_of(self.swizzle_bytes), writes }
    }

    fn locate<'a>(self, step: &mut Step<'a>, writes: bool) -> Result<&'a [AtomicU32], Fault> {
        let access = self.access(writes);
        let location = step.locate_run(access, generic(self.address), self.alignment)?;
        Ok(step.memory.words(location, access.bytes as usize / 4))
    }

    /// Where in the tile's `words` the 16 bytes with this number are.
    #[inline(always)]
    fn chunk(self, words: &[AtomicU32], number: usize) -> &[AtomicU32] {
        let start = self.address & OFFSET_MASK;
        &words[(swizzled(start + 16 * number as u32, self.swizzle_bytes) - start) as usize / 4..][..4]
    }

    /// The contents, in the order of the rows. A source is always in the block's own shared memory.
    fn read(self, step: &mut Step<'_>) -> Result<Vec<u32>, Fault> {
        let address = step.place.windows.rank << 24 | self.address & OFFSET_MASK;
        let shared = Self { address, ..self }.locate(step, false)?;
        let words = (0..self.bytes as usize / 16).flat_map(|chunk| self.chunk(shared, chunk));
        Ok(words.map(|word| word.load(Relaxed)).collect())
    }

    fn complete(self, step: &mut Step<'_>, mbarrier: u32) -> Result<(), Fault> {
        let location =
            step.locate_run(Access { space: Space::Generic, bytes: 8, writes: true }, generic(mbarrier), 8)?;
        let bytes = self.bytes.into();
        step.arrive(location, Arrival::of_data(bytes), LOAD_CYCLES + bytes / BYTES_PER_CYCLE);
        Ok(())
    }
}

pub(super) fn clear_shared(step: &mut Step<'_>, address: u32, bytes: u32) -> Result<(), Fault> {
    let to = step.locate_run(Access { space: Space::Generic, bytes, writes: true }, generic(address), 8)?;
    write(step, to, &vec![0; bytes as usize / 4], bytes as usize, None);
    Ok(())
}

fn generic(address: u32) -> u64 {
    SHARED_BASE + u64::from(address)
}

/// Writes the first `bytes` of `data`, which goes on to a multiple of 16 bytes.
pub(super) fn write(step: &mut Step<'_>, to: Location, data: &[u32], bytes: usize, reduction: Option<Reduction>) {
    let is_wide = reduction.is_some_and(|reduction| reduction.element.is_wide());
    let size = if is_wide { 8 } else { 4 };
    for (at, words) in (0..bytes).step_by(size).zip(data.chunks(size / 4)) {
        let operand = words.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word));
        let new = |old| reduction.map_or(operand, |Reduction { update, element }| update.apply(element, old, operand));
        step.activity.changed |=
            step.memory.update(to.plus(at as u64), is_wide, |old| blend(old, new(old), bytes - at)).1;
    }
}

/// The first `bytes` of `new`, and the rest of `old`.
fn blend(old: u64, new: u64, bytes: usize) -> u64 {
    let kept = u64::MAX.unbounded_shl(8 * bytes as u32);
    old & kept | new & !kept
}
