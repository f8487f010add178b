//! What a replay tells about the whole run, while it goes on and when it has ended.

use std::ops::ControlFlow;

use warpline_parser::EventId;

use super::{KernelResult, TransferResult};

/// Hears from a replay while it runs.
pub trait Observer {
    /// A kernel has finished, or the replay has stopped inside it. Kernels come in launch order.
    fn kernel(&mut self, result: KernelResult);

    /// A kernel does something that the model does not time. Only the first kernel with each kind of caveat is told
    /// here; [`KernelResult::caveats`] has them all.
    fn warning(&mut self, _message: &str) {}

    /// A copy or a memset has ended.
    fn transfer(&mut self, _result: TransferResult) {}

    /// A [`warpline_parser::Command::RecordEvent`] has completed, `seconds` after the run began.
    fn event(&mut self, _event: EventId, _seconds: f64) {}

    /// Called every few milliseconds of work. Breaking ends the replay with the results so far.
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Collects the results and ignores the rest.
impl Observer for Vec<KernelResult> {
    fn kernel(&mut self, result: KernelResult) {
        self.push(result);
    }
}

/// How far a replay has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Simulated cycles.
    pub cycles: u64,
    /// Warp instructions issued.
    pub warp_instructions: u64,
    /// Warp instructions of all kernels that have been read so far.
    pub known_warp_instructions: u64,
}

/// How a replay ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub end: End,
    /// The cycle at which it did. The GPU's clock is taken to stop while only the host link is busy, for this and for
    /// every other cycle in the results that is not called elapsed.
    pub cycles: u64,
    /// The whole run, with the time in which only the host link was busy.
    pub elapsed_cycles: u64,
    /// The peak bytes of parameters of child kernels that were launched and had not finished.
    pub max_total_param_size: u64,
}

/// Why a replay ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The trace ran to its end.
    Finished,
    /// It reached [`crate::Simulator::max_cycles`].
    CycleLimit,
    /// It reached [`crate::Simulator::max_started_blocks`] or [`crate::Simulator::max_ended_blocks`].
    BlockLimit,
    /// The [`crate::Observer`] stopped it.
    Interrupted,
}
