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

/// Replaces the values of `lanes`. Inlined, this would keep the compiler from vectorising the code around it.
#[inline(never)]
pub(crate) fn replace_lanes(values: &mut Lanes, lanes: u32, new: &Lanes) {
    #[cfg(target_arch = "x86_64")]
    for (quad, values) in values.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        use std::arch::x86_64::{__m128i, _mm_and_si128, _mm_cmpeq_epi32, _mm_set1_epi32, _mm_xor_si128};
        // SAFETY: every x86-64 processor has these instructions, and any bits are valid in both types. Compilers test
        // the bits one by one, and every instruction of a divergent warp does this.
        unsafe {
            let vector = |words: [u32; 4]| std::mem::transmute::<[u32; 4], __m128i>(words);
            let (bits, old) = (vector(LANE_BITS.as_chunks().0[quad]), vector(*values));
            let mask = _mm_cmpeq_epi32(_mm_and_si128(_mm_set1_epi32(lanes as i32), bits), bits);
            let change = _mm_and_si128(_mm_xor_si128(old, vector(new.as_chunks().0[quad])), mask);
            *values = std::mem::transmute::<__m128i, [u32; 4]>(_mm_xor_si128(old, change));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..32).filter(|&lane| has(lanes, lane)).for_each(|lane| values[lane] = new[lane]);
}

/// Swaps the rows and the columns of 4 by 4 words. Compilers do that word by word, and wide loads are mostly this.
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

/// `1 << lane`. Baseline x86-64 cannot shift each element of a vector differently, but it can look this up.
const LANE_BITS: Lanes = {
    let (mut bits, mut lane) = ([0; 32], 0);
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};
