//! A cycle-level timing model of NVIDIA GPUs, driven by warp traces.
//!
//! Give a [`Simulator`] a [`Gpu`] and the commands of a trace, and it gives a [`KernelResult`] for each launch. The
//! crate opens no file, prints nothing and has no global state. `docs/model.md` describes what is modelled, and
//! [`policy`] has the decisions that you can replace with your own.
//!
//! ```
//! use warpline_parser::Trace;
//! use warpline_sim_core::{Counter, Gpu, Simulator};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../trace-samples/traces/transpose.wtrace");
//! // An H100 with half of its SMs.
//! let gpu = Gpu::preset("h100")?.with([("sm.count", "66")])?;
//! let mut kernels = Vec::new();
//! Simulator::new(gpu).cold(true).run(Trace::open(path)?, &mut kernels)?;
//! for kernel in &kernels {
//!     let sectors = kernel.counters[Counter::DramReadSectors];
//!     println!("{}: {} cycles, {sectors} sectors from DRAM", kernel.code.name, kernel.cycles);
//!     assert!(sectors > 0 && kernel.caveats.is_empty());
//! }
//! # assert!(!kernels.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Inside
//!
//! Each module imports only those below it.
//!
//! | Module | Holds |
//! |---|---|
//! | `chip` | Streams, copy engines, child launches, the block scheduler, and the loop that advances everything a window at a time |
//! | `sm` | One SM: its warps, the issue stage, fetch, barriers, and the load-store unit with L1 and shared memory |
//! | `memory` | L2 slices, DRAM channels, the host link, and the messages that reach them |
//! | `program` | A kernel's code, decoded for one GPU |
//! | `results` | What is counted for each kernel, histograms and caveats |
//! | `cache` | The tags and misses that L1 and L2 are built from |
//! | `gpu` | Descriptions: parameters, presets, mechanisms and occupancy |
//! | `policy` | The decisions that a mechanism can replace, and the built-in policies |
//! | `base` | Time, ports, lines, counters, and containers for things in flight |

mod base;
mod cache;
mod chip;
mod error;
mod gpu;
mod memory;
pub mod policy;
mod program;
mod results;
mod simulator;
mod sm;

pub use base::closest;
pub use error::Error;
pub use gpu::{BlockNeeds, DeviceProperties, Gpu, GpuError, Mechanism, Mechanisms, Occupancy, Peaks, Resource};
pub use program::{named_barriers, polling_instructions};
pub use results::{
    BlockSpan, Counter, Counters, Counts, End, Histogram, HotAtomics, InstructionResult, Interval, KernelResult, Level,
    MemoryResult, Observer, Outcome, Progress, Stall, Stalls, TransferKind, TransferResult,
};
pub use simulator::Simulator;
