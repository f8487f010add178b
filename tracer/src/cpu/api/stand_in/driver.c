// libcuda.so.1. Most calls in driver_calls.txt are simply forwarded. Here are those that need something of this
// process: its symbols, its stack, or the result of one of its functions.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stddef.h>

#include "channel.h"

enum { INVALID_VALUE = 1, NOT_FOUND = 500 };

int forward(const char *name, const uint64_t arguments[MAX_ARGUMENTS]) { return warpline_call(0, name, arguments); }

// `trace` chooses the symbol, and leaves it empty if there is none.
EXPORT int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *outcome) {
    char symbol[64] = "";
    const uint64_t room = function ? (uint64_t)symbol : 0;
    const int error = forward(__func__, ARGUMENTS((uint64_t)name, room, version, flags, (uint64_t)outcome));
    if (error) return error;
    // Another library of the program may have the same names.
    Dl_info self;
    void *library = dladdr((void *)forward, &self) ? dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
    *function = library && *symbol ? dlsym(library, symbol) : NULL;
    return 0;
}

EXPORT int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    const int error = cuGetProcAddress_v2(name, function, version, flags, NULL);
    return error || *function ? error : NOT_FOUND;
}

// NVIDIA's closed libraries ask for this as they start. `trace` also gets the files and the names of the functions that
// led here, innermost first, so that it can say which call of the program is the cause.
EXPORT int cuGetExportTable(const void **table, const void *id) {
    enum { MAX_CALLERS = 64 };
    void *addresses[MAX_CALLERS];
    struct { const char *file, *function; } callers[MAX_CALLERS];
    int count = 0;
    for (int i = 1, depth = backtrace(addresses, MAX_CALLERS); i < depth; i++) {
        Dl_info found;
        // A return address may lie just after the end of its function.
        if (!dladdr((char *)addresses[i] - 1, &found)) continue;
        callers[count].file = found.dli_fname, callers[count++].function = found.dli_sname ? found.dli_sname : "";
    }
    return forward(__func__, ARGUMENTS((uint64_t)table, (uint64_t)id, (uint64_t)callers, count));
}

// `trace` answers these, whose forwarders are in another file of this library.
int cuFuncGetAttribute(int *value, int attribute, void *function);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, void *function, int threads, size_t shared_bytes,
                                                         unsigned flags);

enum { MAX_THREADS_PER_BLOCK = 0, MULTIPROCESSOR_COUNT = 16, WARP_THREADS = 32 };

// Finds the largest block with which an SM holds the most threads. `bytes_for` says how much shared memory a block of
// some size needs, unless it is null.
EXPORT int cuOccupancyMaxPotentialBlockSizeWithFlags(int *grid, int *block, void *function, size_t (*bytes_for)(int),
                                                     size_t bytes, int limit, unsigned flags) {
    if (!grid || !block || limit < 0) return INVALID_VALUE;
    int most, sms, best_blocks = 0, best_threads = 0, error;
    if ((error = cuFuncGetAttribute(&most, MAX_THREADS_PER_BLOCK, function))) return error;
    if ((error = cuDeviceGetAttribute(&sms, MULTIPROCESSOR_COUNT, 0))) return error;
    // After the limit itself, only whole warps are worth a try.
    for (int threads = limit && limit < most ? limit : most; threads; threads = (threads - 1) & -WARP_THREADS) {
        int blocks;
        const size_t needed = bytes_for ? bytes_for(threads) : bytes;
        error = cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, function, threads, needed, flags);
        if (error) return error;
        if (blocks * threads > best_blocks * best_threads) best_blocks = blocks, best_threads = threads;
    }
    *grid = best_blocks * sms, *block = best_threads;
    return 0;
}

EXPORT int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, void *function, size_t (*bytes_for)(int),
                                            size_t bytes, int limit) {
    return cuOccupancyMaxPotentialBlockSizeWithFlags(grid, block, function, bytes_for, bytes, limit, 0);
}
