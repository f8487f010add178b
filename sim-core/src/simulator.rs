//! The entry point: a GPU with options, which replays commands.

use std::any::type_name;
use std::sync::Arc;

use warpline_parser::Command;

use crate::Error;
use crate::chip::{self, Options};
use crate::gpu::Gpu;
use crate::policy::{DramPolicy, IssuePolicy, Ledger, ReplacementPolicy, maker};
use crate::results::{Observer, Outcome};

/// A GPU and the options of a replay. Each [`Simulator::run`] starts afresh and shares nothing with another.
#[derive(Clone)]
pub struct Simulator(Options);

impl Simulator {
    /// A simulator of `gpu`, on one thread, with caches that stay warm between kernels.
    pub fn new(gpu: Gpu) -> Self {
        Self(Options {
            policies: gpu.policies(),
            gpu,
            threads: 1,
            cold: false,
            one_at_a_time: false,
            control_bits: true,
            record_blocks: false,
            max_cycles: None,
            max_started_blocks: u64::MAX,
            max_ended_blocks: u64::MAX,
        })
    }

    /// How many host threads to use. Results do not depend on it.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self(Options { threads: threads.max(1), ..self.0 })
    }

    /// Whether to run kernels one at a time and empty all caches before each, as Nsight Compute does by default.
    #[must_use]
    pub fn cold(self, cold: bool) -> Self {
        Self(Options { cold, ..self.0 })
    }

    /// Whether each launch, copy and memset waits for the one before it, whatever their streams, as under Nsight Compute.
    /// Unlike [`Simulator::cold`], this leaves the caches warm.
    #[must_use]
    pub fn one_at_a_time(self, one_at_a_time: bool) -> Self {
        Self(Options { one_at_a_time, ..self.0 })
    }

    /// Whether to obey the compiler's control bits where the trace has them. Otherwise a scoreboard decides.
    #[must_use]
    pub fn control_bits(self, control_bits: bool) -> Self {
        Self(Options { control_bits, ..self.0 })
    }

    /// Whether to fill [`crate::KernelResult::blocks`], which takes memory for every block.
    #[must_use]
    pub fn record_blocks(self, record_blocks: bool) -> Self {
        Self(Options { record_blocks, ..self.0 })
    }

    /// Whether [`Simulator::record_blocks`] was asked for.
    pub fn records_blocks(&self) -> bool {
        self.0.record_blocks
    }

    /// The cycle at which to stop, if the trace has not ended by then. It is counted as [`Outcome::cycles`] is.
    #[must_use]
    pub fn max_cycles(self, max_cycles: Option<u64>) -> Self {
        Self(Options { max_cycles, ..self.0 })
    }

    /// How many blocks may start. The replay ends when those have.
    #[must_use]
    pub fn max_started_blocks(self, blocks: Option<u64>) -> Self {
        Self(Options { max_started_blocks: blocks.unwrap_or(u64::MAX), ..self.0 })
    }

    /// Stops the replay, with others still under way, once this many blocks have ended.
    #[must_use]
    pub fn max_ended_blocks(self, blocks: Option<u64>) -> Self {
        Self(Options { max_ended_blocks: blocks.unwrap_or(u64::MAX), ..self.0 })
    }

    /// Gives each sub-core the scheduler that `make` returns, in place of `sm.scheduler`.
    #[must_use]
    pub fn issue_policy<P: IssuePolicy + 'static>(mut self, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        self.0.policies.issue = (type_name::<P>(), maker::<dyn IssuePolicy>(move |_| Box::new(make())));
        self
    }

    /// Gives each L1 the policy that `make` returns, in place of `l1.replacement`.
    #[must_use]
    pub fn l1_policy<P: ReplacementPolicy + 'static>(mut self, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        self.0.policies.l1 = (type_name::<P>(), maker::<dyn ReplacementPolicy>(move |_| Box::new(make())));
        self
    }

    /// Gives each L2 slice the policy that `make` returns, in place of `l2.replacement`.
    #[must_use]
    pub fn l2_policy<P: ReplacementPolicy + 'static>(mut self, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        self.0.policies.l2 = (type_name::<P>(), maker::<dyn ReplacementPolicy>(move |_| Box::new(make())));
        self
    }

    /// Gives each DRAM channel the scheduler that `make` returns, in place of `dram.scheduler`.
    #[must_use]
    pub fn dram_policy<P: DramPolicy + 'static>(mut self, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        self.0.policies.dram = (type_name::<P>(), maker::<dyn DramPolicy>(move |_| Box::new(make())));
        self
    }

    /// Replays `commands`, which are read as they are needed, and gives each kernel's result to `observer`.
    ///
    /// After a command that makes the host wait, the next is read only once that wait is over and `observer` has heard
    /// of the events that it waited for. So `commands` may come from a running program, which asks for those times.
    pub fn run(
        &self,
        commands: impl IntoIterator<Item = warpline_parser::Result<Command>>,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, Error> {
        let mut options = self.0.clone();
        options.policies.ledger = Arc::new(Ledger::new(options.gpu.mechanism_counters()));
        chip::run(&options, &mut commands.into_iter().fuse(), observer)
    }
}
