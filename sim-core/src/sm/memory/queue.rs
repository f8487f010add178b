//! The sub-cores' queues into the load-store unit.

use crate::base::{Cycle, prefetch};
use crate::gpu::Parameters;
use crate::gpu::limits::MAX_SUB_CORES;
use crate::program::Gate;
use crate::sm::warp::WarpId;

/// A sub-core has a queue for shared memory, one for global and local memory, and one for textures.
const KINDS: usize = 3;

#[derive(Clone, Copy, Default)]
struct Queue {
    /// Where its ring starts in [`Queues::departures`], and the place of its oldest entry from there.
    start: u16,
    head: u16,
    /// Entries for which it is not yet known when they leave.
    held: u16,
}

/// A queue is named by a warp of its sub-core, and by the gate in front of it.
pub(crate) struct Queues {
    queues: [[Queue; MAX_SUB_CORES]; KINDS],
    instructions: u16,
    /// For each queue, a ring of the cycles in which its latest entries left.
    departures: Vec<Cycle>,
}

impl Queues {
    pub(super) fn new(gpu: &Parameters) -> Self {
        let (instructions, sub_cores) = (gpu.lsu.queue_instructions as u16, gpu.sm.sub_cores as usize);
        let queue = |number: usize| Queue { start: number as u16 * instructions, ..Queue::default() };
        Self {
            queues: std::array::from_fn(|kind| std::array::from_fn(|sub_core| queue(kind * sub_cores + sub_core))),
            instructions,
            departures: vec![Cycle(0); KINDS * sub_cores * usize::from(instructions)],
        }
    }

    #[inline(always)]
    fn place(warp: WarpId, gate: Gate) -> (usize, usize) {
        (usize::from(gate == Gate::Lg) + 2 * usize::from(gate == Gate::Texture), warp.sub_core())
    }

    /// Asks the host for the rings, apart from those for textures.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.departures[..self.departures.len() / KINDS * 2]);
    }

    /// Takes an entry that cannot yet tell when it leaves.
    #[inline]
    pub(super) fn hold(&mut self, warp: WarpId, gate: Gate) {
        let (kind, sub_core) = Self::place(warp, gate);
        self.queues[kind][sub_core].held += 1;
    }

    /// Takes the oldest such entry back, since [`Queues::pass`] is about to tell.
    #[inline]
    pub(super) fn release(&mut self, warp: WarpId, gate: Gate) {
        let (kind, sub_core) = Self::place(warp, gate);
        self.queues[kind][sub_core].held -= 1;
    }

    /// Takes an entry that leaves `at` that cycle.
    #[inline(always)]
    pub fn pass(&mut self, warp: WarpId, gate: Gate, at: Cycle) {
        let (kind, sub_core) = Self::place(warp, gate);
        let queue = &mut self.queues[kind][sub_core];
        self.departures[usize::from(queue.start + queue.head)] = at;
        queue.head = if queue.head + 1 == self.instructions { 0 } else { queue.head + 1 };
    }

    /// When the queue next has room.
    #[inline(always)]
    pub fn opens(&self, warp: WarpId, gate: Gate) -> Cycle {
        let (kind, sub_core) = Self::place(warp, gate);
        let Queue { start, head, held } = self.queues[kind][sub_core];
        if held >= self.instructions {
            return Cycle::NEVER;
        }
        let position = (head + held).min((head + held).wrapping_sub(self.instructions));
        self.departures[usize::from(start + position)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_opens_when_its_oldest_entry_leaves() {
        let mut queues = Queues::new(&Parameters::h100(&[("lsu.queue_instructions", "2")]));
        let (warp, neighbour) = (WarpId::new(3, 0, 4), WarpId::new(0, 0, 4));
        queues.hold(warp, Gate::Mio);
        assert_eq!(queues.opens(warp, Gate::Mio), Cycle(0));
        queues.hold(warp, Gate::Mio);
        assert_eq!(queues.opens(warp, Gate::Mio), Cycle::NEVER);
        queues.release(warp, Gate::Mio);
        queues.pass(warp, Gate::Mio, Cycle(40));
        assert_eq!(queues.opens(warp, Gate::Mio), Cycle(40));
        assert_eq!([queues.opens(warp, Gate::Lg), queues.opens(neighbour, Gate::Lg)], [Cycle(0); 2]);
    }
}
