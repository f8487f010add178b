//! The most common product of the tensor cores, 16 by 16 by 8 with halves and sums in single precision, in the host's
//! AVX2 instructions. The results are those of the general product in `tensor.rs`.

#![expect(clippy::needless_range_loop, reason = "the indices are those of the matrices")]

use std::arch::x86_64::{
    __m128i, __m256, __m256d, _CMP_NEQ_UQ, _mm256_and_pd, _mm256_castps256_ps128, _mm256_castsi256_ps, _mm256_cmp_pd,
    _mm256_cvtepu16_epi32, _mm256_cvtpd_ps, _mm256_cvtph_ps, _mm256_cvtps_pd, _mm256_extractf128_ps, _mm256_fmadd_pd,
    _mm256_movemask_pd, _mm256_or_pd, _mm256_permutevar8x32_ps, _mm256_set_m128, _mm256_set1_pd, _mm256_setr_epi32,
    _mm256_setzero_pd, _mm256_slli_epi32,
};

use zerocopy::{transmute, transmute_ref};

use crate::cpu::machine::{Lanes, transpose};

/// Computes `A * B + C`, in the order of depth. Says whether the `results` are right: they may not be if one is a NaN,
/// or outside the normal range of single precision.
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn multiply<const IS_BF16: bool>(
    a: [&Lanes; 4],
    b: [&Lanes; 2],
    c: [&Lanes; 4],
    results: &mut [Lanes; 4],
) -> bool {
    let rows = [rows::<IS_BF16>(a[0]), rows::<IS_BF16>(a[1]), rows::<IS_BF16>(a[2]), rows::<IS_BF16>(a[3])];
    let columns = [columns::<IS_BF16>(b[0]), columns::<IS_BF16>(b[1])];
    // A broadcast from memory is free, and one from a vector, which the compiler would prefer, is not.
    let rows: &[[[f64; 8]; 8]; 4] = transmute_ref!(std::hint::black_box(&rows));
    let mut is_inexact = _mm256_setzero_pd();
    // Four rows at a time keep the host's multipliers busy, and fit in its registers.
    for group in 0..4 {
        let (half, first) = (group / 2, group % 2 * 4);
        let mut sums = [[_mm256_setzero_pd(); 4]; 2];
        for odd in 0..2 {
            for row in 0..4 {
                sums[odd][row] = _mm256_cvtps_pd(transmute!(c[2 * half + odd].as_chunks::<4>().0[first + row]));
            }
        }
        for register in 0..2 {
            for depth in 0..8 {
                for row in 0..4 {
                    let factor = _mm256_set1_pd(rows[2 * register + half][first + row][depth]);
                    for odd in 0..2 {
                        // A product of halves is exact in double precision, so fusing changes nothing.
                        sums[odd][row] = _mm256_fmadd_pd(factor, columns[register][odd][depth], sums[odd][row]);
                    }
                }
            }
        }
        for odd in 0..2 {
            let mut singles = [_mm256_cvtpd_ps(_mm256_setzero_pd()); 4];
            for row in 0..4 {
                // Tensor cores truncate, which drops the 29 bits that a single lacks.
                let truncated = _mm256_and_pd(sums[odd][row], _mm256_set1_pd(f64::from_bits(!0 << 29)));
                singles[row] = _mm256_cvtpd_ps(truncated);
                is_inexact =
                    _mm256_or_pd(is_inexact, _mm256_cmp_pd::<_CMP_NEQ_UQ>(_mm256_cvtps_pd(singles[row]), truncated));
            }
            for pair in 0..2 {
                results[2 * half + odd].as_chunks_mut::<8>().0[first / 2 + pair] =
                    transmute!(_mm256_set_m128(singles[2 * pair + 1], singles[2 * pair]));
            }
        }
    }
    _mm256_movemask_pd(is_inexact) == 0
}

/// A register of A holds eight rows, eight deep, and each of its quads one row.
#[target_feature(enable = "avx2,f16c")]
#[inline]
fn rows<const IS_BF16: bool>(words: &Lanes) -> [[__m256d; 2]; 8] {
    let mut rows = [[_mm256_setzero_pd(); 2]; 8];
    for row in 0..8 {
        rows[row] = doubles(singles::<IS_BF16>(words.as_chunks().0[row]));
    }
    rows
}

/// Each quad of a register of B holds a column. This gives the even columns at each depth, and then the odd ones, as the
/// quads of the sums have them.
#[target_feature(enable = "avx2,f16c")]
#[inline]
fn columns<const IS_BF16: bool>(words: &Lanes) -> [[__m256d; 8]; 2] {
    let (quads, mut columns) = (words.as_chunks().0, [[_mm256_setzero_pd(); 8]; 2]);
    for odd in 0..2 {
        let across = transpose([quads[odd], quads[odd + 2], quads[odd + 4], quads[odd + 6]]);
        for word in 0..4 {
            let by_depth =
                _mm256_permutevar8x32_ps(singles::<IS_BF16>(across[word]), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
            [columns[odd][2 * word], columns[odd][2 * word + 1]] = doubles(by_depth);
        }
    }
    columns
}

/// The eight halves in four words.
#[target_feature(enable = "avx2,f16c")]
#[inline]
fn singles<const IS_BF16: bool>(words: [u32; 4]) -> __m256 {
    let halves: __m128i = transmute!(words);
    if IS_BF16 {
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves)))
    } else {
        _mm256_cvtph_ps(halves)
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn doubles(singles: __m256) -> [__m256d; 2] {
    [_mm256_cvtps_pd(_mm256_castps256_ps128(singles)), _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(singles))]
}

#[cfg(test)]
mod tests {
    use super::super::rounding::{Format, Rounding};
    use super::*;
    use crate::cpu::machine::each;
    use crate::sample::scatter;

    /// Register `number` of a result, by the layouts of the PTX manual.
    fn reference(format: Format, [a, b, c]: &[[Lanes; 4]; 3], number: usize) -> Lanes {
        each(|lane| {
            let (row, column) = (lane / 4, lane % 4 * 2 + number % 2);
            let element = |register: &Lanes, quad: usize, depth: usize| {
                format.value((register[4 * quad + depth % 8 / 2] >> (depth % 2 * 16)).into())
            };
            let product = |depth: usize| {
                element(&a[depth / 8 * 2 + number / 2], row, depth) * element(&b[depth / 8], column, depth)
            };
            let sum =
                (0..16).map(product).fold(f32::from_bits(c[number][lane]).into(), |sum: f64, product| sum + product);
            Format::F32.round(sum, Rounding::Zero) as u32
        })
    }

    #[test]
    fn a_result_is_the_truncated_sum_or_is_said_to_be_wrong() {
        if !warpline_parser::vectors::has_wide_vectors() {
            return eprintln!("skipped: this processor lacks AVX2, so it never takes this way");
        }
        // The first bits make ordinary numbers, and the second also NaNs and numbers out of range.
        for (seed, bits) in (0..200).map(|seed| (seed, if seed % 2 == 0 { 0xbfff_bfff } else { !0 })) {
            let row = |number: usize| {
                each(|lane| (scatter((seed * 400 + number * 32 + lane) as u64) as u32 | 0x3000_3000) & bits)
            };
            let inputs @ [a, b, c]: [[Lanes; 4]; 3] =
                std::array::from_fn(|input| std::array::from_fn(|word| row(4 * input + word)));
            for (format, multiply) in
                [(Format::F16, multiply::<false> as unsafe fn(_, _, _, &mut _) -> _), (Format::BF16, multiply::<true>)]
            {
                let mut results = [[0; 32]; 4];
                // SAFETY: the processor has been found to have these instructions.
                let is_right = unsafe { multiply(a.each_ref(), [&b[0], &b[1]], c.each_ref(), &mut results) };
                assert_eq!(is_right, bits != !0);
                assert!(
                    !is_right || results == [0, 1, 2, 3].map(|number| reference(format, &inputs, number)),
                    "{seed}"
                );
            }
        }
    }
}
