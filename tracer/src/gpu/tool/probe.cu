// The device functions that NVBit calls at each site. The warp compresses its addresses before they leave the GPU.
#include "ring.h"

// Counts written words towards their chunk, and rings the doorbell for the one that completes it.
static __device__ __forceinline__ void commit(Ring* ring, uint64_t position, uint32_t words) {
    uint32_t chunk = position / CHUNK_WORDS % CHUNKS;
    if ((atomicAdd(&ring->committed[chunk], words) + words) % CHUNK_WORDS == 0) {
        __threadfence_system();
        ring->doorbells->full[chunk] = 1;
    }
}

static __device__ __forceinline__ void record(int guard, uint32_t site, bool has_address, uint64_t address,
                                              uint64_t ring_address, uint64_t tag) {
    if (tag == UNTAGGED) return;
    Ring* ring = (Ring*)ring_address;
    uint32_t lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    const uint32_t active = __activemask();
    const uint32_t executing = __ballot_sync(active, guard);
    const uint32_t leader = __ffs(active) - 1;
    const uint32_t below = executing & ((1u << lane) - 1);
    const bool has_delta = guard && below;

    // Each executing lane but the first measures its address from the executing lane before it.
    uint32_t encoding = NO_ADDRESS, words = HEADER_WORDS;
    int64_t delta = 0;
    if (has_address && executing) {
        delta = address - __shfl_sync(active, address, below ? 31 - __clz(below) : lane);
        const uint32_t rest = executing & (executing - 1);
        const int64_t stride = __shfl_sync(active, delta, rest ? __ffs(rest) - 1 : leader);
        const bool narrow = __all_sync(active, !has_delta || delta == (int32_t)delta);
        const bool regular = __all_sync(active, !has_delta || delta == stride);
        encoding = !narrow ? BASE_DELTA64 : regular && rest ? BASE_STRIDE : BASE_DELTA32;
        words += 2 + (encoding == BASE_STRIDE ? 1 : __popc(rest) * (narrow ? 1 : 2));
    }

    // The leader reserves the words, and waits while the ring is full.
    uint64_t position = 0;
    if (lane == leader) {
        position = atomicAdd(&ring->head, words);
        while (position + words > *(volatile unsigned long long*)&ring->limit)
            atomicMax(&ring->limit, ring->doorbells->drained + RING_WORDS);
    }
    position = __shfl_sync(active, position, leader);

    uint32_t* const out = ring->words;
    auto put = [=](uint32_t offset, uint32_t word) { out[(position + offset) % RING_WORDS] = word; };
    if (lane == leader) {
        put(0, site << 2 | encoding);
        put(1, (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
        put(2, tag << 5 | ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) / 32);
        put(3, active);
        put(4, executing);
    }
    if (encoding != NO_ADDRESS && guard) {
        const uint32_t rank = __popc(below);
        if (rank == 0) {
            put(5, address);
            put(6, address >> 32);
        } else if (encoding == BASE_DELTA64) {
            put(5 + 2 * rank, delta);
            put(6 + 2 * rank, delta >> 32);
        } else if (encoding == BASE_DELTA32 || rank == 1) {
            put(6 + rank, delta);
        }
    }
    __threadfence();
    __syncwarp(active);
    if (lane == leader) {
        const uint32_t first = min((uint64_t)words, CHUNK_WORDS - position % CHUNK_WORDS);
        commit(ring, position, first);
        if (first < words) commit(ring, position + first, words - first);
    }
}

extern "C" __device__ __noinline__ void record_site(int guard, uint32_t site, int has_address, uint64_t address,
                                                    uint64_t ring_address, uint64_t tag) {
    record(guard, site, has_address, address, ring_address, tag);
}

// Two registers take the place of an address.
extern "C" __device__ __noinline__ void record_registers(int guard, uint32_t site, uint32_t low, uint32_t high,
                                                         uint64_t ring_address, uint64_t tag) {
    record(guard, site, true, (uint64_t)high << 32 | low, ring_address, tag);
}
