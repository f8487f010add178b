//! Running the model on the launches and waves of a sample.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use warpline_parser::{Command, Kernel, Trace};
use warpline_sim_core::{Error, KernelResult, Observer, Outcome, Progress, Simulator, TransferResult};

use super::estimate::Timing;
use super::statistics::Uncertain;
use super::warmth::Skipped;
use super::waves::Waves;
use super::{RunEstimate, Sample};

/// What the model has said about a sample. Launches are named by their places in the survey.
pub(super) struct Timed {
    pub outcome: Outcome,
    pub results: BTreeMap<usize, KernelResult>,
    pub timings: BTreeMap<usize, Timing>,
    pub transfers: Vec<TransferResult>,
}

impl Sample {
    /// The share of its waves that is to be timed, for each launch of the sample.
    fn shares(&self) -> BTreeMap<usize, f64> {
        let mut shares = BTreeMap::new();
        for slice in self.functions.iter().flatten().flatten() {
            let share = shares.entry(slice.timed).or_insert(0.0);
            *share = slice.share_of_waves.max(*share);
        }
        shares
    }

    /// About how many warp instructions the model will run.
    pub(crate) fn timed_warp_instructions(&self) -> u64 {
        let of_launch = |(place, share): (usize, f64)| {
            let facts = &self.launches[place];
            let waves = facts.stretches(share);
            let blocks = waves.map_or(facts.blocks, |waves| waves.iter().map(|waves| waves.end - waves.start).sum());
            facts.warp_instructions
                - (facts.warp_instructions as f64 * (1.0 - blocks as f64 / facts.blocks as f64)) as u64
        };
        self.shares().into_iter().map(of_launch).sum()
    }

    pub(super) fn times_everything(&self) -> bool {
        self.timed_warp_instructions() == self.launches.iter().map(|launch| launch.warp_instructions).sum::<u64>()
            && self.launches.iter().all(|launch| !launch.is_sampled)
            && self.shares().len() == self.launches.len()
    }

    pub(super) fn time(
        &self,
        simulator: &Simulator,
        trace: &mut Trace,
        user: &mut dyn Observer,
    ) -> Result<Timed, Error> {
        let (shares, under_way) = (self.shares(), RefCell::new(VecDeque::new()));
        let (mut skipped, mut places) = (Skipped::default(), 0..);
        let mut commands_for = |command: Command| -> warpline_parser::Result<Vec<Command>> {
            let Command::Launch(kernel) = &command else {
                skipped.add(&command);
                return Ok(vec![command]);
            };
            let Some((&place, &share)) = places.next().and_then(|place| shares.get_key_value(&place)) else {
                skipped.add(&command);
                return Ok(Vec::new());
            };
            let touched = if self.is_cold { Vec::new() } else { skipped.take(self.l2)? };
            let warm_up = (!touched.is_empty())
                .then(|| Command::Skipped { stream: kernel.launch.stream, touched: Some(touched.into()) });
            let waves = Waves::choose(kernel, &self.launches[place], share, self.l2.bytes)?.map(Arc::new);
            let blocks = waves.clone().map_or(Arc::clone(&kernel.blocks), |waves| waves);
            under_way.borrow_mut().push_back((place, waves));
            Ok(warm_up.into_iter().chain([Command::Launch(Kernel { blocks, ..kernel.clone() })]).collect())
        };
        let commands = trace.flat_map(|command| match command.and_then(&mut commands_for) {
            Ok(commands) => commands.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });

        let (mut results, mut timings, mut transfers) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let keep = |mut result: KernelResult, _: &mut dyn Observer| {
            let Some((place, waves)) = under_way.borrow_mut().pop_front() else { return };
            let whole = Uncertain { cycles: result.cycles as f64, variance: 0.0 };
            let total = waves.map_or(whole, |waves: Arc<Waves>| waves.estimate(&self.launches[place], &mut result));
            if !simulator.records_blocks() {
                result.blocks = Vec::new();
            }
            if result.complete {
                timings.insert(place, Timing { total, launch_cycles: result.launch_cycles });
                results.insert(place, result);
            }
        };
        let mut relay =
            Relay { user, kernel: keep, transfer: |transfer, _: &mut dyn Observer| transfers.push(transfer) };
        let outcome = simulator.clone().record_blocks(true).run(commands, &mut relay)?;
        Ok(Timed { outcome, results, timings, transfers })
    }
}

/// Replays a run of which nothing can be left out. Each interval is then a single figure.
pub(super) fn whole(
    simulator: &Simulator,
    trace: &mut Trace,
    user: &mut dyn Observer,
) -> Result<(Outcome, Option<RunEstimate>), Error> {
    let kernel = |mut result: KernelResult, user: &mut dyn Observer| {
        result.cycle_bounds = Some([result.cycles; 2]);
        user.kernel(result);
    };
    let transfer = |transfer, user: &mut dyn Observer| user.transfer(transfer);
    let outcome = simulator.run(trace, &mut Relay { user, kernel, transfer })?;
    Ok((outcome, Some(RunEstimate { bounds: [outcome.cycles; 2], timed_share: None })))
}

/// Gives results to two functions, and all else straight to the user's observer.
struct Relay<'a, K, T> {
    user: &'a mut dyn Observer,
    kernel: K,
    transfer: T,
}

impl<K, T> Observer for Relay<'_, K, T>
where
    K: FnMut(KernelResult, &mut dyn Observer),
    T: FnMut(TransferResult, &mut dyn Observer),
{
    fn kernel(&mut self, result: KernelResult) {
        (self.kernel)(result, self.user);
    }

    fn transfer(&mut self, result: TransferResult) {
        (self.transfer)(result, self.user);
    }

    fn warning(&mut self, message: &str) {
        self.user.warning(message);
    }

    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.user.progress(progress)
    }
}
