//! What the units of an SM get from the chip, and what they give back.

use std::sync::Arc;

use super::cluster::Packet;
use super::memory::SharedBanks;
use super::sync::{Visit, Waiter};
use super::warp::{Hold, TraceFault};
use crate::base::{BySlot, Cycle, KernelSlot, Mail};
use crate::gpu::Parameters;
use crate::memory::{AddressMap, BankMarks, Request};
use crate::program::{ChildId, Loaded};
use crate::results::Tallies;

/// What all SMs read and none changes.
pub(crate) struct World<'a> {
    pub gpu: &'a Parameters,
    pub map: &'a AddressMap,
    pub kernels: &'a BySlot<Loaded>,
    /// Whether a launch from the host finds all caches empty.
    pub cold: bool,
}

/// Where an SM puts what it produces. It belongs to the host thread that runs the SM.
pub(crate) struct Output<'a> {
    pub requests: &'a mut Mail<Request>,
    pub tallies: &'a mut Tallies,
    /// Each with its cycle and its SM.
    pub events: &'a mut Vec<(Cycle, usize, Event)>,
    pub shared_banks: &'a mut SharedBanks,
    pub dram_banks: &'a mut BankMarks,
}

/// What an SM tells the chip.
pub(crate) enum Event {
    BlockEnded {
        slot: u8,
        index: u64,
    },
    ChildLaunched(ChildId),
    /// An access to a word of global memory that warps wait for.
    Visit(KernelSlot, Visit<Waiter>),
    /// That many threads of a warp call the driver.
    DriverCall(Waiter, u32),
    /// A packet for that SM. The event's cycle is that of its arrival.
    Packet(u16, Packet),
    /// A block lets a programmatic launch start, and a warp of such a launch waits for the kernel before.
    LaunchDependents {
        slot: u8,
    },
    AwaitPrimary(Hold),
    Deadlock(Vec<String>),
    BadTrace(KernelSlot, TraceFault),
}

/// A block that the block scheduler has given a place on an SM.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub kernel: KernelSlot,
    /// Its position among the kernel's recorded blocks.
    pub number: u64,
    /// Which of the SM's block slots it has.
    pub slot: u8,
    pub carveout_bytes: u32,
    /// Counts the clusters that have been placed. A block without a cluster counts as one.
    pub serial: u64,
    pub cluster: Option<Cluster>,
}

/// The SM and the slot of each block of a cluster, by rank.
pub(crate) type Cluster = Arc<[(u16, u8)]>;

/// Tells a block from those that had its slot before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockId {
    pub slot: u8,
    pub serial: u64,
}
