//! The SMs and the memory stripes, advanced a window at a time.
//!
//! A request takes `crossbar.latency_cycles` to reach L2, and nothing in L2 reaches an SM in less than
//! [`response_cycles`]. So L2 can run that far ahead of the SMs, and then each SM can run a whole round trip ahead,
//! without any of them missing a message. Within a window the units are independent and may run on any thread.

use std::cmp::Reverse;

use super::Options;
use super::group::Group;
use super::memory_system::MemorySystem;
use super::workers::Workers;
use crate::Error;
use crate::base::{Cycle, KernelSlot, Line, Mail, Sorter};
use crate::gpu::Parameters;
use crate::memory::{self, AddressMap, BankMarks, Request, Response, response_cycles};
use crate::results::{Caveat, Counter, Counters, Tallies, Tally};
use crate::sm::{self, Event, Outcome, Placement, SharedBanks, Sm, Visit, Waiter, World};

/// How many of the lines that atomics keep busiest a result lists.
const HOT_LINES: usize = 8;

/// What belongs to one host thread, apart from its mail. Aligned so that threads share no line of the host's cache.
#[repr(align(128))]
struct ThreadState {
    tallies: Tallies,
    shared_banks: SharedBanks,
    dram_banks: BankMarks,
    request_sorter: Sorter<Request>,
    response_sorter: Sorter<Response>,
    events: Vec<(Cycle, usize, Event)>,
}

pub(super) struct Hardware<'a> {
    gpu: &'a Parameters,
    /// Worked out once, since every window needs it.
    response_cycles: u32,
    map: AddressMap,
    /// Whether each SM keeps the sum of its stalls.
    counts_stalls: bool,
    sms: Group<Sm>,
    pub memory: MemorySystem,
    workers: Workers,
    threads: Vec<ThreadState>,
    requests: Vec<Mail<Request>>,
    responses: Vec<Mail<Response>>,
}

impl<'a> Hardware<'a> {
    pub fn new(options: &'a Options, map: &AddressMap, counts_stalls: bool) -> Result<Self, Error> {
        let (gpu, policies) = (&options.gpu.parameters, &options.policies);
        let sms = gpu.sm.count as usize;
        let threads = options.threads.min(sms);
        let gpcs = gpu.sm.gpc_of_each().into_iter().enumerate();
        Ok(Self {
            gpu,
            response_cycles: response_cycles(gpu),
            map: map.clone(),
            counts_stalls,
            sms: Group::new(gpcs.map(|(id, gpc)| Sm::new(id, gpc, gpu, map, policies)).collect()),
            memory: MemorySystem::new(options, map),
            workers: Workers::new(threads)?,
            threads: (0..threads)
                .map(|_| ThreadState {
                    tallies: Tallies::default(),
                    shared_banks: SharedBanks::new(gpu.shared.banks),
                    dram_banks: BankMarks::default(),
                    request_sorter: Sorter::default(),
                    response_sorter: Sorter::default(),
                    events: Vec::new(),
                })
                .collect(),
            requests: (0..threads).map(|_| Mail::new(map.stripes())).collect(),
            responses: (0..threads).map(|_| Mail::new(sms)).collect(),
        })
    }

    /// The longest that SMs can run without hearing from L2, from the block scheduler or from each other.
    pub fn window_cycles(&self, has_clusters: bool) -> u32 {
        let cycles =
            (self.gpu.crossbar.latency_cycles + self.response_cycles).min(self.gpu.launch.block_latency_cycles);
        if has_clusters { cycles.min(self.gpu.cluster.latency_cycles) } else { cycles }
    }

    /// The first cycle in which an SM may have something to do.
    pub fn next_event(&self) -> Cycle {
        let memory = self.requests.iter().map(Mail::earliest).fold(self.memory.stripes.next_event(), Cycle::min);
        self.sms.next_event().min(memory + self.response_cycles)
    }

    /// Runs the window from `start` to `end`, and gives the number of events in it.
    pub fn run(&mut self, start: Cycle, end: Cycle, world: &World<'_>) -> u64 {
        let until = start + self.gpu.crossbar.latency_cycles;
        let MemorySystem { stripes, regions, .. } = &mut self.memory;
        let (expected, mail) = (stripes.events.max(self.requests.iter().map(Mail::len).sum()), &self.requests);
        let outputs = self.threads.iter_mut().zip(&mut self.responses);
        let outputs = outputs.map(|(ThreadState { tallies, request_sorter, .. }, responses)| {
            (request_sorter, memory::Output { responses, tallies })
        });
        stripes.events =
            self.workers.run(stripes.due(until, mail), outputs, expected, |(stripe, wake), (sorter, out)| {
                let events = stripe.run(until, (mail, sorter), regions, out);
                *wake = stripe.next_event();
                events
            });
        self.requests.iter_mut().for_each(Mail::clear);
        self.memory.now = until;
        let (responses, tallies) = (&mut self.responses[0], &mut self.threads[0].tallies);
        self.memory.serve_host_requests(&mut memory::Output { responses, tallies });

        let (expected, mail) = (self.sms.events.max(self.responses.iter().map(Mail::len).sum()), &self.responses);
        let (outputs, counts_stalls) = (self.threads.iter_mut().zip(&mut self.requests), self.counts_stalls);
        let outputs = outputs.map(
            |(ThreadState { tallies, shared_banks, dram_banks, response_sorter, events, .. }, requests)| {
                (response_sorter, sm::Output { requests, tallies, shared_banks, dram_banks, events })
            },
        );
        self.sms.events = self.workers.run(self.sms.due(end, mail), outputs, expected, |(sm, wake), (sorter, out)| {
            let before = counts_stalls.then(|| out.tallies.stalls());
            let events = sm.run(end, (mail, sorter), world, out);
            if let Some(before) = before {
                out.tallies.stalls().iter().for_each(|(reason, cycles)| sm.stalls[reason] += cycles - before[reason]);
            }
            *wake = sm.next_event();
            events
        });
        self.responses.iter_mut().for_each(Mail::clear);
        self.memory.stripes.events + self.sms.events
    }

    /// Moves what the SMs have told the chip into `events`, in order of cycle and SM.
    pub fn take_events(&mut self, events: &mut Vec<(Cycle, usize, Event)>) {
        self.threads.iter_mut().for_each(|thread| events.append(&mut thread.events));
        events.sort_by_key(|&(cycle, sm, _)| (cycle, sm));
    }

    pub fn send_block(&mut self, sm: usize, at: Cycle, block: Placement) {
        self.sms.units[sm].expect(at, block);
        self.sms.wake[sm] = self.sms.wake[sm].min(at);
        // Starting a block takes about as long as this many events.
        self.sms.events += 32;
    }

    /// Brings lines into L2 during a launch.
    pub fn preload(&mut self, kernel: KernelSlot, lines: impl Iterator<Item = Line>) {
        let tally = &mut self.threads[0].tallies[kernel];
        for line in lines {
            let place = self.map.place(line);
            let sectors = u64::from(self.memory.stripes.units[place.stripe].install(line).count());
            tally.counters[Counter::DramReadSectors] += sectors;
            tally.memory.channel_sectors[self.map.channel_of(line)] += sectors;
        }
    }

    /// Tells a warp's SM how its wait has ended.
    pub fn wake(&mut self, waiter: Waiter, outcome: Outcome) {
        let sm = usize::from(waiter.sm);
        self.sms.wake[sm] = self.sms.wake[sm].min(self.sms.units[sm].wake(waiter, outcome));
    }

    /// Gives an SM something between two windows.
    pub fn with_sm<T>(&mut self, sm: usize, give: impl FnOnce(&mut Sm) -> T) -> T {
        let answer = give(&mut self.sms.units[sm]);
        self.sms.wake[sm] = self.sms.wake[sm].min(self.sms.units[sm].next_event());
        answer
    }

    /// Does that for every SM, and tells whether any answered yes.
    pub fn with_each_sm(&mut self, mut give: impl FnMut(&mut Sm) -> bool) -> bool {
        (0..self.sms.units.len()).filter(|&sm| self.with_sm(sm, &mut give)).count() > 0
    }

    pub fn sms(&self) -> &[Sm] {
        &self.sms.units
    }

    /// The visits that wait for words of shared memory, each with the writes that its word has had.
    pub fn waiting(&self) -> impl Iterator<Item = (&Visit<Waiter>, u32)> {
        self.sms.units.iter().flat_map(Sm::waiting)
    }

    pub fn add_caveat(&mut self, kernel: KernelSlot, caveat: Caveat) {
        self.threads[0].tallies[kernel].caveats.insert(caveat);
    }

    pub fn has_caveat(&self, kernel: KernelSlot, caveat: Caveat) -> bool {
        self.tallies(kernel).any(|tally| tally.caveats.contains(&caveat))
    }

    pub fn open_tallies(&mut self, kernel: KernelSlot, instructions: usize) {
        self.threads.iter_mut().for_each(|thread| thread.tallies.put(kernel, Tally::new(self.gpu, instructions)));
    }

    fn tallies(&self, kernel: KernelSlot) -> impl Iterator<Item = &Tally> {
        self.threads.iter().map(move |thread| &thread.tallies[kernel])
    }

    pub fn counters(&self, kernel: KernelSlot) -> Counters {
        let mut sum = Counters::default();
        self.tallies(kernel).for_each(|tally| sum += &tally.counters);
        sum
    }

    /// When a kernel's last request was answered, if all have been.
    pub fn all_answered(&self, kernel: KernelSlot) -> Option<Cycle> {
        let unanswered: i64 = self.tallies(kernel).map(|tally| tally.unanswered).sum();
        self.tallies(kernel).map(|tally| tally.last_answer).max().filter(|_| unanswered == 0)
    }

    pub fn close_tallies(&mut self, kernel: KernelSlot) -> Tally {
        // Write-backs that the kernel caused can still be counted after it, into a tally that nobody reads.
        let mut sum = std::mem::replace(&mut self.threads[0].tallies[kernel], Tally::new(self.gpu, 0));
        self.tallies(kernel).skip(1).for_each(|tally| sum.merge(tally));
        if sum.memory.slice_atomic_cycles.iter().any(|&cycles| cycles > 0) {
            let hot = &mut sum.memory.hot_atomics;
            self.memory.stripes.units.iter_mut().for_each(|stripe| stripe.take_hot_lines(kernel, hot));
            hot.sort_unstable_by_key(|hot| (Reverse(hot.cycles), hot.address));
            hot.truncate(HOT_LINES);
            hot.shrink_to_fit();
        }
        sum
    }
}
