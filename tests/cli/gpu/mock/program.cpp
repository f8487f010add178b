// Programs for the mock GPU. The argument picks one.
#include <signal.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "gpu.h"

static Function* kernel(const char* name) {
    return straight_kernel(name, {"S2R R0, SR_TID.X", "LDG.E R0, desc[UR4][R2.64]", "FADD R0, R0, R0", "EXIT"});
}

static void launch(CUfunction kernel, unsigned blocks = 2, CUstream stream = nullptr, unsigned threads = 48) {
    cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 16, stream, nullptr, nullptr);
}

static CUstream new_stream() {
    CUstream stream;
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

static void every_launch() {
    Function* plain = kernel("plain");
    launch(plain->handle());
    launch(plain->kernel_handle());
    launch(kernel("by_handle")->kernel_handle());

    const CUfunction clustered = kernel("clustered")->handle(), cooperative = kernel("cooperative")->handle();
    CUlaunchAttribute cluster{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {2, 1, 1};
    const CUlaunchConfig config{2, 1, 1, 48, 1, 1, 16, nullptr, &cluster, 1};
    CALL_AS(cuLaunchKernelEx_ptsz, cuLaunchKernelEx, start_kernel(clustered, nullptr, 2, 48), &config, clustered);
    CALL(cuLaunchCooperativeKernel, start_kernel(cooperative, nullptr, 2, 48), cooperative, 2, 1, 1, 48, 1, 1, 16);
    CALL(cuLaunchGrid, CUDA_SUCCESS, cooperative);
    CALL(cuSubgridScheduleLaunch, CUDA_SUCCESS);
}

static void attributes() {
    Function *plain = kernel("plain"), *preferring = kernel("preferring");
    CUlaunchAttribute own[] = {{CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
                               {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
                               {CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT}};
    own[0].value.sharedMemCarveout = 25, own[1].value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{2, 1, 1, 48, 1, 1, 16, nullptr, own, 3};
    launch(plain->handle());
    CALL(cuCtxSetCacheConfig, CUDA_SUCCESS, CU_FUNC_CACHE_PREFER_EQUAL);
    CALL(cuFuncSetCacheConfig, CUDA_SUCCESS, preferring->handle(), CU_FUNC_CACHE_PREFER_SHARED);
    nvtxRangePushA("outer");
    launch(plain->handle());
    nvtxRangePushA("inner");
    launch(preferring->kernel_handle());
    nvtxRangePop();
    CALL(cuLaunchKernelEx, start_kernel(preferring->handle(), nullptr, 2, 48), &config, preferring->handle());
}

// A CUkernel is launched in a stream of another context than the current one.
static void other_context() {
    const CUstream stream = new_stream();
    cuCtxSetCurrent((CUcontext)2);
    launch(kernel("here")->handle());
    launch(kernel("there")->kernel_handle(), 2000, stream);
}

static GraphNode* add_node(Graph& graph, CUgraphNodeType type, std::vector<GraphNode*> dependencies) {
    return graph.nodes.emplace_back(new GraphNode{type, dependencies});
}

static GraphNode* add_kernel(Graph& graph, Function* function, std::vector<GraphNode*> dependencies = {}) {
    GraphNode* node = add_node(graph, CU_GRAPH_NODE_TYPE_KERNEL, dependencies);
    node->kernel = {function->handle(), 2, 1, 1, 48, 1, 1, 16};
    CALL(cuGraphAddKernelNode_v2, CUDA_SUCCESS, &node->kernel);
    return node;
}

static CUgraphExec instantiate(Graph& graph) {
    CUgraphExec executable = (CUgraphExec)&graph;
    CALL(cuGraphInstantiateWithFlags, CUDA_SUCCESS, &executable, (CUgraph)&graph, 0);
    return executable;
}

static void launch_graph(CUgraphExec executable, CUstream stream) {
    CALL(cuGraphLaunch, start_graph(*(Graph*)executable, stream), executable, stream);
}

static void graph() {
    const CUstream stream = new_stream();
    Function *left = kernel("left"), *right = kernel("right");
    Graph graph;
    CALL(cuStreamBeginCapture_v2, set_capturing(stream, &graph), stream);
    for (Function* node : {left, right, left}) launch(node->kernel_handle(), 200, stream);
    CALL(cuMemsetD8Async, CUDA_SUCCESS, DEVICE_MEMORY, 0, 64, stream);
    launch(kernel("beside")->handle());
    CALL(cuStreamEndCapture, set_capturing(stream, nullptr), stream);
    const CUgraphExec executable = instantiate(graph);
    for (int round = 0; round < 2; round++) {
        launch_graph(executable, stream);
        launch(left->handle(), 200);
    }
}

// A memset, then a kernel beside a child graph, then a copy. The second launch has another kernel and no memset.
static void diamond() {
    Graph graph, child;
    GraphNode* top = add_node(graph, CU_GRAPH_NODE_TYPE_MEMSET, {});
    top->fill = {DEVICE_MEMORY, 0, 0, 4, 16, 1};
    GraphNode *left = add_kernel(graph, kernel("left"), {top}), *right = add_node(graph, CU_GRAPH_NODE_TYPE_GRAPH, {top});
    left->cluster_blocks = 2, right->inner = &child;
    add_kernel(child, kernel("right"));
    CUDA_MEMCPY3D& copy = add_node(graph, CU_GRAPH_NODE_TYPE_MEMCPY, {left, right})->copy;
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = DEVICE_MEMORY;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = (void*)PINNED_MEMORY;
    copy.WidthInBytes = 8, copy.Height = 2, copy.Depth = 2;
    const CUgraphExec executable = instantiate(graph);
    const CUstream stream = new_stream();
    launch_graph(executable, stream);

    CUgraphNodeParams swapped{CU_GRAPH_NODE_TYPE_KERNEL};
    swapped.kernel = {left->kernel.func = kernel("swapped")->handle(), left->kernel.gridDimX = 4, 1, 1, 48, 1, 1, 16};
    CALL(cuGraphExecNodeSetParams, CUDA_SUCCESS, executable, (CUgraphNode)left, &swapped);
    CALL(cuGraphNodeSetEnabled, CUDA_SUCCESS, executable, (CUgraphNode)top, false);
    launch_graph(executable, stream);
}

// The driver does not list the kernels under a condition. Each gets there by one of the older or newer setters.
static void conditional() {
    Graph graph, body;
    add_node(graph, CU_GRAPH_NODE_TYPE_CONDITIONAL, {})->inner = &body;
    const auto replace = [&](const char* name) {
        return add_kernel(body, kernel("replaced"))->kernel.func = kernel(name)->handle();
    };
    const CUDA_KERNEL_NODE_PARAMS_v1 first{replace("first")}, second{replace("second")};
    CUgraphNodeParams third{CU_GRAPH_NODE_TYPE_KERNEL};
    third.kernel.func = replace("third");
    CALL(cuGraphKernelNodeSetParams, CUDA_SUCCESS, &first);
    CALL(cuGraphNodeSetParams, CUDA_SUCCESS, &third);
    const CUgraphExec executable = instantiate(graph);
    CALL(cuGraphExecKernelNodeSetParams, CUDA_SUCCESS, executable, (CUgraphNode)body.nodes[1], &second);
    launch_graph(executable, nullptr);
}

// Makes a kernel do `first` before anything else.
static Function* preceded(Function* kernel, std::function<void(const Execute&)> first) {
    kernel->body = [first, body = kernel->body](const func_config_t& config, const Execute& execute) {
        return first(execute), body(config, execute);
    };
    return kernel;
}

// Flags are files in the working folder, so that processes share them.
static void raise_flag(const std::string& name) { std::ofstream{name}; }

static void await_flag(const std::string& name) {
    while (!std::filesystem::exists(name)) usleep(1000);
}

// Rank 1 launches nothing until rank 0 has had time to start waiting for it.
static void rank(int own, uintptr_t context) {
    cuCtxSetCurrent((CUcontext)context);
    const CUstream stream = new_stream();
    const auto meet = [=](const Execute&) { raise_flag(std::to_string(own)), await_flag(std::to_string(1 - own)); };
    if (own == 1) await_flag("0"), usleep(100000), launch(kernel("compute")->handle(), 200, stream);
    launch(preceded(kernel("all_reduce"), meet)->handle(), 200, stream);
    launch(kernel("compute")->handle(), 200, stream);
    cuStreamSynchronize(stream);
}

static void ranks_in_threads(uintptr_t second_context) {
    std::thread other(rank, 1, second_context);
    rank(0, 1);
    other.join();
}

// A kernel and a graph wait for the host, which first has another kernel run.
static void waiting_for_host() {
    const auto wait = [](const Execute&) { await_flag("go"); };
    Graph graph;
    add_kernel(graph, preceded(kernel("listening"), wait));
    launch_graph(instantiate(graph), new_stream());
    launch(preceded(kernel("listening"), wait)->handle(), 2, new_stream());
    launch(kernel("compute")->handle(), 2, new_stream());
    raise_flag("go");
}

// Three kernels call one function. NVBit also names a kernel that none of them calls.
static void shared_callee() {
    Function *callee = new Function("callee", {"RET.ABS.NODEC R20 0x0"}), *stranger = kernel("stranger");
    callee->is_kernel = false;
    const auto caller = [&](const char* name) {
        const auto call = [=](const Execute& execute) { usleep(50000), execute({callee, 0, 0, 0, ~0u, ~0u}); };
        Function* function = preceded(kernel(name), call);
        function->related = {callee->handle(), stranger->handle()};
        return function;
    };
    Function *wanted = caller("wanted"), *skipped = caller("skipped");
    for (Function* function : {wanted, skipped, wanted, stranger}) launch(function->handle(), 2, new_stream());
    Graph graph;
    add_kernel(graph, caller("wanted_in_graph"));
    launch(skipped->handle(), 2, new_stream());
    launch_graph(instantiate(graph), nullptr);
    printf("%s", stranger->instructions[0]->calls.empty() ? "" : "the stranger has probes\n");
}

static void commands() {
    const CUstream stream = new_stream();
    const CUevent event = (CUevent)&stream;
    CUdeviceptr buffer = DEVICE_MEMORY;
    char host[64];
    CALL(cuMemAlloc_v2, CUDA_SUCCESS, &buffer, 4096);
    CALL(cuMemAlloc_v2, CUDA_ERROR_OUT_OF_MEMORY, &buffer, 1ul << 50);
    CALL(cuMemcpyHtoD_v2, CUDA_SUCCESS, buffer, host, 64);
    CALL(cuMemsetD32Async, CUDA_SUCCESS, buffer, 0, 8, stream);
    CALL(cuEventRecord, CUDA_SUCCESS, event, stream);
    CALL_AS(cuStreamWaitEvent_ptsz, cuStreamWaitEvent, CUDA_SUCCESS, nullptr, event);
    CALL(cuMemcpyAsync, CUDA_SUCCESS, (CUdeviceptr)host, buffer, 16, stream);
    CALL(cuMemcpyAtoH_v2, CUDA_SUCCESS);
    CALL(cuMemsetD2D16Async, CUDA_SUCCESS, buffer, 512, 0, 10, 3, stream);
    for (CUresult status : {CUDA_ERROR_NOT_READY, CUDA_SUCCESS}) {
        CALL(cuStreamQuery, status, stream);
        CALL(cuEventQuery, status, event);
    }
    CALL(cuCtxWaitEvent, CUDA_SUCCESS);
    CALL(cuStreamWaitValue32_v2, CUDA_SUCCESS);
    CALL(cuGreenCtxCreate, CUDA_SUCCESS);
    CALL(cuEventSynchronize, CUDA_SUCCESS, event);
    void* pinned = (void*)PINNED_MEMORY;
    CALL(cuMemHostAlloc, CUDA_SUCCESS, &pinned, 256);
    CALL(cuMemcpyDtoHAsync_v2, CUDA_SUCCESS, pinned, buffer, 256, stream);
    CALL(cuCtxSetLimit, CUDA_SUCCESS, CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 1024);
    CALL(cuCtxResetPersistingL2Cache, CUDA_SUCCESS);
    CALL(cuMemFree_v2, CUDA_SUCCESS, buffer);
}

static void threads() {
    std::vector<std::thread> workers;
    for (uintptr_t context : {1, 1, 2, 2}) {
        workers.emplace_back([context] {
            cuCtxSetCurrent((CUcontext)context);
            const CUstream stream = new_stream();
            const CUfunction own = kernel("worker")->handle();
            for (int round = 0; round < 5; round++) launch(own, 50, stream), cuStreamSynchronize(stream);
        });
    }
    for (auto& worker : workers) worker.join();
}

static void region() {
    const CUfunction shared = kernel("_Z4stepv")->handle();
    launch(shared);
    CALL(cuProfilerStart, CUDA_SUCCESS);
    launch(shared);
    launch(kernel("other")->handle());
    CALL(cuProfilerStop, CUDA_SUCCESS);
    launch(shared, 2000);
}

// A kernel that does `ending` after it has filled the ring a few times.
static void launch_doomed(std::function<CUresult()> ending) {
    Function* doomed = kernel("doomed");
    doomed->body = [ending, body = doomed->body](const func_config_t& config, const Execute& execute) {
        body(config, execute);
        return ending();
    };
    launch(kernel("first")->handle());
    launch(doomed->handle(), 200);
}

static void failures() {
    launch(kernel("too_wide")->handle(), 1, nullptr, 2048);
    launch_doomed([] { return CUDA_ERROR_ILLEGAL_ADDRESS; });
}

// Ends the `trace` that started this process, early in a kernel that goes on to fill the ring.
static void orphan() {
    Function* outliving = kernel("outliving");
    outliving->body = [body = outliving->body](const func_config_t& config, const Execute& execute) {
        kill(getppid(), SIGKILL);
        return body(config, execute);
    };
    launch(kernel("first")->handle());
    launch(outliving->handle(), 20000);
    launch(kernel("later")->handle(), 20000);
}

// Executes what the test has written to standard input; see script.rs.
static void script() {
    const auto number = [] {
        uint64_t value = 0;
        return fread(&value, sizeof value, 1, stdin) == 1 ? value : 0;
    };
    const auto text = [&] {
        std::string value(number(), ' ');
        return fread(value.data(), 1, value.size(), stdin) ? value : "";
    };
    while (const uint64_t blocks = number()) {
        const uint64_t threads = number(), cluster_blocks = number(), architecture = number();
        std::vector<Function*> functions(number());
        for (Function*& function : functions) {
            const std::string name = text(), cubin = text();
            std::vector<std::string> sass(number());
            for (std::string& line : sass) line = text();
            function = new Function(name, sass);
            function->cubin = cubin, function->architecture = architecture, function->is_kernel = function == functions[0];
            if (function != functions[0]) functions[0]->related.push_back(function->handle());
        }
        functions[0]->body = [&](const func_config_t&, const Execute& execute) {
            for (Step step{}; const uint64_t length = number();) {
                step.function = functions.at(number());
                for (uint32_t* field : {&step.index, &step.block, &step.warp, &step.active, &step.executing}) {
                    *field = number();
                }
                for (uint64_t operand = 0, operands = number(); operand < operands; operand++) {
                    const uint64_t is_strided = number(), stride = number();
                    uint64_t address = number();
                    for (uint32_t lanes = step.executing; lanes; lanes &= lanes - 1) {
                        if (lanes != step.executing) address += is_strided ? stride : number();
                        step.addresses[operand][__builtin_ctz(lanes)] = address;
                    }
                }
                step.registers.clear();
                for (uint64_t registers = number(); registers > 0; registers--) {
                    for (uint32_t& value : step.registers[text()]) value = number();
                }
                for (uint64_t done = 0; done < length; done++, step.index++) execute(step);
            }
            return CUDA_SUCCESS;
        };
        CUlaunchAttribute cluster{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
        cluster.value.clusterDim = {(unsigned)cluster_blocks, 1, 1};
        const CUlaunchConfig config{(unsigned)blocks, 1, 1, (unsigned)threads, 1, 1, 0, nullptr, &cluster, 1};
        const CUfunction handle = functions[0]->handle();
        CALL(cuLaunchKernelEx, start_kernel(handle, nullptr, blocks, threads), &config, handle);
    }
}

int main(int, char** arguments) {
    const std::map<std::string, std::function<void()>> programs{
        {"every-launch", every_launch}, {"graph", graph}, {"commands", commands}, {"threads", threads},
        {"region", region}, {"failures", failures}, {"orphan", orphan}, {"script", script},
        {"attributes", attributes}, {"other-context", other_context}, {"diamond", diamond},
        {"conditional", conditional}, {"waiting-for-host", waiting_for_host}, {"shared-callee", shared_callee},
        {"rank-0", [] { rank(0, 1); }}, {"rank-1", [] { rank(1, 1); }},
        {"ranks-in-one-context", [] { ranks_in_threads(1); }}, {"ranks-in-two-contexts", [] { ranks_in_threads(2); }},
        {"crash", [] { launch_doomed([] { return raise(SIGKILL), CUDA_SUCCESS; }); }},
        {"stuck", [] { launch_doomed([] { return printf("%d\n", getpid()), fflush(stdout), sleep(600), CUDA_SUCCESS; }); }},
        {"long", [] { launch(kernel("long")->handle(), 200000); }},
    };
    // A program that hangs fails its test.
    alarm(120);
    cuInit(0);
    programs.at(arguments[1])();
    cuCtxSynchronize();
    puts("finished");
}
