//! The global memory that launches used last, which decides what they leave in L2.

mod extents;
mod scan;

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use rustc_hash::FxHasher;

pub use self::extents::{estimate_touched, estimate_touched_between};
pub use self::scan::LaunchScan;
use crate::{AccessProperty, Code, Command, Kernel, Launch, Result, StreamId, Touched};

const LINE_BYTES: u64 = 128;
const SECTOR_BYTES: u64 = 32;
/// The lines of a full footprint are listed in this many groups, oldest first. Within a group they go by address, so
/// that neighbours merge into ranges.
const GROUPS: usize = 64;
/// Bounds the memory of a footprint for an L2 beyond 256 MiB.
const MOST_LINES: u64 = 1 << 22;

/// When a line was used. The blocks of a wave run together, so the n-th accesses of their warps count as one moment.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    step: u32,
    wave: u32,
    access: u32,
}

#[derive(Clone, Copy, Default)]
struct Line {
    last_use: Moment,
    /// A bit for each sector.
    used: u8,
    written: u8,
}

/// Keeps each 16 neighbouring lines side by side in a table, which spares most misses in the host's cache.
#[derive(Default)]
struct NeighbourHasher(FxHasher, u64);

impl Hasher for NeighbourHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    fn write_u64(&mut self, line: u64) {
        self.0.write_u64(line / 16);
        self.1 = line % 16;
    }

    /// The lowest bits choose the place, and the highest tell apart what lies there.
    fn finish(&self) -> u64 {
        (self.0.finish() << 4) ^ self.1 ^ (self.1 << 60)
    }
}

/// The most recently used lines of a series of launches and copies: enough to fill an L2 twice, so that the cache's own
/// policy decides which stay. Its memory is bounded, and it can be told of them in any order.
pub struct Footprint {
    lines: HashMap<u64, Line, BuildHasherDefault<NeighbourHasher>>,
    most_lines: usize,
    /// Whatever is older than this has been crowded out.
    horizon: Moment,
    /// The place in the series of the next launch or copy.
    pub(crate) step: u32,
    /// Whether a launch made lines persist, which a list of ranges cannot say.
    pub(crate) has_persisting: bool,
    /// Whether a line has been read that was not here yet.
    pub(crate) has_read_new_line: bool,
    /// How many instructions and lines have been looked at.
    pub(crate) work: u64,
}

impl Footprint {
    /// An empty footprint for an L2 of this size.
    pub fn new(l2_bytes: u64) -> Self {
        Self {
            lines: HashMap::default(),
            most_lines: (l2_bytes / LINE_BYTES * 2).clamp(1, MOST_LINES) as usize,
            horizon: Moment::default(),
            step: 0,
            has_persisting: false,
            has_read_new_line: false,
            work: 0,
        }
    }

    /// Starts on a launch, of which the GPU holds `resident_blocks` at once.
    pub fn add_launch<'a>(&'a mut self, launch: &Launch, code: &Code, resident_blocks: u64) -> LaunchScan<'a> {
        self.has_persisting |= makes_lines_persist(launch);
        LaunchScan::new(self, launch, code, resident_blocks)
    }

    /// Adds what a command other than a launch does to device memory.
    pub fn add_command(&mut self, command: &Command) {
        match *command {
            Command::Copy { .. } | Command::Memset { .. } => {
                let step = self.next_step();
                command.transferred().into_iter().for_each(|range| self.add_range(range, step, 0));
            }
            Command::Skipped { touched: Some(ref touched), .. } => {
                let (step, start) = (self.next_step(), self.work);
                for (wave, &range) in (0..touched.len() as u32).zip(touched.iter()).rev() {
                    if self.work - start < 4 * self.most_lines as u64 {
                        self.add_range(range, step, wave);
                    }
                }
            }
            _ => {}
        }
    }

    /// The commands that stand for all of it, before a launch in `stream`.
    pub fn commands(&mut self, stream: StreamId) -> impl Iterator<Item = Command> + use<> {
        let known = Command::Skipped { stream, touched: Some(self.ranges().into()) };
        [known].into_iter().chain(self.has_persisting.then_some(Command::Skipped { stream, touched: None }))
    }

    pub(crate) fn line_count(&self) -> u64 {
        self.lines.len() as u64
    }

    pub(crate) fn is_full(&self) -> bool {
        self.lines.len() >= self.most_lines
    }

    fn next_step(&mut self) -> u32 {
        let step = self.step;
        self.step = step.saturating_add(1);
        step
    }

    /// Adds a range that is gone through from its start to its end.
    fn add_range(&mut self, Touched { address, bytes, written }: Touched, step: u32, wave: u32) {
        let end = address.saturating_add(bytes);
        let mut start = address.max(end.saturating_sub(self.most_lines as u64 * LINE_BYTES));
        let mut access = 0;
        while start < end {
            let last = (start | (LINE_BYTES - 1)).min(end - 1);
            self.touch(
                start / LINE_BYTES,
                (sector_bit(last) << 1) - sector_bit(start),
                written,
                Moment { step, wave, access },
            );
            (start, access) = (last + 1, access.saturating_add(1));
        }
    }

    fn touch(&mut self, number: u64, sectors: u8, is_write: bool, moment: Moment) {
        self.work += 1;
        if moment < self.horizon {
            return;
        }
        let line = self.lines.entry(number).or_default();
        self.has_read_new_line |= line.used == 0 && !is_write;
        line.last_use = line.last_use.max(moment);
        line.used |= sectors;
        line.written |= if is_write { sectors } else { 0 };
        if self.lines.len() >= 2 * self.most_lines {
            self.forget_oldest();
        }
    }

    #[cold]
    fn forget_oldest(&mut self) {
        let Some(excess @ 1..) = self.lines.len().checked_sub(self.most_lines) else { return };
        let mut ages: Vec<_> = self.lines.iter().map(|(&number, line)| (line.last_use, number)).collect();
        let oldest_kept = *ages.select_nth_unstable(excess).1;
        self.lines.retain(|&number, line| (line.last_use, number) >= oldest_kept);
        self.horizon = oldest_kept.0;
    }

    fn ranges(&mut self) -> Vec<Touched> {
        self.forget_oldest();
        let mut lines: Vec<_> = self.lines.iter().map(|(&number, &line)| (number, line)).collect();
        lines.sort_unstable_by_key(|&(number, line)| (line.last_use, number));
        let mut ranges = Vec::<Touched>::new();
        for group in lines.chunks_mut(self.most_lines.div_ceil(GROUPS)) {
            group.sort_unstable_by_key(|&(number, _)| number);
            for sector in group.iter().flat_map(|(number, line)| line.sectors(*number)) {
                let continues = |last: &&mut Touched| {
                    last.written == sector.written && last.address.checked_add(last.bytes) == Some(sector.address)
                };
                match ranges.last_mut().filter(continues) {
                    Some(last) => last.bytes += sector.bytes,
                    None => ranges.push(sector),
                }
            }
        }
        ranges
    }
}

impl Line {
    fn sectors(self, number: u64) -> impl Iterator<Item = Touched> {
        let addresses = (0..LINE_BYTES / SECTOR_BYTES).map(move |sector| number * LINE_BYTES + sector * SECTOR_BYTES);
        addresses.filter(move |&address| self.used & sector_bit(address) != 0).map(move |address| Touched {
            address,
            bytes: SECTOR_BYTES,
            written: self.written & sector_bit(address) != 0,
        })
    }
}

fn sector_bit(address: u64) -> u8 {
    1 << (address % LINE_BYTES / SECTOR_BYTES)
}

/// The last `bytes` that the recorded blocks with these `numbers` use, oldest first. The GPU holds `wave` blocks at once.
pub fn scan_touched(kernel: &Kernel, numbers: Range<u64>, wave: u64, bytes: u64) -> Result<Vec<Touched>> {
    // It keeps twice the size that it is given.
    let mut footprint = Footprint::new(bytes / 2);
    let mut scan = footprint.add_launch(&kernel.launch, &kernel.code, wave);
    scan.push_backwards(&*kernel.blocks, numbers, |footprint, ends_wave| ends_wave && footprint.is_full())?;
    Ok(footprint.ranges())
}

pub(crate) fn makes_lines_persist(launch: &Launch) -> bool {
    launch.access_window.is_some_and(|window| window.hit == AccessProperty::Persisting && window.hit_ratio_ppm > 0)
}
