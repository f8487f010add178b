//! When each warp of a sub-core next becomes ready: a timing wheel of bit sets.

use std::hint::select_unpredictable;

use crate::base::{Cycle, bits};
use crate::gpu::limits::MAX_WARPS_PER_SUB_CORE as WARPS;

const SPAN: u64 = 64;

pub(super) struct Wheel {
    /// Which of `near` are not empty.
    occupied: u64,
    /// Warps that wake too late for the wheel, the first of their cycles, and each one's.
    far: u32,
    first_far: Cycle,
    near: [u32; SPAN as usize],
    far_at: [Cycle; WARPS],
}

impl Wheel {
    pub fn new() -> Self {
        Self { occupied: 0, far: 0, first_far: Cycle::NEVER, near: [0; SPAN as usize], far_at: [Cycle::NEVER; WARPS] }
    }

    #[inline]
    pub fn schedule(&mut self, slot: usize, at: Cycle, now: Cycle) {
        if at.0 < now.0 + SPAN {
            self.near[(at.0 % SPAN) as usize] |= 1 << slot;
            self.occupied |= 1 << (at.0 % SPAN);
        } else {
            self.far |= 1 << slot;
            self.far_at[slot % WARPS] = at;
            self.first_far = self.first_far.min(at);
        }
    }

    /// Removes the warps that wake at `now`. No earlier cycle may have any.
    #[inline]
    pub fn take(&mut self, now: Cycle) -> u32 {
        self.occupied &= !(1 << (now.0 % SPAN));
        let near = std::mem::take(&mut self.near[(now.0 % SPAN) as usize]);
        if self.first_far > now { near } else { near | self.take_far(now) }
    }

    #[inline(never)]
    fn take_far(&mut self, now: Cycle) -> u32 {
        let due = bits(self.far).filter(|&slot| self.far_at[slot] <= now).fold(0, |due, slot| due | 1 << slot);
        self.far &= !due;
        self.first_far = bits(self.far).map(|slot| self.far_at[slot]).min().unwrap_or(Cycle::NEVER);
        due
    }

    /// The first cycle after `now` in which a warp wakes.
    #[inline]
    pub fn next_after(&self, now: Cycle) -> Cycle {
        let ahead = self.occupied.rotate_right(((now.0 + 1) % SPAN) as u32);
        self.first_far.min(select_unpredictable(ahead == 0, self.first_far, now + (1 + ahead.trailing_zeros())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warps_wake_in_their_cycle_however_far_ahead_it_is() {
        let mut wheel = Wheel::new();
        [(0, 105), (1, 900), (2, 105)].into_iter().for_each(|(slot, at)| wheel.schedule(slot, Cycle(at), Cycle(100)));
        assert_eq!((wheel.next_after(Cycle(100)), wheel.take(Cycle(105))), (Cycle(105), 0b101));
        assert_eq!((wheel.next_after(Cycle(105)), wheel.take(Cycle(900))), (Cycle(900), 0b010));
        assert_eq!(wheel.next_after(Cycle(900)), Cycle::NEVER);
    }
}
