//! Dynamic parallelism: when a child may start, and when a parent is finished.
//!
//! A child starts once its parent's warp has reached the launch and the earlier children of its stream have finished.
//! Tail launches wait instead for the parent's blocks and all its other children, and then run one after another.
//! A kernel is finished when its own blocks and all its children are.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use warpline_parser::{Kernel, StreamId};

use super::commands::Numbered;
use super::finished::Finished;
use super::streams::CommandId;
use crate::base::Cycle;
use crate::program::ChildId;
use crate::results::KernelResult;

/// A stream on the device: the parent, the stream, and for the default stream the block, since each has its own.
type DeviceStream = (u64, StreamId, u64);

#[derive(Default)]
struct Member {
    /// The stream that it runs in; none for a launch from the host.
    stream: Option<DeviceStream>,
    /// The command, for a launch from the host.
    command: Option<CommandId>,
    is_tail: bool,
    /// Taken when it starts.
    kernel: Option<Box<Kernel>>,
    launched: Option<Cycle>,
    parameter_bytes: u64,
    children: Vec<u64>,
    unfinished_children: usize,
    /// Those of them that are tail launches, have been launched, and wait for their turn.
    tails: VecDeque<u64>,
    /// Once its own blocks have ended.
    result: Option<Box<KernelResult>>,
}

/// The launches that are under way, with their descendants. Kernels are known by their position among the launches of the trace.
#[derive(Default)]
pub(super) struct LaunchTree {
    members: FxHashMap<u64, Member>,
    /// The children that were launched and have not finished.
    streams: FxHashMap<DeviceStream, VecDeque<u64>>,
    startable: VecDeque<(u64, Cycle)>,
    pending_parameter_bytes: u64,
    pub peak_parameter_bytes: u64,
    pub finished: Finished,
}

impl LaunchTree {
    pub fn add(&mut self, command: CommandId, root: &Numbered, descendants: Vec<Numbered>) {
        self.members.insert(root.sequence, Member { command: Some(command), ..Member::default() });
        let mut by_id = FxHashMap::from_iter([(root.kernel.launch.id, root.sequence)]);
        for Numbered { sequence, kernel } in descendants {
            let launch = &kernel.launch;
            let Some((parent, block)) = launch.parent.map(|parent| (by_id[&parent.launch], parent.block)) else {
                continue;
            };
            by_id.insert(launch.id, sequence);
            let member = self.members.entry(parent).or_default();
            member.children.push(sequence);
            member.unfinished_children += 1;
            let stream = Some((parent, launch.stream, if launch.stream == StreamId(0) { block } else { 0 }));
            let (parameter_bytes, is_tail) = (launch.parameter_bytes.into(), launch.is_tail);
            self.members.insert(
                sequence,
                Member { stream, is_tail, parameter_bytes, kernel: Some(Box::new(kernel)), ..Member::default() },
            );
        }
    }

    /// Where a kernel's warps launch its children, in the form of `Loaded::children`.
    pub fn launch_points(&self, parent: u64) -> FxHashMap<(u64, u32), Vec<(u64, ChildId)>> {
        let mut points = FxHashMap::<_, Vec<_>>::default();
        for &child in &self.members[&parent].children {
            if let Some(at) = self.members[&child].kernel.as_ref().and_then(|kernel| kernel.launch.parent) {
                points.entry((at.block, at.warp)).or_default().push((at.instructions.max(1), ChildId(child)));
            }
        }
        points.values_mut().for_each(|points| points.sort_unstable_by(|a, b| b.cmp(a)));
        points
    }

    pub fn launch(&mut self, ChildId(child): ChildId, at: Cycle) {
        let Some(member) = self.members.get_mut(&child).filter(|member| member.launched.is_none()) else { return };
        let Some(stream) = member.stream else { return };
        member.launched = Some(at);
        self.pending_parameter_bytes += member.parameter_bytes;
        self.peak_parameter_bytes = self.peak_parameter_bytes.max(self.pending_parameter_bytes);
        if member.is_tail {
            let (parent, ..) = stream;
            return self.members.entry(parent).or_default().tails.push_back(child);
        }
        let queue = self.streams.entry(stream).or_default();
        queue.push_back(child);
        if queue.len() == 1 {
            self.startable.push_back((child, at));
        }
    }

    /// The next child that may start, and from when.
    pub fn next_child(&mut self) -> Option<(Numbered, Cycle)> {
        let (sequence, from) = self.startable.pop_front()?;
        let kernel = *self.members.get_mut(&sequence)?.kernel.take()?;
        Some((Numbered { sequence, kernel }, from))
    }

    /// A kernel's own blocks have ended. Gives the launch from the host that this finishes, if any.
    pub fn blocks_ended(&mut self, mut sequence: u64, result: KernelResult) -> Option<CommandId> {
        let mut end = Cycle(result.start_cycle + result.cycles);
        let member = self.members.get_mut(&sequence)?;
        member.result = Some(Box::new(result));
        // A launch point beyond the end of its warp is never reached.
        for child in std::mem::take(&mut member.children) {
            self.launch(ChildId(child), end);
        }
        loop {
            let member = self.members.get_mut(&sequence).filter(|member| member.result.is_some())?;
            if member.unfinished_children > 0 {
                if member.unfinished_children == member.tails.len() {
                    self.startable.extend(member.tails.pop_front().map(|tail| (tail, end)));
                }
                return None;
            }
            let member = self.members.remove(&sequence)?;
            let mut result = *member.result?;
            result.extend_to(end.0);
            end = Cycle(result.start_cycle + result.cycles);
            self.finished.insert(sequence, result);
            let Some(stream @ (parent, ..)) = member.stream else { return member.command };
            self.pending_parameter_bytes -= member.parameter_bytes;
            if !member.is_tail {
                self.leave_stream(stream, end);
            }
            self.members.get_mut(&parent)?.unfinished_children -= 1;
            sequence = parent;
        }
    }

    fn leave_stream(&mut self, stream: DeviceStream, at: Cycle) {
        let queue = self.streams.entry(stream).or_default();
        queue.pop_front();
        match queue.front() {
            Some(&next) => self.startable.push_back((next, self.members[&next].launched.unwrap_or(at).max(at))),
            None => drop(self.streams.remove(&stream)),
        }
    }

    /// Gives up on the parents that still wait for children.
    pub fn abandon(&mut self, at: Cycle) {
        for (sequence, member) in self.members.drain() {
            if let Some(mut result) = member.result {
                (result.complete, result.partial) = (false, true);
                result.extend_to(at.0);
                self.finished.insert(sequence, *result);
            }
        }
    }
}
