//! The `trace` and `replay` commands.
//!
//! A `main` that calls [`replay_with`] is the whole `replay` command, with [`Mechanism`]s of your own, whose hooks are
//! in [`policy`]. To build anything else on Warpline, depend on `warpline-parser` for traces, `warpline-sim-core` for
//! the model or `warpline-tracer` for capture.
//!
//! Each module imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | Arguments and exit status. It is the only user of `clap` |
//! | `study` | Questions that take several replays: sweeps, correlations, suites and diffs |
//! | `jobs` | Many replays at once, on this machine or on Slurm, and the store of their results |
//! | `replay` | One replay, with Warpline's options or with Accel-Sim's |
//! | `report` | What a replay's counts mean, and each form in which they are shown |
//! | `io` | Output files, messages, signals, tables, numbers and plots |
//!
//! [`replay_from`] is the whole `replay` command, given its words:
//!
//! ```
//! use std::process::ExitCode;
//!
//! let status = warpline::replay_from(["replay", "trace-samples/traces/transpose.wtrace", "--kernels", "1"]);
//! assert_eq!(status, ExitCode::SUCCESS);
//! ```

mod cli;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod io;
mod jobs;
mod replay;
mod report;
mod study;

pub use cli::{replay_from, replay_from_with, replay_with, trace_from};
pub use warpline_sim_core::{Mechanism, policy};
