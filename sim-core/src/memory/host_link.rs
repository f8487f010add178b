//! The link to the host, over which kernels reach pinned memory. L2 keeps none of that memory.
//!
//! All stripes share the link, so it takes their requests once they have run a window.

use super::{Output, Purpose, Response, Ticket, response_cycles};
use crate::base::{Cycle, LINE_BYTES, Port, SECTOR_BYTES, Sender, Ticks};
use crate::gpu::Parameters;
use crate::results::{Counter, Level};

/// The link carries data both ways at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

pub(crate) struct HostLink {
    /// By direction.
    ports: [Port; 2],
    /// The time of a byte of a copy, which travels in packets of a whole line.
    byte_cycles: f64,
    header_bytes: u64,
    latency_cycles: u32,
    response_cycles: u32,
    sender: Sender,
}

impl HostLink {
    /// `sender` is a number that no stripe has.
    pub fn new(gpu: &Parameters, sender: usize) -> Self {
        Self {
            ports: Default::default(),
            byte_cycles: 1.0 / gpu.bytes_per_cycle(gpu.host.link_gb_per_s),
            header_bytes: gpu.host.packet_header_bytes.into(),
            latency_cycles: gpu.cycles(gpu.host.link_latency_ns) as u32,
            response_cycles: response_cycles(gpu),
            sender: Sender::new(sender),
        }
    }

    /// Answers a request that reached L2 at `now`.
    pub fn serve(&mut self, ticket: Ticket, now: Cycle, out: &mut Output<'_>) {
        let (counters, sectors) = (&mut out.tallies[ticket.kernel].counters, u64::from(ticket.sectors.count()));
        counters[Counter::L2Sectors] += sectors;
        let mut at = now;
        // A write is acknowledged once it has left. An atomic reads the host's memory and writes it.
        if matches!(ticket.purpose, Purpose::Write | Purpose::Atomic | Purpose::Reduction) {
            counters[Counter::HostWriteSectors] += sectors;
            at = self.send_packet(Direction::ToHost, ticket.flits.into(), at);
        }
        if !matches!(ticket.purpose, Purpose::Write | Purpose::Prefetch) {
            counters[Counter::HostReadSectors] += sectors;
            at = self.send_packet(Direction::ToDevice, sectors, now).max(at) + self.latency_cycles;
        }
        match ticket.purpose {
            Purpose::Fill | Purpose::Read => counters[Counter::L2ReadSectors] += sectors,
            Purpose::Write => counters[Counter::L2WriteSectors] += sectors,
            _ => {}
        }
        let response = Response { ticket, level: Level::Host };
        out.responses.post(self.sender, ticket.sm.into(), at + self.response_cycles, response);
    }

    /// Gives the cycle in which the packet has passed.
    fn send_packet(&mut self, direction: Direction, sectors: u64, now: Cycle) -> Cycle {
        let lines = (sectors * SECTOR_BYTES + self.header_bytes) as f64 / (LINE_BYTES + self.header_bytes) as f64;
        let port = &mut self.ports[direction as usize];
        port.book(now, Ticks::from_cycles(lines * LINE_BYTES as f64 * self.byte_cycles));
        port.free_at()
    }

    /// Books the link for a piece of a copy.
    pub fn carry(&mut self, direction: Direction, bytes: u64, now: Cycle) {
        self.ports[direction as usize].book(now, Ticks::from_cycles(bytes as f64 * self.byte_cycles));
    }

    /// The bytes that a copy may send between `start` and `end`. It gets half of the link while a queue waits for that.
    pub fn room(&self, direction: Direction, start: Cycle, end: Cycle) -> u64 {
        let has_queue = self.ports[direction as usize].free_at() > end + self.latency_cycles;
        if has_queue { (end.since(start) as f64 / self.byte_cycles / 2.0) as u64 } else { u64::MAX }
    }
}
