//! The tensor memory accelerator (TMA), which copies boxes between shared memory and L2 while the warps go on.
//!
//! It takes one box after another from its queue, and sends a request for each line through the SM's crossbar port. It
//! books only a few requests ahead, so that those of the load-store unit get their turns in between.

use std::collections::VecDeque;

use warpline_parser::Transfers;

use super::port::CrossbarPort;
use crate::base::{Bytes, Cycle, KernelSlot, LINE_BYTES, Line, Pc, Port, Slab, Ticks};
use crate::gpu::parameters;
use crate::memory::{Purpose, Request, Ticket};
use crate::program::{Bulk, CachePolicy};
use crate::results::Counter;
use crate::sm::context::{BlockId, Output};
use crate::sm::warp::{Hold, WarpId};

const REQUESTS_PER_STEP: usize = 16;
/// The other receivers of a multicast hear of its data in pieces of this many sectors.
const PIECE_SECTORS: u32 = 64;

/// One instruction's work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub action: Bulk,
    pub kernel: KernelSlot,
    pub block: BlockId,
    /// The instruction's index in the code.
    pub index: u32,
    pub pc: Pc,
    pub warp: WarpId,
    pub cache_policy: CachePolicy,
    /// The blocks that get the data of a load, a bit for each rank, and the offset of their mbarrier.
    pub ranks: u32,
    pub mbarrier: u32,
}

#[derive(Clone, Copy, Debug)]
struct Started {
    job: Job,
    bytes: u64,
    /// Requests that have not been answered, whether or not they have been sent.
    unanswered: u32,
    /// Sectors that have come since the receivers last heard.
    untold_sectors: u32,
    end: Cycle,
}

/// What the rest of the SM must act on.
pub(crate) enum Effect {
    /// Sectors of a load have come. With the last, its mbarrier is credited all its bytes.
    Landed {
        job: Job,
        sectors: u32,
        credit: Option<u64>,
        at: Cycle,
    },
    Release(Hold, Cycle),
}

#[derive(Default)]
pub(crate) struct Tma {
    /// Takes the instructions, and makes the requests.
    intake: Port,
    requests: Port,
    /// Each job with the cycle from which it can start.
    queue: VecDeque<(Job, Transfers, Cycle)>,
    /// How many jobs have come so far.
    serial: u64,
    /// The warps that wait for room in the queue.
    held: VecDeque<Hold>,
    started: Slab<Started>,
    /// The job whose requests are being sent, and those that it has left, last first.
    current: u32,
    lines: Vec<(Line, Bytes)>,
    /// When the last request so far has left.
    sent: Cycle,
    /// None while it is idle, or waits for the port's credits.
    next_step: Option<Cycle>,
    /// The commits, each with the serial number of the last job before it.
    commits: VecDeque<(u64, Hold)>,
    pub effects: VecDeque<Effect>,
    /// The wavefronts in which stores have read shared memory.
    pub wavefronts: u64,
}

impl Tma {
    #[inline]
    pub fn next_step(&self) -> Cycle {
        self.next_step.unwrap_or(Cycle::NEVER)
    }

    /// The cycle in which the unit takes one more instruction.
    pub fn book_intake(&mut self, now: Cycle, tma: &parameters::Tma) -> Cycle {
        self.intake.book(now, Ticks::whole(tma.interval_cycles))
    }

    /// Queues a job that can start at `from`, and tells whether there was room. If not, [`Tma::hold`] must follow.
    pub fn push(&mut self, job: Job, transfers: Transfers, from: Cycle, tma: &parameters::Tma) -> bool {
        self.serial += 1;
        if self.queue.is_empty() && self.lines.is_empty() {
            self.next_step = Some(from);
        }
        self.queue.push_back((job, transfers, from));
        self.queue.len() <= tma.queue_instructions as usize
    }

    /// Keeps a warp until the queue has room.
    pub fn hold(&mut self, hold: Hold) {
        self.held.push_back(hold);
    }

    /// Keeps `hold` until the jobs so far have sent all their requests, and so have read shared memory.
    pub fn commit(&mut self, hold: Hold, now: Cycle) {
        self.commits.push_back((self.serial, hold));
        self.release_commits(now.max(self.sent));
    }

    fn release_commits(&mut self, at: Cycle) {
        let sent_jobs = self.serial - self.queue.len() as u64 - u64::from(!self.lines.is_empty());
        let released = self.commits.partition_point(|&(serial, _)| serial <= sent_jobs);
        self.effects.extend(self.commits.drain(..released).map(|(_, hold)| Effect::Release(hold, at)));
    }

    /// The port has got credits back, for which the unit may be waiting.
    #[inline]
    pub fn try_again(&mut self, now: Cycle) {
        if !self.lines.is_empty() {
            self.next_step.get_or_insert(now);
        }
    }

    /// Sends the next few requests.
    pub(super) fn step(&mut self, now: Cycle, port: &mut CrossbarPort, tma: &parameters::Tma, out: &mut Output<'_>) {
        let interval = Ticks::from_cycles(tma.request_cycles);
        if self.lines.is_empty() {
            self.start_job(now, interval, out);
        }
        for _ in 0..REQUESTS_PER_STEP {
            let Some(&(line, bytes)) = self.lines.last() else { break };
            let (job, sectors) = (self.started[self.current].job, bytes.sectors());
            let (purpose, flits) = match job.action {
                Bulk::Store => (Purpose::Write, sectors.count() as u8),
                Bulk::Reduction => (Purpose::Reduction, sectors.count() as u8),
                Bulk::Prefetch => (Purpose::Prefetch, 0),
                Bulk::Load | Bulk::ToCluster => (Purpose::Fill, 0),
            };
            let has_credit = if flits == 0 { port.can_read() } else { port.can_write() };
            if !has_credit {
                self.next_step = None;
                return;
            }
            self.lines.pop();
            self.wavefronts += u64::from(flits > 0);
            let (access, eviction) = (self.current, job.cache_policy.eviction(line).unwrap_or_default());
            let ticket = port.ticket(line, sectors, purpose, job.kernel);
            let ticket =
                Ticket { access, pc: job.pc, warp: job.warp.index() as u8, flits, eviction, is_bulk: true, ..ticket };
            out.tallies[job.kernel].unanswered += 1;
            port.send(Request::new(ticket, bytes), self.requests.book(now, interval), out.requests);
        }
        self.sent = self.requests.free_at().max(port.free_at()).max(now + 1);
        self.release_commits(self.sent);
        let next_job = self.queue.front().map(|&(.., from)| from.max(self.sent));
        self.next_step = if self.lines.is_empty() { next_job } else { Some(self.sent) };
    }

    fn start_job(&mut self, now: Cycle, interval: Ticks, out: &mut Output<'_>) {
        let Some((job, transfers, _)) = self.queue.pop_front() else { return };
        self.effects.extend(self.held.pop_front().map(|hold| Effect::Release(hold, now + 1)));
        lines_of(&transfers, &mut self.lines);
        count(&job, &self.lines, out);
        // What lies outside the tensor needs no request, but is filled or skipped at the same pace.
        let outside = transfers.out_of_bounds_bytes.div_ceil(LINE_BYTES).min(u16::MAX.into());
        self.requests.book(now, interval.times(outside as u32));
        let (bytes, unanswered, end) = (transfers.bytes, self.lines.len() as u32, self.requests.free_at());
        self.current = self.started.insert(Started { job, bytes, unanswered, untold_sectors: 0, end });
        if unanswered == 0 {
            self.end_job(self.current, out);
        }
    }

    /// Takes an answer from L2, whose data is in at `received`.
    pub(super) fn receive(&mut self, ticket: &Ticket, received: Cycle, out: &mut Output<'_>) {
        let started = &mut self.started[ticket.access];
        started.unanswered -= 1;
        started.untold_sectors += ticket.sectors.count();
        started.end = started.end.max(received);
        if started.unanswered == 0 {
            self.end_job(ticket.access, out);
        } else if started.untold_sectors >= PIECE_SECTORS && !started.job.ranks.is_power_of_two() {
            let sectors = std::mem::take(&mut started.untold_sectors);
            self.effects.push_back(Effect::Landed { job: started.job, sectors, credit: None, at: received });
        }
    }

    fn end_job(&mut self, slot: u32, out: &mut Output<'_>) {
        let Started { job, bytes, untold_sectors: sectors, end, .. } = *self.started.remove(slot);
        out.tallies[job.kernel].unanswered -= 1;
        if job.action == Bulk::Load {
            self.effects.push_back(Effect::Landed { job, sectors, credit: Some(bytes), at: end });
        }
    }
}

/// Fills `lines` with the requests for `transfers`, last first. No request spans two rows of a box, but a list of
/// addresses has no rows, so its neighbours in one line share a request.
fn lines_of(transfers: &Transfers, lines: &mut Vec<(Line, Bytes)>) {
    for (line, offsets) in transfers.lines() {
        let (line, bytes) =
            (Line::containing(line.wrapping_mul(LINE_BYTES)), Bytes::between(offsets.start, offsets.end));
        match lines.last_mut() {
            Some(last) if last.0 == line && transfers.repeats.is_empty() => last.1 = last.1.with(bytes),
            _ => lines.push((line, bytes)),
        }
    }
    lines.reverse();
}

fn count(job: &Job, lines: &[(Line, Bytes)], out: &mut Output<'_>) {
    let tally = &mut out.tallies[job.kernel];
    let sectors: u64 = lines.iter().map(|(_, bytes)| u64::from(bytes.sectors().count())).sum();
    let counter = match job.action {
        Bulk::Load => Counter::TmaLoadSectors,
        Bulk::Store => Counter::TmaStoreSectors,
        Bulk::Reduction => Counter::TmaReductionSectors,
        Bulk::Prefetch | Bulk::ToCluster => return,
    };
    tally.counters[counter] += sectors * u64::from(job.ranks.count_ones().max(1));
    let row = &mut tally.instructions[job.index as usize];
    (row.requests, row.sectors, row.ideal_sectors) =
        (row.requests + 1, row.sectors + sectors, row.ideal_sectors + sectors);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(bytes_each: u64, addresses: &[u64], repeats: &[(u32, i64)]) -> Vec<(u64, u8)> {
        let (mut transfers, mut lines) = (Transfers::default(), Vec::new());
        (transfers.bytes_each, transfers.addresses, transfers.repeats) = (bytes_each, addresses.into(), repeats.into());
        lines_of(&transfers, &mut lines);
        lines.iter().rev().map(|(line, bytes)| (line.0, bytes.sectors().0)).collect()
    }

    #[test]
    fn a_row_is_cut_at_lines_and_only_listed_transfers_share_requests() {
        assert_eq!(requests(192, &[96], &[]), [(0, 0b1000), (1, 0b1111), (2, 0b0001)]);
        assert_eq!(requests(32, &[0], &[(2, 32)]), [(0, 0b01), (0, 0b10)]);
        assert_eq!(requests(32, &[0, 32], &[]), [(0, 0b11)]);
    }
}
