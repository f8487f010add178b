// Runs the real probe on the CPU back end, while the real tool drains the ring through the mock driver. See ring.rs.
#include <atomic>
#include <thread>

#include "gpu.h"

#include "../../../../tracer/src/gpu/tool/probe.cu"

constexpr int BLOCKS = 3, WARPS = 4;

// One visit of a warp to the load. It comes from standard input.
struct Visit {
    uint64_t active, executing, addresses[32];
};

__global__ void visit_sites(const Visit* visits, int count, uint32_t load, uint32_t exit, Ring* ring, uint64_t tag) {
    const uint32_t lane = threadIdx.x % 32;
    for (int n = blockIdx.x * WARPS + threadIdx.x / 32; n < count; n += BLOCKS * WARPS) {
        const Visit& visit = visits[n];
        if (visit.active >> lane & 1) {
            // Both functions make the same record of the same 64 bits.
            const uint64_t guard = visit.executing >> lane & 1, address = visit.addresses[lane];
            n % 2 ? record_site(guard, load, true, address, (uint64_t)ring, tag)
                  : record_registers(guard, load, address, address >> 32, (uint64_t)ring, tag);
        }
        __syncwarp();
    }
    record_site(true, exit, false, 0, (uint64_t)ring, tag);
}

static Ring* volatile ring;
static std::atomic<bool> kernel_ended;
static int times_full;
static unsigned long long words, tag;

// Lets no chunk go until a warp has reserved words beyond the end of the ring, and so is waiting.
static void wait_until_full() {
    const auto is_full = [](volatile Ring* ring) { return ring && ring->head > ring->doorbells->drained + RING_WORDS; };
    while (!kernel_ended && !is_full(ring)) std::this_thread::yield();
    times_full += !kernel_ended;
}

int main() {
    allocate = [](size_t bytes) {
        void* memory = nullptr;
        cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
        return memory;
    };
    before_copy_to_host = wait_until_full;
    constexpr int MOST = 10000;
    auto* visits = (Visit*)allocate(MOST * sizeof(Visit));
    const int count = fread(visits, sizeof(Visit), MOST, stdin);

    Function kernel("visit_sites", {"@P0 LDG.E R0, [R2.64]", "BRA P1, 0x0", "EXIT"});
    kernel.body = [&](const func_config_t&, const Execute&) {
        const auto &load = kernel.instructions[0]->calls.at(0).arguments, &exit = kernel.instructions[2]->calls.at(0).arguments;
        visit_sites<<<BLOCKS, 32 * WARPS>>>(visits, count, load[1].value, exit[1].value, ring, tag);
        const bool failed = cudaDeviceSynchronize() != cudaSuccess;
        words = ring->head;
        kernel_ended = true;
        return failed ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
    };
    cuInit(0);
    const auto start = [&] {
        ring = (Ring*)kernel.instructions[0]->calls.at(0).arguments[4].value;
        tag = *kernel.at_launch;
        return start_kernel(kernel.handle(), nullptr, BLOCKS, 32 * WARPS);
    };
    CALL(cuLaunchKernel, start(), kernel.handle(), BLOCKS, 1, 1, 32 * WARPS, 1, 1);
    printf("%llu %llu %d\n", words, words / RING_WORDS, times_full);
}
