//! What the load-store unit does with each line of an access: the look-up in L1, and the request to L2.

use super::Lsu;
use crate::base::{Bytes, Cycle, KernelSlot, Line, Sectors, Ticks};
use crate::memory::{Purpose, Request, Ticket};
use crate::policy::{L1Access, Level, LookUp, Route};
use crate::program::L1Use;
use crate::results::Tally;
use crate::sm::context::Output;
use crate::sm::memory::access::{Access, Work};
use crate::sm::memory::coalescer::{self, LineAccess};

/// What is kept of a range that a mechanism wants prefetched.
const MAX_PREFETCH_BYTES: u64 = 4096;

impl Lsu {
    /// Takes each line of the instruction at hand through L1, and sends L2 what it must know or supply.
    pub(super) fn send_lines(&mut self, access: &mut Access, start: Cycle, out: &mut Output<'_>) {
        let route = if access.hints.l1 == L1Use::NoAllocate { Route::NoAllocate } else { Route::Usual };
        self.l1.serve(false, || access.requester(self.port.sm()));
        if self.lines.len() > 1 {
            self.lines.iter().for_each(|access| self.l1.prefetch(access.line));
        }
        let mut hits = 0;
        if self.mechanisms.are_in_use() {
            hits = self.send_watched_lines(access, route, start, out);
        } else {
            for position in 0..self.lines.len() {
                hits += self.send_line(access, self.lines[position], route, start, out).1;
            }
        }
        self.follow_evictions(access.kernel, start, out);
        let Tally { instructions, counters, .. } = &mut out.tallies[access.kernel];
        instructions[access.index as usize].l1_hits += u64::from(hits);
        if let Some(counter) = access.hit_counter {
            counters[counter] += u64::from(hits);
        }
    }

    /// Does the same while mechanisms choose each line's route and hear its outcome. Gives the sectors that hit.
    #[inline(never)]
    fn send_watched_lines(&mut self, access: &mut Access, usual: Route, start: Cycle, out: &mut Output<'_>) -> u32 {
        let mut hits = 0;
        for position in 0..self.lines.len() {
            let this @ LineAccess { line, bytes, .. } = self.lines[position];
            let seen = L1Access {
                cycle: start.0,
                pc: access.pc.address(),
                warp: access.warp.index(),
                kind: access.kind,
                is_local: line.is_local(),
                line: line.address(),
                address: line.address() + bytes.span().start,
                bytes: bytes.span().end - bytes.span().start,
                position,
                lines: self.lines.len(),
                free_reads: self.port.free_reads(),
            };
            let has_choice = matches!(access.work, Work::Load | Work::Store);
            let route = if has_choice { self.mechanisms.route(&seen).max(usual) } else { usual };
            let (outcome, sectors) = self.send_line(access, this, route, start, out);
            self.mechanisms.looked_up(&seen, outcome);
            hits += sectors;
        }
        hits
    }

    /// Gives what one line found in L1, and how many of its sectors count as hits.
    #[inline(always)]
    fn send_line(
        &mut self,
        access: &mut Access,
        LineAccess { line, bytes, operations }: LineAccess,
        route: Route,
        start: Cycle,
        out: &mut Output<'_>,
    ) -> (LookUp, u32) {
        let (slot, sectors, eviction) = (self.in_flight.next_slot(), bytes.sectors(), access.hints.l1_eviction);
        let (mut outcome, mut hits) = (LookUp::Bypassed, 0);
        let (purpose, sectors, flits) = match access.work {
            Work::Load if route == Route::Usual => {
                let Some(fetch) = self.l1.load(line, bytes, eviction, slot as u16) else {
                    return (LookUp::Hit, sectors.count());
                };
                access.unanswered += 1;
                (outcome, hits) = (LookUp::Miss, sectors.without(fetch).count());
                if fetch.is_empty() {
                    return (LookUp::Pending, hits);
                }
                (Purpose::Fill, fetch, 0)
            }
            Work::Load if route == Route::NoAllocate => {
                let lacking = self.l1.lacking(line, bytes, eviction);
                (outcome, hits) = (LookUp::Miss, sectors.without(lacking).count());
                if lacking.is_empty() {
                    return (LookUp::Hit, hits);
                }
                (Purpose::Read, lacking, 0)
            }
            Work::Load => (Purpose::Read, sectors, 0),
            Work::Store => {
                let mut is_kept = false;
                if route == Route::Usual {
                    let stored = self.l1.store(line, bytes, eviction);
                    (outcome, hits) =
                        if stored.was_present { (LookUp::Hit, sectors.count()) } else { (LookUp::Miss, 0) };
                    is_kept = stored.is_kept;
                } else {
                    self.l1.invalidate(line, sectors);
                }
                if is_kept || self.port.combine(line, bytes, start) {
                    return (outcome, hits);
                }
                (Purpose::Write, sectors, sectors.count() as u8)
            }
            Work::Direct(purpose @ (Purpose::Read | Purpose::Prefetch)) => (purpose, sectors, 0),
            Work::Direct(purpose) => {
                self.l1.invalidate(line, sectors);
                (purpose, sectors, operations.max(sectors.count() as u8))
            }
            Work::OnChip => return (outcome, hits),
        };
        access.unanswered += u16::from(purpose != Purpose::Fill);
        out.tallies[access.kernel].unanswered += 1;
        let ticket = Ticket {
            access: slot,
            pc: access.pc,
            warp: access.warp.index() as u8,
            flits,
            eviction: access.cache_policy.eviction(line).unwrap_or(access.hints.l2_eviction),
            prefetch_sectors: access.hints.prefetch_sectors,
            ..self.port.ticket(line, sectors, purpose, access.kernel)
        };
        self.port.send(Request::new(ticket, bytes), start, out.requests);
        (outcome, hits)
    }

    /// Sends what mechanisms have asked for after `cause`. Each line takes a cycle of the pipe.
    #[inline(never)]
    pub(super) fn send_prefetches(&mut self, cause: &Access, from: Cycle, out: &mut Output<'_>) {
        for (addresses, level) in self.mechanisms.take_prefetches() {
            let work = if level == Level::L1 { Work::Load } else { Work::Direct(Purpose::Prefetch) };
            let count = addresses.end.saturating_sub(addresses.start).min(MAX_PREFETCH_BYTES);
            for (line, bytes) in coalescer::pieces(addresses.start, count) {
                if !self.has_credit(work) {
                    return;
                }
                let (mut access, start) = (cause.prefetch(work), self.pipe.book(from, Ticks::whole(1)));
                self.l1.serve(false, || access.requester(self.port.sm()));
                self.send_line(&mut access, LineAccess { line, bytes, operations: 0 }, Route::Usual, start, out);
                if access.unanswered > 0 {
                    self.in_flight.insert(access);
                }
            }
        }
    }

    /// Tells mechanisms of the lines that have just left L1, and writes back those that are dirty.
    #[inline]
    pub(super) fn follow_evictions(&mut self, kernel: KernelSlot, now: Cycle, out: &mut Output<'_>) {
        while let Some(entry) = self.l1.evicted.pop() {
            self.mechanisms.tell(|policy| policy.evicted(entry.line().address(), now.0));
            self.write_back(entry.line(), entry.dirty(), kernel, now, out);
        }
    }

    /// Writes back all that L1 has kept of global memory.
    pub fn clean_l1(&mut self, kernel: KernelSlot, now: Cycle, out: &mut Output<'_>) {
        self.l1.clean().into_iter().for_each(|(line, dirty)| self.write_back(line, dirty, kernel, now, out));
    }

    #[inline(never)]
    fn write_back(&mut self, line: Line, dirty: Sectors, kernel: KernelSlot, now: Cycle, out: &mut Output<'_>) {
        if !dirty.is_empty() {
            out.tallies[kernel].unanswered += 1;
            let ticket = Ticket { flits: dirty.count() as u8, ..self.port.ticket(line, dirty, Purpose::Write, kernel) };
            self.port.send(Request::new(ticket, Bytes::all_of(dirty)), now, out.requests);
        }
    }
}
