// A small CUDA program. `trace` records it once for each driver, to find out whether NVBit works there. trial.rs knows
// what it does.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda.h"

// Thread t of the grid writes word t.
static const char KERNEL[] = R"(.version 6.0
.target sm_70
.address_size 64
.visible .entry check(.param .u64 words) {
    .reg .u32 block, thread;
    .reg .u64 word;
    mov.u32 block, %ctaid.x;
    mov.u32 thread, %tid.x;
    mad.lo.u32 thread, block, 48, thread;
    ld.param.u64 word, [words];
    mad.wide.u32 word, thread, 4, word;
    st.global.u32 [word], thread;
    ret;
})";

static void expect(CUresult status, const char* step) {
    if (status == CUDA_SUCCESS) return;
    fprintf(stderr, "%s failed with CUDA error %d\n", step, (int)status);
    exit(1);
}

// The driver is loaded as the CUDA runtime loads it. `trace` has seen that it is there.
#define CALL(function, ...) \
    expect(((decltype(function)*)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))(__VA_ARGS__), #function)

int main(int, char** arguments) {
    // Under a driver that it does not support, NVBit tends to hang. The argument is the patience, in seconds.
    alarm(atoi(arguments[1]));
    CUdevice device;
    CUcontext context;
    CUdeviceptr words;
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc_v2, &words, 2 * 48 * 4);

    // The runtime of CUDA 12 launches a CUfunction, and that of CUDA 13 a CUkernel.
    CUmodule module;
    CUfunction function;
    CUlibrary library;
    CUkernel kernel;
    CALL(cuModuleLoadData, &module, KERNEL);
    CALL(cuModuleGetFunction, &function, module, "check");
    CALL(cuLibraryLoadData, &library, KERNEL, nullptr, nullptr, 0, nullptr, nullptr, 0);
    CALL(cuLibraryGetKernel, &kernel, library, "check");
    void* parameters[] = {&words};
    CALL(cuLaunchKernel, function, 2, 1, 1, 48, 1, 1, 0, nullptr, parameters, nullptr);
    CALL(cuLaunchKernel, (CUfunction)kernel, 2, 1, 1, 48, 1, 1, 0, nullptr, parameters, nullptr);
    CALL(cuCtxSynchronize);
}
