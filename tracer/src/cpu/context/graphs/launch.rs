//! Running an executable graph. The trace has no graphs, so it gets the streams and events of a [`schedule`].

use rustc_hash::FxHashMap;
use warpline_parser::{Command, EventId, StreamId};

use super::{ExecutableHandle, GraphHandle};
use crate::cpu::context::{Answer, Context, Current, Failure, Operation, Status, StreamHandle};
use crate::schedule::{TRUNK, schedule};

/// Where a graph runs. Two graphs in the same place cannot overlap, so they can use the same streams and events.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    stream: StreamId,
    /// How many graphs it is within.
    depth: usize,
}

/// The streams and events that the trace has for graphs, by the number of their branch or their step.
#[derive(Default)]
pub(super) struct Branches {
    streams: FxHashMap<(Place, usize), StreamId>,
    events: FxHashMap<(Place, usize), EventId>,
}

impl Context {
    fn step_event(&mut self, place: Place, step: usize) -> EventId {
        *self.graphs.branches.events.entry((place, step)).or_insert_with(|| EventId(self.streams.next_number()))
    }

    /// Whether an operation needs a thread of the process, or may give it an error.
    fn involves_host(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Launch(_) | Operation::Empty | Operation::Graph(_) | Operation::Conditional(_) => false,
            Operation::Memcpy(copy) => !self.holds(copy.to, copy.extent) || !self.holds(copy.from, copy.extent),
            Operation::Memset(fill) => !self.holds(fill.to, fill.extent),
            Operation::RecordEvent(event) | Operation::WaitEvent(event) => self.check_event(*event).is_err(),
            Operation::Host(_) | Operation::Allocate { .. } | Operation::Free(_) => true,
        }
    }
}

impl Current<'_, '_> {
    pub(crate) fn launch_graph(&mut self, handle: ExecutableHandle, stream: StreamHandle) -> Answer {
        let executable = *self.context.graphs.executable(handle)?;
        let number = self.uncaptured(stream)?;
        let priority = self.context.streams.get(stream)?.attributes.priority;
        self.prepare_graph_memory(executable.graph, executable.options.frees_on_launch)?;
        self.context.reset_conditions(executable.graph);
        self.flush_output()?;
        if !self.context.graphs.has(executable.graph, |operation| self.context.involves_host(operation)) {
            self.host.resume()?;
        }
        // The launches of one executable graph follow one another, whatever their streams.
        if executable.last_stream.is_some_and(|last| last != number) {
            self.record(Command::WaitEvent { event: executable.end, stream: number })?;
        }
        self.context.graphs.executable_mut(handle)?.last_stream = Some(number);
        let priority = (!executable.options.uses_node_priority).then_some(priority);
        self.run_graph(executable.graph, Place { stream: number, depth: 0 }, priority)?;
        self.record(Command::RecordEvent { event: executable.end, stream: number })
    }

    /// A `priority` replaces that of each kernel.
    pub(super) fn run_graph(&mut self, graph: GraphHandle, place: Place, priority: Option<i32>) -> Answer {
        let graphs = &self.context.graphs;
        let steps = schedule(&graphs.topology(graph)?).map_err(|_| Status::InvalidValue)?;
        let nodes = graphs.graph(graph)?.nodes.clone();
        for (index, step) in steps.into_iter().enumerate() {
            let stream = self.branch_stream(place, step.branch)?;
            for earlier in step.waits {
                let event = self.context.step_event(place, earlier);
                self.record(Command::WaitEvent { event, stream })?;
            }
            let node = step.node.map(|position| self.context.graphs.node(nodes[position])).transpose()?;
            if let Some(operation) = node.filter(|node| node.is_enabled).map(|node| node.operation.clone()) {
                self.run_node(operation, Place { stream, depth: place.depth + 1 }, priority)?;
            }
            if step.is_awaited {
                let event = self.context.step_event(place, index);
                self.record(Command::RecordEvent { event, stream })?;
            }
        }
        Ok(())
    }

    fn run_node(&mut self, mut operation: Operation, place: Place, priority: Option<i32>) -> Answer {
        self.check_host_remains()?;
        self.context.check_sticky_error()?;
        match &mut operation {
            Operation::Graph(child) => return self.run_graph(*child, place, priority),
            Operation::Conditional(conditional) => return self.run_conditional(conditional, place, priority),
            Operation::Launch(grid) => grid.launch.priority = priority.unwrap_or(grid.launch.priority),
            _ => {}
        }
        self.carry_out(&operation, place.stream)
    }

    /// A launch may have returned, and a loop in its graph may never end.
    fn check_host_remains(&mut self) -> Answer {
        if self.host.has_gone() {
            self.recorder.mark_incomplete("the process ended before all nodes of a graph had run");
            return Err(Failure::Disconnected);
        }
        Ok(())
    }

    fn branch_stream(&mut self, place: Place, branch: usize) -> Answer<StreamId> {
        if branch == TRUNK {
            return Ok(place.stream);
        }
        if let Some(&stream) = self.context.graphs.branches.streams.get(&(place, branch)) {
            return Ok(stream);
        }
        let stream = StreamId(self.context.streams.next_number());
        self.context.graphs.branches.streams.insert((place, branch), stream);
        self.record(Command::CreateStream { stream, non_blocking: true }).map(|()| stream)
    }
}
