//! One streaming multiprocessor. Each of its units owns its state, and this file passes warps from one to the next.
//!
//! Nothing in it is ticked. Each sub-core knows the next cycle in which it might issue, and whatever works in order
//! is booked ahead, so host time goes by instructions and messages rather than by cycles.

mod arrivals;
mod asynchronous;
mod blocks;
mod cluster;
mod context;
mod fetch;
mod issue;
mod mechanisms;
mod meeting;
mod memory;
mod products;
mod start;
mod stuck;
mod sync;
mod waiting;
mod warm_up;
mod warp;

use warpline_parser::Space;

use self::arrivals::AfterCopies;
use self::asynchronous::BlockState;
use self::blocks::Blocks;
use self::cluster::NetworkPort;
pub(crate) use self::cluster::Packet;
pub(crate) use self::context::{Cluster, Event, Output, Placement, World};
use self::fetch::Fetch;
use self::issue::{IssueStage, Next, USUAL_SUB_CORES};
use self::mechanisms::state_of;
pub(crate) use self::memory::SharedBanks;
use self::memory::{Lsu, constant_offsets};
use self::products::TensorCores;
use self::sync::{Adu, Barriers};
pub(crate) use self::sync::{Outcome, Visit, Waiter, Words};
use self::warp::{Blocked, WarpId, Warps};
pub(crate) use self::warp::{Hold, TraceFault};
use crate::base::{Agenda, Cycle, Inbox, MESSAGES_AHEAD, Mail, Port, Sorter};
use crate::gpu::Parameters;
use crate::gpu::limits::MAX_SUB_CORES;
use crate::memory::{AddressMap, Purpose, Response};
use crate::policy::Policies;
use crate::program::{Gate, Kind, Loaded, Op};
use crate::results::{Stall, Stalls};

pub(crate) struct Sm {
    id: usize,
    issue: IssueStage,
    warps: Warps,
    fetch: Fetch,
    blocks: Blocks,
    /// By block slot.
    barriers: Vec<Barriers>,
    shared_words: Vec<Words<Waiter>>,
    asynchronous: Vec<BlockState>,
    adu: Adu,
    lsu: Lsu,
    tensor_cores: TensorCores,
    mbarrier_unit: Port,
    after_copies: Vec<AfterCopies>,
    network: NetworkPort,
    messages: Agenda<Message>,
    inbox: Inbox<Response>,
    /// The cycles and messages that took work in its last window.
    work: u64,
    /// Its warp cycles so far, if the block scheduler wants them.
    pub stalls: Stalls,
}

/// What the chip gives an SM between two windows.
#[derive(Clone, Copy)]
enum Message {
    /// A wait for a word has ended, after that many polls would have failed.
    Wake(Waiter, u64),
    Release(Hold),
    OpenBarrier {
        slot: u8,
        barrier: u8,
    },
    Packet(Packet),
}

impl Sm {
    pub fn new(id: usize, gpc: u8, gpu: &Parameters, map: &AddressMap, policies: &Policies) -> Self {
        Self {
            id,
            issue: IssueStage::new(id, gpu, policies),
            warps: Warps::default(),
            fetch: Fetch::new(gpu),
            blocks: Blocks::new(gpu),
            barriers: (0..gpu.sm.max_blocks).map(|_| Barriers::default()).collect(),
            shared_words: (0..gpu.sm.max_blocks).map(|_| Words::default()).collect(),
            asynchronous: (0..gpu.sm.max_blocks).map(|_| BlockState::default()).collect(),
            tensor_cores: TensorCores::new(gpc, gpu),
            mbarrier_unit: Port::default(),
            after_copies: Vec::new(),
            network: NetworkPort::new(gpu),
            messages: Agenda::new(),
            adu: Adu::new(&gpu.sm),
            lsu: Lsu::new(id, gpc, gpu, map, policies),
            inbox: Inbox::default(),
            work: 0,
            stalls: Stalls::default(),
        }
    }

    /// Takes a block that will start at `at`. Blocks must be given in order of time.
    pub fn expect(&mut self, at: Cycle, block: Placement) {
        self.blocks.expect(at, block);
    }

    /// Takes a packet from another SM that arrives at `at`.
    pub fn deliver(&mut self, at: Cycle, packet: Packet) {
        self.messages.push(at, Message::Packet(packet));
    }

    /// The next cycle in which something reaches the SM, apart from the answers of L2.
    #[inline]
    fn next_arrival(&self) -> Cycle {
        self.blocks.next_arrival().min(self.messages.next_cycle()).min(self.lsu.tma.next_step())
    }

    pub fn next_event(&self) -> Cycle {
        let next_issue = self.issue.next_issue::<MAX_SUB_CORES>();
        self.next_arrival().min(self.inbox.next_arrival()).min(next_issue).min(self.lsu.next_write())
    }

    /// Does everything that happens before `until`, and gives the number of cycles and messages that took work.
    pub fn run(
        &mut self,
        until: Cycle,
        (mail, sorter): (&[Mail<Response>], &mut Sorter<Response>),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) -> u64 {
        let mut responses = self.inbox.collect(self.id, mail, until, sorter);
        self.warm_up(&responses);
        let is_usual = self.issue.sub_cores() == USUAL_SUB_CORES && !self.lsu.mechanisms.are_in_use();
        let mut work = 0;
        loop {
            let arrival = self.next_arrival().min(responses.next_arrival());
            work += 1;
            if !is_usual {
                work += self.issue_until::<MAX_SUB_CORES>(arrival.min(until), world, out);
            } else if self.issue.next_issue::<USUAL_SUB_CORES>() < arrival.min(until) {
                work += self.issue_until::<USUAL_SUB_CORES>(arrival.min(until), world, out);
            }
            let arrival = arrival.min(self.lsu.tma.next_step());
            if arrival >= until {
                self.lsu.send_writes(until, out.requests);
                self.work = work;
                return work;
            } else if responses.next_arrival() == arrival
                && let Some(response) = responses.pop()
            {
                responses.peek(MESSAGES_AHEAD - 1).inspect(|ahead| self.lsu.prefetch(&ahead.ticket));
                self.receive(response, arrival, world, out);
            } else if self.lsu.tma.next_step() == arrival {
                self.lsu.step_tma(arrival, world, out);
                self.follow_tma(arrival, world, out);
            } else if self.blocks.next_arrival() == arrival
                && let Some(block) = self.blocks.pop_arrival()
            {
                self.start_block(block, arrival, world, out);
            } else if let Some(message) = self.messages.pop() {
                self.take_message(message, arrival, world, out);
            }
        }
    }

    fn take_message(&mut self, message: Message, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        match message {
            Message::Wake(waiter, failed_polls) => self.end_wait(waiter, failed_polls, (now, now), world, out),
            Message::Release(hold) => self.release(hold, (now, now), world, out),
            Message::OpenBarrier { slot, barrier } => self.open_barrier(slot, barrier, now, world, out),
            Message::Packet(packet) => self.take_packet(packet, now, world, out),
        }
    }

    /// There are two copies of this loop, so that the usual one pays nothing for mechanisms or for another number of
    /// sub-cores. The other looks at as many as there can be.
    #[inline(never)]
    fn issue_until<const SUB_CORES: usize>(
        &mut self,
        mut until: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) -> u64 {
        let is_usual = SUB_CORES == USUAL_SUB_CORES;
        let count = if is_usual { USUAL_SUB_CORES } else { self.issue.sub_cores() };
        let mut work = 0;
        loop {
            let now = self.issue.next_issue::<SUB_CORES>();
            if now >= until {
                return work;
            }
            let mut due = self.issue.due::<SUB_CORES>(now);
            while due != 0 {
                let sub_core = due.trailing_zeros() as usize % SUB_CORES;
                due &= due - 1;
                work += 1;
                let chosen = match is_usual || !self.lsu.mechanisms.are_in_use() {
                    true => self.issue.select(sub_core, now, None::<fn(u32) -> _>),
                    false => self.select_with_mechanisms(sub_core, now, world),
                };
                let Some(slot) = chosen else { continue };
                let (id, units) = (WarpId::new(sub_core, slot, count), (&mut self.warps, &mut self.fetch));
                if let Some((id, start)) = self.issue.issue(id, units, now, world, out.tallies) {
                    self.execute(id, (now, start), world, out);
                    // The instruction may have given work to TMA, or to the sub-cores whose turn is yet to come.
                    until = until.min(self.lsu.tma.next_step());
                    due = self.issue.due::<SUB_CORES>(now) & !1 << sub_core;
                }
                self.send_fetches(now, out);
            }
        }
    }

    fn select_with_mechanisms(&mut self, sub_core: usize, now: Cycle, world: &World<'_>) -> Option<usize> {
        let (mechanisms, count) = (&mut self.lsu.mechanisms, self.issue.sub_cores());
        let state = |slot| state_of(&self.warps[WarpId::new(sub_core, slot, count)], &self.blocks, world, now);
        let slot = self.issue.select(sub_core, now, Some(|slots| mechanisms.select(slots, &state, now)))?;
        mechanisms.tell(|policy| policy.issued(&state(slot)));
        mechanisms.progress(now);
        self.issue.look_again(now + 1);
        Some(slot)
    }

    /// Hands an instruction that has just issued to the unit that does its work, and moves its warp on.
    #[inline(never)]
    fn execute(&mut self, id: WarpId, (now, start): (Cycle, Cycle), world: &World<'_>, out: &mut Output<'_>) {
        let warp = &mut self.warps[id];
        let kernel = &world.kernels[warp.kernel];
        let (op, read_cycles) = (&kernel.program.ops[warp.index as usize], world.gpu.lsu.source_read_cycles);
        match op.kind {
            Kind::Memory(memory) if kernel.cluster_blocks > 1 && memory.space == Space::Generic => {
                self.access_in_cluster(id, (op, memory), (now, start), world, out);
            }
            Kind::Memory(_) | Kind::Shuffle => self.access(id, op, (now, start), world, out),
            Kind::Piped(reason) => warp.await_result(op, &kernel.program, start, read_cycles, reason),
            Kind::SpecialRegister | Kind::ConstantLoad => {
                let offsets = constant_offsets(warp, op);
                let there =
                    op.constant.and_then(|constant| self.fetch.load_constants(kernel, constant, &offsets, start));
                // The unit replays `LDC` for each address. A miss holds up nothing else: on the card, the `S2R` behind a
                // kernel's first `LDC` does not wait.
                let replays = (offsets.len() as u32).saturating_sub(1);
                // `LDCU` has one address, and stays in the uniform datapath.
                let is_queued = op.gate == Gate::Mio;
                let start = if is_queued { self.adu.book(start, 1 + replays) } else { start };
                let last = there.unwrap_or(start).max(start) + replays * world.gpu.fetch.constant_replay_cycles;
                warp.await_result(op, &kernel.program, last, read_cycles, Stall::ShortScoreboard);
                if is_queued {
                    self.use_queue(id, Gate::Mio, start, now);
                }
            }
            _ if warp.mask.is_empty() => {}
            Kind::Exit => warp.exit_lanes(),
            Kind::Barrier(barrier) => warp.reach_barrier(barrier, kernel.kernel.code.architecture),
            Kind::Fence { acknowledged } => warp.fence(acknowledged, now, op.latency, world.gpu),
            Kind::Asynchronous(work) => self.execute_asynchronous(id, (op, work), (now, start), world, out),
            Kind::InvalidateL1 => self.lsu.flush_l1(kernel.slot, now, out),
            Kind::Sleep if warp.detail().is_none() => warp.pause(now + op.latency, Stall::Sleeping),
            _ => {}
        }
        if self.warps[id].detail().is_some() {
            self.follow_detail(id, op, (now, start), world, out);
        }
        self.move_on(id, op, kernel, now, world, out);
    }

    #[inline(always)]
    fn access(&mut self, id: WarpId, op: &Op, (now, start): (Cycle, Cycle), world: &World<'_>, out: &mut Output<'_>) {
        let warp = &mut self.warps[id];
        warp.has_stored |= matches!(op.kind, Kind::Memory(memory) if memory.action.writes()) && op.gate != Gate::Mio;
        self.lsu.issue(warp, op, (now, start), world, out);
        self.issue.set_gate(id, op.gate, self.lsu.queues.opens(id, op.gate), now + 1);
    }

    /// Gives an instruction for another unit a place in the queue behind `gate`, until that unit takes it.
    #[inline(always)]
    fn use_queue(&mut self, id: WarpId, gate: Gate, until: Cycle, now: Cycle) {
        self.lsu.queues.pass(id, gate, until);
        self.issue.set_gate(id, gate, self.lsu.queues.opens(id, gate), now + 1);
    }

    #[inline]
    fn move_on(&mut self, id: WarpId, op: &Op, kernel: &Loaded, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let warp = &mut self.warps[id];
        while let Some(child) = warp.pop_launched_child() {
            out.events.push((now, self.id, Event::ChildLaunched(child)));
        }
        match self.issue.move_on(warp, (op, kernel), &mut self.fetch, now, world, out.tallies) {
            Ok(Next::Instruction) => {}
            Ok(Next::Barrier(barrier)) => self.arrive_at_barrier(id, barrier, now, world, out),
            Ok(Next::DriverCall(threads)) => self.call_driver(id, threads, now, world, out),
            Ok(Next::End) => self.finish_warp(id, now, world, out),
            Err(fault) => out.events.push((now, self.id, Event::BadTrace(kernel.slot, fault))),
        }
    }

    /// Takes up a warp that is new, or for which something that blocked it has changed.
    #[inline(never)]
    fn resume(&mut self, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let warp = &mut self.warps[id];
        warp.blocked = Blocked::No;
        if !warp.finished {
            self.issue.resume(warp, &mut self.fetch, now, world, out.tallies);
            self.send_fetches(now, out);
        } else if let Some(end) = warp.drain(now, world.gpu.sm.exit_cycles, &mut out.tallies[warp.kernel]) {
            self.issue.retire(id);
            self.lsu.mechanisms.tell(|policy| policy.warp_ended(&state_of(warp, &self.blocks, world, now)));
            if let Some((at, event)) = self.blocks.warp_left(warp.block, end) {
                out.events.push((at, self.id, event));
                if self.issue.is_empty() {
                    self.lsu.clean_l1(warp.kernel, now, out);
                }
            }
        }
    }

    #[inline]
    fn resume_if(&mut self, blocked: Blocked, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        if self.warps[id].blocked == blocked {
            self.resume(id, now, world, out);
        }
    }

    #[inline]
    fn send_fetches(&mut self, now: Cycle, out: &mut Output<'_>) {
        while let Some((line, kernel)) = self.fetch.pop_miss() {
            self.lsu.fetch(line, kernel, now, out);
        }
    }

    /// Takes an answer from L2.
    fn receive(&mut self, response: &Response, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let tally = &mut out.tallies[response.ticket.kernel];
        tally.unanswered -= 1;
        tally.last_answer = tally.last_answer.max(now);
        if response.ticket.purpose == Purpose::Fetch {
            self.fetch.fill(response.ticket.line, now);
            return self
                .issue
                .slots(self.warps.len())
                .for_each(|id| self.resume_if(Blocked::Fetch, id, now, world, out));
        }
        self.lsu.receive(response, now, out);
        while let Some(id) = self.lsu.complete_next(&mut self.warps, world, out) {
            self.access_moved(id, now, world, out);
        }
        while let Some((id, gate)) = self.lsu.start_next_waiting(&mut self.warps, now, world, out) {
            self.access_moved(id, now, world, out);
            self.issue.set_gate(id, gate, self.lsu.queues.opens(id, gate), now);
        }
        self.lsu.tma.try_again(now);
        if self.lsu.mechanisms.are_in_use() {
            self.issue.look_again(now);
        }
        if response.ticket.is_bulk {
            self.follow_tma(now, world, out);
        }
    }

    /// An access of a warp has entered the load-store unit, or has ended.
    #[inline]
    fn access_moved(&mut self, id: WarpId, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        if !self.after_copies.is_empty() {
            self.follow_copies(id, now, world, out);
        }
        self.resume_if(Blocked::Scoreboard, id, now, world, out);
    }
}
