//! Turns times and rates of other clock domains into SM cycles, in which the model counts.

use super::parameters::Parameters;

/// No latency is longer, however far apart the clocks are.
const MAX_LATENCY_CYCLES: f64 = 1e7;

impl Parameters {
    pub fn cycles(&self, ns: f64) -> f64 {
        ns * self.sm.clock_mhz / 1000.0
    }

    pub fn bytes_per_cycle(&self, gb_per_s: f64) -> f64 {
        gb_per_s * 1000.0 / self.sm.clock_mhz
    }

    /// The peak bandwidth of DRAM, as far as L2 keeps up with it.
    pub fn dram_gb_per_s(&self) -> f64 {
        self.dram.bandwidth_gb_per_s * (self.l2.clock_mhz / self.l2.full_dram_clock_mhz).min(1.0)
    }

    /// The cycles that a latency in L2's clock domain takes, which was `cycles` at `l2.latency_clock_ratio`.
    pub fn in_l2_domain(&self, cycles: u32) -> u32 {
        let stretch = self.clock_ratio() / self.l2.latency_clock_ratio;
        (f64::from(cycles) * stretch).round().min(MAX_LATENCY_CYCLES) as u32
    }

    /// The time from a hit in a slice until its data is at the SM.
    pub fn l2_response_cycles(&self) -> u32 {
        self.in_l2_domain(self.l2.latency_cycles + self.crossbar.latency_cycles).max(1)
    }

    /// Ties latencies that name no ratio of the clocks to the present one, so that a later change of a clock moves them.
    pub(super) fn anchor_latencies(&mut self) {
        if self.l2.latency_clock_ratio == 0.0 {
            self.l2.latency_clock_ratio = self.clock_ratio();
        }
    }

    fn clock_ratio(&self) -> f64 {
        self.sm.clock_mhz / self.l2.clock_mhz
    }
}
