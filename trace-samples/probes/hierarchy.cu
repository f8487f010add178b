// Each level of the memory hierarchy in its steady state, with caches that stay warm between launches.
//
// The arguments name the probes, which run in that order:
//   chase:KB                      n hops of one thread through a ring of lines
//   shared_set:KB                 n passes of every SM over the same data
//   tiles:COUNT                   2n blocks for each SM, which take turns over that many tiles of 128 KB
//   KERNEL:THREADS:BLOCKS_PER_SM  n waves of a streaming kernel, with one double for each thread. KERNEL is one of
//                                 write, read, scale, add, triad, stencil3 and stencil5
// Without arguments it runs a few of each kind. Launches that only prepare the caches are listed as `prepare`.
#include <algorithm>
#include <map>

#include "probe.cuh"

constexpr int kLineBytes = 128;
constexpr int kWideThreads = 1024;

// Memory that is never initialised: its values steer nothing.
char* allocate(size_t bytes) {
    char* data = nullptr;
    CHECK(cudaMalloc(&data, bytes));
    return data;
}

size_t l2_bytes() { return device_attribute(cudaDevAttrL2CacheSize); }

template <typename Launch>
void prepare(Launch launch) {
    probe_once("prepare", "", 1, [&](int) { launch(); });
}

// The line at a position of the ring. The prime scatters neighbouring positions over DRAM's rows.
__host__ __device__ size_t ring_offset(size_t position, size_t lines) {
    return position % lines * 1000003 % lines * kLineBytes;
}

// One block reads `count` lines of the ring in order, so that they are where its own SM would leave them.
__global__ void walk_ring(const char* ring, uint32_t* sink, size_t lines, size_t first, size_t count) {
    uint32_t sum = 0;
    for (size_t i = threadIdx.x; i < count; i += blockDim.x)
        sum ^= *reinterpret_cast<const uint32_t*>(ring + ring_offset(first + i, lines));
    keep(sink, sum);
}

__global__ void chase(const char* node, uint32_t* sink, int hops) {
    repeat<32>(hops, [&](int) { node = *reinterpret_cast<const char* const*>(node); });
    if (node == nullptr) *sink = 1;
}

void probe_chase(uint32_t* sink, int kb) {
    constexpr int kHops = 1024;
    const size_t lines = size_t(kb) * KB / kLineBytes;
    char* ring = allocate(lines * kLineBytes);
    for (size_t i = 0; i < std::min<size_t>(lines, 3 * kHops); ++i) {
        const char* next = ring + ring_offset(i + 1, lines);
        CHECK(cudaMemcpy(ring + ring_offset(i, lines), &next, sizeof(next), cudaMemcpyHostToDevice));
    }
    // A lap ends where the chase begins. Of a long one, only the end can still be in L2.
    const size_t count = std::min(lines, 2 * l2_bytes() / kLineBytes);
    prepare([&] { walk_ring<<<1, kWideThreads>>>(ring, sink, lines, lines - count, count); });
    // Each launch goes on from where the last one stopped.
    probe("chase", param("kb", kb), kHops,
          [&](int n) { chase<<<1, 1>>>(ring + ring_offset(n - kHops, lines), sink, n); });
}

constexpr int kSetThreads = 512;
constexpr int kSetUnroll = 16;

// Advancing by a run-time `zero` keeps the loads inside the loop.
__global__ void read_shared_set(const float* __restrict__ data, uint32_t* sink, int count, int zero, int passes) {
    float sum = 0;
    repeat<1>(passes, [&](int) {
        const float* next = (data += zero) + threadIdx.x;
        repeat<1>(count / (kSetThreads * kSetUnroll), [&](int) {
#pragma unroll
            for (int i = 0; i < kSetUnroll; i += 2) sum += next[i * kSetThreads] * next[(i + 1) * kSetThreads];
            next += kSetUnroll * kSetThreads;
        });
    });
    keep(sink, __float_as_uint(sum));
}

void probe_shared_set(uint32_t* sink, int kb) {
    const int count = kb * KB / sizeof(float);
    const auto* data = reinterpret_cast<const float*>(allocate(size_t(kb) * KB));
    const auto launch = [&](int n) { read_shared_set<<<sm_count(), kSetThreads>>>(data, sink, count, 0, n); };
    prepare([&] { launch(1); });
    probe("shared_set", param("kb", kb), std::max(2, 256 / kb), launch);
}

constexpr int kTileLoads = 16;
constexpr int kTileBytes = kTileLoads * kWideThreads * sizeof(double);

// The tiles are interleaved, so that the blocks which run together read neighbouring memory.
__global__ void __launch_bounds__(kWideThreads)
read_tiles(const double* __restrict__ data, uint32_t* sink, int tiles, int first_block) {
    const double* next = data + (first_block + blockIdx.x) % tiles * kWideThreads + threadIdx.x;
    double sum = 0;
#pragma unroll 4
    for (int i = 0; i < kTileLoads; i += 2) {
        sum += next[0] * next[size_t(tiles) * kWideThreads];
        next += size_t(2 * tiles) * kWideThreads;
    }
    keep(sink, __double2hiint(sum));
}

void probe_tiles(uint32_t* sink, int tiles) {
    const auto* data = reinterpret_cast<const double*>(allocate(size_t(tiles) * kTileBytes));
    int first_block = 0;
    const auto launch = [&](int n) {
        read_tiles<<<2 * n * sm_count(), kWideThreads>>>(data, sink, tiles, first_block);
        first_block += 2 * n * sm_count();
    };
    prepare([&] { launch(1); });
    probe("tiles", param("count", tiles), 1, launch);
}

using Stream = void (*)(double*, const double*, const double*, const double*, int);

#define DEFINE_STREAM(name, statement)                                                                     \
    __global__ void name(double* a, const double* __restrict__ b, const double* __restrict__ c,            \
                         const double* __restrict__ d, int count) {                                        \
        const int i = blockIdx.x * blockDim.x + threadIdx.x;                                               \
        if (i < count) statement;                                                                          \
    }

DEFINE_STREAM(stream_write, a[i] = 0.5)
DEFINE_STREAM(stream_read, if (b[i] == 0.375) a[i] = 1)
DEFINE_STREAM(stream_scale, a[i] = 3 * b[i])
DEFINE_STREAM(stream_add, a[i] = 3 * b[i] + c[i])
DEFINE_STREAM(stream_triad, a[i] = b[i] * c[i] + d[i])
DEFINE_STREAM(stream_stencil3, a[i] = 0.25 * b[i - 1] + 0.5 * b[i] + 0.25 * b[i + 1])
DEFINE_STREAM(stream_stencil5, a[i] = 0.1 * b[i - 2] + 0.2 * b[i - 1] + 0.4 * b[i] + 0.2 * b[i + 1] + 0.1 * b[i + 2])

// Fills L2 as it is in the middle of a long stream: each block writes its part if `period` divides its number, and
// otherwise reads it. A period of 0 only reads.
__global__ void sweep(uint4* data, uint32_t* sink, int period) {
    data += size_t(blockIdx.x) * 8 * blockDim.x + threadIdx.x;
    const bool writes = period > 0 && blockIdx.x % period == 0;
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        if (writes) data[i * blockDim.x] = uint4{};
        else sum ^= fold(data[i * blockDim.x]);
    }
    keep(sink, sum);
}

struct StreamKernel {
    Stream function;
    // It writes one of this many arrays, or none if this is 0.
    int period;
};

// The dynamic shared memory that holds an SM to `blocks_per_sm` blocks, and leaves L1 nearly all of its room.
int spacer_bytes(Stream kernel, int blocks_per_sm) {
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 5));
    for (int bytes = KB;; bytes += 256) {
        int blocks = 0;
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, kWarpSize, bytes));
        if (blocks <= blocks_per_sm) return bytes;
    }
}

void probe_stream(uint32_t* sink, const std::string& name, StreamKernel stream, int threads, int blocks_per_sm) {
    const Stream kernel = stream.function;
    const int shared_bytes = spacer_bytes(kernel, blocks_per_sm), waves = threads > 256 ? 5 : 12;
    const auto launch = [&](int n) {
        const int blocks = n * blocks_per_sm * sm_count(), count = blocks * threads;
        // The stencils read a little beyond both ends.
        const auto array = [&] { return reinterpret_cast<double*>(allocate(count * sizeof(double) + 512) + 256); };
        kernel<<<blocks, threads, shared_bytes>>>(array(), array(), array(), array(), count);
    };
    static int last_period = -1;
    if (last_period != stream.period) {
        auto* data = reinterpret_cast<uint4*>(allocate(l2_bytes()));
        prepare([&] { sweep<<<l2_bytes() / (8 * 256 * sizeof(uint4)), 256>>>(data, sink, stream.period); });
        // The launch after the sweep pays for the writes that it has left queued.
        prepare([&] { launch(waves); });
        last_period = stream.period;
    }
    probe(name, param("threads", threads) + "," + param("blocks", blocks_per_sm), waves, launch);
}

int main(int argc, char** argv) {
    const std::map<std::string, void (*)(uint32_t*, int)> levels = {
        {"chase", probe_chase}, {"shared_set", probe_shared_set}, {"tiles", probe_tiles}};
    const std::map<std::string, StreamKernel> streams = {
        {"read", {stream_read, 0}},         {"write", {stream_write, 1}},       {"scale", {stream_scale, 2}},
        {"stencil3", {stream_stencil3, 2}}, {"stencil5", {stream_stencil5, 2}}, {"add", {stream_add, 3}},
        {"triad", {stream_triad, 4}}};
    DeviceBuffer<uint32_t> sink(4);

    std::vector<const char*> wanted(argv + 1, argv + argc);
    if (wanted.empty()) wanted = {"chase:24", "chase:2048", "shared_set:64", "tiles:22", "scale:64:2", "scale:512:2"};
    for (const char* argument : wanted) {
        char name[16] = {};
        int size = 0, blocks_per_sm = 0;
        const int fields = std::sscanf(argument, "%15[^:]:%d:%d", name, &size, &blocks_per_sm);
        if (fields == 2 && levels.count(name)) {
            levels.at(name)(sink.get(), size);
        } else if (fields == 3 && streams.count(name)) {
            probe_stream(sink.get(), name, streams.at(name), size, blocks_per_sm);
        } else {
            std::fprintf(stderr, "unknown probe %s; the top of hierarchy.cu lists them\n", argument);
            return EXIT_FAILURE;
        }
    }
}
