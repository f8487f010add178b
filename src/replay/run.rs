//! One trace on one simulator, for every command that replays. This is where a run's totals and caveats are gathered.

use std::ops::ControlFlow;

use anyhow::Result;
use warpline_parser::{Kernel, Trace, Warnings};
use warpline_sim_core::{
    BlockNeeds, Counter, End, Gpu, KernelResult, Observer, Progress, Simulator, TransferResult, named_barriers,
};

use super::Sample;
use crate::report::analysis::{Analysis, Machine};
use crate::report::{Ending, Totals};

/// Hears from a replay while it runs.
pub(crate) trait Listener {
    /// Takes the next kernel, in launch order. An error ends the replay.
    fn kernel(&mut self, kernel: Analysis) -> Result<()>;

    /// Takes a warning of the trace's reader or of the model.
    fn warning(&mut self, _message: &str) {}

    /// Whether the totals should keep each copy and memset, for a timeline.
    fn wants_transfers(&self) -> bool {
        false
    }

    /// Called every few milliseconds. Breaking ends the replay as interrupted.
    fn progress(&mut self, _progress: Progress, _finished_kernels: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// For a replay with warm caches: has the launches that it leaves out warm the L2 of `gpu`, or give it a caveat.
pub(crate) fn keep_l2_warm(trace: &mut Trace, gpu: &Gpu) {
    let (l2_bytes, gpu) = (u64::from(gpu.device_properties().l2_kib) << 10, gpu.clone());
    trace.keep_l2_warm(l2_bytes, move |Kernel { launch, code, .. }| {
        gpu.resident_blocks(BlockNeeds::of(launch, named_barriers(code)))
    });
}

/// Replays `trace`, or a `sample` of it, and stops early after the kernel that reaches `max_thread_instructions`.
pub(crate) fn replay(
    simulator: &Simulator,
    machine: &Machine,
    mut trace: Trace,
    sample: Option<Sample>,
    max_thread_instructions: Option<u64>,
    listener: &mut dyn Listener,
) -> Result<Totals> {
    let mut relay = Relay {
        listener,
        machine,
        warnings: trace.warnings(),
        totals: Totals::default(),
        max_thread_instructions: max_thread_instructions.unwrap_or(u64::MAX),
        has_left_out_kernels: false,
        has_partial_kernels: false,
        failure: None,
    };
    relay.pass_on_warnings();
    let outcome = match sample {
        Some(sample) => sample.replay(simulator, &mut trace, &mut relay),
        None => simulator.run(&mut trace, &mut relay).map(|outcome| (outcome, None)),
    };
    relay.pass_on_warnings();
    let (outcome, estimate) = relay.failure.take().map_or(outcome.map_err(Into::into), Err)?;

    let ending = match outcome.end {
        End::Interrupted if !relay.has_enough() => Ending::Interrupted,
        End::Finished if relay.has_left_out_kernels => Ending::Limit,
        End::Finished if relay.has_partial_kernels || !trace.is_complete() => Ending::IncompleteTrace,
        End::Finished => Ending::Finished,
        _ => Ending::Limit,
    };
    if ending == Ending::Finished && relay.totals.kernels == 0 && relay.totals.warnings.is_empty() {
        relay.warning("no kernel was replayed");
    }
    // After its limit on instructions the simulator runs on for a while, which must not count.
    if !relay.has_enough() {
        relay.totals.cycles = relay.totals.cycles.max(outcome.cycles);
        relay.totals.elapsed_cycles = relay.totals.elapsed_cycles.max(outcome.elapsed_cycles);
    }
    let mut totals = relay.totals;
    (totals.ending, totals.max_total_param_size) = (ending, outcome.max_total_param_size);
    if let Some(estimate) = estimate {
        totals.cycle_bounds = Some(estimate.bounds);
        estimate.caveat().into_iter().for_each(|caveat| totals.add_caveat(caveat));
    }
    // Kernels that overlap can together draw more than any one of them.
    if let Some((model, energy)) = machine.energy_model.as_ref().zip(totals.energy(machine)) {
        model.limit_caveat(&energy).into_iter().for_each(|caveat| totals.add_new_caveat(caveat));
    }
    relay.warnings.about_the_run().into_iter().for_each(|caveat| totals.add_caveat(caveat));
    Ok(totals)
}

struct Relay<'a> {
    listener: &'a mut dyn Listener,
    machine: &'a Machine,
    warnings: Warnings,
    totals: Totals,
    max_thread_instructions: u64,
    has_left_out_kernels: bool,
    has_partial_kernels: bool,
    /// Why the listener could not take a kernel.
    failure: Option<anyhow::Error>,
}

impl Relay<'_> {
    fn pass_on_warnings(&mut self) {
        self.warnings.take().iter().for_each(|warning| self.warning(warning));
    }

    fn has_enough(&self) -> bool {
        self.totals.amounts.counters[Counter::ThreadInstructions] >= self.max_thread_instructions
    }
}

impl Observer for Relay<'_> {
    fn kernel(&mut self, mut result: KernelResult) {
        // The simulator hears of the limit only now and then, so which kernels count is decided here.
        if self.has_enough() {
            self.has_left_out_kernels = true;
        } else if self.failure.is_none() {
            let kernel = Analysis::new(&mut result, self.machine);
            self.totals.add(&kernel);
            self.has_partial_kernels |= kernel.result.partial;
            self.failure = self.listener.kernel(kernel).err();
        }
    }

    fn transfer(&mut self, result: TransferResult) {
        if !self.has_enough() {
            self.totals.add_transfer(&result);
            self.totals.transfer_spans.extend(self.listener.wants_transfers().then_some(result));
        }
    }

    fn warning(&mut self, message: &str) {
        self.totals.warnings.push(message.to_owned());
        self.listener.warning(message);
    }

    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.pass_on_warnings();
        self.listener.progress(progress, self.totals.kernels)?;
        if self.failure.is_some() || self.has_enough() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
