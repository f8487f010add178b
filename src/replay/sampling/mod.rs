//! `replay --sample`: times a part of a run, and estimates the rest. `docs/sampling.md` explains the method.
//!
//! The trace is read three times: to plan, to time the sample, and to hand out a result for every launch.

mod estimate;
mod plan;
mod statistics;
mod survey;
mod timing;
mod warmth;
mod waves;

use anyhow::{Result, ensure};
use warpline_parser::{Command, Kernel, Trace};
use warpline_sim_core::{
    Counter, End, Error, Gpu, KernelResult, Observer, Outcome, Simulator, TransferKind, TransferResult,
};

use self::estimate::{Estimate, bounds, estimate};
use self::plan::Stratum;
use self::survey::{Facts, survey};
use self::timing::Timed;
use self::warmth::L2;
use crate::io::number::{grouped, percent, ratio};

const FROM_ANOTHER_LAUNCH: &str = "its figures are estimates, from a similar launch that was timed";
const FROM_WAVES: &str = "its figures are estimates, from some of its waves";
const NO_SAMPLE: &str = "the sampled trace has the blocks of no selected launch like it; select more launches";
const LACKS_WAVES: &str = "its waves write parts of the same lines, so its estimate may lie far outside its interval; \
                           record it without --sample";
const ALONE: &str = "it may overlap other work, but the sampled trace lacks its blocks, so it is taken to run alone";

/// The choice of what to time in a run.
pub(crate) struct Sample {
    launches: Vec<Facts>,
    functions: Vec<Vec<Stratum>>,
    l2: L2,
    is_cold: bool,
    /// The trace, for the last pass.
    again: Trace,
}

/// What a sampled replay says about the run.
pub(super) struct RunEstimate {
    /// The 95% interval of its cycles.
    pub bounds: [u64; 2],
    timed_share: Option<f64>,
}

impl RunEstimate {
    pub(super) fn caveat(&self) -> Option<String> {
        let [low, high] = self.bounds;
        (low < high).then(|| {
            let (share, low, high) = (percent(self.timed_share), grouped(low), grouped(high));
            format!(
                "the cycles, counters and energy of the run are estimates, from {share} of its instructions; the 95% \
                 interval of its cycles is {low} to {high}"
            )
        })
    }
}

impl Sample {
    /// `open` gives the trace anew, with the launches that are to be replayed.
    pub(crate) fn choose(open: impl Fn() -> Result<Trace>, gpu: &Gpu, is_cold: bool) -> Result<Self> {
        let (trace, mut again) = (open()?, open()?);
        ensure!(
            trace.warp_instructions().is_some(),
            "--sample cannot skip any part of a text trace. Make a .wtrace of it first, with `trace convert`"
        );
        again.expect_samples();
        let launches = survey(trace, gpu, is_cold)?;
        Ok(Self { functions: plan::plan(&launches), launches, l2: L2::of(gpu), is_cold, again })
    }

    /// Like [`Simulator::run`], but `observer` gets the results only when the whole sample has been timed.
    pub(super) fn replay(
        mut self,
        simulator: &Simulator,
        trace: &mut Trace,
        observer: &mut dyn Observer,
    ) -> Result<(Outcome, Option<RunEstimate>), Error> {
        trace.expect_samples();
        if self.times_everything() {
            return timing::whole(simulator, trace, observer);
        }
        let Timed { mut outcome, results, timings, transfers } = self.time(simulator, trace, observer)?;
        let (estimates, variance) = estimate(&self.launches, &self.functions, &timings);
        let (mut transfers, mut clock) = (transfers.into_iter(), Clock::default());
        let (mut place, mut doubtful) = (0, 0.0);
        for command in &mut self.again {
            match command? {
                Command::Launch(kernel) => {
                    // After an interruption, the results end at the first launch that has no sample.
                    let Some(estimate) = estimates.get(place).copied().flatten() else {
                        outcome.end = End::Interrupted;
                        (outcome.cycles, outcome.elapsed_cycles) = (0, 0);
                        return Ok((outcome, None));
                    };
                    let sample = &results[&estimate.timed];
                    let mut result = result_of(&kernel, place, &self.launches[place], estimate, sample);
                    if !self.launches[estimate.timed].can_be_timed {
                        result.partial = true;
                        result.caveats.push(NO_SAMPLE.to_owned());
                    }
                    result
                        .caveats
                        .extend(self.launches[estimate.timed].lacks_needed_waves.then(|| LACKS_WAVES.to_owned()));
                    clock.place(&mut result, results.get(&place));
                    // Until something has been left out, the replay is the same as a full one.
                    if clock.added_cycles == 0 {
                        result.cycle_bounds = Some([result.cycles; 2]);
                    } else {
                        doubtful += result.cycles as f64;
                    }
                    observer.kernel(result);
                    place += 1;
                }
                Command::Copy { .. } | Command::Memset { .. } => {
                    let Some(mut transfer) = transfers.next() else { continue };
                    transfer.elapsed_start_cycle =
                        transfer.elapsed_start_cycle.saturating_add_signed(clock.added_cycles);
                    clock.pass(&transfer);
                    observer.transfer(transfer);
                }
                _ => {}
            }
        }
        outcome.cycles = outcome.cycles.saturating_add_signed(clock.added_cycles);
        outcome.elapsed_cycles = outcome.elapsed_cycles.saturating_add_signed(clock.added_cycles);
        let timed = results.values().map(|result| result.counters[Counter::WarpInstructions]).sum();
        let timed_share = ratio(timed, self.launches.iter().map(|launch| launch.warp_instructions).sum());
        let bounds = bounds(outcome.cycles, doubtful.min(outcome.cycles as f64), variance);
        Ok((outcome, Some(RunEstimate { bounds, timed_share })))
    }
}

/// The result of the launch at `place`, which comes from that of `sample`.
fn result_of(kernel: &Kernel, place: usize, facts: &Facts, estimate: Estimate, sample: &KernelResult) -> KernelResult {
    let mut result = sample.clone();
    let is_other = estimate.timed != place;
    if is_other || estimate.cycles != sample.cycles {
        result = result.scaled_to(facts.warp_instructions, estimate.cycles);
        // The model's doubts about the sample hold for this launch too, but those of the capture are its own.
        let of_the_model = result.caveats.split_off(sample.launch.caveats().count());
        result.caveats = kernel.launch.caveats().map(String::from).chain(of_the_model).collect();
        result.caveats.push(if is_other { FROM_ANOTHER_LAUNCH } else { FROM_WAVES }.to_owned());
        result.caveats.extend(facts.is_entangled.then(|| ALONE.to_owned()));
        (result.launch, result.partial) = (kernel.launch.clone(), !sample.complete);
    }
    result.cycle_bounds = Some(estimate.bounds);
    result
}

/// Moves the results of the sample to their times in the whole run. What is left out runs alone, so it delays all that
/// comes after it by its own duration.
#[derive(Default)]
struct Clock {
    /// How much longer the run is so far than the sample.
    added_cycles: i64,
    /// When all work so far has ended, without and with the time in which only the host link is busy.
    end: u64,
    elapsed_end: u64,
}

impl Clock {
    /// `timed` is the launch's own result in the sample, if it has one.
    fn place(&mut self, result: &mut KernelResult, timed: Option<&KernelResult>) {
        let shifted = |cycle: u64| cycle.saturating_add_signed(self.added_cycles);
        (result.start_cycle, result.elapsed_start_cycle) = match timed {
            Some(timed) => (shifted(timed.start_cycle), shifted(timed.elapsed_start_cycle)),
            None => (self.end, self.elapsed_end),
        };
        self.added_cycles += result.cycles as i64 - timed.map_or(0, |timed| timed.cycles as i64);
        self.end = self.end.max(result.start_cycle + result.cycles);
        self.elapsed_end = self.elapsed_end.max(result.elapsed_start_cycle + result.cycles);
    }

    fn pass(&mut self, transfer: &TransferResult) {
        let longer = (transfer.elapsed_start_cycle + transfer.cycles).saturating_sub(self.elapsed_end);
        self.elapsed_end += longer;
        self.end +=
            if matches!(transfer.kind, TransferKind::DeviceToDevice | TransferKind::Memset) { longer } else { 0 };
    }
}
