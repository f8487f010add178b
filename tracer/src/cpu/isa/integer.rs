//! Integer arithmetic.

use super::bits::copy_of;
use super::{Decoded, Decoder, compute, compute_from};
use crate::cpu::machine::{Lanes, Predicate, Row, Source, Step, blend, each, has, lanes_where, masks_of};

/// The carry-in predicate of an instruction with `.X`.
fn carry_in(decoder: &mut Decoder<'_>, extended: bool) -> Decoded<Predicate> {
    if extended { decoder.predicate() } else { Ok(Predicate::FALSE) }
}

/// What goes into a sum besides its terms, and what comes out of it: three terms can carry twice.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Carries {
    /// The ones that complete the negations of terms.
    increment: u32,
    ins: [Predicate; 2],
    outs: [Predicate; 2],
}

impl Carries {
    const NONE: Self = Self { increment: 0, ins: [Predicate::FALSE; 2], outs: [Predicate::TRUE; 2] };

    /// What each lane adds to its terms.
    #[inline(always)]
    fn ones(self, step: &Step<'_>) -> Lanes {
        let (first, second) = (masks_of(step.test(self.ins[0])), masks_of(step.test(self.ins[1])));
        each(|lane| self.increment.wrapping_sub(first[lane]).wrapping_sub(second[lane]))
    }

    /// Writes the low word of the sum of `first` and `terms`, and the carries out of it.
    #[inline(always)]
    fn write_sums(self, step: &mut Step<'_>, to: Row, first: Lanes, terms: &[Lanes]) {
        let (mut sums, mut overflows) = (first, [0; 32]);
        for term in terms {
            sums = each(|lane| sums[lane].wrapping_add(term[lane]));
            overflows = each(|lane| overflows[lane] + i32::from(sums[lane] < term[lane]));
        }
        if self.outs != Self::NONE.outs {
            step.set(self.outs[0], lanes_where(|lane| overflows[lane] >= 1));
        }
        if self.outs[1] != Predicate::TRUE {
            step.set(self.outs[1], lanes_where(|lane| overflows[lane] >= 2));
        }
        step.write(to, &sums);
    }
}

/// An instruction that adds up the `terms` that it makes of its sources. It is compiled for each use of carries.
fn sum<const TERMS: usize>(
    to: Row,
    carries: Carries,
    sources: [Source; 3],
    terms: impl Fn([Lanes; 3]) -> [Lanes; TERMS] + Send + Sync + 'static,
) -> Decoded {
    let without_outs = move || Carries { outs: Carries::NONE.outs, ..carries };
    match (carries.ins == Carries::NONE.ins, carries.outs == Carries::NONE.outs) {
        (true, true) => compute_from(
            sources,
            #[inline(always)]
            move |step, values| without_outs().write_sums(step, to, [carries.increment; 32], &terms(values)),
        ),
        (false, true) => compute_from(
            sources,
            #[inline(always)]
            move |step, values| without_outs().write_sums(step, to, carries.ones(step), &terms(values)),
        ),
        (true, false) if carries.increment == 0 => compute_from(
            sources,
            #[inline(always)]
            move |step, values| carries.write_sums(step, to, [0; 32], &terms(values)),
        ),
        _ => compute_from(
            sources,
            #[inline(always)]
            move |step, values| carries.write_sums(step, to, carries.ones(step), &terms(values)),
        ),
    }
}

fn sum_of_three(to: Row, carries: Carries, terms: [Source; 3]) -> Decoded {
    let carries = Carries { increment: terms.iter().map(|term| term.increment).sum(), ..carries };
    sum(
        to,
        carries,
        terms.map(|term| term.without_increment().0),
        #[inline(always)]
        |terms| terms,
    )
}

/// `IADD3`, and `IADD`, which has one term and one carry less.
pub(super) fn add(decoder: &mut Decoder<'_>) -> Decoded {
    let (extended, has_three) = (decoder.flag("X"), decoder.mnemonic.ends_with('3'));
    let (to, outs) = (decoder.destination()?, [decoder.optional_predicate(), decoder.optional_predicate()]);
    let terms = [decoder.integer()?, decoder.integer()?, if has_three { decoder.integer()? } else { Source::ZERO }];
    let ins = [carry_in(decoder, extended)?, carry_in(decoder, extended && has_three)?];
    sum_of_three(to, Carries { ins, outs, ..Carries::NONE }, terms)
}

/// `VIADD`: a sum for each of the elements that are packed in a register.
pub(super) fn add_elements(decoder: &mut Decoder<'_>) -> Decoded {
    let (kind, saturates) = (Integer::decode_packed(decoder), decoder.flag("ISAT"));
    let (to, a, b) = (decoder.destination()?, decoder.integer()?, decoder.integer()?);
    if kind.bits == 32 && !saturates {
        return sum_of_three(to, Carries::NONE, [a, b, Source::ZERO]);
    }
    compute(move |step| {
        // A minus applies to each element by itself.
        let terms = [a, b].map(|term| (step.read(Source::new(term.origin)), if term.increment == 0 { 1 } else { -1 }));
        let element = |lane: usize, index| {
            let sum: i64 = terms.iter().map(|(words, sign)| sign * kind.element(words[lane], index)).sum();
            if saturates { kind.saturate(sum.into()) as i64 } else { sum }
        };
        step.write(to, &each(|lane| kind.pack(|index| element(lane, index))));
    })
}

pub(super) fn multiply_add(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["MOV", "IADD", "SHL"]);
    let (signed, extended) = (!decoder.flag("U32"), decoder.flag("X"));
    if let Some(whole) = decoder.choice(&[("WIDE", true), ("HI", false)]) {
        return wide_multiply_add(decoder, signed, extended, whole);
    }
    let (to, a, b, c) = (decoder.destination()?, decoder.integer()?, decoder.integer()?, decoder.integer()?);
    let carry = carry_in(decoder, extended)?;
    if !extended && [a, b].iter().any(|factor| factor.constant() == Some(0)) {
        return copy_of(to, c);
    }
    let (c, increment) = c.without_increment();
    let carries = Carries { increment, ins: [carry, Predicate::FALSE], ..Carries::NONE };
    sum(
        to,
        carries,
        [a, b, c],
        #[inline(always)]
        |[a, b, c]| [each(|lane| a[lane].wrapping_mul(b[lane])), c],
    )
}

/// `IMAD.WIDE` keeps the `whole` sum, and `IMAD.HI` its upper word. Both add 64 bits.
fn wide_multiply_add(decoder: &mut Decoder<'_>, signed: bool, extended: bool, whole: bool) -> Decoded {
    let (to, carry_out) = (decoder.destination()?, decoder.optional_predicate());
    let (a, b, (c, increment)) = (decoder.integer()?, decoder.integer()?, decoder.wide_integer()?);
    let carry = carry_in(decoder, extended)?;
    if !extended && increment == 0 && carry_out == Predicate::TRUE {
        let (to, sources) = (if whole { [to, to.plus(1)] } else { [Row::SINK, to] }, [a, b, c.low, c.high]);
        return match signed {
            true => in_words(to, sources, |a, b| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
            false => in_words(to, sources, |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        };
    }
    compute(
        #[inline(always)]
        move |step| {
            let (a, b, c, carry) = (step.read(a), step.read(b), step.read_wide(c), step.test(carry));
            let products = match signed {
                true => each(|lane| i64::from(a[lane] as i32).wrapping_mul((b[lane] as i32).into()) as u64),
                false => each(|lane| u64::from(a[lane]) * u64::from(b[lane])),
            };
            let ones = each(|lane| increment.wrapping_add(has(carry, lane).into()));
            if carry_out != Predicate::TRUE {
                let sum = |lane: usize| u128::from(products[lane]) + u128::from(c[lane]) + u128::from(ones[lane]);
                step.set(carry_out, lanes_where(|lane| sum(lane) >> 64 != 0));
            }
            let shift = if whole { 0 } else { 32 };
            let sums = each(|lane| products[lane].wrapping_add(c[lane]).wrapping_add(ones[lane].into()) >> shift);
            step.write_sized(to, whole, &sums);
        },
    )
}

/// The form without carries, which makes most addresses. Working on each word by itself spares joining and parting them.
fn in_words(
    to: [Row; 2],
    sources: [Source; 4],
    upper_word: impl Fn(u32, u32) -> u32 + Send + Sync + 'static,
) -> Decoded {
    compute_from(
        sources,
        #[inline(always)]
        move |step, [a, b, low, high]| {
            let sums = each(|lane| a[lane].wrapping_mul(b[lane]).wrapping_add(low[lane]));
            let carried = each(|lane| high[lane].wrapping_add((sums[lane] < low[lane]).into()));
            let upper_sums = each(|lane| upper_word(a[lane], b[lane]).wrapping_add(carried[lane]));
            step.write(to[0], &sums);
            step.write(to[1], &upper_sums);
        },
    )
}

/// `LEA`: one word of a shifted 64-bit value, plus a base. A sign on the value applies after the shift.
pub(super) fn shift_add(decoder: &mut Decoder<'_>) -> Decoded {
    let (upper, sign_extends, extended) = (decoder.flag("HI"), decoder.flag("SX32"), decoder.flag("X"));
    let (to, carry_out) = (decoder.destination()?, decoder.optional_predicate());
    let (value, (base, base_increment)) = (decoder.integer()?, decoder.integer()?.without_increment());
    let word = Source::new(value.origin);
    // The result is the upper word of this pair once it is shifted.
    let (high, low, sign_shift) = match (upper, sign_extends) {
        (false, _) => (word, Source::ZERO, 0),
        (true, false) => (decoder.integer()?, word, 0),
        (true, true) => (word, word, 31),
    };
    let (shift, carry) = (decoder.number()? as u32 % 32, carry_in(decoder, extended)?);
    let (increment, flip) = (value.increment + base_increment, value.flip);
    let carries = Carries { increment, ins: [carry, Predicate::FALSE], outs: [carry_out, Predicate::TRUE] };
    sum(
        to,
        carries,
        [high, low, base],
        #[inline(always)]
        move |[high, low, base]| {
            let upper_words = each(|lane| ((high[lane] as i32 >> (sign_shift % 32_u32)) as u32) << (shift % 32));
            [each(|lane| (upper_words[lane] | low[lane] >> 1 >> (!shift % 32)) ^ flip), base]
        },
    )
}

pub(super) fn absolute(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, a) = (decoder.destination()?, decoder.integer()?);
    compute_from(
        [a],
        #[inline(always)]
        move |step, [a]| step.write(to, &each(|lane| (a[lane] as i32).unsigned_abs())),
    )
}

/// An integer type, and how elements of it are packed in a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Integer {
    pub(super) bits: u32,
    pub(super) signed: bool,
}

impl Integer {
    pub(super) const S32: Self = Self::new(32, true);
    pub(super) const NAMES: [(&str, Self); 8] = [
        ("U8", Self::new(8, false)),
        ("S8", Self::new(8, true)),
        ("U16", Self::new(16, false)),
        ("S16", Self::new(16, true)),
        ("U32", Self::new(32, false)),
        ("S32", Self::S32),
        ("U64", Self::new(64, false)),
        ("S64", Self::new(64, true)),
    ];

    pub(super) const fn new(bits: u32, signed: bool) -> Self {
        Self { bits, signed }
    }

    /// The type of a video instruction, which may fill a register several times.
    fn decode_packed(decoder: &mut Decoder<'_>) -> Self {
        let names = ["U8x4", "S8x4", "U16x2", "S16x2", "U32", "S32"];
        let types = std::array::from_fn::<_, 6, _>(|at| (names[at], Self::NAMES[at].1));
        decoder.choice(&types).or_else(|| decoder.choice(&[("16x2", Self::new(16, false))])).unwrap_or(Self::S32)
    }

    /// Element `index` of a word.
    #[inline]
    pub(super) fn element(self, word: u32, index: u32) -> i64 {
        self.extend(u64::from(word) >> (index * self.bits))
    }

    /// The low bits of `value`, with their sign if the type has one.
    #[inline]
    pub(super) fn extend(self, value: u64) -> i64 {
        let unused = 64 - self.bits;
        if self.signed { (value << unused) as i64 >> unused } else { (value << unused >> unused) as i64 }
    }

    pub(super) fn saturate(self, value: i128) -> i128 {
        let magnitude = 1 << (self.bits - u32::from(self.signed));
        value.clamp(if self.signed { -magnitude } else { 0 }, magnitude - 1)
    }

    /// A word with the low bits of each element.
    #[inline]
    fn pack(self, element: impl Fn(u32) -> i64) -> u32 {
        let field = |index| (element(index) as u32 & (!0 >> (32 - self.bits))) << (index * self.bits);
        (0..32 / self.bits).fold(0, |word, index| word | field(index))
    }
}

/// The minimum where the last operand holds, and elsewhere the maximum.
pub(super) fn extremum(decoder: &mut Decoder<'_>) -> Decoded {
    let (kind, floor) = (Integer::decode_packed(decoder), if decoder.flag("RELU") { 0 } else { i64::MIN });
    let (to, a) = (decoder.destination()?, decoder.integer()?);
    let addend = if decoder.mnemonic == "VIADDMNMX" { decoder.integer()? } else { Source::ZERO };
    let b = decoder.integer()?;
    let c = if decoder.mnemonic == "VIMNMX3" { decoder.integer()? } else { b };
    let minimum = decoder.predicate()?;
    if kind.bits == 32 && floor < 0 && b == c {
        let bias = u32::from(kind.signed) << 31;
        return compute_from(
            [a, addend, b],
            #[inline(always)]
            move |step, [a, addend, b]| {
                let (a, b) = (each(|lane| a[lane].wrapping_add(addend[lane]) ^ bias), each(|lane| b[lane] ^ bias));
                let (less, greater) =
                    (each(|lane| a[lane].min(b[lane]) ^ bias), each(|lane| a[lane].max(b[lane]) ^ bias));
                step.write(to, &blend(step.test(minimum), &less, &greater));
            },
        );
    }
    compute(move |step| {
        let (operands, minimum) = ([a, addend, b, c].map(|source| step.read(source)), step.test(minimum));
        let element = |lane: usize, index| {
            let [a, addend, b, c] = [0, 1, 2, 3].map(|operand| kind.element(operands[operand][lane], index));
            let sum = kind.extend((a + addend) as u64);
            floor.max(if has(minimum, lane) { sum.min(b).min(c) } else { sum.max(b).max(c) })
        };
        step.write(to, &each(|lane| kind.pack(|index| element(lane, index))));
    })
}

/// Decodes `to, a, b, c` for an operation that is rare enough to go lane by lane.
fn ternary(decoder: &mut Decoder<'_>, operation: impl Fn(u32, u32, u32) -> u32 + Send + Sync + 'static) -> Decoded {
    let (to, a, b, c) = (decoder.destination()?, decoder.integer()?, decoder.integer()?, decoder.integer()?);
    compute(move |step| {
        let (a, b, c) = (step.read(a), step.read(b), step.read(c));
        step.write(to, &each(|lane| operation(a[lane], b[lane], c[lane])));
    })
}

pub(super) fn absolute_difference(decoder: &mut Decoder<'_>) -> Decoded {
    let kind = Integer::new(32, !decoder.flag("U32"));
    ternary(decoder, move |a, b, c| (kind.element(a, 0).abs_diff(kind.element(b, 0)) as u32).wrapping_add(c))
}

/// `VABSDIFF4`: the four differences of bytes, packed or summed.
pub(super) fn absolute_differences(decoder: &mut Decoder<'_>) -> Decoded {
    let (kind, accumulates) = (Integer::new(8, !decoder.flag("U8")), decoder.flag("ACC"));
    ternary(decoder, move |a, b, c| {
        let difference = |index| (kind.element(a, index) - kind.element(b, index)).abs();
        if accumulates { c.wrapping_add((0..4).map(difference).sum::<i64>() as u32) } else { kind.pack(difference) }
    })
}

pub(super) fn dot_product(decoder: &mut Decoder<'_>) -> Decoded {
    let count = decoder.required(&[("2A", 2), ("4A", 4)])?;
    let first = decoder.choice(&[("LO", 0), ("HI", 2)]).unwrap_or(0);
    let (left, right) = (decoder.required(&Integer::NAMES[..4])?, decoder.required(&Integer::NAMES[..2])?);
    ternary(decoder, move |a, b, c| {
        let products = (0..count).map(|index| left.element(a, index) * right.element(b, first + index));
        c.wrapping_add(products.sum::<i64>() as u32)
    })
}
