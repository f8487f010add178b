// A mock libcuda.so.1 with NVBit built in. Kernels run on threads of their own, in the order of their streams, and wait
// while the ring is full. It aborts on what CUDA's and NVBit's documents forbid.
// MOCK_DRIVER=hang, old, empty, untagged or misplaced makes it misbehave.
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <future>
#include <list>

#include "probes.h"

namespace {

// What a stream or an event has been given last.
using Work = std::shared_future<void>;

struct Stream {
    CUcontext context;
    Work last;
};

void* tool;
thread_local CUcontext current = (CUcontext)1, pushed_over;
thread_local CUstreamCaptureMode capture_mode;
thread_local bool is_launching_node;
std::atomic<CUstream> capturing;
Graph* captured;
std::atomic<CUresult> kernel_status;

std::mutex state_lock;
auto& streams = *new std::list<Stream>;
auto& default_streams = *new std::map<CUcontext, Stream*>;
auto& context_of_memory = *new std::map<uint64_t, CUcontext>;

#define CALL_TOOL(name, ...) \
    if (tool) ((decltype(name)*)dlsym(tool, #name))(__VA_ARGS__)

// A context's default streams are all one here.
Stream& stream_of(CUstream handle) {
    if (handle > CU_STREAM_PER_THREAD) return *(Stream*)handle;
    const std::lock_guard<std::mutex> state(state_lock);
    Stream*& stream = default_streams[current];
    return *(stream ? stream : stream = &streams.emplace_back(Stream{current}));
}

Work last_work(Stream& stream) {
    const std::lock_guard<std::mutex> state(state_lock);
    return stream.last;
}

// For the calls that wait or allocate.
void require_no_capture() {
    assert(!is_launching_node);
    assert(!capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
}

CUresult wait_for(const Work& work) {
    require_no_capture();
    if (work.valid()) work.wait();
    return kernel_status;
}

CUresult wait_for_context() {
    assert(!capturing);
    std::vector<Work> works;
    {
        const std::lock_guard<std::mutex> state(state_lock);
        for (Stream& stream : streams) works.push_back(stream.context == current ? stream.last : Work());
    }
    for (const Work& work : works) wait_for(work);
    return kernel_status;
}

// The kernels run at once, after the stream's earlier work.
void enqueue(const std::vector<Run>& runs, Stream& stream) {
    const std::lock_guard<std::mutex> state(state_lock);
    for (const Run& run : runs) {
        if (const uint64_t ring = run.ring()) assert(context_of_memory.at(ring) == stream.context);
    }
    std::packaged_task<void()> task([runs, earlier = stream.last]() mutable {
        if (earlier.valid()) std::exchange(earlier, {}).wait();
        std::vector<std::future<CUresult>> statuses;
        for (const Run& run : runs) statuses.push_back(std::async(std::launch::async, &Run::execute, &run));
        for (auto& ending : statuses) {
            if (const CUresult status = ending.get()) kernel_status = status;
        }
    });
    stream.last = task.get_future();
    std::thread(std::move(task)).detach();
}

func_config_t config_of(unsigned blocks, unsigned threads, unsigned shared_bytes) {
    return {threads, 1, 1, blocks, 1, 1, STATIC_SHARED_BYTES, shared_bytes, REGISTERS};
}

void launch_nodes(const Graph& graph, CUcontext context, std::vector<Run>& runs) {
    for (const GraphNode* node : graph.nodes) {
        if (node->inner) launch_nodes(*node->inner, context, runs);
        if (node->type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
        Function& function = function_of(node->kernel.func);
        function.config = config_of(node->kernel.gridDimX, node->kernel.blockDimX, node->kernel.sharedMemBytes);
        is_launching_node = true;
        CALL_TOOL(nvbit_at_graph_node_launch, context, function.handle(), nullptr, 1);
        is_launching_node = false;
        runs.emplace_back(function, function.config);
    }
}

const GraphNode& node_of(CUgraphNode handle) {
    return *(GraphNode*)handle;
}

template <class Value>
CUresult answer(Value* place, std::common_type_t<Value> value) {
    *place = value;
    return CUDA_SUCCESS;
}

CUresult attribute_of(int* value, CUfunction_attribute which, const Function& function) {
    assert(!is_launching_node);
    // Instrumentation needs registers of its own.
    if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) return answer(value, function.enabled ? 2 * REGISTERS : REGISTERS);
    if (which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return answer(value, STATIC_SHARED_BYTES);
    if (which == CU_FUNC_ATTRIBUTE_BINARY_VERSION) return answer(value, function.architecture);
    return answer(value, which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ? -1 : 0);
}

}  // namespace

void* (*allocate)(size_t) = malloc;
void (*before_copy_to_host)() = [] {};

Function::Function(std::string name, const std::vector<std::string>& sass) : name(name) {
    for (const std::string& text : sass) {
        auto* instruction = new Instr{text + " ;", 16 * (uint32_t)instructions.size(), {}, {}};
        for (size_t at = 0; (at = text.find(' ', at + 1)) != std::string::npos;) {
            const bool is_memory = text[at + 1] == '[' || text.compare(at + 1, 5, "desc[") == 0;
            instruction->operands.push_back({is_memory ? InstrType::OperandType::MREF : InstrType::OperandType::REG});
        }
        instructions.push_back(instruction);
    }
}

Function* straight_kernel(std::string name, const std::vector<std::string>& sass) {
    auto* kernel = new Function(name, sass);
    kernel->body = [kernel](const func_config_t& config, const Execute& execute) {
        for (uint32_t block = 0; block < config.gridDimX; block++) {
            for (uint32_t first = 0; first < config.blockDimX; first += 32) {
                const uint32_t lanes = ~0u >> (32 - std::min(config.blockDimX - first, 32u));
                Step step{kernel, 0, block, first / 32, lanes, lanes, {}};
                for (int lane = 0; lane < 32; lane++) {
                    step.addresses[0][lane] = DEVICE_MEMORY + 4 * (block * config.blockDimX + first + lane);
                }
                for (; step.index < kernel->instructions.size(); step.index++) execute(step);
            }
        }
        return CUDA_SUCCESS;
    };
    return kernel;
}

CUresult call_driver(nvbit_api_cuda_t api, const char* name, void* parameters,
                     const std::function<CUresult()>& effect) {
    CUresult status = CUDA_SUCCESS;
    if (api == API_CUDA_cuLaunchKernel) CALL_TOOL(nvbit_tool_init, current);
    CALL_TOOL(nvbit_at_cuda_event, current, false, api, name, parameters, &status);
    status = effect();
    CALL_TOOL(nvbit_at_cuda_event, current, true, api, name, parameters, &status);
    return status;
}

CUresult start_kernel(CUfunction handle, CUstream stream, unsigned blocks, unsigned threads, unsigned shared_bytes) {
    if (threads > 1024) return CUDA_ERROR_INVALID_VALUE;
    if (capturing && stream == capturing) {
        auto& nodes = captured->nodes;
        const std::vector<GraphNode*> last(nodes.end() - !nodes.empty(), nodes.end());
        nodes.push_back(new GraphNode{CU_GRAPH_NODE_TYPE_KERNEL, last, {handle, blocks, 1, 1, threads, 1, 1, shared_bytes}});
    } else {
        enqueue({Run(function_of(handle), config_of(blocks, threads, shared_bytes))}, stream_of(stream));
    }
    return CUDA_SUCCESS;
}

CUresult set_capturing(CUstream stream, Graph* graph) {
    capturing = graph ? stream : nullptr;
    return answer(&captured, graph);
}

CUresult start_graph(const Graph& graph, CUstream stream) {
    std::vector<Run> runs;
    launch_nodes(graph, stream_of(stream).context, runs);
    enqueue(runs, stream_of(stream));
    return CUDA_SUCCESS;
}

extern "C" {

CUresult cuInit(unsigned) {
    if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
        // The alarm that a hang would end in, without the wait.
        if (behaves("hang")) raise(alarm(0) ? SIGALRM : SIGSTOP);
        tool = dlopen(path, RTLD_NOW);
        if (!tool) fprintf(stderr, "%s\n", dlerror());
        if (!getenv("NOBANNER")) puts("NVBit banner");
        CALL_TOOL(nvbit_at_init);
    }
    return behaves("empty") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return answer(version, getenv("MOCK_DRIVER") ? 99000 : 13000); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int) { return answer(device, 0); }
CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return strcpy(name, "Mock GPU"), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
    return answer(value, which != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 0 : behaves("old") ? 6 : 9);
}
CUresult cuGetErrorName(CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return answer(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current, context); }
CUresult cuCtxPushCurrent_v2(CUcontext context) { return pushed_over = current, answer(&current, context); }
CUresult cuCtxPopCurrent_v2(CUcontext* context) { return answer(context, std::exchange(current, pushed_over)); }
CUresult cuCtxSynchronize() { return CALL(cuCtxSynchronize, wait_for_context()); }
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
    return answer(function, straight_kernel(name, {"MOV R1, c[0x0][0x28]", "STG.E [R2.64], R0", "EXIT"})->handle());
}
CUresult cuLibraryLoadData(CUlibrary*, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*, void**, unsigned) {
    return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char* name) {
    CUfunction function;
    cuModuleGetFunction(&function, nullptr, name);
    return answer(kernel, (CUkernel)function_of(function).kernel_handle());
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
    assert((uintptr_t)kernel & 1);
    return answer(function, function_of((CUfunction)kernel).handle());
}
CUresult cuLaunchKernel(CUfunction f, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                        unsigned shared, CUstream stream, void**, void**) {
    return CALL(cuLaunchKernel, start_kernel(f, stream, blocks, threads, shared),
                f, blocks, 1, 1, threads, 1, 1, shared, stream);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction handle) {
    *value = 21955;
    return (uintptr_t)handle & 1 ? CUDA_ERROR_INVALID_HANDLE : attribute_of(value, which, function_of(handle));
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel handle, CUdevice) {
    if (!((uintptr_t)handle & 1)) return CUDA_ERROR_INVALID_HANDLE;
    return attribute_of(value, which, function_of((CUfunction)handle));
}
CUresult cuPointerGetAttribute(void* type, CUpointer_attribute, CUdeviceptr address) {
    if (address == PINNED_MEMORY) return answer((unsigned*)type, CU_MEMORYTYPE_HOST);
    if (address >> 32 != DEVICE_MEMORY >> 32) return CUDA_ERROR_INVALID_VALUE;
    return answer((unsigned*)type, CU_MEMORYTYPE_DEVICE);
}
// A thread's own stream is urgent here, and has an access policy window.
CUresult cuStreamGetPriority(CUstream stream, int* priority) {
    return answer(priority, stream == CU_STREAM_PER_THREAD ? -3 : 0);
}
CUresult cuStreamGetAttribute(CUstream stream, CUstreamAttrID, CUstreamAttrValue* value) {
    const size_t bytes = stream == CU_STREAM_PER_THREAD ? 4096 : 0;
    return answer(&value->accessPolicyWindow,
                  {(void*)DEVICE_MEMORY, bytes, 0.6f, CU_ACCESS_PROPERTY_PERSISTING, CU_ACCESS_PROPERTY_STREAMING});
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    return answer(status, stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    return answer(mode, std::exchange(capture_mode, *mode));
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) { return answer(context, stream_of(stream).context); }
CUresult cuEventCreate(CUevent* event, unsigned) { return answer(event, (CUevent) new Stream{current}); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
    if (((Stream*)event)->context != stream_of(stream).context) return CUDA_ERROR_INVALID_HANDLE;
    return CALL(cuEventRecord, answer(&((Stream*)event)->last, last_work(stream_of(stream))), event, stream);
}
CUresult cuEventQuery(CUevent event) {
    require_no_capture();
    const bool has_passed = ((Stream*)event)->last.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    return CALL(cuEventQuery, has_passed ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY, event);
}

// The tool's own calls come back to it as callbacks, which it must not take for the program's.
CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
    require_no_capture();
    // The one small allocation is that of the trial, whose kernel uses DEVICE_MEMORY.
    const CUdeviceptr memory = bytes == 2 * 48 * 4 ? DEVICE_MEMORY + behaves("misplaced") : (CUdeviceptr)allocate(bytes);
    std::lock_guard<std::mutex>{state_lock}, context_of_memory[memory] = current;
    return CALL(cuMemAlloc_v2, answer(address, memory), address, bytes);
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) { return answer(address, allocate(bytes)); }
CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    const auto create = [] {
        const std::lock_guard<std::mutex> state(state_lock);
        return (CUstream)&streams.emplace_back(Stream{current});
    };
    return CALL(cuStreamCreate, answer(stream, create()), stream, flags);
}
CUresult cuStreamSynchronize(CUstream stream) {
    return CALL(cuStreamSynchronize, wait_for(last_work(stream_of(stream))), stream);
}
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
    return memcpy((void*)to, from, bytes), CUDA_SUCCESS;
}
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream) {
    before_copy_to_host();
    return memcpy(to, (void*)from, bytes), CUDA_SUCCESS;
}

// Graphs.
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
    const auto& own = ((Graph*)graph)->nodes;
    if (nodes) std::copy(own.begin(), own.end(), (GraphNode**)nodes);
    return answer(count, own.size());
}
// Every graph is taken to have a programmatic edge.
CUresult cuGraphGetEdges(CUgraph, CUgraphNode*, CUgraphNode*, size_t*) { return CUDA_ERROR_LOSSY_QUERY; }
CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
    if (from && !data) return CUDA_ERROR_LOSSY_QUERY;
    *count = 0;
    for (GraphNode* node : ((Graph*)graph)->nodes) {
        for (GraphNode* earlier : node->dependencies) {
            if (from) from[*count] = (CUgraphNode)earlier, to[*count] = (CUgraphNode)node;
            ++*count;
        }
    }
    return CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) { return answer(type, node_of(node).type); }
CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
    return answer(parameters, node_of(node).kernel);
}
CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue* value) {
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) value->clusterDim = {node_of(node).cluster_blocks, 1, 1};
    return CUDA_SUCCESS;
}
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) { return answer(copy, node_of(node).copy); }
CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* fill) {
    return answer(fill, node_of(node).fill);
}
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
    return answer(child, (CUgraph)node_of(node).inner);
}
CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* event) { return answer(event, (CUevent)node); }
CUresult cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* event) { return answer(event, (CUevent)node); }
CUresult cuGraphMemAllocNodeGetParams(CUgraphNode, CUDA_MEM_ALLOC_NODE_PARAMS*) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuGraphMemFreeNodeGetParams(CUgraphNode, CUdeviceptr*) { return CUDA_ERROR_INVALID_VALUE; }
}
