//! Divergence and reconvergence within a warp, as from Volta on.
//!
//! The order follows traces of an H100. At a branch the side with fewer lanes goes first, and on a tie the one that
//! falls through. An indirect branch splits in two repeatedly: the lanes that share the lowest lane's target, and the
//! rest. A path runs until it has to wait, and then the one put aside last resumes. Lanes that have yielded are not
//! waited for at a convergence barrier.

use super::{Lanes, blend};

/// The forms of `WARPSYNC`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum WarpSync {
    Plain,
    /// Lanes with different masks go on apart.
    Exclusive,
    /// The exchange that follows includes lanes at other PCs.
    Collective,
}

/// Lanes that are at the same instruction and run together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    /// The index of their next instruction.
    pub(crate) next: u32,
    pub(crate) lanes: u32,
}

impl Path {
    fn first_lane(self) -> usize {
        self.lanes.trailing_zeros() as usize % 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wait {
    /// At `BSYNC`, for the lanes that ran the matching `BSSY`.
    Convergence(u8),
    /// At `WARPSYNC`, for the lanes of its mask.
    Warp { lanes: u32, kind: WarpSync },
    /// At one of the block's sixteen barriers or at that of the cluster, for other warps.
    Block(u8),
}

impl Wait {
    pub(crate) const CLUSTER_BARRIER: u8 = 16;
}

#[derive(Default, Hash)]
pub(crate) struct Paths {
    /// The path that runs; it has no lanes if none can.
    pub(crate) active: Path,
    /// The lanes that have not exited.
    pub(crate) live: u32,
    pub(crate) ready: Vec<Path>,
    pub(crate) waiting: Vec<(Path, Wait)>,
    yielded: u32,
    /// For each convergence barrier and lane, the lanes that it waits for there. Each lane has its own copy, so that
    /// those deeper in a recursion can save and reuse a barrier at which others wait.
    pub(crate) members: [Lanes; 16],
}

impl Paths {
    pub(crate) fn restart(&mut self, lanes: u32) {
        (self.active, self.live) = (Path { next: 0, lanes }, lanes);
    }

    /// Sends `lanes` of the active path to the instruction `target`.
    #[inline]
    pub(crate) fn branch(&mut self, lanes: u32, target: u32) {
        let (taken, rest) = (Path { next: target, lanes }, Path { lanes: self.active.lanes & !lanes, ..self.active });
        if rest.lanes == 0 || target == rest.next {
            self.active.next = target;
        } else {
            let (first, second) =
                if lanes.count_ones() < rest.lanes.count_ones() { (taken, rest) } else { (rest, taken) };
            self.active = first;
            self.ready.push(second);
        }
    }

    /// Sends lanes of the active path to several targets, given in the order of their lowest lanes.
    pub(crate) fn scatter(&mut self, targets: &[Path]) {
        self.active.lanes &= !targets.iter().fold(0, |lanes, path| lanes | path.lanes);
        // The lanes split in two again and again, the first target from the rest, and the smaller side goes first.
        let (mut rest, older) = (0, self.ready.len());
        for &path in targets.iter().rev() {
            self.ready.insert(if path.lanes.count_ones() > rest { older } else { self.ready.len() }, path);
            rest += path.lanes.count_ones();
        }
        self.settle();
    }

    /// `BSSY`.
    #[inline(always)]
    pub(crate) fn open(&mut self, barrier: u8, lanes: u32) {
        self.set_members(barrier, lanes, &[lanes; 32]);
    }

    #[inline(always)]
    pub(crate) fn set_members(&mut self, barrier: u8, lanes: u32, members: &Lanes) {
        let old = &mut self.members[usize::from(barrier)];
        *old = blend(lanes, members, old);
    }

    /// `BREAK`.
    pub(crate) fn leave(&mut self, barrier: u8, lanes: u32) {
        self.remove_members(barrier, lanes);
        self.settle();
    }

    #[inline(always)]
    fn remove_members(&mut self, barrier: u8, lanes: u32) {
        let members = &mut self.members[usize::from(barrier)];
        let group = members[lanes.trailing_zeros() as usize % 32];
        members.iter_mut().for_each(|members| *members &= if *members == group { !lanes } else { !0 });
    }

    /// Makes `lanes` of the active path wait. Call [`Paths::settle`] next.
    #[inline(always)]
    pub(crate) fn wait(&mut self, lanes: u32, wait: Wait) {
        let path = Path { lanes, ..self.active };
        if !matches!(wait, Wait::Block(_)) && lanes == self.active.lanes && self.expected(path, wait) & !lanes == 0 {
            return self.pass(lanes, wait);
        }
        self.active.lanes &= !lanes;
        self.waiting.push((path, wait));
    }

    #[inline]
    pub(crate) fn exit(&mut self, lanes: u32) {
        self.active.lanes &= !lanes;
        self.live &= !lanes;
        self.settle();
    }

    /// `YIELD`. Lanes that wait to converge with the active path are let go only if it is `impatient`.
    pub(crate) fn step_aside(&mut self, impatient: bool) {
        // Lanes that yielded here earlier join in. Programs that count on lockstep within such a loop need this.
        if let Some(earlier) = self.ready.iter().position(|path| path.next == self.active.next) {
            self.active.lanes |= self.ready.remove(earlier).lanes;
            self.yielded &= !self.active.lanes;
        }
        if !self.ready.is_empty() || impatient {
            self.yielded |= self.active.lanes;
            self.ready.insert(0, std::mem::take(&mut self.active));
            self.settle();
        }
    }

    /// Lets the lanes that wait at a block's barrier go on.
    pub(crate) fn release_block(&mut self, barrier: u8) {
        // Nearly always, the whole warp waits there as one path.
        if let [(path, wait)] = self.waiting[..]
            && wait == Wait::Block(barrier)
            && self.active.lanes == 0
        {
            self.waiting.clear();
            (self.active, self.yielded) = (path, self.yielded & !path.lanes);
            return;
        }
        self.release(|_, wait| wait == Wait::Block(barrier));
        self.settle();
    }

    /// Ends every wait that can end, and finds a path to run if there is none.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        if !matches!(self.waiting[..], [] | [(_, Wait::Block(_))]) {
            self.end_waits();
        }
        if self.active.lanes == 0 {
            self.active = self.ready.pop().unwrap_or_default();
            self.yielded &= !self.active.lanes;
        }
    }

    #[inline(never)]
    fn end_waits(&mut self) {
        let all_waiting = self.waiting.iter().fold(0, |lanes, (path, _)| lanes | path.lanes);
        let complete = self.waiting.iter().filter(|&&(path, wait)| {
            if matches!(wait, Wait::Block(_)) || self.expected(path, wait) & !all_waiting != 0 {
                return false;
            }
            let peers = self.waiting.iter().filter(|&&(peer, same)| same == wait && self.meet(path, peer, wait));
            let arrived = peers.fold(0, |lanes, (peer, _)| lanes | peer.lanes);
            self.expected(path, wait) & !arrived == 0
        });
        let mut released = complete.fold(0, |lanes, (path, _)| lanes | path.lanes);
        if released == 0 && self.active.lanes == 0 && self.ready.is_empty() {
            // The lanes that a convergence barrier waits for are themselves waiting, perhaps for those at it.
            let converging = self.waiting.iter().rfind(|(_, wait)| matches!(wait, Wait::Convergence(_)));
            let peers = self.waiting.iter().filter(|(peer, same)| {
                converging.is_some_and(|&(path, wait)| *same == wait && self.meet(path, *peer, wait))
            });
            released = peers.fold(0, |lanes, (peer, _)| lanes | peer.lanes);
        }
        if released != 0 {
            self.release(|path, _| path.lanes & released != 0);
        }
    }

    fn expected(&self, path: Path, wait: Wait) -> u32 {
        match wait {
            Wait::Convergence(barrier) => {
                self.members[usize::from(barrier)][path.first_lane()] & self.live & !self.yielded
            }
            Wait::Warp { lanes, .. } => lanes & self.live,
            Wait::Block(_) => self.live,
        }
    }

    /// Whether two paths with the same wait are waiting for each other.
    fn meet(&self, first: Path, second: Path, wait: Wait) -> bool {
        let Wait::Convergence(barrier) = wait else { return true };
        let members = &self.members[usize::from(barrier)];
        members[first.first_lane()] == members[second.first_lane()]
    }

    /// Makes waiting paths ready, as one where they are at the same instruction.
    fn release(&mut self, mut is_released: impl FnMut(Path, Wait) -> bool) {
        while let Some(position) = self.waiting.iter().rposition(|&(path, wait)| is_released(path, wait)) {
            let (mut merged, wait) = self.waiting.remove(position);
            let mixes = matches!(wait, Wait::Warp { kind: WarpSync::Plain, .. });
            self.waiting.retain(|&(path, other)| {
                let joins = path.next == merged.next && (other == wait || mixes) && is_released(path, other);
                merged.lanes |= if joins { path.lanes } else { 0 };
                !joins
            });
            self.pass(merged.lanes, wait);
            self.ready.push(merged);
        }
    }

    #[inline(always)]
    fn pass(&mut self, lanes: u32, wait: Wait) {
        if let Wait::Convergence(barrier) = wait {
            self.remove_members(barrier, lanes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diverged(taken: u32) -> Paths {
        let mut paths = Paths::default();
        paths.restart(0xf);
        paths.open(0, 0xf);
        paths.branch(taken, 7);
        paths
    }

    fn converge(paths: &mut Paths) {
        paths.active.next = 9;
        paths.wait(paths.active.lanes, Wait::Convergence(0));
        paths.settle();
    }

    #[test]
    fn the_smaller_side_goes_first_and_a_tie_falls_through() {
        assert_eq!([0b1000, 0b1110, 0b0011].map(|taken| diverged(taken).active.lanes), [0b1000, 0b0001, 0b1100]);
    }

    #[test]
    fn at_an_indirect_branch_a_large_group_lets_the_rest_go_first() {
        let mut paths = Paths::default();
        paths.restart(0x7f);
        paths.scatter(&[(1, 0x01), (2, 0x1e), (3, 0x20), (4, 0x40)].map(|(next, lanes)| Path { next, lanes }));
        let order = [&paths.active].into_iter().chain(paths.ready.iter().rev()).map(|path| path.next);
        assert_eq!(order.collect::<Vec<_>>(), [1, 3, 4, 2]);
    }

    #[test]
    fn both_sides_leave_a_barrier_together() {
        let mut paths = diverged(0b1000);
        converge(&mut paths);
        assert_eq!(paths.active.lanes, 0b0111);
        converge(&mut paths);
        assert_eq!(paths.active, Path { next: 9, lanes: 0xf });
    }

    #[test]
    fn paths_that_yield_at_one_instruction_go_on_together() {
        let mut paths = diverged(0b1000);
        paths.step_aside(false);
        paths.active.next = 7;
        paths.step_aside(false);
        assert_eq!((paths.active, paths.ready.len()), (Path { next: 7, lanes: 0xf }, 0));
    }

    #[test]
    fn lanes_that_exit_or_yield_are_not_waited_for() {
        let mut paths = diverged(0b1000);
        converge(&mut paths);
        paths.exit(0b0111);
        assert_eq!(paths.active, Path { next: 9, lanes: 0b1000 });

        let mut paths = diverged(0b1000);
        paths.step_aside(false);
        converge(&mut paths);
        assert_eq!(paths.active, Path { next: 9, lanes: 0b0111 });
    }
}
