//! One stripe: it passes requests among its slices and DRAM channels, and keeps the two partitions coherent.
//!
//! An SM asks the slice in its own partition. If a line's home is in the other partition, that slice fetches the line
//! from there and keeps a copy. Writes and atomics are always performed at the home.

mod channels;
mod copies;
mod deferred;
mod hints;
mod warm_up;

use std::sync::Arc;

pub(crate) use self::copies::{Readers, Touch};
pub(crate) use self::deferred::Side;
use super::address_map::{AddressMap, Spot};
use super::dram::Channel;
use super::messages::{Purpose, Reply, Request, Response, Ticket};
use super::regions::Regions;
use super::slice::{DramAccess, Miss, Reader, Slice};
use crate::base::{Agenda, Cycle, Inbox, KernelSlot, Line, MESSAGES_AHEAD, Mail, Sectors, Sender, Sorter};
use crate::cache::Eviction;
use crate::gpu::Parameters;
use crate::policy::Policies;
use crate::results::{Counter, HotAtomics, Level, Tallies};

/// Where a stripe puts what it produces.
pub(crate) struct Output<'a> {
    pub responses: &'a mut Mail<Response>,
    pub tallies: &'a mut Tallies,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    /// A write or an atomic from the other partition reaches its home.
    FarUpdate(Request),
    /// A read from the other partition does.
    FarRead(Ticket, Spot),
    /// Data reaches a slice.
    Fill { slice: u16, line: Line, spot: Spot, sectors: Sectors, kernel: KernelSlot, level: Level },
    /// A channel chooses its next request.
    Decide(u16),
}

/// The least time from anything that happens in a stripe until an SM can hear of it.
pub(crate) fn response_cycles(gpu: &Parameters) -> u32 {
    gpu.l2_response_cycles()
}

pub(crate) struct Stripe {
    id: usize,
    map: AddressMap,
    link_cycles: u32,
    response_cycles: u32,
    slices: Vec<Slice>,
    channels: Vec<Channel>,
    inbox: Inbox<Request>,
    agenda: Agenda<Event>,
    sender: Sender,
    /// Requests for pinned memory, with their arrival, until the host link takes them.
    pub host_requests: Vec<(Cycle, Ticket)>,
    copy_requests: u64,
    /// Copies whose lines it has yet to see, oldest first.
    deferred: Vec<Arc<[Side]>>,
    /// Whether any access has had an eviction priority.
    has_priorities: bool,
    can_persist: bool,
    /// Both are empty between events, and are kept to spare allocations.
    served: Vec<Reader>,
    write_backs: Vec<DramAccess>,
}

impl Stripe {
    pub fn new(id: usize, gpu: &Parameters, map: &AddressMap, policies: &Policies) -> Self {
        let (slices, channels) = (map.slices_per_stripe(), map.channels_per_stripe());
        let slice = |n: usize| Slice::new(gpu, policies.make(&policies.l2, id * slices + n));
        let channel = |n| Channel::new(gpu, id + n * map.stripes(), policies.make(&policies.dram, id * channels + n));
        Self {
            id,
            map: map.clone(),
            link_cycles: gpu.in_l2_domain(gpu.l2.link_latency_cycles),
            response_cycles: response_cycles(gpu),
            slices: (0..slices).map(slice).collect(),
            channels: (0..channels).map(channel).collect(),
            inbox: Inbox::default(),
            agenda: Agenda::new(),
            sender: Sender::new(id),
            host_requests: Vec::new(),
            copy_requests: 0,
            deferred: Vec::new(),
            has_priorities: false,
            can_persist: true,
            served: Vec::new(),
            write_backs: Vec::new(),
        }
    }

    /// Empties the caches. No SM may be waiting for an answer.
    pub fn flush(&mut self) {
        self.slices.iter_mut().for_each(Slice::flush);
        self.channels.iter_mut().for_each(Channel::reset);
        self.agenda.clear();
        self.deferred.clear();
        (self.copy_requests, self.has_priorities) = (0, false);
    }

    /// Moves the lines that a kernel's atomics kept busiest into `found`.
    pub fn take_hot_lines(&mut self, kernel: KernelSlot, found: &mut Vec<HotAtomics>) {
        self.slices.iter_mut().for_each(|slice| slice.hot_lines.take(kernel, found));
    }

    pub fn next_event(&self) -> Cycle {
        self.inbox.next_arrival().min(self.agenda.next_cycle())
    }

    /// Does everything that happens before `until`, and gives the number of events.
    pub fn run(
        &mut self,
        until: Cycle,
        (mail, sorter): (&[Mail<Request>], &mut Sorter<Request>),
        regions: &Regions,
        out: &mut Output<'_>,
    ) -> u64 {
        self.catch_up();
        let mut requests = self.inbox.collect(self.id, mail, until, sorter);
        self.warm_up(&requests, until);
        let mut events = 0;
        loop {
            let now = requests.next_arrival().min(self.agenda.next_cycle());
            if now >= until {
                return events;
            }
            events += 1;
            if self.agenda.next_cycle() == now
                && let Some(event) = self.agenda.pop()
            {
                self.handle(event, now, out);
            } else if let Some(mut request) = requests.pop().copied() {
                requests.peek(MESSAGES_AHEAD - 1).inspect(|ahead| self.prefetch(ahead));
                if regions.is_host(request.ticket.line) {
                    self.host_requests.push((now, request.ticket));
                } else {
                    request.ticket.eviction = regions.eviction(&request.ticket);
                    self.receive(request, now, out);
                }
            }
        }
    }

    fn handle(&mut self, event: Event, now: Cycle, out: &mut Output<'_>) {
        match event {
            Event::FarUpdate(request) => self.update(request, true, now, out),
            Event::FarRead(ticket @ Ticket { line, sectors, kernel, .. }, spot) => {
                let counters = &mut out.tallies[kernel].counters;
                counters[Counter::L2FabricSectors] += u64::from(sectors.count());
                counters[Counter::L2Sectors] += u64::from(sectors.count());
                let home = spot.home();
                let start = self.slices[home].book(sectors, now);
                self.read(home, line, spot, Reader::Peer(ticket), (now, start), out);
            }
            Event::Fill { slice, line, spot, sectors, kernel, level } => {
                let slice = usize::from(slice);
                self.slices[slice].receive(line, spot, sectors, &mut self.served, &mut self.write_backs);
                while let Some(reader) = self.served.pop() {
                    self.serve((slice, spot), reader, level, now, out);
                }
                self.send_write_backs(kernel, None, now, out);
            }
            Event::Decide(channel) => self.decide(channel.into(), now, out),
        }
    }

    /// A request reaches the slice in its SM's partition.
    fn receive(&mut self, request: Request, now: Cycle, out: &mut Output<'_>) {
        let ticket @ Ticket { line, sm, kernel, purpose, sectors, flits, .. } = request.ticket;
        let spot = request.spot;
        let near = self.map.near_slice(spot, sm);
        if matches!(purpose, Purpose::Fill | Purpose::Read | Purpose::Fetch | Purpose::Prefetch) {
            let (start, merged) = self.slices[near].book_read(&ticket, spot, now);
            // A read that waits for a fill still needs its turn at the port.
            let reader = Reader::Sm(Reply { ticket, far: false, not_before: start });
            let missed = self.read(near, line, spot, reader, (now, start), out);
            let (counters, count) = (&mut out.tallies[kernel].counters, u64::from(sectors.count()));
            counters[Counter::L2Sectors] += if merged { 0 } else { count };
            if matches!(purpose, Purpose::Fill | Purpose::Read) && !merged {
                counters[Counter::L2ReadSectors] += count;
                counters[Counter::L2ReadHits] += count - u64::from(missed.count());
            }
            if ticket.prefetch_sectors > 0 && !missed.is_empty() {
                self.prefetch_neighbour(&ticket, now, out);
            }
        } else if near == spot.home() {
            self.update(request, false, now, out);
        } else {
            // Passing it on takes the link, but none of the slice's time.
            let slice = &mut self.slices[near];
            if purpose == Purpose::Write {
                slice.serve(|| ticket.requester());
                slice.pass_write(line, spot, request.written, &mut self.write_backs);
            }
            self.agenda.push(slice.book_link(flits.into(), now) + self.link_cycles, Event::FarUpdate(request));
            out.tallies[kernel].counters[Counter::L2Sectors] += u64::from(flits);
            out.tallies[kernel].counters[Counter::L2FabricSectors] += u64::from(flits);
            self.send_write_backs(kernel, None, now, out);
        }
    }

    /// Serves `reader` from a slice, whose port it has from `start`, or fetches for it. Gives the sectors that missed.
    #[inline(always)]
    fn read(
        &mut self,
        slice: usize,
        line: Line,
        spot: Spot,
        reader: Reader,
        (now, start): (Cycle, Cycle),
        out: &mut Output<'_>,
    ) -> Sectors {
        let Some(Miss { lacking, fetch }) = self.slices[slice].read(line, spot, reader) else {
            self.serve((slice, spot), reader, Level::L2, start, out);
            return Sectors::NONE;
        };
        let kernel = reader.ticket().kernel;
        if fetch.is_empty() {
            // An earlier miss is fetching all of it.
        } else if slice == spot.home() {
            self.send_to_dram(DramAccess { line, sectors: fetch, write: false }, true, kernel, &mut None, now, out);
        } else {
            self.agenda
                .push(start + self.link_cycles, Event::FarRead(Ticket { sectors: fetch, ..*reader.ticket() }, spot));
        }
        fetch.among(lacking)
    }

    /// Performs a write or an atomic in the line's home slice.
    fn update(&mut self, request: Request, far: bool, now: Cycle, out: &mut Output<'_>) {
        let Request { ticket, written, spot } = request;
        let Ticket { line, kernel, sectors, flits, .. } = ticket;
        let is_write = ticket.purpose == Purpose::Write;
        // A write from the other partition has updated the copy there on its way.
        if !(far && is_write) {
            self.drop_copy(line, spot, sectors);
        }
        let (reply, home) = (Reply { ticket, far, not_before: now }, spot.home());
        let (slice, counters) = (&mut self.slices[home], &mut out.tallies[kernel].counters);
        counters[Counter::L2Sectors] += u64::from(flits);
        if is_write {
            let start = slice.book_write(written, now);
            slice.serve(|| ticket.requester());
            let present = slice.write(line, spot, written, &mut self.write_backs);
            counters[Counter::L2WriteSectors] += u64::from(sectors.count());
            counters[Counter::L2WriteHits] += if present { sectors.count().into() } else { 0 };
            if let Some(reply) = self.send_write_backs(kernel, Some(reply), now, out) {
                self.respond(reply, Level::L2, start, out);
            }
        } else {
            let (start, done) = slice.book_atomic(&request, now);
            let memory = &mut out.tallies[kernel].memory;
            memory.slice_atomic_cycles[self.id * self.slices.len() + home] += done.since(start);
            memory.repeated_atomics += u64::from(u32::from(flits).saturating_sub(sectors.count()));
            self.read(home, line, spot, Reader::Sm(Reply { not_before: done, ..reply }), (now, done), out);
            self.send_write_backs(kernel, None, now, out);
        }
    }

    #[inline]
    fn drop_copy(&mut self, line: Line, spot: Spot, sectors: Sectors) {
        if let Some(peer) = self.map.peer_slice(spot) {
            self.slices[peer].invalidate(line, spot, sectors);
        }
    }

    /// A slice has all that `reader` needs, from as far away as `level`.
    #[inline(always)]
    fn serve(&mut self, (slice, spot): (usize, Spot), reader: Reader, level: Level, at: Cycle, out: &mut Output<'_>) {
        let line = reader.ticket().line;
        match reader {
            Reader::Sm(reply) => {
                if matches!(reply.ticket.purpose, Purpose::Atomic | Purpose::Reduction) {
                    self.slices[slice].finish_atomic(line, spot, reply.ticket.sectors, &mut self.write_backs);
                }
                self.respond(reply, level, at, out);
            }
            Reader::Peer(Ticket { sectors, kernel, .. }) => {
                let arrival = self.slices[slice].book_link(sectors.count(), at) + self.link_cycles;
                let (peer, level) = (slice as u16 ^ 1, level.max(Level::FarL2));
                self.agenda.push(arrival, Event::Fill { slice: peer, line, spot, sectors, kernel, level });
            }
            Reader::Prefetcher(_) => {}
        }
    }

    #[inline(always)]
    fn respond(&mut self, Reply { ticket, far, not_before }: Reply, level: Level, at: Cycle, out: &mut Output<'_>) {
        if self.has_priorities || ticket.eviction != Eviction::Normal {
            self.prioritize(&ticket);
        }
        let (level, link_cycles) = if far { (level.max(Level::FarL2), self.link_cycles) } else { (level, 0) };
        let arrival = at.max(not_before) + link_cycles + self.response_cycles;
        out.responses.post(self.sender, ticket.sm.into(), arrival, Response { ticket, level });
    }
}

#[cfg(test)]
mod tests;
