//! A warp's registers, and the operands that name them.

use std::hash::{Hash, Hasher};

use warpline_parser::Register;

use super::{Lanes, replace_lanes, transpose};

/// A register in [`Registers`]. A uniform register is kept like any other, with the same value in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row(u16);

impl Row {
    /// What `RZ` and `URZ` read, however wide the operand.
    pub(crate) const ZERO: Self = Self(0);
    /// Where writes to them go.
    pub(crate) const SINK: Self = Self(1);
    const FIRST_UNIFORM: u16 = 2;
    const FIRST_GENERAL: u16 = Self::FIRST_UNIFORM + 64;
    /// The two words of `Rpc`, in which the compiler can park values. They follow `R254` and `RZ`.
    pub(crate) const RPC: Self = Self(Self::FIRST_GENERAL + 256);

    pub(crate) fn of(register: Register) -> Option<Self> {
        match register {
            Register::General(255) | Register::Uniform(63) => Some(Self::ZERO),
            Register::General(number) => Some(Self::general(number)),
            Register::Uniform(number) => Some(Self(Self::FIRST_UNIFORM + u16::from(number))),
            _ => None,
        }
    }

    fn general(number: u8) -> Self {
        Self(Self::FIRST_GENERAL + u16::from(number))
    }

    /// The register that holds word `word` of a wide operand.
    #[inline(always)]
    pub(crate) fn plus(self, word: usize) -> Self {
        if self.0 < Self::FIRST_UNIFORM { self } else { Self(self.0 + word as u16) }
    }

    #[inline(always)]
    fn is_uniform(self) -> bool {
        self.0 < Self::FIRST_GENERAL
    }
}

/// A predicate operand, perhaps inverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate {
    /// `P0` to `PT`, then `UP0` to `UPT`.
    index: u8,
    flip: u32,
}

impl Predicate {
    pub(crate) const TRUE: Self = Self { index: 7, flip: 0 };
    pub(crate) const FALSE: Self = Self { index: 7, flip: !0 };

    pub(crate) fn of(register: Register, inverted: bool) -> Option<Self> {
        let index = match register {
            Register::Predicate(number) => number,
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

    /// Its register, if it is one without decorations.
    pub(crate) fn plain_row(self) -> Option<Row> {
        if let Origin::Register(row) = self.origin { (self == Self::new(self.origin)).then_some(row) } else { None }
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
    rows: Vec<AlignedLanes>,
    /// A bit for each lane.
    predicates: [u32; 16],
}

impl Registers {
    /// The most words in one operand.
    const WIDEST: usize = 8;
    /// Only `PT` and `UPT` hold.
    const NO_PREDICATES: [u32; 16] = [0, 0, 0, 0, 0, 0, 0, !0, 0, 0, 0, 0, 0, 0, 0, !0];

    /// Zeroed registers for code whose operands start at `R{highest}` or below.
    pub(crate) fn new(highest: u8) -> Self {
        let predicates = Self::NO_PREDICATES;
        Self { rows: vec![AlignedLanes([0; 32]); usize::from(Row::general(highest).0) + Self::WIDEST], predicates }
    }

    /// Sets the predicates, and this many of the first general and uniform registers, to zero.
    pub(crate) fn clear(&mut self, general: usize, uniform: usize) {
        for (first, count) in [(Row::FIRST_GENERAL, general), (Row::FIRST_UNIFORM, uniform)] {
            self.rows[first.into()..].iter_mut().take(count).for_each(|row| row.0 = [0; 32]);
        }
        self.predicates = Self::NO_PREDICATES;
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: Row) -> &Lanes {
        &self.rows[usize::from(row.0)].0
    }

    /// Writes the lanes of `mask`; to a uniform register, all of them.
    #[inline(always)]
    pub(crate) fn set_row(&mut self, row: Row, mask: u32, values: &Lanes) {
        let old = &mut self.rows[usize::from(row.0)].0;
        if mask == !0 || row.is_uniform() {
            *old = *values;
        } else {
            replace_lanes(old, mask, values);
        }
    }

    /// Writes four registers in the lanes of `mask`. `values` gives the four words of one lane.
    #[inline(always)]
    pub(crate) fn set_four_rows(&mut self, first: Row, mask: u32, values: impl Fn(usize) -> [u32; 4]) {
        let is_direct = mask == !0 && !first.is_uniform();
        let mut apart;
        let rows: &mut [AlignedLanes; 4] = match self.rows[usize::from(first.0)..].first_chunk_mut() {
            Some(rows) if is_direct => rows,
            _ => {
                apart = [const { AlignedLanes([0; 32]) }; 4];
                &mut apart
            }
        };
        for lane in (0..8).map(|quad| 4 * quad) {
            let words = transpose([values(lane), values(lane + 1), values(lane + 2), values(lane + 3)]);
            for (word, row) in rows.iter_mut().enumerate() {
                row.0[lane..][..4].copy_from_slice(&words[word]);
            }
        }
        if !is_direct {
            for (word, row) in rows.clone().iter().enumerate() {
                self.set_row(first.plus(word), mask, &row.0);
            }
        }
    }

    /// The lanes in which a predicate holds.
    #[inline]
    pub(crate) fn test(&self, predicate: Predicate) -> u32 {
        self.predicates[usize::from(predicate.index % 16)] ^ predicate.flip
    }

    #[inline(always)]
    pub(crate) fn set_predicate(&mut self, predicate: Predicate, mask: u32, lanes: u32) {
        let old = &mut self.predicates[usize::from(predicate.index % 16)];
        match predicate.index {
            7 | 15 => {}
            0..7 => *old = *old & !mask | lanes & mask,
            _ => *old = lanes,
        }
    }

    /// Adds the value of a register or a predicate to a hash.
    pub(crate) fn hash_one(&self, register: Register, hasher: &mut impl Hasher) {
        Row::of(register).map(|row| self.row(row)).hash(hasher);
        Predicate::of(register, false).map(|predicate| self.test(predicate)).hash(hasher);
    }

    /// `R{number}` of one lane, for calls into the driver.
    pub(crate) fn general(&mut self, number: u8, lane: usize) -> &mut u32 {
        &mut self.rows[usize::from(Row::general(number).0)].0[lane]
    }
}
