//! The scales of a block-scaled product, `QMMA.SF` or `OMMA.SF`. Each row of A and each column of B has one for every
//! 32 or 16 elements. They are bytes, which some lanes of each quad hold.

use super::rounding::Format;
use super::{Decoded, Decoder};
use crate::cpu::machine::{Row, Source, Step};

#[derive(Clone, Copy)]
pub(super) struct Scales {
    format: Format,
    /// How many elements share a scale.
    block: usize,
    of_a: Row,
    of_b: Row,
    /// For A, two bits pick the first byte and one the pair of lanes. Above those, two pick B's byte and two its lane.
    selectors: Source,
}

impl Scales {
    /// Takes the last three operands.
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let format = decoder.required(&[("E8", Format::E8), ("UE4M3", Format::E4M3)])?;
        let block = if decoder.flag("4X") { 16 } else { 32 };
        Ok(Self { format, block, of_a: decoder.row()?, of_b: decoder.row()?, selectors: decoder.integer()? })
    }

    /// The scale of element `k` of a row of A.
    pub(super) fn of_a(self, step: &Step<'_>, row: usize, k: usize) -> f64 {
        let selectors = step.read_first(self.selectors) as usize;
        let lane = row % 8 * 4 + (selectors >> 2 & 1) * 2 + row / 8;
        self.scale(step.registers.row(self.of_a)[lane], selectors & 3, k)
    }

    /// The scale of element `k` of a column of B.
    pub(super) fn of_b(self, step: &Step<'_>, column: usize, k: usize) -> f64 {
        let selectors = step.read_first(self.selectors) as usize;
        self.scale(step.registers.row(self.of_b)[column * 4 + (selectors >> 5 & 3)], selectors >> 3 & 3, k)
    }

    fn scale(self, word: u32, first_byte: usize, k: usize) -> f64 {
        // No scale has a sign.
        self.format.value(word.to_le_bytes()[(first_byte + k / self.block) % 4].into()).abs()
    }
}
