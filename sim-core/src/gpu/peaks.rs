//! The peak rates against which reports measure a kernel.

use super::parameters::Parameters;

/// What a whole GPU can do in one SM cycle.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Peaks {
    /// Instructions issued.
    pub warp_instructions: f64,
    /// Single-precision operations, a multiply-add counting as two.
    pub fp32_flops: f64,
    /// Double-precision operations.
    pub fp64_flops: f64,
    /// Half-precision operations in the FP16 pipe, whose lanes take two values each.
    pub fp16_flops: f64,
    /// Bytes through the L2 slices.
    pub l2_bytes: f64,
    /// Bytes to and from DRAM.
    pub dram_bytes: f64,
    /// Bytes over the host link, in each direction.
    pub host_link_bytes: f64,
    /// Warps resident.
    pub resident_warps: f64,
    /// How many million such cycles make a second.
    pub clock_mhz: f64,
}

impl Peaks {
    pub(super) fn of(gpu: &Parameters) -> Self {
        let Parameters { sm, pipes, l2, .. } = gpu;
        let (sms, sub_cores) = (f64::from(sm.count), f64::from(sm.count * sm.sub_cores));
        let flops = |interval: u32| sub_cores * 64.0 / f64::from(interval);
        Self {
            warp_instructions: sub_cores,
            fp32_flops: flops(pipes.fp32.interval_cycles) * f64::from(pipes.fp32_count),
            fp64_flops: flops(pipes.fp64.interval_cycles),
            fp16_flops: 2.0 * flops(pipes.fp16.interval_cycles),
            l2_bytes: f64::from(l2.slices) * l2.slice_bytes_per_l2_cycle * l2.clock_mhz / sm.clock_mhz,
            dram_bytes: gpu.bytes_per_cycle(gpu.dram_gb_per_s()),
            host_link_bytes: gpu.bytes_per_cycle(gpu.host.link_gb_per_s),
            resident_warps: sms * f64::from(sm.max_warps),
            clock_mhz: sm.clock_mhz,
        }
    }
}
