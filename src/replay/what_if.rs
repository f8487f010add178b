//! `--what-if`: replays each costly kernel on a GPU that is ideal in one respect, to see what a fix would gain.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use warpline_parser::{Command, Trace};
use warpline_sim_core::{Counter, Gpu, KernelResult, Observer, Progress, Resource, Simulator};

use crate::io::progress_bar;
use crate::io::signals::Interrupt;
use crate::report::analysis::Analysis;
use crate::report::{Fix, Gain};

/// A function is costly if it is among this many, and has this share of all kernels' cycles.
const MOST_FUNCTIONS: usize = 10;
const LEAST_SHARE: f64 = 0.01;

/// The keys of the description that stand for a fix.
fn keys(fix: Fix) -> &'static [&'static str] {
    match fix {
        Fix::NoBankConflicts => &["ideal.shared_banks"],
        Fix::CoalescedAccesses => &["ideal.coalescing"],
        // TMA goes past L1.
        Fix::PerfectCaches => &["ideal.l1", "ideal.l2"],
        Fix::MoreOccupancy => &["ideal.occupancy"],
    }
}

/// Whether a kernel has any of the fault that `fix` removes.
fn applies(fix: Fix, kernel: &Analysis) -> bool {
    let KernelResult { instructions, occupancy, .. } = kernel.result;
    match fix {
        Fix::NoBankConflicts => kernel.count(Counter::SharedBankConflicts) > 0,
        Fix::CoalescedAccesses => instructions.iter().any(|cost| cost.sectors > cost.ideal_sectors),
        Fix::PerfectCaches => kernel.count(Counter::L2Sectors) > 0,
        Fix::MoreOccupancy => {
            matches!(occupancy.limit, Resource::Registers | Resource::SharedMemory) && kernel.has_waiting_blocks()
        }
    }
}

/// The functions of a run, by name.
#[derive(Default)]
pub(super) struct Candidates(HashMap<String, Function>);

#[derive(Default)]
struct Function {
    /// Of all its launches.
    cycles: u64,
    longest_id: u64,
    longest_cycles: u64,
    fixes: Vec<Fix>,
}

/// How the run was replayed, which the experiments repeat.
pub(super) struct Setting<'a> {
    pub path: &'a Path,
    pub gpu: &'a Gpu,
    pub cold: bool,
    pub simulator: &'a dyn Fn(Gpu) -> Simulator,
    pub interrupt: &'a Interrupt,
}

impl Candidates {
    pub(super) fn add(&mut self, kernel: &Analysis) {
        let (function, result) = (self.0.entry(kernel.name().to_owned()).or_default(), kernel.result);
        function.cycles += result.cycles;
        if result.complete && result.cycles > function.longest_cycles {
            (function.longest_id, function.longest_cycles) = (result.launch.id, result.cycles);
            function.fixes = Fix::ALL.into_iter().filter(|&fix| applies(fix, kernel)).collect();
        }
    }

    /// Tries each fix on the longest launch of each costly function, and ranks the gains. After Ctrl-C or an error, it
    /// gives those so far, and the cause.
    pub(super) fn try_fixes(self, setting: &Setting) -> (Vec<Gain>, Option<anyhow::Error>) {
        let mut gains = Vec::new();
        let failure = self.measure(setting, &mut gains).err();
        gains.sort_by(|a, b| b.saved_share.total_cmp(&a.saved_share));
        (gains, failure)
    }

    fn measure(self, setting: &Setting, gains: &mut Vec<Gain>) -> Result<()> {
        let all_cycles = self.0.values().map(|function| function.cycles as f64).sum::<f64>();
        let mut costly = Vec::from_iter(self.0);
        costly.retain(|(_, function)| function.cycles as f64 >= LEAST_SHARE * all_cycles && !function.fixes.is_empty());
        costly.sort_by_key(|(_, function)| (Reverse(function.cycles), function.longest_id));
        costly.truncate(MOST_FUNCTIONS);

        let bar = progress_bar(costly.iter().map(|(_, function)| function.fixes.len()).sum(), "experiments");
        for (name, Function { cycles, longest_id: id, longest_cycles, fixes }) in costly {
            let commands = setting.commands_up_to(id)?;
            let before = setting.replay(&commands, &[])?;
            for fix in fixes {
                let after = setting.replay(&commands, keys(fix))?;
                let saved = (before.cycles as f64 - after.cycles as f64) * cycles as f64 / longest_cycles as f64;
                let further_caveats = after.caveats.iter().filter(|caveat| !before.caveats.contains(caveat));
                gains.push(Gain {
                    id,
                    name: name.clone(),
                    fix,
                    cycles: before.cycles,
                    cycles_with_fix: after.cycles,
                    speedup: before.cycles as f64 / after.cycles.max(1) as f64,
                    saved_share: saved / all_cycles,
                    caveats: before.caveats.iter().chain(further_caveats).cloned().collect(),
                });
                bar.inc(1);
            }
        }
        Ok(())
    }
}

impl Setting<'_> {
    /// The launch with this id, after whatever leaves L2 as it found it. It waits for all of that, so it runs alone.
    fn commands_up_to(&self, id: u64) -> Result<Vec<Command>> {
        let (mut trace, mut commands) = (Trace::open(self.path)?, Vec::new());
        trace.retain_launches(move |other| other == id);
        if !self.cold {
            super::keep_l2_warm(&mut trace, self.gpu);
        }
        for command in trace {
            match command? {
                launch @ Command::Launch(_) => {
                    commands.extend([Command::SynchronizeDevice, launch]);
                    break;
                }
                other => commands.push(other),
            }
        }
        Ok(commands)
    }

    /// The result of the launch in `commands` with the keys `ideal` turned on.
    fn replay(&self, commands: &[Command], ideal: &[&str]) -> Result<KernelResult> {
        let simulator = (self.simulator)(self.gpu.with(ideal.iter().map(|&key| (key, "true")))?);
        let mut experiment = Experiment { result: None, interrupt: self.interrupt };
        simulator.run(commands.iter().cloned().map(Ok), &mut experiment)?;
        ensure!(self.interrupt.signal().is_none(), "it was interrupted");
        experiment.result.context("the trace has changed")
    }
}

struct Experiment<'a> {
    result: Option<KernelResult>,
    interrupt: &'a Interrupt,
}

impl Observer for Experiment<'_> {
    fn kernel(&mut self, result: KernelResult) {
        self.result = Some(result);
    }

    fn progress(&mut self, _: Progress) -> ControlFlow<()> {
        if self.interrupt.signal().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
