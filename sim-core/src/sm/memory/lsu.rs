//! The load-store unit: the pipe that takes memory instructions from the sub-cores' queues to L1 and the crossbar.
//!
//! It works in order, so the cycle in which it takes an instruction is known as soon as that issues, unless an earlier
//! instruction is waiting for the crossbar to take more requests.

use std::collections::VecDeque;

use super::access::{Access, Work};
use super::address_unit::AddressUnit;
use super::coalescer::LineAccess;
use super::l1::L1;
use super::port::CrossbarPort;
use super::queue::Queue;
use super::tma::Tma;
use crate::base::{Cycle, KernelSlot, Line, Mail, Port, Sectors, Slab, Ticks, prefetch};
use crate::gpu::limits::MAX_IN_FLIGHT;
use crate::gpu::{Parameters, parameters};
use crate::memory::{Purpose, Request, Response, Ticket};
use crate::policy::ReplacementPolicy;
use crate::program::{Gate, Hints, Kind, L1Use, Op, Slots};
use crate::results::{Counter, Stall};
use crate::sm::context::{Output, World};
use crate::sm::warp::{Warp, WarpId, Warps};

pub(crate) struct Lsu {
    address_unit: AddressUnit,
    /// Three for each sub-core: for shared memory, for global and local memory, and for textures.
    queues: Vec<Queue>,
    pipe: Port,
    l1: L1,
    port: CrossbarPort,
    pub tma: Tma,
    /// The wavefronts that its own instructions have taken.
    wavefronts: u64,
    /// The lines of the instruction at hand.
    lines: Vec<LineAccess>,
    /// Instructions that wait for credit, each with the number of its entries in `waiting_lines`.
    waiting: VecDeque<(Access, usize)>,
    waiting_lines: VecDeque<LineAccess>,
    /// Instructions that wait for L2, and the slots of those that have just got their last answer.
    in_flight: Slab<Access>,
    answered: Vec<u32>,
}

impl Lsu {
    pub fn new(sm: usize, gpc: u8, gpu: &Parameters, policy: Box<dyn ReplacementPolicy>) -> Self {
        Self {
            address_unit: AddressUnit::new(sm, gpu),
            queues: (0..3 * gpu.sm.sub_cores).map(|_| Queue::new(gpu.lsu.queue_instructions)).collect(),
            pipe: Port::default(),
            l1: L1::new(&gpu.l1, policy),
            port: CrossbarPort::new(sm, gpc, gpu),
            tma: Tma::default(),
            wavefronts: 0,
            lines: Vec::new(),
            waiting: VecDeque::new(),
            waiting_lines: VecDeque::new(),
            in_flight: Slab::default(),
            answered: Vec::new(),
        }
    }

    /// Empties L1, and gives it the room that shared memory leaves.
    pub fn carve_out(&mut self, l1: &parameters::L1, shared_bytes: u32) {
        self.l1.carve_out(l1, shared_bytes);
    }

    pub fn miss_tlb(&mut self, walk_cycles: u32) {
        self.port.miss_tlb(walk_cycles);
    }

    pub fn flush_l1(&mut self) {
        self.l1.flush();
    }

    #[inline]
    fn queue(&mut self, warp: WarpId, gate: Gate) -> &mut Queue {
        &mut self.queues[3 * warp.sub_core() + usize::from(gate == Gate::Lg) + 2 * usize::from(gate == Gate::Texture)]
    }

    /// When the queue behind a warp's `gate` next has room.
    #[inline]
    pub fn queue_opens(&mut self, warp: WarpId, gate: Gate) -> Cycle {
        self.queue(warp, gate).opens()
    }

    /// About when the unit takes the last instruction that it has room for.
    pub fn last_start(&self) -> Cycle {
        self.pipe.free_at()
    }

    /// All the wavefronts so far in the banks of L1 and shared memory, except those of warp-group products.
    pub fn wavefronts(&self) -> u64 {
        self.wavefronts + self.tma.wavefronts
    }

    /// Lets TMA send its next few requests.
    pub fn step_tma(&mut self, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        self.tma.step(now, &mut self.port, &world.gpu.tma, out);
    }

    /// Takes sectors that another SM has asked L2 for, and gives the cycle in which they are in.
    pub fn receive_multicast(&mut self, sectors: u32, now: Cycle) -> Cycle {
        self.port.receive_multicast(sectors, now)
    }

    /// Lends a place in that queue to an instruction for another unit, which takes it at `until`.
    #[inline]
    pub fn use_queue(&mut self, warp: WarpId, gate: Gate, until: Cycle) {
        let queue = self.queue(warp, gate);
        queue.enter();
        queue.leave(until);
    }

    /// Takes a memory instruction or a shuffle, with the cycles in which it issued and leaves its address stage.
    #[inline(never)]
    pub fn issue(&mut self, warp: &mut Warp, op: &Op, times: (Cycle, Cycle), world: &World<'_>, out: &mut Output<'_>) {
        let mut access = Access::new(warp, op, times);
        self.lines.clear();
        if let Kind::Memory(memory) = op.kind {
            self.address_unit.describe(&mut access, &mut self.lines, warp, (memory, op.address_operands), world, out);
        } else {
            out.tallies[warp.kernel].counters[Counter::SharedWavefronts] += u64::from(!warp.mask.is_empty());
        }
        let lists = &world.kernels[warp.kernel].program.registers;
        warp.scoreboard.raise(access.writes, lists);
        warp.scoreboard.raise(Slots::counters(access.reads), lists);
        self.queue(warp.id, op.gate).enter();
        if self.waiting.is_empty() && self.has_credit(access.work) {
            self.execute(access, warp, times.0, world, out);
        } else {
            self.waiting.push_back((access, self.lines.len()));
            self.waiting_lines.extend(&self.lines);
        }
    }

    /// Lets the oldest waiting instruction through if there is credit for it now, and gives its warp and its gate.
    #[inline]
    pub fn start_next_waiting(
        &mut self,
        warps: &mut Warps,
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) -> Option<(WarpId, Gate)> {
        let &(access, line_count) = self.waiting.front().filter(|(access, _)| self.has_credit(access.work))?;
        self.waiting.pop_front();
        self.lines.clear();
        self.lines.extend(self.waiting_lines.drain(..line_count));
        self.execute(Access { ready: access.ready.max(now), ..access }, &mut warps[access.warp], now, world, out);
        Some((access.warp, access.gate))
    }

    #[inline]
    fn has_credit(&self, work: Work) -> bool {
        match work {
            Work::OnChip => true,
            // Loads that wait for sectors already on their way take no credit, but a scoreboard counts only so many.
            Work::Load | Work::Direct(Purpose::Read | Purpose::Prefetch) => {
                self.port.can_read() && self.in_flight.len() < MAX_IN_FLIGHT
            }
            Work::Store | Work::Direct(_) => self.port.can_write(),
        }
    }

    /// Takes an instruction through the pipe. That frees its sources, and gives its result unless L2 has to answer.
    #[inline]
    fn execute(&mut self, mut access: Access, warp: &mut Warp, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let lsu = &world.gpu.lsu;
        // A texture fetch looks up its tags at once, and waits for its turn at the filters while the texels are fetched.
        let arrival = if access.gate == Gate::Texture { now } else { access.ready };
        let start = self.pipe.book(arrival, Ticks::whole(access.wavefronts.max(lsu.interval_cycles)));
        self.wavefronts += u64::from(access.wavefronts);
        let (mut end, leaves_queue) = (start + access.wavefronts.saturating_sub(1), start.max(access.ready));
        access.ready = leaves_queue + access.latency;
        if access.work != Work::OnChip {
            self.send_lines(&mut access, start, out);
        }
        if access.unanswered > 0 {
            self.in_flight.insert(access);
            // The unit has no buffer towards the crossbar, so it is held until its last request has left.
            self.pipe.book(self.port.free_at(), Ticks(0));
            end = end.max(self.port.free_at());
        }
        self.queue(access.warp, access.gate).leave(leaves_queue);
        warp.scoreboard.release(Slots::counters(access.reads), &[], end + lsu.source_read_cycles, access.stall());
        if access.unanswered == 0 {
            complete(&access, warp, world, out);
        }
    }

    /// Takes each line through L1, and sends L2 what it must know or supply.
    fn send_lines(&mut self, access: &mut Access, start: Cycle, out: &mut Output<'_>) {
        let (slot, tally) = (self.in_flight.next_slot(), &mut out.tallies[access.kernel]);
        let Hints { l1, l1_eviction, l2_eviction, prefetch_sectors } = access.hints;
        let (mut hits, allocates) = (0, l1 != L1Use::NoAllocate);
        if self.lines.len() > 1 && matches!(access.work, Work::Load | Work::Store) {
            self.lines.iter().for_each(|access| self.l1.prefetch(access.line));
        }
        for &LineAccess { line, bytes, operations } in &self.lines {
            let sectors = bytes.sectors();
            let (purpose, sectors, flits) = match access.work {
                Work::Load if !allocates => {
                    let lacking = self.l1.lacking(line, bytes, l1_eviction);
                    hits += sectors.count() - lacking.count();
                    (Purpose::Read, lacking, 0)
                }
                Work::Load => {
                    let miss = self.l1.load(line, bytes, l1_eviction, slot);
                    let fetch = miss.unwrap_or(Sectors::NONE);
                    access.unanswered += u16::from(miss.is_some());
                    hits += sectors.count() - fetch.count();
                    (Purpose::Fill, fetch, 0)
                }
                Work::Store => {
                    if allocates {
                        hits += if self.l1.store(line, bytes, l1_eviction) { sectors.count() } else { 0 };
                    } else {
                        self.l1.invalidate(line, sectors);
                    }
                    if self.port.combine(line, bytes, start) {
                        continue;
                    }
                    (Purpose::Write, sectors, sectors.count() as u8)
                }
                Work::Direct(purpose @ (Purpose::Read | Purpose::Prefetch)) => (purpose, sectors, 0),
                Work::OnChip => continue,
                Work::Direct(purpose) => {
                    self.l1.invalidate(line, sectors);
                    (purpose, sectors, operations.max(sectors.count() as u8))
                }
            };
            if !sectors.is_empty() {
                access.unanswered += u16::from(purpose != Purpose::Fill);
                tally.unanswered += 1;
                let eviction = access.cache_policy.eviction(line).unwrap_or(l2_eviction);
                let ticket = Ticket {
                    access: slot,
                    flits,
                    eviction,
                    prefetch_sectors,
                    ..self.port.ticket(line, sectors, purpose, access.kernel)
                };
                self.port.send(Request { ticket, written: bytes }, start, out.requests);
            }
        }
        tally.instructions[access.index as usize].l1_hits += u64::from(hits);
        if let Some(counter) = access.hit_counter {
            tally.counters[counter] += u64::from(hits);
        }
    }

    /// Asks L2 for a line of code or constants.
    #[cold]
    pub fn fetch(&mut self, line: Line, kernel: KernelSlot, at: Cycle, out: &mut Output<'_>) {
        out.tallies[kernel].unanswered += 1;
        self.port.fetch(line, kernel, at, out.requests);
    }

    /// When the next store leaves the write-combining buffer.
    pub fn next_write(&self) -> Cycle {
        self.port.next_write()
    }

    /// Sends the stores that leave it before `until`.
    pub fn send_writes(&mut self, until: Cycle, mail: &mut Mail<Request>) {
        self.port.send_writes(until, mail);
    }

    /// Asks the host for what [`Lsu::receive`] will need for that answer.
    #[inline]
    pub fn prefetch(&self, ticket: &Ticket) {
        if let Some(access) = self.in_flight.get(ticket.access) {
            prefetch(access);
        }
        if ticket.purpose == Purpose::Fill {
            self.l1.prefetch_fill(ticket.line);
        }
    }

    /// Takes an answer from L2. [`Lsu::complete_next`] then hands out the results that it completes.
    #[inline]
    pub fn receive(&mut self, Response { ticket, level }: Response, now: Cycle, out: &mut Output<'_>) {
        let received = self.port.receive(&ticket, now);
        if ticket.is_bulk {
            self.tma.receive(&ticket, received, out);
        } else if ticket.purpose == Purpose::Fill {
            // The load that asked for these sectors is still waiting for them.
            let eviction = self.in_flight[ticket.access].hints.l1_eviction;
            self.l1.fill(ticket.line, ticket.sectors, eviction, &mut self.answered);
            self.answered.retain(|&slot| self.in_flight[slot].take_answer(received, level));
        } else if self.in_flight[ticket.access].take_answer(received, level) {
            self.answered.push(ticket.access);
        }
    }

    /// Gives its result to one instruction that has all its answers, and tells whose it is.
    #[inline]
    pub fn complete_next(&mut self, warps: &mut Warps, world: &World<'_>, out: &mut Output<'_>) -> Option<WarpId> {
        let access = self.in_flight.remove(self.answered.pop()?);
        complete(&access, &mut warps[access.warp], world, out);
        Some(access.warp)
    }
}

#[inline]
fn complete(access: &Access, warp: &mut Warp, world: &World<'_>, out: &mut Output<'_>) {
    if let Some(level) = access.level {
        out.tallies[access.kernel].record_latency(level, access.ready.since(access.issued));
    }
    // A warp can leave before its stores are acknowledged.
    if warp.generation == access.generation {
        let reason = if access.writes.counters & Slots::STORES == 0 { access.stall() } else { Stall::Membar };
        warp.scoreboard.release(access.writes, &world.kernels[access.kernel].program.registers, access.ready, reason);
    }
}
