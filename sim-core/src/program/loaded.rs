//! A launch as the SMs see it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_parser::Kernel;

use super::{Op, Program};
use crate::base::{Cycle, KernelSlot, Line, Pc};

pub(crate) struct Loaded {
    pub kernel: Kernel,
    pub program: Arc<Program>,
    pub slot: KernelSlot,
    /// Counts the launches in the order in which they started, from 1.
    pub serial: u64,
    /// Where its code lies.
    pub code: Line,
    /// Numbers the kernel functions in the order of their first launches.
    pub function: u32,
    /// By block and warp: after how many instructions which child is launched, latest first.
    pub children: FxHashMap<(u64, u32), Vec<(u64, ChildId)>>,
    /// How many of its blocks are placed together. It is 1 also if its clusters are incomplete, or fit in no GPC.
    pub cluster_blocks: u32,
    /// When the kernel before it in its stream ended. Only for a programmatic launch can that be unknown.
    pub primary_end: Option<Cycle>,
}

impl Loaded {
    #[inline]
    pub fn pc(&self, op: &Op) -> Pc {
        Pc::new(self.function, op.position)
    }
}

/// A launch from the device, by its position among the launches of the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ChildId(pub u64);

#[cfg(test)]
impl Loaded {
    /// A launch without blocks, whose code is that many `NOP`s.
    pub fn example(instructions: u32, gpu: &crate::gpu::Parameters) -> Self {
        use warpline_parser::{Block, Blocks, Code, Instruction, Launch, Result};

        struct NoBlocks;
        impl Blocks for NoBlocks {
            fn count(&self) -> u64 {
                0
            }

            fn warp_instructions(&self) -> u64 {
                0
            }

            fn open(&self, _: u64) -> Result<Block> {
                unreachable!("there are no blocks")
            }
        }
        let code = Code::new("example", 90, (0..instructions).map(|n| Instruction::new(16 * n, "NOP")).collect());
        let program = Arc::new(Program::decode(&code, gpu, true));
        let kernel = Kernel { launch: Launch::default(), code: Arc::new(code), blocks: Arc::new(NoBlocks) };
        let (slot, code, children) = (KernelSlot(0), Line::CODE, FxHashMap::default());
        Self {
            kernel,
            program,
            slot,
            serial: 1,
            code,
            function: 0,
            children,
            cluster_blocks: 1,
            primary_end: Some(Cycle(0)),
        }
    }
}
