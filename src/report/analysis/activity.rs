//! What a kernel's course over time shows: its launch, a last wave that leaves the GPU idle, and a wait for children.

use warpline_sim_core::Interval;

use super::{Analysis, SECTOR_BYTES};
use crate::io::number::{grouped, percent, ratio};

/// The blocks that are left over when the others have run in full waves.
pub(super) struct LastWave {
    waves: u64,
    blocks: u64,
    /// The blocks of a full wave.
    room: u64,
    /// The share of the cycles after the launch in which it runs alone.
    share: f64,
}

impl LastWave {
    /// The share of the cycles after the launch that an even spread of the work would save.
    pub(super) fn waste(&self) -> f64 {
        self.share * (1.0 - self.blocks as f64 / self.room as f64)
    }

    pub(super) fn sentence(&self) -> String {
        format!(
            "the last wave of {} has {} of the {} blocks that fit, and takes {} of the time after the launch",
            self.waves,
            grouped(self.blocks),
            grouped(self.room),
            percent(self.share)
        )
    }
}

impl Analysis<'_> {
    /// The kernel's intervals, of which the first is its launch. The model counts a block's warps once it has a place,
    /// which is before it starts, so they are left out there.
    pub(crate) fn activity(&self) -> Vec<Interval> {
        let (mut launch, mut rest) = (Interval::default(), Vec::new());
        for mut interval in self.result.activity.iter().copied() {
            let cycles = interval.cycles.min(self.result.launch_cycles - launch.cycles);
            launch.cycles += cycles;
            interval.cycles -= cycles;
            if interval.cycles > 0 || !rest.is_empty() {
                rest.push(interval);
            } else {
                launch.warp_instructions += interval.warp_instructions;
                launch.l2_sectors += interval.l2_sectors;
                launch.dram_sectors += interval.dram_sectors;
            }
        }
        spread(&mut rest, |interval| &mut interval.l2_sectors, self.machine.peaks.l2_bytes);
        spread(&mut rest, |interval| &mut interval.dram_sectors, self.machine.peaks.dram_bytes);
        [launch].into_iter().chain(rest).collect()
    }

    /// The cycles at a kernel's end in which nothing of its own happens, as when it waits for its children.
    pub(super) fn idle_ending(&self) -> u64 {
        let is_idle = |last: &&Interval| last.resident_warps + last.warp_instructions + last.l2_sectors == 0;
        self.result.activity.iter().skip(1).next_back().filter(is_idle).map_or(0, |last| last.cycles)
    }

    pub(super) fn last_wave(&self) -> Option<LastWave> {
        let (launch, activity) = (&self.result.launch, self.activity());
        let (grid, warps) = (launch.grid.volume(), launch.warps_per_block());
        let room = match launch.blocks_per_cluster() {
            1 => u64::from(self.result.occupancy.blocks) * self.machine.sms as u64,
            // A cluster needs all its SMs in one GPC, so some may stay empty.
            _ => activity.iter().map(|interval| interval.resident_warps).max()? / warps,
        };
        let blocks = grid.checked_rem(room).filter(|&blocks| blocks > 0 && grid > room && !self.result.partial)?;
        let tail = activity.iter().rev().take_while(|interval| interval.resident_warps <= blocks * warps);
        let cycles = tail.filter(|interval| interval.resident_warps > 0).map(|interval| interval.cycles).sum();
        let waves = grid.div_ceil(room);
        // A tail that is longer than a wave comes from uneven blocks, not from the size of the grid.
        let share = ratio(cycles, self.amounts.running_cycles)?.min(1.0 / waves as f64);
        Some(LastWave { waves, blocks, room, share })
    }
}

/// Sectors are counted as they join a queue. Those of a burst that exceeds the peak move on to the intervals after it.
fn spread(intervals: &mut [Interval], sectors: fn(&mut Interval) -> &mut u64, peak_bytes: f64) {
    let mut waiting = 0;
    for interval in intervals.iter_mut() {
        let room = (interval.cycles as f64 * peak_bytes) as u64 / SECTOR_BYTES;
        waiting += *sectors(interval);
        *sectors(interval) = waiting.min(room);
        waiting -= *sectors(interval);
    }
    intervals.last_mut().into_iter().for_each(|last| *sectors(last) += waiting);
}
