//! Running kernels: a warp for a turn, and a grid until it ends or must wait.

mod ahead;
mod attempts;
mod block;
mod cluster;
mod constant_banks;
mod device_runtime;
mod execution;
mod flow;
mod grid;
mod interpreter;
mod module;
mod pace;
mod phases;
mod printf;
mod program;
mod queue;
mod setup;
mod sink;
mod team;
mod turn;
mod waits;
mod warp;
mod watchdog;
mod words;

use std::num::NonZeroUsize;
use std::rc::Rc;

use device_runtime::DeviceRuntime;
pub(super) use device_runtime::{Child, DeviceStream};
pub(super) use execution::{Execution, Progress};
pub(super) use grid::{Grid, MAX_BLOCK, MAX_GRID};
pub(super) use module::{Kernel, Module};
pub(super) use program::Program;
use rustc_hash::FxHashMap;
pub(super) use sink::{SampleSink, Sink};
use warpline_sim_core::{DeviceProperties, Gpu};

use super::machine::{Memory, OutOfMemory, Textures};

/// All that kernels can see or change. Each context has one.
pub(super) struct Device {
    pub(super) gpu: Gpu,
    pub(super) properties: DeviceProperties,
    pub(super) memory: Memory,
    pub(super) modules: Vec<Rc<Module>>,
    pub(super) runtime: DeviceRuntime,
    pub(super) textures: Textures,
    /// The extent and the flags that each array was made with.
    pub(super) array_shapes: FxHashMap<u64, ([u64; 3], u32)>,
    /// The arrays that are the levels of each mipmapped array. Its handle is that of the first.
    pub(super) mipmaps: FxHashMap<u64, Vec<u64>>,
    /// Whether a store that narrowly misses its allocation only gives a warning, as a load does.
    pub(super) allows_stray_stores: bool,
    /// How many host threads may run blocks. By default, that depends on how many cores are idle.
    pub(super) threads: Option<NonZeroUsize>,
    /// An estimate of the cycles that the launches so far have taken. The next one starts its clock there.
    pub(super) clock: u64,
}

impl Device {
    pub(super) fn new(gpu: Gpu) -> Result<Self, OutOfMemory> {
        let properties = gpu.device_properties();
        let mut memory = Memory::new(properties.memory_bytes)?;
        let runtime = DeviceRuntime::new(&mut memory)?;
        Ok(Self {
            gpu,
            properties,
            memory,
            modules: Vec::new(),
            runtime,
            textures: Textures::default(),
            array_shapes: FxHashMap::default(),
            mipmaps: FxHashMap::default(),
            allows_stray_stores: false,
            threads: None,
            clock: 0,
        })
    }

    /// How many blocks of a grid the GPU holds at once.
    pub(super) fn resident_blocks(&self, grid: &Grid) -> u64 {
        let (per_sm, ranks) = (self.gpu.blocks_per_sm(grid.block_needs()), grid.launch.blocks_per_cluster());
        u64::from(self.resident_clusters(per_sm, ranks as u32)) * ranks
    }

    /// How many clusters of `ranks` blocks it holds, if an SM holds `per_sm` blocks. A cluster stays in one GPC.
    pub(super) fn resident_clusters(&self, per_sm: u32, ranks: u32) -> u32 {
        self.properties.gpc_sizes.iter().map(|sms| sms * per_sm / ranks).sum()
    }
}
