//! Moves, logic, shifts and bit fields.

use super::{Decoded, Decoder, compute, compute_from};
use crate::cpu::machine::{Predicate, Row, Source, WideSource, blend, each, lanes_where};

fn unary(decoder: &mut Decoder<'_>, operation: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Decoded {
    of_one(decoder.destination()?, decoder.integer()?, operation)
}

fn of_one(to: Row, a: Source, operation: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Decoded {
    compute_from(
        [a],
        #[inline(always)]
        move |step, [a]| step.write(to, &each(|lane| operation(a[lane]))),
    )
}

fn binary(decoder: &mut Decoder<'_>, operation: impl Fn(u32, u32) -> u32 + Send + Sync + 'static) -> Decoded {
    let (to, a, b) = (decoder.destination()?, decoder.integer()?, decoder.integer()?);
    compute_from(
        [a, b],
        #[inline(always)]
        move |step, [a, b]| step.write(to, &each(|lane| operation(a[lane], b[lane]))),
    )
}

pub(super) fn copy(decoder: &mut Decoder<'_>) -> Decoded {
    copy_of(decoder.destination()?, decoder.integer()?)
}

pub(super) fn copy_of(to: Row, from: Source) -> Decoded {
    match from.plain() {
        Some(_) => of_one(to, from, |word| word),
        None => compute(
            #[inline(always)]
            move |step| step.write(to, &step.read(from)),
        ),
    }
}

pub(super) fn select(decoder: &mut Decoder<'_>) -> Decoded {
    let to = decoder.destination()?;
    let (a, b) = if decoder.operation() == "FSEL" {
        (decoder.single()?, decoder.single()?)
    } else {
        (decoder.integer()?, decoder.integer()?)
    };
    let first = decoder.predicate()?;
    compute_from(
        [a, b],
        #[inline(always)]
        move |step, [a, b]| step.write(to, &blend(step.test(first), &a, &b)),
    )
}

/// A function of three inputs, applied to each bit. It is kept as the exclusive-or of products of the inputs: entry
/// `0b101` has all bits if `a & c` is among those, and otherwise none.
#[derive(Clone, Copy)]
pub(super) struct TruthTable([u32; 8]);

impl TruthTable {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let table = decoder.number()?;
        let ones = |product: usize| (0..8).filter(|row| row & !product == 0 && table >> row & 1 == 1).count();
        Ok(Self(std::array::from_fn(|product| if ones(product) % 2 == 1 { !0 } else { 0 })))
    }

    #[inline(always)]
    pub(super) fn apply(&self, a: u32, b: u32, c: u32) -> u32 {
        let of_two =
            |first: usize| self.0[first] ^ self.0[first + 2] & b ^ (self.0[first + 4] ^ self.0[first + 6] & b) & a;
        of_two(0) ^ of_two(1) & c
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
    if nonzero == Predicate::TRUE && c.constant() == Some(0) {
        return compute_from(
            [a, b],
            #[inline(always)]
            move |step, [a, b]| step.write(to, &each(|lane| table.apply(a[lane], b[lane], 0))),
        );
    }
    compute_from(
        [a, b, c],
        #[inline(always)]
        move |step, [a, b, c]| {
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
    // The compiler shifts one register by a constant in the first two ways, and a pair in the last.
    match (distance.constant().map(limit), left, upper) {
        (Some(distance @ ..32), true, false) => return of_one(to, low, move |word| word << distance),
        (Some(distance @ ..32), false, true) if signed => {
            return of_one(to, high, move |word| (word as i32 >> distance) as u32);
        }
        (Some(distance @ ..32), false, true) => return of_one(to, high, move |word| word >> distance),
        (Some(distance @ 1..32), ..) => {
            let distance = if left { 32 - distance } else { distance };
            return compute_from(
                [low, high],
                #[inline(always)]
                move |step, [low, high]| {
                    step.write(to, &each(|lane| low[lane] >> distance | high[lane] << (32 - distance)));
                },
            );
        }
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
    if let (None, Some(selectors)) = (mode, selector.constant()) {
        return fixed_permutation(to, [low, high], selectors);
    }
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

/// The usual form of `PRMT`, in which all lanes move their bytes alike.
fn fixed_permutation(to: Row, sources: [Source; 2], selectors: u32) -> Decoded {
    // For each byte: all bits if it is from the upper word, the shift to the top, and that back, which may spread its sign.
    let moves: [[u32; 3]; 4] = std::array::from_fn(|place| {
        let selector = selectors >> (4 * place);
        [(selector >> 2 & 1).wrapping_neg(), 24 - selector % 4 * 8, if selector & 8 == 0 { 24 } else { 31 }]
    });
    compute_from(
        sources,
        #[inline(always)]
        move |step, [low, high]| {
            let mut results = [0; 32];
            for (place, &[is_upper, up, down]) in moves.iter().enumerate() {
                let tops = each(|lane| (low[lane] ^ (low[lane] ^ high[lane]) & is_upper) << (up % 32));
                results =
                    each(|lane| results[lane] | ((tops[lane] as i32 >> (down % 32)) as u32 & 0xff) << (8 * place));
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
