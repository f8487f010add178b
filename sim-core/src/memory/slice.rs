//! One L2 slice: its tags, its misses, its ports, and the lines that it has yet to write back.

use std::collections::VecDeque;

use super::address_map::Spot;
use super::hot_lines::HotLines;
use super::messages::{Purpose, Reply, Request, Ticket};
use super::request_coalescer::RequestCoalescer;
use crate::base::{Bytes, Cycle, LINE_BYTES, Line, Port, SECTOR_BYTES, Sectors, Ticks};
use crate::cache::{Allocation, Entry, Eviction, Misses, Requester, Set, TagStore};
use crate::gpu::Parameters;
use crate::gpu::parameters::Stores;
use crate::policy::{Instance, ReplacementPolicy};

/// Who asks a slice for sectors.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reader {
    Sm(Reply),
    /// The slice in the other partition, which wants a copy of these sectors for that request.
    Peer(Ticket),
    /// The slice itself, which fetches a whole line that nobody has asked for yet.
    Prefetcher(Ticket),
}

impl Reader {
    #[inline]
    pub fn ticket(&self) -> &Ticket {
        let (Self::Sm(Reply { ticket, .. }) | Self::Peer(ticket) | Self::Prefetcher(ticket)) = self;
        ticket
    }

    /// What a miss should fetch at least, by its instruction's hint.
    fn hinted_bytes(&self) -> u32 {
        let Self::Sm(Reply { ticket, .. }) = self else { return 0 };
        (u64::from(ticket.prefetch_sectors) * SECTOR_BYTES).min(LINE_BYTES) as u32
    }
}

/// A read that has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Miss {
    /// The sectors that it waits for.
    pub lacking: Sectors,
    /// The sectors to fetch for it, which leaves out those that are on their way.
    pub fetch: Sectors,
}

/// A read or a write that a slice needs of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DramAccess {
    pub line: Line,
    pub sectors: Sectors,
    pub write: bool,
}

/// The lines of a slice that have sectors which are written only in part, each with its dirty bytes.
pub(crate) struct PartialWrites(Vec<(Set, Line, Bytes)>);

/// How long a slice's work takes.
#[derive(Clone, Copy, Debug)]
struct Timing {
    l2_cycle: Ticks,
    sector: Ticks,
    write: Ticks,
    atomic_sector: Ticks,
    same_address: Ticks,
    link_sector: Ticks,
}

impl Timing {
    fn new(Parameters { sm, l2, .. }: &Parameters) -> Self {
        let ticks = |l2_cycles: f64| Ticks::from_cycles(l2_cycles * sm.clock_mhz / l2.clock_mhz);
        Self {
            l2_cycle: ticks(1.0),
            sector: ticks(SECTOR_BYTES as f64 / l2.slice_bytes_per_l2_cycle),
            write: ticks(l2.write_l2_cycles),
            atomic_sector: ticks(l2.atomic_l2_cycles),
            same_address: ticks(l2.same_address_l2_cycles),
            link_sector: ticks(SECTOR_BYTES as f64 / l2.link_bytes_per_l2_cycle),
        }
    }

    /// A slice looks up one tag in each of its cycles, however little data that moves.
    fn access(&self, sectors: Sectors) -> Ticks {
        self.sector.times(sectors.count()).max(self.l2_cycle)
    }
}

/// Its methods take a line with its spot. Whatever they need of DRAM, they push onto `dram`.
pub(super) struct Slice {
    tags: TagStore,
    misses: Misses<Reader>,
    coalescer: RequestCoalescer,
    timing: Timing,
    port: Port,
    /// The link towards the other partition.
    link: Port,
    fill_bytes: u32,
    is_enabled: bool,
    is_ideal: bool,
    stores: Stores,
    pub hot_lines: HotLines,
    /// What the latest atomic worked on.
    last_atomic: (Line, Bytes),
    /// Lines in the order in which they became partly written, and dirty. Some no longer are.
    partial_order: VecDeque<(Set, Line)>,
    dirty_order: VecDeque<(Set, Line)>,
    max_partial_lines: usize,
    max_dirty_lines: usize,
}

impl Slice {
    pub fn new(gpu: &Parameters, policy: Instance<dyn ReplacementPolicy>) -> Self {
        let l2 = &gpu.l2;
        let lines = l2.slice_lines();
        Self {
            tags: TagStore::new(lines, l2.ways, policy),
            misses: Misses::default(),
            coalescer: RequestCoalescer::new(l2),
            timing: Timing::new(gpu),
            port: Port::default(),
            link: Port::default(),
            fill_bytes: if l2.enabled { l2.fill_bytes } else { SECTOR_BYTES as u32 },
            is_enabled: l2.enabled,
            is_ideal: gpu.ideal.l2,
            stores: if l2.enabled { l2.stores } else { Stores::Evict },
            hot_lines: HotLines::default(),
            last_atomic: Default::default(),
            partial_order: VecDeque::new(),
            dirty_order: VecDeque::new(),
            max_partial_lines: l2.slice_partial_lines as usize,
            max_dirty_lines: (lines * u64::from(l2.dirty_percent) / 100) as usize,
        }
    }

    pub fn flush(&mut self) {
        self.tags.flush();
        self.misses.clear();
        self.partial_order.clear();
        self.dirty_order.clear();
        self.last_atomic = Default::default();
    }

    pub fn limit_persisting(&mut self, lines: u64) {
        self.tags.limit_persisting(lines);
    }

    pub fn reset_persisting(&mut self) {
        self.tags.reset_persisting();
    }

    /// Gives a line an eviction priority, and tells whether it is present.
    pub fn prioritize(&mut self, line: Line, spot: Spot, eviction: Eviction) -> bool {
        self.tags.peek(self.tags.set_of(line, spot.set), line).map(|mut way| way.prioritize(eviction)).is_some()
    }

    /// Asks the host for the set of a line, and for its misses.
    #[inline(always)]
    pub fn prefetch(&self, line: Line, spot: Spot) {
        self.tags.prefetch(self.tags.set_of(line, spot.set));
        self.misses.prefetch(line);
    }

    /// Asks the host for enough of it to tell that the line is absent.
    #[inline(always)]
    pub fn prefetch_marks(&self, line: Line, spot: Spot) {
        self.tags.prefetch_marks(self.tags.set_of(line, spot.set));
    }

    /// Books a look-up, and gives the cycle in which it starts.
    #[inline]
    pub fn book(&mut self, sectors: Sectors, now: Cycle) -> Cycle {
        self.port.book(now, self.timing.access(sectors))
    }

    /// The same for a read from an SM. Also tells whether it shares the look-up of an earlier one.
    #[inline]
    pub fn book_read(&mut self, ticket: &Ticket, spot: Spot, now: Cycle) -> (Cycle, bool) {
        // A load that bypasses L1 must see the latest data, so it has a look-up of its own. A prefetch has no data
        // to share.
        let merged = matches!(ticket.purpose, Purpose::Fill | Purpose::Fetch)
            && self.coalescer.merges(ticket, spot.index.into(), now);
        (if merged { now.max(self.port.free_at()) } else { self.book(ticket.sectors, now) }, merged)
    }

    /// The same for a write. Each sector that it covers only in part has to be read first, for its check bits.
    #[inline]
    pub fn book_write(&mut self, written: Bytes, now: Cycle) -> Cycle {
        let partial = written.sectors().without(written.whole_sectors());
        self.port.book(now, self.timing.access(written.sectors()).max(self.timing.write.times(partial.count())))
    }

    /// Books the operations of an atomic, and gives the cycles in which they start and end.
    #[inline]
    pub fn book_atomic(&mut self, &Request { ticket, written, .. }: &Request, now: Cycle) -> (Cycle, Cycle) {
        let Timing { atomic_sector, same_address, .. } = self.timing;
        let (last_line, last_bytes) = std::mem::replace(&mut self.last_atomic, (ticket.line, written));
        let follows_last = last_line == ticket.line && last_bytes.bits() & written.bits() != 0;
        // The operations on one address form a chain, which the slice waits for because it works in order.
        let operations = u32::from(ticket.flits);
        let repeats = operations.div_ceil(ticket.sectors.count().max(1)).saturating_sub(1);
        let chain = same_address.times(repeats) + if follows_last { same_address } else { atomic_sector };
        let start = self.port.book(now, atomic_sector.times(operations).max(chain));
        let end = self.port.free_at();
        self.hot_lines.record((ticket.line, ticket.kernel), written, operations.into(), end.since(start));
        (start, end)
    }

    /// Books the link to the other partition, and gives the cycle in which the data leaves.
    #[inline]
    pub fn book_link(&mut self, sectors: u32, now: Cycle) -> Cycle {
        self.link.book(now, self.timing.link_sector.times(sectors))
    }

    /// Says for whom the next writes and fills are.
    #[inline]
    pub fn serve(&mut self, requester: impl FnOnce() -> Requester) {
        self.tags.serve(false, requester);
    }

    /// Looks up what `ticket` wants, and gives the sectors of its line that are there.
    #[inline(always)]
    pub fn look_up(&mut self, ticket: &Ticket, spot: Spot) -> Sectors {
        if self.is_ideal {
            return Sectors::ALL;
        }
        self.serve(|| ticket.requester());
        let set = self.tags.set_of(ticket.line, spot.set);
        self.tags.look_up(set, ticket.line).map_or(Sectors::NONE, |way| way.entry().valid())
    }

    /// Keeps a reader that wants more than the `valid` sectors, until [`Slice::receive`] gives it back.
    #[inline(always)]
    pub fn miss(&mut self, reader: Reader, valid: Sectors) -> Miss {
        let &Ticket { line, sectors, .. } = reader.ticket();
        let (lacking, fill_bytes) = (sectors.without(valid), self.fill_bytes.max(reader.hinted_bytes()));
        Miss { lacking, fetch: self.misses.wait(line, lacking, lacking.widened_to(fill_bytes).without(valid), reader) }
    }

    /// Takes sectors that were fetched, and pushes the readers that now have everything onto `served`, oldest last.
    #[inline]
    pub fn receive(
        &mut self,
        line: Line,
        spot: Spot,
        sectors: Sectors,
        served: &mut Vec<Reader>,
        dram: &mut Vec<DramAccess>,
    ) {
        self.tags.serve(true, || self.misses.oldest(line).map_or(Requester::COPY, |first| first.ticket().requester()));
        self.fill(line, spot, sectors, dram);
        self.misses.fill(line, sectors, |reader| served.push(reader));
    }

    /// Makes sectors valid.
    #[inline]
    pub fn fill(&mut self, line: Line, spot: Spot, sectors: Sectors, dram: &mut Vec<DramAccess>) {
        if self.is_enabled
            && let Some(Allocation { mut way, evicted, .. }) =
                self.tags.allocate(self.tags.set_of(line, spot.set), line)
        {
            way.validate(sectors);
            write_back(evicted, dram);
        }
    }

    /// Keeps the copy of a line up to date, while a write passes on its way to the other partition.
    #[inline]
    pub fn pass_write(&mut self, line: Line, spot: Spot, written: Bytes, dram: &mut Vec<DramAccess>) {
        match self.stores {
            Stores::Allocate => self.fill(line, spot, written.whole_sectors(), dram),
            Stores::Update | Stores::Evict => self.invalidate(line, spot, written.sectors()),
        }
    }

    /// The sectors of a line that are present. Asking does not count as a use.
    pub fn valid(&mut self, line: Line, spot: Spot) -> Sectors {
        if self.is_ideal {
            return Sectors::ALL;
        }
        self.tags.peek(self.tags.set_of(line, spot.set), line).map_or(Sectors::NONE, |way| way.entry().valid())
    }

    #[inline]
    pub fn invalidate(&mut self, line: Line, spot: Spot, sectors: Sectors) {
        if let Some(mut way) = self.tags.peek(self.tags.set_of(line, spot.set), line) {
            way.invalidate(sectors);
        }
    }

    /// Writes the result of an atomic, whose read the policy has already heard of.
    #[inline]
    pub fn finish_atomic(&mut self, line: Line, spot: Spot, sectors: Sectors, dram: &mut Vec<DramAccess>) {
        // The read has just used the line, so if that is dirty already there is nothing more to do.
        let is_done = |entry: Entry| sectors.without(entry.wholly_dirty()).is_empty();
        if !self.tags.peek(self.tags.set_of(line, spot.set), line).is_some_and(|way| is_done(way.entry())) {
            self.tags.serve_again();
            self.write(line, spot, Bytes::all_of(sectors), dram);
        }
    }

    /// Writes to a line whose home this is, without fetching it, and tells whether it was present.
    pub fn write(&mut self, line: Line, spot: Spot, written: Bytes, dram: &mut Vec<DramAccess>) -> bool {
        self.is_ideal || self.write_in_set(self.tags.set_of(line, spot.set), line, written, dram)
    }

    fn write_in_set(&mut self, set: Set, line: Line, written: Bytes, dram: &mut Vec<DramAccess>) -> bool {
        let allocation = self.tags.for_store(set, line, written, self.stores);
        let Some(Allocation { mut way, was_present, evicted }) = allocation else {
            dram.push(DramAccess { line, sectors: written.sectors(), write: true });
            return false;
        };
        if way.entry().dirty().is_empty() {
            self.dirty_order.push_back((set, line));
        }
        way.mark_dirty(written.sectors());
        if way.write(written) {
            self.partial_order.push_back((set, line));
        }
        write_back(evicted, dram);
        self.keep_limits(dram);
        was_present
    }

    pub fn partial_writes(&mut self) -> PartialWrites {
        let dirty_bytes = |&(set, line): &(Set, Line)| {
            let way = self.tags.peek(set, line).filter(|way| !way.entry().incomplete().is_empty())?;
            Some((set, line, way.written().with(Bytes::all_of(way.entry().wholly_dirty()))))
        };
        PartialWrites(self.partial_order.iter().filter_map(dirty_bytes).collect())
    }

    /// Makes those writes again, at no cost, in case their lines have been evicted since.
    pub fn restore(&mut self, PartialWrites(writes): PartialWrites) {
        // The lines still have their places in this order.
        let order = std::mem::take(&mut self.partial_order);
        self.serve(|| Requester::COPY);
        for (set, line, bytes) in writes {
            self.write_in_set(set, line, bytes, &mut Vec::new());
        }
        self.partial_order = order;
    }

    /// Completes the oldest partly written line, and cleans the oldest dirty one, if there are too many.
    fn keep_limits(&mut self, dram: &mut Vec<DramAccess>) {
        if let Some((set, line)) = pop_beyond(&mut self.partial_order, self.max_partial_lines)
            && let Some(sectors) = self.tags.peek(set, line).map(|mut way| way.complete())
            && !sectors.is_empty()
        {
            dram.push(DramAccess { line, sectors, write: false });
        }
        if let Some((set, line)) = pop_beyond(&mut self.dirty_order, self.max_dirty_lines)
            && let Some(mut way) = self.tags.peek(set, line)
        {
            let entry = way.entry();
            way.clean();
            write_back(entry, dram);
        }
    }
}

/// DRAM takes only whole sectors, so one that is partly written is read first.
#[inline]
fn write_back(entry: Entry, dram: &mut Vec<DramAccess>) {
    let (line, dirty, incomplete) = (entry.line(), entry.dirty(), entry.incomplete());
    if !incomplete.is_empty() {
        dram.push(DramAccess { line, sectors: incomplete, write: false });
    }
    if !dirty.is_empty() {
        dram.push(DramAccess { line, sectors: dirty, write: true });
    }
}

fn pop_beyond<T>(queue: &mut VecDeque<T>, limit: usize) -> Option<T> {
    if queue.len() > limit { queue.pop_front() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A slice of eight lines, of which two may be dirty.
    fn slice() -> Slice {
        let gpu =
            Parameters::h100(&[("l2.size_kib", "2"), ("l2.slices", "2"), ("l2.ways", "8"), ("l2.dirty_percent", "25")]);
        let policies = gpu.policies();
        Slice::new(&gpu, policies.make(&policies.l2, 0))
    }

    #[test]
    fn a_miss_fetches_its_neighbour_which_a_later_read_then_waits_for() {
        let (mut slice, mut served) = (slice(), Vec::new());
        let ticket = |sectors| Request::example(Purpose::Fill, Line(1), Sectors(sectors)).ticket;
        let misses = [0b01, 0b10].map(|sectors| {
            let valid = slice.look_up(&ticket(sectors), Spot::default());
            assert_eq!(valid, Sectors::NONE);
            slice.miss(Reader::Peer(ticket(sectors)), valid)
        });
        assert_eq!(misses[0], Miss { lacking: Sectors(0b01), fetch: Sectors(0b11) });
        assert_eq!(misses[1], Miss { lacking: Sectors(0b10), fetch: Sectors::NONE });
        slice.receive(Line(1), Spot::default(), Sectors(0b11), &mut served, &mut Vec::new());
        assert_eq!((served.len(), slice.look_up(&ticket(0b11), Spot::default())), (2, Sectors(0b11)));
    }

    #[test]
    fn a_restored_line_is_completed_by_the_rest_of_its_bytes_without_a_read() {
        let (mut slice, mut dram, spot) = (slice(), Vec::new(), Spot::default());
        slice.write(Line(1), spot, Bytes([u32::MAX, 0xff, 0, 0]), &mut dram);
        let saved = slice.partial_writes();
        (10..18).for_each(|line| slice.fill(Line(line), spot, Sectors::ALL, &mut Vec::new()));
        assert_eq!(slice.valid(Line(1), spot), Sectors::NONE);
        slice.restore(saved);
        slice.write(Line(1), spot, Bytes([0, !0xff, 0, 0]), &mut dram);
        assert_eq!((slice.valid(Line(1), spot), dram, slice.partial_order.len()), (Sectors(0b11), vec![], 1));
    }

    #[test]
    fn beyond_the_dirty_limit_the_oldest_line_is_completed_and_written_back() {
        let (mut slice, mut dram) = (slice(), Vec::new());
        for line in 1..=3 {
            assert!(dram.is_empty());
            slice.write(Line(line), Spot::default(), Bytes([u32::MAX, 1, 0, 0]), &mut dram);
        }
        let access = |sectors, write| DramAccess { line: Line(1), sectors: Sectors(sectors), write };
        assert_eq!(dram, [access(0b10, false), access(0b11, true)]);
    }
}
