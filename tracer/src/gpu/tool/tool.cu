// The NVBit tool: it tells the recorder of the program's calls to the driver, and does as the recorder answers.
#include <map>
#include <optional>

// NVBit brings its own cuda.h, which must come first.
#include "nvbit.h"
#include "nvbit_tool.h"

#include "commands.h"
#include "launcher.h"

using namespace warpline;

namespace {

struct Tool {
    // There is one for each context that NVBit has named.
    std::map<CUcontext, Launcher> launchers;
    std::map<CUgraphExec, Executable> executables;
    Captures captures;

    Launcher& launcher(CUcontext context) { return launchers.try_emplace(context, context).first->second; }
};

// Never destroyed, since the driver still calls back while the program exits.
Tool& tool() {
    static Tool* const instance = new Tool;
    return *instance;
}

// The launch that this thread is in, from the call to its return.
struct Launching {
    nvbit_api_cuda_t api;
    CUcontext context;
    CUstream stream;
    std::optional<Family> without_probes;
};
thread_local std::optional<Launching> launching;

// Calls `begin` with the launcher of the stream's context, in which a CUkernel runs even if another one is current.
template <class Begin>
void begin_launch(const Call& call, CUstream stream, Begin begin) {
    const BesideCaptures beside_captures;
    CUcontext context = nullptr;
    if (cuStreamGetCtx(stream, &context) != CUDA_SUCCESS || !tool().launchers.count(context)) context = call.context;
    tool_lock().await_open(context);
    const InContext in_context(context, call.context);
    launching = Launching{call.api, context, stream, begin(tool().launcher(context))};
    tool_lock().close(context);
}

void prepare(const Call& call, const Nodes& nodes) {
    const BesideCaptures beside_captures;
    tool().launcher(call.context).prepare_nodes(nodes);
}

template <class Parameters>
void prepare_node(const Call& call, const Parameters& parameters) {
    Node node;
    node.set(parameters);
    prepare(call, {node});
}

void launch_kernel(const Call& call, Launch launch, CUstream handle, const CUlaunchConfig& config = {}) {
    // The driver is about to refuse it.
    if (!launch.kernel) return;
    const CUstream stream = call.stream(handle);
    if (tool().captures.include(stream)) {
        const BesideCaptures beside_captures;
        return tool().launcher(call.context).prepare_node(launch.kernel);
    }
    begin_launch(call, stream, [&](Launcher& launcher) {
        launcher.has_ring();
        launch.enter(stream);
        for (unsigned at = 0; at < config.numAttrs; at++) launch.set(config.attrs[at].id, config.attrs[at].value);
        return launcher.begin_kernel(launch);
    });
    // These events pass while the kernel runs. The trace can only have them wait for its end.
    for (const CUlaunchAttribute* at = config.attrs; at != config.attrs + config.numAttrs; at++) {
        if (at->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT || at->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
            recorder().send(Kind::RecordEvent, stream_key(stream), at->value.programmaticEvent.event);
            recorder().warn("the program lets work start before an earlier kernel has ended, but in the trace it waits");
        }
    }
}

void launch_graph(const Call& call, CUgraphExec graph, CUstream stream) {
    if (tool().captures.include(stream)) return;
    begin_launch(call, stream, [&](Launcher& launcher) {
        launcher.begin_graph(graph, tool().executables[graph].work(stream), stream);
        return std::optional<Family>();
    });
}

void before(const Call& call) {
    switch (call.api) {
        ON_BOTH(cuLaunchKernel, _ptsz, launch_kernel(call, Launch::of(p.f, p), p.hStream))
        ON_BOTH(cuLaunchCooperativeKernel, _ptsz, launch_kernel(call, Launch::of(p.f, p), p.hStream))
        ON_BOTH(cuLaunchKernelEx, _ptsz,
                if (p.config) launch_kernel(call, Launch::of(p.f, *p.config), p.config->hStream, *p.config))
        ON_BOTH(cuGraphLaunch, _ptsz, launch_graph(call, p.hGraph, call.stream(p.hStream)))
        // Every way to put a kernel into a graph.
        ON(cuGraphAddKernelNode, prepare_node(call, *p.nodeParams))
        ON(cuGraphAddKernelNode_v2, prepare_node(call, *p.nodeParams))
        ON(cuGraphAddNode, prepare_node(call, *p.nodeParams))
        ON(cuGraphAddNode_v2, prepare_node(call, *p.nodeParams))
        ON(cuGraphKernelNodeSetParams, prepare_node(call, *p.nodeParams))
        ON(cuGraphKernelNodeSetParams_v2, prepare_node(call, *p.nodeParams))
        ON(cuGraphNodeSetParams, prepare_node(call, *p.nodeParams))
        ON(cuGraphExecKernelNodeSetParams, prepare_node(call, *p.nodeParams))
        ON(cuGraphExecKernelNodeSetParams_v2, prepare_node(call, *p.nodeParams))
        ON(cuGraphExecNodeSetParams, prepare_node(call, *p.nodeParams))
        default:
            // By name, so that a way to launch that is newer than this tool is not missed in silence.
            if (call.mentions("Launch") && !call.mentions("HostFunc")) {
                recorder().warn(std::string("kernels launched by ") + call.name + " are not in the trace");
            }
    }
}

// Follows a call about graphs that has succeeded.
void follow_graphs(const Call& call) {
    auto& executables = tool().executables;
    const auto node = [&](const auto& p) -> Node& { return executables[p.hGraphExec].node(p.hNode); };
    switch (call.api) {
        ON(cuGraphInstantiate, executables[*p.phGraphExec] = Executable(p.hGraph, 0))
        ON(cuGraphInstantiate_v2, executables[*p.phGraphExec] = Executable(p.hGraph, 0))
        ON(cuGraphInstantiateWithFlags, executables[*p.phGraphExec] = Executable(p.hGraph, p.flags))
        ON_BOTH(cuGraphInstantiateWithParams, _ptsz,
                executables[*p.phGraphExec] = Executable(p.hGraph, p.instantiateParams->flags))
        ON(cuGraphExecUpdate, executables[p.hGraphExec].update(p.hGraph))
        ON(cuGraphExecUpdate_v2, executables[p.hGraphExec].update(p.hGraph))
        ON(cuGraphExecKernelNodeSetParams, node(p).set(*p.nodeParams))
        ON(cuGraphExecKernelNodeSetParams_v2, node(p).set(*p.nodeParams))
        ON(cuGraphExecNodeSetParams, node(p).set(*p.nodeParams))
        ON(cuGraphExecMemcpyNodeSetParams, node(p).set(*p.copyParams))
        ON(cuGraphExecMemsetNodeSetParams, node(p).set(*p.memsetParams))
        ON(cuGraphExecChildGraphNodeSetParams, node(p).set(p.childGraph))
        ON(cuGraphExecEventRecordNodeSetEvent, node(p).set_command(Kind::RecordEvent, p.event))
        ON(cuGraphExecEventWaitNodeSetEvent, node(p).set_command(Kind::WaitEvent, p.event))
        ON(cuGraphNodeSetEnabled, node(p).is_enabled = p.isEnabled)
        ON(cuGraphExecDestroy, executables.erase(p.hGraphExec))
        default: break;
    }
}

void follow_cache_configs(const Call& call) {
    CacheConfigs& configs = tool().launcher(call.context).cache_configs;
    switch (call.api) {
        ON(cuFuncSetCacheConfig, configs.set(p.hfunc, p.config))
        ON(cuKernelSetCacheConfig, configs.set((CUfunction)p.kernel, p.config))
        ON(cuCtxSetCacheConfig, configs.of_context = p.config)
        default: break;
    }
}

void after(const Call& call, CUresult status) {
    if (launching && launching->api == call.api) {
        const Launching launch = *std::exchange(launching, {});
        const BesideCaptures beside_captures;
        const InContext in_context(launch.context, call.context);
        tool().launcher(launch.context).end(launch.stream, status, launch.without_probes);
        tool_lock().open(launch.context);
    } else if (call.is_named("cuStreamBeginCapture") || call.is_named("cuStreamEndCapture")) {
        // Every variant of both has the stream as its first parameter.
        tool().captures.update(call.stream(*static_cast<const CUstream*>(call.parameters)));
    } else if (status == CUDA_SUCCESS) {
        if (call.is_named("cuGraph")) return follow_graphs(call);
        if (call.mentions("SetCacheConfig")) return follow_cache_configs(call);
        Command(call, tool().captures).report();
    }
}

}  // namespace

void nvbit_at_init() {
    recorder().open();
    pthread_atfork(nullptr, nullptr, [] { recorder().forget(); });
}

void nvbit_tool_init(CUcontext context) {
    const Callback callback;
    tool().launcher(context).has_ring();
}

void nvbit_at_ctx_term(CUcontext context) {
    const Callback callback;
    tool_lock().await_open(context);
    tool().launchers.erase(context);
}

void nvbit_at_cuda_event(CUcontext context, int is_exit, nvbit_api_cuda_t api, const char* name, void* parameters,
                         CUresult* status) {
    if (inside_tool) return;
    const Callback callback;
    const Call call{context, api, name, parameters};
    if (is_exit) return after(call, *status);
    // The driver may make calls of its own within a launch.
    if (launching) return;
    tool_lock().await_open(context);
    if (context) tool().launcher(context);
    before(call);
}

void nvbit_at_graph_node_launch(CUcontext context, CUfunction kernel, CUstream stream, uint64_t handle) {
    const Callback callback;
    tool().launcher(context).begin_node(kernel, stream, handle);
}
