// One call that the program makes to the driver, and the streams that it may name.
#pragma once
#include <string.h>

#include <set>

#include "nvbit.h"

namespace warpline {

// Cases of a switch over `Call::api`, in which `p` stands for the call's parameters. A variant for per-thread default
// streams, whose name ends in `suffix`, has the same parameters.
#define ON(api, ...) \
    case API_CUDA_##api: WITH_PARAMETERS(api##_params, __VA_ARGS__)
#define ON_BOTH(api, suffix, ...) \
    case API_CUDA_##api##suffix: \
    case API_CUDA_##api: WITH_PARAMETERS(api##_params, __VA_ARGS__)
#define WITH_PARAMETERS(type, ...) \
    { \
        const type& p = *static_cast<const type*>(call.parameters); \
        __VA_ARGS__; \
        break; \
    }

struct Call {
    CUcontext context;
    nvbit_api_cuda_t api;
    const char* name;
    const void* parameters;

    bool is_named(const char* prefix) const { return strncmp(name, prefix, strlen(prefix)) == 0; }
    bool mentions(const char* word) const { return strstr(name, word); }

    // Spells out which default stream a null handle means.
    CUstream stream(CUstream handle = nullptr) const {
        const bool per_thread = mentions("_ptsz") || mentions("_ptds");
        return handle ? handle : per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    }
};

// What the recorder knows a stream by: 0 for the legacy stream, and something different for each other one.
inline uint64_t stream_key(CUstream stream) {
    static thread_local char this_thread;
    return stream == CU_STREAM_LEGACY ? 0 : stream == CU_STREAM_PER_THREAD ? (uint64_t)&this_thread : (uint64_t)stream;
}

// The stream captures in progress. Work given to a capturing stream goes into a graph and does not run.
class Captures {
  public:
    // Notes that a capture may have begun or ended in `stream`.
    void update(CUstream stream) {
        if (query(stream)) {
            origins.insert(stream_key(stream));
        } else {
            origins.erase(stream_key(stream));
        }
    }

    bool any() const { return !origins.empty(); }
    bool include(CUstream stream) const { return any() && query(stream); }

  private:
    static bool query(CUstream stream) {
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        return cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
    }

    std::set<uint64_t> origins;
};

}  // namespace warpline
