//! One DRAM channel: a queue, banks with open rows, and a data bus.

use std::collections::VecDeque;

use super::messages::Reply;
use crate::base::{Cycle, SECTOR_BYTES, Ticks};
use crate::gpu::Parameters;
use crate::policy::{Bank, DramPolicy, DramQueue, Instance, Queued};

#[derive(Clone, Copy, Debug)]
struct Timing {
    sector: Ticks,
    controller: Ticks,
    cl: Ticks,
    rcd: Ticks,
    rp: Ticks,
    ras: Ticks,
    wr: Ticks,
    rrd: Ticks,
    turnaround: Ticks,
    refresh_interval: Ticks,
    refresh: Ticks,
}

impl Timing {
    fn new(gpu: &Parameters) -> Self {
        let dram = &gpu.dram;
        let ticks = |ns: f64| Ticks::from_cycles(ns * gpu.sm.clock_mhz / 1000.0);
        Self {
            sector: ticks(SECTOR_BYTES as f64 * f64::from(dram.channels) / gpu.dram_gb_per_s()),
            controller: ticks(dram.controller_ns),
            cl: ticks(dram.cl_ns),
            rcd: ticks(dram.rcd_ns),
            rp: ticks(dram.rp_ns),
            ras: ticks(dram.ras_ns),
            wr: ticks(dram.wr_ns),
            rrd: ticks(dram.rrd_ns),
            turnaround: ticks(dram.turnaround_ns),
            refresh_interval: ticks(dram.refresh_interval_ns),
            refresh: ticks(dram.refresh_ns),
        }
    }

    /// The time from a command to its data if another row is open.
    fn row_miss(&self) -> Ticks {
        self.rp + self.rcd + self.cl
    }
}

/// A request that has been given its turn on the bus.
pub(super) struct Served {
    pub request: Queued,
    pub row_hit: bool,
    /// When its data reaches L2.
    pub done: Cycle,
    /// A store that was held back until the queue had room.
    pub admitted: Option<Reply>,
}

pub(super) struct Channel {
    timing: Timing,
    queue: Vec<Queued>,
    queue_requests: usize,
    /// Requests for which the queue has no room yet, each with the store that caused it, if any.
    backlog: VecDeque<(Queued, Option<Reply>)>,
    /// Empty until the channel is first used.
    banks: Vec<Bank>,
    bank_count: usize,
    bus_free: Ticks,
    activate_at: Ticks,
    refresh_at: Ticks,
    /// Where in the refresh interval this channel takes its turn, from 0 to 1.
    refresh_phase: f64,
    writing: bool,
    scheduler: Instance<dyn DramPolicy>,
}

impl Channel {
    /// `turn` is its place in the order in which the chip's channels refresh, counted from 0.
    pub fn new(gpu: &Parameters, turn: usize, scheduler: Instance<dyn DramPolicy>) -> Self {
        Self {
            timing: Timing::new(gpu),
            queue: Vec::new(),
            queue_requests: gpu.dram.queue_requests as usize,
            backlog: VecDeque::new(),
            banks: Vec::new(),
            bank_count: gpu.dram.banks as usize,
            bus_free: Ticks(0),
            activate_at: Ticks(0),
            refresh_at: Ticks(0),
            refresh_phase: (turn + 1) as f64 / f64::from(gpu.dram.channels),
            writing: false,
            scheduler,
        }
    }

    /// Forgets all requests and open rows, as if the channel had been idle for long.
    pub fn reset(&mut self) {
        self.queue.clear();
        self.backlog.clear();
        self.banks.clear();
        (self.bus_free, self.activate_at, self.writing) = (Ticks(0), Ticks(0), false);
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// The requests that it has yet to serve.
    pub fn requests(&self) -> usize {
        self.queue.len() + self.backlog.len()
    }

    /// Queues a request. If the queue is full, it takes `cause` and holds it until there is room.
    pub fn push(&mut self, request: Queued, cause: &mut Option<Reply>) {
        if self.queue.len() < self.queue_requests {
            self.queue.push(request);
        } else {
            self.backlog.push_back((request, cause.take()));
        }
    }

    /// The last moment at which a request that must open its row can still follow the current burst without a gap.
    pub fn next_decision(&self) -> Cycle {
        (self.bus_free - self.timing.row_miss()).cycle()
    }

    /// Chooses a request from the queue, which is not empty, and books its bank and the bus.
    pub fn serve(&mut self, now: Cycle) -> Served {
        let now = self.refresh(now.into());
        let timing = &self.timing;
        let queue = DramQueue { requests: &self.queue, banks: &self.banks, now, writing: self.writing };
        let mut position = if self.queue.len() > 1 { self.scheduler.policy.pick(&queue) } else { 0 };
        if position >= self.queue.len() {
            let count = self.queue.len();
            self.scheduler.blame.report(format_args!("picked position {position} in a DRAM queue of {count} requests"));
            position = 0;
        }
        let request = self.queue.remove(position);
        let admitted = self.backlog.pop_front().and_then(|(next, cause)| {
            self.queue.push(next);
            cause
        });

        let bank = &mut self.banks[usize::from(request.bank)];
        let row_hit = bank.open_row == Some(request.row);
        if !row_hit {
            let closed = if bank.open_row.is_some() { now.max(bank.precharge_at) + timing.rp } else { now };
            let activate = closed.max(self.activate_at);
            self.activate_at = self.activate_at.max(now) + timing.rrd;
            *bank = Bank {
                open_row: Some(request.row),
                column_at: activate + timing.rcd,
                precharge_at: activate + timing.ras,
            };
        }
        let turnaround = if request.write == self.writing { Ticks(0) } else { timing.turnaround };
        let burst = (now.max(bank.column_at) + timing.cl).max(self.bus_free + turnaround);
        self.bus_free = burst + timing.sector.times(request.sectors.count());
        self.writing = request.write;
        let finished_with_row = if request.write { self.bus_free + timing.wr } else { self.bus_free - timing.cl };
        bank.precharge_at = bank.precharge_at.max(finished_with_row);
        Served { request, row_hit, done: (self.bus_free + timing.controller).cycle(), admitted }
    }

    /// Applies the last refresh that fell due, which closes every row, and gives the time at which work can go on.
    fn refresh(&mut self, now: Ticks) -> Ticks {
        let timing = &self.timing;
        if self.banks.is_empty() {
            self.banks.resize(self.bank_count, Bank::default());
            self.refresh_at = now + Ticks((timing.refresh_interval.0 as f64 * self.refresh_phase) as u64);
        }
        if now < self.refresh_at {
            return now;
        }
        let start = now - Ticks((now - self.refresh_at).0 % timing.refresh_interval.0);
        self.refresh_at = start + timing.refresh_interval;
        self.banks.fill(Bank::default());
        let end = start.max(self.bus_free - timing.row_miss()) + timing.refresh;
        now.max(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{KernelSlot, Line, Sectors};
    use crate::memory::{Purpose, Request};

    /// A channel on which a cycle is a nanosecond, and a sector holds the bus for one.
    fn channel(queue_requests: &str) -> Channel {
        let gpu = Parameters::h100(&[
            ("sm.clock_mhz", "1000"),
            ("dram.channels", "1"),
            ("dram.bandwidth_gb_per_s", "32"),
            ("dram.queue_requests", queue_requests),
            ("dram.controller_ns", "100"),
            ("dram.cl_ns", "10"),
            ("dram.rcd_ns", "20"),
            ("dram.rp_ns", "40"),
        ]);
        let policies = gpu.policies();
        Channel::new(&gpu, 0, policies.make(&policies.dram, 0))
    }

    fn read(row: u64) -> Queued {
        Queued { row, line: Line(0), bank: 0, kernel: KernelSlot(0), sectors: Sectors(1), write: false, fills: true }
    }

    #[test]
    fn a_read_takes_longer_if_its_row_is_closed_and_longest_if_another_is_open() {
        let mut channel = channel("8");
        let latencies = [(1, 0), (1, 200), (2, 400)].map(|(row, now)| {
            channel.push(read(row), &mut None);
            channel.serve(Cycle(now)).done.since(Cycle(now))
        });
        assert_eq!(latencies, [20 + 10 + 1 + 100, 10 + 1 + 100, 40 + 20 + 10 + 1 + 100]);
    }

    #[test]
    fn a_full_queue_holds_back_the_store_that_caused_a_request() {
        let mut channel = channel("1");
        let mut cause = Some(Reply {
            ticket: Request::example(Purpose::Write, Line(0), Sectors::ALL).ticket,
            far: false,
            not_before: Cycle(0),
        });
        channel.push(read(1), &mut cause);
        assert!(cause.is_some());
        channel.push(read(2), &mut cause);
        assert!(cause.is_none() && channel.serve(Cycle(0)).admitted.is_some());
    }
}
