//! The stripes and the host link together, and what the host does to them between windows.

use std::sync::Arc;

use warpline_parser::Touched;

use super::Options;
use super::group::Group;
use crate::base::{Cycle, LINE_BYTES, Line};
use crate::memory::{AddressMap, HostLink, Output, Readers, Regions, Side, Spot, Stripe, Ticket, Touch};

/// So many times the size of L2 leave nothing in it of what came before them, apart from persisting lines.
const FILLS_TO_FORGET: u64 = 2;
/// A copy that leaves nothing in L2 pushes nothing out either, so far more of it is searched for stale lines.
const FILLS_OF_UNCACHED: u64 = 256;
/// The ranges of skipped launches may repeat each other, so more of them is looked at.
const FILLS_OF_SKIPPED: u64 = 8;
/// A smaller copy is not worth keeping for later.
const LEAST_DEFERRED_BYTES: u64 = 1 << 20;
/// A stripe takes this many lines of a transfer in one go, during which its tags stay in the host's caches.
const PASSING_LINES: usize = 4096;

pub(super) struct MemorySystem {
    map: AddressMap,
    pub stripes: Group<Stripe>,
    pub regions: Regions,
    pub link: HostLink,
    /// The stripes have done everything before it.
    pub now: Cycle,
    /// Whether a copy has the same effect later on, and can be left out if another covers it.
    may_defer: bool,
    l2_bytes: u64,
    slices: u64,
    max_persisting_bytes: u64,
    dram_queue_requests: u64,
    /// For each stripe, the lines of a transfer that it has yet to see.
    passing: Vec<Vec<(Line, Spot, Touch)>>,
    /// Empty between windows, and kept to spare allocations.
    host_requests: Vec<(Cycle, Ticket)>,
}

impl MemorySystem {
    pub fn new(options: &Options, map: &AddressMap) -> Self {
        let gpu = &options.gpu.parameters;
        let l2_bytes = u64::from(gpu.l2.size_kib) * 1024;
        let mut memory = Self {
            map: map.clone(),
            stripes: Group::new((0..map.stripes()).map(|id| Stripe::new(id, gpu, map, &options.policies)).collect()),
            regions: Regions::default(),
            link: HostLink::new(gpu, map.stripes()),
            now: Cycle(0),
            may_defer: map.is_usual() && options.policies.l2.0 == "lru",
            l2_bytes,
            slices: gpu.l2.slices.into(),
            max_persisting_bytes: (l2_bytes as f64 * gpu.l2.max_persisting_percent / 100.0) as u64,
            dram_queue_requests: u64::from(gpu.dram.channels) * u64::from(gpu.dram.queue_requests),
            passing: vec![Vec::new(); map.stripes()],
            host_requests: Vec::new(),
        };
        memory.set_aside(0);
        memory
    }

    pub fn flush(&mut self) {
        self.stripes.units.iter_mut().for_each(Stripe::flush);
        self.stripes.wake.fill(Cycle::NEVER);
    }

    /// Sets `bytes` of L2 aside for persisting lines. If none is, instructions' hints can use the most that could be.
    pub fn set_aside(&mut self, bytes: u64) {
        self.regions.has_set_aside = bytes > 0;
        let bytes = if bytes == 0 { self.max_persisting_bytes } else { bytes.min(self.max_persisting_bytes) };
        let lines = bytes.div_ceil(LINE_BYTES * self.slices);
        self.stripes.units.iter_mut().for_each(|stripe| stripe.limit_persisting(lines));
    }

    pub fn reset_persisting(&mut self) {
        self.stripes.units.iter_mut().for_each(Stripe::reset_persisting);
    }

    /// Takes the requests for pinned memory that the stripes have just received over the link, oldest first.
    pub fn serve_host_requests(&mut self, out: &mut Output<'_>) {
        if self.regions.has_host_memory() {
            self.stripes.units.iter_mut().for_each(|stripe| self.host_requests.append(&mut stripe.host_requests));
            self.host_requests.sort_by_key(|&(at, _)| at);
            self.host_requests.drain(..).for_each(|(at, ticket)| self.link.serve(ticket, at, out));
        }
    }

    /// Takes `bytes` from each of the addresses in `sides` through L2, side by side. If they `contend`, they also queue
    /// in DRAM.
    pub fn pass(&mut self, sides: &[(u64, Touch)], bytes: u64, contend: bool) {
        let at = contend.then_some(self.now);
        self.start_passing(sides, bytes, at);
        self.finish_passing(at);
        if contend {
            let Group { units, wake, .. } = &mut self.stripes;
            units.iter().zip(wake).for_each(|(stripe, wake)| *wake = stripe.next_event());
        }
    }

    /// The same, but the last lines are left in `passing`. They contend if they have a time.
    fn start_passing(&mut self, sides: &[(u64, Touch)], bytes: u64, at: Option<Cycle>) {
        let contend = at.is_some();
        let fills =
            if matches!(sides, [(_, Touch::Uncached { .. }), ..]) { FILLS_OF_UNCACHED } else { FILLS_TO_FORGET };
        let kept = if contend { bytes } else { bytes.min(fills * self.l2_bytes / sides.len() as u64) };
        let side = |&(address, touch): &(u64, Touch)| {
            let start = address.wrapping_add(bytes - kept);
            let (first, lines) = (Line::containing(start), (start % LINE_BYTES + kept).div_ceil(LINE_BYTES));
            Side { first, lines: if kept == 0 { 0 } else { lines.min((1 << Line::BITS) - first.0) }, touch }
        };
        let sides: Arc<[Side]> = sides.iter().map(side).collect();
        let is_copy = sides.iter().all(|side| matches!(side.touch, Touch::Copy { .. }));
        if self.may_defer && is_copy && !contend && kept >= LEAST_DEFERRED_BYTES {
            return self.stripes.units.iter_mut().for_each(|stripe| stripe.defer(&sides));
        }
        for offset in 0..sides.iter().map(|side| side.lines).max().unwrap_or(0) {
            for side in sides.iter().filter(|side| offset < side.lines) {
                let line = Line(side.first.0 + offset);
                let (stripe, spot) = self.map.spot(line);
                self.passing[stripe].push((line, spot, side.touch));
                if self.passing[stripe].len() == PASSING_LINES {
                    self.touch_passing(stripe, at);
                }
            }
        }
    }

    fn finish_passing(&mut self, at: Option<Cycle>) {
        (0..self.passing.len()).for_each(|stripe| self.touch_passing(stripe, at));
    }

    fn touch_passing(&mut self, stripe: usize, at: Option<Cycle>) {
        let unit = &mut self.stripes.units[stripe];
        for (line, spot, touch) in self.passing[stripe].drain(..) {
            unit.catch_up();
            unit.touch(line, spot, touch, at);
        }
    }

    /// Leaves in L2 what skipped launches used.
    pub fn skip_launches(&mut self, touched: &[Touched]) {
        self.warm(touched, Readers::Many);
    }

    /// The same for blocks of a kernel whose other blocks are running.
    pub fn skip_blocks(&mut self, touched: &[Touched]) {
        if touched.is_empty() {
            return;
        }
        // Running blocks are about to fill the sectors that they have written in part. If those were evicted now, the
        // rest of each would have to be completed from DRAM.
        let partial_writes: Vec<_> = self.stripes.units.iter_mut().map(Stripe::partial_writes).collect();
        // A missing copy costs one far hit, whereas needless ones would push out lines that blocks still want.
        self.warm(touched, Readers::One);
        self.stripes.units.iter_mut().zip(partial_writes).for_each(|(stripe, writes)| stripe.restore(writes));
    }

    fn warm(&mut self, touched: &[Touched], readers: Readers) {
        let mut later_bytes = 0u64;
        let is_forgotten = |range: &Touched| {
            let earlier = later_bytes;
            later_bytes = later_bytes.saturating_add(range.bytes);
            earlier >= FILLS_OF_SKIPPED * self.l2_bytes
        };
        let first = touched.iter().rposition(is_forgotten).map_or(0, |forgotten| forgotten + 1);
        for &Touched { address, bytes, written } in &touched[first..] {
            self.start_passing(&[(address, Touch::Skipped { write: written, readers })], bytes, None);
        }
        // The ranges are many and small, so a stripe takes its lines of several at once.
        self.finish_passing(None);
    }

    /// How many more requests the copy engines may send to DRAM. They may fill its queues, and beyond that have as many
    /// waiting as the kernels have, which gives each side half of a busy DRAM.
    pub fn room_for_copies(&self) -> u64 {
        let sum = |requests: fn(&Stripe) -> u64| self.stripes.units.iter().map(requests).sum::<u64>();
        self.dram_queue_requests.max(sum(Stripe::kernel_requests)).saturating_sub(sum(Stripe::copy_requests))
    }
}
