//! What reaches a stripe from elsewhere than the SMs: copies, memsets, launches, and kernels that are skipped.

use super::{Event, Stripe};
use crate::base::{Bytes, Cycle, KernelSlot, Line, Sectors, scatter};
use crate::cache::Requester;
use crate::memory::address_map::Spot;
use crate::memory::slice::{DramAccess, PartialWrites, Slice};

/// Who uses a line, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    /// A copy engine, which leaves the line in its home slice, and clean.
    Copy { write: bool },
    /// A copy engine that leaves nothing in L2.
    Uncached { write: bool },
    /// Work that is not replayed.
    Skipped { write: bool, readers: Readers },
}

/// Who is taken to have read a line last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readers {
    /// SMs of both partitions.
    Many,
    One,
}

impl Stripe {
    /// Puts a line into its home slice at no cost, and gives the sectors that were not there.
    pub fn install(&mut self, line: Line) -> Sectors {
        self.catch_up();
        let (_, spot) = self.map.spot(line);
        let present = self.slices[spot.home()].valid(line, spot);
        self.touch(line, spot, Touch::Copy { write: false }, None);
        Sectors::ALL.without(present)
    }

    /// Leaves a line in L2 as `touch` would. If that happens `at` a time, it also takes its turn in DRAM, and so does
    /// what it evicts.
    #[inline]
    pub fn touch(&mut self, line: Line, spot: Spot, touch: Touch, at: Option<Cycle>) {
        let (Touch::Copy { write } | Touch::Uncached { write } | Touch::Skipped { write, .. }) = touch;
        let home = &mut self.slices[spot.home()];
        home.serve(|| Requester::COPY);
        if touch == (Touch::Uncached { write }) {
            home.invalidate(line, spot, if write { Sectors::ALL } else { Sectors::NONE });
        } else if matches!(touch, Touch::Skipped { write: true, .. }) {
            home.write(line, spot, Bytes::all_of(Sectors::ALL), &mut self.write_backs);
        } else {
            home.fill(line, spot, Sectors::ALL, &mut self.write_backs);
        }
        // A single reader, or the last to write, was in either partition with equal odds.
        let is_read_in_both = touch == Touch::Skipped { write: false, readers: Readers::Many };
        let leaves_copy = is_read_in_both || matches!(touch, Touch::Skipped { .. }) && scatter(line.0, 2) == 0;
        if let Some(peer) = self.map.peer_slice(spot).filter(|_| leaves_copy) {
            self.slices[peer].serve(|| Requester::COPY);
            self.slices[peer].fill(line, spot, Sectors::ALL, &mut self.write_backs);
        } else if write {
            self.drop_copy(line, spot, Sectors::ALL);
        }
        if let Some(at) = at {
            self.write_backs.push(DramAccess { line, sectors: Sectors::ALL, write });
            while let Some(access) = self.write_backs.pop() {
                self.copy_requests += 1;
                if let Some(channel) = self.enqueue(access, false, KernelSlot::NONE, &mut None) {
                    self.agenda.push(at, Event::Decide(channel as u16));
                }
            }
        }
        self.write_backs.clear();
    }

    /// Those of each slice.
    pub fn partial_writes(&mut self) -> Vec<PartialWrites> {
        self.catch_up();
        self.slices.iter_mut().map(Slice::partial_writes).collect()
    }

    pub fn restore(&mut self, writes: Vec<PartialWrites>) {
        self.slices.iter_mut().zip(writes).for_each(|(slice, writes)| slice.restore(writes));
    }

    /// The requests of copy engines that DRAM has yet to serve.
    pub fn copy_requests(&self) -> u64 {
        self.copy_requests
    }

    /// The same for kernels.
    pub fn kernel_requests(&self) -> u64 {
        self.channels.iter().map(|channel| channel.requests() as u64).sum::<u64>() - self.copy_requests
    }
}
