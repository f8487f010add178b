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
                self.handle(&event, now, out);
            } else if let Some(request) = requests.pop() {
                requests.peek(MESSAGES_AHEAD - 1).inspect(|ahead| self.prefetch(ahead));
                let (ticket, eviction) = (&request.ticket, regions.eviction(&request.ticket));
                if regions.is_host(ticket.line) {
                    self.host_requests.push((now, *ticket));
                } else if eviction == ticket.eviction {
                    self.receive(request, now, out);
                } else {
                    self.receive(&Request { ticket: Ticket { eviction, ..*ticket }, ..*request }, now, out);
                }
            }
        }
    }

    #[inline(never)]
    fn handle(&mut self, event: &Event, now: Cycle, out: &mut Output<'_>) {
        match *event {
            Event::FarUpdate(ref request) => self.update(request, true, now, out),
            Event::FarRead(ref ticket @ Ticket { sectors, kernel, .. }, spot) => {
                let counters = &mut out.tallies[kernel].counters;
                counters[Counter::L2FabricSectors] += u64::from(sectors.count());
                counters[Counter::L2Sectors] += u64::from(sectors.count());
                let home = spot.home();
                let start = self.slices[home].book(sectors, now);
                self.read((home, spot), &Reader::Peer(*ticket), (now, start), out);
            }
            Event::Fill { slice, line, spot, sectors, kernel, level } => {
                let slice = usize::from(slice);
                self.slices[slice].receive(line, spot, sectors, &mut self.served, &mut self.write_backs);
                while let Some(reader) = self.served.pop() {
                    self.serve((slice, spot), &reader, level, now, out);
                }
                self.send_write_backs(kernel, None, now, out);
            }
            Event::Decide(channel) => self.decide(channel.into(), now, out),
        }
    }

    /// A request reaches the slice in its SM's partition.
    #[inline(always)]
    fn receive(&mut self, request: &Request, now: Cycle, out: &mut Output<'_>) {
        let near = self.map.near_slice(request.spot, request.ticket.sm);
        match request.ticket.purpose {
            Purpose::Fill | Purpose::Read | Purpose::Fetch | Purpose::Prefetch => {
                self.receive_read(request, near, now, out)
            }
            _ if near == request.spot.home() => self.update(request, false, now, out),
            _ => self.pass_on(request, near, now, out),
        }
    }

    /// Most requests are reads that hit, and those are answered without the detour of a [`Reader`].
    #[inline(never)]
    fn receive_read(&mut self, request: &Request, near: usize, now: Cycle, out: &mut Output<'_>) {
        let (ticket, spot, slice) = (&request.ticket, request.spot, &mut self.slices[near]);
        let (start, merged) = slice.book_read(ticket, spot, now);
        let valid = slice.look_up(ticket, spot);
        let missed = if ticket.sectors.without(valid).is_empty() {
            self.respond(ticket, Level::L2, start, out);
            Sectors::NONE
        } else {
            // A read that waits for a fill still needs its turn at the port.
            let reader = Reader::Sm(Reply { ticket: *ticket, far: false, not_before: start });
            self.fetch((near, spot), (&reader, valid), (now, start), out)
        };
        if !merged {
            let (counters, count) = (&mut out.tallies[ticket.kernel].counters, u64::from(ticket.sectors.count()));
            counters[Counter::L2Sectors] += count;
            if matches!(ticket.purpose, Purpose::Fill | Purpose::Read) {
                counters[Counter::L2ReadSectors] += count;
                counters[Counter::L2ReadHits] += count - u64::from(missed.count());
            }
        }
        if ticket.prefetch_sectors > 0 && !missed.is_empty() {
            self.prefetch_neighbour(ticket, now, out);
        }
    }

    /// Sends a write or an atomic on to the other partition. That takes the link, but none of the slice's time.
    #[inline(never)]
    fn pass_on(&mut self, request: &Request, near: usize, now: Cycle, out: &mut Output<'_>) {
        let (Ticket { line, kernel, purpose, flits, .. }, slice) = (request.ticket, &mut self.slices[near]);
        if purpose == Purpose::Write {
            slice.serve(|| request.ticket.requester());
            slice.pass_write(line, request.spot, request.written, &mut self.write_backs);
        }
        self.agenda.push(slice.book_link(flits.into(), now) + self.link_cycles, Event::FarUpdate(*request));
        let counters = &mut out.tallies[kernel].counters;
        counters[Counter::L2Sectors] += u64::from(flits);
        counters[Counter::L2FabricSectors] += u64::from(flits);
        self.send_write_backs(kernel, None, now, out);
    }

    /// Serves `reader` from a slice, whose port it has from `start`, or fetches for it.
    #[inline(always)]
    fn read(
        &mut self,
        (slice, spot): (usize, Spot),
        reader: &Reader,
        (now, start): (Cycle, Cycle),
        out: &mut Output<'_>,
    ) {
        let valid = self.slices[slice].look_up(reader.ticket(), spot);
        if reader.ticket().sectors.without(valid).is_empty() {
            self.serve((slice, spot), reader, Level::L2, start, out);
        } else {
            self.fetch((slice, spot), (reader, valid), (now, start), out);
        }
    }

    /// Fetches what `reader` wants beyond the `valid` sectors. Gives those that count as misses.
    #[inline(never)]
    fn fetch(
        &mut self,
        (slice, spot): (usize, Spot),
        (reader, valid): (&Reader, Sectors),
        (now, start): (Cycle, Cycle),
        out: &mut Output<'_>,
    ) -> Sectors {
        let (Miss { lacking, fetch }, ticket) = (self.slices[slice].miss(*reader, valid), reader.ticket());
        if fetch.is_empty() {
            // An earlier miss is fetching all of it.
        } else if slice == spot.home() {
            let access = DramAccess { line: ticket.line, sectors: fetch, write: false };
            self.send_to_dram(access, true, ticket.kernel, &mut None, now, out);
        } else {
            self.agenda.push(start + self.link_cycles, Event::FarRead(Ticket { sectors: fetch, ..*ticket }, spot));
        }
        fetch.among(lacking)
    }

    /// Performs a write or an atomic in the line's home slice.
    fn update(&mut self, request: &Request, far: bool, now: Cycle, out: &mut Output<'_>) {
        let &Request { ref ticket, written, spot } = request;
        let &Ticket { line, kernel, sectors, flits, .. } = ticket;
        let is_write = ticket.purpose == Purpose::Write;
        // A write from the other partition has updated the copy there on its way.
        if !(far && is_write) {
            self.drop_copy(line, spot, sectors);
        }
        let (reply, home) = (Reply { ticket: *ticket, far, not_before: now }, spot.home());
        let (slice, counters) = (&mut self.slices[home], &mut out.tallies[kernel].counters);
        counters[Counter::L2Sectors] += u64::from(flits);
        if is_write {
            let start = slice.book_write(written, now);
            slice.serve(|| ticket.requester());
            let present = slice.write(line, spot, written, &mut self.write_backs);
            counters[Counter::L2WriteSectors] += u64::from(sectors.count());
            counters[Counter::L2WriteHits] += if present { sectors.count().into() } else { 0 };
            if let Some(reply) = self.send_write_backs(kernel, Some(reply), now, out) {
                self.reply(&reply, Level::L2, start, out);
            }
        } else {
            let (start, done) = slice.book_atomic(request, now);
            let memory = &mut out.tallies[kernel].memory;
            memory.slice_atomic_cycles[self.id * self.slices.len() + home] += done.since(start);
            memory.repeated_atomics += u64::from(u32::from(flits).saturating_sub(sectors.count()));
            self.read((home, spot), &Reader::Sm(Reply { not_before: done, ..reply }), (now, done), out);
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
    fn serve(&mut self, (slice, spot): (usize, Spot), reader: &Reader, level: Level, at: Cycle, out: &mut Output<'_>) {
        let line = reader.ticket().line;
        match reader {
            Reader::Sm(reply) => {
                if matches!(reply.ticket.purpose, Purpose::Atomic | Purpose::Reduction) {
                    self.slices[slice].finish_atomic(line, spot, reply.ticket.sectors, &mut self.write_backs);
                }
                self.reply(reply, level, at, out);
            }
            &Reader::Peer(Ticket { sectors, kernel, .. }) => {
                let arrival = self.slices[slice].book_link(sectors.count(), at) + self.link_cycles;
                let (peer, level) = (slice as u16 ^ 1, level.max(Level::FarL2));
                self.agenda.push(arrival, Event::Fill { slice: peer, line, spot, sectors, kernel, level });
            }
            Reader::Prefetcher(_) => {}
        }
    }

    /// Gives an answer that has waited.
    #[inline(always)]
    fn reply(&mut self, reply: &Reply, level: Level, at: Cycle, out: &mut Output<'_>) {
        let (level, link_cycles) = if reply.far { (level.max(Level::FarL2), self.link_cycles) } else { (level, 0) };
        self.respond(&reply.ticket, level, at.max(reply.not_before) + link_cycles, out);
    }

    #[inline(always)]
    fn respond(&mut self, ticket: &Ticket, level: Level, at: Cycle, out: &mut Output<'_>) {
        if self.has_priorities || ticket.eviction != Eviction::Normal {
            self.prioritize(ticket);
        }
        let response = Response { ticket: *ticket, level };
        out.responses.post(self.sender, ticket.sm.into(), at + self.response_cycles, response);
    }
}

#[cfg(test)]
mod tests;
