//! Integer arithmetic.

use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{Lanes, Predicate, Row, Source, Step, each, has, lanes_where};

/// The carry-in predicate of an instruction with `.X`.
fn carry_in(decoder: &mut Decoder<'_>, extended: bool) -> Decoded<Predicate> {
    if extended { decoder.predicate() } else { Ok(Predicate::FALSE) }
}

/// Writes the low word of each sum, and the carries out of it: three terms can carry twice.
#[inline(always)]
fn write_sums<const N: usize>(step: &mut Step<'_>, to: Row, carries: [Predicate; 2], terms: [&Lanes; N]) {
    let (mut sums, mut overflows) = (*terms[0], [0; 32]);
    for term in &terms[1..] {
        sums = each(|lane| sums[lane].wrapping_add(term[lane]));
        overflows = each(|lane| overflows[lane] + i32::from(sums[lane] < term[lane]));
    }
    if carries[0] != Predicate::TRUE {
        step.set(carries[0], lanes_where(|lane| overflows[lane] >= 1));
    }
    if carries[1] != Predicate::TRUE {
        step.set(carries[1], lanes_where(|lane| overflows[lane] >= 2));
    }
    step.write(to, &sums);
}

pub(super) fn add3(decoder: &mut Decoder<'_>) -> Decoded {
    if decoder.flag("64") {
        return add3_wide(decoder);
    }
    let extended = decoder.flag("X");
    let (to, carries_out) = (decoder.destination()?, [decoder.optional_predicate(), decoder.optional_predicate()]);
    let terms = [decoder.integer()?, decoder.integer()?, decoder.integer()?];
    let carries_in = [carry_in(decoder, extended)?, carry_in(decoder, extended)?];
    if !extended && carries_out == [Predicate::TRUE; 2] {
        return compute(
            #[inline(always)]
            move |step| {
                let (a, b, c) = (step.read(terms[0]), step.read(terms[1]), step.read(terms[2]));
                step.write(to, &each(|lane| a[lane].wrapping_add(b[lane]).wrapping_add(c[lane])));
            },
        );
    }
    let increment: u32 = terms.iter().map(|term| term.increment).sum();
    let terms = terms.map(|term| term.without_increment().0);
    compute(
        #[inline(always)]
        move |step| {
            let (a, b, c) = (step.read(terms[0]), step.read(terms[1]), step.read(terms[2]));
            let (p, q) = (step.test(carries_in[0]), step.test(carries_in[1]));
            let ones = each(|lane| increment.wrapping_add(has(p, lane).into()).wrapping_add(has(q, lane).into()));
            write_sums(step, to, carries_out, [&a, &b, &c, &ones]);
        },
    )
}

fn add3_wide(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, terms) =
        (decoder.destination()?, [decoder.wide_integer()?, decoder.wide_integer()?, decoder.wide_integer()?]);
    let increment = terms.iter().map(|&(_, increment)| u64::from(increment)).sum();
    compute(move |step| {
        let terms = terms.map(|(term, _)| step.read_wide(term));
        step.write_wide(to, &each(|lane| terms.iter().fold(increment, |sum: u64, term| sum.wrapping_add(term[lane]))));
    })
}

pub(super) fn add(decoder: &mut Decoder<'_>) -> Decoded {
    let packed = decoder.flag("16x2");
    let (to, a, b) = (decoder.destination()?, decoder.integer()?, decoder.integer()?);
    compute(
        #[inline(always)]
        move |step| {
            let (a, b) = (step.read(a), step.read(b));
            // Packed halves drop the carry from one into the other.
            let dropped = |lane: usize| if packed { ((a[lane] & 0xffff) + (b[lane] & 0xffff)) & 0x1_0000 } else { 0 };
            step.write(to, &each(|lane| a[lane].wrapping_add(b[lane]).wrapping_sub(dropped(lane))));
        },
    )
}

pub(super) fn multiply_add(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["MOV", "IADD", "SHL"]);
    let (signed, extended) = (!decoder.flag("U32"), decoder.flag("X"));
    if let Some(whole) = decoder.choice(&[("WIDE", true), ("HI", false)]) {
        return wide_multiply_add(decoder, signed, extended, whole);
    }
    let (to, a, b, c) = (decoder.destination()?, decoder.integer()?, decoder.integer()?, decoder.integer()?);
    let carry = carry_in(decoder, extended)?;
    compute(
        #[inline(always)]
        move |step| {
            let (a, b, c, carry) = (step.read(a), step.read(b), step.read(c), step.test(carry));
            let sum = |lane: usize| a[lane].wrapping_mul(b[lane]).wrapping_add(c[lane]);
            step.write(to, &each(|lane| sum(lane).wrapping_add(has(carry, lane).into())));
        },
    )
}

/// `IMAD.WIDE` keeps the `whole` sum, and `IMAD.HI` its upper word. Both add 64 bits.
fn wide_multiply_add(decoder: &mut Decoder<'_>, signed: bool, extended: bool, whole: bool) -> Decoded {
    let (to, carry_out) = (decoder.destination()?, decoder.optional_predicate());
    let (a, b, (c, increment)) = (decoder.integer()?, decoder.integer()?, decoder.wide_integer()?);
    let carry = carry_in(decoder, extended)?;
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

/// `LEA`: one word of a shifted 64-bit value, plus a base. A sign on the value applies after the shift.
pub(super) fn shift_add(decoder: &mut Decoder<'_>) -> Decoded {
    let (upper, sign_extends, extended) = (decoder.flag("HI"), decoder.flag("SX32"), decoder.flag("X"));
    let (to, carry_out) = (decoder.destination()?, decoder.optional_predicate());
    let (value, (base, base_increment)) = (decoder.integer()?, decoder.integer()?.without_increment());
    let high = if upper && !sign_extends { decoder.integer()? } else { Source::ZERO };
    let (shift, carry) = (decoder.number()? as u32 % 32, carry_in(decoder, extended)?);
    let increment = value.increment + base_increment;
    compute(
        #[inline(always)]
        move |step| {
            let (low, base, carry) = (step.read(Source::new(value.origin)), step.read(base), step.test(carry));
            let shifted = if upper {
                let high = if sign_extends { each(|lane| (low[lane] as i32 >> 31) as u32) } else { step.read(high) };
                each(|lane| high[lane] << shift | low[lane] >> 1 >> (31 - shift))
            } else {
                each(|lane| low[lane] << shift)
            };
            let ones = each(|lane| increment.wrapping_add(has(carry, lane).into()));
            write_sums(
                step,
                to,
                [carry_out, Predicate::TRUE],
                [&each(|lane| shifted[lane] ^ value.flip), &base, &ones],
            );
        },
    )
}

pub(super) fn absolute(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, a) = (decoder.destination()?, decoder.integer()?);
    compute(
        #[inline(always)]
        move |step| {
            let a = step.read(a);
            step.write(to, &each(|lane| (a[lane] as i32).unsigned_abs()));
        },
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
    let (halves, unsigned_halves) = (Integer::new(16, true), Integer::new(16, false));
    let types = [("U32", Integer::new(32, false)), ("S16x2", halves), ("U16x2", unsigned_halves)];
    let (kind, floor) =
        (decoder.choice(&types).unwrap_or(Integer::S32), if decoder.flag("RELU") { 0 } else { i64::MIN });
    let (to, a) = (decoder.destination()?, decoder.integer()?);
    let addend = if decoder.mnemonic == "VIADDMNMX" { decoder.integer()? } else { Source::ZERO };
    let b = decoder.integer()?;
    let c = if decoder.mnemonic == "VIMNMX3" { decoder.integer()? } else { b };
    let minimum = decoder.predicate()?;
    if kind.bits == 32 && floor < 0 && b == c {
        let bias = u32::from(kind.signed) << 31;
        return compute(
            #[inline(always)]
            move |step| {
                let (a, addend, b, minimum) = (step.read(a), step.read(addend), step.read(b), step.test(minimum));
                let pick = |a: u32, b: u32, minimum: bool| if (a ^ bias < b ^ bias) == minimum { a } else { b };
                step.write(to, &each(|lane| pick(a[lane].wrapping_add(addend[lane]), b[lane], has(minimum, lane))));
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
