//! What is kept of a replay once its kernels have gone by. Reports, sweeps and correlations all take it from here.

use serde::{Deserialize, Serialize};
use warpline_parser::Dim3;
use warpline_sim_core::{Counter, KernelResult, TransferResult};

use super::analysis::{Amounts, Analysis, Energy, Machine};
use super::caveats::KernelCaveats;
use super::substitute_note;
use super::transfers::Transfers;
use crate::io::number::ratio;

/// A whole replay.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub kernels: u64,
    /// The time in which a kernel, a memset or a copy within the device ran. Kernels that overlap can make this less than
    /// the sum of theirs.
    pub cycles: u64,
    /// If `cycles` is an estimate from a sample: the ends of its 95% interval.
    #[serde(default)]
    pub cycle_bounds: Option<[u64; 2]>,
    /// The whole run, which adds the time in which only the host link was busy.
    #[serde(default)]
    pub elapsed_cycles: u64,
    /// The sum of the kernels' own cycles, of which a share is taken.
    #[serde(default)]
    kernel_cycles: u64,
    /// The part of that sum which substitutes take.
    #[serde(default)]
    substitute_cycles: u64,
    #[serde(default)]
    pub(super) transfers: Transfers,
    /// Each copy and memset, if a timeline is wanted.
    #[serde(skip)]
    pub transfer_spans: Vec<TransferResult>,
    pub amounts: Amounts,
    pub ending: Ending,
    /// The peak bytes of parameters of pending child kernels.
    pub max_total_param_size: u64,
    /// What was said on standard error.
    pub warnings: Vec<String>,
    /// Doubts about the run that belong to no one kernel.
    run_caveats: Vec<String>,
    kernel_caveats: KernelCaveats,
}

impl Totals {
    pub(crate) fn add(&mut self, Analysis { result: kernel, amounts, .. }: &Analysis) {
        self.kernels += 1;
        self.cycles = self.cycles.max(kernel.start_cycle + kernel.cycles);
        self.elapsed_cycles = self.elapsed_cycles.max(kernel.elapsed_start_cycle.saturating_add(kernel.cycles));
        self.kernel_cycles += kernel.cycles;
        self.substitute_cycles += if kernel.launch.is_substitute { kernel.cycles } else { 0 };
        self.amounts += amounts;
        self.kernel_caveats.add(kernel.launch.id, &kernel.caveats);
    }

    pub(crate) fn add_transfer(&mut self, transfer: &TransferResult) {
        self.transfers.add(transfer);
    }

    /// The energy of the board during [`Totals::cycles`], if that is known.
    pub(crate) fn energy(&self, machine: &Machine) -> Option<Energy> {
        let (mut amounts, sectors) = (self.amounts.clone(), self.transfers.sectors_within_the_device());
        for counter in [Counter::L2Sectors, Counter::DramWriteSectors] {
            amounts.counters[counter] = amounts.counters[counter].saturating_add(sectors);
        }
        machine.energy(&amounts, self.cycles)
    }

    /// The share of the kernels' cycles that substitutes take. Absent if no kernel ran.
    pub(crate) fn substitute_share(&self) -> Option<f64> {
        ratio(self.substitute_cycles, self.kernel_cycles)
    }

    /// The sentence that gives this share, if the run has substitutes.
    pub(crate) fn substitute_note(&self) -> Option<String> {
        substitute_note(self.substitute_share())
    }

    /// Notes a doubt about the whole run.
    pub(crate) fn add_caveat(&mut self, caveat: String) {
        self.run_caveats.push(caveat);
    }

    /// The same, unless a kernel has raised that doubt already.
    pub(crate) fn add_new_caveat(&mut self, caveat: String) {
        if !self.kernel_caveats.has(&caveat) {
            self.add_caveat(caveat);
        }
    }

    /// Whether these figures cover less than the program did.
    pub(crate) fn is_partial(&self) -> bool {
        self.ending != Ending::Finished
    }

    /// The doubts about the run itself. If it is partial, the last of them says why.
    pub(crate) fn run_caveats(&self) -> impl Iterator<Item = &str> {
        self.run_caveats.iter().map(String::as_str).chain(self.ending.caveat())
    }

    /// Every doubt about these figures: those about kernels, each naming them, and then those about the run.
    pub(crate) fn caveats(&self) -> Vec<String> {
        self.kernel_caveats.sentences().chain(self.run_caveats().map(String::from)).collect()
    }
}

/// Why a replay ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    #[default]
    Finished,
    Limit,
    Interrupted,
    /// The trace ended before its program did, or lacks some of what the program ran.
    IncompleteTrace,
}

impl Ending {
    /// What to tell the user if the results are partial.
    pub(crate) fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Finished => None,
            Self::Limit => Some("these results are partial: the replay stopped at the limit that it was given"),
            Self::Interrupted => Some("these results are partial: the replay was interrupted"),
            Self::IncompleteTrace => Some("these results are partial: the trace is incomplete"),
        }
    }
}

/// One launch, without what grows with its code or its length.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct KernelSummary {
    pub id: u64,
    pub name: String,
    pub grid: [u64; 3],
    pub block: [u64; 3],
    /// Whether the device launched it.
    pub is_child: bool,
    #[serde(default)]
    pub is_substitute: bool,
    pub cycles: u64,
    pub amounts: Amounts,
    pub partial: bool,
    pub caveats: Vec<String>,
}

impl KernelSummary {
    pub(crate) fn of(kernel: &KernelResult, amounts: Amounts) -> Self {
        let dimensions = |shape: Dim3| [shape.x, shape.y, shape.z].map(u64::from);
        Self {
            id: kernel.launch.id,
            name: kernel.code.name.clone(),
            grid: dimensions(kernel.launch.grid),
            block: dimensions(kernel.launch.block),
            is_child: kernel.launch.parent.is_some(),
            is_substitute: kernel.launch.is_substitute,
            cycles: kernel.cycles,
            amounts,
            partial: kernel.partial,
            caveats: kernel.caveats.clone(),
        }
    }

    pub(crate) fn counter(&self, counter: Counter) -> u64 {
        self.amounts.counters[counter]
    }

    /// Adds what `child` counted and what is doubted about it, as a profiler reports a child within its parent.
    pub(crate) fn add_child(&mut self, child: &Self) {
        let own = self.amounts.counters;
        self.amounts += &child.amounts;
        // Longest times do not add up where kernels overlap.
        for (counter, count) in own.iter().filter(|(counter, _)| !counter.name().ends_with(".sum")) {
            self.amounts.counters[counter] = count;
        }
        self.partial |= child.partial;
        for caveat in &child.caveats {
            if !self.caveats.contains(caveat) {
                self.caveats.push(caveat.clone());
            }
        }
    }
}
