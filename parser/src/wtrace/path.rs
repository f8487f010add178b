//! Codes each run in one byte where it can: as what followed last time, under a mask that was recently in use.

use super::columns::{Column, Cursor, Decoded};
use crate::{Mask, Run};

const RECENT: usize = 8;

/// The low five bits of a run's symbol give its mask. The last three kinds add the position of a recent mask.
const EMPTY: u8 = 0;
const FULL: u8 = 1;
const DIFFERENCE: u8 = 2;
const LITERAL: u8 = 3;
const SAME: u8 = 8;
const SUBSET: u8 = 16;
const ONE_LANE_OFF: u8 = 24;
/// With neither of these the run falls through from the one before.
const SAME_JUMP: u8 = 1 << 5;
const NEW_JUMP: u8 = 1 << 6;
const NEW_LENGTH: u8 = 1 << 7;

#[derive(Default)]
pub struct PathColumns<C> {
    pub symbols: C,
    pub places: C,
    pub masks: C,
}

/// What encoder and decoder both know from the earlier runs of a frame.
pub struct PathModel {
    /// The instruction after the last run.
    end: u32,
    /// For each instruction, where a jump from just before it last went.
    targets: Vec<u32>,
    /// For each instruction, the length of the last run that started there.
    lengths: Vec<u8>,
    /// Partial masks, the latest first.
    recent: [u32; RECENT],
}

impl PathModel {
    pub fn new(instructions: usize) -> Self {
        Self { end: 0, targets: vec![0; instructions + 1], lengths: vec![0; instructions], recent: [0; RECENT] }
    }

    /// Forgets all runs.
    pub fn restart(&mut self) {
        self.targets.fill(0);
        self.lengths.fill(0);
        (self.end, self.recent) = (0, [0; RECENT]);
    }

    #[inline(always)]
    pub fn encode(&mut self, run: Run, columns: &mut PathColumns<Column>) {
        let mut symbol = self.encode_mask(run.mask.0, &mut columns.masks);
        if run.first != self.end {
            let known = std::mem::replace(&mut self.targets[self.end as usize], run.first) == run.first;
            symbol |= if known { SAME_JUMP } else { NEW_JUMP };
            if !known {
                columns.places.signed(i64::from(run.first) - i64::from(self.end));
            }
        }
        if std::mem::replace(&mut self.lengths[run.first as usize], run.length as u8) != run.length as u8 {
            symbol |= NEW_LENGTH;
            columns.places.byte(run.length as u8);
        }
        columns.symbols.byte(symbol);
        self.end = run.first + run.length;
    }

    #[inline]
    pub fn decode(&mut self, columns: &mut PathColumns<Cursor<'_>>) -> Decoded<Run> {
        let symbol = columns.symbols.byte()?;
        let target = &mut self.targets[self.end as usize];
        if symbol & NEW_JUMP != 0 {
            *target = self.end.wrapping_add(columns.places.signed()? as u32);
        }
        let first = if symbol & (SAME_JUMP | NEW_JUMP) == 0 { self.end } else { *target };
        let outside = || "a run lies outside the code".to_owned();
        let length = self.lengths.get_mut(first as usize).ok_or_else(outside)?;
        if symbol & NEW_LENGTH != 0 {
            *length = columns.places.byte()?;
        }
        let length = u32::from(*length);
        if length == 0 || (first + length) as usize > self.lengths.len() {
            return Err(outside());
        }
        self.end = first + length;
        Ok(Run { first, length, mask: Mask(self.decode_mask(symbol & 31, &mut columns.masks)?) })
    }

    #[inline(always)]
    fn encode_mask(&mut self, mask: u32, column: &mut Column) -> u8 {
        let recent = &self.recent;
        let symbol = if mask == 0 {
            return EMPTY;
        } else if mask == u32::MAX {
            return FULL;
        } else if mask == recent[0] {
            return SAME;
        } else if let Some(at) = find(recent, |old| old == mask) {
            self.promote(mask, at);
            return SAME + at as u8;
        } else if recent[0] ^ recent[1] == mask {
            DIFFERENCE
        } else if let Some(at) = find(recent, |old| (old ^ mask) & (old ^ mask).wrapping_sub(1) == 0) {
            column.byte((recent[at] ^ mask).trailing_zeros() as u8);
            ONE_LANE_OFF + at as u8
        } else if let Some(at) = cheapest_superset(recent, mask) {
            let rank = |lane: usize| (recent[at] & !(!0 << lane)).count_ones();
            let bits = Mask(mask).lanes().fold(0_u32, |bits, lane| bits | 1 << rank(lane));
            column.first_of(&bits.to_le_bytes(), Mask(recent[at]).count().div_ceil(8));
            SUBSET + at as u8
        } else {
            column.0.extend_from_slice(&mask.to_le_bytes());
            LITERAL
        };
        self.promote(mask, RECENT - 1);
        symbol
    }

    #[inline]
    fn decode_mask(&mut self, symbol: u8, column: &mut Cursor<'_>) -> Decoded<u32> {
        let at = usize::from(symbol) % RECENT;
        let old = self.recent[at];
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        let mask = match symbol {
            EMPTY => return Ok(0),
            FULL => return Ok(u32::MAX),
            SAME..SUBSET => {
                self.promote(old, at);
                return Ok(old);
            }
            DIFFERENCE => self.recent[0] ^ self.recent[1],
            LITERAL => number(column.take(4)?),
            SUBSET..ONE_LANE_OFF => {
                let bits = number(column.take(old.count_ones().div_ceil(8).into())?);
                (0..).zip(Mask(old).lanes()).fold(0, |mask, (rank, lane)| mask | (bits >> rank & 1) << lane)
            }
            ONE_LANE_OFF.. => old ^ 1 << (column.byte()? % 32),
            _ => return Err("a run has an unknown kind of mask".to_owned()),
        };
        self.promote(mask, RECENT - 1);
        Ok(mask)
    }

    /// Puts `mask` first, in place of the one at `replaced`.
    #[inline(always)]
    fn promote(&mut self, mask: u32, replaced: usize) {
        let [a, b, c, d, e, f, g, _] = self.recent;
        for (at, (slot, earlier)) in self.recent.iter_mut().zip([mask, a, b, c, d, e, f, g]).enumerate() {
            *slot ^= (*slot ^ earlier) & ((at as i32 - 1 - replaced as i32) >> 31) as u32;
        }
    }
}

/// The position of the first mask that `is_wanted`. Masks are often random, so this and the next have no branches.
#[inline(always)]
fn find(recent: &[u32; RECENT], is_wanted: impl Fn(u32) -> bool) -> Option<usize> {
    let found = (0..RECENT).fold(0, |found, at| found | u32::from(is_wanted(recent[at])) << at);
    Mask(found).lanes().next()
}

/// The position of the first mask that has all lanes of `mask`, and needs the fewest bytes to pick them, if under four.
#[inline(always)]
fn cheapest_superset(recent: &[u32; RECENT], mask: u32) -> Option<usize> {
    let bytes = |old: u32| old.count_ones().div_ceil(8) as usize | usize::from(old & mask != mask) << 2;
    let best = (0..RECENT).fold(usize::MAX, |best, at| best.min(bytes(recent[at]) * RECENT + at));
    (best / RECENT < 4).then_some(best % RECENT)
}
