//! Loads and stores.

use warpline_parser::sass::{Address, Value};
use warpline_parser::{Mask, Opcode, Space};

use super::integer::Integer;
use super::{Decoded, Decoder, access, compute};
use crate::cpu::machine::{
    Access, Datum, Fault, Landing, LaneData, Lanes, Location, Predicate, Row, Span, Step, WINDOW_BYTES, each, has,
    lanes_where, space_of, transpose,
};

/// Cache policies and memory orders. One warp runs at a time and nothing is cached, so they change nothing here.
pub(super) const HINTS: [&str; 23] = [
    "E", "U", "EF", "EL", "EU", "EN", "LU", "NA", "CONSTANT", "PRIVATE", "WEAK", "STRONG", "MMIO", "CTA", "SM", "GPU",
    "SYS", "VC", "LTC64B", "LTC128B", "LTC256B", "BYPASS", "32",
];

/// The operand of a memory instruction.
#[derive(Clone, Copy)]
pub(super) struct AddressSource {
    base: Row,
    base_is_wide: bool,
    scale: u8,
    uniform: Row,
    offset: i64,
    pub(super) space: Space,
}

impl AddressSource {
    /// The operand of an instruction whose opcode says the space.
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Self::decode_in(decoder, Opcode::parse(decoder.mnemonic).space.unwrap_or(Space::Generic))
    }

    pub(super) fn decode_in(decoder: &mut Decoder<'_>, space: Space) -> Decoded<Self> {
        decoder.take(
            |_, operand| if let Value::Memory(address) = operand.value { Self::new(address, space) } else { None },
        )
    }

    fn new(address: Address, space: Space) -> Option<Self> {
        Some(Self {
            base: Row::of(address.base)?,
            base_is_wide: matches!(space, Space::Global | Space::Generic) && address.base_bits != Some(32),
            scale: address.scale,
            uniform: address.uniform.map_or(Some(Row::ZERO), Row::of)?,
            offset: address.offset,
            space,
        })
    }

    pub(super) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// The address in the second register of a pair.
    pub(super) fn second_of_pair(self) -> Self {
        Self { base: self.base.plus(1), uniform: self.uniform.plus(1), offset: 0, ..self }
    }

    /// Shared addresses as they are, with the rank of a block of the cluster in bits 24 and up.
    #[inline(always)]
    pub(super) fn read_in_cluster(self, step: &Step<'_>) -> Lanes<u64> {
        let uniform = step.registers.row(self.uniform)[0].wrapping_add(self.offset as u32);
        let base = step.registers.row(self.base);
        each(|lane| base[lane].wrapping_mul(self.scale.into()).wrapping_add(uniform).into())
    }

    /// The same for an instruction that cannot reach other blocks.
    pub(super) fn read_in_own_block(self, step: &Step<'_>) -> Lanes<u64> {
        let (offsets, window) = (self.read(step), u64::from(step.place.windows.rank) * WINDOW_BYTES);
        each(|lane| window | offsets[lane])
    }

    /// The address of each lane; in shared and local memory, an offset.
    #[inline(always)]
    pub(super) fn read(self, step: &Step<'_>) -> Lanes<u64> {
        if matches!(self.space, Space::Shared | Space::Local) {
            let addresses = self.read_in_cluster(step);
            return each(|lane| addresses[lane] % WINDOW_BYTES);
        }
        let low = step.registers.row(self.base);
        let (uniform, high) = (self.uniform_part(step), self.high_words(step));
        each(|lane| (u64::from(high[lane]) << 32 | u64::from(low[lane])).wrapping_add(uniform))
    }

    #[inline(always)]
    fn uniform_part(self, step: &Step<'_>) -> u64 {
        let (low, high) = (step.registers.row(self.uniform)[0], step.registers.row(self.uniform.plus(1))[0]);
        (u64::from(high) << 32 | u64::from(low)).wrapping_add_signed(self.offset)
    }

    #[inline(always)]
    fn high_words<'a>(self, step: &'a Step<'_>) -> &'a Lanes {
        step.registers.row(if self.base_is_wide { self.base.plus(1) } else { Row::ZERO })
    }

    /// What [`AddressSource::read`] gives for `lanes`, if those addresses are near to each other.
    #[inline(always)]
    pub(super) fn span(self, step: &Step<'_>, lanes: u32) -> Option<Span> {
        let (low, uniform) = (step.registers.row(self.base), self.uniform_part(step));
        let (base, low) = if matches!(self.space, Space::Shared | Space::Local) {
            let offset = |word: u32| word.wrapping_mul(self.scale.into()).wrapping_add(uniform as u32);
            (0, each(|lane| offset(low[lane]) % WINDOW_BYTES as u32))
        } else {
            let high = self.high_words(step);
            let first = high[lanes.trailing_zeros() as usize % 32];
            if lanes & !lanes_where(|lane| high[lane] == first) != 0 {
                return None;
            }
            (uniform.wrapping_add(u64::from(first) << 32), *low)
        };
        Span::new(lanes, base, &low)
    }

    /// Checks the access of `lanes` as a whole, if that can be done. It records nothing.
    #[inline(always)]
    pub(super) fn land(self, step: &mut Step<'_>, lanes: u32, bytes: u32, writes: bool) -> Option<(Span, Landing)> {
        let span = self.span(step, lanes)?;
        Some((span, step.land(Access { space: self.space, bytes, writes }, &span)?))
    }

    /// Records the addresses of the executing lanes. `span` is what is known of them for its `lanes`.
    #[inline(always)]
    pub(super) fn record(self, step: &mut Step<'_>, span: &Span, lanes: u32) {
        if lanes == step.mask { step.record_span(span) } else { self.record_each(step) }
    }

    #[inline(never)]
    fn record_each(self, step: &mut Step<'_>) {
        step.record(&self.read(step));
    }

    /// Records the addresses of the executing lanes, checks each of them, and finds where they go.
    #[inline(never)]
    pub(super) fn locate(self, step: &mut Step<'_>, bytes: u32, writes: bool) -> Result<Lanes<Location>, Fault> {
        let addresses = self.read(step);
        step.record(&addresses);
        step.locate(Access { space: self.space, bytes, writes }, step.mask, &addresses)
    }
}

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

/// Implements [`InRegisters`] for an integer that fits in one.
macro_rules! in_one_register {
    ($($unsigned:ty: $signed:ty),*) => {$(
        impl InRegisters for $unsigned {
            #[inline(always)]
            fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
                let words = step.registers.row(from);
                each(|lane| words[lane] as Self)
            }

            #[inline(always)]
            fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, is_signed: bool) {
                let (values, kept) = (data.all(), if is_signed { !0 } else { u32::from(Self::MAX) });
                step.write(to, &each(|lane| values[lane] as $signed as u32 & kept));
            }
        }
    )*};
}
in_one_register!(u8: i8, u16: i16, u32: i32);

impl InRegisters for u64 {
    #[inline(always)]
    fn read(step: &Step<'_>, from: Row) -> Lanes<Self> {
        let (low, high) = (step.registers.row(from), step.registers.row(from.plus(1)));
        each(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    #[inline(always)]
    fn write(step: &mut Step<'_>, to: Row, data: &LaneData<'_, Self>, _: bool) {
        step.write_wide(to, &data.all());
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
        step.registers.set_four_rows(to, step.mask, |lane| data.get(lane));
    }
}

pub(super) fn load(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    let (width, to, address) = (Width::decode(decoder), decoder.destination()?, AddressSource::decode(decoder)?);
    match width.bytes {
        1 => load_of::<u8>(width, to, address),
        2 => load_of::<u16>(width, to, address),
        4 => load_of::<u32>(width, to, address),
        8 => load_of::<u64>(width, to, address),
        _ => load_of::<[u32; 4]>(width, to, address),
    }
}

fn load_of<T: InRegisters>(width: Width, to: Row, address: AddressSource) -> Decoded {
    let is_signed = width.narrow.is_some_and(|kind| kind.signed);
    access(
        #[inline(always)]
        move |step| {
            let Some((span, landing)) = address.land(step, step.mask, size_of::<T>() as u32, false) else {
                return load_each(step, width, to, address);
            };
            step.record_span(&span);
            let data = step.load::<T>(&span, landing);
            T::write(step, to, &data, is_signed);
            Ok(())
        },
    )
}

#[inline(never)]
fn load_each(step: &mut Step<'_>, width: Width, to: Row, address: AddressSource) -> Result<(), Fault> {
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
    let (width, address, from) = (Width::decode(decoder), AddressSource::decode(decoder)?, decoder.row()?);
    match width.bytes {
        1 => store_of::<u8>(width, address, from),
        2 => store_of::<u16>(width, address, from),
        4 => store_of::<u32>(width, address, from),
        8 => store_of::<u64>(width, address, from),
        _ => store_of::<[u32; 4]>(width, address, from),
    }
}

fn store_of<T: InRegisters>(width: Width, address: AddressSource, from: Row) -> Decoded {
    access(
        #[inline(always)]
        move |step| {
            let Some((span, landing)) = address.land(step, step.mask, size_of::<T>() as u32, true) else {
                return store_each(step, width, address, from);
            };
            step.record_span(&span);
            step.store(&span, landing, &T::read(step, from));
            Ok(())
        },
    )
}

#[inline(never)]
fn store_each(step: &mut Step<'_>, width: Width, address: AddressSource, from: Row) -> Result<(), Fault> {
    let locations = address.locate(step, width.bytes, true)?;
    for lane in step.lanes() {
        step.activity.changed |= width.store(step, from, lane, locations[lane]);
    }
    Ok(())
}

pub(super) fn load_constant(decoder: &mut Decoder<'_>) -> Decoded {
    let (width, to) = (Width::decode(decoder), decoder.destination()?);
    let (bank, address) = decoder.take(|_, operand| match operand.value {
        Value::Constant(bank, address) => Some((bank, AddressSource::new(address, Space::Local)?)),
        _ => None,
    })?;
    let is_recorded = decoder.mnemonic == "LDC";
    compute(
        #[inline(always)]
        move |step| {
            let read = |step: &Step<'_>, offset: u64, word: usize| {
                let offset = offset as u16 as usize;
                width.extract(step.constants.word(bank, offset + 4 * word), offset)
            };
            if (address.base, address.uniform) == (Row::ZERO, Row::ZERO) {
                for word in 0..width.words() {
                    step.write(to.plus(word), &[read(step, address.offset as u64, word); 32]);
                }
                return;
            }
            let offsets = address.read(step);
            if is_recorded {
                step.record(&each(|lane| u64::from(offsets[lane] as u16)));
            }
            (0..width.words())
                .for_each(|word| step.write(to.plus(word), &each(|lane| read(step, offsets[lane], word))));
        },
    )
}

/// `LDGSTS`, which completes at once. With `.ZFILL`, the low bits of the source say how many trailing bytes are zeros.
pub(super) fn copy_to_shared(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    let (width, fills) = (Width::decode(decoder), decoder.flag("ZFILL"));
    let (to, from) = (AddressSource::decode_in(decoder, Space::Shared)?, AddressSource::decode(decoder)?);
    let copy = AsyncCopy { width, fills, to, from, reads: decoder.optional_predicate() };
    match width.bytes {
        16 => copy.of::<[u32; 4]>(),
        8 => copy.of::<u64>(),
        _ => copy.of::<u32>(),
    }
}

#[derive(Clone, Copy)]
struct AsyncCopy {
    width: Width,
    fills: bool,
    to: AddressSource,
    from: AddressSource,
    /// The other lanes store zeros.
    reads: Predicate,
}

impl AsyncCopy {
    fn of<T: InRegisters>(self) -> Decoded {
        access(
            #[inline(always)]
            move |step| if self.copy_whole::<T>(step).is_some() { Ok(()) } else { self.copy_each(step) },
        )
    }

    /// Does nothing unless both sides can be checked as a whole.
    #[inline(always)]
    fn copy_whole<T: Datum>(self, step: &mut Step<'_>) -> Option<()> {
        let (bytes, reading) = (size_of::<T>() as u32, step.mask & step.test(self.reads));
        let (targets, landing) = self.to.land(step, step.mask, bytes, true)?;
        if reading == step.mask {
            let (sources, origin) = self.from.land(step, reading, bytes, false)?;
            step.record_span(&targets);
            step.record_span(&sources);
            let data = step.load::<T>(&sources, origin);
            step.memory.data(&targets, landing).store_each(|lane| data.get(lane), &mut step.activity.changed);
        } else {
            let mut values = [T::default(); 32];
            let source = if reading == 0 { None } else { Some(self.from.land(step, reading, bytes, false)?) };
            step.record_span(&targets);
            step.record(&self.sources(step).0);
            if let Some((sources, origin)) = source {
                let loaded = step.load(&sources, origin);
                Mask(reading).lanes().for_each(|lane| values[lane] = loaded.get(lane));
            }
            step.store(&targets, landing, &values);
        }
        Some(())
    }

    /// The address that each lane reads, and how many of the last bytes are zeros instead.
    #[inline(never)]
    fn sources(self, step: &Step<'_>) -> (Lanes<u64>, Lanes) {
        let sources = self.from.read(step);
        let zeros = each(|lane| if self.fills { sources[lane] as u32 & (self.width.bytes - 1) } else { 0 });
        (each(|lane| sources[lane] - u64::from(zeros[lane])), zeros)
    }

    #[inline(never)]
    fn copy_each(self, step: &mut Step<'_>) -> Result<(), Fault> {
        let Self { width, to, from, reads, .. } = self;
        let targets = to.locate(step, width.bytes, true)?;
        let ((sources, zeros), reading) = (self.sources(step), step.mask & step.test(reads));
        step.record(&sources);
        let sources =
            step.locate(Access { space: from.space, bytes: width.bytes, writes: false }, reading, &sources)?;
        for lane in step.lanes() {
            let copied_bytes = if has(reading, lane) { width.bytes - zeros[lane] } else { 0 };
            for word in 0..width.words() {
                let kept_bits = 8 * copied_bytes.saturating_sub(4 * word as u32).min(4);
                let value = step.memory.load(sources[lane].plus_words(word)) & ((1_u64 << kept_bits) - 1) as u32;
                step.activity.changed |= step.memory.store(targets[lane].plus_words(word), value);
            }
        }
        Ok(())
    }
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
