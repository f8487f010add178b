//! The lines of Accel-Sim's output that its scripts scrape, after each kernel, and its end markers.

use std::fmt::{self, Display};
use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use warpline_sim_core::Counter::{self, *};

use crate::io;
use crate::io::number::ratio;
use crate::io::text::printable;
use crate::report::analysis::{Amounts, Analysis, Energy, Rates, SECTOR_BYTES};
use crate::report::{Ending, Report, Run};

/// The start of the output, from which scripts take the simulator's version.
pub(super) const BUILD_LINES: &str = concat!(
    concat!("Accel-Sim statistics by Warpline [build warpline-", env!("CARGO_PKG_VERSION"), "]\n"),
    concat!("GPGPU-Sim statistics by Warpline [build warpline-", env!("CARGO_PKG_VERSION"), "]\n"),
);

/// For each cache, the counters of all sectors that it was asked for, and of those that hit.
const CACHE_TOTALS: [(&str, &[Counter], &[Counter]); 2] = [
    (
        "\tL1D",
        &[GlobalLoadSectors, GlobalStoreSectors, LocalLoadSectors, LocalStoreSectors],
        &[GlobalLoadHits, GlobalStoreHits, LocalLoadHits],
    ),
    ("L2", &[L2ReadSectors, L2WriteSectors], &[L2ReadHits, L2WriteHits]),
];

/// For each kind of access to a cache, the counters of its sectors and of their hits.
const CACHES: [(&str, &str, Counter, Counter); 5] = [
    ("Total_core_cache_stats_breakdown", "GLOBAL_ACC_R", GlobalLoadSectors, GlobalLoadHits),
    ("Total_core_cache_stats_breakdown", "GLOBAL_ACC_W", GlobalStoreSectors, GlobalStoreHits),
    ("Total_core_cache_stats_breakdown", "LOCAL_ACC_R", LocalLoadSectors, LocalLoadHits),
    ("L2_cache_stats_breakdown", "GLOBAL_ACC_R", L2ReadSectors, L2ReadHits),
    ("L2_cache_stats_breakdown", "GLOBAL_ACC_W", L2WriteSectors, L2WriteHits),
];

/// Prints as it goes, since scripts follow a running job by its output. Most figures are sums over the kernels so far.
pub(super) struct Statistics {
    started: Instant,
    text: String,
    cycles: u64,
    total: Amounts,
}

impl Statistics {
    pub(super) fn new(started: Instant) -> Self {
        Self { started, text: String::new(), cycles: 0, total: Amounts::default() }
    }

    fn line(&mut self, name: &str, value: impl Display) {
        self.text += &format!("{name} = {value}\n");
    }

    /// An absent rate has no line.
    fn rate(&mut self, name: &str, rate: Option<f64>, unit: &str) {
        if let Some(rate) = rate {
            self.line(name, format_args!("{rate:.4}{unit}"));
        }
    }

    fn execution(&mut self, kernel: &Analysis) {
        let (result, total) = (kernel.result, self.total.counters);
        self.line("\nkernel_name", printable(kernel.name()));
        self.line("kernel_launch_uid", result.launch.id);
        self.line("kernel_stream_id", result.launch.stream.0);
        self.line("gpu_sim_cycle", result.cycles);
        self.line("gpu_sim_insn", kernel.count(ThreadInstructions));
        self.rate("gpu_ipc", ratio(kernel.count(ThreadInstructions), result.cycles), "");
        self.line("gpu_tot_sim_cycle", self.cycles);
        self.line("gpu_tot_sim_insn", total[ThreadInstructions]);
        self.rate("gpu_tot_ipc", ratio(total[ThreadInstructions], self.cycles), "");
        self.line("gpu_tot_issued_cta", total[Blocks]);
        self.rate("gpu_occupancy", kernel.rates().achieved_occupancy.map(|share| 100.0 * share), "%");
        let occupancy = Rates::of(&self.total, kernel.machine).achieved_occupancy;
        self.rate("gpu_tot_occupancy", occupancy.map(|share| 100.0 * share), "%");
        self.line("gpgpu_n_tot_thrd_icount", total[ThreadInstructions]);
        self.line("gpgpu_n_tot_w_icount", total[WarpInstructions]);
        self.total.mechanism_counts.clone().iter().for_each(|(name, count)| self.line(name, count));
    }

    fn memory(&mut self, kernel: &Analysis) {
        let total = self.total.counters;
        let gb_per_s = |amounts: &Amounts, cycles| {
            let bytes = amounts.sum(&[L2ReadSectors, L2WriteSectors]) * SECTOR_BYTES;
            kernel.machine.per_second(bytes, cycles).map(|rate| rate / 1e9)
        };
        self.rate("L2_BW", gb_per_s(&kernel.amounts, kernel.result.cycles), " GB/Sec");
        self.rate("L2_BW_total", gb_per_s(&self.total, self.cycles), " GB/Sec");
        for (cache, sectors, hits) in CACHE_TOTALS {
            let (sectors, hits) = (self.total.sum(sectors), self.total.sum(hits));
            let misses = sectors.saturating_sub(hits);
            self.line(&format!("{cache}_total_cache_accesses"), sectors);
            self.line(&format!("{cache}_total_cache_misses"), misses);
            self.rate(&format!("{cache}_total_cache_miss_rate"), ratio(misses, sectors), "");
            self.line(&format!("{cache}_total_cache_pending_hits"), 0);
        }
        for (cache, access, sectors, hits) in CACHES {
            let (sectors, hits) = (total[sectors], total[hits]);
            // Scripts add MSHR_HIT to HIT, which already has the sectors that were on their way.
            for (outcome, count) in
                [("HIT", hits), ("MSHR_HIT", 0), ("MISS", sectors.saturating_sub(hits)), ("TOTAL_ACCESS", sectors)]
            {
                self.line(&format!("\t{cache}[{access}][{outcome}]"), count);
            }
        }
        self.line("\tTotal_core_cache_stats_breakdown[LOCAL_ACC_W][TOTAL_ACCESS]", total[LocalStoreSectors]);
        self.line("gpgpu_n_shmem_bkconflict", total[SharedBankConflicts]);
        self.line("gpgpu_n_l1cache_bkconflict", total[L1ExtraWavefronts]);
        self.line("total dram reads", total[DramReadSectors]);
        self.line("total dram writes", total[DramWriteSectors]);
    }

    fn energy(&mut self, prefix: &str, energy: Option<Energy>) {
        let figures = Energy::column_names().zip(Energy::columns(energy.as_ref()));
        for (name, figure) in figures.filter_map(|(name, figure)| Some((name, figure?))) {
            self.line(&format!("{prefix}{name}"), format_args!("{figure:.6e}"));
        }
    }

    /// Accel-Sim has no such lines, so sound figures get none either.
    fn doubts<'a>(&mut self, prefix: &str, partial: bool, caveats: impl Iterator<Item = &'a str>) {
        if partial {
            self.line(&format!("{prefix}partial"), 1);
        }
        caveats.for_each(|caveat| self.line(&format!("{prefix}caveat"), printable(caveat)));
    }

    fn host_time(&mut self, clock_mhz: f64) {
        let seconds = self.started.elapsed().as_secs_f64().max(f64::EPSILON);
        let instructions = self.total.counters[ThreadInstructions] as f64;
        let cycles_per_second = self.cycles as f64 / seconds;
        // Accel-Sim's scripts divide by the time, which it rounds up to a second for them.
        self.line("gpgpu_simulation_time", Elapsed((seconds as u64).max(1)));
        self.line("gpu_total_sim_rate", format_args!("{:.0}", instructions / seconds));
        self.line("gpgpu_simulation_rate", format_args!("{:.0} (inst/sec)", instructions / seconds));
        self.line("gpgpu_simulation_rate", format_args!("{cycles_per_second:.0} (cycle/sec)"));
        if self.cycles > 0 {
            self.line("gpgpu_silicon_slowdown", format_args!("{:.0}x", clock_mhz * 1e6 / cycles_per_second));
        }
    }
}

impl Report for Statistics {
    fn kernel(&mut self, kernel: &Analysis) -> Result<()> {
        self.cycles = self.cycles.max(kernel.result.start_cycle + kernel.result.cycles);
        self.total += &kernel.amounts;
        self.execution(kernel);
        self.memory(kernel);
        self.energy("warpline_", kernel.energy);
        self.host_time(kernel.machine.peaks.clock_mhz);
        self.doubts("warpline_", kernel.result.partial, kernel.result.caveats.iter().map(String::as_str));
        if kernel.result.launch.is_substitute {
            self.line("warpline_substitute", 1);
        }
        io::print(std::mem::take(&mut self.text))
    }

    fn prints_as_it_goes(&self) -> bool {
        true
    }

    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()> {
        const LIMIT: &str = "GPGPU-Sim: ** break due to reaching the maximum cycles (or instructions) **\n";
        const END: &str = "GPGPU-Sim: *** simulation thread exiting ***\nGPGPU-Sim: *** exit detected ***\n";
        let markers = match run.totals.ending {
            Ending::Finished => END.to_owned(),
            Ending::Limit => format!("{LIMIT}{END}"),
            // Without the end marker, scripts know that these are not the statistics of the whole program.
            Ending::Interrupted | Ending::IncompleteTrace => String::new(),
        };
        self.text.push('\n');
        self.line("max_total_param_size", run.totals.max_total_param_size);
        self.energy("warpline_tot_", run.energy());
        self.doubts("warpline_tot_", run.totals.is_partial(), run.totals.caveats().iter().map(String::as_str));
        self.rate("warpline_tot_substitute_share", run.totals.substitute_share().filter(|&share| share > 0.0), "");
        Ok(write!(out, "{}{markers}", self.text)?)
    }
}

struct Elapsed(u64);

impl Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(seconds) = self;
        let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
        write!(f, "{days} days, {hours} hrs, {minutes} min, {} sec ({seconds} sec)", seconds % 60)
    }
}
