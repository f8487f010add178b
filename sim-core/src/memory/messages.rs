//! The messages that cross the crossbar between the SMs and L2.

use super::address_map::Spot;
use crate::base::{Bytes, Cycle, KernelSlot, Line, Pc, Sectors};
use crate::cache::{Eviction, Requester};
use crate::policy::{AccessKind, Origin};
use crate::results::Level;

/// What an SM does with the answer to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Fills L1.
    Fill,
    /// Fills the instruction or constant cache.
    Fetch,
    /// A load that bypasses L1.
    Read,
    /// Brings sectors into L2. The answer has no data.
    Prefetch,
    /// A store, which is acknowledged.
    Write,
    Atomic,
    Reduction,
}

impl Purpose {
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Fill | Self::Read => AccessKind::Load,
            Self::Fetch => AccessKind::Fetch,
            Self::Prefetch => AccessKind::Prefetch,
            Self::Write => AccessKind::Store,
            Self::Atomic | Self::Reduction => AccessKind::Atomic,
        }
    }
}

/// The part of a request that comes back with the answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub line: Line,
    /// The instruction's slot in its load-store unit, its place in the code, and its warp.
    pub access: u32,
    pub pc: Pc,
    pub warp: u8,
    pub sm: u16,
    pub gpc: u8,
    pub kernel: KernelSlot,
    pub purpose: Purpose,
    pub sectors: Sectors,
    /// Sector-sized pieces of data that the request carries. Lanes of an atomic that share a word each take their own.
    pub flits: u8,
    pub eviction: Eviction,
    /// What a miss in L2 fetches at least, in sectors, if the instruction says (`LTC64B` to `LTC256B`); otherwise 0.
    pub prefetch_sectors: u8,
    /// Whether TMA has sent it. `access` is then a slot of that unit.
    pub is_bulk: bool,
}

impl Ticket {
    /// The `access` of a request whose answer nobody waits for.
    pub const NO_ACCESS: u32 = u32::MAX;

    pub fn requester(&self) -> Requester {
        let origin = Origin { pc: self.pc.address(), sm: self.sm.into(), warp: self.warp.into() };
        Requester { kind: self.purpose.kind(), origin: (self.pc != Pc::NONE).then_some(origin) }
    }

    /// That of a request of SM 0 which carries no data and has no hints.
    #[inline]
    pub fn new(line: Line, sectors: Sectors, purpose: Purpose, kernel: KernelSlot) -> Self {
        let (eviction, prefetch_sectors, is_bulk) = (Eviction::Normal, 0, false);
        let (access, pc, warp) = (Self::NO_ACCESS, Pc::NONE, 0);
        Self {
            line,
            access,
            pc,
            warp,
            sm: 0,
            gpc: 0,
            kernel,
            purpose,
            sectors,
            flits: 0,
            eviction,
            prefetch_sectors,
            is_bulk,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub ticket: Ticket,
    pub written: Bytes,
    /// Filled in when it leaves its SM.
    pub spot: Spot,
}

impl Request {
    #[inline]
    pub fn new(ticket: Ticket, written: Bytes) -> Self {
        Self { ticket, written, spot: Spot::default() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Response {
    pub ticket: Ticket,
    pub level: Level,
}

/// An answer that L2 owes to an SM.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub ticket: Ticket,
    /// Whether it comes from the other partition.
    pub far: bool,
    /// When the slice is through with the operations of an atomic, which can be after a miss has been filled.
    pub not_before: Cycle,
}

#[cfg(test)]
impl Request {
    /// A request of SM 0 for some sectors of a line. A write fills them.
    pub fn example(purpose: Purpose, line: Line, sectors: Sectors) -> Self {
        let flits =
            if matches!(purpose, Purpose::Fill | Purpose::Fetch | Purpose::Read) { 0 } else { sectors.count() as u8 };
        let ticket = Ticket { flits, ..Ticket::new(line, sectors, purpose, KernelSlot(0)) };
        Self::new(ticket, Bytes::all_of(sectors))
    }
}
