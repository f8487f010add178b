// Records the launches of one context, one kernel or one graph at a time.
#pragma once
#include <pthread.h>

#include <list>

#include "drain.h"
#include "graphs.h"
#include "instrument.h"
#include "unrecorded.h"

namespace warpline {

class Launcher {
  public:
    explicit Launcher(CUcontext context)
        : context(context),
          drain(context,
                [context](const uint32_t* words, size_t count) {
                    return recorder().send_fields(Kind::Records, Fields().add(context), words, count * sizeof *words);
                }),
          instrumenter(context) {}

    // Allocates the ring on first use, and says whether there is one. Here and below, the context must be current.
    bool has_ring() {
        if (!allocation_tried && recorder().is_recording()) {
            const BesideCaptures beside_captures;
            allocation_tried = true;
            name_device();
            is_usable = succeeds(drain.allocate(), "the ring cannot be allocated");
        }
        return is_usable && recorder().is_recording();
    }

    // Before a launch. It gives the family of a kernel that runs without probes.
    std::optional<Family> begin_kernel(Launch launch) {
        recorder().send_fields(Kind::Launch, completed(launch).describe(context));
        uint64_t tag = recorder().receive();
        if (tag == UNTAGGED && !allocation_tried) return {};
        const Family family(context, launch.kernel);
        // The probes of a graph's functions must stay, so only the tag silences them.
        const bool is_in_graph = family.meets(in_graphs);
        const bool is_ready = tag != UNTAGGED && await_stream(launch.stream);
        const Instrumenter::Functions functions = is_ready || is_in_graph ? enable(family) : Instrumenter::Functions();
        if (!begin_records(tag, is_ready ? functions : Instrumenter::Functions())) tag = UNTAGGED;
        if (functions.empty()) {
            instrumenter.disable(family);
            return family;
        }
        if (is_in_graph) in_graphs.insert(family.addresses.begin(), family.addresses.end());
        nvbit_set_at_launch(context, launch.kernel, tag);
        return {};
    }

    // When a kernel is put into a graph, since nobody can tell yet whether its launches will be selected.
    void prepare_node(CUfunction kernel) {
        if (!kernel || !has_ring()) return;
        const Family family(context, kernel);
        if (!enable(family).empty()) in_graphs.insert(family.addresses.begin(), family.addresses.end());
    }

    void prepare_nodes(const Nodes& nodes) {
        for (const Node& node : nodes) prepare_node(node.launch.kernel), prepare_nodes(node.children);
    }

    // Before a graph is launched.
    void begin_graph(CUgraphExec handle, Nodes nodes, CUstream stream) {
        Fields fields;
        fields.add(handle, stream_key(stream), nodes.size());
        for (Node& node : nodes) {
            if (node.kind == Kind::Launch) node.fields = completed(node.launch).describe(context);
            fields.add(node.kind, node.fields.bytes, node.dependencies.size());
            for (size_t earlier : node.dependencies) fields.add(earlier);
        }
        recorder().send_fields(Kind::Graph, fields);
        GraphLaunch launch{stream, {}};
        bool is_selected = false;
        for (uint64_t kernels = recorder().receive(); kernels > 0; kernels--) {
            const uint64_t position = recorder().receive(), tag = recorder().receive();
            const Launch& node = nodes.at(position).launch;
            if (recorder().is_open()) launch.expected.push_back({node, nvbit_get_func_addr(context, node.kernel), tag});
            is_selected |= tag != UNTAGGED;
        }
        const bool is_ready = is_selected && await_stream(stream);
        for (Expected& node : launch.expected) {
            const auto functions = is_ready ? instrumenter.look_up(node.launch.kernel) : Instrumenter::Functions();
            if (!begin_records(node.tag, functions)) node.tag = UNTAGGED;
        }
        graph = std::move(launch);
    }

    // While a graph is launched, for each of its kernels. The driver must not be called from here.
    void begin_node(CUfunction kernel, CUstream stream, uint64_t handle) {
        if (!graph) recorder().warn("a graph's kernels on another GPU than that of its stream are not in the trace");
        nvbit_set_at_launch(context, kernel, graph ? tag_of_node(kernel) : UNTAGGED, stream, handle);
    }

    // After the call that launched a kernel or a graph, which returned `status`. Waits for it only if it is recorded.
    void end(CUstream stream, CUresult status, const std::optional<Family>& without_probes) {
        if (without_probes && status == CUDA_SUCCESS && has_ring()) unrecorded.add(*without_probes, stream);
        graph.reset();
        if (std::exchange(draining, false)) {
            CUresult ran = CUDA_SUCCESS;
            const CUresult drained =
                tool_lock().release_during([&] { return ran = cuStreamSynchronize(stream), drain.finish(); });
            const CUresult failure = status ? status : ran ? ran : drained;
            is_usable = drained == CUDA_SUCCESS;
            recorder().send(Kind::End, context, failure ? error_name(failure) : std::string());
        }
    }

    CacheConfigs cache_configs;

  private:
    // A kernel of the graph that is being launched, for which NVBit has not called back yet.
    struct Expected {
        Launch launch;
        uint64_t address, tag;
    };

    struct GraphLaunch {
        CUstream stream;
        // In an order that obeys the edges.
        std::list<Expected> expected;
    };

    static std::string error_name(CUresult status) {
        const char* name = nullptr;
        return cuGetErrorName(status, &name) == CUDA_SUCCESS ? name : "error " + std::to_string(status);
    }

    static bool succeeds(CUresult status, const std::string& consequence) {
        if (status != CUDA_SUCCESS) recorder().warn(consequence + ": " + error_name(status));
        return status == CUDA_SUCCESS;
    }

    void name_device() const {
        CUdevice device;
        char name[256] = "";
        if (cuCtxGetDevice(&device) == CUDA_SUCCESS && cuDeviceGetName(name, sizeof name, device) == CUDA_SUCCESS) {
            recorder().send(Kind::Device, context, std::string(name));
        }
    }

    Launch completed(Launch launch) const {
        launch.ask_kernel();
        if (launch.carveout < 0) launch.carveout = cache_configs.carveout(launch.kernel);
        return launch;
    }

    // Lets the earlier work of a stream end while the context is still open, since it may need other threads.
    bool await_stream(CUstream stream) {
        const CUresult status = tool_lock().release_during([&] { return cuStreamSynchronize(stream); });
        tool_lock().await_open(context);
        return succeeds(status, "earlier work on the GPU failed") && has_ring();
    }

    // NVBit changes code in place, so nothing may be running it then.
    Instrumenter::Functions enable(const Family& family) {
        while (unrecorded.may_run(family)) {
            tool_lock().release_during([] { return usleep(100); });
            tool_lock().await_open(context);
        }
        return instrumenter.enable(family, drain.ring_address());
    }

    // Names the functions of a selected launch, and says whether its records will be taken.
    bool begin_records(uint64_t tag, const Instrumenter::Functions& functions) {
        if (tag == UNTAGGED) return false;
        recorder().send_fields(Kind::Uses, Fields().add(tag), functions.data(), functions.size() * sizeof tag);
        if (functions.empty()) return false;
        if (!std::exchange(draining, true)) {
            drain.start([] { inside_tool = true, nvbit_set_tool_pthread(pthread_self()); },
                        [] { nvbit_unset_tool_pthread(pthread_self()); });
        }
        return true;
    }

    // NVBit does not say which node it launches. It is taken to be the first with that kernel and shape.
    uint64_t tag_of_node(CUfunction kernel) {
        func_config_t p{};
        nvbit_get_func_config(context, kernel, &p);
        Launch launch{kernel, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ},
                      p.shmem_dynamic_nbytes, graph->stream};
        const uint64_t address = nvbit_get_func_addr(context, kernel);
        for (auto node = graph->expected.begin(); node != graph->expected.end(); ++node) {
            if (node->address == address && node->launch.grid == launch.grid && node->launch.block == launch.block) {
                const uint64_t tag = node->tag;
                graph->expected.erase(node);
                return tag;
            }
        }
        launch.registers = p.num_registers, launch.static_shared_bytes = p.shmem_static_nbytes;
        launch.is_unlisted_node = true;
        recorder().send_fields(Kind::Launch, launch.describe(context));
        const uint64_t tag = recorder().receive();
        const bool has_probes = is_usable && in_graphs.count(address);
        return begin_records(tag, has_probes ? instrumenter.look_up(kernel) : Instrumenter::Functions()) ? tag : UNTAGGED;
    }

    const CUcontext context;
    Drain drain;
    Instrumenter instrumenter;
    Unrecorded unrecorded;
    // The addresses of the functions whose probes are never taken out.
    std::set<uint64_t> in_graphs;
    std::optional<GraphLaunch> graph;
    bool allocation_tried = false, is_usable = false, draining = false;
};

}  // namespace warpline
