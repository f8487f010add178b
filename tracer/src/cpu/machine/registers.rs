//! A warp's registers, and the operands that name them.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use warpline_parser::Register;

use super::{LaneData, Lanes, blend, each};

/// A register in [`Registers`]. A uniform register is kept like any other, with the same value in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    /// Bytes from the first row. It is a multiple of their size.
    offset: u16,
    /// Bytes to the next word of a wide operand.
    step: u8,
    /// All bits if it is written in every lane, whichever lanes execute.
    is_uniform: i8,
}

impl Row {
    /// What `RZ` and `URZ` read, however wide the operand.
    pub(crate) const ZERO: Self = Self::numbered(0);
    /// Where writes to them go.
    pub(crate) const SINK: Self = Self::numbered(1);
    /// The first of the rows in which an instruction prepares its operands.
    pub(crate) const SPARE: Self = Self::numbered(Self::FIRST_SPARE);
    pub(crate) const SPARES: usize = 6;
    /// The two words of `Rpc`, in which the compiler can park values. They follow `R254` and `RZ`.
    pub(crate) const RPC: Self = Self::numbered(Self::FIRST_GENERAL + 256);
    const FIRST_SPARE: usize = 2;
    const FIRST_UNIFORM: usize = Self::FIRST_SPARE + Self::SPARES;
    const FIRST_GENERAL: usize = Self::FIRST_UNIFORM + Register::UNIFORM_COUNT as usize;
    const BYTES: usize = size_of::<AlignedLanes>();

    const fn numbered(number: usize) -> Self {
        Self {
            offset: (number * Self::BYTES) as u16,
            step: if number < Self::FIRST_SPARE { 0 } else { Self::BYTES as u8 },
            is_uniform: if number < Self::FIRST_GENERAL { !0 } else { 0 },
        }
    }

    pub(crate) fn of(register: Register) -> Option<Self> {
        match register {
            Register::General(255) | Register::Uniform(63) => Some(Self::ZERO),
            Register::General(number) => Some(Self::general(number)),
            Register::Uniform(_) => Some(Self::numbered(Self::FIRST_UNIFORM + usize::from(register.number()))),
            _ => None,
        }
    }

    fn general(number: u8) -> Self {
        Self::numbered(Self::FIRST_GENERAL + usize::from(number))
    }

    #[inline(always)]
    fn number(self) -> usize {
        usize::from(self.offset) / Self::BYTES
    }

    /// The register that holds word `word` of a wide operand.
    #[inline(always)]
    pub(crate) fn plus(self, word: usize) -> Self {
        Self { offset: self.offset.wrapping_add(word as u16 * u16::from(self.step)), ..self }
    }
}

/// A predicate operand, perhaps inverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate {
    /// `P0` to `PT`, then `UP0` to `UP6`. `UPT` is `PT`.
    index: u8,
    flip: u32,
}

impl Predicate {
    pub(crate) const TRUE: Self = Self { index: 7, flip: 0 };
    pub(crate) const FALSE: Self = Self { index: 7, flip: !0 };

    pub(crate) fn of(register: Register, inverted: bool) -> Option<Self> {
        let index = match register {
            Register::Predicate(number) => number,
            Register::UniformPredicate(7) => 7,
            Register::UniformPredicate(number) => 8 + number,
            _ => return None,
        };
        Some(Self { index, flip: if inverted { !0 } else { 0 } })
    }

    pub(crate) fn guard(guard: Option<(Register, bool)>) -> Self {
        guard.and_then(|(register, inverted)| Self::of(register, inverted)).unwrap_or(Self::TRUE)
    }
}

/// A 32-bit source operand. Its decorations are applied as `(value & keep ^ flip) + increment`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) origin: Origin,
    pub(crate) keep: u32,
    pub(crate) flip: u32,
    pub(crate) increment: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Register(Row),
    Immediate(u32),
    Constant { bank: u8, offset: u16 },
}

impl Source {
    pub(crate) const ZERO: Self = Self::immediate(0);

    pub(crate) const fn new(origin: Origin) -> Self {
        Self { origin, keep: !0, flip: 0, increment: 0 }
    }

    pub(crate) const fn immediate(value: u32) -> Self {
        Self::new(Origin::Immediate(value))
    }

    /// Its value, if that is known without running.
    pub(crate) fn constant(self) -> Option<u32> {
        match self.origin {
            Origin::Immediate(value) => Some(self.decorate(value)),
            Origin::Register(Row::ZERO) => Some(self.decorate(0)),
            _ => None,
        }
    }

    /// The same in the form that is quickest to read, if it has one.
    pub(crate) fn plain(self) -> Option<PlainSource> {
        match (self.constant(), self.origin) {
            (Some(flip), _) => Some(PlainSource { row: Row::ZERO, flip }),
            (_, Origin::Register(row)) if self.keep == !0 && self.increment == 0 => {
                Some(PlainSource { row, flip: self.flip })
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn decorate(self, value: u32) -> u32 {
        (value & self.keep ^ self.flip).wrapping_add(self.increment)
    }

    /// Splits `-a` into `~a` and 1, as an adder must to get its carry right.
    pub(crate) fn without_increment(self) -> (Self, u32) {
        (Self { increment: 0, ..self }, self.increment)
    }

    /// The undecorated word after this one.
    pub(crate) fn next_word(self) -> Self {
        Self::new(match self.origin {
            Origin::Register(row) => Origin::Register(row.plus(1)),
            Origin::Immediate(value) => Origin::Immediate(((value as i32) >> 31) as u32),
            Origin::Constant { bank, offset } => Origin::Constant { bank, offset: offset.wrapping_add(4) },
        })
    }
}

/// A register with some of its bits flipped. A number is `RZ` with its bits flipped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainSource {
    pub(crate) row: Row,
    pub(crate) flip: u32,
}

/// The sources of one instruction, laid out so that reading them takes the host few instructions.
pub(crate) struct PlainSources<const N: usize> {
    /// [`Row::offset`] of each, and the largest of those.
    offsets: [usize; N],
    largest_offset: usize,
    flips: [u32; N],
}

impl<const N: usize> PlainSources<N> {
    pub(crate) fn new(sources: [PlainSource; N]) -> Self {
        let offsets = sources.map(|source| usize::from(source.row.offset));
        Self {
            offsets,
            largest_offset: offsets.into_iter().fold(0, usize::max),
            flips: sources.map(|source| source.flip),
        }
    }
}

/// A 64-bit source operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WideSource {
    pub(crate) low: Source,
    pub(crate) high: Source,
}

/// It starts a cache line of the host, because a vector that straddles two is slow to load and to store.
#[derive(Clone, Hash)]
#[repr(align(64))]
struct AlignedLanes(Lanes);

/// The registers and predicates of one warp.
#[derive(Hash)]
pub(crate) struct Registers {
    rows: Box<[AlignedLanes]>,
    /// The size of those.
    bytes: usize,
    /// A bit for each lane.
    predicates: [u32; 16],
}

impl Registers {
    /// The most words in one operand.
    const WIDEST: usize = 8;
    /// Only `PT` holds.
    const NO_PREDICATES: [u32; 16] = [0, 0, 0, 0, 0, 0, 0, !0, 0, 0, 0, 0, 0, 0, 0, 0];

    /// Zeroed registers for code whose operands start at `R{highest}` or below.
    pub(crate) fn new(highest: u8) -> Self {
        let rows: Box<[_]> = vec![AlignedLanes([0; 32]); Row::general(highest).number() + Self::WIDEST].into();
        Self { bytes: size_of_val(&*rows), rows, predicates: Self::NO_PREDICATES }
    }

    /// Sets the predicates, this many of the first general registers, and the `uniform` ones to zero.
    pub(crate) fn clear(&mut self, general: usize, uniform: Range<usize>) {
        for (first, count) in [(Row::FIRST_GENERAL, general), (Row::FIRST_UNIFORM + uniform.start, uniform.len())] {
            self.rows[first..].iter_mut().take(count).for_each(|row| row.0 = [0; 32]);
        }
        self.predicates = Self::NO_PREDICATES;
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: Row) -> &Lanes {
        assert!(usize::from(row.offset) < self.bytes);
        // SAFETY: the offset is that of a row. An index would have to be scaled, for every operand of every instruction.
        unsafe { &(*self.rows.as_ptr().byte_add(row.offset.into())).0 }
    }

    #[inline(always)]
    pub(crate) fn read<const N: usize>(&self, sources: &PlainSources<N>) -> [Lanes; N] {
        assert!(sources.largest_offset < self.bytes);
        let (first_row, mut values) = (self.rows.as_ptr(), [[0; 32]; N]);
        for (operand, values) in values.iter_mut().enumerate() {
            // SAFETY: each offset is that of a row.
            let (row, flip) = (unsafe { &(*first_row.byte_add(sources.offsets[operand])).0 }, sources.flips[operand]);
            *values = each(|lane| row[lane] ^ flip);
        }
        values
    }

    #[inline(always)]
    fn row_mut(&mut self, row: Row) -> &mut Lanes {
        assert!(usize::from(row.offset) < self.bytes);
        // SAFETY: the offset is that of a row.
        unsafe { &mut (*self.rows.as_mut_ptr().byte_add(row.offset.into())).0 }
    }

    /// Writes the lanes of `mask`; to a uniform register, all of them.
    #[inline(always)]
    pub(crate) fn set_row(&mut self, row: Row, mask: u32, values: &Lanes) {
        let (old, mut values) = (self.row_mut(row), *values);
        if mask | row.is_uniform as u32 != !0 {
            values = blend(mask, &values, old);
        }
        #[expect(clippy::manual_memcpy, reason = "a copy of the whole array would go by way of the stack")]
        for lane in 0..32 {
            old[lane] = values[lane];
        }
    }

    /// Loads `WORDS` words into the registers from `first` on, in the lanes that take part.
    #[inline(always)]
    pub(crate) fn load<const WORDS: usize>(&mut self, first: Row, data: &LaneData<'_, [u32; WORDS]>) {
        // After `Row::SINK` come the spare rows, which may be written.
        let rows: &mut [AlignedLanes; WORDS] =
            self.rows[first.number()..].first_chunk_mut().expect("there are rows for the widest operand");
        #[cfg(target_arch = "x86_64")]
        if let [a, b, c, d] = &mut rows[..]
            && data.has_all_lanes()
            && warpline_parser::vectors::has_wide_vectors()
        {
            let words = |lane| std::array::from_fn(|word| data.get(lane)[word]);
            // SAFETY: the processor has just been found to have AVX2.
            return unsafe { super::lanes::spread_with_avx2(words, [&mut a.0, &mut b.0, &mut c.0, &mut d.0]) };
        }
        data.for_each_lane(
            #[inline(always)]
            |lane| rows.iter_mut().zip(data.get(lane)).for_each(|(row, word)| row.0[lane] = word),
        );
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub(crate) fn test(&self, predicate: Predicate) -> u32 {
        self.predicates[usize::from(predicate.index % 16)] ^ predicate.flip
    }

    #[inline(always)]
    pub(crate) fn set_predicate(&mut self, predicate: Predicate, mask: u32, lanes: u32) {
        /// For each predicate, the lanes that are written if they execute, and those that are written in any case.
        const WRITTEN: [[u32; 2]; 16] = {
            let (mut written, mut number) = ([[0; 2]; 16], 0);
            while number < 7 {
                (written[number], written[8 + number]) = ([!0, 0], [0, !0]);
                number += 1;
            }
            written
        };
        let index = usize::from(predicate.index % 16);
        let (old, [if_executing, always]) = (&mut self.predicates[index], WRITTEN[index]);
        *old ^= (*old ^ lanes) & (mask & if_executing | always);
    }

    /// Adds the value of a register or a predicate to a hash.
    pub(crate) fn hash_one(&self, register: Register, hasher: &mut impl Hasher) {
        Row::of(register).map(|row| self.row(row)).hash(hasher);
        Predicate::of(register, false).map(|predicate| self.test(predicate)).hash(hasher);
    }

    /// `R{number}` of one lane, for calls into the driver.
    pub(crate) fn general(&mut self, number: u8, lane: usize) -> &mut u32 {
        &mut self.row_mut(Row::general(number))[lane]
    }
}
