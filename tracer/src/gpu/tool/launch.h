// How a kernel is launched, gathered from the call, its stream, its function and the open NVTX ranges.
#pragma once
#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "call.h"
#include "link.h"

extern "C" {
#include "nvtx.h"
}

namespace warpline {

// A launch may name its kernel by a CUkernel, which cuFuncGetAttribute refuses. Gives -1 if neither query answers.
inline int attribute(CUfunction function, CUfunction_attribute which) {
    int value = 0;
    CUdevice device = 0;
    if (cuFuncGetAttribute(&value, which, function) == CUDA_SUCCESS) return value;
    const bool is_kernel_handle = cuCtxGetDevice(&device) == CUDA_SUCCESS &&
                                  cuKernelGetAttribute(&value, which, (CUkernel)function, device) == CUDA_SUCCESS;
    return is_kernel_handle ? value : -1;
}

inline std::string mangled_name(CUcontext context, CUfunction function) {
    return nvbit_get_func_name(context, function, true);
}

// The ranges are kept by the library that NVTX opens, which is the CPU back end's too.
inline std::string open_ranges() {
    static const auto list = [] {
        const char* path = getenv("NVTX_INJECTION64_PATH");
        void* library = path ? dlopen(path, RTLD_NOW) : nullptr;
        return (decltype(warpline_list_ranges)*)(library ? dlsym(library, "warpline_list_ranges") : nullptr);
    }();
    static char ranges[MAX_RANGE_LIST_BYTES];
    return std::string(ranges, list ? list(ranges) : 0);
}

struct Shape {
    uint32_t x, y, z;

    bool operator==(const Shape& other) const { return x == other.x && y == other.y && z == other.z; }
};

struct Launch {
    // `p` is the parameters of a launch, of a kernel node, or a launch configuration.
    template <class Parameters>
    static Launch of(CUfunction kernel, const Parameters& p) {
        return {kernel, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes};
    }

    void set(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
        const auto& size = value.clusterDim;
        switch (id) {
            case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: cluster = {size.x, size.y, size.z}; break;
            case CU_LAUNCH_ATTRIBUTE_PRIORITY: priority = value.priority; break;
            case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW: window = value.accessPolicyWindow; break;
            case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: carveout = value.sharedMemCarveout; break;
            case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
                is_programmatic = value.programmaticStreamSerializationAllowed;
                break;
            default: break;
        }
    }

    // The stream must not be capturing, since asking about it could break that.
    void enter(CUstream handle) {
        CUstreamAttrValue value{};
        stream = handle;
        if (cuStreamGetPriority(stream, &priority) != CUDA_SUCCESS) priority = 0;
        if (cuStreamGetAttribute(stream, CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW, &value) == CUDA_SUCCESS) {
            window = value.accessPolicyWindow;
        }
    }

    // Adds what the kernel's attributes say, where the launch itself does not.
    void ask_kernel() {
        const auto size = [=](CUfunction_attribute which) { return (uint32_t)std::max(attribute(kernel, which), 0); };
        registers = attribute(kernel, CU_FUNC_ATTRIBUTE_NUM_REGS);
        static_shared_bytes = attribute(kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
        if (carveout < 0) carveout = attribute(kernel, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
        // A kernel declared with __cluster_dims__ is launched in clusters without the call saying so.
        if (cluster.x * cluster.y * cluster.z > 1) return;
        cluster = {size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH), size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                   size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
    }

    // The body of its message. It makes no call to the driver.
    Fields describe(CUcontext context) const {
        Fields fields;
        fields.add(mangled_name(context, kernel), is_unlisted_node, context, stream_key(stream));
        for (const Shape& shape : {grid, block, cluster}) fields.add(shape.x, shape.y, shape.z);
        fields.add(registers, static_shared_bytes, dynamic_shared_bytes, carveout);
        fields.add(nvbit_get_shmem_base_addr(context), nvbit_get_local_mem_base_addr(context));
        fields.add(priority, window.base_ptr, window.num_bytes, window.hitRatio * 1e6 + 0.5);
        return fields.add(window.hitProp, window.missProp, is_programmatic, open_ranges());
    }

    CUfunction kernel;
    Shape grid, block;
    uint32_t dynamic_shared_bytes;
    CUstream stream = CU_STREAM_LEGACY;
    Shape cluster{};
    CUaccessPolicyWindow window{};
    int priority = 0, carveout = -1, registers = -1, static_shared_bytes = -1;
    bool is_programmatic = false;
    // Whether it is a kernel of a graph that the driver does not list, such as one in a conditional node.
    bool is_unlisted_node = false;
};

// The cache configurations that the program has set in one context. The driver has no query for a function's.
class CacheConfigs {
  public:
    void set(CUfunction kernel, CUfunc_cache config) { of_functions[function_of(kernel)] = config; }

    // The carve-out in percent that a kernel's configuration stands for, or -1.
    int carveout(CUfunction kernel) const {
        const auto own = of_functions.empty() ? of_functions.end() : of_functions.find(function_of(kernel));
        switch (own != of_functions.end() && own->second != CU_FUNC_CACHE_PREFER_NONE ? own->second : of_context) {
            case CU_FUNC_CACHE_PREFER_SHARED: return 100;
            case CU_FUNC_CACHE_PREFER_EQUAL: return 50;
            case CU_FUNC_CACHE_PREFER_L1: return 0;
            default: return -1;
        }
    }

    CUfunc_cache of_context = CU_FUNC_CACHE_PREFER_NONE;

  private:
    static CUfunction function_of(CUfunction handle) {
        int unused = 0;
        CUfunction function = handle;
        if (cuFuncGetAttribute(&unused, CU_FUNC_ATTRIBUTE_NUM_REGS, handle) == CUDA_SUCCESS) return handle;
        return cuKernelGetFunction(&function, (CUkernel)handle) == CUDA_SUCCESS ? function : handle;
    }

    std::map<CUfunction, CUfunc_cache> of_functions;
};

}  // namespace warpline
