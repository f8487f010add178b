//! The pieces in which memory is cached and moved: lines, their sectors and their bytes.

pub(crate) const SECTOR_BYTES: u64 = 32;
pub(crate) const LINE_BYTES: u64 = 128;

/// A 128-byte line of the address space, by number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Line(pub u64);

impl Line {
    /// Where the model keeps what traces give no global address for.
    pub const LOCAL_MEMORY: Self = Self(1 << 45);
    pub const CODE: Self = Self(2 << 45);
    pub const CONSTANTS: Self = Self(3 << 45);

    /// Cache tags keep this many bits, which cover every real address and the model's own regions above those.
    pub const BITS: u32 = 48;

    /// Whether a line of data is one of local memory.
    #[inline]
    pub fn is_local(self) -> bool {
        self >= Self::LOCAL_MEMORY
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 * LINE_BYTES
    }

    #[inline]
    pub fn containing(address: u64) -> Self {
        Self((address / LINE_BYTES) & ((1 << Self::BITS) - 1))
    }
}

/// Some of the four sectors of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sectors(pub u8);

impl Sectors {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(0xf);

    #[inline]
    pub fn count(self) -> u32 {
        // A table of nibbles: baseline x86-64 has no instruction that counts bits.
        (0x4332_3221_3221_2110_u64 >> (4 * (self.0 & 0xf))) as u32 & 0xf
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The aligned groups of `bytes` that hold these sectors.
    #[inline]
    pub fn widened_to(self, bytes: u32) -> Self {
        match u64::from(bytes) {
            SECTOR_BYTES => self,
            LINE_BYTES if !self.is_empty() => Self::ALL,
            _ => Self(((self.0 | self.0 >> 1) & 0b0101) * 3),
        }
    }
}

/// Some of the bytes of a line: a bit for each, in a word for each sector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bytes(pub [u32; 4]);

impl Bytes {
    pub fn all_of(sectors: Sectors) -> Self {
        Self(std::array::from_fn(|sector| u32::from(sectors.0 >> sector & 1) * u32::MAX))
    }

    /// The bytes from offset `from` up to `to`, which is at most the size of a line.
    #[inline]
    pub fn between(from: u64, to: u64) -> Self {
        // For each offset, the bytes below it.
        static BELOW: [[u32; 4]; LINE_BYTES as usize + 1] = {
            let (mut below, mut offset) = ([[0; 4]; LINE_BYTES as usize + 1], 0);
            while offset < LINE_BYTES as usize {
                below[offset + 1] = below[offset];
                below[offset + 1][offset / 32] |= 1 << (offset % 32);
                offset += 1;
            }
            below
        };
        Self(BELOW[to as usize]).without(Self(BELOW[from as usize]))
    }

    #[inline]
    pub fn bits(self) -> u128 {
        self.0.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
    }

    /// From its first byte to the end of its last, as offsets in the line.
    pub fn span(self) -> std::ops::Range<u64> {
        let bits = self.bits();
        u64::from(bits.trailing_zeros()) % LINE_BYTES..LINE_BYTES - u64::from(bits.leading_zeros())
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|sector| self.0[sector] & !other.0[sector]))
    }

    /// The sectors with any byte set.
    #[inline]
    pub fn sectors(self) -> Sectors {
        Sectors::ALL.without(self.sectors_equal_to(0))
    }

    /// The sectors with every byte set.
    #[inline]
    pub fn whole_sectors(self) -> Sectors {
        self.sectors_equal_to(u32::MAX)
    }

    /// The compiler does not find these three instructions itself, and each line of each access needs them often.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn sectors_equal_to(self, word: u32) -> Sectors {
        use std::arch::x86_64::{_mm_castsi128_ps, _mm_cmpeq_epi32, _mm_movemask_ps, _mm_set1_epi32, _mm_setr_epi32};
        let [first, second, third, fourth] = self.0.map(u32::cast_signed);
        // SAFETY: every x86-64 processor has these instructions, and they touch no memory.
        Sectors(unsafe {
            let equal = _mm_cmpeq_epi32(_mm_setr_epi32(first, second, third, fourth), _mm_set1_epi32(word as i32));
            _mm_movemask_ps(_mm_castsi128_ps(equal)) as u8
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn sectors_equal_to(self, word: u32) -> Sectors {
        Sectors((0..4).map(|sector| u8::from(self.0[sector] == word) << sector).sum())
    }

    #[inline]
    pub fn with(self, other: Self) -> Self {
        Self(std::array::from_fn(|sector| self.0[sector] | other.0[sector]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sectors_widen_to_the_aligned_group_that_holds_them() {
        assert_eq!([32, 64, 128].map(|bytes| Sectors(0b0100).widened_to(bytes).0), [0b0100, 0b1100, 0b1111]);
        assert_eq!(Sectors::NONE.widened_to(128), Sectors::NONE);
    }

    #[test]
    fn a_sector_is_whole_only_with_all_its_bytes() {
        let bytes = Bytes([u32::MAX, 1, 0, 0]);
        assert_eq!((bytes.sectors(), bytes.whole_sectors()), (Sectors(0b11), Sectors(0b01)));
    }
}
