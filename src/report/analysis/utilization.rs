//! How near each unit came to its peak.

use serde::Serialize;
use warpline_sim_core::Counter;

use super::{Analysis, SECTOR_BYTES};
use crate::io::number::ratio;

/// A part of the GPU that has a peak throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Issue,
    Fp32,
    Fp64,
    Fp16,
    Tensor,
    /// The data banks that L1 and shared memory have in common.
    L1,
    L2,
    Dram,
    /// Its busier direction. Only a kernel that uses pinned memory has a share of it.
    HostLink,
}

impl Unit {
    const ALL: [Self; 9] =
        [Self::Issue, Self::Fp32, Self::Fp64, Self::Fp16, Self::Tensor, Self::L1, Self::L2, Self::Dram, Self::HostLink];

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Issue => "issue",
            Self::Fp32 => "FP32",
            Self::Fp64 => "FP64",
            Self::Fp16 => "FP16",
            Self::Tensor => "tensor cores",
            Self::L1 => "L1 and shared memory",
            Self::L2 => "L2",
            Self::Dram => "DRAM",
            Self::HostLink => "host link",
        }
    }
}

/// The operations of a multiply-add on all lanes.
const WARP_FLOPS: u64 = 64;

impl Analysis<'_> {
    /// Each unit's share of its peak: for a part of the SM over the cycles in which the SM held a block, and for the
    /// others over the cycles in which the kernel ran. Empty if it never did.
    pub(crate) fn utilization(&self) -> impl Iterator<Item = (Unit, f64)> {
        Unit::ALL.into_iter().filter_map(|unit| Some((unit, self.utilization_of(unit)?)))
    }

    pub(super) fn utilization_of(&self, unit: Unit) -> Option<f64> {
        use Counter::*;
        let peaks = &self.machine.peaks;
        let sm_cycles = self.count(ActiveCycles) as f64 / self.machine.sms;
        let cycles = self.amounts.running_cycles as f64;
        let (work, capacity) = match unit {
            Unit::Issue => (self.count(WarpInstructions), peaks.warp_instructions * sm_cycles),
            Unit::Fp32 => (self.flops.instructions.fp32 * WARP_FLOPS, peaks.fp32_flops * sm_cycles),
            Unit::Fp64 => (self.flops.instructions.fp64 * WARP_FLOPS, peaks.fp64_flops * sm_cycles),
            Unit::Fp16 => (self.busier_fp16_pipe() * 2 * WARP_FLOPS, peaks.fp16_flops * sm_cycles),
            // Each sub-core has one.
            Unit::Tensor => (self.product_cycles(), peaks.warp_instructions * sm_cycles),
            Unit::L1 => {
                let wavefronts = [SharedWavefronts, GlobalLoadRequests, GlobalStoreRequests, L1ExtraWavefronts];
                // Local requests are not counted, but a word for each lane is four sectors.
                let local_requests = self.amounts.sum(&[LocalLoadSectors, LocalStoreSectors]) / 4;
                (self.amounts.sum(&wavefronts) + local_requests, self.count(ActiveCycles) as f64)
            }
            Unit::L2 => (self.count(L2Sectors) * SECTOR_BYTES, peaks.l2_bytes * cycles),
            Unit::Dram => (self.amounts.dram_bytes(), peaks.dram_bytes * cycles),
            Unit::HostLink => match self.count(HostReadSectors).max(self.count(HostWriteSectors)) {
                0 => return None,
                sectors => (sectors * SECTOR_BYTES, peaks.host_link_bytes * cycles),
            },
        };
        // Work is counted when it starts, and the last of it can outlast the kernel.
        (capacity > 0.0).then(|| (work as f64 / capacity).min(1.0))
    }

    fn busier_fp16_pipe(&self) -> u64 {
        self.flops.instructions.fp16.max(self.flops.instructions.borrowing_fp16)
    }

    /// The cycles in which tensor cores multiplied matrices, summed over sub-cores.
    fn product_cycles(&self) -> u64 {
        let peaks = &self.machine.peaks;
        let fp16_cycles = (peaks.warp_instructions * (2 * WARP_FLOPS) as f64 / peaks.fp16_flops).round() as u64;
        self.count(Counter::TensorCycles).saturating_sub(fp16_cycles * self.flops.instructions.borrowing_fp16)
    }

    /// The operations that the GPU could do in a cycle, for each kind of work that the kernel has. Those of FP16 and of
    /// the tensor cores depend on the instructions, so they are for this kernel's mix.
    pub(crate) fn ceilings(&self) -> impl Iterator<Item = (Unit, f64)> {
        let (flops, peaks) = (&self.flops, &self.machine.peaks);
        let fp16_pipes = ratio(flops.instructions.fp16 + flops.instructions.borrowing_fp16, self.busier_fp16_pipe());
        let tensor_rate = ratio(flops.tensor, self.product_cycles());
        let ceilings = [
            (Unit::Fp32, flops.fp32, Some(peaks.fp32_flops)),
            (Unit::Fp64, flops.fp64, Some(peaks.fp64_flops)),
            (Unit::Fp16, flops.fp16, fp16_pipes.map(|pipes| pipes * peaks.fp16_flops)),
            (Unit::Tensor, flops.tensor, tensor_rate.map(|rate| rate * peaks.warp_instructions)),
            (Unit::Issue, self.count(Counter::WarpInstructions), Some(peaks.warp_instructions)),
        ];
        ceilings.into_iter().filter_map(|(unit, work, ceiling)| Some((unit, ceiling.filter(|_| work > 0)?)))
    }
}
