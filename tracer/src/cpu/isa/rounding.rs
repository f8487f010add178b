//! Floating-point formats, and rounding to them in any direction.
//!
//! An inexact result is first computed as a double that is *rounded to odd*: its last bit says that something was lost.
//! Rounding that to a narrower format gives what rounding the exact result would.

use super::Decoder;
use crate::cpu::machine::{Lanes, each};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Self {
        let modes = [("RN", Self::Nearest), ("RZ", Self::Zero), ("RM", Self::Down), ("RP", Self::Up)];
        decoder.choice(&modes).unwrap_or(Self::Nearest)
    }

    /// Conversions to whole numbers have other names for the modes.
    pub(super) fn decode_whole(decoder: &mut Decoder<'_>) -> Self {
        decoder.choice(&[("TRUNC", Self::Zero), ("FLOOR", Self::Down), ("CEIL", Self::Up)]).unwrap_or(Self::Nearest)
    }

    pub(super) fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// [`Rounding::to_whole`] in all lanes, with a loop for each mode so that it vectorises.
    #[inline(always)]
    pub(super) fn to_wholes(self, values: &Lanes<f64>) -> Lanes<f64> {
        match self {
            Self::Nearest => each(|lane| values[lane].round_ties_even()),
            Self::Zero => each(|lane| values[lane].trunc()),
            Self::Down => each(|lane| values[lane].floor()),
            Self::Up => each(|lane| values[lane].ceil()),
        }
    }

    /// Whether a directed mode rounds a number with this sign away from zero.
    #[inline(always)]
    pub(super) fn is_outward(self, negative: bool) -> bool {
        negative & (self == Self::Down) | !negative & (self == Self::Up)
    }
}

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    /// Those of under eight bits have neither infinities nor NaNs.
    pub(super) const E2M1: Self = Self { exponent_bits: 2, fraction_bits: 1 };
    pub(super) const E2M3: Self = Self { exponent_bits: 2, fraction_bits: 3 };
    pub(super) const E3M2: Self = Self { exponent_bits: 3, fraction_bits: 2 };
    /// A scale: a power of two, or else a NaN. It has no sign and no zero.
    pub(super) const E8: Self = Self { exponent_bits: 8, fraction_bits: 0 };
    /// It has no infinity, and only its largest magnitude is a NaN.
    pub(super) const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3 };
    pub(super) const E5M2: Self = Self { exponent_bits: 5, fraction_bits: 2 };
    pub(super) const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub(super) const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    pub(super) const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10 };
    pub(super) const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    pub(super) const F64: Self = Self { exponent_bits: 11, fraction_bits: 52 };
    pub(super) const NAMES: [(&str, Self); 4] =
        [("F16", Self::F16), ("BF16", Self::BF16), ("F32", Self::F32), ("F64", Self::F64)];
    pub(super) const NARROW_NAMES: [(&str, Self); 5] =
        [("E4M3", Self::E4M3), ("E5M2", Self::E5M2), ("E3M2", Self::E3M2), ("E2M3", Self::E2M3), ("E2M1", Self::E2M1)];

    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        u32::from(self != Self::E8) + self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The number in the low bits of `bits`.
    #[inline(always)]
    pub(super) fn value(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::E8 if bits as u8 == u8::MAX => f64::NAN,
            Self::E8 => f64::from_bits(((bits & 0xff) + 1023 - 127) << 52),
            _ => self.single(bits as u32).into(),
        }
    }

    /// The same for a format with a sign that single precision includes.
    #[inline(always)]
    pub(super) fn single(self, bits: u32) -> f32 {
        let bits = bits << (32 - self.bits());
        if self.exponent_bits == 8 {
            return f32::from_bits(bits);
        }
        // Without branches, so that lanes vectorise. The scale makes up for the difference in bias.
        let (sign, magnitude) = (bits & 1 << 31, bits << 1 >> (9 - self.exponent_bits));
        let finite = (f32::from_bits(magnitude) * f32::from_bits(((254 - self.bias()) as u32) << 23)).to_bits();
        let is_finite = magnitude < (self.overflow() as u32) << (23 - self.fraction_bits);
        f32::from_bits(sign | if is_finite { finite } else { magnitude | 0x7f80_0000 })
    }

    /// [`Format::value`] from bit `shift` on in all lanes. The common formats are named, so that their loops are compiled
    /// for them.
    #[inline(always)]
    pub(super) fn values(self, words: &Lanes, shift: u32) -> Lanes<f64> {
        let singles = match self {
            Self::F16 => each(|lane| Self::F16.single(words[lane] >> shift)),
            Self::BF16 => each(|lane| Self::BF16.single(words[lane] >> shift)),
            Self::F32 => each(|lane| Self::F32.single(words[lane] >> shift)),
            _ => each(|lane| self.single(words[lane] >> shift)),
        };
        each(|lane| singles[lane].into())
    }

    /// [`Format::round`] in all lanes, for a format of 32 bits at most.
    #[inline(always)]
    pub(super) fn round_all(self, values: &Lanes<f64>, rounding: Rounding) -> Lanes {
        let mut bits = [0; 32];
        match (self, rounding) {
            (Self::F32, _) => {
                for (bits, &value) in bits.iter_mut().zip(values) {
                    *bits = round_single(value, rounding);
                }
            }
            (Self::F16 | Self::BF16, Rounding::Nearest) => {
                for (bits, &value) in bits.iter_mut().zip(values) {
                    let to_odd = round_single(value, Rounding::Zero) | u32::from(f64::from(value as f32) != value);
                    *bits = nearest_half(to_odd, self == Self::BF16);
                }
            }
            _ => bits = self.round_each(values, rounding),
        }
        bits
    }

    #[inline(never)]
    fn round_each(self, values: &Lanes<f64>, rounding: Rounding) -> Lanes {
        each(|lane| self.round(values[lane], rounding) as u32)
    }

    /// The least magnitude that is not finite.
    #[inline(always)]
    fn overflow(self) -> u64 {
        match self {
            Self::E4M3 => 0x7f,
            Self::E2M1 | Self::E2M3 | Self::E3M2 => 1 << (self.bits() - 1),
            _ => ((1 << self.exponent_bits) - 1) << self.fraction_bits,
        }
    }

    pub(super) fn largest(self) -> f64 {
        self.value(self.overflow() - 1)
    }

    /// Zero in place of a number that would be subnormal.
    #[inline(always)]
    pub(super) fn flush(self, value: f64) -> f64 {
        if value.abs() < f64::from_bits(((1024 - self.bias()) as u64) << 52) { 0_f64.copysign(value) } else { value }
    }

    /// The bits of `value` once rounded. Below double precision, a NaN gets the one pattern that the GPU makes.
    #[inline(always)]
    pub(super) fn round(self, value: f64, rounding: Rounding) -> u64 {
        if self == Self::F64 {
            return value.to_bits();
        }
        if self == Self::E8 {
            let rounds_up = rounding == Rounding::Up && value.to_bits() << 12 != 0;
            return ((value.to_bits() >> 52 & 0x7ff) + u64::from(rounds_up)).saturating_sub(1023 - 127).min(0xff);
        }
        let negative = value.is_sign_negative();
        let sign = u64::from(negative) << (self.bits() - 1);
        let infinity = self.overflow();
        if !value.is_finite() {
            return if value.is_nan() { (1 << (self.bits() - 1)) - 1 } else { sign | infinity };
        }
        let biased = (value.to_bits() >> 52 & 0x7ff) as i32;
        let significand = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
        let above_least = biased - 1023 - (1 - self.bias());
        let dropped = (52 - self.fraction_bits as i32 - above_least.min(0)).min(63);
        let (kept, rest, halfway) = (significand >> dropped, significand & ((1 << dropped) - 1), 1 << (dropped - 1));
        let rounds_up = match rounding {
            Rounding::Nearest => rest + (kept & 1) > halfway,
            _ => rest != 0 && rounding.is_outward(negative),
        };
        // The leading bit of `kept`, and a carry out of it, each add one to the exponent.
        let magnitude = ((above_least.max(0) as u64) << self.fraction_bits) + kept + u64::from(rounds_up);
        let can_overflow = rounding == Rounding::Nearest || rounding.is_outward(negative);
        sign | magnitude.min(infinity - u64::from(!can_overflow))
    }
}

/// [`Format::round`] for single precision, in a form that vectorises: the host rounds, and that is then corrected.
#[inline(always)]
fn round_single(value: f64, rounding: Rounding) -> u32 {
    let nearest = value as f32;
    let toward_zero = nearest.to_bits().wrapping_sub(u32::from(f64::from(nearest).abs() > value.abs()));
    let goes_out = (f64::from(nearest) != value) & rounding.is_outward(nearest.is_sign_negative());
    let bits =
        if rounding == Rounding::Nearest { nearest.to_bits() } else { toward_zero.wrapping_add(goes_out.into()) };
    if nearest.is_nan() { 0x7fff_ffff } else { bits }
}

/// What [`Format::round`] makes of a single for the nearest half or, if `is_bf16`, the nearest BF16. Attention kernels
/// do this to every weight, and this form vectorises.
#[inline(always)]
pub(super) fn nearest_half(single: u32, is_bf16: bool) -> u32 {
    let (sign, magnitude) = (single >> 16 & 0x8000, single & 0x7fff_ffff);
    let without = |bits: u32| (magnitude + ((1 << (bits - 1)) - 1) + (magnitude >> bits & 1)) >> bits;
    // Adding 0.5 leaves a subnormal half in the last bits, and has the host round it.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits() & 0xffff;
    let half = if magnitude < 0x3880_0000 { subnormal } else { without(13).wrapping_sub(112 << 10).min(0x7c00) };
    if magnitude > 0x7f80_0000 { 0x7fff } else { sign | if is_bf16 { without(16) } else { half } }
}

/// `a + b`, rounded to odd. `rounding` decides only the sign of an exact zero.
#[inline(always)]
pub(super) fn sum_to_odd(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
    let b_part = sum - a;
    to_odd(sum, (a - (sum - b_part)) + (b - b_part))
}

/// `nearest + error`, rounded to odd.
#[inline(always)]
pub(super) fn to_odd(nearest: f64, error: f64) -> f64 {
    let toward_zero = nearest.to_bits().wrapping_sub(u64::from((error < 0.0) != (nearest < 0.0)));
    if (error == 0.0) | !nearest.is_finite() { nearest } else { f64::from_bits(toward_zero | 1) }
}

/// What `.SAT` makes of a result.
#[inline]
pub(super) fn saturate(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::Rounding::*;
    use super::*;

    #[test]
    fn every_half_survives_a_round_trip() {
        for bits in (0..=0xffff).filter(|&bits| !Format::F16.value(bits).is_nan()) {
            assert_eq!(
                [Nearest, Zero, Down, Up].map(|mode| Format::F16.round(Format::F16.value(bits), mode)),
                [bits; 4]
            );
        }
    }

    #[test]
    fn the_quick_rounding_to_halves_agrees_with_the_general_one() {
        let near_ties = (0..1 << 20).flat_map(|upper: u32| [0, 1, 0xfff].map(|lower| upper << 12 | lower));
        for single in near_ties {
            let general = [Format::F16, Format::BF16].map(|to| to.round(f32::from_bits(single).into(), Nearest) as u32);
            assert_eq!([nearest_half(single, false), nearest_half(single, true)], general, "{single:#x}");
        }
    }

    #[test]
    fn rounding_all_lanes_agrees_with_rounding_one() {
        // Every sign and exponent, with one bit of the fraction and its neighbours.
        for (top, bit) in (0..1 << 12).flat_map(|top: u64| [0, 28, 29, 41, 42, 44, 45, 51].map(|bit| (top, bit))) {
            let values = each(|lane| {
                f64::from_bits((top << 52 | (lane as u64 / 4) << bit).wrapping_add(lane as u64 % 4).wrapping_sub(1))
            });
            for format in [Format::F32, Format::F16, Format::BF16] {
                for mode in [Nearest, Zero, Down, Up] {
                    assert_eq!(format.round_all(&values, mode), format.round_each(&values, mode), "{values:?}");
                }
            }
        }
    }

    #[test]
    fn each_mode_overflows_and_underflows_in_its_own_direction() {
        let rounded = |value| [Nearest, Zero, Down, Up].map(|mode| Format::F16.round(value, mode));
        assert_eq!(rounded(-1e9), [0xfc00, 0xfbff, 0xfc00, 0xfbff]);
        assert_eq!(rounded(1e-300), [0, 0, 0, 1]);
    }

    #[test]
    fn what_a_double_loses_still_breaks_a_tie() {
        let tie = 1.0 + 2_f64.powi(-24);
        let rounded = |rest| Format::F32.round(sum_to_odd(tie, rest, Nearest), Nearest);
        assert_eq!([-1e-30, 0.0, 1e-30].map(rounded), [0x3f80_0000, 0x3f80_0000, 0x3f80_0001]);
    }
}
