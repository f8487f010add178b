//! How a stripe feeds its DRAM channels.

use super::{Event, Output, Stripe};
use crate::base::{Cycle, KernelSlot};
use crate::memory::messages::Reply;
use crate::memory::slice::DramAccess;
use crate::policy::Queued;
use crate::results::{Counter, Level};

impl Stripe {
    /// Sends the slices' write-backs to DRAM. Gives `cause` back unless a full queue holds it, which is how DRAM slows
    /// down stores.
    #[inline(always)]
    pub(super) fn send_write_backs(
        &mut self,
        kernel: KernelSlot,
        mut cause: Option<Reply>,
        now: Cycle,
        out: &mut Output<'_>,
    ) -> Option<Reply> {
        while let Some(access) = self.write_backs.pop() {
            self.send_to_dram(access, false, kernel, &mut cause, now, out);
        }
        cause
    }

    pub(super) fn send_to_dram(
        &mut self,
        access: DramAccess,
        fills: bool,
        kernel: KernelSlot,
        cause: &mut Option<Reply>,
        now: Cycle,
        out: &mut Output<'_>,
    ) {
        if let Some(channel) = self.enqueue(access, fills, kernel, cause) {
            self.decide(channel, now, out);
        }
    }

    /// Gives an access to its channel. Tells which that is if it was idle, and so has to be woken.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        DramAccess { line, sectors, write }: DramAccess,
        fills: bool,
        kernel: KernelSlot,
        cause: &mut Option<Reply>,
    ) -> Option<usize> {
        let at = self.map.dram_place(line, self.map.place(line));
        let channel = &mut self.channels[at.channel];
        let was_idle = channel.is_idle();
        channel.push(Queued { row: at.row, line, bank: at.bank, kernel, sectors, write, fills }, cause);
        was_idle.then_some(at.channel)
    }

    /// Lets a channel serve what it can now. While its queue is not empty, exactly one `Decide` is on the agenda.
    pub(super) fn decide(&mut self, channel: usize, now: Cycle, out: &mut Output<'_>) {
        while !self.channels[channel].is_idle() {
            let next = self.channels[channel].next_decision();
            if next > now {
                return self.agenda.push(next, Event::Decide(channel as u16));
            }
            let served = self.channels[channel].serve(now);
            let Queued { line, sectors, kernel, write, fills, .. } = served.request;
            if kernel == KernelSlot::NONE {
                self.copy_requests -= 1;
            } else {
                let (tally, moved) = (&mut out.tallies[kernel], u64::from(sectors.count()));
                tally.counters[if write { Counter::DramWriteSectors } else { Counter::DramReadSectors }] += moved;
                tally.counters[if served.row_hit { Counter::DramRowHits } else { Counter::DramRowMisses }] += 1;
                tally.memory.channel_sectors[self.id * self.channels.len() + channel] += moved;
            }
            if fills {
                let (_, spot) = self.map.spot(line);
                let slice = spot.home() as u16;
                self.agenda.push(served.done, Event::Fill { slice, line, spot, sectors, kernel, level: Level::Dram });
            }
            if let Some(reply) = served.admitted {
                self.reply(&reply, Level::L2, now, out);
            }
        }
    }
}
