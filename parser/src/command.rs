//! What the host asks of the GPU, in order: launches, copies, events and waits.

use std::fmt;
use std::sync::Arc;

use crate::{Blocks, Code, NvtxRange, WARP_SIZE};

/// A stream. 0 is the legacy default stream, which orders itself against every stream that is not non-blocking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

/// An event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u64);

/// The direction of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyKind {
    /// From the host to the device.
    HostToDevice,
    /// From the device to the host.
    DeviceToHost,
    /// Within device memory.
    DeviceToDevice,
}

/// One step of a traced run. A call that blocks the host is followed by the matching synchronisation.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
#[allow(clippy::large_enum_variant, reason = "commands are handed on one at a time")]
pub enum Command {
    /// A kernel launch. A child launched by the device comes after its parent.
    Launch(Kernel),
    /// A copy of `bytes` bytes. The host's side has address 0 if it is pageable memory, or if the trace does not say.
    /// Any other address there is pinned memory.
    Copy { kind: CopyKind, destination: u64, source: u64, bytes: u64, stream: StreamId },
    /// Device memory is filled with one value.
    Memset { destination: u64, bytes: u64, stream: StreamId },
    /// Device memory is allocated.
    Allocate { address: u64, bytes: u64 },
    /// The allocation at `address` is freed.
    Free { address: u64 },
    /// A stream is created. One that is never announced is blocking.
    CreateStream { stream: StreamId, non_blocking: bool },
    /// `event` completes when all earlier work of `stream` has.
    RecordEvent { event: EventId, stream: StreamId },
    /// Later work of `stream` waits for `event`.
    WaitEvent { event: EventId, stream: StreamId },
    /// The host waits for all earlier work.
    SynchronizeDevice,
    /// The host waits for all earlier work of a stream.
    SynchronizeStream(StreamId),
    /// The host waits for an event.
    SynchronizeEvent(EventId),
    /// Pinned host memory is allocated. Kernels reach it over the host link, until a [`Command::Free`] ends it.
    AllocateHost { address: u64, bytes: u64 },
    /// `bytes` of L2 are set aside for persisting accesses (`cudaLimitPersistingL2CacheSize`).
    SetPersistingL2 { bytes: u64 },
    /// All persisting lines of L2 become normal ones (`cudaCtxResetPersistingL2Cache`).
    ResetPersistingL2,
    /// Stands for launches that are left out, and takes no time. `touched` is the global memory that they used last,
    /// oldest first, or `None` if that cannot be known. A long list may come as several commands in a row.
    Skipped { stream: StreamId, touched: Option<Arc<[Touched]>> },
}

impl Command {
    /// The address that a copy gives for pinned memory whose own address differs from run to run, such as that of
    /// `cudaHostRegister`.
    pub const SOME_PINNED_ADDRESS: u64 = 1;

    /// The device memory that a copy or a memset goes through, its source first. Other commands give none.
    pub fn transferred(&self) -> Vec<Touched> {
        let range = |address, bytes, written| Touched { address, bytes, written };
        match *self {
            Self::Copy { kind, destination, source, bytes, .. } => {
                let read = (kind != CopyKind::HostToDevice).then_some(range(source, bytes, false));
                let written = (kind != CopyKind::DeviceToHost).then_some(range(destination, bytes, true));
                read.into_iter().chain(written).collect()
            }
            Self::Memset { destination, bytes, .. } => vec![range(destination, bytes, true)],
            _ => Vec::new(),
        }
    }
}

/// A range of global memory that a launch used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touched {
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it was written, and so is dirty in L2.
    pub written: bool,
}

/// A range of global memory whose accesses L2 treats specially (`cudaAccessPolicyWindow`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessWindow {
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// The share of it that has the property `hit`, in parts per million. The rest has `miss`.
    pub hit_ratio_ppm: u32,
    /// The property of that share.
    pub hit: AccessProperty,
    /// The property of the rest.
    pub miss: AccessProperty,
}

/// How long L2 keeps what an access brings (`cudaAccessProperty`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AccessProperty {
    /// As any other data. A line that was persisting stops being so.
    #[default]
    Normal,
    /// It is evicted first.
    Streaming,
    /// It stays in the part of L2 that is set aside.
    Persisting,
}

/// A launch, with its code and what its warps executed. Cloning is cheap.
#[derive(Clone)]
pub struct Kernel {
    /// How it was launched.
    pub launch: Launch,
    /// Its instructions. Launches of one function may share them.
    pub code: Arc<Code>,
    /// Its blocks.
    pub blocks: Arc<dyn Blocks>,
}

impl Kernel {
    /// Its warp instructions, with those of the blocks that a sampled capture has left out.
    pub fn unsampled_warp_instructions(&self) -> u64 {
        self.launch.sampled_from.unwrap_or(self.blocks.warp_instructions())
    }

    /// Whether the trace lacks some of its blocks, or some of what its warps executed.
    pub fn is_partial(&self) -> bool {
        self.blocks.count() < self.launch.grid.volume()
            || self.launch.caveats.iter().any(|caveat| caveat.kind == Launch::PARTIAL)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.code.name).field("launch", &self.launch).finish_non_exhaustive()
    }
}

/// The configuration of one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Its number in the run, counted from 1. Launches that were not recorded leave gaps.
    pub id: u64,
    /// The context, counted from 0.
    pub context: u32,
    /// The stream.
    pub stream: StreamId,
    /// Blocks in the grid.
    pub grid: Dim3,
    /// Threads in a block.
    pub block: Dim3,
    /// Blocks in a cluster.
    pub cluster: Option<Dim3>,
    /// Registers for each thread.
    pub registers: u32,
    /// Static and dynamic shared memory for each block, without the driver's reserve.
    pub shared_bytes: u32,
    /// The share of L1 that the program asked to have as shared memory.
    pub carveout_percent: Option<u8>,
    /// The size of the kernel's parameters; 0 where the trace does not say.
    pub parameter_bytes: u32,
    /// The generic address at which shared memory appears; 0 where the trace does not say.
    pub shared_base: u64,
    /// The generic address at which local memory appears; 0 where the trace does not say.
    pub local_base: u64,
    /// Who launched it, if the device did.
    pub parent: Option<Parent>,
    /// Whether it is a child in `cudaStreamTailLaunch`, which waits for its parent and the parent's other children.
    pub is_tail: bool,
    /// The priority of its stream, or its own. As in CUDA, 0 is the default and lower is more urgent.
    pub priority: i32,
    /// The access policy window of its stream, or its own.
    pub access_window: Option<AccessWindow>,
    /// Whether the capture recorded what its warps waited for.
    pub records_waits: bool,
    /// Whether it may start before the previous kernel of its stream has ended (programmatic dependent launch).
    pub is_programmatic: bool,
    /// Whether it is a kernel of Warpline's that stood in for one of a closed library, such as cuBLAS.
    pub is_substitute: bool,
    /// The NVTX ranges that were open, outermost first. A child has those of its parent.
    pub ranges: Vec<NvtxRange>,
    /// If the capture kept only a sample of its blocks: how many warp instructions all of them executed.
    pub sampled_from: Option<u64>,
    pub(crate) caveats: Vec<Caveat>,
}

/// A reason to doubt the figures of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Caveat {
    pub kind: String,
    pub message: String,
}

impl Launch {
    /// The kind of caveat which says that warps are missing or cut short. It makes [`Kernel::is_partial`] true.
    pub const PARTIAL: &str = "partial";
    /// The size of the windows of generic addresses that start at `shared_base` and at `local_base`. In a cluster, each
    /// block has such a window of shared memory, in the order of their ranks.
    pub const WINDOW_BYTES: u64 = 16 << 20;

    /// A launch in the default stream that needs no registers or shared memory.
    pub fn new(id: u64, grid: Dim3, block: Dim3) -> Self {
        Self { id, grid, block, ..Self::default() }
    }

    /// What the capture or the reader doubts about this launch, a sentence each. An ordinary launch has none.
    pub fn caveats(&self) -> impl Iterator<Item = &str> {
        self.caveats.iter().map(|caveat| caveat.message.as_str())
    }

    /// Adds a caveat, unless the launch has it already. It stays with the launch through every conversion.
    ///
    /// `kind` is a word for what is wrong. The reader of a trace warns only of the first caveat of each kind.
    pub fn add_caveat(&mut self, kind: impl Into<String>, message: impl Into<String>) {
        let caveat = Caveat { kind: kind.into(), message: message.into() };
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    /// Warps in each block.
    pub fn warps_per_block(&self) -> u64 {
        self.block.volume().div_ceil(WARP_SIZE as u64)
    }

    /// Blocks in each cluster; 1 if it is not launched in clusters.
    pub fn blocks_per_cluster(&self) -> u64 {
        self.cluster.map_or(1, Dim3::volume).max(1)
    }

    /// The shape of a cluster, and that of the grid counted in clusters.
    fn cluster_shapes(&self) -> (Dim3, Dim3) {
        let Dim3 { x, y, z } = self.cluster.filter(|shape| shape.volume() > 0).unwrap_or(Dim3::new(1, 1, 1));
        (Dim3::new(x, y, z), Dim3::new(self.grid.x.div_ceil(x), self.grid.y.div_ceil(y), self.grid.z.div_ceil(z)))
    }

    /// The linear index of the cluster that holds the block with linear index `block`, and the block's rank in it.
    pub fn place_in_cluster(&self, block: u64) -> (u64, u32) {
        let ((shape, clusters), Dim3 { x, y, z }) = (self.cluster_shapes(), self.grid.position_of(block));
        let cluster = clusters.index_of(Dim3::new(x / shape.x, y / shape.y, z / shape.z));
        let rank = shape.index_of(Dim3::new(x % shape.x, y % shape.y, z % shape.z));
        (cluster.unwrap_or(0), rank.unwrap_or(0) as u32)
    }

    /// The inverse of [`Launch::place_in_cluster`], unless that place lies outside the grid.
    pub fn block_of_cluster(&self, cluster: u64, rank: u32) -> Option<u64> {
        let (shape, clusters) = self.cluster_shapes();
        let (outer, inner) = (clusters.position_of(cluster), shape.position_of(rank.into()));
        let along = |outer: u32, size: u32, inner: u32| outer.saturating_mul(size).saturating_add(inner);
        let (x, y) = (along(outer.x, shape.x, inner.x), along(outer.y, shape.y, inner.y));
        self.grid.index_of(Dim3::new(x, y, along(outer.z, shape.z, inner.z)))
    }
}

/// The point in a parent kernel at which a child was launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    /// The parent's [`Launch::id`].
    pub launch: u64,
    /// The launching block's linear index, x fastest.
    pub block: u64,
    /// The launching warp, within its block.
    pub warp: u32,
    /// How many instructions that warp had executed, the launching call included.
    pub instructions: u64,
}

/// A shape or a position in three dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3 {
    /// The fastest-varying dimension.
    pub x: u32,
    /// The middle one.
    pub y: u32,
    /// The slowest.
    pub z: u32,
}

impl Dim3 {
    /// `(x, y, z)`.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// x times y times z, saturating.
    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(u64::from(self.z))
    }

    /// The linear index of `position` in this shape, unless it lies outside.
    pub fn index_of(self, position: Self) -> Option<u64> {
        let inside = position.x < self.x && position.y < self.y && position.z < self.z;
        let row = u64::from(position.z) * u64::from(self.y) + u64::from(position.y);
        row.checked_mul(self.x.into())?.checked_add(position.x.into()).filter(|_| inside)
    }

    /// The position with linear index `index` in this shape.
    pub fn position_of(self, index: u64) -> Self {
        let (x, y) = (u64::from(self.x.max(1)), u64::from(self.y.max(1)));
        Self::new((index % x) as u32, (index / x % y) as u32, (index / x / y) as u32)
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}
