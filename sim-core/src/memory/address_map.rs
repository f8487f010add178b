//! Where a line lives: its slice, its home partition, and its DRAM channel, bank and row.
//!
//! The hardware's hashes are not public and traces hold virtual addresses, so this map matches them only in kind:
//! neighbouring chunks go to different slices, and pages alternate irregularly between the partitions. A policy
//! can move each line from there.

use std::ops::Range;
use std::sync::Arc;

use crate::base::{Divisor, LINE_BYTES, Line, spread, unspread};
use crate::gpu::Parameters;
use crate::policy::{AddressPolicy, Geometry, Instance, Location, Policies};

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

/// What a stripe needs of a line's place. It is worked out once, and travels with a request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spot {
    /// Its usual set, in either of its slices.
    pub set: u32,
    /// Its home among the slices of its stripe.
    home: u16,
    /// The lowest bits of [`Place::index`].
    pub index: u16,
}

impl Spot {
    #[inline]
    pub fn home(self) -> usize {
        self.home.into()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DramPlace {
    /// Among the channels of its stripe.
    pub channel: usize,
    pub bank: u16,
    pub row: u64,
}

#[derive(Clone)]
pub(crate) struct AddressMap {
    /// Absent if it would leave every line in its usual place.
    policy: Option<Arc<Instance<dyn AddressPolicy>>>,
    stripes: u32,
    columns_per_stripe: u32,
    /// Those of all stripes.
    columns: Divisor,
    channels_per_stripe: Divisor,
    partitions: u32,
    sets: Divisor,
    banks: Divisor,
    chunk_shift: u32,
    page_shift: u32,
    row_shift: u32,
}

impl AddressMap {
    pub fn new(gpu: &Parameters, policies: &Policies) -> Self {
        let instance = policies.make(&policies.address, 0);
        let Parameters { l2, dram, .. } = gpu;
        let columns = l2.slices / l2.partitions;
        let divides_both = |&stripes: &u32| columns.is_multiple_of(stripes) && dram.channels.is_multiple_of(stripes);
        let stripes = (1..=columns).rev().find(divides_both).unwrap_or(1);
        Self {
            policy: (!instance.policy.is_usual()).then(|| Arc::new(instance)),
            stripes,
            columns_per_stripe: columns / stripes,
            columns: Divisor::new(columns),
            channels_per_stripe: Divisor::new(dram.channels / stripes),
            partitions: l2.partitions,
            sets: Divisor::new((l2.slice_lines() / u64::from(l2.ways)) as u32),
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
        self.policy.as_deref().map_or_else(|| self.usual_place(line), |policy| self.ask(policy, line).0)
    }

    /// `place` is that of `line`.
    #[inline]
    pub fn dram_place(&self, line: Line, place: Place) -> DramPlace {
        self.policy.as_deref().map_or_else(|| self.usual_dram_place(place), |policy| self.ask(policy, line).1)
    }

    #[cold]
    fn ask(&self, Instance { policy, blame }: &Instance<dyn AddressPolicy>, line: Line) -> (Place, DramPlace) {
        let geometry = Geometry {
            stripes: self.stripes.into(),
            partitions: self.partitions.into(),
            slices: self.columns_per_stripe.into(),
            channels: self.channels_per_stripe.get().into(),
            banks: self.banks.get().into(),
            row_bytes: LINE_BYTES << self.row_shift,
        };
        let place = self.usual_place(line);
        let in_dram = self.usual_dram_place(place);
        let usual = Location {
            stripe: place.stripe as u64,
            partition: place.home as u64,
            slice: place.column as u64,
            channel: in_dram.channel as u64,
            bank: in_dram.bank.into(),
            row: in_dram.row,
        };
        let Location { stripe, partition, slice, channel, bank, row } = policy.locate(line.address(), usual, &geometry);
        let choices = [
            ("stripe", stripe, geometry.stripes),
            ("partition", partition, geometry.partitions),
            ("slice", slice, geometry.slices),
            ("channel", channel, geometry.channels),
            ("bank", bank, geometry.banks),
        ];
        if let Some((what, choice, count)) = choices.into_iter().find(|&(_, choice, count)| choice >= count) {
            let address = line.address();
            blame.report(format_args!("put the address {address:#x} in {what} {choice}, but there are only {count}"));
            return (place, in_dram);
        }
        // The usual index would crowd the lines that a policy moves to one slice into a few of its sets.
        let index = if (stripe, slice) == (usual.stripe, usual.slice) { place.index } else { line.0 };
        (
            Place { stripe: stripe as usize, column: slice as usize, home: partition as usize, index },
            DramPlace { channel: channel as usize, bank: bank as u16, row },
        )
    }

    #[inline(always)]
    fn usual_place(&self, line: Line) -> Place {
        let (column, round) = spread(line.0 >> self.chunk_shift, self.columns);
        let (stripe, column) =
            if self.columns_per_stripe == 1 { (column, 0) } else { (column % self.stripes, column / self.stripes) };
        let index = round << self.chunk_shift | line.0 & ((1 << self.chunk_shift) - 1);
        let home = ((line.0 >> self.page_shift).count_ones() % 2) & (self.partitions - 1);
        Place { stripe: stripe as usize, column: column as usize, home: home as usize, index }
    }

    pub fn is_usual(&self) -> bool {
        self.policy.is_none()
    }

    /// Those of `lines` whose usual place is in `stripe`, in no certain order.
    pub fn usual_lines_of(&self, stripe: usize, lines: Range<u64>) -> impl Iterator<Item = Line> {
        let round_of = |line: u64| self.columns.divide(line >> self.chunk_shift).0;
        let columns = (stripe as u32..self.columns.get()).step_by(self.stripes as usize);
        let rounds = round_of(lines.start)..=round_of(lines.end);
        let chunks =
            rounds.flat_map(move |round| columns.clone().map(move |column| unspread(column, round, self.columns)));
        let all = chunks.flat_map(|chunk| chunk << self.chunk_shift..(chunk + 1) << self.chunk_shift);
        all.filter(move |line| lines.contains(line)).map(Line)
    }

    /// The stripe of a line, and its spot there.
    #[inline(always)]
    pub fn spot(&self, line: Line) -> (usize, Spot) {
        let Place { stripe, column, home, index } = self.place(line);
        let home = (column * self.partitions as usize + home) as u16;
        (stripe, Spot { set: spread(index, self.sets).0, home, index: index as u16 })
    }

    /// The slice that can hold a copy of the line, if there are two partitions.
    #[inline]
    pub fn peer_slice(&self, spot: Spot) -> Option<usize> {
        (self.partitions > 1).then_some(spot.home() ^ 1)
    }

    /// The slice that `sm` asks for a line.
    #[inline]
    pub fn near_slice(&self, spot: Spot, sm: u16) -> usize {
        let partition_bit = self.partitions as usize - 1;
        spot.home() & !partition_bit | usize::from(sm) & partition_bit
    }

    #[inline]
    fn usual_dram_place(&self, place: Place) -> DramPlace {
        let row_in_stripe = (place.index >> self.row_shift) * u64::from(self.columns_per_stripe) + place.column as u64;
        let (channel, row_in_channel) = spread(row_in_stripe, self.channels_per_stripe);
        let (bank, row) = spread(row_in_channel, self.banks);
        DramPlace { channel: channel as usize, bank: bank as u16, row }
    }

    /// A line's channel among those of the whole chip.
    pub fn channel_of(&self, line: Line) -> usize {
        let place = self.place(line);
        place.stripe * self.channels_per_stripe() + self.dram_place(line, place).channel
    }

    /// How many banks of the whole chip `lines` lie in. Only the first 64 count.
    #[inline(always)]
    pub fn banks_among(&self, lines: impl ExactSizeIterator<Item = Line>, seen: &mut BankMarks) -> u64 {
        if lines.len() == 1 { 1 } else { self.count_banks(lines, seen) }
    }

    #[inline(never)]
    fn count_banks(&self, lines: impl Iterator<Item = Line>, seen: &mut BankMarks) -> u64 {
        let (mark, mut count) = (seen.next_mark(self), 0);
        let shift = if self.is_usual() { self.chunk_shift.min(self.row_shift) } else { 0 };
        for line in lines.take(64) {
            let (chunk, bank) = &mut seen.recent[(line.0 >> shift) as usize % RECENT_CHUNKS];
            if *chunk != line.0 >> shift {
                (*chunk, *bank) = (line.0 >> shift, self.bank_of(line));
            }
            count += u64::from(std::mem::replace(&mut seen.marks[*bank], mark) != mark);
        }
        count
    }

    /// A line's bank among those of the whole chip.
    #[inline(never)]
    fn bank_of(&self, line: Line) -> usize {
        let place = self.place(line);
        let DramPlace { channel, bank, .. } = self.dram_place(line, place);
        (place.stripe * self.channels_per_stripe() + channel) * self.banks.get() as usize + usize::from(bank)
    }
}

const RECENT_CHUNKS: usize = 1024;

/// A byte for each bank of the chip, with which one host thread tells those that an access has already used.
#[derive(Default)]
pub(crate) struct BankMarks {
    marks: Vec<u8>,
    latest: u8,
    /// The banks of some stretches of lines that lie together.
    recent: Vec<(u64, usize)>,
}

impl BankMarks {
    /// A mark that no bank has.
    #[inline]
    fn next_mark(&mut self, map: &AddressMap) -> u8 {
        if self.latest == u8::MAX || self.marks.is_empty() {
            self.marks = vec![0; map.stripes() * map.channels_per_stripe() * map.banks.get() as usize];
            self.recent.resize(RECENT_CHUNKS, (u64::MAX, 0));
            self.latest = 0;
        }
        self.latest += 1;
        self.latest
    }
}

#[cfg(test)]
impl AddressMap {
    pub fn example(gpu: &Parameters) -> Self {
        Self::new(gpu, &gpu.policies())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_lines_fill_every_slice_equally() {
        let map = AddressMap::example(&Parameters::h100(&[("l2.slices", "12"), ("dram.channels", "4")]));
        let mut lines = [[0; 3]; 2];
        (0..600).map(|line| map.place(Line(line))).for_each(|place| lines[place.stripe][place.column] += 1);
        assert_eq!(lines, [[100; 3]; 2]);
    }

    #[test]
    fn the_map_of_bits_divides_out_the_channel_and_then_gathers_bank_and_row() {
        let shape = [("l2.slices", "6"), ("l2.partitions", "1"), ("dram.channels", "3"), ("dram.banks", "4")];
        let bits = [("policy", "bits"), ("channel_bit", "8"), ("bank_bits", "[9, 11]"), ("row_bits", "[10, 12]")];
        let bits = bits.map(|(key, value)| (format!("address_map.{key}"), value));
        let changes: Vec<_> = bits.iter().map(|(key, value)| (key.as_str(), *value)).chain(shape).collect();
        let map = AddressMap::example(&Parameters::h100(&changes));
        // Without its channel the address is 0b1_0010_0000_0000.
        let line = Line::containing((0b1_0010 * 3 + 2) << 8);
        let (place, in_dram) = (map.place(line), map.dram_place(line, map.place(line)));
        assert_eq!((map.channel_of(line), place.column, in_dram.bank, in_dram.row), (2, 1, 0b01, 0b10));
    }

    #[test]
    fn a_stripe_finds_exactly_its_own_lines_of_a_range() {
        let map = AddressMap::example(&Parameters::h100(&[("l2.slices", "12"), ("dram.channels", "4")]));
        let mut found: Vec<_> = map.usual_lines_of(1, 1001..2002).collect();
        found.sort_unstable();
        assert!(found.into_iter().eq((1001..2002).map(Line).filter(|&line| map.place(line).stripe == 1)));
    }

    #[test]
    fn a_page_has_one_home() {
        let map = AddressMap::example(&Parameters::h100(&[("l2.home_page_bytes", "256")]));
        assert_eq!([0, 1, 2, 3].map(|line| map.place(Line(line)).home), [0, 0, 1, 1]);
    }
}
