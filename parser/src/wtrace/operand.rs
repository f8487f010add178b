//! The code for a memory operand, which is one byte where it can be: its pattern and its origin, each as one of a few
//! predictions. This file reads it, and `operand_encoder.rs` writes it.

use super::columns::{Cursor, Decoded, unzigzag};
use super::shared_deltas::SharedDeltas;
use super::site::{Link, Pattern, Site, SiteModel, Written};
use crate::records::encoding::{Records, STRIDED_BYTES};
use crate::{Addresses, Mask, WARP_SIZE};

/// Bits 0 to 2 of an operand's symbol give its pattern.
pub const SAME_PATTERN: u8 = 0;
pub const PER_LANE: u8 = 1;
pub const PER_RANK: u8 = 2;
pub const LISTED: u8 = 3;
pub const SAME_LINK: u8 = 4;
pub const NEW_LINK: u8 = 5;
/// Bits 3 to 5 give its origin.
pub const OWN_STEP: u8 = 0;
pub const LAST_STEP: u8 = 1;
pub const NO_STEP: u8 = 2;
pub const NEW_STEP: u8 = 3;
pub const FROM_LATEST: u8 = 4;
pub const SAME_OFFSET: u8 = 5;
/// Bits 6 and 7 choose one of these: the power of two in which a distance is given.
pub const UNITS: [u32; 4] = [0, 2, 4, 7];

#[derive(Default)]
pub struct OperandColumns<C> {
    pub symbols: C,
    pub patterns: C,
    pub distances: C,
    /// The first byte of each listed delta is nearly random, and the others are not.
    pub low: C,
    pub high: C,
}

impl OperandColumns<Cursor<'_>> {
    /// Decodes an operand, and appends it to `records`.
    #[inline]
    pub fn decode(
        &mut self,
        model: &mut SiteModel,
        site: usize,
        mask: Mask,
        records: &mut Records,
        shared: &mut SharedDeltas,
    ) -> Decoded<()> {
        let (position, symbol) = (model.position(site), self.symbols.byte()?);
        let linked_base = match symbol & 7 {
            SAME_PATTERN => None,
            kind => self.decode_pattern(model, position, mask, kind)?,
        };
        let (reference, own_step) = model.reference(position);
        let mut distance = || self.distances.signed().map(|distance| distance << UNITS[usize::from(symbol >> 6)]);
        let origin = match (symbol >> 3 & 7, linked_base) {
            (OWN_STEP, _) => reference.wrapping_add_signed(own_step),
            (LAST_STEP, _) => reference.wrapping_add_signed(model.last_step),
            (NO_STEP, _) => reference,
            (NEW_STEP, _) => reference.wrapping_add_signed(distance()?),
            (FROM_LATEST, _) => model.last_origin.wrapping_add_signed(distance()?),
            (SAME_OFFSET, Some(base)) => base.wrapping_add(model.sites[position].offset),
            _ => return Err("an operand has an unknown kind of origin".to_owned()),
        };
        let site = &mut model.sites[position];
        if let Some(base) = linked_base {
            site.offset = origin.wrapping_sub(base);
        }
        let is_repeat = symbol & 7 == SAME_PATTERN && site.mask == mask;
        model.advance(position, mask, origin);
        write(&mut model.sites[position], is_repeat, records, shared);
        Ok(())
    }

    #[inline(never)]
    fn decode_pattern(&mut self, model: &mut SiteModel, position: usize, mask: Mask, kind: u8) -> Decoded<Option<u64>> {
        let (count, mut linked_base) = (mask.count() - 1, None);
        model.sites[position].pattern = match kind {
            PER_LANE => Pattern::PerLane(self.patterns.signed()?),
            PER_RANK => Pattern::PerRank(self.patterns.signed()?),
            LISTED => {
                let unit = self.patterns.byte()? % 64;
                for (delta, &low) in model.sites[position].deltas.iter_mut().zip(self.low.take(count as u64)?) {
                    *delta = unzigzag(self.high.unsigned()? << 8 | u64::from(low)) << unit;
                }
                Pattern::Irregular
            }
            SAME_LINK | NEW_LINK => {
                if kind == NEW_LINK {
                    let site = model.linked(position, self.patterns.byte()?.into());
                    model.sites[position].link = Link { site, shift: self.patterns.byte()? as i8 };
                }
                let (Link { site, shift }, mut deltas) = (model.sites[position].link, [0; WARP_SIZE]);
                linked_base = Some(
                    model.sites[site]
                        .follow(mask, shift, |rank, delta| deltas[rank] = delta)
                        .ok_or("a link lacks a lane")?,
                );
                model.sites[position].deltas[..count].copy_from_slice(&deltas[..count]);
                Pattern::Irregular
            }
            _ => return Err("an operand has an unknown kind of pattern".to_owned()),
        };
        Ok(linked_base)
    }
}

/// Appends a site's addresses to `records`. If only their base is new, that spares looking at every delta.
#[inline]
fn write(site: &mut Site, is_repeat: bool, records: &mut Records, shared: &mut SharedDeltas) {
    if let (Pattern::PerLane(stride), Mask::FULL) = (site.pattern, site.mask) {
        site.written = None;
        return records.operand(Addresses::Strided { base: site.base, stride });
    }
    match site.written.clone().filter(|_| is_repeat) {
        Some(Written::Shared(pattern)) => records.shared_operand(site.base, pattern.start, pattern.count),
        Some(Written::Records(earlier)) => {
            if earlier.len() > STRIDED_BYTES
                && !shared.is_full()
                && let Addresses::Deltas { deltas, .. } = site.addresses(&mut [0; WARP_SIZE])
            {
                let pattern = shared.share(deltas);
                site.written = Some(Written::Shared(pattern));
                records.shared_operand(site.base, pattern.start, pattern.count);
            } else {
                records.repeat_operand(earlier, site.base);
            }
        }
        None => {
            let start = records.bytes().len();
            records.operand(site.addresses(&mut [0; WARP_SIZE]));
            site.written = Some(Written::Records(start..records.bytes().len()));
        }
    }
}
