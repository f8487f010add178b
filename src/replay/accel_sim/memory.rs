//! Accel-Sim's options for the crossbar, L2 and DRAM.

use anyhow::Result;

use super::cache::{Cache, WriteMiss, Writes};
use super::description::{Clocks, Mapping, number};

/// A sector travels with a header of 8 bytes.
const SECTOR_BYTES: f64 = 32.0;
const PACKET_BYTES: u32 = 40;

/// The deepest DRAM queue of the model, which stands for Accel-Sim's unlimited one.
const MAX_DRAM_QUEUE: u32 = 256;
const MAX_MERGE_ENTRIES: u32 = 1024;
/// The model has no limit on the misses of a slice, and this many are as good as none.
const VOLTA_L2_MSHRS: u32 = 192;

/// The fields of `-gpgpu_dram_timing_opt` that are times, and their keys.
const DRAM_TIMES: [(&str, &str); 7] = [
    ("CL", "cl_ns"),
    ("RCD", "rcd_ns"),
    ("RP", "rp_ns"),
    ("RAS", "ras_ns"),
    ("WR", "wr_ns"),
    ("RRD", "rrd_ns"),
    ("CDLR", "turnaround_ns"),
];

impl Mapping<'_> {
    pub(super) fn memory(&mut self, clocks: Option<Clocks>) -> Result<()> {
        self.copy("dram.channels", "gpgpu_n_mem")?;
        self.crossbar(clocks)?;
        self.l2()?;
        self.what_if()?;
        self.dram()?;
        self.dram_speed(clocks)
    }

    fn crossbar(&mut self, clocks: Option<Clocks>) -> Result<()> {
        // Accel-Sim spends the whole way to L2 and back in one queue. The model needs some of it in the crossbar.
        let name = "gpgpu_l2_rop_latency";
        if let Some(cycles) = self.whole(name)? {
            let one_way = (cycles / 5 * 2).max(1);
            self.set("crossbar.latency_cycles", one_way, name);
            self.set("l2.latency_cycles", cycles.saturating_sub(2 * one_way), name);
        }
        let speed = clocks.map_or(1.0, |clocks| clocks.crossbar_mhz / clocks.sm_mhz);
        let flit_bytes = self.options.get("icnt_flit_size", number::<std::num::NonZeroU32>)?;
        for key in ["crossbar.request_bytes_per_cycle", "crossbar.response_bytes_per_cycle"] {
            if let Some(flit_bytes) = flit_bytes {
                let flits = PACKET_BYTES.div_ceil(flit_bytes.get());
                self.set(key, speed * SECTOR_BYTES / f64::from(flits), "icnt_flit_size");
            } else if speed != 1.0 {
                self.set(key, speed * self.current(key), "gpgpu_clock_domains");
            }
        }
        Ok(())
    }

    /// The options that take caches or their misses away.
    fn what_if(&mut self) -> Result<()> {
        self.derive("l2.keeps_copies", "gpgpu_perf_sim_memcpy", |warms| Ok(number::<u32>(warms)? != 0))?;
        for (name, key, value) in [
            ("gpgpu_cache:dl2_texture_only", "l2.enabled", false),
            ("l2_ideal", "ideal.l2", true),
            ("gpgpu_perfect_mem", "ideal.l1", true),
            ("gpgpu_perfect_mem", "ideal.l2", true),
        ] {
            if self.switch(name)? == Some(true) {
                self.set(key, value, name);
            }
        }
        Ok(())
    }

    fn l2(&mut self) -> Result<()> {
        let name = "gpgpu_cache:dl2";
        let cache = self.options.get(name, Cache::parse)?;
        // The cache string is that of one slice, and a channel has one unless the options say otherwise.
        let is_sized = cache.as_ref().is_some_and(Option::is_some) && self.whole("gpgpu_n_mem")?.is_some();
        if let Some(per_channel) = self.whole("gpgpu_n_sub_partition_per_mchannel")?.or(is_sized.then_some(1)) {
            let slices = per_channel.saturating_mul(self.current("dram.channels") as u32);
            self.set("l2.slices", slices, "gpgpu_n_mem x -gpgpu_n_sub_partition_per_mchannel");
            self.set("l2.partitions", 1, "gpgpu_n_chiplet_partition is 1 by default");
        }
        self.copy("l2.partitions", "gpgpu_n_chiplet_partition")?;
        match cache {
            Some(Some(cache)) => self.l2_slice(&cache, name),
            Some(None) => self.set("l2.enabled", false, name),
            None => {}
        }
        self.copy("l2.max_merged_reads", "gpgpu_lrc_max_merged")?;
        self.derive("l2.merge_entries", "gpgpu_lrc_max_entries", |entries| {
            Ok(number::<u32>(entries)?.min(MAX_MERGE_ENTRIES).next_power_of_two())
        })?;
        if self.switch("gpgpu_lrc_enabled")? == Some(false) {
            self.set("l2.max_merged_reads", 1, "gpgpu_lrc_enabled");
        }
        Ok(())
    }

    fn l2_slice(&mut self, cache: &Cache, name: &str) {
        self.set("l2.size_kib", cache.kib.saturating_mul(self.current("l2.slices") as u32), name);
        self.set("l2.ways", cache.ways, name);
        self.set("l2.replacement", cache.replacement, name);
        self.set("l2.fill_bytes", cache.fill_bytes, name);
        if let Some(bytes) = cache.port_bytes {
            self.set("l2.slice_bytes_per_l2_cycle", bytes, name);
        }
        let stores = match (cache.writes, cache.write_miss) {
            (Writes::Evict | Writes::LocalBack, _) => "evict",
            (_, WriteMiss::NoAllocation) => "update",
            _ => "allocate",
        };
        self.set("l2.stores", stores, name);
        if cache.writes == Writes::Through {
            self.set("l2.dirty_percent", 0, name);
        }
        if cache.write_miss == WriteMiss::Fetch {
            self.set("l2.slice_partial_lines", 0, name);
        }
        let mut parts = cache.parts_left_out(["m", "P", "4", "32"]);
        parts.extend((cache.mshr_entries < VOLTA_L2_MSHRS).then(|| format!("the {} MSHRs", cache.mshr_entries)));
        parts.extend((cache.writes == Writes::LocalBack).then(|| "the write-back of local stores".to_owned()));
        parts.into_iter().for_each(|part| self.options.leave_out(name, part));
    }

    fn dram(&mut self) -> Result<()> {
        self.choose("dram.scheduler", "gpgpu_dram_scheduler", &[("0", "fcfs"), ("1", "fr-fcfs")])?;
        self.derive("dram.queue_requests", "gpgpu_frfcfs_dram_sched_queue_size", |size| {
            Ok(Some(number(size)?).filter(|size| (1..MAX_DRAM_QUEUE).contains(size)).unwrap_or(MAX_DRAM_QUEUE))
        })?;
        let sm_mhz = self.current("sm.clock_mhz");
        self.derive("dram.controller_ns", "dram_latency", |cycles| Ok(f64::from(number::<u32>(cycles)?) * 1e3 / sm_mhz))
    }

    fn dram_speed(&mut self, clocks: Option<Clocks>) -> Result<()> {
        let of_base = |key| self.base.number(key).expect("the key is a number");
        let (base_mhz, base_gb_per_s) = (of_base("device.memory_clock_mhz"), of_base("dram.bandwidth_gb_per_s"));
        let base_bus_bytes = base_gb_per_s * 1e3 / (of_base("dram.channels") * base_mhz * 2.0);
        let dram_mhz = clocks.map_or(base_mhz, |clocks| clocks.dram_mhz);
        let mut bytes = self.current("dram.channels");
        for (name, default) in [
            ("gpgpu_dram_buswidth", base_bus_bytes),
            ("gpgpu_n_mem_per_ctrlr", 1.0),
            ("dram_data_command_freq_ratio", 2.0),
        ] {
            bytes *= self.whole(name)?.map_or(default, f64::from);
        }
        let gb_per_s = bytes * dram_mhz / 1e3;
        if (gb_per_s - base_gb_per_s).abs() > 1e-3 {
            self.set("dram.bandwidth_gb_per_s", gb_per_s, "gpgpu_dram_buswidth at its clock, on every channel");
        }

        let (name, mut left_out) = ("gpgpu_dram_timing_opt", Vec::new());
        for (field, clocks) in self.options.get(name, timing_fields)?.unwrap_or_default() {
            if field == "nbk" {
                self.set("dram.banks", clocks, name);
                self.set("dram.refresh_ns", 0, "gpgpu_dram_timing_opt has no refresh");
            } else if let Some((_, key)) = DRAM_TIMES.iter().find(|(theirs, _)| *theirs == field) {
                self.set(&format!("dram.{key}"), f64::from(clocks) * 1e3 / dram_mhz, name);
            } else {
                left_out.push(format!("{field}={clocks}"));
            }
        }
        if !left_out.is_empty() {
            self.options.leave_out(name, left_out.join(":"));
        }
        if self.switch("dram_elimnate_rw_turnaround")? == Some(true) {
            self.set("dram.turnaround_ns", 0, "dram_elimnate_rw_turnaround");
        }
        Ok(())
    }
}

/// Reads `nbk=16:CCD=1:...`, or the older form that has the numbers alone.
fn timing_fields(text: &str) -> Result<Vec<(String, u32)>> {
    let mut order = "nbk CCD RRD RCD RAS RP RC CL WL CDLR WR nbkgrp CCDL RTPL".split(' ');
    let fields = text.split(':').filter(|field| !field.trim().is_empty()).map(|field| {
        let (name, value) = field.split_once('=').unwrap_or((order.next().unwrap_or_default(), field));
        Ok((name.trim().to_owned(), number(value)?))
    });
    fields.collect()
}
