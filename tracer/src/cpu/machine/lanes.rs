//! Working on the 32 lanes of a warp at once. A set of lanes is a `u32` with a bit for each.

/// A value for each lane of a warp.
pub(crate) type Lanes<T = u32> = [T; 32];

/// Computes a value for every lane, in a loop that the compiler can vectorise.
#[inline(always)]
pub(crate) fn each<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); 32];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The lanes for which `holds` does.
#[inline(always)]
pub(crate) fn lanes_where(mut holds: impl FnMut(usize) -> bool) -> u32 {
    let masks = each(|lane| if holds(lane) { u32::MAX } else { 0 });
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32};
        // SAFETY: every x86-64 processor has these instructions, and any bits are valid in both types. Compilers
        // collect the bits one by one, and every comparison does this.
        unsafe {
            let [a, b, c, d, e, f, g, h] = std::mem::transmute::<Lanes, [__m128i; 8]>(masks);
            let low = _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d)));
            let high = _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(e, f), _mm_packs_epi32(g, h)));
            (high as u32) << 16 | low as u32
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..32).fold(0, |lanes, lane| lanes | masks[lane] & 1 << lane)
}

/// Whether `lanes` has `lane`.
#[inline(always)]
pub(crate) fn has(lanes: u32, lane: usize) -> bool {
    lanes & LANE_BITS[lane] != 0
}

/// All bits for each of `lanes`, and none for the others. Compilers would test the bits one by one.
#[inline(always)]
pub(crate) fn masks_of(lanes: u32) -> Lanes {
    #[repr(align(32))]
    struct Table([[u32; 8]; 256]);
    static BY_BYTE: Table = {
        let (mut table, mut entry) = ([[0; 8]; 256], 0);
        while entry < 256 * 8 {
            table[entry / 8][entry % 8] = (((entry / 8) >> (entry % 8)) as u32 & 1).wrapping_neg();
            entry += 1;
        }
        Table(table)
    };
    let of_byte = |byte: u32| BY_BYTE.0[usize::from((lanes >> (8 * byte)) as u8)];
    zerocopy::transmute!([of_byte(0), of_byte(1), of_byte(2), of_byte(3)])
}

/// The `chosen` values for `lanes`, and the `others` for the rest.
#[inline(always)]
pub(crate) fn blend(lanes: u32, chosen: &Lanes, others: &Lanes) -> Lanes {
    let masks = masks_of(lanes);
    each(|lane| others[lane] ^ (others[lane] ^ chosen[lane]) & masks[lane])
}

/// The bits that are set in any lane.
#[inline(always)]
pub(crate) fn union(values: &Lanes) -> u32 {
    let mut bits = 0;
    for value in values {
        bits |= value;
    }
    bits
}

/// The least and the greatest value.
#[inline(always)]
pub(super) fn least_and_most(values: &Lanes) -> (u32, u32) {
    #[inline(never)]
    fn one_by_one(values: &Lanes) -> (u32, u32) {
        values.iter().fold((u32::MAX, 0), |(least, most), &value| (least.min(value), most.max(value)))
    }
    #[cfg(target_arch = "x86_64")]
    if warpline_parser::vectors::has_wide_vectors() {
        use std::arch::x86_64::{
            __m256i, _mm256_blend_epi32, _mm256_extract_epi32, _mm256_max_epu32, _mm256_min_epu32,
            _mm256_permute2x128_si256, _mm256_set1_epi32, _mm256_shuffle_epi32, _mm256_xor_si256,
        };
        let [a, b, c, d]: [__m256i; 4] = zerocopy::transmute!(*values);
        // SAFETY: the processor has just been found to have AVX2. Compilers often go through the lanes one by one.
        unsafe {
            let least = _mm256_min_epu32(_mm256_min_epu32(a, b), _mm256_min_epu32(c, d));
            let most = _mm256_max_epu32(_mm256_max_epu32(a, b), _mm256_max_epu32(c, d));
            // The greatest value has the least complement, so each half of one vector can finish one search.
            let most = _mm256_xor_si256(most, _mm256_set1_epi32(!0));
            let both = _mm256_min_epu32(
                _mm256_blend_epi32::<0xf0>(least, most),
                _mm256_permute2x128_si256::<0x21>(least, most),
            );
            let both = _mm256_min_epu32(both, _mm256_shuffle_epi32::<0b01_00_11_10>(both));
            let both = _mm256_min_epu32(both, _mm256_shuffle_epi32::<0b10_11_00_01>(both));
            return (_mm256_extract_epi32::<0>(both) as u32, !_mm256_extract_epi32::<4>(both) as u32);
        }
    }
    one_by_one(values)
}

/// Joins the words of a 64-bit operand: first those of the even lanes, and then those of the odd ones. In this order,
/// no word has to move across the host's vector.
#[inline(always)]
pub(crate) fn join_shuffled(low: &Lanes, high: &Lanes) -> Lanes<u64> {
    zerocopy::transmute!(swap_inner_words([zerocopy::transmute!(*low), zerocopy::transmute!(*high)]))
}

/// Undoes [`join_shuffled`].
#[inline(always)]
pub(crate) fn part_shuffled(values: &Lanes<u64>) -> [Lanes; 2] {
    zerocopy::transmute!(swap_inner_words(zerocopy::transmute!(*values)))
}

/// Swaps the upper word of each of the first numbers with the lower word of its partner among the second.
#[inline(always)]
fn swap_inner_words([mut first, mut second]: [[u64; 16]; 2]) -> [[u64; 16]; 2] {
    for (first, second) in first.iter_mut().zip(&mut second) {
        (*first, *second) = (*first & 0xffff_ffff | *second << 32, *first >> 32 | *second & !0xffff_ffff);
    }
    [first, second]
}

/// The value of the next lane, and for the last that of the first. Compilers would read it from memory, which is slow
/// just after it has been written.
#[inline(always)]
pub(super) fn of_next_lane(values: &Lanes) -> Lanes {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_or_si128, _mm_slli_si128, _mm_srli_si128};
        let quads: [__m128i; 8] = zerocopy::transmute!(*values);
        let mut moved = quads;
        for quad in 0..8 {
            // SAFETY: every x86-64 processor has these instructions.
            moved[quad] =
                unsafe { _mm_or_si128(_mm_srli_si128::<4>(quads[quad]), _mm_slli_si128::<12>(quads[(quad + 1) % 8])) };
        }
        zerocopy::transmute!(moved)
    }
    #[cfg(not(target_arch = "x86_64"))]
    each(|lane| values[(lane + 1) % 32])
}

/// Swaps the rows and the columns of 4 by 4 words. Compilers do that word by word, and wide stores are mostly this.
#[inline(always)]
pub(crate) fn transpose(rows: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{
            __m128i, _mm_unpackhi_epi32, _mm_unpackhi_epi64, _mm_unpacklo_epi32, _mm_unpacklo_epi64,
        };
        // SAFETY: every x86-64 processor has these instructions, and any bits are valid in both types.
        unsafe {
            let [a, b, c, d] = std::mem::transmute::<[[u32; 4]; 4], [__m128i; 4]>(rows);
            let (left, right) = (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b));
            let (lower_left, lower_right) = (_mm_unpacklo_epi32(c, d), _mm_unpackhi_epi32(c, d));
            std::mem::transmute::<[__m128i; 4], [[u32; 4]; 4]>([
                _mm_unpacklo_epi64(left, lower_left),
                _mm_unpackhi_epi64(left, lower_left),
                _mm_unpacklo_epi64(right, lower_right),
                _mm_unpackhi_epi64(right, lower_right),
            ])
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|column| rows.map(|row| row[column]))
}

/// Turns the four words of each lane into four rows.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn spread_with_avx2(words: impl Fn(usize) -> [u32; 4], mut rows: [&mut Lanes; 4]) {
    use std::arch::x86_64::{
        __m256i, _mm256_set_m128i, _mm256_unpackhi_epi32, _mm256_unpackhi_epi64, _mm256_unpacklo_epi32,
        _mm256_unpacklo_epi64,
    };
    use zerocopy::transmute;
    for first in 0..4 {
        // Each half of a vector is transposed by itself.
        let pair = |lane: usize| _mm256_set_m128i(transmute!(words(lane + 4)), transmute!(words(lane)));
        let (a, b, c, d) = (pair(8 * first), pair(8 * first + 1), pair(8 * first + 2), pair(8 * first + 3));
        let (left, right) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let (lower_left, lower_right) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
        let columns: [__m256i; 4] = [
            _mm256_unpacklo_epi64(left, lower_left),
            _mm256_unpackhi_epi64(left, lower_left),
            _mm256_unpacklo_epi64(right, lower_right),
            _mm256_unpackhi_epi64(right, lower_right),
        ];
        for (row, column) in rows.iter_mut().zip(columns) {
            row.as_chunks_mut::<8>().0[first] = transmute!(column);
        }
    }
}

/// `1 << lane`. Baseline x86-64 cannot shift each element of a vector differently, but it can look this up.
const LANE_BITS: Lanes = {
    let (mut bits, mut lane) = ([0; 32], 0);
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_and_the_most_are_found_in_any_lane() {
        for (low, high) in (0..32).map(|lane| (lane, (lane + 13) % 32)) {
            let mut values = [1 << 31; 32];
            (values[low], values[high]) = (3, !2);
            assert_eq!(least_and_most(&values), (3, !2));
        }
    }

    #[test]
    fn shuffled_words_keep_their_partners() {
        let (low, high) = (each(|lane| lane as u32), each(|lane| 100 + lane as u32));
        let joined = join_shuffled(&low, &high);
        assert!(joined.iter().all(|&value| value >> 32 == 100 + u64::from(value as u32)));
        assert_eq!(part_shuffled(&joined), [low, high]);
    }
}
