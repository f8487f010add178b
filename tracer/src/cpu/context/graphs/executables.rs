//! Executable graphs. Each has a copy of the graph that it was made from. The program names the original nodes.

use warpline_parser::{EventId, StreamId};

use super::{ExecutableHandle, GraphHandle, Graphs, NodeHandle, unknown};
use crate::cpu::context::{Answer, Context, Current, Failure, Operation, Status, require_that};
use crate::schedule::order;

/// What the flags of an instantiation say.
#[derive(Clone, Copy)]
pub(crate) struct LaunchOptions {
    /// A launch first frees what the one before has left allocated.
    pub(crate) frees_on_launch: bool,
    pub(crate) is_for_device: bool,
    /// Kernels have their own priorities, and not that of the launch's stream.
    pub(crate) uses_node_priority: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Executable {
    pub(super) graph: GraphHandle,
    original: GraphHandle,
    pub(crate) options: LaunchOptions,
    /// The event that ends each launch, and the stream of the last one.
    pub(super) end: EventId,
    pub(super) last_stream: Option<StreamId>,
}

/// Why a graph cannot be instantiated.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    Cycle(NodeHandle),
    /// The node is of a type that the device cannot start, and the device would have to.
    NeedsHost(NodeHandle),
    UnusedCondition,
}

impl From<Flaw> for Failure {
    fn from(flaw: Flaw) -> Self {
        Status::InvalidValue.because(match flaw {
            Flaw::Cycle(_) => "the graph's edges form a cycle",
            Flaw::NeedsHost(_) => "a node's type is not allowed in a conditional body or a graph for the device",
            Flaw::UnusedCondition => "a conditional handle of the graph has no node",
        })
    }
}

impl Graphs {
    pub(crate) fn executable(&self, handle: ExecutableHandle) -> Answer<&Executable> {
        self.executables.get(&handle).ok_or_else(|| unknown("executable graph", handle.0))
    }

    pub(super) fn executable_mut(&mut self, handle: ExecutableHandle) -> Answer<&mut Executable> {
        self.executables.get_mut(&handle).ok_or_else(|| unknown("executable graph", handle.0))
    }

    /// The node of an executable graph that was made from `original`.
    pub(crate) fn executable_node(&self, handle: ExecutableHandle, original: NodeHandle) -> Answer<NodeHandle> {
        self.find_copy(original, self.executable(handle)?.graph)
    }

    /// Whether a node of an executable graph runs.
    pub(crate) fn is_enabled(&mut self, handle: ExecutableHandle, original: NodeHandle) -> Answer<&mut bool> {
        let node = self.node_mut(self.executable_node(handle, original)?)?;
        let has_switch = matches!(node.operation, Operation::Launch(_) | Operation::Memcpy(_) | Operation::Memset(_));
        require_that(has_switch, Status::InvalidValue, "only kernel, copy and memset nodes can be disabled")?;
        Ok(&mut node.is_enabled)
    }

    fn find_flaw(&self, graph: GraphHandle, options: LaunchOptions) -> Answer<Option<Flaw>> {
        for member in self.family(graph) {
            if let Err(position) = order(&self.topology(member)?) {
                return Ok(Some(Flaw::Cycle(self.graph(member)?.nodes[position])));
            }
        }
        let conditionals =
            self.all_nodes(graph).filter(|(_, node)| matches!(node.operation, Operation::Conditional(_)));
        let bodies = conditionals.flat_map(|(_, node)| node.operation.children()).copied();
        let mut on_device = bodies.chain(options.is_for_device.then_some(graph)).flat_map(|body| self.all_nodes(body));
        let needs_host = |operation: &Operation| {
            operation.is_of_memory()
                || matches!(operation, Operation::Host(_) | Operation::RecordEvent(_) | Operation::WaitEvent(_))
        };
        let misplaced = on_device.find(|(_, node)| needs_host(&node.operation)).map(|(node, _)| Flaw::NeedsHost(node));
        Ok(misplaced.or_else(|| self.has_unused_condition(graph).then_some(Flaw::UnusedCondition)))
    }
}

impl Context {
    pub(crate) fn instantiate(
        &mut self,
        original: GraphHandle,
        options: LaunchOptions,
    ) -> Answer<Result<ExecutableHandle, Flaw>> {
        let graphs = &mut self.graphs;
        let reason = "a graph for the device cannot free memory when it is launched";
        require_that(!options.is_for_device || !options.frees_on_launch, Status::InvalidValue, reason)?;
        if let Some(flaw) = graphs.find_flaw(original, options)? {
            return Ok(Err(flaw));
        }
        if graphs.has(original, Operation::is_unique) {
            let is_first = graphs.executables.values().all(|executable| executable.original != original);
            let reason = "a graph with allocation, free or conditional nodes can have only one executable graph";
            require_that(is_first && graphs.graph(original)?.parent.is_none(), Status::NotSupported, reason)?;
        }
        let (graph, end) = (graphs.copy(original)?, EventId(self.streams.next_number()));
        let handle = ExecutableHandle(graphs.next_handle());
        graphs.executables.insert(handle, Executable { graph, original, options, end, last_stream: None });
        Ok(Ok(handle))
    }
}

impl Current<'_, '_> {
    pub(crate) fn destroy_executable(&mut self, handle: ExecutableHandle) -> Answer {
        let graphs = &mut self.context.graphs;
        graphs.remove(graphs.executable(handle)?.graph);
        graphs.executables.remove(&handle);
        self.collect_garbage()
    }
}
