// libcublas.so and libcublasLt.so, for which NAME puts the library's prefix before a name. The calls in their lists are
// simply forwarded. Here are those that return no status.
#include <stddef.h>

#include "channel.h"

#ifdef IS_LT
#define NAME(name) cublasLt##name
#else
#define NAME(name) cublas##name
#endif

int forward(const char *name, const uint64_t arguments[MAX_ARGUMENTS]) {
    return warpline_call(CUDA_MAJOR, name, arguments);
}

// `trace` knows the versions, and answers these two as if they had a place for the result.
static size_t version(const char *name) {
    int value = 0;
    forward(name, ARGUMENTS((uint64_t)&value));
    return value;
}

EXPORT size_t NAME(GetCudartVersion)(void) { return version("cudaRuntimeGetVersion"); }

#ifdef IS_LT
EXPORT size_t cublasLtGetVersion(void) { return version(__func__); }
#endif

static const struct status { const char *name, *text; } statuses[] = {
    [0] = {"CUBLAS_STATUS_SUCCESS", "success"},
    [1] = {"CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"},
    [3] = {"CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"},
    [7] = {"CUBLAS_STATUS_INVALID_VALUE", "an unsupported value or parameter was passed to the function"},
    [8] = {"CUBLAS_STATUS_ARCH_MISMATCH", "the function requires an architectural feature absent from the device"},
    [11] = {"CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory space failed"},
    [13] = {"CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to launch on the GPU"},
    [14] = {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"},
    [15] = {"CUBLAS_STATUS_NOT_SUPPORTED", "the requested functionality is not supported"},
    [16] = {"CUBLAS_STATUS_LICENSE_ERROR", "the license check failed"},
};

static struct status status_of(unsigned code) {
    const int is_known = code < sizeof statuses / sizeof *statuses && statuses[code].name;
    return is_known ? statuses[code] : (struct status){"<unknown>", "<unknown>"};
}

EXPORT const char *NAME(GetStatusName)(unsigned code) { return status_of(code).name; }
EXPORT const char *NAME(GetStatusString)(unsigned code) { return status_of(code).text; }
