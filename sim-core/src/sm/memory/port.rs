//! An SM's port on the crossbar: its width in each direction, and the credits that limit what it has in flight.

use super::combiner::Combiner;
use crate::base::{Bytes, Cycle, KernelSlot, Line, Mail, Port, SECTOR_BYTES, Sectors, Sender, Ticks};
use crate::gpu::Parameters;
use crate::memory::{AddressMap, Purpose, Request, Ticket};

pub(super) struct CrossbarPort {
    sm: u16,
    gpc: u8,
    /// An instruction may start while one credit is left, and then takes all that it needs.
    read_credits: i32,
    write_credits: i32,
    combiner: Combiner,
    /// How long the next read or atomic waits for its address to be translated.
    walk_cycles: u32,
    egress: Port,
    ingress: Port,
    egress_sector: Ticks,
    ingress_sector: Ticks,
    min_write_flits: u32,
    latency_cycles: u32,
    map: AddressMap,
    sender: Sender,
}

impl CrossbarPort {
    pub fn new(sm: usize, gpc: u8, gpu: &Parameters, map: &AddressMap) -> Self {
        let sector = |bytes_per_cycle: f64| Ticks::from_cycles(SECTOR_BYTES as f64 / bytes_per_cycle);
        Self {
            sm: sm as u16,
            gpc,
            read_credits: gpu.l1.max_read_requests as i32,
            write_credits: gpu.l1.max_write_sectors as i32,
            combiner: Combiner::new(&gpu.l1),
            walk_cycles: 0,
            egress: Port::default(),
            ingress: Port::default(),
            egress_sector: sector(gpu.crossbar.request_bytes_per_cycle),
            ingress_sector: sector(gpu.crossbar.response_bytes_per_cycle),
            min_write_flits: gpu.crossbar.min_write_sectors,
            latency_cycles: gpu.crossbar.latency_cycles,
            map: map.clone(),
            sender: Sender::new(sm),
        }
    }

    /// Makes the next read or atomic, and so all behind it, wait for a walk of the page tables.
    pub fn miss_tlb(&mut self, walk_cycles: u32) {
        self.walk_cycles = walk_cycles;
    }

    pub fn sm(&self) -> usize {
        self.sm.into()
    }

    pub fn free_reads(&self) -> u32 {
        self.read_credits.max(0) as u32
    }

    #[inline]
    pub fn can_read(&self) -> bool {
        self.read_credits > 0
    }

    #[inline]
    pub fn can_write(&self) -> bool {
        self.write_credits > 0
    }

    /// When the last request so far has left.
    #[inline]
    pub fn free_at(&self) -> Cycle {
        self.egress.free_at()
    }

    /// The ticket for a request of this SM that carries no data and belongs to no instruction.
    #[inline]
    pub fn ticket(&self, line: Line, sectors: Sectors, purpose: Purpose, kernel: KernelSlot) -> Ticket {
        Ticket { sm: self.sm, gpc: self.gpc, ..Ticket::new(line, sectors, purpose, kernel) }
    }

    /// Adds a store to an earlier one that has not left, if there is one. It then needs no request of its own.
    #[inline]
    pub fn combine(&mut self, line: Line, bytes: Bytes, at: Cycle) -> bool {
        let Some(flits) = self.combiner.join(line, bytes, at) else { return false };
        self.write_credits -= i32::from(flits);
        self.egress.book(at, self.egress_sector.times(flits.into()));
        true
    }

    #[inline(always)]
    pub fn send(&mut self, request: Request, at: Cycle, mail: &mut Mail<Request>) {
        let Ticket { purpose, flits, .. } = request.ticket;
        // Probes that only store hardly notice the walk.
        let at = if purpose == Purpose::Write { at } else { at + std::mem::take(&mut self.walk_cycles) };
        self.read_credits -= i32::from(flits == 0);
        self.write_credits -= i32::from(flits);
        // The header of an atomic needs a flit of its own when the operands fill a sector.
        let header = flits == 0 || purpose != Purpose::Write && !request.written.whole_sectors().is_empty();
        // A store of one sector is no faster than one of two: scattered stores leave at half the rate of reads.
        let least = if purpose == Purpose::Write { self.min_write_flits } else { 0 };
        let sent = self.egress.book(at, self.egress_sector.times(least.max(u32::from(flits) + u32::from(header))));
        let leaving = if purpose == Purpose::Write { self.combiner.hold(request, sent) } else { Some((sent, request)) };
        if let Some((sent, request)) = leaving {
            self.post(request, sent, mail);
        }
    }

    /// Asks for a line of code or constants, which takes neither bandwidth nor credits here.
    pub fn fetch(&mut self, line: Line, kernel: KernelSlot, at: Cycle, mail: &mut Mail<Request>) {
        let ticket = self.ticket(line, Sectors::ALL, Purpose::Fetch, kernel);
        self.post(Request::new(ticket, Bytes::default()), at, mail);
    }

    /// When the next store leaves the write-combining buffer.
    pub fn next_write(&self) -> Cycle {
        self.combiner.next_departure()
    }

    /// Sends the stores that leave it before `until`.
    pub fn send_writes(&mut self, until: Cycle, mail: &mut Mail<Request>) {
        while let Some((sent, request)) = self.combiner.pop_before(until) {
            self.post(request, sent, mail);
        }
    }

    #[inline(always)]
    fn post(&mut self, request: Request, sent: Cycle, mail: &mut Mail<Request>) {
        let (stripe, spot) = self.map.spot(request.ticket.line);
        mail.post(self.sender, stripe, sent + self.latency_cycles, Request { spot, ..request });
    }

    /// Takes back the credits of a request that is answered, and gives the cycle in which its data is in.
    #[inline(always)]
    pub fn receive(&mut self, &Ticket { purpose, sectors, flits, .. }: &Ticket, now: Cycle) -> Cycle {
        self.read_credits += i32::from(flits == 0);
        self.write_credits += i32::from(flits);
        let has_data = !matches!(purpose, Purpose::Write | Purpose::Reduction | Purpose::Prefetch);
        if has_data { self.ingress.book(now, self.ingress_sector.times(sectors.count())) } else { now }
    }

    /// Takes sectors of a multicast, whose last arrives at `now`. They delay what comes after them.
    pub fn receive_multicast(&mut self, sectors: u32, now: Cycle) -> Cycle {
        self.ingress.book(now, self.ingress_sector.times(sectors))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(changes: &[(&str, &str)]) -> (CrossbarPort, Mail<Request>) {
        let gpu = Parameters::h100(changes);
        let map = AddressMap::example(&gpu);
        (CrossbarPort::new(0, 0, &gpu, &map), Mail::new(map.stripes()))
    }

    #[test]
    fn a_read_holds_its_credit_until_it_is_answered() {
        let (mut port, mut mail) = port(&[("l1.max_read_requests", "1"), ("crossbar.latency_cycles", "100")]);
        let read = Request::example(Purpose::Fill, Line(1), Sectors::ALL);
        port.send(read, Cycle(7), &mut mail);
        assert_eq!((port.can_read(), port.can_write(), mail.earliest()), (false, true, Cycle(107)));
        port.receive(&read.ticket, Cycle(300));
        assert!(port.can_read());
    }

    #[test]
    fn stores_to_one_line_leave_as_one_request_if_they_come_in_time() {
        let (mut port, mut mail) = port(&[("l1.combining_cycles", "40")]);
        port.send(Request::example(Purpose::Write, Line(1), Sectors(1)), Cycle(0), &mut mail);
        assert_eq!([39, 40].map(|at| port.combine(Line(1), Bytes::all_of(Sectors(2)), Cycle(at))), [true, false]);
        assert_eq!((mail.len(), port.next_write()), (0, Cycle(40)));
        port.send_writes(Cycle(41), &mut mail);
        assert_eq!(mail.len(), 1);
    }
}
