//! What is remembered of each *site*, a memory operand of a static instruction, to predict its next addresses.

use std::ops::Range;

use super::shared_deltas::SharedPattern;
use crate::{Addresses, Code, Mask, Run, WARP_SIZE};

pub type Deltas = [i64; WARP_SIZE - 1];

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

#[derive(Clone, Debug)]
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
    pub deltas: Deltas,
}

impl Site {
    /// The addresses that it last had.
    #[inline]
    pub fn addresses<'a>(&'a self, scratch: &'a mut Deltas) -> Addresses<'a> {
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

    /// The base and deltas of its last addresses in the lanes of `mask`, scaled; nothing unless all of them executed.
    pub fn follow(&self, mask: Mask, shift: i8, deltas: &mut Deltas) -> Option<u64> {
        if mask.0 & !self.mask.0 != 0 {
            return None;
        }
        let (left, right) = (shift.max(0) as u32 % 64, u32::from(shift.min(0).unsigned_abs()) % 64);
        if (mask, self.pattern, right) == (self.mask, Pattern::Irregular, 0) {
            *deltas = self.deltas.map(|delta| delta << left);
            return Some(self.base << left);
        }
        let mut by_rank = [0; WARP_SIZE];
        self.addresses(deltas).decode(self.mask, &mut by_rank);
        let executed = self.mask.lanes().zip(&by_rank).filter(|(lane, _)| mask.0 >> lane & 1 != 0);
        let mut scaled = executed.map(|(_, address)| address << left >> right);
        let base = scaled.next()?;
        let mut previous = base;
        for (delta, address) in deltas.iter_mut().zip(scaled) {
            *delta = address.wrapping_sub(std::mem::replace(&mut previous, address)) as i64;
        }
        Some(base)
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
            deltas: [0; WARP_SIZE - 1],
        };
        let positions = vec![0; sites.before[sites.instructions()] as usize];
        Self { positions, sites: vec![blank], recent: [0; RECENT], operands: 0, piece: 0, last_step: 0 }
    }

    /// The position of the site of the operand `age` before the latest.
    #[inline]
    pub fn recent(&self, age: usize) -> usize {
        self.recent[self.operands.wrapping_sub(age) % RECENT]
    }

    /// The position of a site. A new one starts as a copy of the latest, which unrolled code makes a good guess.
    #[inline]
    pub fn position(&mut self, site: usize) -> usize {
        if self.positions[site] == 0 {
            let (latest, position) = (&self.sites[self.recent(0)], self.sites.len());
            let link = Link { site: position, shift: 0 };
            self.sites.push(Site { entry: latest.origin, piece: 0, link, offset: 0, ..latest.clone() });
            self.positions[site] = position as u32;
        }
        self.positions[site] as usize
    }

    /// Where a site's next step starts from, and how long the last such step was.
    #[inline]
    pub fn reference(&self, position: usize) -> (u64, i64) {
        let site = &self.sites[position];
        if site.piece == self.piece { (site.origin, site.steps[0]) } else { (site.entry, site.steps[1]) }
    }

    /// Records an operand, whose pattern is already set.
    #[inline]
    pub fn advance(&mut self, position: usize, mask: Mask, origin: u64) {
        self.last_step = origin.wrapping_sub(self.reference(position).0) as i64;
        let site = &mut self.sites[position];
        let is_entry = std::mem::replace(&mut site.piece, self.piece) != self.piece;
        site.steps[usize::from(is_entry)] = self.last_step;
        site.entry = if is_entry { origin } else { site.entry };
        (site.mask, site.origin, site.base) = (mask, origin, origin.wrapping_add(site.lead(mask)));
        self.operands += 1;
        self.recent[self.operands % RECENT] = position;
    }
}
