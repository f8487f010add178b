// The nodes and edges of executable graphs. The driver cannot list those, so they are read from each graph as it is
// instantiated, and kept up to date.
#pragma once
#include <map>
#include <vector>

#include "launch.h"
#include "transfers.h"

// Drivers before CUDA 12.3 lack it. Later ones refuse the first version for a graph with programmatic edges.
#pragma weak cuGraphGetEdges_v2

namespace warpline {

struct Node {
    template <class Parameters>
    void set_kernel(CUfunction kernel, const Parameters& p) {
        const Launch changed = Launch::of(kernel, p);
        kind = Kind::Launch;
        launch.kernel = kernel, launch.grid = changed.grid, launch.block = changed.block;
        launch.dynamic_shared_bytes = changed.dynamic_shared_bytes;
    }

    void set(const CUDA_KERNEL_NODE_PARAMS_v1& p) { set_kernel(p.func, p); }
    void set(const CUDA_KERNEL_NODE_PARAMS_v2& p) { set_kernel(p.func ? p.func : (CUfunction)p.kern, p); }
    void set(const CUDA_KERNEL_NODE_PARAMS_v3& p) { set_kernel(p.func ? p.func : (CUfunction)p.kern, p); }
    void set(const CUDA_MEMSET_NODE_PARAMS& p) { set_command(Kind::Memset, p.dst, p.elementSize * p.width * p.height); }
    void set(CUgraph child);

    void set(const CUDA_MEMCPY3D& p) {
        const std::optional<Transfer> copy = transfer_of(p);
        if (!copy) return omit("copies to or from arrays");
        kind = Kind::Nothing;
        if (std::max(copy->destination, copy->source) > PINNED) {
            set_command(Kind::Copy, copy->destination, copy->source, copy->bytes);
        }
    }

    void set(const CUgraphNodeParams& p) {
        const auto& fill = p.memset;
        switch (p.type) {
            case CU_GRAPH_NODE_TYPE_KERNEL: return set(p.kernel);
            case CU_GRAPH_NODE_TYPE_MEMCPY: return set(p.memcpy.copyParams);
            case CU_GRAPH_NODE_TYPE_MEMSET:
                return set_command(Kind::Memset, fill.dst, fill.elementSize * fill.width * fill.height);
            case CU_GRAPH_NODE_TYPE_GRAPH: return set(p.graph.graph);
            case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return set_command(Kind::RecordEvent, p.eventRecord.event);
            case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return set_command(Kind::WaitEvent, p.eventWait.event);
            default: break;
        }
    }

    // A command whose first field is a stream, which the recorder fills in.
    template <class... Values>
    void set_command(Kind command, const Values&... values) {
        kind = command, fields = Fields().add(0, values...);
    }

    void omit(const char* what) {
        kind = Kind::Warning, fields = Fields().add(std::string("a graph's ") + what + " are not in the trace");
    }

    CUgraphNode handle = nullptr;
    // The positions of the nodes that it comes after.
    std::vector<size_t> dependencies;
    // The message for its work: a launch, or else these fields.
    Kind kind = Kind::Nothing;
    Launch launch{};
    Fields fields;
    std::vector<Node> children;
    bool is_enabled = true;
};

using Nodes = std::vector<Node>;

inline void read_kernel_attributes(Node& node) {
    for (auto id : {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_PRIORITY,
                    CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT}) {
        CUlaunchAttributeValue value{};
        if (cuGraphKernelNodeGetAttribute(node.handle, id, &value) == CUDA_SUCCESS) node.launch.set(id, value);
    }
    // cuda.h does not say what an attribute reads as that was never set.
    if (node.launch.carveout == 0) node.launch.carveout = -1;
}

// Asks the driver for a node's parameters, and hands them to `take`.
template <class Parameters, class Take>
void read_with(CUresult (*get)(CUgraphNode, Parameters*), Node& node, Take take) {
    Parameters parameters{};
    get(node.handle, &parameters) == CUDA_SUCCESS ? take(parameters) : node.omit("nodes that the driver hides");
}

inline void read_node(Node& node) {
    const auto set = [&](const auto& parameters) { node.set(parameters); };
    const auto of_event = [&](Kind kind) { return [&node, kind](CUevent event) { node.set_command(kind, event); }; };
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    cuGraphNodeGetType(node.handle, &type);
    switch (type) {
        case CU_GRAPH_NODE_TYPE_KERNEL:
            read_with(cuGraphKernelNodeGetParams_v2, node, set);
            return read_kernel_attributes(node);
        case CU_GRAPH_NODE_TYPE_MEMCPY: return read_with(cuGraphMemcpyNodeGetParams, node, set);
        case CU_GRAPH_NODE_TYPE_MEMSET: return read_with(cuGraphMemsetNodeGetParams, node, set);
        case CU_GRAPH_NODE_TYPE_GRAPH: return read_with(cuGraphChildGraphNodeGetGraph, node, set);
        case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
            return read_with(cuGraphEventRecordNodeGetEvent, node, of_event(Kind::RecordEvent));
        case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
            return read_with(cuGraphEventWaitNodeGetEvent, node, of_event(Kind::WaitEvent));
        case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
            return read_with(cuGraphMemAllocNodeGetParams, node, [&](const CUDA_MEM_ALLOC_NODE_PARAMS& p) {
                node.kind = Kind::Allocate, node.fields.add(p.dptr, p.bytesize);
            });
        case CU_GRAPH_NODE_TYPE_MEM_FREE:
            return read_with(cuGraphMemFreeNodeGetParams, node,
                             [&](CUdeviceptr address) { node.kind = Kind::Free, node.fields.add(address); });
        case CU_GRAPH_NODE_TYPE_EMPTY:
        case CU_GRAPH_NODE_TYPE_HOST: return;
        case CU_GRAPH_NODE_TYPE_CONDITIONAL: return node.omit("conditions, and the copies and edges under them,");
        default: return node.omit("semaphores and waits for values");
    }
}

// Gives no nodes if the driver does not list them all, with their edges.
inline Nodes read_graph(CUgraph graph) {
    size_t count = 0;
    if (cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return {};
    std::vector<CUgraphNode> handles(count);
    if (cuGraphGetNodes(graph, handles.data(), &count) != CUDA_SUCCESS) return {};
    Nodes nodes(count);
    std::map<CUgraphNode, size_t> positions;
    for (size_t at = 0; at < nodes.size(); at++) {
        positions[nodes[at].handle = handles[at]] = at;
        read_node(nodes[at]);
    }

    const auto get_edges = [&](CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data) {
        return cuGraphGetEdges_v2 ? cuGraphGetEdges_v2(graph, from, to, data, &count)
                                  : cuGraphGetEdges(graph, from, to, &count);
    };
    if (get_edges(nullptr, nullptr, nullptr) != CUDA_SUCCESS) return {};
    std::vector<CUgraphNode> from(count), to(count);
    std::vector<CUgraphEdgeData> data(count);
    if (count > 0 && get_edges(from.data(), to.data(), data.data()) != CUDA_SUCCESS) return {};
    for (size_t edge = 0; edge < count; edge++) nodes[positions[to[edge]]].dependencies.push_back(positions[from[edge]]);
    return nodes;
}

inline void Node::set(CUgraph child) {
    children = read_graph(child);
}

// Appends `nodes` to `flat`, where those without dependencies come `after` the given ones. The nodes of a child graph
// are appended too, and the node that holds them waits for them all.
inline void flatten(const Nodes& nodes, const std::vector<size_t>& after, Nodes& flat) {
    const size_t first = flat.size();
    flat.insert(flat.end(), nodes.begin(), nodes.end());
    for (size_t at = first; at < first + nodes.size(); at++) {
        std::vector<size_t> dependencies = flat[at].dependencies;
        for (size_t& earlier : dependencies) earlier += first;
        if (dependencies.empty()) dependencies = after;
        const size_t first_child = flat.size();
        flatten(nodes[at - first].children, dependencies, flat);
        if (first_child < flat.size()) dependencies.clear();
        for (size_t child = first_child; child < flat.size(); child++) dependencies.push_back(child);
        flat[at].dependencies = dependencies;
        if (!flat[at].is_enabled) flat[at].kind = Kind::Nothing;
    }
}

class Executable {
  public:
    Executable() = default;
    Executable(CUgraph graph, uint64_t flags)
        : nodes(read_graph(graph)), uses_node_priority(flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) {}

    // The program goes on naming the nodes by their first handles.
    void update(CUgraph graph) {
        Nodes changed = read_graph(graph);
        for (size_t at = 0; at < std::min(nodes.size(), changed.size()); at++) {
            changed[at].handle = nodes[at].handle, changed[at].is_enabled = nodes[at].is_enabled;
        }
        nodes = changed;
    }

    // For a handle that is not known, it gives a node that nothing uses.
    Node& node(CUgraphNode handle) {
        Node* found = find(nodes, handle);
        return found ? *found : unknown;
    }

    // The work of one launch in `stream`, without child graphs.
    Nodes work(CUstream stream) const {
        Nodes flat;
        flatten(nodes, {}, flat);
        int priority = 0;
        if (uses_node_priority || cuStreamGetPriority(stream, &priority) != CUDA_SUCCESS) return flat;
        for (Node& node : flat) node.launch.priority = priority;
        return flat;
    }

  private:
    static Node* find(Nodes& nodes, CUgraphNode handle) {
        for (Node& node : nodes) {
            if (Node* found = node.handle == handle ? &node : find(node.children, handle)) return found;
        }
        return nullptr;
    }

    Nodes nodes;
    Node unknown;
    bool uses_node_priority = false;
};

}  // namespace warpline
