//! The block scheduler: gives each SM a turn when it may have room, and starts the block that its policy chooses.
//!
//! The most urgent kernel goes first, and among equals the oldest. Blocks that have started are never pre-empted.
//! The blocks of a cluster start together, in one GPC.

mod room;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use warpline_parser::{Dim3, Kernel};

use self::room::{Load, Resident, Room, View};
use super::Options;
use super::running::Running;
use super::windows::Hardware;
use crate::base::{BySlot, Cycle, KernelSlot, Port, Ticks};
use crate::policy::{BlockChoice, BlockPolicy, Dispatch, Instance, Offer, Patience};
use crate::program::Loaded;
use crate::results::BlockSpan;
use crate::sm::{Cluster, Placement};

/// The receivers of a multicast are a bit each in one word.
const MAX_CLUSTER_BLOCKS: u64 = 32;

pub(super) struct Dispatcher<'a> {
    room: Room<'a>,
    scheduler: Instance<dyn BlockPolicy>,
    /// The SMs for which the policy has chosen to wait, and when they get their next turn.
    postponed: Vec<usize>,
    retry: Cycle,
    /// Since a kernel last came, or a block started or ended.
    patience: Patience,
    pub ended_blocks: u64,
    /// The clusters placed so far, a block without one counting as one.
    serial: u64,
    /// Kernels that are being launched, by the cycle in which that is through, with their priorities.
    launching: VecDeque<(Cycle, i32, KernelSlot)>,
    /// Launched kernels with blocks left, in the order in which they are served, with their priorities.
    kernels: Vec<(i32, KernelSlot)>,
    /// The SMs that may have room for the first of them, once it has begun.
    offers: VecDeque<usize>,
    begun: bool,
    ends: BinaryHeap<Reverse<(Cycle, usize, u8, u64)>>,
    port: Port,
    /// The scheduler hears of blocks that end no faster than it starts them. That is why a kernel whose blocks all end
    /// at once lasts longer than any SM is active.
    end_port: Port,
    now: Cycle,
    record_blocks: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(Options { gpu, policies, record_blocks, .. }: &'a Options) -> Self {
        let gpu = &gpu.parameters;
        Self {
            room: Room { gpu, sms: vec![Load::default(); gpu.sm.count as usize], gpcs: gpu.sm.gpc_of_each() },
            scheduler: policies.make(&policies.blocks, 0),
            postponed: Vec::new(),
            retry: Cycle::NEVER,
            patience: Patience::default(),
            ended_blocks: 0,
            serial: 0,
            launching: VecDeque::new(),
            kernels: Vec::new(),
            offers: VecDeque::new(),
            begun: false,
            ends: BinaryHeap::new(),
            port: Port::default(),
            end_port: Port::default(),
            now: Cycle(0),
            record_blocks: *record_blocks,
        }
    }

    pub fn wants_stalls(&self) -> bool {
        !self.scheduler.policy.ignores_stalls()
    }

    /// How many blocks of a kernel are placed together, if an SM holds `blocks_per_sm` of them.
    pub fn cluster_blocks(&self, kernel: &Kernel, blocks_per_sm: u32) -> u32 {
        let (size, grid) = (kernel.launch.blocks_per_cluster(), kernel.launch.grid);
        let divides = |Dim3 { x, y, z }| grid.x % x == 0 && grid.y % y == 0 && grid.z % z == 0;
        let fits = |&gpc: &u8| self.room.sms_of(gpc).count() as u64 * u64::from(blocks_per_sm) >= size;
        let is_placed_whole = (2..=MAX_CLUSTER_BLOCKS).contains(&size)
            && kernel.launch.cluster.is_some_and(divides)
            && kernel.blocks.count() == grid.volume()
            && self.room.gpcs.iter().any(fits);
        if is_placed_whole { size as u32 } else { 1 }
    }

    /// A lower `priority` is more urgent, as in CUDA.
    pub fn add_kernel(&mut self, kernel: KernelSlot, priority: i32, from: Cycle) {
        let position = self.launching.partition_point(|&(earlier, ..)| earlier <= from);
        self.launching.insert(position, (from, priority, kernel));
    }

    fn next_launch(&self) -> Cycle {
        self.launching.front().map_or(Cycle::NEVER, |&(from, ..)| from.max(self.now))
    }

    fn admit_kernel(&mut self) {
        let Some((_, priority, kernel)) = self.launching.pop_front() else { return };
        let position = self.kernels.partition_point(|&(other, _)| other <= priority);
        self.kernels.insert(position, (priority, kernel));
        // It may fit where the kernel that it overtakes did not.
        self.begun &= position > 0 && !self.scheduler.policy.mixes_kernels();
        self.patience.since = self.now;
    }

    pub fn block_ended(&mut self, at: Cycle, sm: usize, slot: u8, index: u64) {
        self.ends.push(Reverse((at, sm, slot, index)));
    }

    /// The block in a slot lets a programmatic launch start.
    pub fn block_triggered(&mut self, at: Cycle, sm: usize, slot: u8, running: &mut BySlot<Running>) {
        if let Some(block) = &mut self.room.sms[sm].blocks[usize::from(slot)]
            && !std::mem::replace(&mut block.has_triggered, true)
        {
            running[block.kernel].block_triggered(at);
        }
    }

    fn next_end(&self) -> Cycle {
        self.ends.peek().map_or(Cycle::NEVER, |Reverse((at, ..))| self.end_port.free_at().max(*at))
    }

    pub fn next_event(&self) -> Cycle {
        let turn = if !self.begun || !self.offers.is_empty() { self.now } else { self.retry.max(self.now) };
        let turn = if self.kernels.is_empty() { Cycle::NEVER } else { turn.max(self.port.free_at()) };
        turn.min(self.next_launch()).min(self.next_end())
    }

    /// Does everything that happens before `until`, and sends each block that it places to its SM.
    pub fn run(
        &mut self,
        until: Cycle,
        (loaded, running): (&BySlot<Loaded>, &mut BySlot<Running>),
        hardware: &mut Hardware<'_>,
    ) {
        while self.next_event() < until {
            self.now = self.next_event();
            if self.next_end() == self.now {
                self.end_block(running);
            } else if self.next_launch() == self.now {
                self.admit_kernel();
            } else if !self.begun {
                self.begin_kernel();
            } else if let Some(sm) = self.offers.pop_front() {
                self.take_turn(sm, (loaded, running), hardware);
            } else {
                self.retry = Cycle::NEVER;
                std::mem::take(&mut self.postponed).into_iter().for_each(|sm| self.offer(sm));
            }
        }
    }

    fn offer(&mut self, sm: usize) {
        if !std::mem::replace(&mut self.room.sms[sm].offered, true) {
            self.offers.push_back(sm);
        }
    }

    /// Blocks are dealt to the SMs in turn, the emptiest first, so that those of one SM start one after another.
    fn begin_kernel(&mut self) {
        self.begun = true;
        self.offers.clear();
        self.offers.extend(0..self.room.sms.len());
        self.offers.make_contiguous().sort_by_key(|&sm| self.room.sms[sm].used.warps);
        self.room.sms.iter_mut().for_each(|sm| sm.offered = true);
    }

    /// Asks the policy about an SM, and does what it says.
    fn take_turn(
        &mut self,
        sm: usize,
        (loaded, running): (&BySlot<Loaded>, &mut BySlot<Running>),
        hardware: &mut Hardware<'_>,
    ) {
        self.room.sms[sm].offered = false;
        let Instance { policy, blame } = &mut self.scheduler;
        let queue = if policy.mixes_kernels() { &self.kernels[..] } else { &self.kernels[..1] };
        let view = View { room: &self.room, queue, loaded, running, sms: hardware.sms() };
        match policy.place(&Offer { sm, cycle: self.now.0, dispatch: &view }) {
            BlockChoice::Pass => {}
            BlockChoice::Wait => match self.patience.retry(self.now) {
                Some(retry) => {
                    self.postponed.push(sm);
                    self.retry = self.retry.min(retry.max(self.now + self.room.gpu.launch.block_latency_cycles));
                }
                None => blame.report(format_args!("has kept all blocks waiting for {} cycles", Patience::CYCLES)),
            },
            BlockChoice::Place { kernel, block, .. }
                if kernel >= queue.len() || !view.kernel(kernel).1.contains(block) =>
            {
                blame.report(format_args!("placed block {block}, which does not exist or has its place already"));
            }
            BlockChoice::Place { kernel, block, sm: to } if to >= view.sms() || !view.fits(kernel, to) => {
                blame.report(format_args!(
                    "placed block {block} on SM {to}, which does not exist or has no room for it"
                ));
            }
            BlockChoice::Place { kernel, block, sm: to } => {
                let (_, slot) = queue[kernel];
                self.place(block, to, (&loaded[slot], &mut running[slot]), hardware);
                self.offer(sm);
                if running[slot].all_placed() {
                    self.kernels.remove(kernel);
                    self.begun = false;
                }
            }
        }
    }

    /// Blames the policy if nothing can happen although a kernel has blocks left and the GPU is empty.
    pub fn check_starvation(&self, loaded: &BySlot<Loaded>) {
        if let Some(&(_, slot)) = self.kernels.first().filter(|_| self.room.sms.iter().all(|sm| sm.block_count == 0)) {
            let id = loaded[slot].kernel.launch.id;
            self.scheduler
                .blame
                .report(format_args!("passed over every SM of an empty GPU, while kernel {id} has blocks left"));
        }
    }

    /// Places a block on an SM that has room, or a cluster in its GPC.
    fn place(
        &mut self,
        number: u64,
        sm: usize,
        (loaded, kernel): (&Loaded, &mut Running),
        hardware: &mut Hardware<'_>,
    ) {
        let mut send = |sm: usize, at: Cycle, block: Placement| {
            hardware.memory.skip_blocks(loaded.kernel.blocks.skipped_before(block.number));
            hardware.send_block(sm, at, block);
        };
        kernel.unplaced.remove(number);
        (self.serial, self.patience.since) = (self.serial + 1, self.now);
        if loaded.cluster_blocks == 1 {
            let (slot, at) = (self.reserve(sm, loaded.slot, kernel), self.book_start());
            return send(sm, at, self.start(sm, (loaded.slot, number, slot), None, at, kernel));
        }
        let sms = self.room.sms_for_cluster(self.room.gpcs[sm], kernel, loaded.cluster_blocks);
        let cluster: Cluster = sms.iter().map(|&sm| (sm as u16, self.reserve(sm, loaded.slot, kernel))).collect();
        let at = sms.iter().fold(self.now, |_, _| self.book_start());
        for (rank, &(sm, slot)) in (0..).zip(cluster.iter()) {
            let number = loaded.kernel.launch.block_of_cluster(number, rank).unwrap_or(0);
            let block = self.start(sm.into(), (loaded.slot, number, slot), Some(cluster.clone()), at, kernel);
            send(sm.into(), at, block);
        }
    }

    /// Takes room for a block on an SM that has it, and gives the block's slot.
    fn reserve(&mut self, sm: usize, slot: KernelSlot, kernel: &mut Running) -> u8 {
        let load = &mut self.room.sms[sm];
        if load.block_count == 0 {
            load.carveout_bytes = kernel.occupancy.carveout_bytes;
        }
        let free = load.blocks.iter().position(Option::is_none).unwrap_or_else(|| {
            load.blocks.push(None);
            load.blocks.len() - 1
        });
        load.blocks[free] = Some(Resident { kernel: slot, start: Cycle::NEVER, has_triggered: false });
        load.block_count += 1;
        load.used.warps += kernel.footprint.warps;
        load.used.registers += kernel.footprint.registers;
        load.used.shared_bytes += kernel.footprint.shared_bytes;
        kernel.block_placed(sm);
        free as u8
    }

    /// The cycle in which one more block can start.
    fn book_start(&mut self) -> Cycle {
        let launch = &self.room.gpu.launch;
        self.port.book(self.now, Ticks::from_cycles(launch.block_interval_cycles)) + launch.block_latency_cycles
    }

    /// Takes note that the block with `number` starts in its `slot` at `at`, and gives what its SM must know.
    fn start(
        &mut self,
        sm: usize,
        (kernel, number, slot): (KernelSlot, u64, u8),
        cluster: Option<Cluster>,
        at: Cycle,
        running: &mut Running,
    ) -> Placement {
        let load = &mut self.room.sms[sm];
        load.blocks[usize::from(slot)] = Some(Resident { kernel, start: at, has_triggered: false });
        running.block_sent(sm, at);
        Placement { kernel, number, slot, carveout_bytes: load.carveout_bytes, serial: self.serial, cluster }
    }

    fn end_block(&mut self, running: &mut BySlot<Running>) {
        let Some(Reverse((end, sm, slot, block))) = self.ends.pop() else { return };
        self.block_triggered(end, sm, slot, running);
        let load = &mut self.room.sms[sm];
        let Some(Resident { kernel: kernel_slot, start, .. }) = load.blocks[usize::from(slot)].take() else { return };
        let kernel = &mut running[kernel_slot];
        load.block_count -= 1;
        load.used.warps -= kernel.footprint.warps;
        load.used.registers -= kernel.footprint.registers;
        load.used.shared_bytes -= kernel.footprint.shared_bytes;
        let siblings = load.blocks.iter().flatten().filter(|other| other.kernel == kernel_slot);
        kernel.block_ended(sm, end, siblings.map(|other| other.start).min());
        self.offer(sm);
        (self.ended_blocks, self.patience.since) = (self.ended_blocks + 1, self.now);
        let heard = self.end_port.book(end, Ticks::from_cycles(self.room.gpu.launch.block_interval_cycles));
        kernel.last_end = kernel.last_end.max(heard);
        if self.record_blocks {
            kernel.spans.push(BlockSpan {
                block,
                sm: sm as u32,
                slot: slot.into(),
                start_cycle: start.0,
                end_cycle: end.0,
            });
        }
    }
}
