//! What is compared, and under which names the profilers and the model report it.

use std::collections::BTreeMap;

use Source::{Bytes, Fraction, HitsAndMisses, HitsOf, Metric, Percent, Sum};

/// Figures by the name that their profiler gave them, as plain counts, seconds or percent.
pub(crate) type Metrics = BTreeMap<String, f64>;

const SECTOR_BYTES: f64 = 32.0;

/// Something that both the hardware and the model measure.
#[derive(Debug)]
pub(super) struct Quantity {
    /// Its key in JSON.
    pub key: &'static str,
    pub title: &'static str,
    /// A rate runs from 0 to 1. Its error is a difference, since a ratio of two small rates says little.
    pub is_rate: bool,
    /// Where to find it, best first: Nsight Compute's raw page, its older names, its details page, nvprof, AccelWattch.
    sources: &'static [Source],
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Metric(&'static str),
    /// Sectors, given as bytes.
    Bytes(&'static str),
    Sum(&'static str, &'static str),
    Percent(&'static str),
    Fraction(&'static str),
    HitsOf(&'static str, &'static str),
    HitsAndMisses(&'static str, &'static str),
}

pub(super) const ELAPSED_CYCLES: &str = "gpc__cycles_elapsed.max";
/// nvprof's cycles, which are summed over the SMs.
pub(super) const CYCLES_OF_ALL_SMS: &str = "elapsed_cycles_sm";
/// What profilers call a kernel's time. It is kept under the first name.
pub(super) const DURATIONS: [&str; 3] = ["gpu__time_duration.sum", "gpu__time_duration", "Duration"];
pub(super) const ACTIVE_CYCLES: &str = "sm__cycles_active.max";
const L1_LOADS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
const L2_READS: &str = "lts__t_sectors_srcunit_tex_op_read.sum";

pub(super) const CYCLES: Quantity = count(
    "cycles",
    "cycles",
    &[
        Metric(ELAPSED_CYCLES),
        Metric("gpc__cycles_elapsed.avg"),
        Metric("sm__cycles_elapsed.max"),
        Metric("sm__cycles_elapsed.avg"),
        Metric("gpc__elapsed_cycles_max"),
        Metric("Elapsed Cycles"),
        Metric("Elapsed_Cycles"),
        Metric("hardware_cycles"),
        Metric("cycles"),
    ],
);

pub(super) const QUANTITIES: [Quantity; 15] = [
    CYCLES,
    count(
        "warp_instructions",
        "warp instructions",
        &[
            Metric("smsp__inst_executed.sum"),
            Metric("sm__inst_executed.sum"),
            Metric("smsp__inst_executed_sum"),
            Metric("Executed Instructions"),
            Metric("inst_executed"),
        ],
    ),
    count("thread_instructions", "thread instructions", &[Metric("smsp__thread_inst_executed_pred_on.sum")]),
    rate(
        "occupancy",
        "occupancy",
        &[
            Percent("sm__warps_active.avg.pct_of_peak_sustained_active"),
            Percent("sm__active_warps_avg_per_active_cycle_pct"),
            Percent("Achieved Occupancy"),
            Fraction("achieved_occupancy"),
        ],
    ),
    count("l1_load_sectors", "L1 load sectors", &[Metric(L1_LOADS), Metric("gld_transactions"), Sum("L1_RH", "L1_RM")]),
    rate(
        "l1_load_hit_rate",
        "L1 load hit rate",
        &[
            HitsOf("l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum", L1_LOADS),
            Percent("l1tex__t_sector_pipe_lsu_mem_global_op_ld_hit_rate.pct"),
            Percent("global_hit_rate"),
            HitsAndMisses("L1_RH", "L1_RM"),
        ],
    ),
    count(
        "l1_store_sectors",
        "L1 store sectors",
        &[Metric("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"), Metric("gst_transactions"), Sum("L1_WH", "L1_WM")],
    ),
    count("shared_wavefronts", "shared wavefronts", &[Metric("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum")]),
    count(
        "l2_read_sectors",
        "L2 read sectors",
        &[Metric(L2_READS), Metric("l2_tex_read_transactions"), Sum("L2_RH", "L2_RM")],
    ),
    rate(
        "l2_read_hit_rate",
        "L2 read hit rate",
        &[
            HitsOf("lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum", L2_READS),
            Percent("l2_tex_read_hit_rate"),
            HitsAndMisses("L2_RH", "L2_RM"),
        ],
    ),
    count(
        "l2_write_sectors",
        "L2 write sectors",
        &[
            Metric("lts__t_sectors_srcunit_tex_op_write.sum"),
            Metric("l2_tex_write_transactions"),
            Sum("L2_WH", "L2_WM"),
        ],
    ),
    count(
        "dram_read_sectors",
        "DRAM read sectors",
        &[
            Metric("dram__sectors_read.sum"),
            Bytes("dram__bytes_read.sum"),
            Metric("dram__sectors_op_read.sum"),
            Bytes("dram__bytes_op_read.sum"),
            Metric("dram__read_sectors"),
            Metric("dram_read_transactions"),
            Metric("DRAM_Rd"),
        ],
    ),
    count(
        "dram_write_sectors",
        "DRAM write sectors",
        &[
            Metric("dram__sectors_write.sum"),
            Bytes("dram__bytes_write.sum"),
            Metric("dram__sectors_op_write.sum"),
            Bytes("dram__bytes_op_write.sum"),
            Metric("dram__write_sectors"),
            Metric("dram_write_transactions"),
            Metric("DRAM_Wr"),
        ],
    ),
    count("active_cycles", "active cycles, busiest SM", &[Metric(ACTIVE_CYCLES)]),
    count(
        "mean_active_cycles",
        "active cycles, mean SM",
        &[Metric("sm__cycles_active.avg"), Metric("SM Active Cycles")],
    ),
];

const fn count(key: &'static str, title: &'static str, sources: &'static [Source]) -> Quantity {
    Quantity { key, title, is_rate: false, sources }
}

const fn rate(key: &'static str, title: &'static str, sources: &'static [Source]) -> Quantity {
    Quantity { key, title, is_rate: true, sources }
}

impl Quantity {
    /// Its value for one kernel. A hit rate without accesses is absent.
    pub(super) fn of(&self, metrics: &Metrics) -> Option<f64> {
        self.over(&[metrics])
    }

    /// Its value for several kernels together: the total of a count, hits over accesses, or else a rate's mean over
    /// time.
    pub(super) fn over(&self, kernels: &[&Metrics]) -> Option<f64> {
        let total = |name: &str| kernels.iter().map(|metrics| metrics.get(name)).sum::<Option<f64>>();
        let divide = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let mean = |name: &str| {
            let weights = || kernels.iter().map(|metrics| CYCLES.of(metrics).unwrap_or(1.0));
            let weighted = kernels.iter().zip(weights()).map(|(metrics, weight)| Some(metrics.get(name)? * weight));
            divide(weighted.sum::<Option<f64>>()?, weights().sum())
        };
        self.sources.iter().find_map(|source| match *source {
            Metric(name) => total(name),
            Bytes(name) => Some(total(name)? / SECTOR_BYTES),
            Sum(hits, misses) => Some(total(hits)? + total(misses)?),
            Percent(name) => Some(mean(name)? / 100.0),
            Fraction(name) => mean(name),
            HitsOf(hits, accesses) => divide(total(hits)?, total(accesses)?),
            HitsAndMisses(hits, misses) => divide(total(hits)?, total(hits)? + total(misses)?),
        })
    }
}

impl Source {
    fn metrics(self) -> impl Iterator<Item = &'static str> {
        let (first, second) = match self {
            Metric(name) | Bytes(name) | Percent(name) | Fraction(name) => (name, None),
            Sum(first, second) | HitsOf(first, second) | HitsAndMisses(first, second) => (first, Some(second)),
        };
        std::iter::once(first).chain(second)
    }
}

/// The metric that a column called `title` holds, if any comparison reads it. People retype titles, so
/// `Hardware cycles` is `hardware_cycles`. The rest of a profile is not interpreted.
pub(super) fn compared_metric(title: &str) -> Option<&str> {
    fn plain(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().map(|byte| if byte == b' ' { b'_' } else { byte.to_ascii_lowercase() })
    }
    let sources = QUANTITIES.iter().flat_map(|quantity| quantity.sources).flat_map(|source| source.metrics());
    let alike = sources
        .chain([CYCLES_OF_ALL_SMS])
        .chain(DURATIONS)
        .filter(|name| name.len() == title.len() && plain(name).eq(plain(title)));
    let is_stall = || title.starts_with("smsp__") && !stalls(std::iter::once((title, 0.0))).is_empty();
    // The exact spelling wins: `Achieved Occupancy` is in percent, and `achieved_occupancy` a fraction.
    alike.min_by_key(|&name| name != title).or_else(|| is_stall().then_some(title))
}

/// Whether `metric` holds a percentage, a fraction or a ratio.
pub(super) fn is_rate(metric: &str) -> bool {
    let mut sources = QUANTITIES.iter().flat_map(|quantity| quantity.sources);
    metric.ends_with(".ratio")
        || sources.any(|source| matches!(*source, Percent(name) | Fraction(name) if name == metric))
}

/// The stall reasons among `metrics`, in figures that compare with one another.
pub(super) fn stalls<'a>(metrics: impl Iterator<Item = (&'a str, f64)> + Clone) -> BTreeMap<&'a str, f64> {
    const SPELLINGS: [(&str, &str); 3] = [
        ("smsp__warps_issue_stalled_", ".sum"),
        ("smsp__average_warps_issue_stalled_", "_per_issue_active.ratio"),
        ("smsp__average_warp_latency_issue_stalled_", ".ratio"),
    ];
    let spelt = |(prefix, suffix): (&str, &str)| -> BTreeMap<_, _> {
        let reason = |(name, value): (&'a str, f64)| Some((name.strip_prefix(prefix)?.strip_suffix(suffix)?, value));
        // A selected warp issues, which is no stall.
        metrics.clone().filter_map(reason).filter(|&(reason, _)| reason != "selected").collect()
    };
    SPELLINGS.into_iter().map(spelt).find(|reasons| !reasons.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metrics(entries: &[(&str, f64)]) -> Metrics {
        entries.iter().map(|&(name, value)| (name.to_owned(), value)).collect()
    }

    fn value(key: &str, kernels: &[&Metrics]) -> Option<f64> {
        QUANTITIES.iter().find(|quantity| quantity.key == key).unwrap().over(kernels)
    }

    #[test]
    fn the_hit_rate_of_an_application_weighs_kernels_by_their_accesses() {
        let busy = metrics(&[("L1_RH", 90.0), ("L1_RM", 0.0)]);
        let light = metrics(&[("L1_RH", 0.0), ("L1_RM", 10.0)]);
        let idle = metrics(&[("L1_RH", 0.0), ("L1_RM", 0.0)]);
        assert_eq!(value("l1_load_hit_rate", &[&busy, &light, &idle]), Some(0.9));
        assert_eq!(value("l1_load_hit_rate", &[&idle]), None);
        assert_eq!(value("l1_load_sectors", &[&busy, &light]), Some(100.0));
    }

    #[test]
    fn occupancy_is_a_mean_over_time() {
        let long = metrics(&[("cycles", 3000.0), ("Achieved Occupancy", 100.0)]);
        let short = metrics(&[("cycles", 1000.0), ("Achieved Occupancy", 0.0)]);
        assert_eq!(value("occupancy", &[&long, &short]), Some(0.75));
    }

    #[test]
    fn no_metric_is_taken_for_another() {
        let mut names = QUANTITIES.iter().flat_map(|quantity| quantity.sources).flat_map(|source| source.metrics());
        assert!(names.all(|name| compared_metric(name) == Some(name)));
    }

    #[test]
    fn a_total_needs_every_kernel() {
        let measured = metrics(&[("dram__bytes_read.sum", 64.0)]);
        assert_eq!(value("dram_read_sectors", &[&measured]), Some(2.0));
        assert_eq!(value("dram_read_sectors", &[&measured, &Metrics::new()]), None);
    }
}
