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
use super::queue::Queues;
use super::tma::Tma;
use crate::base::{Cycle, KernelSlot, Line, Mail, Port, Slab, Ticks, prefetch};
use crate::gpu::limits::MAX_IN_FLIGHT;
use crate::gpu::{Parameters, parameters};
use crate::memory::{AddressMap, Purpose, Request, Response, Ticket};
use crate::policy::Policies;
use crate::program::{Gate, Kind, Loaded, Op, Slots};
use crate::results::Counter;
use crate::sm::context::{Output, World};
use crate::sm::mechanisms::Mechanisms;
use crate::sm::warp::{Warp, WarpId, Warps};

const _: () = assert!(3 * MAX_IN_FLIGHT <= 1 << u16::BITS, "L1 knows the loads that wait for it by two bytes");

pub(crate) struct Lsu {
    address_unit: AddressUnit,
    pub queues: Queues,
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
            queues: Queues::new(gpu),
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
        if self.waiting.is_empty() && self.has_credit(access.work) {
            self.execute(&mut access, (warp, kernel), times.0, world, out);
        } else {
            warp.scoreboard.raise(access.writes, &kernel.program.registers);
            warp.scoreboard.raise(Slots::counters(access.reads), &[]);
            self.queues.hold(warp.id, op.gate);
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
        let &(mut access, line_count) = self.waiting.front().filter(|(access, _)| self.has_credit(access.work))?;
        self.waiting.pop_front();
        self.lines.clear();
        self.lines.extend(self.waiting_lines.drain(..line_count));
        let (warp, kernel) = (&mut warps[access.warp], &world.kernels[access.kernel]);
        warp.scoreboard.lower(access.writes, &kernel.program.registers);
        warp.scoreboard.lower(Slots::counters(access.reads), &[]);
        self.queues.release(access.warp, access.gate);
        access.ready = access.ready.max(now);
        self.execute(&mut access, (warp, kernel), now, world, out);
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
    #[inline(always)]
    fn execute(
        &mut self,
        access: &mut Access,
        (warp, kernel): (&mut Warp, &Loaded),
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let lsu = &world.gpu.lsu;
        // A texture fetch looks up its tags at once, and waits for its turn at the filters while the texels are fetched.
        let arrival = if access.gate == Gate::Texture { now } else { access.ready };
        let start = self.pipe.book(arrival, Ticks::whole(access.wavefronts.max(lsu.interval_cycles)));
        self.wavefronts += u64::from(access.wavefronts);
        let (mut end, leaves_queue) = (start + access.wavefronts.saturating_sub(1), start.max(access.ready));
        access.ready = leaves_queue + access.latency;
        if access.work != Work::OnChip {
            self.send_lines(access, start, out);
        }
        if access.unanswered > 0 {
            self.in_flight.insert(*access);
            warp.scoreboard.raise(access.writes, &kernel.program.registers);
            // The unit has no buffer towards the crossbar, so it is held until its last request has left.
            self.pipe.book(self.port.free_at(), Ticks(0));
            end = end.max(self.port.free_at());
        } else {
            access.record_latency(out.tallies);
            warp.scoreboard.hold(access.writes, &kernel.program.registers, access.ready, access.result_stall());
        }
        self.queues.pass(access.warp, access.gate, leaves_queue);
        warp.scoreboard.hold(Slots::counters(access.reads), &[], end + lsu.source_read_cycles, access.stall());
        if self.mechanisms.are_in_use() {
            self.send_prefetches(access, start, out);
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
    pub fn receive(&mut self, response: &Response, now: Cycle, out: &mut Output<'_>) {
        let (ticket, level) = (&response.ticket, response.level);
        let received = self.port.receive(ticket, now);
        if ticket.is_bulk {
            self.tma.receive(ticket, received, out);
        } else if ticket.purpose == Purpose::Fill {
            // The load that asked for these sectors is still waiting for them.
            let access = &self.in_flight[ticket.access];
            self.l1.serve(true, || access.requester(ticket.sm.into()));
            self.l1.fill(ticket.line, ticket.sectors, access.hints.l1_eviction, |slot| {
                if self.in_flight[slot.into()].take_answer(received, level) {
                    self.answered.push(slot);
                }
            });
            self.follow_evictions(ticket.kernel, now, out);
            self.mechanisms.tell(|policy| policy.filled(ticket.line.address(), level, now.0));
        } else if ticket.access != Ticket::NO_ACCESS && self.in_flight[ticket.access].take_answer(received, level) {
            self.answered.push(ticket.access as u16);
        }
    }

    /// Gives its result to one instruction that has all its answers, and tells whose it is.
    #[inline]
    pub fn complete_next(&mut self, warps: &mut Warps, world: &World<'_>, out: &mut Output<'_>) -> Option<WarpId> {
        let access = self.in_flight.remove(self.answered.pop()?.into());
        access.record_latency(out.tallies);
        let (warp, lists) = (&mut warps[access.warp], &world.kernels[access.kernel].program.registers);
        // A warp can leave before its stores are acknowledged.
        if warp.generation == access.generation {
            warp.scoreboard.release(access.writes, lists, access.ready, access.result_stall());
        }
        Some(access.warp)
    }
}
