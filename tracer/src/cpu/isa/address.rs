//! The address operand of a memory instruction: reading it, checking it and recording it.

use warpline_parser::sass::{Address, Value};
use warpline_parser::{Opcode, Space};

use super::{Decoded, Decoder};
use crate::cpu::machine::{Access, Fault, Landing, Lanes, Listing, Location, Row, Span, Step, WINDOW_BYTES, each};

/// The operand of a memory instruction.
#[derive(Clone, Copy)]
pub(super) struct AddressSource {
    base: Row,
    /// The upper word of the base.
    upper: Row,
    scale: u8,
    uniform: Row,
    offset: i64,
    pub(super) space: Space,
}

impl AddressSource {
    /// The operand of an instruction whose opcode says the space.
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Self::decode_in(decoder, Opcode::parse(decoder.mnemonic).space.unwrap_or(Space::Generic))
    }

    pub(super) fn decode_in(decoder: &mut Decoder<'_>, space: Space) -> Decoded<Self> {
        decoder.take(
            |_, operand| if let Value::Memory(address) = operand.value { Self::new(address, space) } else { None },
        )
    }

    pub(super) fn new(address: Address, space: Space) -> Option<Self> {
        let is_wide = matches!(space, Space::Global | Space::Generic) && address.base_bits != Some(32);
        let base = Row::of(address.base)?;
        Some(Self {
            base,
            upper: if is_wide { base.plus(1) } else { Row::ZERO },
            scale: address.scale,
            uniform: address.uniform.map_or(Some(Row::ZERO), Row::of)?,
            offset: address.offset,
            space,
        })
    }

    pub(super) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// Its value, if it has no registers.
    pub(super) fn constant(&self) -> Option<i64> {
        ((self.base, self.uniform) == (Row::ZERO, Row::ZERO)).then_some(self.offset)
    }

    /// The address in the second register of a pair.
    pub(super) fn second_of_pair(self) -> Self {
        Self { base: self.base.plus(1), upper: self.upper.plus(1), uniform: self.uniform.plus(1), offset: 0, ..self }
    }

    /// Shared addresses as they are, with the rank of a block of the cluster in bits 24 and up.
    #[inline(always)]
    pub(super) fn read_in_cluster(&self, step: &Step<'_>) -> Lanes<u64> {
        let uniform = step.registers.row(self.uniform)[0].wrapping_add(self.offset as u32);
        let base = step.registers.row(self.base);
        each(|lane| base[lane].wrapping_mul(self.scale.into()).wrapping_add(uniform).into())
    }

    /// The same for an instruction that cannot reach other blocks.
    pub(super) fn read_in_own_block(self, step: &Step<'_>) -> Lanes<u64> {
        let (offsets, window) = (self.read(step), u64::from(step.place.windows.rank) * WINDOW_BYTES);
        each(|lane| window | offsets[lane])
    }

    /// The address of each lane; in shared and local memory, an offset.
    #[inline(always)]
    pub(super) fn read(&self, step: &Step<'_>) -> Lanes<u64> {
        if self.is_offset() {
            let addresses = self.read_in_cluster(step);
            return each(|lane| addresses[lane] % WINDOW_BYTES);
        }
        let low = step.registers.row(self.base);
        let (uniform, high) = (self.uniform_part(step), step.registers.row(self.upper));
        each(|lane| (u64::from(high[lane]) << 32 | u64::from(low[lane])).wrapping_add(uniform))
    }

    #[inline(always)]
    fn uniform_part(&self, step: &Step<'_>) -> u64 {
        if self.uniform == Row::ZERO {
            return self.offset as u64;
        }
        let (low, high) = (step.registers.row(self.uniform)[0], step.registers.row(self.uniform.plus(1))[0]);
        (u64::from(high) << 32 | u64::from(low)).wrapping_add_signed(self.offset)
    }

    /// What [`AddressSource::read`] gives for `lanes`, if those addresses are near to each other.
    #[inline(always)]
    fn span<'a>(&self, step: &Step<'_>, lanes: u32, listing: &'a mut Listing) -> Option<Span<'a>> {
        let (mut low, high) = (step.registers.row(self.base), step.registers.row(self.upper));
        let scaled;
        if self.scale != 1 && self.is_offset() {
            scaled = each(|lane| low[lane].wrapping_mul(self.scale.into()));
            low = &scaled;
        }
        let span = match Span::strided(lanes, low, high) {
            Some(span) => span,
            None => Span::listed(lanes, low, high, listing)?,
        };
        let span = span.plus(self.uniform_part(step));
        if self.is_offset() { span.within(WINDOW_BYTES) } else { Some(span) }
    }

    /// Whether it is an offset in a window.
    #[inline(always)]
    fn is_offset(&self) -> bool {
        matches!(self.space, Space::Shared | Space::Local)
    }

    /// Checks the access of `lanes` as a whole, if that can be done. It records nothing.
    #[inline(always)]
    pub(super) fn land<'a>(
        &self,
        step: &mut Step<'_>,
        lanes: u32,
        (bytes, writes): (u32, bool),
        listing: &'a mut Listing,
    ) -> Option<(Span<'a>, Landing)> {
        let span = self.span(step, lanes, listing)?;
        Some((span, step.land(Access { space: self.space, bytes, writes }, &span)?))
    }

    /// Records the addresses of the executing lanes. `span` is what is known of them for its `lanes`.
    #[inline(always)]
    pub(super) fn record(&self, step: &mut Step<'_>, span: &Span<'_>, lanes: u32) {
        if lanes == step.mask { step.record_span(span) } else { self.record_each(step) }
    }

    #[inline(never)]
    fn record_each(&self, step: &mut Step<'_>) {
        step.record(&self.read(step));
    }

    /// Records the addresses of the executing lanes, checks each of them, and finds where they go.
    #[inline(never)]
    pub(super) fn locate(&self, step: &mut Step<'_>, bytes: u32, writes: bool) -> Result<Lanes<Location>, Fault> {
        let (mut listing, mut locations) = (Listing::uninit(), [Location::default(); 32]);
        if step.journal.is_none()
            && let Some((span, landing)) = self.land(step, step.mask, (bytes, writes), &mut listing)
        {
            step.record_span(&span);
            landing.locations(span).for_each(|(lane, location)| locations[lane] = location);
            return Ok(locations);
        }
        let addresses = self.read(step);
        step.record(&addresses);
        step.locate(Access { space: self.space, bytes, writes }, step.mask, &addresses)
    }
}
