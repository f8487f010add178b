//! The network between the SMs of a cluster, and what travels on it: accesses to other blocks' shared memory, changes
//! to their mbarriers, and arrivals at the cluster's barrier.
//!
//! A packet takes at least `cluster.latency_cycles`. While clusters run, no window is longer, so the chip can hand it
//! over between two windows.

use warpline_parser::{Launch, Space, WARP_SIZE};

use super::context::BlockId;
use super::memory::{Job, space_of};
use super::sync::Change;
use super::warp::{Hold, Warp, WarpId};
use super::{Event, Output, Sm, World};
use crate::base::{Cycle, KernelSlot, Port, SECTOR_BYTES, Slab, Ticks, bits};
use crate::gpu::Parameters;
use crate::program::{Action, Memory, Op, Slots};
use crate::results::{Counter, Stall};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Packet {
    to: BlockId,
    kernel: KernelSlot,
    bytes: u32,
    content: Content,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    /// Data, and what it then does to the mbarrier at an offset.
    Data(Option<(u32, Change)>),
    /// The same for a multicast, whose data comes from L2 and so takes the crossbar's port in place of the network's.
    Multicast(Option<(u32, Change)>),
    /// Asks for `bytes`, for the access that has a slot on an SM.
    Request {
        sm: u16,
        slot: u32,
        bytes: u32,
    },
    Reply {
        slot: u32,
    },
    /// How often a block has arrived at the cluster's barrier.
    Arrivals {
        rank: u8,
        arrivals: u32,
    },
}

/// An SM's port on the network.
pub(super) struct NetworkPort {
    egress: Port,
    ingress: Port,
    sector: Ticks,
    /// The accesses that wait for an answer.
    in_flight: Slab<Hold>,
}

impl NetworkPort {
    pub fn new(gpu: &Parameters) -> Self {
        let sector = Ticks::from_cycles(SECTOR_BYTES as f64 / gpu.cluster.bytes_per_cycle);
        Self { egress: Port::default(), ingress: Port::default(), sector, in_flight: Slab::default() }
    }
}

/// The rank of the block whose shared memory holds `address`, and the offset there.
pub(super) fn rank_and_offset(address: u64) -> (usize, u32) {
    ((address / Launch::WINDOW_BYTES % 256) as usize, (address % Launch::WINDOW_BYTES) as u32)
}

fn sectors(bytes: u32) -> u32 {
    bytes.div_ceil(SECTOR_BYTES as u32)
}

impl Sm {
    /// Sends `bytes` from the block in `slot` to that of `rank`, and gives the cycle in which they start to leave.
    pub(super) fn send(
        &mut self,
        (slot, kernel): (u8, KernelSlot),
        rank: usize,
        (bytes, content): (u32, Content),
        at: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) -> Cycle {
        let Some((sm, to)) = self.blocks.member(slot, rank) else { return at };
        self.post(sm, Packet { to, kernel, bytes, content }, at, world, out)
    }

    fn post(&mut self, sm: u16, packet: Packet, at: Cycle, world: &World<'_>, out: &mut Output<'_>) -> Cycle {
        let mut sent = at;
        if !matches!(packet.content, Content::Multicast(_)) {
            sent = self.network.egress.book(at, self.network.sector.times(sectors(packet.bytes)));
            out.tallies[packet.kernel].counters[Counter::ClusterBytes] += u64::from(packet.bytes);
        }
        out.events.push((sent + world.gpu.cluster.latency_cycles, self.id, Event::Packet(sm, packet)));
        sent
    }

    /// Acts on a packet that reaches this SM. What is for a block that has ended is dropped.
    pub(super) fn take_packet(&mut self, packet: Packet, now: Cycle, world: &World<'_>, out: &mut Output<'_>) {
        let Packet { to, bytes, content, .. } = packet;
        let received = if let Content::Multicast(_) = content {
            self.lsu.receive_multicast(sectors(bytes), now)
        } else {
            self.network.ingress.book(now, self.network.sector.times(sectors(bytes)));
            self.network.ingress.free_at()
        };
        match content {
            Content::Request { sm, slot, bytes } => {
                self.post(sm, Packet { bytes, content: Content::Reply { slot }, ..packet }, received, world, out);
            }
            Content::Reply { slot } => {
                let hold = *self.network.in_flight.remove(slot);
                self.release(hold, (now, received + world.gpu.shared.latency_cycles), world, out);
            }
            _ if !self.blocks.holds(to) => {}
            Content::Data(Some((offset, change))) => {
                let at = received + world.gpu.cluster.mbarrier_cycles;
                self.change_mbarrier(to.slot, offset, change, (now, at), world, out);
            }
            Content::Multicast(Some((offset, change))) => {
                self.change_mbarrier(to.slot, offset, change, (now, received), world, out);
            }
            Content::Data(None) | Content::Multicast(None) => {}
            Content::Arrivals { rank, arrivals } => {
                let barrier = &mut self.asynchronous[usize::from(to.slot)].cluster_barrier;
                for id in barrier.hear(rank.into(), arrivals, received) {
                    self.release(self.warps[id].pause_hold(Stall::Barrier), (now, received + 1), world, out);
                }
            }
        }
    }

    /// Tells all blocks of a cluster, this one included, how often the block in `slot` has arrived at its barrier.
    pub(super) fn announce(
        &mut self,
        (slot, kernel): (u8, KernelSlot),
        arrivals: Option<u32>,
        now: Cycle,
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let Some(arrivals) = arrivals else { return };
        let ranks = self.blocks.cluster_size(slot);
        // A block that has no cluster here meets only its own warps.
        let content = Content::Arrivals { rank: ranks.map_or(0, |_| self.blocks.rank(slot)) as u8, arrivals };
        match ranks {
            Some(ranks) => {
                (0..ranks).for_each(|rank| _ = self.send((slot, kernel), rank, (0, content), now, world, out))
            }
            None => self.take_packet(Packet { to: self.blocks.id(slot), kernel, bytes: 0, content }, now, world, out),
        }
    }

    /// Gives data that TMA has loaded to each block that it is for.
    pub(super) fn land(
        &mut self,
        job: Job,
        (sectors, credit): (u32, Option<u64>),
        (now, at): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        if !self.blocks.holds(job.block) {
            return;
        }
        let (slot, signal) = (job.block.slot, credit.map(|bytes| (job.mbarrier, Change::landed(bytes))));
        for rank in bits(job.ranks) {
            if rank != self.blocks.rank(slot) {
                let data = (sectors * SECTOR_BYTES as u32, Content::Multicast(signal));
                self.send((slot, job.kernel), rank, data, at, world, out);
            } else if let Some((offset, change)) = signal {
                self.change_mbarrier(slot, offset, change, (now, at), world, out);
            }
        }
    }

    /// Takes a generic access. If any of its lanes reaches into another block, it makes a packet for each block.
    #[inline(never)]
    pub(super) fn access_in_cluster(
        &mut self,
        id: WarpId,
        (op, memory): (&Op, Memory),
        (now, start): (Cycle, Cycle),
        world: &World<'_>,
        out: &mut Output<'_>,
    ) {
        let warp = &self.warps[id];
        let (slot, kernel) = (warp.block, warp.kernel);
        let shares = bytes_by_rank(warp, op, memory, &world.kernels[kernel].kernel.launch);
        if shares.iter().all(|&(rank, _)| rank == self.blocks.rank(slot)) {
            return self.access(id, op, (now, start), world, out);
        }
        let (mut left, lists) = (start, &world.kernels[kernel].program.registers);
        let is_answered = !matches!(memory.action, Action::Store | Action::Reduction | Action::Prefetch);
        for (rank, bytes) in shares {
            let packet = if is_answered && self.blocks.member(slot, rank).is_some() {
                let warp = &mut self.warps[id];
                let hold = warp.hold(warp.result_slots(op), Stall::LongScoreboard, lists);
                let request = Content::Request { sm: self.id as u16, slot: self.network.in_flight.insert(hold), bytes };
                (if memory.action == Action::Load { SECTOR_BYTES as u32 } else { bytes }, request)
            } else {
                (bytes, Content::Data(None))
            };
            left = self.send((slot, kernel), rank, packet, start, world, out);
        }
        self.warps[id].has_stored |= memory.action.writes();
        out.tallies[kernel].instructions[self.warps[id].index as usize].requests += 1;
        let read = left + world.gpu.lsu.source_read_cycles;
        self.warps[id].scoreboard.hold(Slots::counters(op.reads), &[], read, Stall::LongScoreboard);
        self.use_queue(id, op.gate, left, now);
    }
}

/// The bytes that a generic access moves in the shared memory of each block.
fn bytes_by_rank(warp: &Warp, op: &Op, memory: Memory, launch: &Launch) -> Vec<(usize, u32)> {
    let Some(addresses) = warp.addresses(0).filter(|_| op.address_operands > 0) else { return Vec::new() };
    let mut shared = addresses.decode(warp.mask, &mut [0; WARP_SIZE]).to_vec();
    shared.retain(|&address| space_of(Space::Generic, address, launch) == Space::Shared);
    shared.sort_unstable();
    // Lanes that read one word share it, but each lane of an atomic has an operand of its own.
    if !memory.action.is_atomic() {
        shared.dedup();
    }
    let rank = |address: &u64| rank_and_offset(address.wrapping_sub(launch.shared_base)).0;
    let blocks = shared.chunk_by(|a, b| rank(a) == rank(b));
    blocks.map(|lanes| (rank(&lanes[0]), lanes.len() as u32 * u32::from(memory.lane_bytes))).collect()
}
