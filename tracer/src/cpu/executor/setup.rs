//! What all warps of a launch share: the part that never changes, which any thread may see, and the part that does.

use std::ops::Range;

use warpline_parser::Launch;

use super::block::Footprint;
use super::constant_banks::fill_banks;
use super::waits::Waits;
use super::{Device, Grid, Program};
use crate::cpu::machine::{Activity, Constants, Journal, Location, Mbarriers, Memory, Textures};

/// What is fixed when a launch starts.
pub(super) struct Setup<'a> {
    pub(super) launch: &'a Launch,
    pub(super) kernel_name: &'a str,
    pub(super) program: &'a Program,
    pub(super) constants: Constants,
    pub(super) footprint: Footprint,
    /// How many blocks the GPU holds at once.
    pub(super) max_resident: u64,
    /// How many warps share a scheduler.
    pub(super) sharers: u8,
    /// The blocks whose warps keep what they execute for the trace.
    pub(super) recorded_blocks: Vec<Range<u64>>,
    pub(super) sms: u32,
    pub(super) max_warps_per_sm: u32,
    pub(super) clock_mhz: u32,
}

impl<'a> Setup<'a> {
    pub(super) fn new(
        device: &mut Device,
        grid: &'a Grid,
        program: &'a Program,
        recorded_blocks: Vec<Range<u64>>,
    ) -> Self {
        let (launch, footprint) = (&grid.launch, Footprint::of(grid, device));
        let (ranks, room) = (launch.blocks_per_cluster(), Location::SCRATCH_BYTES / footprint.bytes().max(1));
        let max_resident = (device.resident_blocks(grid).min(room) / ranks).max(1) * ranks;
        // The warps of each scheduler, if all that can be resident are running.
        let blocks_per_sm = launch.grid.volume().min(max_resident).div_ceil(device.properties.sms.into());
        let sub_cores = device.gpu.number("sm.sub_cores").unwrap_or(1.0) as u64;
        Self {
            launch,
            kernel_name: &grid.kernel.name,
            program,
            constants: fill_banks(device, grid),
            footprint,
            max_resident,
            sharers: (blocks_per_sm * launch.warps_per_block()).div_ceil(sub_cores) as u8,
            recorded_blocks,
            sms: device.properties.sms,
            max_warps_per_sm: device.properties.max_warps_per_sm,
            clock_mhz: device.properties.clock_mhz,
        }
    }

    pub(super) fn on<'s>(&'s self, device: &'s Device) -> Surroundings<'s> {
        Surroundings { setup: self, memory: &device.memory, textures: &device.textures }
    }
}

/// A launch on its device.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) setup: &'a Setup<'a>,
    pub(super) memory: &'a Memory,
    pub(super) textures: &'a Textures,
}

/// What the warps that one host thread runs change together.
#[derive(Default)]
pub(super) struct LaunchState {
    pub(super) activity: Activity,
    pub(super) waits: Waits,
    pub(super) mbarriers: Mbarriers,
    /// There is one if they run ahead of their turn.
    pub(super) journal: Option<Journal>,
    /// All that they have executed, failed polls included.
    pub(super) instructions: u64,
    /// Those of the failed polls, which the trace leaves out.
    pub(super) dropped_instructions: u64,
}
