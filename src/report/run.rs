//! What the reports say about a replay as a whole.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use warpline_sim_core::{Counter, Gpu};

use super::analysis::{Energy, Machine, Rates};
use super::ranges::RangeRecord;
use super::record::CycleBounds;
use super::transfers::Transfers;
use super::{Ending, Gain, Ranges, Totals};

/// A replay that has ended.
pub(crate) struct Run {
    /// The trace, as the user named it.
    pub trace: String,
    pub gpu: Gpu,
    /// How the GPU came to be chosen or changed, where its name does not say it all.
    pub gpu_notes: Vec<String>,
    pub machine: Machine,
    pub cold: bool,
    pub totals: Totals,
    pub ranges: Ranges,
    /// What `--what-if` found, if it was asked for, the greatest gain first.
    pub gains: Option<Vec<Gain>>,
    pub host_time: Duration,
}

/// The fields that JSON has for a whole run.
#[derive(Serialize)]
pub(super) struct RunRecord<'a> {
    format_version: u32,
    warpline: &'static str,
    trace: &'a str,
    gpu: &'a str,
    gpu_notes: &'a [String],
    clock_mhz: f64,
    cold: bool,
    partial: bool,
    ending: Ending,
    caveats: Vec<String>,
    cycles: u64,
    #[serde(flatten)]
    bounds: Option<CycleBounds>,
    seconds: f64,
    elapsed_seconds: f64,
    #[serde(flatten)]
    energy: Option<Energy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    energy_source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    substitute_share: Option<f64>,
    transfers: &'a Transfers,
    warp_instructions: u64,
    thread_instructions: u64,
    max_total_param_size: u64,
    rates: Rates,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    mechanism_counters: &'a BTreeMap<String, u64>,
    warnings: &'a [String],
    host_seconds: f64,
    ranges: Vec<RangeRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<&'a [Gain]>,
}

impl Run {
    pub(crate) fn warp_instructions(&self) -> u64 {
        self.totals.amounts.counters[Counter::WarpInstructions]
    }

    /// The whole run, with the time in which only the host link was busy.
    pub(crate) fn elapsed_seconds(&self) -> f64 {
        self.machine.seconds(self.totals.elapsed_cycles)
    }

    pub(crate) fn energy(&self) -> Option<Energy> {
        self.totals.energy(&self.machine)
    }

    fn rates(&self) -> Rates {
        Rates::of(&self.totals.amounts, &self.machine)
    }

    /// The GPU and the state of its caches, in a line.
    pub(crate) fn setting(&self) -> String {
        let caches = if self.cold { "cold caches" } else { "warm caches" };
        let notes = self.gpu_notes.iter().map(String::as_str);
        [self.gpu.title()].into_iter().chain(notes).chain([caches]).collect::<Vec<_>>().join("; ")
    }

    pub(super) fn record(&self) -> RunRecord<'_> {
        RunRecord {
            format_version: 1,
            warpline: env!("CARGO_PKG_VERSION"),
            trace: &self.trace,
            gpu: self.gpu.name(),
            gpu_notes: &self.gpu_notes,
            clock_mhz: self.machine.peaks.clock_mhz,
            cold: self.cold,
            partial: self.totals.is_partial(),
            ending: self.totals.ending,
            caveats: self.totals.caveats(),
            cycles: self.totals.cycles,
            bounds: self.totals.cycle_bounds.map(CycleBounds::from),
            seconds: self.machine.seconds(self.totals.cycles),
            elapsed_seconds: self.elapsed_seconds(),
            energy: self.energy(),
            energy_source: self.gpu.energy_source(),
            substitute_share: self.totals.substitute_share(),
            transfers: &self.totals.transfers,
            warp_instructions: self.warp_instructions(),
            thread_instructions: self.totals.amounts.counters[Counter::ThreadInstructions],
            max_total_param_size: self.totals.max_total_param_size,
            rates: self.rates(),
            mechanism_counters: &self.totals.amounts.mechanism_counts,
            warnings: &self.totals.warnings,
            host_seconds: self.host_time.as_secs_f64(),
            ranges: self.ranges.records(&self.machine),
            what_if: self.gains.as_deref(),
        }
    }
}
