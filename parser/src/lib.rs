//! Warp traces of CUDA programs: their types, the table of SASS opcodes and every file format.
//!
//! A trace is a sequence of [`Command`]s. A launch carries a [`Kernel`]. Its [`Code`] holds what is static, and its
//! [`Blocks`] hold what each warp did: the path through that code, the masks and the addresses. A warp is read one
//! [`Batch`] at a time, so a trace of any length is read in little memory.
//!
//! The default feature `formats` adds everything that touches a file. `Trace` reads a `.wtrace` or any of Accel-Sim's
//! traces, `Writer` and `AccelSimWriter` write them, and `sass` reads the machine code in a program.
//!
//! This counts the instructions of the first warp in one of the crate's test files:
//!
//! ```
//! use warpline_parser::{Batch, Command, Trace};
//!
//! let mut instructions = 0;
//! for command in Trace::open("tests/data/dialects/v5-imm.traceg")? {
//!     let Command::Launch(kernel) = command? else { continue };
//!     assert_eq!(kernel.launch.caveats().count(), 0);
//!
//!     let (mut block, mut batch) = (kernel.blocks.open(0)?, Batch::default());
//!     while block.warps[0].read_more(&mut batch)? {
//!         for step in batch.instructions(&kernel.code) {
//!             println!("{} ran in {} lanes", step.instruction, step.mask.count());
//!             instructions += 1;
//!         }
//!     }
//! }
//! assert_eq!(instructions, 7);
//! # Ok::<(), warpline_parser::Error>(())
//! ```
//!
//! `examples/sectors.rs` goes on to decode addresses. The manual's `docs/traces.md` lists the items that stay the same
//! from one release to the next.

mod address;
mod code;
mod command;
mod detail;
mod error;
mod opcode;
mod range;
pub mod vectors;
mod warp;

pub use address::{Addresses, Mask, WARP_SIZE};
pub use code::{Code, ConstantOperand, Control, Depbar, Instruction, Register, SourceLine};
pub use command::{
    AccessProperty, AccessWindow, Command, CopyKind, Dim3, EventId, Kernel, Launch, Parent, StreamId, Touched,
};
pub use detail::{Detail, Transfers};
pub use error::{Error, Position, Result};
pub use opcode::{Class, Opcode, Space};
pub use range::NvtxRange;
pub use warp::{Batch, Block, Blocks, Run, WarpInstruction, WarpReader};

#[cfg(feature = "formats")]
mod attach;
#[cfg(feature = "formats")]
mod common;
#[cfg(feature = "formats")]
pub mod files;
#[cfg(feature = "formats")]
mod footprint;
#[cfg(feature = "formats")]
mod look_back;
#[cfg(feature = "formats")]
mod records;
#[cfg(feature = "formats")]
pub mod sass;
#[cfg(feature = "formats")]
mod text;
#[cfg(feature = "formats")]
mod trace;
#[cfg(feature = "formats")]
mod warnings;
#[cfg(feature = "formats")]
mod wtrace;

#[cfg(feature = "formats")]
pub use {
    common::run_info::RunInfo,
    footprint::{Footprint, LaunchScan, estimate_touched, estimate_touched_between, scan_touched},
    records::encoding::{Recorded, Records, RecordsMark},
    text::AccelSimWriter,
    trace::Trace,
    warnings::Warnings,
    wtrace::{Bookmark, KernelWriter, Writer, Written},
};
