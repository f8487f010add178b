//! What the block scheduler knows of the SMs, and where a block fits.

use warpline_parser::Launch;

use crate::base::{BySlot, Cycle, KernelSlot};
use crate::chip::running::Running;
use crate::gpu::Parameters;
use crate::gpu::occupancy::Footprint;
use crate::policy::{Dispatch, SmLoad, Unplaced};
use crate::program::Loaded;
use crate::sm::Sm;

#[derive(Clone, Copy, Debug)]
pub(super) struct Resident {
    pub kernel: KernelSlot,
    pub start: Cycle,
    /// Whether it has let a programmatic launch start.
    pub has_triggered: bool,
}

/// What runs on one SM.
#[derive(Clone, Default)]
pub(super) struct Load {
    pub used: Footprint,
    /// Changes only while the SM is empty.
    pub carveout_bytes: u32,
    /// By block slot.
    pub blocks: Vec<Option<Resident>>,
    pub block_count: u32,
    /// Whether it is in the queue for a turn.
    pub offered: bool,
}

pub(super) struct Room<'a> {
    pub gpu: &'a Parameters,
    pub sms: Vec<Load>,
    pub gpcs: Vec<u8>,
}

impl Room<'_> {
    pub fn sms_of(&self, gpc: u8) -> impl Iterator<Item = usize> {
        (0..self.gpcs.len()).filter(move |&sm| self.gpcs[sm] == gpc)
    }

    /// Whether one more block of a kernel fits on `sm`, or one more cluster in its GPC.
    pub fn fits(&self, sm: usize, loaded: &Loaded, kernel: &Running) -> bool {
        match loaded.cluster_blocks {
            1 => self.has_room(sm, kernel, 1),
            blocks => !self.sms_for_cluster(self.gpcs[sm], kernel, blocks).is_empty(),
        }
    }

    /// Whether an SM has room for that many more blocks of a kernel.
    fn has_room(&self, sm: usize, kernel: &Running, blocks: u32) -> bool {
        let (Load { used, block_count, carveout_bytes, .. }, limits) = (&self.sms[sm], &self.gpu.sm);
        let carveout_bytes = if *block_count == 0 { kernel.occupancy.carveout_bytes } else { *carveout_bytes };
        block_count + blocks <= limits.max_blocks
            && kernel.sms[sm].blocks + blocks <= kernel.occupancy.blocks
            && used.warps + blocks * kernel.footprint.warps <= limits.max_warps
            && used.registers + blocks * kernel.footprint.registers <= limits.registers
            && used.shared_bytes + blocks * kernel.footprint.shared_bytes <= carveout_bytes
    }

    /// An SM of `gpc` for each block of a cluster, the emptiest first, or none if the cluster does not fit now.
    pub fn sms_for_cluster(&self, gpc: u8, kernel: &Running, blocks: u32) -> Vec<usize> {
        let places = |sm: usize| {
            let fitting = (1..=blocks).take_while(move |&more| self.has_room(sm, kernel, more));
            fitting.map(move |more| (more, self.sms[sm].block_count, sm))
        };
        let mut places: Vec<_> = self.sms_of(gpc).flat_map(places).collect();
        places.sort_unstable();
        places.get(..blocks as usize).unwrap_or_default().iter().map(|&(.., sm)| sm).collect()
    }
}

/// All that a block scheduler's policy can look at.
pub(super) struct View<'a> {
    pub room: &'a Room<'a>,
    /// The kernels that it may serve, with their priorities.
    pub queue: &'a [(i32, KernelSlot)],
    pub loaded: &'a BySlot<Loaded>,
    pub running: &'a BySlot<Running>,
    pub sms: &'a [Sm],
}

impl Dispatch for View<'_> {
    fn kernels(&self) -> usize {
        self.queue.len()
    }

    fn kernel(&self, kernel: usize) -> (&Launch, &Unplaced) {
        let (_, slot) = self.queue[kernel];
        (&self.loaded[slot].kernel.launch, &self.running[slot].unplaced)
    }

    fn fits(&self, kernel: usize, sm: usize) -> bool {
        let (_, slot) = self.queue[kernel];
        self.room.fits(sm, &self.loaded[slot], &self.running[slot])
    }

    fn blocks_on(&self, kernel: usize, sm: usize) -> u32 {
        self.running[self.queue[kernel].1].sms[sm].blocks
    }

    fn sms(&self) -> usize {
        self.sms.len()
    }

    fn load(&self, sm: usize) -> SmLoad<'_> {
        let Load { used, block_count, .. } = &self.room.sms[sm];
        SmLoad { gpc: self.room.gpcs[sm].into(), blocks: *block_count, warps: used.warps, stalls: &self.sms[sm].stalls }
    }
}
