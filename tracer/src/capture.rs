//! One capture, from the start of the program to the finished file.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;

use crate::cpu;
use crate::error::Result;
use crate::gpu::GpuBackEnd;
use crate::notice::Notice;
use crate::program::SignalSource;
use crate::recorder::{Outcome, Recorder};
use crate::selection::Selection;

/// What runs the program's kernels.
#[derive(Clone, Debug)]
pub enum BackEnd {
    /// The SASS interpreter.
    Cpu {
        /// The device that the program sees. By default it follows the program's architecture.
        gpu: Option<String>,
    },
    /// A real GPU, through NVBit.
    Gpu(GpuBackEnd),
}

/// How to record a program.
#[derive(Clone, Debug)]
pub struct Capture {
    back_end: BackEnd,
    /// The `.wtrace` to write. Without one, launches are only announced.
    pub output: Option<PathBuf>,
    /// The launches to record.
    pub selection: Selection,
    /// Whether the CPU back end should spare itself the replay that gives `cudaEventElapsedTime` its answers.
    pub untimed: bool,
    /// Whether the CPU back end lets a store that narrowly misses its allocation go on, with a warning.
    pub allows_stray_stores: bool,
    /// The host threads of the CPU back end. By default it takes the idle cores. The trace is the same with any number.
    pub threads: Option<NonZeroUsize>,
}

impl Capture {
    /// A capture that selects every launch and has no output yet.
    pub fn new(back_end: BackEnd) -> Self {
        Self {
            back_end,
            output: None,
            selection: Selection::default(),
            untimed: false,
            allows_stray_stores: false,
            threads: None,
        }
    }

    /// Runs `program` until it ends or a signal comes, and calls `notify` with each launch and warning on the way.
    ///
    /// If the capture itself fails, the program is stopped. However the run ends, the trace keeps the kernels that had
    /// finished, and an older file is replaced only once there is such a kernel.
    pub fn run(
        &self,
        program: &mut Command,
        signal_source: SignalSource<'_>,
        mut notify: impl FnMut(Notice<'_>),
    ) -> Result<Outcome> {
        let mut recorder = Recorder::new(self.output.as_deref(), &self.selection, &mut notify);
        let ending = match &self.back_end {
            BackEnd::Cpu { gpu } => {
                // The model needs the whole run for an estimate, so a sample cannot time the program's events.
                let untimed = self.untimed || self.selection.samples;
                let options =
                    cpu::Options { untimed, allows_stray_stores: self.allows_stray_stores, threads: self.threads };
                cpu::run(program, gpu.as_deref(), options, signal_source, &mut recorder)
            }
            BackEnd::Gpu(back_end) => back_end.run(program, signal_source, &mut recorder),
        };
        match ending {
            Ok(status) => recorder.finish(status, signal_source()),
            Err(error) => Err(recorder.fail(error)),
        }
    }
}
