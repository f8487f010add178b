//! Accel-Sim's options for launches, SMs and their caches.

use anyhow::{Context, Result, ensure};
use warpline_parser::WARP_SIZE;

use super::cache::{Cache, WriteMiss, Writes};
use super::description::{Mapping, number};

impl Mapping<'_> {
    pub(super) fn sms(&mut self) -> Result<()> {
        self.launches()?;
        self.resources()?;
        self.pipes()?;
        self.shared_memory_and_l1()?;
        self.fetch()
    }

    fn launches(&mut self) -> Result<()> {
        self.copy("launch.overhead_cycles", "gpgpu_kernel_launch_latency")?;
        if self.whole("gpgpu_kernel_launch_latency")?.is_some() {
            self.set("launch.finish_cycles", 0, "gpgpu_kernel_launch_latency is all of a launch's fixed time");
        }
        if let Some(cycles) = self.whole("gpgpu_TB_launch_latency")?.filter(|&cycles| cycles > 0) {
            self.set("launch.block_interval_cycles", cycles, "gpgpu_TB_launch_latency");
        }
        // Accel-Sim runs one kernel at a time unless this switch is on.
        let kernels = self.whole("gpgpu_max_concurrent_kernel")?;
        match (self.whole("gpgpu_concurrent_kernel_sm")?, kernels) {
            (None | Some(0), _) => self.set("launch.max_concurrent_kernels", 1, "gpgpu_concurrent_kernel_sm is off"),
            (_, Some(kernels)) => self.set("launch.max_concurrent_kernels", kernels, "gpgpu_max_concurrent_kernel"),
            (_, None) => {}
        }
        Ok(())
    }

    fn resources(&mut self) -> Result<()> {
        let (clusters, cores) = (self.whole("gpgpu_n_clusters")?, self.whole("gpgpu_n_cores_per_cluster")?);
        if clusters.or(cores).is_some() {
            let (clusters, cores) = (clusters.unwrap_or(self.current("sm.count") as u32), cores.unwrap_or(1));
            self.set("sm.count", clusters.saturating_mul(cores), "gpgpu_n_clusters x -gpgpu_n_cores_per_cluster");
        }
        self.derive("sm.max_warps", "gpgpu_shader_core_pipeline", |value| {
            // Early versions go on with the width of the pipeline.
            let numbers: Vec<u32> = value.split(':').map(number).collect::<Result<_>>()?;
            let &[threads, lanes] = numbers.first_chunk().context("expected threads and lanes, such as 2048:32")?;
            ensure!(lanes as usize == WARP_SIZE, "traces have warps of {WARP_SIZE} lanes");
            Ok(threads / lanes)
        })?;
        self.copy("sm.max_blocks", "gpgpu_shader_cta")?;
        self.copy("sm.registers", "gpgpu_shader_registers")?;
        self.copy("sm.sub_cores", "gpgpu_num_sched_per_core")?;
        let sub_cores = self.sub_cores();
        // Beyond four banks for a sub-core, conflicts are as good as gone.
        self.derive("sm.register_banks", "gpgpu_num_reg_banks", |banks| {
            Ok((number::<u32>(banks)? / sub_cores).clamp(1, 4))
        })?;
        self.choose("sm.scheduler", "gpgpu_scheduler", &[("lrr", "lrr"), ("gto", "gto")])
    }

    pub(super) fn sub_cores(&self) -> u32 {
        (self.current("sm.sub_cores") as u32).max(1)
    }

    fn shared_memory_and_l1(&mut self) -> Result<()> {
        self.copy("shared.banks", "gpgpu_shmem_num_banks")?;
        self.copy("shared.latency_cycles", "gpgpu_smem_latency")?;
        let cache = self.l1()?;
        let (bytes, default_bytes) = (self.whole("gpgpu_shmem_size")?, self.whole("gpgpu_shmem_sizeDefault")?);
        if bytes.zip(default_bytes).is_some_and(|(bytes, default_bytes)| bytes != default_bytes) {
            self.options.leave_out("gpgpu_shmem_sizeDefault", "a size other than that of -gpgpu_shmem_size".into());
        }
        let shared_kib = bytes.or(default_bytes).map(|bytes| bytes / 1024);
        if shared_kib.is_some() {
            self.set("shared.reserved_bytes", 0, "gpgpu_shmem_size is all for blocks");
        }
        let unified_kib = self.whole("gpgpu_unified_l1d_size")?.filter(|&kib| kib > 0);
        if let Some(kib) = unified_kib {
            self.set("l1.size_kib", kib, "gpgpu_unified_l1d_size");
        }
        self.carveouts(shared_kib)?;
        if !self.switch("gpgpu_adaptive_cache_config")?.unwrap_or(unified_kib.is_some() || cache.is_none()) {
            // L1 and shared memory are apart, each with its own size.
            let shared_kib = shared_kib.unwrap_or(self.base.shared_bytes_for_each(1, None).div_ceil(1024));
            self.set("shared.carveouts_kib", vec![shared_kib], "gpgpu_shmem_size");
            if let Some(cache) = cache {
                self.set("l1.size_kib", cache.kib.saturating_add(shared_kib), "gpgpu_cache:dl1 + -gpgpu_shmem_size");
            }
        }
        Ok(())
    }

    /// Describes L1 but for its size, and gives its cache string.
    fn l1(&mut self) -> Result<Option<Cache>> {
        self.copy("l1.latency_cycles", "gpgpu_l1_latency")?;
        self.copy("l1.tags_per_cycle", "gpgpu_l1_banks")?;
        self.derive("l1.outlasts_kernels", "gpgpu_flush_l1_cache", |flushes| Ok(number::<u32>(flushes)? == 0))?;
        if self.switch("gpgpu_gmem_skip_L1D")? == Some(true) {
            self.set("l1.holds", "local", "gpgpu_gmem_skip_L1D");
        }
        let name = "gpgpu_cache:dl1";
        let Some(cache) = self.options.get(name, Cache::parse)? else { return Ok(None) };
        let Some(cache) = cache else {
            self.set("l1.holds", "nothing", name);
            return Ok(None);
        };
        let (writes_back, stores) = match (cache.writes, cache.write_miss) {
            (Writes::Back, _) => ("all", "allocate"),
            (Writes::LocalBack, _) => ("local", "evict"),
            (Writes::Evict, _) => ("nothing", "evict"),
            (Writes::Through, WriteMiss::NoAllocation) => ("nothing", "update"),
            (Writes::Through, _) => ("nothing", "allocate"),
        };
        self.set("l1.writes_back", writes_back, name);
        self.set("l1.stores", stores, name);
        self.set("l1.ways", cache.ways, name);
        self.set("l1.fill_bytes", cache.fill_bytes, name);
        self.set("l1.replacement", cache.replacement, name);
        self.set("l1.max_read_requests", cache.mshr_entries, name);
        self.set("l1.reserved_kib", 0, name);
        let mut parts = cache.parts_left_out(["m", "L", "8", "16"]);
        if cache.write_miss == WriteMiss::Fetch
            || (cache.writes, cache.write_miss) == (Writes::Back, WriteMiss::NoAllocation)
        {
            parts.push("the policy for a write that misses".into());
        }
        parts.into_iter().for_each(|part| self.options.leave_out(name, part));
        Ok(Some(cache))
    }

    /// An L1 that gives each kernel the least shared memory that it needs, and at most `shared_kib`.
    fn carveouts(&mut self, shared_kib: Option<u32>) -> Result<()> {
        let list = |list: &str| list.split(',').map(number).collect::<Result<Vec<u32>>>();
        let mut sizes = self.options.get("gpgpu_shmem_option", list)?.unwrap_or_default();
        sizes.retain(|&size| shared_kib.is_none_or(|most| size < most));
        sizes.extend(shared_kib);
        sizes.sort_unstable();
        if !sizes.is_empty() {
            self.set("shared.carveouts_kib", sizes, "gpgpu_shmem_option, up to -gpgpu_shmem_size");
        }
        Ok(())
    }

    fn fetch(&mut self) -> Result<()> {
        self.derive("fetch.instruction_kib", "gpgpu_cache:il1", |cache| Ok(Cache::parse_present(cache)?.kib))?;
        // A constant bank has 64 KiB.
        self.derive("fetch.constant_kib", "gpgpu_const_cache:l1", |cache| {
            Ok(Cache::parse_present(cache)?.kib.min(64))
        })?;
        let name = "gpgpu_perfect_inst_const_cache";
        if self.switch(name)? == Some(true) {
            let free =
                [("gpc_kib", 1024), ("preload_kib", 1024), ("gpc_latency_cycles", 0), ("line_interval_cycles", 0)];
            free.into_iter().for_each(|(key, value)| self.set(&format!("fetch.{key}"), value, name));
        }
        Ok(())
    }
}
