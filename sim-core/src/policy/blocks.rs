//! Block schedulers.

use std::collections::BTreeSet;

use warpline_parser::Launch;

use super::{Named, Stalls, maker};

/// Chooses which block starts next, and on which SM.
pub trait BlockPolicy: Send {
    /// Is asked about each SM in turn when a kernel is launched, and about one SM when a block has ended there. After a
    /// block has been placed, that SM gets another turn.
    fn place(&mut self, offer: &Offer<'_>) -> BlockChoice;

    /// Whether it wants to see all launched kernels. Otherwise it sees only the first, until that has no blocks left.
    fn mixes_kernels(&self) -> bool {
        false
    }

    /// Whether it never reads [`SmLoad::stalls`]. They are then left at zero, which makes a replay faster.
    fn ignores_stalls(&self) -> bool {
        false
    }
}

/// What a block scheduler decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlockChoice {
    /// Starts a waiting block on any SM that it fits. [`WaitingKernel::place`] gives this.
    Place {
        /// The kernel's position in [`Offer::kernels`].
        kernel: usize,
        /// The block's number.
        block: u64,
        /// The SM. For a cluster, it stands for its GPC.
        sm: usize,
    },
    /// Nothing for now. The SM gets another turn after `launch.block_latency_cycles`, or when one of its blocks ends.
    Wait,
    /// Nothing until one of the SM's blocks ends, or it is another kernel's turn.
    Pass,
}

/// What a block scheduler can see of the dispatcher. A kernel is named by its position in the queue.
pub(crate) trait Dispatch {
    fn kernels(&self) -> usize;
    fn kernel(&self, kernel: usize) -> (&Launch, &Unplaced);
    fn fits(&self, kernel: usize, sm: usize) -> bool;
    fn blocks_on(&self, kernel: usize, sm: usize) -> u32;
    fn sms(&self) -> usize;
    fn load(&self, sm: usize) -> SmLoad<'_>;
}

/// The turn of one SM, with the state of the whole GPU.
pub struct Offer<'a> {
    /// The SM whose turn it is. It may be full.
    pub sm: usize,
    /// The present cycle.
    pub cycle: u64,
    pub(crate) dispatch: &'a dyn Dispatch,
}

impl<'a> Offer<'a> {
    /// The kernel that the hardware would serve: the oldest of the most urgent.
    pub fn kernel(&self) -> WaitingKernel<'a> {
        self.waiting_kernel(0)
    }

    /// That kernel, and then the others that have blocks left, if the scheduler [mixes them](BlockPolicy::mixes_kernels).
    pub fn kernels(&self) -> impl Iterator<Item = WaitingKernel<'a>> {
        (0..self.dispatch.kernels()).map(|position| self.waiting_kernel(position))
    }

    fn waiting_kernel(&self, position: usize) -> WaitingKernel<'a> {
        let (launch, unplaced) = self.dispatch.kernel(position);
        WaitingKernel { launch, position, unplaced, dispatch: self.dispatch }
    }

    /// How many SMs there are.
    pub fn sms(&self) -> usize {
        self.dispatch.sms()
    }

    /// What runs on an SM, whose number is below [`Offer::sms`].
    pub fn load(&self, sm: usize) -> SmLoad<'a> {
        self.dispatch.load(sm)
    }
}

/// What runs on an SM.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SmLoad<'a> {
    /// Its GPC.
    pub gpc: usize,
    /// The blocks that it has been given, and that have not ended.
    pub blocks: u32,
    /// Their warps.
    pub warps: u32,
    /// Its warp cycles by reason, since the replay began. Those of `Stall::Selected` are its instructions.
    pub stalls: &'a Stalls,
}

/// A kernel that has blocks left.
///
/// Blocks are numbered from 0 in the order of their linear indices, which their numbers equal unless the trace lacks
/// some. In a launch with clusters, each number stands for a whole cluster.
#[derive(Clone, Copy)]
pub struct WaitingKernel<'a> {
    /// Its launch.
    pub launch: &'a Launch,
    position: usize,
    unplaced: &'a Unplaced,
    dispatch: &'a dyn Dispatch,
}

impl WaitingKernel<'_> {
    /// How many blocks it has, placed or not.
    pub fn blocks(&self) -> u64 {
        self.unplaced.count
    }

    /// The lowest number of a block that waits.
    pub fn first_waiting(&self) -> u64 {
        self.unplaced.first
    }

    /// Whether there is such a block, and it has not been placed.
    pub fn is_waiting(&self, block: u64) -> bool {
        self.unplaced.contains(block)
    }

    /// Whether one more of its blocks fits on `sm` now.
    pub fn fits(&self, sm: usize) -> bool {
        sm < self.dispatch.sms() && self.dispatch.fits(self.position, sm)
    }

    /// How many of its blocks `sm` has now.
    pub fn blocks_on(&self, sm: usize) -> u32 {
        self.dispatch.blocks_on(self.position, sm)
    }

    /// The choice that starts `block` on `sm`.
    pub fn place(&self, block: u64, sm: usize) -> BlockChoice {
        BlockChoice::Place { kernel: self.position, block, sm }
    }
}

/// The blocks of a kernel that have no place yet.
#[derive(Debug)]
pub(crate) struct Unplaced {
    count: u64,
    first: u64,
    /// Those after `first` that were placed out of turn.
    taken: BTreeSet<u64>,
}

impl Unplaced {
    pub fn new(count: u64) -> Self {
        Self { count, first: 0, taken: BTreeSet::new() }
    }

    pub fn contains(&self, block: u64) -> bool {
        (self.first..self.count).contains(&block) && !self.taken.contains(&block)
    }

    pub fn remove(&mut self, block: u64) {
        if block != self.first {
            self.taken.insert(block);
            return;
        }
        self.first += 1;
        while self.taken.remove(&self.first) {
            self.first += 1;
        }
    }
}

pub(super) fn built_in() -> [Named<dyn BlockPolicy>; 1] {
    [("in-order", maker::<dyn BlockPolicy>(|_| Box::new(InOrder)))]
}

/// Gives the next block to each SM that has room.
struct InOrder;

impl BlockPolicy for InOrder {
    fn place(&mut self, offer: &Offer<'_>) -> BlockChoice {
        let kernel = offer.kernel();
        if kernel.fits(offer.sm) { kernel.place(kernel.first_waiting(), offer.sm) } else { BlockChoice::Pass }
    }

    fn ignores_stalls(&self) -> bool {
        true
    }
}
