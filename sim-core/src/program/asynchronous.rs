//! Decodes the instructions of Hopper's asynchronous units: TMA, warp-group products, mbarriers and clusters.

use warpline_parser::{Instruction, Opcode, Register};

use super::{Gate, Kind};
use crate::gpu::parameters::{Parameters, Pipe};

/// The rows of a warp-group product, and the bytes of each operand along its inner dimension.
const PRODUCT_ROWS: u32 = 64;
const PRODUCT_DEPTH_BYTES: u32 = 32;
/// The warps of a warp group.
pub(crate) const GROUP_WARPS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asynchronous {
    Product(Product),
    /// `WARPGROUP.DEPBAR`: waits until at most this many groups of products are pending.
    ProductWait(u8),
    Bulk(Bulk),
    /// `UTMACMDFLUSH`: closes a group of bulk stores.
    BulkCommit,
    InitMbarrier,
    Arrive(Arrive),
    /// `ARRIVES.LDGSTSBAR`: arrives once the warp's earlier `LDGSTS` have ended.
    ArriveAfterCopies(Arrive),
    /// `SYNCS.PHASECHK`. A `try_wait` parks its warp, and a `test_wait` does not.
    CheckPhase {
        parks: bool,
    },
    /// `STAS` or `REDAS`, with the bytes of each lane.
    RemoteStore(u8),
    ClusterArrive,
    ClusterWait,
    /// `PREEXIT` and `ACQBULK`, the two sides of a programmatic launch.
    LaunchDependents,
    AwaitPrimary,
}

impl Asynchronous {
    pub fn credits_bytes(self) -> bool {
        match self {
            Self::Arrive(arrive) | Self::ArriveAfterCopies(arrive) => arrive.completes,
            _ => matches!(self, Self::Bulk(Bulk::Load | Bulk::ToCluster) | Self::RemoteStore(_)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Product {
    /// The wavefronts in which it reads its operands from shared memory.
    pub wavefronts: u16,
    pub a_in_registers: bool,
    pub closes_group: bool,
}

/// What TMA does with a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bulk {
    Load,
    Store,
    Reduction,
    Prefetch,
    /// From shared memory to that of another block.
    ToCluster,
}

/// What each lane does to its mbarrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrive {
    pub arrivals: Amount,
    pub bytes: Amount,
    /// Whether the bytes have landed. Otherwise they are announced.
    pub completes: bool,
    /// Whether later phases need that many arrivals fewer.
    pub drops: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amount {
    Zero,
    One,
    /// The value of the instruction's last operand.
    Operand,
}

pub(super) fn classify(instruction: &Instruction, opcode: &Opcode<'_>, gpu: &Parameters) -> (Kind, Gate, Pipe) {
    use Asynchronous::*;
    let pipe = |interval_cycles, latency_cycles| Pipe { interval_cycles, latency_cycles };
    let alone = |work| (Kind::Asynchronous(work), Gate::Open, pipe(0, 0));
    let queued = |work, latency_cycles| (Kind::Asynchronous(work), Gate::Mio, pipe(1, latency_cycles));
    let bulk = |action| queued(Bulk(action), gpu.tma.issue_latency_cycles);
    let mbarrier = |work| queued(work, gpu.mbarrier.latency_cycles);
    let spaces: Vec<&str> = opcode.modifiers().take(2).collect();
    match opcode.mnemonic {
        "HGMMA" | "QGMMA" | "IGMMA" | "BGMMA" => {
            let (product, interval_cycles) = product(instruction, opcode, gpu);
            (Kind::Asynchronous(Product(product)), Gate::Open, pipe(interval_cycles, gpu.products.latency_cycles))
        }
        "WARPGROUP" if opcode.has("DEPBAR") => {
            alone(ProductWait(instruction.immediates.first().map_or(0, |&groups| groups.clamp(0, 255) as u8)))
        }
        "UTMALDG" => bulk(self::Bulk::Load),
        "UTMASTG" => bulk(self::Bulk::Store),
        "UTMAPF" | "UBLKPF" => bulk(self::Bulk::Prefetch),
        "UBLKCP" | "UBLKRED" if spaces == ["S", "S"] => bulk(self::Bulk::ToCluster),
        // The answer of cluster launch control is 16 bytes for shared memory, which an mbarrier counts.
        "UGETNEXTWORKID" => bulk(self::Bulk::ToCluster),
        "UBLKCP" if spaces == ["S", "G"] => bulk(self::Bulk::Load),
        "UBLKCP" => bulk(self::Bulk::Store),
        "UTMAREDG" | "UBLKRED" => bulk(self::Bulk::Reduction),
        "UTMACMDFLUSH" => queued(BulkCommit, gpu.tma.issue_latency_cycles),
        "SYNCS" if opcode.has("EXCH") => mbarrier(InitMbarrier),
        "SYNCS" if opcode.has("ARRIVE") => mbarrier(Arrive(arrive(opcode))),
        "SYNCS" if opcode.has("PHASECHK") => mbarrier(CheckPhase { parks: opcode.has("TRYWAIT") }),
        "ARRIVES" => mbarrier(ArriveAfterCopies(arrive(opcode))),
        "STAS" | "REDAS" => mbarrier(RemoteStore(opcode.access_bytes() as u8)),
        "UCGABAR_ARV" => alone(ClusterArrive),
        "UCGABAR_WAIT" => alone(ClusterWait),
        "PREEXIT" => alone(LaunchDependents),
        "ACQBULK" => alone(AwaitPrimary),
        _ => (Kind::Plain, Gate::Open, pipe(0, 0)),
    }
}

/// A product, and the cycles for which it holds the tensor cores. Every type takes as long for its 32 bytes of depth,
/// and a sparse product does twice that depth in the same time.
fn product(instruction: &Instruction, opcode: &Opcode<'_>, gpu: &Parameters) -> (Product, u32) {
    let columns = opcode.modifiers().find_map(|shape| shape.strip_prefix("64x")?.split('x').next()?.parse().ok());
    let columns: u32 = columns.unwrap_or(8).clamp(8, 256);
    // The accumulators come after the descriptor, so a general register before it is A.
    let a_in_registers = instruction.sources.len() > 1 && matches!(instruction.sources[0], Register::General(_));
    let rows = if a_in_registers { 0 } else { PRODUCT_ROWS } + if opcode.has("SP") { 2 * columns } else { columns };
    let wavefronts = (rows * PRODUCT_DEPTH_BYTES).div_ceil(4 * gpu.shared.banks) as u16;
    let multiply_adds = PRODUCT_ROWS * columns * PRODUCT_DEPTH_BYTES / 2;
    let product = Product { wavefronts, a_in_registers, closes_group: instruction.closes_group };
    (product, multiply_adds.div_ceil(gpu.products.multiply_adds_per_cycle))
}

/// In a modifier such as `A1T0`, `A` is followed by the arrivals and `T` by the bytes. `R` and `X` mean the operand.
fn arrive(opcode: &Opcode<'_>) -> Arrive {
    use Amount::*;
    let amounts = opcode.modifiers().find_map(|modifier| match modifier {
        "A1T0" | "ARVCNT" => Some((One, Zero, false)),
        "ART0" => Some((Operand, Zero, false)),
        "A0TR" => Some((Zero, Operand, false)),
        "A0T1" => Some((Zero, One, false)),
        "A0TX" => Some((Zero, Operand, true)),
        "TRANSCNT" => Some((Zero, One, true)),
        _ => None,
    });
    let (arrivals, bytes, completes) = amounts.unwrap_or((One, Operand, false));
    Arrive { arrivals, bytes, completes, drops: opcode.has("OPTOUT") }
}
