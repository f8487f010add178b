//! Finds the shortest code for each memory operand. All of it is inlined, so that it can use wide vectors.

use super::columns::{Column, zigzag};
use super::deltas::{Deltas, Places};
use super::operand::{
    FROM_LATEST, LAST_STEP, LISTED, NEW_LINK, NEW_STEP, NO_STEP, OWN_STEP, OperandColumns, PER_LANE, PER_RANK,
    SAME_LINK, SAME_OFFSET, SAME_PATTERN, UNITS,
};
use super::site::{Link, Move, Pattern, RECENT, Site, SiteModel};
use crate::records::encoding::Record;
use crate::vectors::with_wide_vectors;
use crate::{Addresses, Mask, WARP_SIZE};

/// With fewer deltas than this any pattern fits, and the base is what a link saves.
const FEW_DELTAS: usize = 4;

/// An operand of the site at `position`.
#[derive(Clone, Copy)]
struct Operand<'a> {
    position: usize,
    mask: Mask,
    base: u64,
    deltas: Deltas<'a>,
}

impl OperandColumns<Column> {
    /// Codes the next operand of `record`, which is one of the site at `position`.
    #[inline(always)]
    pub fn encode(&mut self, model: &mut SiteModel, position: usize, record: &mut Record<'_>, scratch: &mut Places) {
        let (mask, site) = (record.run.mask, &model.sites[position]);
        // Most operands have all lanes, and the pattern that their site had before.
        let base_of_repeat = match (mask, site.pattern) {
            (Mask::FULL, Pattern::PerLane(stride)) => record.operand_with_stride(stride),
            (Mask::FULL, Pattern::Irregular) => record.operand_with_deltas(&site.deltas),
            _ => None,
        };
        if let Some(base) = base_of_repeat {
            let kind = self.encode_origin(model.advance(position, Mask::FULL, base));
            return self.symbols.byte(SAME_PATTERN | kind << 3);
        }
        let (base, stride) = match record.operand(scratch).expect("a run has an operand for each site") {
            Addresses::Strided { base, stride } => (base, Some(stride)),
            Addresses::Deltas { base, .. } => (base, None),
        };
        let count = mask.count() - 1;
        let has_same_pattern = match (stride, site.pattern) {
            (Some(stride), Pattern::PerLane(old)) => {
                stride == old && (!mask.has_holes() || stride == 0 && count >= FEW_DELTAS)
            }
            (None, Pattern::Irregular) => count >= FEW_DELTAS && Deltas::new(scratch, count).start(&site.deltas),
            _ => false,
        };
        if !has_same_pattern {
            if let Some(stride) = stride {
                *scratch = [stride; WARP_SIZE];
            }
            let operand = Operand { position, mask, base, deltas: Deltas::new(scratch, count) };
            return with_wide_vectors(
                #[inline(always)]
                || self.encode_any(model, operand),
            );
        }
        let origin = base.wrapping_sub(site.lead(mask));
        let kind = self.encode_origin(model.advance(position, mask, origin));
        self.symbols.byte(SAME_PATTERN | kind << 3);
    }

    #[inline(always)]
    fn encode_any(&mut self, model: &mut SiteModel, operand @ Operand { position, mask, base, .. }: Operand<'_>) {
        let (pattern, linked_base) = self.encode_pattern(model, operand);
        let site = &mut model.sites[position];
        let origin = base.wrapping_sub(site.lead(mask));
        let offset = linked_base.map(|base| origin.wrapping_sub(base));
        let has_same_offset = offset.is_some_and(|offset| std::mem::replace(&mut site.offset, offset) == offset);
        let moved = model.advance(position, mask, origin);
        let kind = if has_same_offset { SAME_OFFSET } else { self.encode_origin(moved) };
        self.symbols.byte(pattern | kind << 3);
    }

    /// Sets the site's pattern. Returns its kind, and for a link the base that it gives.
    #[inline(always)]
    fn encode_pattern(&mut self, model: &mut SiteModel, operand: Operand<'_>) -> (u8, Option<u64>) {
        let (site, deltas) = (&model.sites[operand.position], operand.deltas);
        // Where the last operand was irregular, a link is the likeliest, and spares the other tests.
        let was_irregular = site.pattern == Pattern::Irregular;
        let (mut regular, mut is_same) = (None, false);
        if !was_irregular {
            regular = operand.regular_pattern(site.pattern);
            is_same = regular == Some(site.pattern);
        }
        let tries_link = !is_same || deltas.as_slice().len() < FEW_DELTAS;
        let mut followed = if tries_link { operand.follow(model, site.link) } else { None };
        if followed.is_none_or(|base| base.wrapping_add(site.offset) != operand.base) {
            if was_irregular {
                (regular, is_same) = (operand.regular_pattern(site.pattern), deltas.start(&site.deltas));
            }
            followed = followed.filter(|_| !is_same && regular.is_none());
        }
        let (kind, pattern, linked_base) = match (followed, regular) {
            (Some(_), _) => (SAME_LINK, Pattern::Irregular, followed),
            _ if is_same => return (SAME_PATTERN, None),
            (_, Some(pattern @ (Pattern::PerLane(stride) | Pattern::PerRank(stride)))) => {
                self.patterns.signed(stride);
                (if pattern == Pattern::PerLane(stride) { PER_LANE } else { PER_RANK }, pattern, None)
            }
            _ => match self.encode_new_link(model, operand) {
                Some(base) => (NEW_LINK, Pattern::Irregular, Some(base)),
                None => (self.encode_list(deltas), Pattern::Irregular, None),
            },
        };
        let site = &mut model.sites[operand.position];
        site.pattern = pattern;
        if pattern == Pattern::Irregular {
            deltas.copy_to(&mut site.deltas);
        }
        (kind, linked_base)
    }

    /// Looks for a site to link to: this one, or a recent one.
    #[inline(always)]
    fn encode_new_link(&mut self, model: &mut SiteModel, operand: Operand<'_>) -> Option<u64> {
        for choice in 0..=RECENT {
            let site = model.linked(operand.position, choice);
            let Some(shift) = operand.likely_shift(&model.sites[site]) else { continue };
            if let Some(base) = operand.follow(model, Link { site, shift }) {
                self.patterns.0.extend_from_slice(&[choice as u8, shift as u8]);
                model.sites[operand.position].link = Link { site, shift };
                return Some(base);
            }
        }
        None
    }

    #[inline(always)]
    fn encode_list(&mut self, deltas: Deltas<'_>) -> u8 {
        let (unit, all) = (unit(deltas.union(|_, delta| delta)), deltas.as_slice());
        self.patterns.byte(unit as u8);
        // The bits of a code, but for its lowest.
        let magnitudes = deltas.union(|_, delta| delta ^ delta >> 63);
        if magnitudes > i32::MAX.into() || magnitudes >> unit >= 1 << 28 || unit >= i32::BITS {
            for &delta in all {
                self.low.byte(zigzag(delta >> unit) as u8);
                self.high.unsigned(zigzag(delta >> unit) >> 8);
            }
            return LISTED;
        }
        let mut codes = deltas.narrowed();
        for code in &mut codes {
            *code = *code >> unit << 1 ^ *code >> 31;
        }
        self.low.first_of(&byte_of_each(&codes, 0), all.len());
        if magnitudes >> unit < 1 << 14 {
            self.high.first_of(&byte_of_each(&codes, 1), all.len());
            return LISTED;
        }
        // The sizes of random numbers are random too, so these are written without a branch.
        let (mut spread, mut bytes, mut length) = ([0; WARP_SIZE], [0; 4 * WARP_SIZE], 0);
        for (spread, code) in spread.iter_mut().zip(&codes) {
            let (high, second, third) = (code >> 8, i32::from(*code >= 1 << 15), i32::from(*code >= 1 << 22));
            // The last byte says how many of the others count.
            *spread = high & 0x7f
                | second << 7
                | (high & 0x3f80) << 1
                | third << 15
                | high >> 14 << 16
                | (1 + second + third) << 24;
        }
        for spread in &spread[..all.len()] {
            bytes[length..][..4].copy_from_slice(&spread.to_le_bytes());
            length += (spread >> 24) as usize;
        }
        self.high.first_of(&bytes, length);
        LISTED
    }

    /// Returns bits 3 to 7 of the symbol.
    #[inline(always)]
    fn encode_origin(&mut self, Move { step, own_step, last_step, gap }: Move) -> u8 {
        match step {
            _ if step == own_step => return OWN_STEP,
            0 => return NO_STEP,
            _ if step == last_step => return LAST_STEP,
            _ => {}
        }
        // Steps recur more often than gaps, so a gap has to be much shorter.
        let (kind, distance) =
            if gap.unsigned_abs() < step.unsigned_abs() >> 8 { (FROM_LATEST, gap) } else { (NEW_STEP, step) };
        let choice = UNITS[1..].iter().filter(|&&unit| unit <= distance.trailing_zeros()).count();
        self.distances.signed(distance >> UNITS[choice]);
        kind | (choice as u8) << 3
    }
}

impl Operand<'_> {
    /// Its two lowest lanes and the delta between them.
    #[inline(always)]
    fn first_delta(self) -> Option<(usize, usize, i64)> {
        let mut lanes = self.mask.lanes();
        Some((lanes.next()?, lanes.next()?, *self.deltas.as_slice().first()?))
    }

    /// A stride that gives its deltas; the `present` one if that does.
    #[inline(always)]
    fn regular_pattern(self, present: Pattern) -> Option<Pattern> {
        let Some((lane, next_lane, first)) = self.first_delta() else {
            return Some(if present == Pattern::Irregular { Pattern::PerLane(0) } else { present });
        };
        let (gap, deltas) = ((next_lane - lane) as i64, self.deltas.as_slice());
        // Compared with the first, that one would drop out, and 31 do not fill vectors.
        let last = deltas[deltas.len() - 1];
        let fits_ranks = self.deltas.union(|_, delta| delta ^ last) == 0;
        let (stride, fits_lanes) = if self.mask.has_holes() {
            let (stride, mut rest, mut errors) = (first / gap, self.mask.0, 0);
            for delta in deltas {
                let lane = rest.trailing_zeros();
                rest &= rest.wrapping_sub(1);
                errors |= delta ^ i64::from(rest.trailing_zeros() - lane).wrapping_mul(stride);
            }
            (stride, errors == 0)
        } else {
            (first, fits_ranks)
        };
        let per_lane = fits_lanes.then_some(Pattern::PerLane(stride));
        let per_rank = fits_ranks.then_some(Pattern::PerRank(first));
        if per_lane == Some(present) || per_rank == Some(present) {
            return Some(present);
        }
        // Any two addresses have a stride, but a long one is more likely an accident that a link would explain.
        per_lane.or(per_rank).filter(|_| deltas.len() != 1 || first.unsigned_abs() <= 16 * gap as u64)
    }

    /// The base that `link` gives, if it gives the deltas too.
    #[inline(always)]
    fn follow(self, model: &SiteModel, Link { site, shift }: Link) -> Option<u64> {
        let (site, mut errors) = (&model.sites[site], 0);
        if (site.mask, site.pattern) == (self.mask, Pattern::Irregular) && shift >= 0 {
            let fits = self.deltas.union(|rank, delta| delta ^ site.deltas[rank] << (shift % 64)) == 0;
            return fits.then_some(site.base << (shift % 64));
        }
        // A shift to the right drops bits, so nothing can be told in advance.
        if shift >= 0 && self.first_deltas(site).is_none_or(|(own, other)| own != other << (shift % 64)) {
            return None;
        }
        let deltas = self.deltas.as_slice();
        site.follow(
            self.mask,
            shift,
            #[inline(always)]
            |rank, delta| errors |= delta ^ deltas[rank],
        )
        .filter(|_| errors == 0)
    }

    /// Its first delta, and that between the same two lanes of `site`, unless that lacks any of its lanes.
    #[inline(always)]
    fn first_deltas(self, site: &Site) -> Option<(i64, i64)> {
        if self.mask.0 & !site.mask.0 != 0 {
            return None;
        }
        let Some((lane, next_lane, own)) = self.first_delta() else { return Some((0, 0)) };
        let rank = |lane: usize| Mask(site.mask.0 & !(!0 << lane)).count();
        let other = match site.pattern {
            Pattern::Irregular if site.mask == self.mask => site.deltas[0],
            Pattern::Irregular => site.deltas[rank(lane)..rank(next_lane)].iter().copied().fold(0, i64::wrapping_add),
            Pattern::PerLane(stride) => stride.wrapping_mul((next_lane - lane) as i64),
            Pattern::PerRank(stride) => stride.wrapping_mul((rank(next_lane) - rank(lane)) as i64),
        };
        Some((own, other))
    }

    /// The only shift with which a link to `site` could give its deltas. For most sites, the first delta rules out all.
    #[inline(always)]
    fn likely_shift(self, site: &Site) -> Option<i8> {
        let (mut own, mut other) =
            self.first_deltas(site).filter(|&(own, other)| own >> unit(own) == other >> unit(other))?;
        if own == 0 {
            own = self.deltas.union(|_, delta| delta);
            site.follow(
                self.mask,
                0,
                #[inline(always)]
                |_, delta| other |= delta,
            )?;
        }
        Some(unit(own) as i8 - unit(other) as i8)
    }
}

/// The highest power of two that divides a number.
#[inline(always)]
fn unit(number: i64) -> u32 {
    number.trailing_zeros() % 64
}

#[inline(always)]
fn byte_of_each(words: &[i32; WARP_SIZE], number: u32) -> [u8; WARP_SIZE] {
    let mut bytes = [0; WARP_SIZE];
    for (byte, word) in bytes.iter_mut().zip(words) {
        *byte = (word >> (8 * number)) as u8;
    }
    bytes
}
