//! How messages travel between hardware units that run on different host threads.
//!
//! A sender posts into its thread's [`Mail`]. The receiver later collects from all threads and sorts by arrival and
//! sender, so the order never depends on which thread ran whom.

use super::{Cycle, prefetch_bytes};

/// Enough to number the SMs, or the stripes and the host link.
const SENDER_BITS: u32 = 12;

#[derive(Clone, Copy, Debug)]
struct Envelope<T> {
    /// The arrival, and below it the sender. Messages with equal keys stay in the order in which they were posted.
    key: u64,
    message: T,
}

impl<T> Envelope<T> {
    #[inline]
    fn arrival(&self) -> Cycle {
        arrival_of(self.key)
    }
}

#[inline]
fn arrival_of(key: u64) -> Cycle {
    Cycle(key >> SENDER_BITS)
}

/// The unit that a message comes from.
#[derive(Clone, Copy)]
pub(crate) struct Sender(u16);

impl Sender {
    pub fn new(unit: usize) -> Self {
        assert!(unit < 1 << SENDER_BITS, "descriptions allow no more units");
        Self(unit as u16)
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

    #[inline(always)]
    pub fn post(&mut self, sender: Sender, receiver: usize, arrival: Cycle, message: T) {
        let mailbox = &mut self.boxes[receiver];
        if mailbox.is_empty() {
            self.addressees.push(receiver);
        }
        mailbox.push(Envelope { key: arrival.0 << SENDER_BITS | u64::from(sender.0), message });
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
    /// A bit for each shelf that is not empty.
    occupied: u64,
    /// None until one is needed.
    shelves: Vec<Shelf<T>>,
    /// The lists of the shelves that are empty. Few are in use at a time, so they share the memory.
    spare: Vec<Vec<Envelope<T>>>,
}

const SHELVES: usize = u64::BITS as usize;
const CYCLES_PER_SHELF: u64 = 128;

struct Shelf<T> {
    earliest: Cycle,
    /// Of all that it has ever had.
    latest: Cycle,
    envelopes: Vec<Envelope<T>>,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { earliest: Cycle::NEVER, occupied: 0, shelves: Vec::new(), spare: Vec::new() }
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
        sorter.envelopes.clear();
        if self.earliest < until {
            self.unshelve(until, sorter);
        }
        for mail in mail {
            for envelope in &mail.boxes[receiver] {
                if envelope.arrival() < until { sorter.envelopes.push(*envelope) } else { self.shelve(envelope) }
            }
        }
        sorter.sort(until)
    }

    #[inline]
    fn shelve(&mut self, envelope: &Envelope<T>) {
        if self.shelves.is_empty() {
            self.shelves.resize_with(SHELVES, || Shelf {
                earliest: Cycle::NEVER,
                latest: Cycle(0),
                envelopes: Vec::new(),
            });
        }
        let number = (envelope.arrival().0 / CYCLES_PER_SHELF) as usize % SHELVES;
        let shelf = &mut self.shelves[number];
        if shelf.envelopes.is_empty() {
            shelf.envelopes = self.spare.pop().unwrap_or_default();
        }
        shelf.envelopes.push(*envelope);
        prefetch_bytes(shelf.envelopes.as_ptr_range().end.wrapping_add(1).cast(), 1);
        (shelf.earliest, shelf.latest) = (shelf.earliest.min(envelope.arrival()), shelf.latest.max(envelope.arrival()));
        (self.earliest, self.occupied) = (self.earliest.min(envelope.arrival()), self.occupied | 1 << number);
    }

    fn unshelve(&mut self, until: Cycle, sorter: &mut Sorter<T>) {
        self.earliest = Cycle::NEVER;
        let mut left = self.occupied;
        while left != 0 {
            let (number, shelf) = (left.trailing_zeros(), &mut self.shelves[left.trailing_zeros() as usize]);
            left &= left - 1;
            if shelf.earliest < until {
                shelf.take_before(until, &mut sorter.envelopes);
                if shelf.envelopes.is_empty() {
                    self.occupied ^= 1 << number;
                    self.spare.push(std::mem::take(&mut shelf.envelopes));
                }
            }
            self.earliest = self.earliest.min(shelf.earliest);
        }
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
        if self.latest < until {
            return due.append(&mut self.envelopes);
        }
        let is_due = |envelope: &mut Envelope<T>| {
            if envelope.arrival() >= until {
                self.earliest = self.earliest.min(envelope.arrival());
            }
            envelope.arrival() < until
        };
        due.extend(self.envelopes.extract_if(.., is_due));
    }
}

/// Puts the messages of one window in order. Each host thread has one, whose buffers stay in its caches.
pub(crate) struct Sorter<T> {
    envelopes: Vec<Envelope<T>>,
    /// The key and the position of each, in the order of the keys.
    order: Vec<(u64, u32)>,
    /// For each cycle, the position in `order` of its next message.
    positions: Vec<u32>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { envelopes: Vec::new(), order: Vec::new(), positions: Vec::new() }
    }
}

impl<T: Copy> Sorter<T> {
    /// With fewer messages than one in so many cycles, comparing them is faster than counting those of each cycle.
    const SPARSE_CYCLES: u64 = 16;

    /// Sorts messages that all arrive before `until`.
    fn sort(&mut self, until: Cycle) -> Arrivals<'_, T> {
        let Self { envelopes, order, positions } = self;
        let first = envelopes.iter().map(|envelope| envelope.arrival().0).fold(until.0, u64::min);
        order.clear();
        if envelopes.len() < 8 || until.0 - first > envelopes.len() as u64 * Self::SPARSE_CYCLES {
            order.extend(envelopes.iter().map(|envelope| envelope.key).zip(0..));
            order.sort_unstable();
            return Arrivals { envelopes, order };
        }
        order.resize(envelopes.len(), (0, 0));
        positions.clear();
        positions.resize((until.0 - first) as usize, 0);
        let (order, positions) = (&mut order[..], &mut positions[..]);
        envelopes.iter().for_each(|envelope| positions[(envelope.arrival().0 - first) as usize] += 1);
        positions.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for (envelope, number) in envelopes.iter().zip(0..) {
            let position = &mut positions[(envelope.arrival().0 - first) as usize];
            order[*position as usize] = (envelope.key, number);
            *position += 1;
        }
        // The few messages of one cycle are mostly in order already.
        for next in 1..order.len() {
            let mut at = next;
            while at > 0 && order[at - 1].0 > order[at].0 {
                order.swap(at - 1, at);
                at -= 1;
            }
        }
        Arrivals { envelopes, order }
    }
}

/// The messages that reach one unit in one window, by arrival and sender.
pub(crate) struct Arrivals<'a, T> {
    envelopes: &'a [Envelope<T>],
    /// The keys and the positions of those that are left.
    order: &'a [(u64, u32)],
}

impl<'a, T> Arrivals<'a, T> {
    #[inline]
    pub fn next_arrival(&self) -> Cycle {
        self.order.first().map_or(Cycle::NEVER, |&(key, _)| arrival_of(key))
    }

    #[inline]
    pub fn pop(&mut self) -> Option<&'a T> {
        let message = self.peek(0)?;
        self.order = &self.order[1..];
        Some(message)
    }

    /// The message that is that many places behind the next.
    #[inline]
    pub fn peek(&self, places: usize) -> Option<&'a T> {
        self.order.get(places).map(|&(_, position)| &self.envelopes[position as usize].message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::scatter;

    #[test]
    fn messages_come_in_their_window_by_arrival_and_sender_whichever_thread_posted_them() {
        for count in [5, 200, 20_000] {
            let (mut mail, senders) = ([Mail::new(1), Mail::new(1)], [0, 1, 2, 3].map(Sender::new));
            let mut posted: Vec<_> = (0..count).map(|n| (scatter(n, 10_000), scatter(!n, 4) as usize, n)).collect();
            for &message @ (arrival, sender, _) in &posted {
                mail[sender % 2].post(senders[sender], 0, Cycle(arrival.into()), message);
            }
            let (mut inbox, mut sorter, mut received) = (Inbox::default(), Sorter::default(), Vec::new());
            posted.sort_unstable();
            for until in (200..=10_000).step_by(200) {
                let mut arrivals = inbox.collect(0, &mail, Cycle(until), &mut sorter);
                received.extend(std::iter::from_fn(|| arrivals.pop().copied()));
                mail.iter_mut().for_each(Mail::clear);
                let next = posted.iter().map(|message| Cycle(message.0.into())).find(|&at| at >= Cycle(until));
                assert_eq!(inbox.next_arrival(), next.unwrap_or(Cycle::NEVER));
            }
            assert_eq!(received, posted);
        }
    }
}
