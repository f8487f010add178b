//! Where a line lives: its slice, its home partition, and its DRAM channel, bank and row.
//!
//! The hardware's hashes are not public and traces hold virtual addresses, so this map matches them only in kind:
//! neighbouring chunks go to different slices, and pages alternate irregularly between the partitions.

use crate::base::{Divisor, LINE_BYTES, Line, spread};
use crate::gpu::Parameters;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub stripe: usize,
    /// Which of the stripe's slices serves the line in each partition.
    pub column: usize,
    /// The partition that is its home.
    pub home: usize,
    /// Its number among the lines of its column.
    pub index: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DramPlace {
    /// Among the channels of its stripe.
    pub channel: usize,
    pub bank: u16,
    pub row: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressMap {
    stripes: u32,
    columns_per_stripe: u32,
    /// Those of all stripes.
    columns: Divisor,
    channels_per_stripe: Divisor,
    partitions: u32,
    banks: Divisor,
    chunk_shift: u32,
    page_shift: u32,
    row_shift: u32,
}

impl AddressMap {
    pub fn new(gpu: &Parameters) -> Self {
        let Parameters { l2, dram, .. } = gpu;
        let columns = l2.slices / l2.partitions;
        let divides_both = |&stripes: &u32| columns.is_multiple_of(stripes) && dram.channels.is_multiple_of(stripes);
        let stripes = (1..=columns).rev().find(divides_both).unwrap_or(1);
        Self {
            stripes,
            columns_per_stripe: columns / stripes,
            columns: Divisor::new(columns),
            channels_per_stripe: Divisor::new(dram.channels / stripes),
            partitions: l2.partitions,
            banks: Divisor::new(dram.banks),
            chunk_shift: (u64::from(l2.interleave_bytes) / LINE_BYTES).ilog2(),
            page_shift: (u64::from(l2.home_page_bytes) / LINE_BYTES).ilog2(),
            row_shift: (u64::from(dram.row_bytes) / LINE_BYTES).ilog2(),
        }
    }

    pub fn stripes(&self) -> usize {
        self.stripes as usize
    }

    pub fn slices_per_stripe(&self) -> usize {
        (self.columns_per_stripe * self.partitions) as usize
    }

    pub fn channels_per_stripe(&self) -> usize {
        self.channels_per_stripe.get() as usize
    }

    #[inline(always)]
    pub fn place(&self, line: Line) -> Place {
        let (column, round) = spread(line.0 >> self.chunk_shift, self.columns);
        let (stripe, column) =
            if self.columns_per_stripe == 1 { (column, 0) } else { (column % self.stripes, column / self.stripes) };
        let index = round << self.chunk_shift | line.0 & ((1 << self.chunk_shift) - 1);
        let home = ((line.0 >> self.page_shift).count_ones() % 2) & (self.partitions - 1);
        Place { stripe: stripe as usize, column: column as usize, home: home as usize, index }
    }

    /// The slice that serves a line in `partition`, among those of its stripe.
    #[inline]
    fn slice(&self, place: Place, partition: usize) -> usize {
        place.column * self.partitions as usize + partition
    }

    #[inline]
    pub fn home_slice(&self, place: Place) -> usize {
        self.slice(place, place.home)
    }

    /// The slice that can hold a copy of the line, if there are two partitions.
    #[inline]
    pub fn peer_slice(&self, place: Place) -> Option<usize> {
        (self.partitions > 1).then(|| self.slice(place, 1 - place.home))
    }

    /// The slice that `sm` asks for a line.
    #[inline]
    pub fn near_slice(&self, place: Place, sm: u16) -> usize {
        self.slice(place, usize::from(sm) & (self.partitions as usize - 1))
    }

    #[inline]
    pub fn dram_place(&self, place: Place) -> DramPlace {
        let row_in_stripe = (place.index >> self.row_shift) * u64::from(self.columns_per_stripe) + place.column as u64;
        let (channel, row_in_channel) = spread(row_in_stripe, self.channels_per_stripe);
        let (bank, row) = spread(row_in_channel, self.banks);
        DramPlace { channel: channel as usize, bank: bank as u16, row }
    }

    /// A line's channel among those of the whole chip.
    pub fn channel_of(&self, place: Place) -> usize {
        place.stripe * self.channels_per_stripe() + self.dram_place(place).channel
    }

    /// How many banks of the whole chip `lines` lie in.
    #[inline]
    pub fn banks_among(&self, lines: impl ExactSizeIterator<Item = Line>) -> u64 {
        if lines.len() == 1 {
            return 1;
        }
        // A filter with a bit for each bank, or for several on a large chip, spares most searches.
        const FILTER_WORDS: usize = 32;
        let (mut banks, mut count, mut filter, mut last_row) = ([0; 64], 0, [0u32; FILTER_WORDS], None);
        for line in lines.take(banks.len()) {
            let row = Some(line.0 >> self.chunk_shift.min(self.row_shift));
            if std::mem::replace(&mut last_row, row) == row {
                continue;
            }
            let place = self.place(line);
            let DramPlace { channel, bank, .. } = self.dram_place(place);
            let bank =
                (place.stripe * self.channels_per_stripe() + channel) as u32 * self.banks.get() + u32::from(bank);
            let (word, bit) = (&mut filter[(bank / u32::BITS) as usize % FILTER_WORDS], 1 << (bank % u32::BITS));
            if *word & bit == 0 || !banks[..count].contains(&bank) {
                (banks[count], count, *word) = (bank, count + 1, *word | bit);
            }
        }
        count as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_lines_fill_every_slice_equally() {
        let map = AddressMap::new(&Parameters::h100(&[("l2.slices", "12"), ("dram.channels", "4")]));
        let mut lines = [[0; 3]; 2];
        (0..600).map(|line| map.place(Line(line))).for_each(|place| lines[place.stripe][place.column] += 1);
        assert_eq!(lines, [[100; 3]; 2]);
    }

    #[test]
    fn a_page_has_one_home() {
        let map = AddressMap::new(&Parameters::h100(&[("l2.home_page_bytes", "256")]));
        assert_eq!([0, 1, 2, 3].map(|line| map.place(Line(line)).home), [0, 0, 1, 1]);
    }
}
