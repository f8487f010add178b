//! Codes each memory operand in one byte where it can: its pattern and its origin, each as one of a few predictions.

use super::columns::{Column, Cursor, Decoded, unzigzag, zigzag};
use super::shared_deltas::SharedDeltas;
use super::site::{Link, Pattern, RECENT, Site, SiteModel, Written};
use crate::records::encoding::{Records, STRIDED_BYTES};
use crate::{Addresses, Mask, WARP_SIZE};

/// Bits 0 to 2 of an operand's symbol give its pattern.
const SAME_PATTERN: u8 = 0;
const PER_LANE: u8 = 1;
const PER_RANK: u8 = 2;
const LISTED: u8 = 3;
const SAME_LINK: u8 = 4;
const NEW_LINK: u8 = 5;
/// Bits 3 to 5 give its origin.
const OWN_STEP: u8 = 0;
const LAST_STEP: u8 = 1;
const NO_STEP: u8 = 2;
const NEW_STEP: u8 = 3;
const FROM_LATEST: u8 = 4;
const SAME_OFFSET: u8 = 5;
/// Bits 6 and 7 choose one of these: the power of two in which a distance is given.
const UNITS: [u32; 4] = [0, 2, 4, 7];
/// With fewer deltas than this any pattern fits, and the base is what a link saves.
pub const FEW_DELTAS: usize = 4;

#[derive(Default)]
pub struct OperandColumns<C> {
    pub symbols: C,
    pub patterns: C,
    pub distances: C,
    /// The first byte of each listed delta is nearly random, and the others are not.
    pub low: C,
    pub high: C,
}

impl OperandColumns<Column> {
    /// Codes an operand whose mask and deltas are those that the site at `position` had last.
    #[inline]
    pub fn encode_repeat(&mut self, model: &mut SiteModel, position: usize, mask: Mask, base: u64) {
        let origin = base.wrapping_sub(model.sites[position].lead(mask));
        let kind = self.encode_origin(model, position, origin);
        self.symbols.byte(SAME_PATTERN | kind << 3);
        model.advance(position, mask, origin);
    }

    /// Codes any operand of the site at `position`.
    #[inline]
    pub fn encode(&mut self, model: &mut SiteModel, position: usize, mask: Mask, addresses: Addresses<'_>) {
        match addresses {
            Addresses::Strided { base, stride }
                if !mask.has_holes() && model.sites[position].pattern == Pattern::PerLane(stride) =>
            {
                self.encode_repeat(model, position, mask, base);
            }
            _ => self.encode_any(model, position, mask, addresses),
        }
    }

    fn encode_any(&mut self, model: &mut SiteModel, position: usize, mask: Mask, addresses: Addresses<'_>) {
        let (pattern, linked_base) = self.encode_pattern(model, position, mask, addresses);
        let site = &mut model.sites[position];
        let origin = addresses.base().wrapping_sub(site.lead(mask));
        let offset = linked_base.map(|base| origin.wrapping_sub(base));
        let kind = if offset.is_some_and(|offset| std::mem::replace(&mut site.offset, offset) == offset) {
            SAME_OFFSET
        } else {
            self.encode_origin(model, position, origin)
        };
        self.symbols.byte(pattern | kind << 3);
        model.advance(position, mask, origin);
    }

    /// Sets the site's pattern. Returns its kind, and for a link the base that it gives.
    fn encode_pattern(
        &mut self,
        model: &mut SiteModel,
        position: usize,
        mask: Mask,
        addresses: Addresses<'_>,
    ) -> (u8, Option<u64>) {
        let site = &model.sites[position];
        let deltas = match addresses {
            Addresses::Deltas { deltas, .. } => deltas,
            Addresses::Strided { stride, .. } => &[stride; WARP_SIZE - 1][..mask.count() - 1],
        };
        let regular = regular_pattern(mask, deltas, site.pattern);
        let is_same =
            regular == Some(site.pattern) || site.pattern == Pattern::Irregular && site.deltas.starts_with(deltas);
        let followed =
            (!is_same || deltas.len() < FEW_DELTAS).then(|| follow(model, site.link, mask, deltas)).flatten();
        let followed =
            followed.filter(|base| base.wrapping_add(site.offset) == addresses.base() || !is_same && regular.is_none());
        let (kind, pattern, linked_base) = match (followed, regular) {
            (Some(_), _) => (SAME_LINK, Pattern::Irregular, followed),
            _ if is_same => return (SAME_PATTERN, None),
            (_, Some(pattern @ (Pattern::PerLane(stride) | Pattern::PerRank(stride)))) => {
                self.patterns.signed(stride);
                (if pattern == Pattern::PerLane(stride) { PER_LANE } else { PER_RANK }, pattern, None)
            }
            _ => match self.encode_new_link(model, position, mask, deltas) {
                Some(base) => (NEW_LINK, Pattern::Irregular, Some(base)),
                None => (self.encode_list(deltas), Pattern::Irregular, None),
            },
        };
        let site = &mut model.sites[position];
        site.pattern = pattern;
        if pattern == Pattern::Irregular {
            site.deltas[..deltas.len()].copy_from_slice(deltas);
        }
        (kind, linked_base)
    }

    /// Looks for a site to link to: this one, or a recent one.
    fn encode_new_link(&mut self, model: &mut SiteModel, position: usize, mask: Mask, deltas: &[i64]) -> Option<u64> {
        let (mut scratch, own_unit) = ([0; WARP_SIZE - 1], unit(deltas));
        let (choice, link, base) = (0..=RECENT).find_map(|choice| {
            let site = linked_site(model, position, choice);
            may_follow(&model.sites[site], mask, deltas).then_some(())?;
            model.sites[site].follow(mask, 0, &mut scratch)?;
            let shift = own_unit as i8 - unit(&scratch[..deltas.len()]) as i8;
            let is_alike = scratch[0] >> unit(&scratch[..deltas.len()]) == deltas[0] >> own_unit;
            let link = is_alike.then_some(Link { site, shift })?;
            Some((choice, link, follow(model, link, mask, deltas)?))
        })?;
        self.patterns.0.extend([choice as u8, link.shift as u8]);
        model.sites[position].link = link;
        Some(base)
    }

    fn encode_list(&mut self, deltas: &[i64]) -> u8 {
        let unit = unit(deltas);
        self.patterns.byte(unit as u8);
        self.low.0.extend(deltas.iter().map(|delta| zigzag(delta >> unit) as u8));
        let highs = deltas.iter().map(|delta| zigzag(delta >> unit) >> 8);
        match highs.clone().fold(0, |bits, high| bits | high) {
            ..0x80 => self.high.0.extend(highs.map(|high| high as u8)),
            // The sizes of random numbers are random too, so these are written without a branch.
            0x80..0x4000 => {
                let (mut bytes, mut length) = ([0; 2 * WARP_SIZE], 0);
                for high in highs {
                    let is_long = high >= 0x80;
                    bytes[length % (2 * WARP_SIZE)] = high as u8 | u8::from(is_long) << 7;
                    bytes[(length + 1) % (2 * WARP_SIZE)] = (high >> 7) as u8;
                    length += 1 + usize::from(is_long);
                }
                self.high.0.extend_from_slice(&bytes[..length]);
            }
            _ => highs.for_each(|high| self.high.unsigned(high)),
        }
        LISTED
    }

    /// Returns bits 3 to 7 of the symbol.
    #[inline]
    fn encode_origin(&mut self, model: &SiteModel, position: usize, origin: u64) -> u8 {
        let (reference, own_step) = model.reference(position);
        let step = origin.wrapping_sub(reference) as i64;
        let gap = origin.wrapping_sub(model.sites[model.recent(0)].origin) as i64;
        let (kind, distance) = match step {
            _ if step == own_step => return OWN_STEP,
            0 => return NO_STEP,
            _ if step == model.last_step => return LAST_STEP,
            // Steps recur more often than gaps, so a gap has to be much shorter.
            _ if gap.unsigned_abs() < step.unsigned_abs() >> 8 => (FROM_LATEST, gap),
            _ => (NEW_STEP, step),
        };
        let choice = UNITS.iter().rposition(|&unit| unit <= distance.trailing_zeros()).unwrap_or(0);
        self.distances.signed(distance >> UNITS[choice]);
        kind | (choice as u8) << 3
    }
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
            (FROM_LATEST, _) => model.sites[model.recent(0)].origin.wrapping_add_signed(distance()?),
            (SAME_OFFSET, Some(base)) => base.wrapping_add(model.sites[position].offset),
            _ => return Err("an operand has an unknown kind of origin".to_owned()),
        };
        if let Some(base) = linked_base {
            model.sites[position].offset = origin.wrapping_sub(base);
        }
        let is_repeat = symbol & 7 == SAME_PATTERN && model.sites[position].mask == mask;
        model.advance(position, mask, origin);
        write(&mut model.sites[position], is_repeat, records, shared);
        Ok(())
    }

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
                    let site = linked_site(model, position, self.patterns.byte()?.into());
                    model.sites[position].link = Link { site, shift: self.patterns.byte()? as i8 };
                }
                let (Link { site, shift }, mut deltas) = (model.sites[position].link, [0; WARP_SIZE - 1]);
                linked_base = Some(model.sites[site].follow(mask, shift, &mut deltas).ok_or("a link lacks a lane")?);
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
                && let Addresses::Deltas { deltas, .. } = site.addresses(&mut [0; WARP_SIZE - 1])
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
            records.operand(site.addresses(&mut [0; WARP_SIZE - 1]));
            site.written = Some(Written::Records(start..records.bytes().len()));
        }
    }
}

/// The site that a new link's first byte stands for: the operand's own, or a recent one.
fn linked_site(model: &SiteModel, own: usize, choice: usize) -> usize {
    choice.checked_sub(1).map_or(own, |age| model.recent(age))
}

/// The base that `link` gives, if it gives `deltas` too.
fn follow(model: &SiteModel, link: Link, mask: Mask, deltas: &[i64]) -> Option<u64> {
    let site = &model.sites[link.site];
    // A shift to the right drops bits, so nothing can be told in advance.
    (link.shift < 0 || may_follow(site, mask, deltas)).then_some(())?;
    let mut scratch = [0; WARP_SIZE - 1];
    site.follow(mask, link.shift, &mut scratch).filter(|_| scratch.starts_with(deltas))
}

/// A quick test that most sites fail: has this one all lanes of `mask`, and the first of `deltas` but for its scale?
#[inline]
fn may_follow(site: &Site, mask: Mask, deltas: &[i64]) -> bool {
    if mask.0 & !site.mask.0 != 0 {
        return false;
    }
    let mut lanes = mask.lanes();
    let (Some(first), Some(second), Some(&delta)) = (lanes.next(), lanes.next(), deltas.first()) else { return true };
    let rank = |lane: usize| Mask(site.mask.0 & !(!0 << lane)).count();
    let distance = match site.pattern {
        Pattern::PerLane(stride) => stride.wrapping_mul((second - first) as i64),
        Pattern::PerRank(stride) => stride.wrapping_mul((rank(second) - rank(first)) as i64),
        Pattern::Irregular if site.mask == mask => site.deltas[0],
        Pattern::Irregular => site.deltas[rank(first)..rank(second)].iter().copied().fold(0, i64::wrapping_add),
    };
    distance >> unit(&[distance]) == delta >> unit(&[delta])
}

/// A stride that gives `deltas`; `present` if that does.
fn regular_pattern(mask: Mask, deltas: &[i64], present: Pattern) -> Option<Pattern> {
    let gaps = || mask.lanes().zip(mask.lanes().skip(1)).map(|(lane, next)| (next - lane) as i64);
    let fits = |pattern: &Pattern| match *pattern {
        Pattern::PerLane(stride) => deltas.iter().zip(gaps()).all(|(&delta, gap)| delta == gap.wrapping_mul(stride)),
        Pattern::PerRank(stride) => deltas.iter().all(|&delta| delta == stride),
        Pattern::Irregular => false,
    };
    let (first, gap) = (deltas.first().copied().unwrap_or(0), gaps().next().unwrap_or(1));
    // Any two addresses have a stride, but a long one is more likely an accident that a link would explain.
    let is_telling = deltas.len() != 1 || first.unsigned_abs() <= 16 * gap as u64;
    let new = [Pattern::PerLane(if gap == 1 { first } else { first / gap }), Pattern::PerRank(first)]
        .into_iter()
        .filter(|_| is_telling);
    [present].into_iter().chain(new).find(fits)
}

/// The highest power of two that divides all `deltas`.
fn unit(deltas: &[i64]) -> u32 {
    deltas.iter().fold(0, |bits, delta| bits | delta).trailing_zeros() % 64
}
