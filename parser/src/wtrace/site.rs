//! What is remembered of each *site*, a memory operand of a static instruction, to predict its next addresses.

use std::mem::replace;
use std::ops::Range;

use super::deltas::Places;
use super::shared_deltas::SharedPattern;
use crate::{Addresses, Code, Mask, Run, WARP_SIZE};

/// How many of the latest operands a site can be linked to.
pub const RECENT: usize = 8;

/// Numbers the sites of a kernel's code in order.
#[derive(Debug)]
pub struct Sites {
    /// The sites before each instruction, and then all of them.
    before: Vec<u32>,
}

impl Sites {
    pub fn new(code: &Code) -> Self {
        let totals = code.instructions.iter().scan(0, |total, instruction| {
            *total += u32::from(instruction.address_operands);
            Some(*total)
        });
        Self { before: [0].into_iter().chain(totals).collect() }
    }

    pub fn instructions(&self) -> usize {
        self.before.len() - 1
    }

    /// The sites that have addresses in `run`, which lies within the code.
    #[inline]
    pub fn of(&self, run: Run) -> Range<usize> {
        let (first, end) = (self.before[run.first as usize], self.before[(run.first + run.length) as usize]);
        first as usize..(if run.mask.is_empty() { first } else { end }) as usize
    }
}

/// How the lanes' addresses lie relative to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// A stride from each lane to the next, whether it executes or not.
    PerLane(i64),
    /// A stride from each executing lane to the next.
    PerRank(i64),
    /// [`Site::deltas`].
    Irregular,
}

/// That each lane's address is the one that it had at another site, scaled: two arrays with one index, say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// A position in [`SiteModel::sites`].
    pub site: usize,
    /// The scale is 2 to this power.
    pub shift: i8,
}

/// Where the decoder has written the addresses of a site.
#[derive(Clone, Debug)]
pub enum Written {
    Records(Range<usize>),
    Shared(SharedPattern),
}

/// The fields that every operand uses come first, so that they share the host's cache lines.
#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub struct Site {
    pub mask: Mask,
    pub base: u64,
    /// The base, or for [`Pattern::PerLane`] the address that lane 0 would have.
    pub origin: u64,
    /// The origin at its first use in the last piece that used it.
    pub entry: u64,
    /// That piece.
    pub piece: u32,
    /// How far the origin last moved: within a piece, and from one piece's entry to the next.
    pub steps: [i64; 2],
    pub pattern: Pattern,
    pub link: Link,
    /// What was last added to the linked site's scaled address.
    pub offset: u64,
    /// Where the decoder last wrote its addresses, unless they were a plain stride.
    pub written: Option<Written>,
    pub deltas: Places,
}

impl Site {
    /// The addresses that it last had.
    #[inline]
    pub fn addresses<'a>(&'a self, scratch: &'a mut Places) -> Addresses<'a> {
        let base = self.base;
        match self.pattern {
            Pattern::PerLane(stride) if stride != 0 && self.mask.has_holes() => {
                let gaps = self.mask.lanes().zip(self.mask.lanes().skip(1)).map(|(lane, next)| (next - lane) as i64);
                scratch.iter_mut().zip(gaps).for_each(|(delta, gap)| *delta = gap.wrapping_mul(stride));
                Addresses::Deltas { base, deltas: &scratch[..self.mask.count() - 1] }
            }
            Pattern::PerLane(stride) | Pattern::PerRank(stride) => {
                Addresses::Strided { base, stride: if self.mask.0.is_power_of_two() { 0 } else { stride } }
            }
            Pattern::Irregular => Addresses::Deltas { base, deltas: &self.deltas[..self.mask.count() - 1] },
        }
    }

    /// The base less the origin, under `mask`.
    #[inline]
    pub fn lead(&self, mask: Mask) -> u64 {
        match self.pattern {
            Pattern::PerLane(stride) => u64::from(mask.0.trailing_zeros()).wrapping_mul(stride as u64),
            _ => 0,
        }
    }

    /// Takes its last addresses in the lanes of `mask`, scaled. Visits the rank and the size of each of their deltas, and
    /// gives their base. There is none unless all those lanes executed.
    #[inline(always)]
    pub fn follow(&self, mask: Mask, shift: i8, mut visit: impl FnMut(usize, i64)) -> Option<u64> {
        if mask.0 & !self.mask.0 != 0 {
            return None;
        }
        let (left, right) = (shift.max(0) as u32 % 64, u32::from(shift.min(0).unsigned_abs()) % 64);
        if (mask, self.pattern, right) == (self.mask, Pattern::Irregular, 0) {
            self.deltas[..mask.count() - 1].iter().enumerate().for_each(|(rank, delta)| visit(rank, delta << left));
            return Some(self.base << left);
        }
        let (mut by_lane, mut lanes) = ([0; WARP_SIZE], mask.lanes());
        self.addresses_by_lane(&mut by_lane);
        let scaled = |lane: usize| by_lane[lane % WARP_SIZE] << left >> right;
        let base = scaled(lanes.next()?);
        let mut previous = base;
        for (rank, lane) in lanes.enumerate() {
            visit(rank % WARP_SIZE, scaled(lane).wrapping_sub(previous) as i64);
            previous = scaled(lane);
        }
        Some(base)
    }

    /// Gives each lane that executed its last address.
    #[inline(always)]
    fn addresses_by_lane(&self, addresses: &mut [u64; WARP_SIZE]) {
        let mut address = self.base;
        match self.pattern {
            Pattern::PerLane(stride) => {
                for (lane, slot) in addresses.iter_mut().enumerate() {
                    *slot = self.origin.wrapping_add((lane as u64).wrapping_mul(stride as u64));
                }
            }
            Pattern::Irregular if self.mask == Mask::FULL => {
                for (slot, &delta) in addresses.iter_mut().zip(&self.deltas) {
                    (*slot, address) = (address, address.wrapping_add_signed(delta));
                }
            }
            pattern => {
                for (lane, &listed) in self.mask.lanes().zip(&self.deltas) {
                    let delta = if let Pattern::PerRank(stride) = pattern { stride } else { listed };
                    (addresses[lane], address) = (address, address.wrapping_add_signed(delta));
                }
            }
        }
    }
}

/// What encoder and decoder both know from the earlier operands of a frame.
pub struct SiteModel {
    /// For each site of the code, its position in `sites`; 0 until it is used.
    positions: Vec<u32>,
    /// The first is a blank one.
    pub sites: Vec<Site>,
    /// The positions of the latest operands' sites, in a ring.
    recent: [usize; RECENT],
    operands: usize,
    /// The piece being coded, counted from 1.
    pub piece: u32,
    /// How far the last operand's origin moved.
    pub last_step: i64,
    /// That origin.
    pub last_origin: u64,
}

/// How an operand's origin has moved, beside what could have been predicted.
#[derive(Clone, Copy)]
pub struct Move {
    pub step: i64,
    /// The step before it at the same site, and that of the operand before it.
    pub own_step: i64,
    pub last_step: i64,
    /// The distance from that operand's origin.
    pub gap: i64,
}

impl SiteModel {
    pub fn new(sites: &Sites) -> Self {
        let blank = Site {
            mask: Mask::FULL,
            base: 0,
            origin: 0,
            entry: 0,
            piece: 0,
            steps: [0; 2],
            pattern: Pattern::PerLane(0),
            link: Link::default(),
            offset: 0,
            written: None,
            deltas: [0; WARP_SIZE],
        };
        let positions = vec![0; sites.before[sites.instructions()] as usize];
        Self { positions, sites: vec![blank], recent: [0; RECENT], operands: 0, piece: 0, last_step: 0, last_origin: 0 }
    }

    /// Forgets all operands.
    pub fn restart(&mut self) {
        self.positions.fill(0);
        self.sites.truncate(1);
        (self.recent, self.operands, self.piece, self.last_step, self.last_origin) = ([0; RECENT], 0, 0, 0, 0);
    }

    /// The position of the site of the operand `age` before the latest.
    #[inline]
    pub fn recent(&self, age: usize) -> usize {
        self.recent[self.operands.wrapping_sub(age) % RECENT]
    }

    /// The site that a new link's first byte stands for: the operand's `own`, or a recent one.
    #[inline(always)]
    pub fn linked(&self, own: usize, choice: usize) -> usize {
        choice.checked_sub(1).map_or(own, |age| self.recent(age))
    }

    /// The position of a site.
    #[inline(always)]
    pub fn position(&mut self, site: usize) -> usize {
        if self.positions[site] == 0 {
            self.positions[site] = self.add_site();
        }
        self.positions[site] as usize
    }

    /// A new site starts as a copy of the latest, which unrolled code makes a good guess.
    #[inline(never)]
    fn add_site(&mut self) -> u32 {
        let (latest, position) = (self.recent(0), self.sites.len());
        self.sites.extend_from_within(latest..=latest);
        let site = &mut self.sites[position];
        (site.entry, site.piece, site.link, site.offset) = (site.origin, 0, Link { site: position, shift: 0 }, 0);
        position as u32
    }

    /// Where a site's next step starts from, and how long the last such step was.
    #[inline]
    pub fn reference(&self, position: usize) -> (u64, i64) {
        let site = &self.sites[position];
        if site.piece == self.piece { (site.origin, site.steps[0]) } else { (site.entry, site.steps[1]) }
    }

    /// Records an operand, whose pattern is already set.
    #[inline(always)]
    pub fn advance(&mut self, position: usize, mask: Mask, origin: u64) -> Move {
        let site = &mut self.sites[position];
        let (reference, own_step) = if site.piece == self.piece {
            (site.origin, &mut site.steps[0])
        } else {
            site.piece = self.piece;
            (replace(&mut site.entry, origin), &mut site.steps[1])
        };
        let step = origin.wrapping_sub(reference) as i64;
        let (own_step, last_step) = (replace(own_step, step), replace(&mut self.last_step, step));
        (site.mask, site.origin, site.base) = (mask, origin, origin.wrapping_add(site.lead(mask)));
        self.operands += 1;
        self.recent[self.operands % RECENT] = position;
        Move { step, own_step, last_step, gap: origin.wrapping_sub(replace(&mut self.last_origin, origin)) as i64 }
    }
}
