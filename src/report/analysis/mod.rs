//! From a kernel's counts to what they mean: rates, the limiter, and the instructions and lines that cost most.

mod activity;
mod allocations;
mod amounts;
mod atomics;
mod energy;
mod findings;
mod flops;
mod limiter;
mod places;
mod rates;
mod utilization;
mod waits;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use warpline_parser::{Instruction, Opcode, SourceLine};
use warpline_sim_core::{Counter, Gpu, InstructionResult, KernelResult, Peaks, Stall, Stalls};

pub(crate) use self::allocations::{Allocation, Allocations};
pub(crate) use self::amounts::Amounts;
pub(crate) use self::atomics::HotAddress;
pub(crate) use self::energy::{Component, Energy, EnergyModel};
pub(crate) use self::flops::Flops;
pub(crate) use self::limiter::Limiter;
use self::places::Author;
pub(crate) use self::places::Place;
pub(crate) use self::rates::Rates;
pub(crate) use self::utilization::Unit;
use crate::io::number::ratio;

/// The bytes in a sector, the unit in which caches and DRAM move data.
pub(crate) const SECTOR_BYTES: u64 = 32;
const INSTRUCTION_BYTES: u64 = 16;
/// About what a launch reads besides its code: its descriptor, parameters and constants.
const LAUNCH_BYTES: u64 = 4 << 10;

/// What the reports measure a kernel against.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub peaks: Peaks,
    pub sms: f64,
    /// From a launch to the start of its first block, on an idle GPU.
    launch_cycles: f64,
    /// Absent if the GPU has no measured energies.
    pub energy_model: Option<Rc<EnergyModel>>,
}

impl Machine {
    pub(crate) fn of(gpu: &Gpu) -> Self {
        let number = |key| gpu.number(key).expect("every GPU has this key");
        let overhead = number("launch.overhead_cycles").max(number("launch.child_overhead_cycles"));
        let launch_cycles = overhead + number("launch.block_latency_cycles");
        let energy_model = EnergyModel::of(gpu).map(Rc::new);
        Self { peaks: gpu.peaks(), sms: number("sm.count"), launch_cycles, energy_model }
    }

    /// The energy of the board, if that is known, when it does `amounts` in `cycles`.
    pub(crate) fn energy(&self, amounts: &Amounts, cycles: u64) -> Option<Energy> {
        self.energy_model.as_ref().map(|model| model.energy(amounts, cycles))
    }

    /// How long `cycles` take.
    pub(crate) fn seconds(&self, cycles: u64) -> f64 {
        cycles as f64 / (self.peaks.clock_mhz * 1e6)
    }

    /// How much of `amount` there is in a second, if it took `cycles`. Absent if there were none.
    pub(crate) fn per_second(&self, amount: u64, cycles: u64) -> Option<f64> {
        ratio(amount, cycles).map(|per_cycle| per_cycle * self.peaks.clock_mhz * 1e6)
    }
}

/// A kernel's result, with what follows from it.
pub(crate) struct Analysis<'a> {
    pub result: &'a KernelResult,
    pub machine: &'a Machine,
    pub amounts: Amounts,
    pub flops: Flops,
    pub energy: Option<Energy>,
    /// Each instruction that ran, in the order of `result.instructions`.
    code: Vec<Step<'a>>,
    allocations: Option<&'a Allocations>,
    /// Of each of its source files.
    authors: OnceCell<Vec<Author>>,
}

type Step<'a> = (&'a Instruction, Opcode<'a>);

/// The warp cycles of the instructions that one source line compiled to.
pub(crate) struct LineCost {
    pub line: SourceLine,
    pub stalls: Stalls,
    pub bank_conflicts: u64,
}

impl<'a> Analysis<'a> {
    /// Also adds the doubts about its energy to the caveats of `result`.
    pub(crate) fn new(result: &'a mut KernelResult, machine: &'a Machine) -> Self {
        let amounts = Amounts::of(result);
        let energy = machine.energy(&amounts, result.cycles);
        if let Some((model, energy)) = machine.energy_model.as_ref().zip(energy.as_ref()) {
            result.caveats.extend(model.caveats(&amounts, energy));
        }
        let result = &*result;
        let instructions = result.instructions.iter().map(|cost| &result.code.instructions[cost.index as usize]);
        let code: Vec<Step> =
            instructions.map(|instruction| (instruction, Opcode::parse(&instruction.opcode))).collect();
        let flops = Flops::of(&result.instructions, &code);
        Self { result, machine, amounts, flops, energy, code, allocations: None, authors: OnceCell::new() }
    }

    /// The same, able to say which of `allocations` an address lies in.
    pub(crate) fn with_allocations(self, allocations: &'a Allocations) -> Self {
        Self { allocations: Some(allocations), ..self }
    }

    /// The kernel's mangled name.
    pub(crate) fn name(&self) -> &'a str {
        &self.result.code.name
    }

    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.result.counters[counter]
    }

    pub(crate) fn rates(&self) -> Rates {
        Rates::of(&self.amounts, self.machine)
    }

    /// The part of all warp cycles that `warp_cycles` are.
    pub(crate) fn share(&self, warp_cycles: u64) -> Option<f64> {
        ratio(warp_cycles, self.result.stalls.total())
    }

    /// The SASS instruction that `cost` is about.
    pub(crate) fn instruction(&self, cost: &InstructionResult) -> &'a Instruction {
        &self.result.code.instructions[cost.index as usize]
    }

    /// The sums of each instruction that ran, with its opcode.
    fn costs(&self) -> impl Iterator<Item = (&'a InstructionResult, Opcode<'a>)> {
        self.result.instructions.iter().zip(self.code.iter().map(|&(_, opcode)| opcode))
    }

    /// Whether the grid has more blocks than the GPU holds at once.
    pub(crate) fn has_waiting_blocks(&self) -> bool {
        self.result.launch.grid.volume() as f64 > f64::from(self.result.occupancy.blocks) * self.machine.sms
    }

    /// Whether `bytes` of traffic are clearly more than the kernel's code and parameters account for.
    pub(crate) fn is_mostly_data(&self, bytes: u64) -> bool {
        let last_pc = self.result.code.instructions.iter().map(|instruction| instruction.pc).max().unwrap_or(0);
        let code_bytes = (INSTRUCTION_BYTES * self.result.code.instructions.len() as u64).max(last_pc.into());
        bytes > 2 * (code_bytes + LAUNCH_BYTES)
    }

    /// The `count` instructions at which warps spent most cycles, the costliest first.
    pub(crate) fn costliest(&self, count: usize) -> Vec<&'a InstructionResult> {
        let mut costs: Vec<_> = self.result.instructions.iter().collect();
        costs.sort_by_cached_key(|cost| Reverse(cost.stalls.total()));
        costs.truncate(count);
        costs
    }

    /// The source lines that ran, in order. Empty unless the trace has line numbers.
    pub(crate) fn lines(&self) -> Vec<LineCost> {
        let mut lines = BTreeMap::new();
        for cost in &self.result.instructions {
            let Some(line) = self.own_line(self.instruction(cost)) else { continue };
            let sum = lines.entry(line).or_insert(LineCost { line, stalls: Stalls::default(), bank_conflicts: 0 });
            sum.stalls += &cost.stalls;
            sum.bank_conflicts += cost.bank_conflicts;
        }
        lines.into_values().collect()
    }
}

/// The reasons that have cycles, the greatest first.
pub(crate) fn ranked(stalls: &Stalls) -> Vec<(Stall, u64)> {
    let mut reasons: Vec<_> = stalls.iter().filter(|&(_, cycles)| cycles > 0).collect();
    reasons.sort_by_key(|&(_, cycles)| Reverse(cycles));
    reasons
}
