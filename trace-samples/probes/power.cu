// A load for measuring power, which goes from pure streaming to pure FFMA. It does the work of RRZE-HPC's
// gpu-roofline: each pair of floats that is read goes through a chain of dependent multiply-adds.
//
//   power LENGTH...      the lengths of the chain: 0, 1, 2, 4, or a multiple of 8 up to LONGEST
#include <map>
#include <utility>

#include "probe.cuh"

// Each length is a kernel of its own, so a smaller value compiles sooner.
#ifndef LONGEST
#define LONGEST 512
#endif

constexpr int kThreads = 256;
// The pairs that a thread reads in one round. Their chains are independent of each other.
constexpr int kPairs = 2;

template <int Length>
__global__ void chains(const float* __restrict__ factors, const float* __restrict__ offsets, int rounds, float* sums) {
    const size_t first = size_t(blockIdx.x) * rounds * kPairs * kThreads + threadIdx.x;
    factors += first, offsets += first;
    float sum = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        float factor[kPairs], offset[kPairs], value[kPairs];
        for (int pair = 0; pair < kPairs; pair++) {
            const int index = (round * kPairs + pair) * kThreads;
            factor[pair] = factors[index], offset[pair] = offsets[index];
            value[pair] = factor[pair] - offset[pair];
        }
        for (int link = 0; link < Length; link++)
            for (int pair = 0; pair < kPairs; pair++) value[pair] = value[pair] * factor[pair] - offset[pair];
        sum += value[0] + value[1];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

using Kernel = decltype(&chains<0>);

template <int... Eighths>
std::map<int, Kernel> by_length(std::integer_sequence<int, Eighths...>) {
    return {{1, chains<1>}, {2, chains<2>}, {4, chains<4>}, {8 * Eighths, chains<8 * Eighths>}...};
}

int main(int argc, char** argv) {
    const std::map<int, Kernel> kernels = by_length(std::make_integer_sequence<int, LONGEST / 8 + 1>());
    const int blocks = sm_count() * device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / kThreads;
    DeviceBuffer<float> sums(blocks * sizeof(float));

    std::vector<const char*> wanted(argv + 1, argv + argc);
    if (wanted.empty()) wanted = {"0", "48", "256"};
    for (const char* argument : wanted) {
        const int length = std::atoi(argument);
        if (!kernels.count(length)) {
            std::fprintf(stderr, "there is no chain of length %s; the top of power.cu lists them\n", argument);
            return EXIT_FAILURE;
        }
        // Long chains reach a steady state in fewer rounds.
        probe("chains", param("length", length), 1 + 256 / (length + 32), [&](int rounds) {
            // The memory is new and stays allocated, so that no launch finds its data in L2.
            const size_t floats = size_t(blocks) * rounds * kPairs * kThreads;
            float* data = nullptr;
            CHECK(cudaMalloc(&data, 2 * floats * sizeof(float)));
            kernels.at(length)<<<blocks, kThreads>>>(data, data + floats, rounds, sums.get());
        });
    }
}
