//! Pairs of half-precision or bfloat16 numbers.

use warpline_parser::sass::Value;

use super::bits::copy_of;
use super::compare::{Condition, Join};
use super::float::{fused_operands, pick_extremum};
use super::rounding::{Format, Rounding, saturate, sum_to_odd};
use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{Lanes, Row, Source, Step, each, has};

/// A source operand with its swizzle.
#[derive(Clone, Copy)]
struct PairSource {
    source: Source,
    format: Format,
    /// The bit at which each element starts.
    shifts: [u32; 2],
}

/// The number format of an instruction.
#[derive(Clone, Copy)]
struct Halves {
    format: Format,
    flushes: bool,
}

impl Halves {
    fn decode(decoder: &mut Decoder<'_>) -> Self {
        Self {
            format: decoder.choice(&[("BF16_V2", Format::BF16)]).unwrap_or(Format::F16),
            flushes: decoder.flag("FTZ"),
        }
    }

    fn operand(self, decoder: &mut Decoder<'_>) -> Decoded<PairSource> {
        let pair = decoder.take(|decoder, operand| {
            let (format, shifts) = match &operand.suffixes[..] {
                [] => (self.format, [0, 16]),
                [swizzle] if swizzle == "H0_H0" => (self.format, [0, 0]),
                [swizzle] if swizzle == "H1_H1" => (self.format, [16, 16]),
                [swizzle] if swizzle == "F32" => (Format::F32, [0, 0]),
                _ => return None,
            };
            let signs = if format == Format::F32 { 0x8000_0000 } else { 0x8000_8000 };
            Some((
                PairSource { source: decoder.float_of(operand, signs)?, format, shifts },
                operand.value == Value::Float,
            ))
        });
        let (pair, is_immediate) = pair?;
        if is_immediate && decoder.peek().is_some_and(|next| next.value == Value::Float) {
            // The two numbers of an immediate are printed as two operands.
            decoder.single()?;
        }
        Ok(pair)
    }

    fn constant(self, value: f64) -> PairSource {
        let source = Source::immediate(self.format.round(value, Rounding::Nearest) as u32);
        PairSource { source, format: self.format, shifts: [0, 0] }
    }

    #[inline(always)]
    fn flush(self, values: Lanes<f64>) -> Lanes<f64> {
        if self.flushes { each(|lane| self.format.flush(values[lane])) } else { values }
    }

    /// The low or the high element of an operand.
    #[inline(always)]
    fn read(self, step: &Step<'_>, pair: PairSource, half: usize) -> Lanes<f64> {
        let mut words = step.read(pair.source);
        if pair.format == Format::F32 {
            // An operand in single precision is cut to a half.
            words = words.map(|word| self.format.round(Format::F32.value(word.into()), Rounding::Zero) as u32);
        }
        self.flush(self.format.values(&words, pair.shifts[half]))
    }

    #[inline(always)]
    fn round(self, values: Lanes<f64>) -> Lanes {
        self.format.round_all(&self.flush(values), Rounding::Nearest)
    }
}

#[inline(always)]
fn write_pairs(step: &mut Step<'_>, to: Row, [low, high]: [Lanes; 2]) {
    step.write(to, &each(|lane| high[lane] << 16 | low[lane]));
}

pub(super) fn arithmetic(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["MMA"]);
    let (halves, widens, saturates, rectifies) =
        (Halves::decode(decoder), decoder.flag("F32"), decoder.flag("SAT"), decoder.flag("RELU"));
    let to = decoder.destination()?;
    let [a, b, c] =
        fused_operands(decoder, |decoder| halves.operand(decoder), halves.constant(1.0), halves.constant(-0.0))?;
    // The compiler loads constants as `-0 * 0 + c` when other pipes are busy.
    let is_move = (a.source.constant(), b.source.constant(), c.shifts) == (Some(0x8000_8000), Some(0), [0, 16]);
    if is_move && c.source.constant().is_some() && !(widens || saturates || rectifies || halves.flushes) {
        return copy_of(to, c.source);
    }
    // It converts to single precision as `-0 * 1 + c`.
    let is_conversion = widens && decoder.mnemonic == "HADD2" && a.source.constant() == Some(0x8000_8000);
    if is_conversion && !(saturates || rectifies) {
        return compute(
            #[inline(always)]
            move |step| step.write(to, &Format::F32.round_all(&halves.read(step, c, 0), Rounding::Nearest)),
        );
    }
    compute(
        #[inline(always)]
        move |step| {
            let mut results = [[0; 32]; 2];
            for (half, results) in results.iter_mut().enumerate() {
                let (a, b, c) = (halves.read(step, a, half), halves.read(step, b, half), halves.read(step, c, half));
                let mut sums = each(
                    #[inline(always)]
                    |lane| sum_to_odd(a[lane] * b[lane], c[lane], Rounding::Nearest),
                );
                if saturates {
                    sums = each(|lane| saturate(sums[lane]));
                } else if rectifies {
                    sums = each(|lane| if sums[lane] <= 0.0 { 0.0 } else { sums[lane] });
                }
                // A result that is widened is not flushed.
                *results = Halves { flushes: halves.flushes && !widens, ..halves }.round(sums);
            }
            if widens {
                step.write(to, &Format::F32.round_all(&halves.format.values(&results[0], 0), Rounding::Nearest));
            } else {
                write_pairs(step, to, results);
            }
        },
    )
}

pub(super) fn extremum(decoder: &mut Decoder<'_>) -> Decoded {
    let (halves, propagates) = (Halves::decode(decoder), decoder.flag("NAN"));
    let (to, a, b, minimum) =
        (decoder.destination()?, halves.operand(decoder)?, halves.operand(decoder)?, decoder.predicate()?);
    compute(move |step| {
        let results = [0, 1].map(|half| {
            let (a, b, minimum) = (halves.read(step, a, half), halves.read(step, b, half), step.test(minimum));
            let pick = |lane: usize| pick_extremum(a[lane] as f32, b[lane] as f32, has(minimum, lane), propagates);
            halves.round(each(|lane| pick(lane).into()))
        });
        write_pairs(step, to, results);
    })
}

/// Decodes the rest of a comparison, which finds for each element the lanes where it holds.
fn comparison(decoder: &mut Decoder<'_>, halves: Halves) -> Decoded<impl Fn(&Step<'_>) -> [u32; 2] + use<>> {
    let (condition, a, b) = (Condition::decode(decoder)?, halves.operand(decoder)?, halves.operand(decoder)?);
    Ok(move |step: &Step<'_>| {
        [0, 1].map(|half| condition.holds(&halves.read(step, a, half), &halves.read(step, b, half)))
    })
}

pub(super) fn compare_to_register(decoder: &mut Decoder<'_>) -> Decoded {
    let halves = Halves::decode(decoder);
    let truth = if decoder.flag("BF") { halves.format.round(1.0, Rounding::Nearest) as u32 } else { 0xffff };
    let (to, comparison, join) = (decoder.destination()?, comparison(decoder, halves)?, Join::decode(decoder)?);
    compute(move |step| {
        let [low, high] = comparison(step).map(|lanes| join.apply(step, lanes));
        let element = |lanes, lane| if has(lanes, lane) { truth } else { 0 };
        step.write(to, &each(|lane| element(high, lane) << 16 | element(low, lane)));
    })
}

pub(super) fn compare(decoder: &mut Decoder<'_>) -> Decoded {
    let (halves, needs_both) = (Halves::decode(decoder), decoder.flag("H_AND"));
    let (to, comparison, join) =
        ([decoder.predicate()?, decoder.predicate()?], comparison(decoder, halves)?, Join::decode(decoder)?);
    compute(move |step| {
        let [low, high] = comparison(step);
        join.set(step, to, if needs_both { [low & high, !(low & high)] } else { [low, high] });
    })
}
