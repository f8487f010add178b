// A mock GPU, for the programs that drive it. A kernel is a C++ function that says what its warps execute.
#pragma once
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <optional>

#include "../../../../tracer/src/gpu/tool/ring.h"
#include "nvbit.h"

struct Function;

// One instruction as one warp executes it.
struct Step {
    const Function* function;
    uint32_t index, block, warp, active, executing;
    uint64_t addresses[2][32];  // by operand and lane
    // By name, such as "UR4", and lane. Any other register holds 0.
    std::map<std::string, std::array<uint32_t, 32>> registers;
};

using Execute = std::function<void(const Step&)>;

struct Function {
    Function(std::string name, const std::vector<std::string>& sass);
    CUfunction handle() { return (CUfunction)this; }
    // A CUkernel: it launches like a CUfunction, but cuFuncGetAttribute refuses it.
    CUfunction kernel_handle() { return (CUfunction)((uintptr_t)this | 1); }

    std::string name, cubin;
    std::vector<Instr*> instructions;
    // Its callees. As in NVBit, other kernels of its module may be among them.
    std::vector<CUfunction> related;
    std::function<CUresult(const func_config_t&, const Execute&)> body;
    bool is_kernel = true;
    int architecture = 90;

    bool enabled = false;
    // The launches that may be running its code.
    std::atomic<int> runs{0};
    // It holds for one launch.
    std::optional<uint64_t> at_launch;
    func_config_t config{};
};

struct Graph;

// Only the parameters for its type count.
struct GraphNode {
    CUgraphNodeType type;
    std::vector<GraphNode*> dependencies;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    unsigned cluster_blocks;
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_MEMCPY3D copy;
    // That of a child graph node, or the body of a conditional one.
    Graph* inner;
};

// It serves as an executable graph too.
struct Graph {
    std::vector<GraphNode*> nodes;
};

constexpr int REGISTERS = 24, STATIC_SHARED_BYTES = 1024;
constexpr CUdeviceptr DEVICE_MEMORY = 0x7000000000, PINNED_MEMORY = 0x6000000000;

// A kernel in which every thread executes each instruction once. Thread t of the grid uses DEVICE_MEMORY + 4 t.
Function* straight_kernel(std::string name, const std::vector<std::string>& sass);

// Makes a call to the driver, with NVBit's callbacks around it.
CUresult call_driver(nvbit_api_cuda_t, const char* name, void* parameters, const std::function<CUresult()>& effect);

#define CALL_AS(name, api, effect, ...) \
    [&] { \
        api##_params parameters{__VA_ARGS__}; \
        return call_driver(API_CUDA_##name, #name, &parameters, [&] { return effect; }); \
    }()
#define CALL(api, effect, ...) CALL_AS(api, api, effect, __VA_ARGS__)

// Where the tool's memory comes from, and a chance to hold up its copies.
extern void* (*allocate)(size_t bytes);
extern void (*before_copy_to_host)();

// The effects of calls.
CUresult start_kernel(CUfunction, CUstream, unsigned blocks, unsigned threads, unsigned shared_bytes = 0);
CUresult set_capturing(CUstream, Graph*);
// Its kernels all run at once.
CUresult start_graph(const Graph&, CUstream);
