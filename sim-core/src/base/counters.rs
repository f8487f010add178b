//! What the model counts. To add a counter or a stall reason, declare it here; every output then has it.
//!
//! Whatever Nsight Compute also counts has the name that it has there.

use std::marker::PhantomData;
use std::ops::{AddAssign, Index, IndexMut};

/// A count for each member of [`Counter`] or of [`Stall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<K, const N: usize>([u64; N], PhantomData<K>);

impl<K, const N: usize> Counts<K, N> {
    /// The sum of all counts.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        self.0.iter_mut()
    }
}

impl<K, const N: usize> Default for Counts<K, N> {
    fn default() -> Self {
        Self([0; N], PhantomData)
    }
}

impl<K, const N: usize> AddAssign<&Self> for Counts<K, N> {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, count)| *sum += count);
    }
}

macro_rules! declare {
    ($(#[$doc:meta])* $key:ident in $(#[$counts_doc:meta])* $counts:ident {
        $(#[doc = $help:literal] $variant:ident = $name:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $key { $(#[doc = $help] $variant,)* }

        impl $key {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in Nsight Compute, or one that starts with `warpline__` where that has none.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// A sentence that explains it.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $help.trim_ascii(),)* }
            }
        }

        $(#[$counts_doc])*
        pub type $counts = Counts<$key, { $key::ALL.len() }>;

        impl $counts {
            /// Each count with its key.
            pub fn iter(&self) -> impl Iterator<Item = ($key, u64)> + '_ {
                $key::ALL.iter().copied().zip(self.0.iter().copied())
            }
        }

        impl Index<$key> for $counts {
            type Output = u64;
            #[inline]
            fn index(&self, key: $key) -> &u64 {
                &self.0[key as usize]
            }
        }

        impl IndexMut<$key> for $counts {
            #[inline]
            fn index_mut(&mut self, key: $key) -> &mut u64 {
                &mut self.0[key as usize]
            }
        }
    };
}

declare! {
    /// What a resident warp did in a cycle. Nsight Compute counts each as `smsp__warps_issue_stalled_NAME.sum`.
    Stall in
    /// Warp cycles by reason. They add up to [`Counter::WarpCycles`].
    Stalls {
        /// The warp issued an instruction.
        Selected = "selected",
        /// Waiting out the fixed latency of an earlier instruction.
        Wait = "wait",
        /// Ready, but the scheduler chose another warp.
        NotSelected = "not_selected",
        /// Waiting for an execution pipe.
        MathPipeThrottle = "math_pipe_throttle",
        /// Held while earlier instructions read their register banks.
        DispatchStall = "dispatch_stall",
        /// Waiting for global, local, texture or remote shared memory, or for an mbarrier.
        LongScoreboard = "long_scoreboard",
        /// Waiting for shared memory, a constant load or a special function.
        ShortScoreboard = "short_scoreboard",
        /// Waiting for an instruction to be fetched.
        NoInstruction = "no_instruction",
        /// Waiting for a branch's target and mask.
        BranchResolving = "branch_resolving",
        /// Waiting for other warps at a barrier.
        Barrier = "barrier",
        /// Waiting to hand over a warp-group product, or for its result.
        Gmma = "gmma",
        /// Waiting for room in the queue for shared memory and special functions.
        MioThrottle = "mio_throttle",
        /// Waiting for room in the queue for global and local memory.
        LgThrottle = "lg_throttle",
        /// Waiting for the texture unit.
        TexThrottle = "tex_throttle",
        /// Waiting for a constant operand that missed its cache.
        ImcMiss = "imc_miss",
        /// Waiting at a memory fence.
        Membar = "membar",
        /// Asleep in `NANOSLEEP`.
        Sleeping = "sleeping",
        /// Exited, and waiting for its last memory instructions to leave.
        Drain = "drain",
    }
}

declare! {
    /// An event that is counted for each kernel.
    Counter in
    /// The counts of one kernel.
    Counters {
        /// Cycles from the launch to the end of the kernel.
        ElapsedCycles = "gpc__cycles_elapsed.max",
        /// Cycles in which the busiest SM held a block of the kernel.
        MaxActiveCycles = "sm__cycles_active.max",
        /// Cycles in which an SM held a block of the kernel, summed over SMs.
        ActiveCycles = "sm__cycles_active.sum",
        /// Cycles of residence, summed over warps.
        WarpCycles = "sm__warps_active.sum",
        /// Blocks that started.
        Blocks = "sm__ctas_launched.sum",
        /// Warp instructions.
        WarpInstructions = "smsp__inst_executed.sum",
        /// Lanes that were active and not predicated off.
        ThreadInstructions = "smsp__thread_inst_executed_pred_on.sum",
        /// Those of them in single-precision additions and multiplications.
        Fp32Lanes = "warpline__fp32_lanes.sum",
        /// Those in double-precision arithmetic.
        Fp64Lanes = "warpline__fp64_lanes.sum",
        /// Those in half-precision arithmetic, each of which takes two values.
        Fp16Lanes = "warpline__fp16_lanes.sum",
        /// Those in integer multiplications.
        ImadLanes = "warpline__imad_lanes.sum",
        /// Those in integer additions, logic, comparisons and moves, on whichever pipe.
        AluLanes = "warpline__alu_lanes.sum",
        /// Those in special functions, slow conversions and bit counts.
        XuLanes = "warpline__xu_lanes.sum",
        /// Those in texture and surface operations.
        TextureLanes = "warpline__texture_lanes.sum",
        /// Reads and writes of one lane's 32-bit register, apart from those of warp-group products.
        RegisterAccesses = "warpline__register_accesses.sum",
        /// Multiply-adds of matrix products, weighted by their inputs so that one on 16 bits counts as 1.
        TensorWork = "warpline__tensor_work.sum",
        /// Wavefronts in which warp-group products read their operands from shared memory.
        ProductWavefronts = "warpline__product_wavefronts.sum",
        /// Global loads, asynchronous copies included.
        GlobalLoadRequests = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
        /// Sectors that global loads asked for.
        GlobalLoadSectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
        /// Those of them that were in L1 or on their way.
        GlobalLoadHits = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum",
        /// Global stores.
        GlobalStoreRequests = "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
        /// Sectors that global stores wrote.
        GlobalStoreSectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
        /// Those of them that were in L1.
        GlobalStoreHits = "l1tex__t_sectors_pipe_lsu_mem_global_op_st_lookup_hit.sum",
        /// Sectors of global atomics that return a value.
        AtomicSectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum",
        /// Sectors of global reductions.
        ReductionSectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum",
        /// Sectors that local loads asked for.
        LocalLoadSectors = "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
        /// Those of them that were in L1 or on their way.
        LocalLoadHits = "l1tex__t_sectors_pipe_lsu_mem_local_op_ld_lookup_hit.sum",
        /// Sectors that local stores wrote.
        LocalStoreSectors = "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
        /// Sectors that textures and surfaces read and wrote.
        TextureSectors = "l1tex__t_sectors_pipe_tex.sum",
        /// Those of them that were in L1 or on their way.
        TextureHits = "l1tex__t_sectors_pipe_tex_lookup_hit.sum",
        /// Sectors that TMA loads brought, counted for each block that got them.
        TmaLoadSectors = "l1tex__m_xbar2l1tex_read_sectors_mem_global_op_tma_ld.sum",
        /// Sectors that TMA stored.
        TmaStoreSectors = "l1tex__m_l1tex2xbar_write_sectors_mem_global_op_tma_st.sum",
        /// Sectors of TMA reductions.
        TmaReductionSectors = "l1tex__m_l1tex2xbar_write_sectors_mem_global_op_tma_red.sum",
        /// Bytes that SMs sent to other blocks of their clusters.
        ClusterBytes = "l1tex__m_l1tex2xbar_write_bytes_mem_dshared.sum",
        /// Cycles in which a tensor core was busy, summed over sub-cores.
        TensorCycles = "smsp__pipe_tensor_cycles_active.sum",
        /// Polls that would have failed while warps waited. They are in no other count.
        FailedPolls = "warpline__failed_polls.sum",
        /// Wavefronts in L1 beyond the first of each global or local access, because tags or banks were in use.
        L1ExtraWavefronts = "warpline__l1_extra_passes.sum",
        /// Shared-memory instructions with a lane set.
        SharedRequests = "warpline__shared_requests.sum",
        /// Wavefronts of shared-memory accesses and shuffles.
        SharedWavefronts = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
        /// Those of them that bank conflicts added.
        SharedBankConflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
        /// Sectors that SMs read from L2.
        L2ReadSectors = "lts__t_sectors_srcunit_tex_op_read.sum",
        /// Those of them that the SM's own partition had or was fetching.
        L2ReadHits = "lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum",
        /// Sectors that SMs wrote to L2.
        L2WriteSectors = "lts__t_sectors_srcunit_tex_op_write.sum",
        /// Those of them whose line was present.
        L2WriteHits = "lts__t_sectors_srcunit_tex_op_write_lookup_hit.sum",
        /// Sectors that crossed between the L2 partitions.
        L2FabricSectors = "lts__t_sectors_srcunit_ltcfabric.sum",
        /// Sectors that L2 looked up, from any source.
        L2Sectors = "lts__t_sectors.sum",
        /// Sectors read from DRAM.
        DramReadSectors = "dram__sectors_read.sum",
        /// Sectors written to DRAM.
        DramWriteSectors = "dram__sectors_write.sum",
        /// Sectors that SMs read from the host's memory.
        HostReadSectors = "lts__t_sectors_aperture_sysmem_op_read.sum",
        /// Sectors that SMs wrote to the host's memory.
        HostWriteSectors = "lts__t_sectors_aperture_sysmem_op_write.sum",
        /// DRAM requests that found their row open.
        DramRowHits = "warpline__dram_row_hits.sum",
        /// DRAM requests that had to open their row.
        DramRowMisses = "warpline__dram_row_misses.sum",
    }
}
