// The host's side of the ring: a thread that copies out each chunk as it fills, while the kernel runs.
#pragma once
#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>

#include "ring.h"
#include "scopes.h"

namespace warpline {

// Returns the status of a driver call that fails.
#define TRY(call) \
    if (const CUresult status = (call); status != CUDA_SUCCESS) return status

class Drain {
  public:
    // Takes the next words of the stream, and says whether it wants more.
    using Sink = std::function<bool(const uint32_t* words, size_t count)>;

    Drain(CUcontext context, Sink sink) : context(context), sink(std::move(sink)) {}

    // The memory lives as long as the context does.
    CUresult allocate() {
        TRY(cuMemAlloc_v2(&ring, sizeof(Ring)));
        TRY(cuMemAlloc_v2(&words, RING_WORDS * sizeof(uint32_t)));
        TRY(cuMemHostAlloc((void**)&doorbells, sizeof(Doorbells), CU_MEMHOSTALLOC_DEVICEMAP));
        TRY(cuMemHostAlloc((void**)&staging, CHUNK_WORDS * sizeof(uint32_t), 0));
        TRY(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        return reset();
    }

    // What the probe is given.
    uint64_t ring_address() const { return ring; }

    // Starts the thread, which calls `enter` first and `leave` last. The caller's thread makes no call to the driver.
    void start(void (*enter)(), void (*leave)()) {
        doorbells->drained = drained = 0;
        kernel_running = true;
        thread = std::thread([=] {
            enter();
            thread_status = drain_chunks();
            doorbells->drained = ABANDONED;
            leave();
        });
    }

    // Call this once the kernel has ended. It passes on the last, partly filled chunk, and empties the ring.
    CUresult finish() {
        kernel_running = false;
        thread.join();
        TRY(thread_status);
        uint64_t head = 0;
        TRY(cuMemcpyDtoHAsync_v2(&head, ring + offsetof(Ring, head), sizeof head, stream));
        TRY(cuStreamSynchronize(stream));
        TRY(head - drained < CHUNK_WORDS ? copy_out(head - drained) : CUDA_ERROR_ILLEGAL_STATE);
        return reset();
    }

  private:
    // While nobody drains, the doorbell claims that everything has been: probes overwrite the ring instead of waiting.
    static constexpr uint64_t ABANDONED = 1ull << 62;

    CUresult reset() {
        for (auto& full : doorbells->full) full = 0;
        doorbells->drained = ABANDONED;
        const Ring empty{0, RING_WORDS, {}, doorbells, (uint32_t*)words};
        TRY(cuMemcpyHtoDAsync_v2(ring, &empty, sizeof empty, stream));
        return cuStreamSynchronize(stream);
    }

    CUresult drain_chunks() {
        const BesideCaptures beside_captures;
        TRY(cuCtxSetCurrent(context));
        for (;;) {
            const bool was_running = kernel_running;
            volatile uint32_t& full = doorbells->full[drained / CHUNK_WORDS % CHUNKS];
            if (full) {
                TRY(copy_out(CHUNK_WORDS));
                full = 0;
                // The chunk must look empty before a warp can fill it again.
                std::atomic_thread_fence(std::memory_order_seq_cst);
                doorbells->drained = drained += CHUNK_WORDS;
            } else if (was_running) {
                std::this_thread::yield();
            } else {
                return CUDA_SUCCESS;
            }
        }
    }

    CUresult copy_out(uint64_t count) {
        if (count == 0) return CUDA_SUCCESS;
        const CUdeviceptr from = words + drained % RING_WORDS * sizeof(uint32_t);
        TRY(cuMemcpyDtoHAsync_v2(staging, from, count * sizeof(uint32_t), stream));
        TRY(cuStreamSynchronize(stream));
        return sink(staging, count) ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
    }

    const CUcontext context;
    const Sink sink;
    CUdeviceptr ring = 0, words = 0;
    Doorbells* doorbells = nullptr;
    uint32_t* staging = nullptr;
    CUstream stream = nullptr;
    uint64_t drained = 0;
    std::atomic<bool> kernel_running{false};
    std::thread thread;
    CUresult thread_status = CUDA_SUCCESS;
};

}  // namespace warpline
