//! Records what every warp of a CUDA program executes, as a `.wtrace`.
//!
//! A [`Capture`] starts the program with a thin library inside it, which talks to this process over a socket. All
//! the logic is on this side, in one of two back ends:
//!
//! - The CPU back end stands in for the CUDA runtime, and runs the program's machine code on an interpreter.
//! - The GPU back end lets the kernels run on a real GPU, and watches them through NVBit.
//!
//! Both feed one recorder, which numbers the launches, applies the [`Selection`] and writes the file.
//!
//! ```
//! use std::process::Command;
//! use warpline_tracer::{BackEnd, Capture, Notice};
//!
//! let mut capture = Capture::new(BackEnd::Cpu { gpu: Some("h100".into()) });
//! capture.selection.launches = Some("1-10".parse()?);
//! // With `capture.output = Some("run.wtrace".into())`, the launches would be recorded as well as announced.
//!
//! let mut warnings = Vec::new();
//! let outcome = capture.run(&mut Command::new("true"), &|| None, |notice| match notice {
//!     Notice::Launch { launch, name, .. } => println!("launch {} of {name}", launch.id),
//!     Notice::Warning(text) => warnings.push(text.to_owned()),
//!     _ => {}
//! })?;
//!
//! // `true` is no CUDA program.
//! assert!(outcome.status.success());
//! assert_eq!(warnings, ["the program launched no kernel"]);
//! # Ok::<(), warpline_tracer::Error>(())
//! ```

mod capture;
mod cpu;
mod error;
mod finding;
mod gpu;
pub mod names;
mod notice;
mod program;
mod ranges;
mod recorder;
mod roles;
pub mod sample;
mod schedule;
mod selection;
mod server;

pub use capture::{BackEnd, Capture};
pub use cpu::{diagnose as diagnose_cpu, diagnose_substitutes};
pub use error::Error;
pub use finding::Finding;
pub use gpu::{GpuBackEnd, diagnose as diagnose_gpu};
pub use notice::Notice;
pub use program::{SignalSource, run_program};
pub use recorder::Outcome;
pub use selection::{LaunchRanges, NamePattern, RangePattern, Selection};
