//! The fields that JSON has for a kernel, which the HTML page reads too. `docs/replay.md` explains them.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use warpline_parser::{Dim3, NvtxRange};
use warpline_sim_core::{Counter, Histogram, InstructionResult, Interval, KernelResult, Stall, Stalls};

use super::analysis::{Analysis, Energy, Flops, HotAddress, Limiter, LineCost, Place, Rates, Unit};

/// One launch. Nothing in it depends on the host.
#[derive(Serialize)]
pub(super) struct KernelRecord<'a> {
    id: u64,
    name: &'a str,
    stream: u64,
    start_cycle: u64,
    cycles: u64,
    #[serde(flatten)]
    bounds: Option<CycleBounds>,
    warp_instructions: u64,
    thread_instructions: u64,
    partial: bool,
    caveats: &'a [String],
    substitute: bool,
    ranges: Vec<&'a str>,
    launch_cycles: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<u64>,
    grid: [u32; 3],
    block: [u32; 3],
    registers: u32,
    shared_bytes: u32,
    occupancy: Occupancy,
    limiter: Limiter,
    notes: Vec<String>,
    utilization: BTreeMap<Unit, f64>,
    rates: Rates,
    flops: Flops,
    #[serde(flatten)]
    energy: Option<Energy>,
    #[serde(serialize_with = "by_reason")]
    stalls: &'a Stalls,
    #[serde(serialize_with = "by_counter")]
    counters: &'a KernelResult,
    memory: Memory<'a>,
    #[serde(flatten)]
    detail: Option<Detail<'a>>,
}

impl<'a> KernelRecord<'a> {
    pub(super) fn new(kernel: &Analysis<'a>, with_detail: bool) -> Self {
        let KernelResult { launch, occupancy, .. } = kernel.result;
        let shape = |Dim3 { x, y, z }| [x, y, z];
        Self {
            id: launch.id,
            name: kernel.name(),
            stream: launch.stream.0,
            start_cycle: kernel.result.start_cycle,
            cycles: kernel.result.cycles,
            bounds: kernel.result.cycle_bounds.map(CycleBounds::from),
            warp_instructions: kernel.count(Counter::WarpInstructions),
            thread_instructions: kernel.count(Counter::ThreadInstructions),
            partial: kernel.result.partial,
            caveats: &kernel.result.caveats,
            substitute: launch.is_substitute,
            ranges: NvtxRange::names(&launch.ranges),
            launch_cycles: kernel.result.launch_cycles,
            parent: launch.parent.map(|parent| parent.launch),
            grid: shape(launch.grid),
            block: shape(launch.block),
            registers: launch.registers,
            shared_bytes: launch.shared_bytes,
            occupancy: Occupancy {
                blocks_per_sm: occupancy.blocks,
                warps_per_sm: occupancy.warps,
                limit: kernel.occupancy_limit(),
                carveout_bytes: occupancy.carveout_bytes,
            },
            limiter: kernel.limiter(),
            notes: kernel.findings(),
            utilization: kernel.utilization().collect(),
            rates: kernel.rates(),
            flops: kernel.flops,
            energy: kernel.energy,
            stalls: &kernel.result.stalls,
            counters: kernel.result,
            memory: Memory::new(kernel),
            detail: with_detail.then(|| Detail::new(kernel)),
        }
    }

    /// The same with its caveats in other words.
    pub(super) fn with_caveats(self, caveats: &'a [String]) -> Self {
        Self { caveats, ..self }
    }
}

/// The 95% interval of cycles that are an estimate.
#[derive(Serialize)]
pub(super) struct CycleBounds {
    cycles_low: u64,
    cycles_high: u64,
}

impl From<[u64; 2]> for CycleBounds {
    fn from([cycles_low, cycles_high]: [u64; 2]) -> Self {
        Self { cycles_low, cycles_high }
    }
}

#[derive(Serialize)]
struct Occupancy {
    blocks_per_sm: u32,
    warps_per_sm: u32,
    limit: &'static str,
    carveout_bytes: u32,
}

#[derive(Serialize)]
struct Memory<'a> {
    #[serde(serialize_with = "as_map")]
    latency_cycles: Vec<(&'static str, Distribution<'a>)>,
    sectors_per_request: Distribution<'a>,
    wavefronts_per_request: Distribution<'a>,
    dram_banks_per_request: Distribution<'a>,
    channel_sectors: &'a [u64],
    hot_atomics: Vec<HotAddress>,
}

impl<'a> Memory<'a> {
    fn new(kernel: &Analysis<'a>) -> Self {
        let memory = &kernel.result.memory;
        let used = memory.latencies.iter().filter(|(_, latencies)| latencies.samples() > 0);
        Self {
            latency_cycles: used.map(|(level, latencies)| (level.name(), latencies.into())).collect(),
            sectors_per_request: (&memory.sectors_per_request).into(),
            wavefronts_per_request: (&memory.wavefronts_per_request).into(),
            dram_banks_per_request: (&memory.dram_banks_per_request).into(),
            channel_sectors: &memory.channel_sectors,
            hot_atomics: kernel.hot_addresses().collect(),
        }
    }
}

#[derive(Serialize)]
struct Distribution<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<f64>,
    bucket_width: u64,
    counts: &'a [u64],
}

impl<'a> From<&'a Histogram> for Distribution<'a> {
    fn from(histogram: &'a Histogram) -> Self {
        Self { mean: histogram.mean(), bucket_width: histogram.bucket_width(), counts: histogram.counts() }
    }
}

/// What grows with a kernel's code or its length, and so is written only when asked for.
#[derive(Serialize)]
pub(super) struct Detail<'a> {
    instructions: Vec<InstructionRecord<'a>>,
    lines: Vec<LineRecord<'a>>,
    activity: Activity,
}

impl<'a> Detail<'a> {
    pub(super) fn new(kernel: &Analysis<'a>) -> Self {
        let line = |LineCost { line, stalls, bank_conflicts }| LineRecord {
            place: kernel.place(line),
            warp_cycles: stalls.total(),
            stalls,
            bank_conflicts,
        };
        Self {
            instructions: kernel.result.instructions.iter().map(|cost| InstructionRecord::new(kernel, cost)).collect(),
            lines: kernel.lines().into_iter().map(line).collect(),
            activity: Activity::new(&kernel.activity()),
        }
    }

    /// The same with another name for each source file.
    pub(super) fn with_file_names(mut self, name_of: impl Fn(&'a str) -> &'a str) -> Self {
        let of_instructions =
            self.instructions.iter_mut().flat_map(|record| record.place.iter_mut().chain(&mut record.inlined_from));
        for place in of_instructions.chain(self.lines.iter_mut().map(|line| &mut line.place)) {
            place.file = place.file.map(&name_of);
        }
        self
    }
}

#[derive(Serialize)]
struct InstructionRecord<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    function: u64,
    pc: u32,
    text: String,
    #[serde(flatten)]
    place: Option<Place<'a>>,
    /// The line in a header that it was compiled from, if its cost goes to a caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined_from: Option<Place<'a>>,
    executions: u64,
    threads: u64,
    warp_cycles: u64,
    #[serde(serialize_with = "by_reason")]
    stalls: &'a Stalls,
    #[serde(flatten)]
    accesses: Option<Accesses>,
}

#[derive(Serialize)]
struct Accesses {
    requests: u64,
    sectors: u64,
    ideal_sectors: u64,
    l1_hits: u64,
    wavefronts: u64,
    bank_conflicts: u64,
}

impl<'a> InstructionRecord<'a> {
    fn new(kernel: &Analysis<'a>, cost: &'a InstructionResult) -> Self {
        let instruction = kernel.instruction(cost);
        let own_line = kernel.own_line(instruction);
        let &InstructionResult { requests, sectors, ideal_sectors, l1_hits, wavefronts, bank_conflicts, .. } = cost;
        Self {
            function: instruction.function.into(),
            pc: instruction.pc,
            text: instruction.to_string(),
            place: own_line.map(|line| kernel.place(line)),
            inlined_from: instruction.line.filter(|&line| Some(line) != own_line).map(|line| kernel.place(line)),
            executions: cost.stalls[Stall::Selected],
            threads: cost.threads,
            warp_cycles: cost.stalls.total(),
            stalls: &cost.stalls,
            accesses: (requests > 0).then_some(Accesses {
                requests,
                sectors,
                ideal_sectors,
                l1_hits,
                wavefronts,
                bank_conflicts,
            }),
        }
    }
}

#[derive(Serialize)]
struct LineRecord<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    warp_cycles: u64,
    #[serde(serialize_with = "by_reason")]
    stalls: Stalls,
    bank_conflicts: u64,
}

/// A column for each field of the intervals.
#[derive(Serialize)]
struct Activity {
    cycles: Vec<u64>,
    warp_instructions: Vec<u64>,
    resident_warps: Vec<u64>,
    l2_sectors: Vec<u64>,
    dram_sectors: Vec<u64>,
}

impl Activity {
    fn new(intervals: &[Interval]) -> Self {
        let column = |field: fn(&Interval) -> u64| intervals.iter().map(field).collect();
        Self {
            cycles: column(|interval| interval.cycles),
            warp_instructions: column(|interval| interval.warp_instructions),
            resident_warps: column(|interval| interval.resident_warps),
            l2_sectors: column(|interval| interval.l2_sectors),
            dram_sectors: column(|interval| interval.dram_sectors),
        }
    }
}

fn by_reason<S: Serializer>(stalls: &Stalls, serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_map(stalls.iter().filter(|&(_, cycles)| cycles > 0).map(|(stall, cycles)| (stall.name(), cycles)))
}

fn by_counter<S: Serializer>(kernel: &KernelResult, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(kernel.named_counters())
}

fn as_map<S: Serializer>(entries: &[(&str, impl Serialize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
