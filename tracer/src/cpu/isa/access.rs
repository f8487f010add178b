//! Loads and stores.

use warpline_parser::Space;
use warpline_parser::sass::Value;

use super::address::AddressSource;
use super::integer::Integer;
use super::{Decoded, Decoder, access, compute};
use crate::cpu::machine::{
    Datum, Fault, LaneData, Lanes, Listing, Location, Row, Span, Step, each, lanes_where, space_of, transpose,
};

/// Cache policies and memory orders. One warp runs at a time and nothing is cached, so they change nothing here.
pub(super) const HINTS: [&str; 27] = [
    "E", "U", "EF", "EL", "EU", "EN", "LU", "NA", "CONSTANT", "PRIVATE", "WEAK", "STRONG", "MMIO", "CTA", "SM", "GPU",
    "SYS", "VC", "LTC64B", "LTC128B", "LTC256B", "BYPASS", "32", "EFL2", "ENL2", "ELL2", "RML2",
];

/// How much a load or a store moves.
#[derive(Clone, Copy)]
pub(super) struct Width {
    pub(super) bytes: u32,
    /// The type, if it is narrower than a register.
    narrow: Option<Integer>,
}

impl Width {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Self {
        let narrow = decoder.choice(&Integer::NAMES[..4]);
        let bytes = narrow.map(|kind| kind.bits / 8).or_else(|| decoder.choice(&[("64", 8), ("128", 16)]));
        Self { bytes: bytes.unwrap_or(4), narrow }
    }

    pub(super) fn words(self) -> usize {
        self.bytes.div_ceil(4) as usize
    }

    /// Stores what one lane has in the registers from `from` on, and says whether memory changed.
    #[inline(always)]
    pub(super) fn store(self, step: &Step<'_>, from: Row, lane: usize, location: Location) -> bool {
        let value = |word: usize| step.registers.row(from.plus(word))[lane];
        match self.bytes {
            1 | 2 => step.memory.store_narrow(location, self.bytes, value(0)),
            4 => step.memory.store(location, value(0)),
            _ => (0..self.words())
                .fold(false, |changed, word| changed | step.memory.store(location.plus_words(word), value(word))),
        }
    }

    /// One word of the constant at `offset` in a bank.
    #[inline(always)]
    fn constant(self, step: &Step<'_>, bank: u8, offset: u16, word: usize) -> u32 {
        self.extract(step.constants.word(bank, usize::from(offset) + 4 * word), offset.into())
    }

    /// Picks a narrow value out of the word that holds byte `address`.
    #[inline]
    pub(super) fn extract(self, word: u32, address: usize) -> u32 {
        self.narrow.map_or(word, |kind| kind.element(word >> (address % 4 * 8), 0) as u32)
    }
}

/// What one lane's load or store moves, as it lies in registers.
trait InRegisters: Datum + 'static {
    fn read(step: &Step<'_>, from: Row) -> Lanes<Self>;
    /// Only a narrow value depends on whether it `is_signed`.
    fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, is_signed: bool);
}

/// Implements [`InRegisters`] for an integer that is narrower than one.
macro_rules! in_part_of_a_register {
    ($($unsigned:ty: $signed:ty),*) => {$(
        impl InRegisters for $unsigned {
            #[inline(always)]
            fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
                let words = step.registers.row(from);
                each(|lane| words[lane] as Self)
            }

            #[inline(always)]
            fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, is_signed: bool) {
                let values = if let Some(values) = data.dense() { values } else { each(|lane| data.get(lane)) };
                let kept = if is_signed { !0 } else { u32::from(Self::MAX) };
                step.write(to, &each(|lane| values[lane] as $signed as u32 & kept));
            }
        }
    )*};
}
in_part_of_a_register!(u8: i8, u16: i16);

impl InRegisters for [u32; 1] {
    #[inline(always)]
    fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
        zerocopy::transmute!(*step.registers.row(from))
    }

    #[inline(always)]
    fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, _: bool) {
        match data.dense() {
            Some(values) => step.write(to, &zerocopy::transmute!(values)),
            None => write_words(step, to, data),
        }
    }
}

impl InRegisters for [u32; 2] {
    #[inline(always)]
    fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
        let (low, high) = (step.registers.row(from), step.registers.row(from.plus(1)));
        zerocopy::transmute!(each(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane])))
    }

    #[inline(always)]
    fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, _: bool) {
        match data.dense() {
            Some(values) => step.write_wide(to, &zerocopy::transmute!(values)),
            None => write_words(step, to, data),
        }
    }
}

impl InRegisters for [u32; 4] {
    #[inline(always)]
    fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
        let (row, mut values) = (|word: usize| step.registers.row(from.plus(word)).as_chunks().0, [[0; 4]; 32]);
        let (a, b, c, d) = (row(0), row(1), row(2), row(3));
        for (quad, lanes) in values.as_chunks_mut().0.iter_mut().enumerate() {
            *lanes = transpose([a[quad], b[quad], c[quad], d[quad]]);
        }
        values
    }

    #[inline(always)]
    fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, _: bool) {
        write_words(step, to, data);
    }
}

#[inline(always)]
fn write_words<const WORDS: usize>(step: &mut Step<'_>, to: Row, data: &LaneData<'_, [u32; WORDS]>) {
    if let Some(words) = data.common() {
        for (number, word) in words.into_iter().enumerate() {
            step.write(to.plus(number), &[word; 32]);
        }
    } else {
        step.registers.load(to, data);
    }
}

pub(super) fn load(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    if decoder.flag("256") {
        return load_octet(decoder);
    }
    let (width, to, address) = (Width::decode(decoder), decoder.destination()?, AddressSource::decode(decoder)?);
    match width.bytes {
        1 => load_of::<u8>(width, to, address),
        2 => load_of::<u16>(width, to, address),
        4 => load_of::<[u32; 1]>(width, to, address),
        8 => load_of::<[u32; 2]>(width, to, address),
        _ => load_of::<[u32; 4]>(width, to, address),
    }
}

fn load_of<T: InRegisters>(width: Width, to: Row, address: AddressSource) -> Decoded {
    let is_signed = width.narrow.is_some_and(|kind| kind.signed);
    access(
        #[inline(always)]
        move |step| {
            let mut listing = Listing::uninit();
            let Some((span, landing)) = address.land(step, step.mask, (size_of::<T>() as u32, false), &mut listing)
            else {
                return load_each(step, width, to, &address);
            };
            step.record_span(&span);
            let data = step.load::<T>(&span, landing);
            T::write(step, to, &data, is_signed);
            Ok(())
        },
    )
}

#[inline(never)]
fn load_each(step: &mut Step<'_>, width: Width, to: Row, address: &AddressSource) -> Result<(), Fault> {
    let (locations, mut values) = (address.locate(step, width.bytes, false)?, [0; 32]);
    for word in 0..width.words() {
        for lane in step.lanes() {
            let location = locations[lane].plus_words(word);
            values[lane] = width.extract(step.memory.load(location), location.byte_in_word());
        }
        step.write(to.plus(word), &values);
    }
    Ok(())
}

pub(super) fn store(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    if decoder.flag("256") {
        return store_octet(decoder);
    }
    let (width, address, from) = (Width::decode(decoder), AddressSource::decode(decoder)?, decoder.row()?);
    match width.bytes {
        1 => store_of::<u8>(width, address, from),
        2 => store_of::<u16>(width, address, from),
        4 => store_of::<[u32; 1]>(width, address, from),
        8 => store_of::<[u32; 2]>(width, address, from),
        _ => store_of::<[u32; 4]>(width, address, from),
    }
}

fn store_of<T: InRegisters>(width: Width, address: AddressSource, from: Row) -> Decoded {
    access(
        #[inline(always)]
        move |step| {
            let mut listing = Listing::uninit();
            let Some((span, landing)) = address.land(step, step.mask, (size_of::<T>() as u32, true), &mut listing)
            else {
                return store_each(step, width, &address, from);
            };
            step.record_span(&span);
            step.store(&span, landing, &T::read(step, from));
            Ok(())
        },
    )
}

#[inline(never)]
fn store_each(step: &mut Step<'_>, width: Width, address: &AddressSource, from: Row) -> Result<(), Fault> {
    let locations = address.locate(step, width.bytes, true)?;
    for lane in step.lanes() {
        step.activity.changed |= width.store(step, from, lane, locations[lane]);
    }
    Ok(())
}

/// The registers of an access of 256 bits, each after the number of its word. A last operand can leave some
/// words out, and those of each half then move up.
fn octet(decoder: &mut Decoder<'_>, halves: [Row; 2]) -> Vec<(usize, Row)> {
    let wanted = decoder.number().unwrap_or(0xff);
    let words_of = |half: usize| (4 * half..4 * half + 4).filter(move |word| wanted >> word & 1 == 1);
    (0..2).flat_map(|half| words_of(half).enumerate().map(move |(at, word)| (word, halves[half].plus(at)))).collect()
}

fn load_octet(decoder: &mut Decoder<'_>) -> Decoded {
    let (upper, lower, address) = (decoder.destination()?, decoder.destination()?, AddressSource::decode(decoder)?);
    let words = octet(decoder, [lower, upper]);
    access(move |step| {
        let (locations, mut values) = (address.locate(step, 32, false)?, [0; 32]);
        for &(word, to) in &words {
            step.lanes().for_each(|lane| values[lane] = step.memory.load(locations[lane].plus_words(word)));
            step.write(to, &values);
        }
        Ok(())
    })
}

fn store_octet(decoder: &mut Decoder<'_>) -> Decoded {
    let (address, halves) = (AddressSource::decode(decoder)?, [decoder.row()?, decoder.row()?]);
    let words = octet(decoder, halves);
    access(move |step| {
        let locations = address.locate(step, 32, true)?;
        for lane in step.lanes() {
            for &(word, from) in &words {
                let value = step.registers.row(from)[lane];
                step.activity.changed |= step.memory.store(locations[lane].plus_words(word), value);
            }
        }
        Ok(())
    })
}

pub(super) fn load_constant(decoder: &mut Decoder<'_>) -> Decoded {
    let (width, to) = (Width::decode(decoder), decoder.destination()?);
    let (bank, address) = decoder.take(|_, operand| match operand.value {
        Value::Constant(bank, address) => Some((bank, AddressSource::new(address, Space::Local)?)),
        _ => None,
    })?;
    if let Some(offset) = address.constant().map(|offset| offset as u16) {
        return match width.words() {
            1 => compute(
                #[inline(always)]
                move |step| step.write(to, &[width.constant(step, bank, offset, 0); 32]),
            ),
            2 => compute(
                #[inline(always)]
                move |step| {
                    let (low, high) =
                        (step.constants.word(bank, offset.into()), step.constants.word(bank, usize::from(offset) + 4));
                    step.write(to, &[low; 32]);
                    step.write(to.plus(1), &[high; 32]);
                },
            ),
            words => compute(move |step| {
                (0..words).for_each(|word| step.write(to.plus(word), &[width.constant(step, bank, offset, word); 32]))
            }),
        };
    }
    let is_recorded = decoder.mnemonic != "ULDC";
    compute(
        #[inline(always)]
        move |step| {
            let (addresses, mut listing) = (address.read(step), Listing::uninit());
            let offsets = each(|lane| u32::from(addresses[lane] as u16));
            if is_recorded && let Some(span) = Span::listed(step.mask, &offsets, &[0; 32], &mut listing) {
                step.record_span(&span);
            }
            for word in 0..width.words() {
                step.write(
                    to.plus(word),
                    &each(
                        #[inline(always)]
                        |lane| width.constant(step, bank, offsets[lane] as u16, word),
                    ),
                );
            }
        },
    )
}

/// A prefetch, which never faults. Only the trace shows it.
pub(super) fn prefetch(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["E", "PF1", "PF2", "PML2"]);
    let address = AddressSource::decode_in(decoder, Space::Generic)?;
    compute(move |step| step.record(&address.read(step)))
}

/// `QSPC`: whether a generic address is in a given space.
pub(super) fn query_space(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["E"]);
    // `.D` asks for distributed shared memory, which is that of any block of the cluster.
    let is_distributed = decoder.flag("D");
    let spaces = [("G", Space::Global), ("S", Space::Shared), ("L", Space::Local)];
    let space = if is_distributed { Space::Shared } else { decoder.required(&spaces)? };
    let (to, _, address) = (
        decoder.predicate()?,
        decoder.take(|_, at| at.register().filter(|at| at.is_constant()))?,
        AddressSource::decode(decoder)?,
    );
    compute(move |step| {
        let addresses = address.read(step);
        let is_own = |address: u64| address as u32 >> 24 == step.place.windows.rank;
        let is_in_reach = |address| space != Space::Shared || is_distributed || is_own(address);
        step.set(to, lanes_where(|lane| space_of(addresses[lane]) == space && is_in_reach(addresses[lane])));
    })
}
