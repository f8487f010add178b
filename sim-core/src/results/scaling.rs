//! Stretching the result of a sample, so that it stands for a launch that was not timed.

use super::{Counter, KernelResult, Stall, packed};

impl KernelResult {
    /// The result of a launch that does the same kind of work, but has these totals. Counts grow with the
    /// instructions, and times with the cycles.
    #[must_use]
    pub fn scaled_to(mut self, warp_instructions: u64, cycles: u64) -> Self {
        let work = warp_instructions as f64 / self.counters[Counter::WarpInstructions].max(1) as f64;
        let time = cycles.saturating_sub(self.launch_cycles) as f64 / (self.cycles - self.launch_cycles).max(1) as f64;
        let scale = |count: &mut u64, factor: f64| {
            // Most are zero, and rounding is a call.
            if *count != 0 {
                *count = (*count as f64 * factor).round() as u64;
            }
        };

        packed::counts(&mut self).for_each(|count| scale(count, work));
        let memory = &mut self.memory;
        packed::parts(memory).0.for_each(|histogram| scale(histogram.sum_mut(), work));
        let hot = memory.hot_atomics.iter_mut().flat_map(|hot| [&mut hot.operations, &mut hot.cycles]);
        let own = self.mechanism_counts.iter_mut().map(|(_, count)| count);
        hot.chain(own).chain([&mut memory.repeated_atomics]).for_each(|count| scale(count, work));
        for &counter in Counter::ALL {
            let is_time = matches!(counter, Counter::MaxActiveCycles | Counter::ActiveCycles | Counter::WarpCycles);
            scale(&mut self.counters[counter], if is_time { time } else { work });
        }

        // Warps issue as often as there are instructions, and wait for the rest of their time.
        let waited = self.stalls.total() - self.stalls[Stall::Selected];
        let to_wait = self.counters[Counter::WarpCycles].saturating_sub(warp_instructions);
        let waiting = to_wait as f64 / (waited.max(1) as f64 * work);
        self.stalls = Default::default();
        for row in &mut self.instructions {
            let reasons = Stall::ALL.iter().filter(|&&stall| stall != Stall::Selected);
            reasons.for_each(|&stall| scale(&mut row.stalls[stall], waiting));
            self.stalls += &row.stalls;
        }
        self.counters[Counter::WarpCycles] = self.stalls.total();
        self.counters[Counter::ElapsedCycles] = cycles;

        let (mut end, mut new_end) = (0, 0);
        for interval in &mut self.activity {
            end += interval.cycles;
            let launch = end.min(self.launch_cycles);
            let stretched = (launch + ((end - launch) as f64 * time).round() as u64).min(cycles);
            interval.cycles = stretched - std::mem::replace(&mut new_end, stretched);
            let counts = [&mut interval.warp_instructions, &mut interval.l2_sectors, &mut interval.dram_sectors];
            counts.into_iter().for_each(|count| scale(count, work));
        }
        Self { cycles, blocks: Vec::new(), ..self }
    }
}
