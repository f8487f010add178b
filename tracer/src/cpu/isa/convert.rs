//! Conversions between number formats.

use super::integer::Integer;
use super::rounding::{Format, Rounding, nearest_half, saturate, to_odd};
use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{Lanes, Row, Source, Step, WideSource, each};

/// A floating-point source operand of any format.
#[derive(Clone, Copy)]
struct FloatSource {
    words: WideSource,
    shift: u32,
    format: Format,
    flushes: bool,
}

impl FloatSource {
    /// `flushes` concerns only single precision.
    fn decode(decoder: &mut Decoder<'_>, format: Format, flushes: bool) -> Decoded<Self> {
        let narrow = |(low, shift)| (WideSource { low, high: Source::ZERO }, shift);
        let (words, shift) = match format {
            Format::F64 => (decoder.double()?, 0),
            Format::F32 => narrow((decoder.single()?, 0)),
            _ => narrow(decoder.half()?),
        };
        Ok(Self { words, shift, format, flushes: flushes && format == Format::F32 })
    }

    #[inline(always)]
    fn read(self, step: &Step<'_>) -> Lanes<f64> {
        if self.format == Format::F64 {
            let words = step.read_wide(self.words);
            return each(|lane| f64::from_bits(words[lane]));
        }
        let values = self.format.values(&step.read(self.words.low), self.shift);
        if self.flushes { each(|lane| Format::F32.flush(values[lane])) } else { values }
    }
}

#[inline(always)]
fn write_floats(step: &mut Step<'_>, to: Row, format: Format, values: &Lanes<f64>, rounding: Rounding) {
    if format == Format::F64 {
        step.write_wide(to, &each(|lane| values[lane].to_bits()));
    } else {
        step.write(to, &format.round_all(values, rounding));
    }
}

/// `F2F`, and `FRND`, which rounds to a whole number.
pub(super) fn float_to_float(decoder: &mut Decoder<'_>) -> Decoded {
    let whole = (decoder.operation() == "FRND").then(|| Rounding::decode_whole(decoder));
    let (rounding, flushes, saturates) = (Rounding::decode(decoder), decoder.flag("FTZ"), decoder.flag("SAT"));
    let format = decoder.choice(&Format::NAMES).unwrap_or(Format::F32);
    let source_format = decoder.choice(&Format::NAMES).unwrap_or(format);
    let (to, source) = (decoder.destination()?, FloatSource::decode(decoder, source_format, flushes)?);
    compute(
        #[inline(always)]
        move |step| {
            let mut values = source.read(step);
            if let Some(whole) = whole {
                values = whole.to_wholes(&values);
            }
            if saturates {
                values = values.map(saturate);
            }
            if flushes && format == Format::F32 {
                values = each(|lane| Format::F32.flush(values[lane]));
            }
            write_floats(step, to, format, &values, rounding);
        },
    )
}

/// How a float becomes an integer: it saturates, and a NaN has a value of its own.
#[derive(Clone, Copy)]
struct ToInteger {
    kind: Integer,
    rounding: Rounding,
    nan: u64,
}

impl ToInteger {
    fn decode(decoder: &mut Decoder<'_>) -> Self {
        let kind = decoder.choice(&Integer::NAMES).unwrap_or(Integer::S32);
        let nan = if decoder.flag("NTZ") { 0 } else { 1 << (kind.bits - 1) };
        Self { kind, rounding: Rounding::decode_whole(decoder), nan }
    }

    #[inline]
    fn convert(self, value: f64) -> u64 {
        let whole = if self.rounding == Rounding::Zero { value } else { self.rounding.to_whole(value) };
        let wide = if self.kind.signed { (whole as i64).into() } else { (whole as u64).into() };
        if value.is_nan() { self.nan } else { self.kind.saturate(wide) as u64 }
    }
}

pub(super) fn float_to_integer(decoder: &mut Decoder<'_>) -> Decoded {
    let (conversion, flushes) = (ToInteger::decode(decoder), decoder.flag("FTZ"));
    let format = decoder.choice(&Format::NAMES).unwrap_or(Format::F32);
    let (to, source) = (decoder.destination()?, FloatSource::decode(decoder, format, flushes)?);
    let [least, most] = [f64::MIN, f64::MAX].map(|value| conversion.convert(value) as i64 as f64);
    compute(
        #[inline(always)]
        move |step| {
            let values = source.read(step);
            if conversion.kind.bits == 64 {
                return step.write_wide(to, &values.map(|value| conversion.convert(value)));
            }
            let wholes = conversion.rounding.to_wholes(&values);
            // Adding 1.5 times 2 to the 52nd leaves a whole number in the last bits, which unlike a cast vectorises.
            let word = |whole: f64| (whole.max(least).min(most) + (3_u64 << 51) as f64).to_bits() as u32;
            step.write(
                to,
                &each(|lane| if wholes[lane].is_nan() { conversion.nan as u32 } else { word(wholes[lane]) }),
            );
        },
    )
}

pub(super) fn integer_to_float(decoder: &mut Decoder<'_>) -> Decoded {
    let (format, rounding) = (decoder.choice(&Format::NAMES).unwrap_or(Format::F32), Rounding::decode(decoder));
    let (kind, to) = (decoder.choice(&Integer::NAMES).unwrap_or(Integer::S32), decoder.destination()?);
    if kind.bits == 64 {
        let (source, _) = decoder.wide_integer()?;
        return compute(move |step| {
            let integer = |bits: u64| if kind.signed { (bits as i64).into() } else { bits.into() };
            let results = step.read_wide(source).map(|bits| round_wide_integer(integer(bits), format, rounding));
            step.write_sized(to, format == Format::F64, &results);
        });
    }
    let (source, shift) = decoder.integer_part()?;
    compute(
        #[inline(always)]
        move |step| {
            let words = step.read(source);
            let unused = 32 - kind.bits;
            let tops = each(|lane| words[lane] >> shift << unused);
            let exact = match kind.signed {
                true => each(|lane| f64::from(tops[lane] as i32 >> unused)),
                false => each(|lane| f64::from(tops[lane] >> unused)),
            };
            write_floats(step, to, format, &exact, rounding);
        },
    )
}

fn round_wide_integer(integer: i128, format: Format, rounding: Rounding) -> u64 {
    let nearest = integer as f64;
    let error = (integer - nearest as i128) as f64;
    if format != Format::F64 {
        return format.round(to_odd(nearest, error), rounding);
    }
    if rounding == Rounding::Nearest || error == 0.0 {
        return nearest.to_bits();
    }
    let toward_zero = nearest.to_bits() - u64::from((error < 0.0) != (nearest < 0.0));
    toward_zero + u64::from(rounding.is_outward(nearest < 0.0))
}

/// `F2FP`: two numbers as a pair of a narrower format, a pair of such as halves, or one single as TF32. The modifiers
/// name the result's format first. With `MERGE_C`, a last operand fills the result above the pair.
pub(super) fn pack_floats(decoder: &mut Decoder<'_>) -> Decoded {
    let formats = [&Format::NAMES[..3], &Format::NARROW_NAMES, &[("TF32", Format::TF32), ("E8", Format::E8)]].concat();
    let format = decoder.choice(&formats).unwrap_or(Format::F16);
    let (from, rounding) = (decoder.choice(&formats).unwrap_or(Format::F32), Rounding::decode(decoder));
    let (rectifies, limit) =
        (decoder.flag("RELU"), if decoder.flag("SATFINITE") { format.largest() } else { f64::INFINITY });
    let forms = ["PACK_B", "PACK_AB", "PACK_AB_MERGE_C", "UNPACK_B", "UNPACK_B_MERGE_C"];
    let (form, to) = (decoder.required(&forms.map(|form| (form, form)))?, decoder.destination()?);
    let [high, low] = match form {
        "PACK_B" => [(decoder.single()?, 0), (Source::ZERO, 0)],
        "PACK_AB" | "PACK_AB_MERGE_C" => [(decoder.single()?, 0), (decoder.single()?, 0)],
        _ => decoder.half().map(|(pair, shift)| [(pair, shift + from.bits().next_power_of_two()), (pair, shift)])?,
    };
    if form == "PACK_AB" && format.bits() == 16 && rounding == Rounding::Nearest && !rectifies && limit.is_infinite() {
        return pack_nearest_halves(to, high.0, low.0, format == Format::BF16);
    }
    let (rest, rest_shift) = if form.ends_with("MERGE_C") { decoder.integer_part()? } else { (Source::ZERO, 0) };
    let high_shift = if format == Format::TF32 { 32 - format.bits() } else { format.bits().next_power_of_two() };
    let pair_bits = 2 * high_shift;
    compute(move |step| {
        let round = |bits: u32| {
            let value = from.value(bits.into()).clamp(-limit, limit);
            format.round(if rectifies && value <= 0.0 { 0.0 } else { value }, rounding) as u32
        };
        let [high, low] = [high, low].map(|(source, shift)| step.read(source).map(|word| round(word >> shift)));
        let rest = step.read(rest);
        step.write(
            to,
            &each(|lane| (rest[lane] >> rest_shift).unbounded_shl(pair_bits) | high[lane] << high_shift | low[lane]),
        );
    })
}

fn pack_nearest_halves(to: Row, high: Source, low: Source, is_bf16: bool) -> Decoded {
    compute(
        #[inline(always)]
        move |step| {
            let (high, low) = (step.read(high), step.read(low));
            let pairs = each(
                #[inline(always)]
                |lane| nearest_half(high[lane], is_bf16) << 16 | nearest_half(low[lane], is_bf16),
            );
            step.write(to, &pairs);
        },
    )
}

pub(super) fn integer_to_integer(decoder: &mut Decoder<'_>) -> Decoded {
    let kind = decoder.required(&Integer::NAMES[..4])?;
    decoder.required(&[("S32", ())])?;
    decoder.required(&[("SAT", ())])?;
    let (to, source) = (decoder.destination()?, decoder.integer()?);
    compute(move |step| step.write(to, &step.read(source).map(|word| kind.saturate((word as i32).into()) as u32)))
}

/// `I2IP` and `F2IP`: two saturated elements, shifted into a third operand from below.
pub(super) fn pack_integers(decoder: &mut Decoder<'_>) -> Decoded {
    let (conversion, from_floats) = (ToInteger::decode(decoder), decoder.operation() == "F2IP");
    decoder.hints(if from_floats { &["F32"] } else { &["S32", "SAT"] });
    let (to, bits) = (decoder.destination()?, conversion.kind.bits.min(16));
    let [high, low] =
        if from_floats { [decoder.single()?, decoder.single()?] } else { [decoder.integer()?, decoder.integer()?] };
    let rest = decoder.integer()?;
    compute(move |step| {
        let value = |word: u32| if from_floats { f32::from_bits(word).into() } else { f64::from(word as i32) };
        let field = |word: u32| conversion.convert(value(word)) as u32 & ((1 << bits) - 1);
        let (high, low, rest) = (step.read(high), step.read(low), step.read(rest));
        step.write(to, &each(|lane| (rest[lane] << bits | field(high[lane])) << bits | field(low[lane])));
    })
}
