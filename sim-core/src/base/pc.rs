//! The place of an instruction, as requests carry it.

/// An instruction's place among all code, in instructions: the 12 highest bits number its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pc(u32);

impl Pc {
    /// For what no instruction has asked for.
    pub const NONE: Self = Self(u32::MAX);
    const POSITION_BITS: u32 = 20;

    #[inline]
    pub fn new(function: u32, position: u32) -> Self {
        Self((function << Self::POSITION_BITS) | (position % (1 << Self::POSITION_BITS)))
    }

    /// As mechanisms see it, in bytes.
    pub fn address(self) -> u64 {
        16 * u64::from(self.0)
    }
}
