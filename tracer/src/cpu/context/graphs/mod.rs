//! Graphs: nodes that each keep an [`Operation`], and the edges that order them.
//!
//! A clone, a child graph and an executable graph are all copies, which [`Graphs::copy`] makes. What nodes and graphs
//! refer to (memory, user objects, conditions) lives until [`Current::collect_garbage`] finds that none does.

mod capture;
mod conditions;
mod edges;
mod executables;
mod launch;
mod memory;
mod objects;
mod update;

use std::collections::BTreeMap;

use capture::Captures;
pub(crate) use capture::{CaptureMode, CapturedWork};
pub(crate) use conditions::{Conditional, Control};
pub(crate) use edges::Dependency;
use executables::Executable;
pub(crate) use executables::{Flaw, LaunchOptions};
use rustc_hash::FxHashMap;
pub(crate) use update::{Change, Mismatch};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Answer, Current, Failure, Operation, Status, StreamAttributes, require_that};

/// Handles start far from those of streams and events, so that one given in place of another is refused.
const FIRST_HANDLE: u64 = 0x4000_0000_0000;
/// Graphs within graphs are handled by recursion, so their depth has a limit.
const MAX_DEPTH: usize = 64;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(crate) u64);
    )*};
}
handles!(GraphHandle, NodeHandle, ExecutableHandle, ObjectHandle);

#[derive(Default)]
pub(crate) struct Graph {
    /// In the order in which they were added, which is also that of their handles.
    pub(crate) nodes: Vec<NodeHandle>,
    /// The graph one of whose nodes owns this one.
    parent: Option<GraphHandle>,
    /// If this graph is a copy, the node here or in a child graph for each node of the original.
    copies: FxHashMap<NodeHandle, NodeHandle>,
    /// How many references it holds to each user object.
    objects: BTreeMap<ObjectHandle, u64>,
}

#[derive(Clone)]
pub(crate) struct Node {
    graph: GraphHandle,
    pub(crate) operation: Operation,
    pub(crate) dependencies: Vec<Dependency>,
    /// The parameters in the program's own terms, where the operation does not tell them. Nothing here reads them.
    pub(crate) as_given: Vec<u8>,
    /// The attributes that the program has set on a kernel node. Its grid has only those that change a trace.
    pub(crate) attributes: Option<StreamAttributes>,
    /// Only a node of an executable graph can be disabled.
    is_enabled: bool,
}

/// All graphs of a context, and what belongs to them.
#[derive(Default)]
pub(crate) struct Graphs {
    handles: u64,
    graphs: FxHashMap<GraphHandle, Graph>,
    nodes: FxHashMap<NodeHandle, Node>,
    executables: FxHashMap<ExecutableHandle, Executable>,
    captures: Captures,
    conditions: BTreeMap<u64, conditions::Condition>,
    objects: BTreeMap<ObjectHandle, objects::UserObject>,
    pub(crate) memory: memory::GraphMemory,
    branches: launch::Branches,
}

fn unknown(what: &str, handle: u64) -> Failure {
    Status::InvalidValue.because(format_args!("{handle:#x} is no {what}"))
}

impl Operation {
    /// The graphs that a node with this operation owns.
    pub(crate) fn children(&self) -> &[GraphHandle] {
        match self {
            Self::Graph(child) => std::slice::from_ref(child),
            Self::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    fn children_mut(&mut self) -> &mut [GraphHandle] {
        match self {
            Self::Graph(child) => std::slice::from_mut(child),
            Self::Conditional(conditional) => &mut conditional.bodies,
            _ => &mut [],
        }
    }

    fn is_of_memory(&self) -> bool {
        matches!(self, Self::Allocate { .. } | Self::Free(_))
    }

    /// Whether it has state outside its node, which two copies of the node could not share.
    fn is_unique(&self) -> bool {
        self.is_of_memory() || matches!(self, Self::Conditional(_))
    }

    fn has_kind_of(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Graphs {
    fn next_handle(&mut self) -> u64 {
        self.handles += 1;
        FIRST_HANDLE + self.handles
    }

    pub(crate) fn create(&mut self) -> GraphHandle {
        let handle = GraphHandle(self.next_handle());
        self.graphs.insert(handle, Graph::default());
        handle
    }

    pub(crate) fn graph(&self, graph: GraphHandle) -> Answer<&Graph> {
        self.graphs.get(&graph).ok_or_else(|| unknown("graph", graph.0))
    }

    fn graph_mut(&mut self, graph: GraphHandle) -> Answer<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or_else(|| unknown("graph", graph.0))
    }

    pub(crate) fn node(&self, node: NodeHandle) -> Answer<&Node> {
        self.nodes.get(&node).ok_or_else(|| unknown("node", node.0))
    }

    pub(crate) fn node_mut(&mut self, node: NodeHandle) -> Answer<&mut Node> {
        self.nodes.get_mut(&node).ok_or_else(|| unknown("node", node.0))
    }

    /// The nodes of a graph, without those of its child graphs.
    pub(crate) fn members(&self, graph: GraphHandle) -> impl Iterator<Item = (NodeHandle, &Node)> {
        let handles = self.graphs.get(&graph).into_iter().flat_map(|graph| &graph.nodes);
        handles.map(|handle| (*handle, &self.nodes[handle]))
    }

    /// A graph and all graphs within it.
    pub(crate) fn family(&self, graph: GraphHandle) -> Vec<GraphHandle> {
        let children = self.members(graph).flat_map(|(_, node)| node.operation.children());
        std::iter::once(graph).chain(children.flat_map(|&child| self.family(child))).collect()
    }

    /// The nodes of a graph and of all graphs within it.
    fn all_nodes(&self, graph: GraphHandle) -> impl Iterator<Item = (NodeHandle, &Node)> {
        self.family(graph).into_iter().flat_map(|member| self.members(member))
    }

    fn has(&self, graph: GraphHandle, is_wanted: impl Fn(&Operation) -> bool) -> bool {
        self.all_nodes(graph).any(|(_, node)| is_wanted(&node.operation))
    }

    /// A graph, its parent, and so on.
    fn lineage(&self, graph: GraphHandle) -> impl Iterator<Item = GraphHandle> {
        std::iter::successors(Some(graph), |graph| self.graphs.get(graph)?.parent)
    }

    /// The node takes over the graphs of its operation.
    pub(crate) fn add_node(
        &mut self,
        graph: GraphHandle,
        dependencies: Vec<Dependency>,
        operation: Operation,
    ) -> Answer<NodeHandle> {
        self.check_dependencies(graph, &dependencies, &operation)?;
        let is_child = self.graph(graph)?.parent.is_some();
        let reason = "a child graph cannot be given nodes that allocate or free";
        require_that(!is_child || !operation.is_of_memory(), Status::NotSupported, reason)?;
        self.adopt(graph, operation.children())?;
        let handle = NodeHandle(self.next_handle());
        self.nodes.insert(
            handle,
            Node { graph, operation, dependencies, as_given: Vec::new(), attributes: None, is_enabled: true },
        );
        self.graph_mut(graph)?.nodes.push(handle);
        Ok(handle)
    }

    fn adopt(&mut self, parent: GraphHandle, children: &[GraphHandle]) -> Answer {
        for &child in children {
            let is_free = self.graph(child)?.parent.is_none() && self.lineage(parent).all(|graph| graph != child);
            require_that(is_free, Status::InvalidValue, "the child graph has a parent, or would contain itself")?;
            let height = self.family(child).into_iter().map(|member| self.lineage(member).count()).max().unwrap_or(0);
            if self.lineage(parent).count() + height > MAX_DEPTH {
                return Err(Failure::unsupported(format_args!("nests graphs more than {MAX_DEPTH} deep")));
            }
            self.graph_mut(child)?.parent = Some(parent);
        }
        Ok(())
    }

    /// Gives a node another operation of the same kind.
    pub(crate) fn set_operation(&mut self, node: NodeHandle, operation: Operation) -> Answer {
        let Node { graph, operation: old, .. } = self.node(node)?;
        require_that(old.has_kind_of(&operation), Status::InvalidValue, "the node is of another type")?;
        require_that(!old.is_unique(), Status::NotSupported, "a node of this type cannot be changed")?;
        self.adopt(*graph, operation.children())?;
        let old = std::mem::replace(&mut self.node_mut(node)?.operation, operation);
        old.children().iter().for_each(|&child| self.remove(child));
        Ok(())
    }

    pub(crate) fn clone_graph(&mut self, original: GraphHandle) -> Answer<GraphHandle> {
        let reason = "a graph with allocation, free or conditional nodes cannot be copied";
        require_that(!self.has(original, Operation::is_unique), Status::NotSupported, reason)?;
        self.copy(original)
    }

    fn copy(&mut self, original: GraphHandle) -> Answer<GraphHandle> {
        let Graph { nodes: originals, objects, .. } = self.graph(original)?;
        let (originals, objects, graph) = (originals.clone(), objects.clone(), self.create());
        let nodes: Vec<_> = originals.iter().map(|_| NodeHandle(self.next_handle())).collect();
        let mut copies: FxHashMap<_, _> = originals.iter().copied().zip(nodes.iter().copied()).collect();
        for original in originals {
            let mut node = Node { graph, ..self.node(original)?.clone() };
            node.dependencies.iter_mut().for_each(|dependency| dependency.node = copies[&dependency.node]);
            for child in node.operation.children_mut() {
                *child = self.copy(*child)?;
                let child = self.graph_mut(*child)?;
                child.parent = Some(graph);
                copies.extend(&child.copies);
            }
            self.nodes.insert(copies[&original], node);
        }
        self.graphs.insert(graph, Graph { nodes, parent: None, copies, objects });
        Ok(graph)
    }

    /// The node of `copy` that was made from `original`. Both must still exist.
    pub(crate) fn find_copy(&self, original: NodeHandle, copy: GraphHandle) -> Answer<NodeHandle> {
        self.node(original)?;
        let found = self.graph(copy)?.copies.get(&original).filter(|node| self.nodes.contains_key(node));
        found.copied().ok_or_else(|| Status::InvalidValue.because("the graph was not made from one with this node"))
    }

    fn remove(&mut self, graph: GraphHandle) {
        for graph in self.family(graph) {
            let nodes = self.graphs.remove(&graph).map(|graph| graph.nodes).unwrap_or_default();
            nodes.iter().for_each(|node| _ = self.nodes.remove(node));
        }
    }

    fn check_can_shrink(&self, graph: GraphHandle) -> Answer {
        let reason = "nothing can be removed from a graph with allocation or free nodes";
        require_that(!self.has(graph, Operation::is_of_memory), Status::NotSupported, reason)
    }
}

impl Current<'_, '_> {
    pub(crate) fn destroy_graph(&mut self, graph: GraphHandle) -> Answer {
        let graphs = &mut self.context.graphs;
        require_that(graphs.graph(graph)?.parent.is_none(), Status::InvalidValue, "a node owns the graph")?;
        require_that(!graphs.captures.fills(graph), Status::IllegalState, "a stream is being captured into the graph")?;
        graphs.remove(graph);
        self.collect_garbage()
    }

    pub(crate) fn destroy_node(&mut self, node: NodeHandle) -> Answer {
        let graphs = &mut self.context.graphs;
        let Node { graph, operation, .. } = graphs.node(node)?.clone();
        graphs.check_can_shrink(graph)?;
        operation.children().iter().for_each(|&child| graphs.remove(child));
        graphs.nodes.remove(&node);
        graphs.graph_mut(graph)?.nodes.retain(|&other| other != node);
        for other in graphs.graph(graph)?.nodes.clone() {
            graphs.node_mut(other)?.dependencies.retain(|dependency| dependency.node != node);
        }
        self.collect_garbage()
    }

    /// Ends all captures, and destroys all graphs with what belongs to them.
    pub(super) fn reset_graphs(&mut self) -> Answer {
        let graphs = &mut self.context.graphs;
        (graphs.graphs, graphs.nodes, graphs.executables) = Default::default();
        graphs.captures.end_all();
        graphs.memory.free_all();
        self.collect_garbage()
    }

    /// Releases what only destroyed nodes and graphs referred to.
    pub(crate) fn collect_garbage(&mut self) -> Answer {
        let graphs = &self.context.graphs;
        let is_alive =
            |owner| graphs.nodes.contains_key(&NodeHandle(owner)) || graphs.graphs.contains_key(&GraphHandle(owner));
        self.context.loans.retain(&mut self.context.device.memory, is_alive);
        self.context.release_graph_memory();
        self.context.release_conditions();
        self.destroy_unused_objects()
    }
}
