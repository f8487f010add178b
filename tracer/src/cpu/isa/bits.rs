//! Moves, logic, shifts and bit fields.

use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{Predicate, Row, Source, WideSource, each, lanes_where, replace_lanes};

fn unary(decoder: &mut Decoder<'_>, operation: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Decoded {
    of_one(decoder.destination()?, decoder.integer()?, operation)
}

fn of_one(to: Row, a: Source, operation: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Decoded {
    compute(
        #[inline(always)]
        move |step| {
            let a = step.read(a);
            step.write(to, &each(|lane| operation(a[lane])));
        },
    )
}

fn binary(decoder: &mut Decoder<'_>, operation: impl Fn(u32, u32) -> u32 + Send + Sync + 'static) -> Decoded {
    let (to, a, b) = (decoder.destination()?, decoder.integer()?, decoder.integer()?);
    compute(
        #[inline(always)]
        move |step| {
            let (a, b) = (step.read(a), step.read(b));
            step.write(to, &each(|lane| operation(a[lane], b[lane])));
        },
    )
}

pub(super) fn copy(decoder: &mut Decoder<'_>) -> Decoded {
    unary(decoder, |a| a)
}

pub(super) fn select(decoder: &mut Decoder<'_>) -> Decoded {
    let to = decoder.destination()?;
    let (a, b) = if decoder.mnemonic == "FSEL" {
        (decoder.single()?, decoder.single()?)
    } else {
        (decoder.integer()?, decoder.integer()?)
    };
    let first = decoder.predicate()?;
    compute(
        #[inline(always)]
        move |step| {
            let mut values = step.read(b);
            replace_lanes(&mut values, step.test(first), &step.read(a));
            step.write(to, &values);
        },
    )
}

/// A function of three inputs, applied to each bit.
#[derive(Clone, Copy)]
pub(super) struct TruthTable([u32; 8]);

impl TruthTable {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let table = decoder.number()?;
        Ok(Self(std::array::from_fn(|row| if table >> row & 1 == 1 { !0 } else { 0 })))
    }

    #[inline(always)]
    pub(super) fn apply(&self, a: u32, b: u32, c: u32) -> u32 {
        let pick = |selector: u32, zero: u32, one: u32| zero ^ (zero ^ one) & selector;
        let quarter = |first: usize| pick(c, self.0[first], self.0[first + 1]);
        pick(a, pick(b, quarter(0), quarter(2)), pick(b, quarter(4), quarter(6)))
    }
}

pub(super) fn logic(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("LUT", ())])?;
    let conjunction = decoder.flag("PAND");
    let (nonzero, to) = (decoder.optional_predicate(), decoder.destination()?);
    let (a, b, c, table, other) = (
        decoder.integer()?,
        decoder.integer()?,
        decoder.integer()?,
        TruthTable::decode(decoder)?,
        decoder.predicate()?,
    );
    compute(
        #[inline(always)]
        move |step| {
            let (a, b, c) = (step.read(a), step.read(b), step.read(c));
            let results = each(|lane| table.apply(a[lane], b[lane], c[lane]));
            if nonzero != Predicate::TRUE {
                let (lanes, other) = (lanes_where(|lane| results[lane] != 0), step.test(other));
                step.set(nonzero, if conjunction { lanes & other } else { lanes | other });
            }
            step.write(to, &results);
        },
    )
}

/// `SHF`: one word of a shifted pair of registers.
pub(super) fn funnel_shift(decoder: &mut Decoder<'_>) -> Decoded {
    let left = decoder.required(&[("L", true), ("R", false)])?;
    let types = [("U32", (32, false)), ("S32", (32, true)), ("U64", (64, false)), ("S64", (64, true))];
    let ((width, signed), wraps, upper) = (decoder.required(&types)?, decoder.flag("W"), decoder.flag("HI"));
    let (to, low, distance, high) =
        (decoder.destination()?, decoder.integer()?, decoder.integer()?, decoder.integer()?);
    let limit = move |distance: u32| if wraps { distance & (width - 1) } else { distance.min(width) };
    // The compiler shifts one register by a constant in these two ways.
    match (distance.constant().map(limit), left, upper) {
        (Some(distance @ ..32), true, false) => return of_one(to, low, move |word| word << distance),
        (Some(distance @ ..32), false, true) if signed => {
            return of_one(to, high, move |word| (word as i32 >> distance) as u32);
        }
        (Some(distance @ ..32), false, true) => return of_one(to, high, move |word| word >> distance),
        _ => {}
    }
    compute(
        #[inline(always)]
        move |step| {
            let (pairs, distances) = (step.read_wide(WideSource { low, high }), step.read(distance));
            let distances = each(|lane| limit(distances[lane]));
            let shifted = if left {
                each(|lane| pairs[lane].unbounded_shl(distances[lane]))
            } else {
                let signs = each(|lane| if signed { (pairs[lane] as i64 >> 63) as u64 } else { 0 });
                each(|lane| (pairs[lane] ^ signs[lane]).unbounded_shr(distances[lane]) ^ signs[lane])
            };
            let first_bit = if upper { 32 } else { 0 };
            step.write(to, &each(|lane| (shifted[lane] >> first_bit) as u32));
        },
    )
}

pub(super) fn permute(decoder: &mut Decoder<'_>) -> Decoded {
    // Each mode is four selectors, of which the operand picks one.
    let mode = decoder.choice(&[
        ("F4E", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("B4E", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("RC8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ECL", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ECR", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("RC16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    let (to, low, selector, high) =
        (decoder.destination()?, decoder.integer()?, decoder.integer()?, decoder.integer()?);
    compute(
        #[inline(always)]
        move |step| {
            let (low, mut selectors, high, mut results) =
                (step.read(low), step.read(selector), step.read(high), [0; 32]);
            if let Some(mode) = mode {
                selectors = each(|lane| mode[selectors[lane] as usize % 4]);
            }
            for place in 0..4 {
                for lane in 0..32 {
                    let selector = selectors[lane] >> (4 * place);
                    let byte = (if selector & 4 == 0 { low[lane] } else { high[lane] }) >> (selector % 4 * 8);
                    let byte = if selector & 8 == 0 { byte } else { ((byte << 24) as i32 >> 31) as u32 };
                    results[lane] |= (byte & 0xff) << (8 * place);
                }
            }
            step.write(to, &results);
        },
    )
}

pub(super) fn population(decoder: &mut Decoder<'_>) -> Decoded {
    unary(decoder, u32::count_ones)
}

pub(super) fn reverse(decoder: &mut Decoder<'_>) -> Decoded {
    unary(decoder, u32::reverse_bits)
}

/// `FLO`: the highest bit that differs from the sign, as a position or as a distance from the top.
pub(super) fn leading_one(decoder: &mut Decoder<'_>) -> Decoded {
    let (signed, from_top) = (!decoder.flag("U32"), decoder.flag("SH"));
    unary(decoder, move |a| {
        let magnitude = if signed && (a as i32) < 0 { !a } else { a };
        magnitude.checked_ilog2().map_or(!0, |position| if from_top { 31 - position } else { position })
    })
}

/// How `BMSK` and `SGXT` treat a count of 32 or more.
fn count_limit(decoder: &mut Decoder<'_>) -> impl Fn(u32) -> u32 + use<> {
    let wraps = decoder.flag("W");
    move |count| if wraps { count % 32 } else { count.min(32) }
}

pub(super) fn mask(decoder: &mut Decoder<'_>) -> Decoded {
    let limit = count_limit(decoder);
    binary(decoder, move |position, width| (((1_u64 << limit(width)) - 1) << limit(position)) as u32)
}

pub(super) fn extend(decoder: &mut Decoder<'_>) -> Decoded {
    let (signed, limit) = (!decoder.flag("U32"), count_limit(decoder));
    binary(decoder, move |a, width| {
        let unused = 32 - limit(width);
        let top = (u64::from(a) << unused) as u32;
        if signed { (i64::from(top as i32) >> unused) as u32 } else { (u64::from(top) >> unused) as u32 }
    })
}
