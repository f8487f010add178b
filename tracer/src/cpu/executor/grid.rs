//! A launch of a kernel, and the limits on its shape that all GPUs share.

use std::rc::Rc;

use warpline_parser::{Dim3, Launch};
use warpline_sim_core::{BlockNeeds, DeviceProperties};

use super::Kernel;
use crate::cpu::machine::{LOCAL_BASE, SHARED_BASE};

pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// What a thread gets even if it needs fewer, as Nsight Compute reports.
const LEAST_REGISTERS: u32 = 16;

/// A kernel with its configuration and its parameters.
#[derive(Clone)]
pub(crate) struct Grid {
    pub(crate) kernel: Rc<Kernel>,
    pub(crate) launch: Launch,
    pub(crate) parameters: Vec<u8>,
    pub(crate) is_cooperative: bool,
}

impl Grid {
    pub(crate) fn new(
        kernel: Rc<Kernel>,
        grid: Dim3,
        block: Dim3,
        dynamic_shared_bytes: u32,
        parameters: Vec<u8>,
    ) -> Self {
        let mut launch = Launch::new(0, grid, block);
        launch.registers = kernel.info.registers.max(LEAST_REGISTERS);
        launch.shared_bytes = kernel.static_shared_bytes.saturating_add(dynamic_shared_bytes);
        launch.parameter_bytes = parameters.len() as u32;
        (launch.shared_base, launch.local_base) = (SHARED_BASE, LOCAL_BASE);
        Self { kernel, launch, parameters, is_cooperative: false }
    }

    pub(crate) fn block_needs(&self) -> BlockNeeds {
        BlockNeeds::of(&self.launch, self.kernel.info.barriers)
    }

    pub(crate) fn has_whole_clusters(&self) -> bool {
        let Launch { grid, cluster, .. } = self.launch;
        cluster.is_none_or(|Dim3 { x, y, z }| {
            grid.x.is_multiple_of(x) && grid.y.is_multiple_of(y) && grid.z.is_multiple_of(z)
        })
    }

    /// Whether the grid and the block have shapes that CUDA allows.
    pub(crate) fn has_valid_shape(&self, gpu: &DeviceProperties) -> bool {
        let Launch { grid, block, .. } = self.launch;
        let fits =
            |shape: Dim3, [x, y, z]: [u32; 3]| shape.volume() > 0 && shape.x <= x && shape.y <= y && shape.z <= z;
        fits(grid, MAX_GRID) && fits(block, MAX_BLOCK) && block.volume() <= gpu.max_threads_per_block.into()
    }
}
