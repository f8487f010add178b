//! The load-store unit: the pipe that takes memory instructions from the sub-cores' queues to L1 and the crossbar.
//!
//! It works in order, so the cycle in which it takes an instruction is known as soon as that issues, unless an earlier
//! instruction is waiting for the crossbar to take more requests.

mod lines;

use std::collections::VecDeque;

use super::access::{Access, Work};
use super::address_unit::AddressUnit;
use super::coalescer::LineAccess;
use super::l1::L1;
use super::port::CrossbarPort;
use super::queue::Queue;
use super::tma::Tma;
use crate::base::{Cycle, KernelSlot, Line, Mail, Port, Slab, Ticks, prefetch};
use crate::gpu::limits::MAX_IN_FLIGHT;
use crate::gpu::{Parameters, parameters};
use crate::memory::{AddressMap, Purpose, Request, Response, Ticket};
use crate::policy::Policies;
use crate::program::{Gate, Kind, Op, Slots};
use crate::results::{Counter, Stall};
use crate::sm::context::{Output, World};
use crate::sm::mechanisms::Mechanisms;
use crate::sm::warp::{Warp, WarpId, Warps};

const _: () = assert!(3 * MAX_IN_FLIGHT <= 1 << u16::BITS, "L1 knows the loads that wait for it by two bytes");

pub(crate) struct Lsu {
    address_unit: AddressUnit,
    /// Three for each sub-core: for shared memory, for global and local memory, and for textures.
    queues: Vec<Queue>,
    pipe: Port,
    l1: L1,
    port: CrossbarPort,
    pub tma: Tma,
    pub mechanisms: Mechanisms,
    /// The wavefronts that its own instructions have taken.
    wavefronts: u64,
    /// The lines of the instruction at hand.
    lines: Vec<LineAccess>,
    /// Instructions that wait for credit, each with the number of its entries in `waiting_lines`.
    waiting: VecDeque<(Access, usize)>,
    waiting_lines: VecDeque<LineAccess>,
    /// Instructions that wait for L2, and the slots of those that have just got their last answer.
    in_flight: Slab<Access>,
    answered: Vec<u16>,
}

impl Lsu {
    pub fn new(sm: usize, gpc: u8, gpu: &Parameters, map: &AddressMap, policies: &Policies) -> Self {
        Self {
            address_unit: AddressUnit::new(sm, gpu),
            queues: (0..3 * gpu.sm.sub_cores).map(|_| Queue::new(gpu.lsu.queue_instructions)).collect(),
            pipe: Port::default(),
            l1: L1::new(&gpu.l1, policies.make(&policies.l1, sm), !policies.sm.is_empty()),
            port: CrossbarPort::new(sm, gpc, gpu, map),
            mechanisms: Mechanisms::new(sm, policies),
            tma: Tma::default(),
            wavefronts: 0,
            lines: Vec::new(),
            waiting: VecDeque::new(),
            waiting_lines: VecDeque::new(),
            in_flight: Slab::default(),
            answered: Vec::new(),
        }
    }

    /// Gives L1 the room that shared memory leaves for a new kernel. Unless it `may_keep` its lines, it is emptied.
    pub fn carve_out(&mut self, l1: &parameters::L1, shared_bytes: u32, may_keep: bool, now: Cycle) {
        if self.l1.carve_out(l1, shared_bytes, may_keep) {
            self.mechanisms.tell(|policy| policy.emptied(now.0));
        }
    }

    pub fn miss_tlb(&mut self, walk_cycles: u32) {
        self.port.miss_tlb(walk_cycles);
    }

    pub fn flush_l1(&mut self, kernel: KernelSlot, now: Cycle, out: &mut Output<'_>) {
        self.clean_l1(kernel, now, out);
        self.l1.flush();
        self.mechanisms.tell(|policy| policy.emptied(now.0));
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
        let kernel = &world.kernels[warp.kernel];
        let mut access = Access::new(warp, (op, kernel.pc(op)), times);
        self.lines.clear();
        if let Kind::Memory(memory) = op.kind {
            self.address_unit.describe(&mut access, &mut self.lines, warp, (memory, op.address_operands), world, out);
        } else {
            out.tallies[warp.kernel].counters[Counter::SharedWavefronts] += u64::from(!warp.mask.is_empty());
        }
        let lists = &kernel.program.registers;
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
        if self.mechanisms.are_in_use() {
            self.send_prefetches(&access, start, out);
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
    #[inline(always)]
    pub fn prefetch(&self, ticket: &Ticket) {
        if let Some(access) = self.in_flight.get(ticket.access) {
            prefetch(access);
        }
        if ticket.purpose == Purpose::Fill {
            self.l1.prefetch(ticket.line);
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
            let access = &self.in_flight[ticket.access];
            self.l1.serve(true, || access.requester(ticket.sm.into()));
            self.l1.fill(ticket.line, ticket.sectors, access.hints.l1_eviction, &mut self.answered);
            self.follow_evictions(ticket.kernel, now, out);
            self.mechanisms.tell(|policy| policy.filled(ticket.line.address(), level, now.0));
            self.answered.retain(|&slot| self.in_flight[slot.into()].take_answer(received, level));
        } else if ticket.access != Ticket::NO_ACCESS && self.in_flight[ticket.access].take_answer(received, level) {
            self.answered.push(ticket.access as u16);
        }
    }

    /// Gives its result to one instruction that has all its answers, and tells whose it is.
    #[inline]
    pub fn complete_next(&mut self, warps: &mut Warps, world: &World<'_>, out: &mut Output<'_>) -> Option<WarpId> {
        let access = self.in_flight.remove(self.answered.pop()?.into());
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
