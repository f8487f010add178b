//! The most that a trace may ask for. Each limit is above anything real, and is checked before memory is taken.
//!
//! `docs/traces.md` lists them for users.

use crate::NvtxRange;

/// A limit, with what to tell a user whose file is beyond it.
#[derive(Debug)]
pub struct Limit {
    pub most: usize,
    /// What is counted, to follow the number in a sentence.
    unit: &'static str,
    remedy: &'static str,
}

impl Limit {
    pub fn check(&self, count: impl TryInto<usize>) -> Result<(), String> {
        if count.try_into().is_ok_and(|count| count <= self.most) { Ok(()) } else { Err(self.refusal()) }
    }

    #[cold]
    pub fn refusal(&self) -> String {
        format!("this is beyond the limit of {} {}; {}", self.most, self.unit, self.remedy)
    }
}

const fn limit(most: usize, unit: &'static str, remedy: &'static str) -> Limit {
    Limit { most, unit, remedy }
}

const DAMAGED: &str = "no tracer writes that, so copy the file again or record the trace again";

/// The longest real lines list the transfers of a TMA instruction.
pub const LINE_BYTES: Limit =
    limit(4 << 20, "bytes (4 MiB) in a line", "check that this is a trace, and that it has kept its line ends");
pub const BLOCK_THREADS: Limit = limit(4096, "threads in a block", "GPUs allow 1024, so correct the block's shape");
pub const CODE_INSTRUCTIONS: Limit =
    limit(2 << 20, "distinct instructions in a kernel", "split the kernel, or unroll less of it, and trace it again");
pub const OPERANDS: Limit = limit(64, "destinations, sources or immediates in an instruction", DAMAGED);
pub const OPCODE_BYTES: Limit = limit(256, "bytes in an opcode", DAMAGED);
/// Their number, plus one, is stored in a byte.
pub const MOST_INLINED_CALLS: usize = 254;
pub const TRANSFERS: Limit = limit(crate::detail::MAX_TRANSFERS, "transfers in a TMA instruction", DAMAGED);
pub const DETAIL_BYTES: Limit = limit(4 << 20, "bytes (4 MiB) of values and transfers in an instruction", DAMAGED);
pub const LIST_ENTRIES: Limit = limit(16 << 20, "entries in a kernel list", "split it into several shorter lists");
pub const CONTROL_ROWS: Limit =
    limit(16 << 20, "rows in a table of control bits", "keep only the rows of the kernels that are in the list");
pub const SECTION_BYTES: Limit = limit(
    64 << 20,
    "bytes (64 MiB) in a section",
    "record fewer launches or a smaller kernel, or copy the file again if it is damaged",
);
pub const HOST_BYTES: Limit = limit(1 << 20, "bytes (1 MiB) of host commands in a section", DAMAGED);
const RANGES: Limit = limit(NvtxRange::MAX_DEPTH, "NVTX ranges around a launch", DAMAGED);
const RANGE_NAME_BYTES: Limit = limit(NvtxRange::MAX_NAME_BYTES, "bytes in the name of an NVTX range", DAMAGED);
/// Checked before the ranges are decoded, since each takes more memory than it takes bytes.
pub const ORIGIN_BYTES: Limit = limit(1 << 20, "bytes (1 MiB) of NVTX ranges in a launch", DAMAGED);
pub const CODE_SECTIONS: Limit = limit(16, "sections for the code of a function", DAMAGED);
pub const CHUNK_BYTES: Limit = limit(64 << 20, "bytes (64 MiB) in a chunk", "group the raw trace again, as .traceg");
/// The tracer's are at most 64 KiB.
pub const DICTIONARY_BYTES: Limit = limit(1 << 20, "bytes (1 MiB) in a dictionary", DAMAGED);
/// `xz -9` needs 65 MiB.
pub const XZ_MEMORY_BYTES: Limit =
    limit(1 << 30, "bytes (1 GiB) of memory for the xz decoder", "decompress the file with `xz -d` first");
pub const CUBIN_BYTES: Limit = limit(1 << 30, "bytes (1 GiB) in a cubin", "split the source file, and build it again");

/// Refuses a launch whose shape is empty, or whose shape or ranges are beyond the limits.
pub fn check_launch(launch: &crate::Launch) -> Result<(), String> {
    RANGES.check(launch.ranges.len())?;
    launch.ranges.iter().try_for_each(|range| RANGE_NAME_BYTES.check(range.name.len()))?;
    let (grid, block) = (launch.grid, launch.block);
    if grid.volume() == 0 || grid.volume() == u64::MAX || block.volume() == 0 {
        return Err(format!("a grid of {grid} with blocks of {block} is not possible"));
    }
    BLOCK_THREADS.check(block.volume()).map_err(|refusal| format!("a block is {block}: {refusal}"))
}
