//! A kernel's code, decoded once into what the SMs need at each issue.

mod asynchronous;
mod caveats;
mod decode;
mod dependences;
mod hints;
mod loaded;
mod operands;
mod polling;
mod stalls;
mod work;

use warpline_parser::{Run, Space};

pub(crate) use self::asynchronous::{Amount, Arrive, Asynchronous, Bulk, GROUP_WARPS, Product};
pub use self::decode::named_barriers;
pub(crate) use self::dependences::{RegisterId, Slots};
pub(crate) use self::hints::{CachePolicy, Hints, L1Use};
pub(crate) use self::loaded::{ChildId, Loaded};
pub use self::polling::polling_instructions;
use self::work::Work;
use crate::gpu::limits::MAX_REGISTER_BANKS;
use crate::results::{Caveat, Stall};

pub(crate) struct Program {
    /// By index in the kernel's code.
    pub ops: Vec<Op>,
    pub work: Vec<Work>,
    /// The lists that [`Slots`] point into.
    pub registers: Vec<RegisterId>,
    /// How many registers the scoreboard tracks: none where the control bits suffice.
    pub tracked_registers: usize,
    pub code_lines: u32,
    /// Whether the trace leaves open which warps meet at which barrier.
    pub vague_barriers: bool,
    /// The named barriers that each block takes of its SM.
    pub barriers: u32,
    /// Whether it has any [`Kind::Asynchronous`].
    pub is_asynchronous: bool,
    /// Whether any of those credits bytes to an mbarrier.
    pub credits_bytes: bool,
    pub uses_tensor_memory: bool,
    /// The instructions that give a launch a caveat if it executes them, by index.
    caveats: Vec<(usize, Caveat)>,
}

impl Program {
    /// Whether `run` has any instructions, and all of them lie within the code.
    #[inline(always)]
    pub fn contains(&self, run: Run) -> bool {
        run.length > 0 && u64::from(run.first) + u64::from(run.length) <= self.ops.len() as u64
    }
}

/// What must have room for an instruction to issue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Gate {
    #[default]
    Open,
    /// Either FP32 pipe.
    Fp32,
    /// The FP32 pipe that also multiplies integers.
    Imad,
    Alu,
    Fp16,
    Fp64,
    Tensor,
    Uniform,
    Branch,
    Xu,
    Texture,
    /// The queue for shared memory, shuffles, special registers and indexed constants.
    Mio,
    /// The queue for global and local memory.
    Lg,
}

impl Gate {
    /// `Lg` must stay the last.
    pub const COUNT: usize = Self::Lg as usize + 1;

    /// The reason that a warp held at this gate is given.
    #[inline]
    pub fn throttle(self) -> Stall {
        // Unlike a `match`, a table takes no branch.
        const REASONS: [Stall; Gate::COUNT] = {
            let mut reasons = [Stall::MathPipeThrottle; Gate::COUNT];
            reasons[Gate::Branch as usize] = Stall::BranchResolving;
            reasons[Gate::Xu as usize] = Stall::MioThrottle;
            reasons[Gate::Texture as usize] = Stall::TexThrottle;
            reasons[Gate::Mio as usize] = Stall::MioThrottle;
            reasons[Gate::Lg as usize] = Stall::LgThrottle;
            reasons
        };
        REASONS[self as usize]
    }
}

/// What an instruction does, as far as timing goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Work that the stall counts cover in full.
    #[default]
    Plain,
    /// Work on a pipe, whose result is awaited for the given reason.
    Piped(Stall),
    SpecialRegister,
    ConstantLoad,
    Shuffle,
    Memory(Memory),
    /// `indirect` if its target is in a register.
    Branch {
        indirect: bool,
    },
    /// A call that may leave the kernel's module, as one to the driver does. It is timed as a direct branch.
    AbsoluteCall,
    /// `BSYNC` or `WARPSYNC`.
    Reconverge,
    Exit,
    Barrier(Barrier),
    /// `acknowledged` if it also waits until L2 has taken the warp's stores.
    Fence {
        acknowledged: bool,
    },
    InvalidateL1,
    /// `NANOSLEEP`. Its latency is the time that its code gives, or 0 if that is in a register.
    Sleep,
    /// Waits until at most this many groups are outstanding.
    GroupWait(u8),
    GroupCommit,
    Asynchronous(Asynchronous),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    pub action: Action,
    pub space: Space,
    pub lane_bytes: u8,
    /// For `LDSM` and `STSM`, the number of 8 x 8 matrices; otherwise 0.
    pub matrices: u8,
    pub result_registers: u8,
    pub hints: Hints,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Load,
    Store,
    Atomic,
    /// A compare-and-swap or an exchange.
    Swap,
    /// `ATOMS.POPC.INC`, which adds the number of lanes on a word to it in one step.
    Count,
    Reduction,
    /// From global to shared memory.
    Copy,
    Prefetch,
}

impl Action {
    #[inline]
    pub fn writes(self) -> bool {
        self == Self::Store || self.is_atomic()
    }

    /// Whether it reads, changes and writes a word in one step.
    #[inline]
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Atomic | Self::Swap | Self::Count | Self::Reduction)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub id: u8,
    /// Warps that take part; 0 for the whole block.
    pub warps: u8,
    pub waits: bool,
}

impl Barrier {
    /// Stands in where the trace does not say which of the hardware's 16 is meant.
    pub const UNKNOWN: u8 = 16;
}

/// A line of a constant bank, of `fetch.constant_line_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConstantLine {
    pub bank: u8,
    pub line: u16,
}

/// One decoded instruction.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Op {
    pub kind: Kind,
    pub gate: Gate,
    pub yields: bool,
    /// Whether it needs no unit but its pipe, and is followed by the next op in the code.
    pub is_simple: bool,
    pub has_waits: bool,
    /// Whether more than the stall count of the instruction before can hold it up: it has waits or a constant, or it
    /// starts a line of code.
    pub needs_checks: bool,
    /// Whether it joins the open group of `DEPBAR`, and whether it then closes it.
    pub joins_group: bool,
    pub closes_group: bool,
    pub address_operands: u8,
    /// The least distance to the warp's next issue.
    pub stall: u16,
    pub interval: u16,
    pub latency: u32,
    /// Its position in the kernel's code, in instructions.
    pub position: u32,
    /// Reads of each register bank: after another warp's instruction, and after its own predecessor.
    pub bank_reads: [[u8; MAX_REGISTER_BANKS]; 2],
    pub constant: Option<ConstantLine>,
    pub waits: Slots,
    /// What its result releases.
    pub writes: Slots,
    /// The counters that are released once its sources are read.
    pub reads: u32,
}

impl Op {
    /// The instructions in a line of code.
    pub const PER_LINE: u32 = 8;

    /// Whether it comes right after `before` in the code.
    #[inline]
    pub fn follows(&self, before: &Self) -> bool {
        self.position == before.position.wrapping_add(1)
    }
}

const _: () = assert!(size_of::<Op>() <= 64, "each issue reads an op, which should fit in a line of the host's cache");
