//! Single and double precision.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::rounding::{Format, Rounding, saturate, sum_to_odd};
use super::{Decoded, Decoder, compute, compute_from};
use crate::cpu::machine::{Lanes, Row, Source, Step, WideSource, each, has, join_shuffled, lanes_where, part_shuffled};

/// The only NaN that single-precision arithmetic produces.
const NAN: u32 = 0x7fff_ffff;

#[inline(always)]
pub(super) fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0_f32.copysign(value) } else { value }
}

#[inline(always)]
pub(super) fn read_singles(step: &Step<'_>, source: Source, flushes: bool) -> Lanes<f32> {
    singles(&step.read(source), flushes)
}

#[inline(always)]
fn singles(words: &Lanes, flushes: bool) -> Lanes<f32> {
    // Only zeros and subnormal numbers have none of these bits.
    let exponent = if flushes { 0x7f80_0000 } else { !0 };
    let lost_bits = |word: u32| u32::from(word & exponent == 0).wrapping_neg() >> 1;
    each(|lane| f32::from_bits(words[lane] & !lost_bits(words[lane])))
}

/// The word that arithmetic makes of a result.
#[inline(always)]
pub(super) fn bits_of(value: f32) -> u32 {
    if value.is_nan() { NAN } else { value.to_bits() }
}

#[inline(always)]
fn write_singles(step: &mut Step<'_>, to: Row, values: &Lanes<f32>) {
    step.write(to, &each(|lane| bits_of(values[lane])));
}

/// The operands of an add, a multiply or a multiply-add, as those of `a * b + c`.
pub(super) fn fused_operands<T>(
    decoder: &mut Decoder<'_>,
    mut operand: impl FnMut(&mut Decoder<'_>) -> Decoded<T>,
    one: T,
    neutral: T,
) -> Decoded<[T; 3]> {
    Ok(match &decoder.operation()[1..4] {
        "ADD" => [operand(decoder)?, one, operand(decoder)?],
        "MUL" => [operand(decoder)?, operand(decoder)?, neutral],
        _ => [operand(decoder)?, operand(decoder)?, operand(decoder)?],
    })
}

/// The zero whose addition changes nothing, not even the sign of another zero.
fn neutral_zero(rounding: Rounding) -> Source {
    Source::immediate(if rounding == Rounding::Down { 0 } else { 1 << 31 })
}

pub(super) fn single(decoder: &mut Decoder<'_>) -> Decoded {
    let (rounding, flushes, saturates) = (Rounding::decode(decoder), decoder.flag("FTZ"), decoder.flag("SAT"));
    let scale = decoder.choice(&[("D8", 0.125), ("D4", 0.25), ("D2", 0.5), ("M2", 2.0), ("M4", 4.0), ("M8", 8.0)]);
    let to = decoder.destination()?;
    let [a, b, c] = fused_operands(
        decoder,
        |decoder| decoder.single(),
        Source::immediate(1_f32.to_bits()),
        neutral_zero(rounding),
    )?;
    if (rounding, flushes, saturates, scale) == (Rounding::Nearest, false, false, None) {
        return compute_from(
            [a, b, c],
            #[inline(always)]
            move |step, [a, b, c]| {
                let fused =
                    |lane: usize| f32::from_bits(a[lane]).mul_add(f32::from_bits(b[lane]), f32::from_bits(c[lane]));
                write_singles(step, to, &each(fused));
            },
        );
    }
    compute_from(
        [a, b, c],
        #[inline(always)]
        move |step, [a, b, c]| {
            let (a, b, c) = (singles(&a, flushes), singles(&b, flushes), singles(&c, flushes));
            let mut results = if rounding == Rounding::Nearest && scale.is_none() {
                each(|lane| a[lane].mul_add(b[lane], c[lane]))
            } else {
                let products = each(|lane| f64::from(a[lane]) * f64::from(b[lane]) * scale.unwrap_or(1.0));
                let sums = each(
                    #[inline(always)]
                    |lane| sum_to_odd(products[lane], c[lane].into(), rounding),
                );
                let words = Format::F32.round_all(&sums, rounding);
                each(|lane| f32::from_bits(words[lane]))
            };
            if flushes {
                results = each(|lane| flush(results[lane]));
            }
            if saturates {
                results = each(|lane| if results[lane] > 0.0 { results[lane].min(1.0) } else { 0.0 });
            }
            write_singles(step, to, &results);
        },
    )
}

/// `FHADD` and `FHFMA`, whose last operand and result are singles, and whose others are halves.
pub(super) fn mixed(decoder: &mut Decoder<'_>) -> Decoded {
    let format = decoder.choice(&Format::NAMES[..2]).unwrap_or(Format::F16);
    let (rounding, saturates, to) = (Rounding::decode(decoder), decoder.flag("SAT"), decoder.destination()?);
    let one = (Source::immediate(format.round(1.0, Rounding::Nearest) as u32), 0);
    let factors = [decoder.half()?, if decoder.operation() == "FHFMA" { decoder.half()? } else { one }];
    let addend = decoder.single()?;
    compute(move |step| {
        let [a, b] = factors.map(|(source, shift)| format.values(&step.read(source), shift));
        let c = Format::F32.values(&step.read(addend), 0);
        let sums = each(|lane| sum_to_odd(a[lane] * b[lane], c[lane], rounding));
        step.write(to, &Format::F32.round_all(&if saturates { sums.map(saturate) } else { sums }, rounding));
    })
}

pub(super) fn double(decoder: &mut Decoder<'_>) -> Decoded {
    let rounding = Rounding::decode(decoder);
    let directed = match rounding {
        Rounding::Nearest => None,
        Rounding::Zero => Some(Round::TowardZero),
        Rounding::Down => Some(Round::TowardNegative),
        Rounding::Up => Some(Round::TowardPositive),
    };
    let with_top = |high| WideSource { low: Source::ZERO, high };
    let one = with_top(Source::immediate((1_f64.to_bits() >> 32) as u32));
    let to = decoder.destination()?;
    let [a, b, c] = fused_operands(decoder, |decoder| decoder.double(), one, with_top(neutral_zero(rounding)))?;
    let Some(round) = directed else {
        return compute_from(
            [a.low, a.high, b.low, b.high, c.low, c.high],
            #[inline(always)]
            move |step, words| {
                let (a, b, c) = (
                    join_shuffled(&words[0], &words[1]),
                    join_shuffled(&words[2], &words[3]),
                    join_shuffled(&words[4], &words[5]),
                );
                let fused =
                    |place: usize| f64::from_bits(a[place]).mul_add(f64::from_bits(b[place]), f64::from_bits(c[place]));
                let [low, high] = part_shuffled(&each(|place| fused(place).to_bits()));
                step.write(to, &low);
                step.write(to.plus(1), &high);
            },
        );
    };
    compute(move |step| {
        let (a, b, c, mut results) = (step.read_wide(a), step.read_wide(b), step.read_wide(c), [0; 32]);
        for lane in step.lanes() {
            let [a, b, c] = [a[lane], b[lane], c[lane]].map(|bits| Double::from_bits(bits.into()));
            results[lane] = a.mul_add_r(b, c, round).value.to_bits() as u64;
        }
        step.write_wide(to, &results);
    })
}

/// The lesser or the greater of two numbers, with -0 below +0. A NaN loses, unless it `propagates`.
#[inline(always)]
pub(super) fn pick_extremum(a: f32, b: f32, minimum: bool, propagates: bool) -> f32 {
    let takes_a = if a.is_nan() | b.is_nan() { a.is_nan() == propagates } else { a.total_cmp(&b).is_lt() == minimum };
    if takes_a { a } else { b }
}

pub(super) fn extremum(decoder: &mut Decoder<'_>) -> Decoded {
    let (flushes, propagates) = (decoder.flag("FTZ"), decoder.flag("NAN"));
    let (to, a, b, minimum) = (decoder.destination()?, decoder.single()?, decoder.single()?, decoder.predicate()?);
    if decoder.flag("XORSIGN") {
        // The operands have bars, and the result has the sign that their product would have had.
        return compute(move |step| {
            let [a, b] = [a, b].map(|source| read_singles(step, Source { keep: !0, ..source }, flushes));
            let minimum = step.test(minimum);
            let magnitude = |lane: usize| pick_extremum(a[lane].abs(), b[lane].abs(), has(minimum, lane), propagates);
            let sign = |lane: usize| f32::from_bits(a[lane].to_bits() ^ b[lane].to_bits());
            write_singles(step, to, &each(|lane| magnitude(lane).copysign(sign(lane))));
        });
    }
    compute_from(
        [a, b],
        #[inline(always)]
        move |step, [a, b]| {
            let (a, b, minimum) = (singles(&a, flushes), singles(&b, flushes), step.test(minimum));
            write_singles(step, to, &each(|lane| pick_extremum(a[lane], b[lane], has(minimum, lane), propagates)));
        },
    )
}

/// `MUFU`. The hardware approximates these from tables; we round the true value, which is within its error bound.
pub(super) fn transcendental(decoder: &mut Decoder<'_>) -> Decoded {
    use std::f64::consts::TAU;
    type Function = fn(f64) -> f64;
    let (reciprocal, reciprocal_root): (Function, Function) = (f64::recip, |x| x.sqrt().recip());
    if let Some(function) = decoder.choice(&[("RCP64H", reciprocal), ("RSQ64H", reciprocal_root)]) {
        return upper_word_function(decoder, function);
    }
    // Only the hyperbolic tangent keeps subnormal singles. Angles are in turns.
    let name = decoder.statement.opcode.split('.').nth(1);
    let (function, flushes) = decoder.required::<(Function, bool)>(&[
        ("RCP", (reciprocal, true)),
        ("RSQ", (reciprocal_root, true)),
        ("SQRT", (f64::sqrt, true)),
        ("EX2", (f64::exp2, true)),
        ("LG2", (f64::log2, true)),
        ("SIN", (|turns| (turns.fract() * TAU).sin(), true)),
        ("COS", (|turns| (turns.fract() * TAU).cos(), true)),
        ("TANH", (f64::tanh, false)),
    ])?;
    let to = decoder.destination()?;
    if let Some(format) = decoder.choice(&Format::NAMES[..2]) {
        let (a, shift) = decoder.half()?;
        return compute(move |step| {
            let arguments = step.read(a).map(|word| format.value((word >> shift).into()));
            step.write(to, &arguments.map(|argument| format.round(function(argument), Rounding::Nearest) as u32));
        });
    }
    let a = decoder.single()?;
    // The common functions are named, so that their loops vectorise. A quotient or a root of singles is the same whether
    // or not it is first rounded to a double.
    match name {
        Some("RCP") => single_function(to, a, flushes, f32::recip),
        Some("SQRT") => single_function(to, a, flushes, f32::sqrt),
        Some("RSQ") => single_function(to, a, flushes, |x| f64::from(x).sqrt().recip() as f32),
        Some("EX2") => single_function(to, a, flushes, power_of_two),
        _ => single_function(to, a, flushes, move |x| function(x.into()) as f32),
    }
}

fn single_function(
    to: Row,
    a: Source,
    flushes: bool,
    function: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Decoded {
    compute_from(
        [a],
        #[inline(always)]
        move |step, [a]| {
            let mut values = singles(&a, flushes);
            for value in &mut values {
                *value = function(*value);
            }
            write_singles(step, to, &singles(&each(|lane| values[lane].to_bits()), flushes));
        },
    )
}

/// 2 to the power of `x`, from Taylor's series in double precision.
#[inline(always)]
fn power_of_two(x: f32) -> f32 {
    /// Adding this leaves the nearest whole number in the last bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    const COEFFICIENTS: [f64; 14] = {
        let (mut coefficients, mut power) = ([1.0; 14], 1);
        while power < coefficients.len() {
            coefficients[power] = coefficients[power - 1] * std::f64::consts::LN_2 / power as f64;
            power += 1;
        }
        coefficients
    };
    let x = f64::from(x.clamp(-200.0, 200.0));
    let (fraction, mut sum) = (x - (x + ROUNDER - ROUNDER), 0.0);
    for coefficient in COEFFICIENTS.iter().rev() {
        sum = sum * fraction + coefficient;
    }
    (sum * f64::from_bits((x + ROUNDER).to_bits().wrapping_add(1023) << 52)) as f32
}

/// A function from the upper word of a double to that of another.
fn upper_word_function(decoder: &mut Decoder<'_>, function: fn(f64) -> f64) -> Decoded {
    let (to, a) = (decoder.destination()?, decoder.single()?);
    let flush = |value: f64| if value.is_subnormal() { 0_f64.copysign(value) } else { value };
    compute(move |step| {
        let results = step.read(a).map(|word| flush(function(flush(f64::from_bits(u64::from(word) << 32)))));
        step.write(to, &results.map(|result| if result.is_nan() { NAN } else { (result.to_bits() >> 32) as u32 }));
    })
}

/// `FCHK`: whether the quick sequence for `a / b` could overflow or underflow on the way.
pub(super) fn check_division(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, a, b) = (decoder.predicate()?, decoder.single()?, decoder.single()?);
    compute(
        #[inline(always)]
        move |step| {
            let (a, b, exponent) = (step.read(a), step.read(b), |word: u32| (word >> 23 & 0xff) as i32 - 127);
            let is_safe =
                |a: i32, b: i32| (-102..128).contains(&a) & (-125..125).contains(&b) & (-124..127).contains(&(a - b));
            step.set(to, lanes_where(|lane| !is_safe(exponent(a[lane]), exponent(b[lane]))));
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_of_two_are_those_of_the_host() {
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain([f32::INFINITY, f32::NEG_INFINITY, 128.0]) {
            assert_eq!(bits_of(power_of_two(x)), bits_of(f64::from(x).exp2() as f32), "{x}");
        }
    }
}
