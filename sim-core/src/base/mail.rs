//! How messages travel between hardware units that run on different host threads.
//!
//! A sender posts into its thread's [`Mail`]. The receiver later collects from all threads and sorts by arrival and
//! sender, so the order never depends on which thread ran whom.

use super::{Cycle, prefetch_bytes};

#[derive(Clone, Copy, Debug)]
struct Envelope<T> {
    arrival: Cycle,
    /// The sender, and the message's number there.
    order: u64,
    message: T,
}

impl<T> Envelope<T> {
    #[inline]
    fn key(&self) -> u128 {
        u128::from(self.arrival.0) << 64 | u128::from(self.order)
    }
}

/// Numbers one unit's messages.
pub(crate) struct Sender(u64);

impl Sender {
    pub fn new(unit: usize) -> Self {
        Self((unit as u64) << 48)
    }
}

/// What the units of one host thread have sent.
#[repr(align(128))]
pub(crate) struct Mail<T> {
    boxes: Vec<Vec<Envelope<T>>>,
    addressees: Vec<usize>,
    earliest: Cycle,
}

impl<T> Mail<T> {
    pub fn new(receivers: usize) -> Self {
        Self { boxes: (0..receivers).map(|_| Vec::new()).collect(), addressees: Vec::new(), earliest: Cycle::NEVER }
    }

    #[inline]
    pub fn post(&mut self, sender: &mut Sender, receiver: usize, arrival: Cycle, message: T) {
        let mailbox = &mut self.boxes[receiver];
        if mailbox.is_empty() {
            self.addressees.push(receiver);
        }
        sender.0 += 1;
        mailbox.push(Envelope { arrival, order: sender.0, message });
        prefetch_bytes(mailbox.as_ptr_range().end.wrapping_add(1).cast(), 1);
        self.earliest = self.earliest.min(arrival);
    }

    pub fn addressees(&self) -> &[usize] {
        &self.addressees
    }

    pub fn len(&self) -> u64 {
        self.addressees.iter().map(|&receiver| self.boxes[receiver].len() as u64).sum()
    }

    pub fn earliest(&self) -> Cycle {
        self.earliest
    }

    pub fn clear(&mut self) {
        self.addressees.drain(..).for_each(|receiver| self.boxes[receiver].clear());
        self.earliest = Cycle::NEVER;
    }
}

/// The messages that a unit has collected, but which arrive in a later window.
///
/// A busy port books its messages many windows ahead. They are spread over shelves by their arrival, so that a window
/// need look at only a few of them.
pub(crate) struct Inbox<T> {
    earliest: Cycle,
    shelves: [Shelf<T>; SHELVES],
}

const SHELVES: usize = 8;
const CYCLES_PER_SHELF: u64 = 256;

struct Shelf<T> {
    earliest: Cycle,
    envelopes: Vec<Envelope<T>>,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        let shelves = std::array::from_fn(|_| Shelf { earliest: Cycle::NEVER, envelopes: Vec::new() });
        Self { earliest: Cycle::NEVER, shelves }
    }
}

impl<T: Copy> Inbox<T> {
    /// Collects the mail for `receiver`, and gives all its messages that arrive before `until`.
    pub fn collect<'a>(
        &mut self,
        receiver: usize,
        mail: &[Mail<T>],
        until: Cycle,
        sorter: &'a mut Sorter<T>,
    ) -> Arrivals<'a, T> {
        sorter.unsorted.clear();
        if self.earliest < until {
            let due = self.shelves.iter_mut().filter(|shelf| shelf.earliest < until);
            due.for_each(|shelf| shelf.take_before(until, &mut sorter.unsorted));
            self.earliest = self.shelves.iter().map(|shelf| shelf.earliest).fold(Cycle::NEVER, Cycle::min);
        }
        for mail in mail {
            for envelope in &mail.boxes[receiver] {
                if envelope.arrival < until { sorter.unsorted.push(*envelope) } else { self.shelve(envelope) }
            }
        }
        Arrivals(sorter.sort(until))
    }

    #[inline]
    fn shelve(&mut self, envelope: &Envelope<T>) {
        let shelf = &mut self.shelves[(envelope.arrival.0 / CYCLES_PER_SHELF) as usize % SHELVES];
        shelf.envelopes.push(*envelope);
        shelf.earliest = shelf.earliest.min(envelope.arrival);
        self.earliest = self.earliest.min(envelope.arrival);
    }

    /// The first arrival after the window that was last collected.
    #[inline]
    pub fn next_arrival(&self) -> Cycle {
        self.earliest
    }
}

impl<T: Copy> Shelf<T> {
    fn take_before(&mut self, until: Cycle, due: &mut Vec<Envelope<T>>) {
        self.earliest = Cycle::NEVER;
        self.envelopes.retain(|envelope| {
            if envelope.arrival < until {
                due.push(*envelope);
            } else {
                self.earliest = self.earliest.min(envelope.arrival);
            }
            envelope.arrival >= until
        });
    }
}

/// Puts the messages of one window in order. Each host thread has one, whose buffers stay in its caches.
pub(crate) struct Sorter<T> {
    unsorted: Vec<Envelope<T>>,
    sorted: Vec<Envelope<T>>,
    /// For each cycle, the position in `sorted` of its next message.
    positions: Vec<u32>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { unsorted: Vec::new(), sorted: Vec::new(), positions: Vec::new() }
    }
}

impl<T: Copy> Sorter<T> {
    /// With fewer messages than one in so many cycles, comparing them is faster than counting those of each cycle.
    const SPARSE_CYCLES: u64 = 16;

    /// Sorts messages that all arrive before `until`.
    fn sort(&mut self, until: Cycle) -> &[Envelope<T>] {
        let Self { unsorted, sorted, positions } = self;
        let first = unsorted.iter().map(|envelope| envelope.arrival.0).fold(until.0, u64::min);
        if unsorted.len() < 8 || until.0 - first > unsorted.len() as u64 * Self::SPARSE_CYCLES {
            unsorted.sort_unstable_by_key(Envelope::key);
            return unsorted;
        }
        positions.clear();
        positions.resize((until.0 - first) as usize, 0);
        unsorted.iter().for_each(|envelope| positions[(envelope.arrival.0 - first) as usize] += 1);
        positions.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        sorted.resize(sorted.len().max(unsorted.len()), unsorted[0]);
        let sorted = &mut sorted[..unsorted.len()];
        for envelope in unsorted.iter() {
            let position = &mut positions[(envelope.arrival.0 - first) as usize];
            sorted[*position as usize] = *envelope;
            *position += 1;
        }
        // The few messages of one cycle are mostly in order already.
        for next in 1..sorted.len() {
            let mut at = next;
            while at > 0 && sorted[at - 1].key() > sorted[at].key() {
                sorted.swap(at - 1, at);
                at -= 1;
            }
        }
        sorted
    }
}

/// The messages that reach one unit in one window, by arrival and sender.
pub(crate) struct Arrivals<'a, T>(&'a [Envelope<T>]);

impl<'a, T> Arrivals<'a, T> {
    #[inline]
    pub fn next_arrival(&self) -> Cycle {
        self.0.first().map_or(Cycle::NEVER, |envelope| envelope.arrival)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<&'a T> {
        self.0.split_off_first().map(|envelope| &envelope.message)
    }

    /// Those that are left.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.0.iter().map(|envelope| &envelope.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::scatter;

    #[test]
    fn messages_come_in_their_window_by_arrival_and_sender_whichever_thread_posted_them() {
        for count in [5, 200, 20_000] {
            let (mut mail, mut senders) = ([Mail::new(1), Mail::new(1)], [0, 1, 2, 3].map(Sender::new));
            let mut posted: Vec<_> = (0..count).map(|n| (scatter(n, 5000), scatter(!n, 4) as usize, n)).collect();
            for &message @ (arrival, sender, _) in &posted {
                mail[sender % 2].post(&mut senders[sender], 0, Cycle(arrival.into()), message);
            }
            let (mut inbox, mut sorter, mut received) = (Inbox::default(), Sorter::default(), Vec::new());
            posted.sort_unstable();
            for until in (200..=5000).step_by(200) {
                received.extend(inbox.collect(0, &mail, Cycle(until), &mut sorter).iter().copied());
                mail.iter_mut().for_each(Mail::clear);
                let next = posted.iter().map(|message| Cycle(message.0.into())).find(|&at| at >= Cycle(until));
                assert_eq!(inbox.next_arrival(), next.unwrap_or(Cycle::NEVER));
            }
            assert_eq!(received, posted);
        }
    }
}
