// What sm_120a adds, and what it keeps of Hopper's TMA and clusters. With an argument, it multicasts, which cannot run.
#include <cstring>
#include <utility>

#include "../apps/hopper.cuh"
#include "expect.cuh"

#include "hopper/maps.cuh"

#include "blackwell/products.cuh"
#include "hopper/clusters.cuh"
#include "hopper/copies.cuh"

// Word `i` holds `i`. The store turns the words of each lane round, and the second load leaves some out.
__global__ void access_256_bits(const uint32_t* from, uint32_t* to) {
    const uint32_t first = 8 * threadIdx.x;
    uint32_t w[8], second, last;
    asm volatile("ld.global.v8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]), "=r"(w[4]), "=r"(w[5]), "=r"(w[6]), "=r"(w[7])
                 : "l"(from + first));
    for (int i = 0; i < 8; i++) EXPECT(w[i] == first + i);
    asm volatile("st.global.L2::evict_first.v8.b32 [%8], {%7, %6, %5, %4, %3, %2, %1, %0};"
                 ::"r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(w[4]), "r"(w[5]), "r"(w[6]), "r"(w[7]),
                 "l"(to + first) : "memory");
    for (int i = 0; i < 8; i++) EXPECT(to[first + i] == first + 7 - i);
    asm volatile("ld.global.v8.b32 {_, %0, _, _, _, _, _, %1}, [%2];" : "=r"(second), "=r"(last) : "l"(from + first));
    asm volatile("st.global.v8.b32 [%2], {%0, _, _, _, _, %1, _, _};" ::"r"(second), "r"(last), "l"(to + first) : "memory");
    EXPECT(to[first] == first + 1 && to[first + 1] == first + 6 && to[first + 5] == first + 7 && to[first + 7] == first);
}

__global__ void clear_in_bulk(uint64_t bytes) {
    __shared__ __align__(8) uint32_t words[32];
    words[threadIdx.x] = 7;
    __syncwarp();
    if (elect_one()) asm volatile("st.bulk.shared::cta [%0], %1, 0;" ::"r"(shared_address(words + 2)), "l"(bytes) : "memory");
    __syncwarp();
    EXPECT(words[threadIdx.x] == (threadIdx.x - 2 < bytes / 4 ? 0 : 7));
}

// Each block does its own share, and then those of the blocks that it can cancel.
__global__ void take_over_blocks(int* shares) {
    __shared__ uint4 answer;
    __shared__ Mbarrier answered;
    answer = {~0u, ~0u, ~0u, ~0u};
    answered.init(1);
    for (uint32_t block = blockIdx.x, has_work = 1, parity = 0; has_work; parity ^= 1) {
        shares[block]++;
        fence_async_proxy();
        answered.arrive_and_expect(sizeof answer);
        asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                     ::"r"(shared_address(&answer)), "r"(shared_address(&answered)) : "memory");
        answered.wait(parity);
        asm volatile("{ .reg .b128 answer; .reg .pred p; ld.shared.b128 answer, [%2];"
                     "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer; selp.u32 %0, 1, 0, p;"
                     "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %1, answer; }"
                     : "=r"(has_work), "+r"(block) : "r"(shared_address(&answer)) : "memory");
    }
}

constexpr int TERMS = 72;
struct Terms {
    uint32_t of[TERMS];
};

__host__ __device__ inline uint32_t polynomial(const Terms& terms, uint32_t x, int rounds) {
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < TERMS; i++) x = x * x + (terms.of[i] ^ rounds);
    return x;
}

// The compiler keeps the terms in uniform registers, among them UR63, whose number older GPUs give to URZ.
__global__ void fill_uniform_registers(const __grid_constant__ Terms terms, int rounds, uint32_t* results) {
    results[threadIdx.x] = polynomial(terms, threadIdx.x, rounds);
}

__global__ void __cluster_dims__(2) multicast(const uint32_t* from) {
    __shared__ __align__(16) uint32_t words[4];
    __shared__ Mbarrier loaded;
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 16, [%2], 3;"
                 ::"r"(shared_address(words)), "l"(from), "r"(shared_address(&loaded)) : "memory");
}

int main(int argc, char**) {
    std::vector<uint32_t> numbers(256);
    for (size_t i = 0; i < numbers.size(); i++) numbers[i] = i;
    DeviceArray<uint32_t> from(numbers), to(numbers.size());
    if (argc > 1) multicast<<<2, 1>>>(from);
    access_256_bits<<<1, 32>>>(from, to);
    clear_in_bulk<<<1, 32>>>(40);

    DeviceArray<int> shares(5);
    take_over_blocks<<<5, 1>>>(shares);
    REQUIRE(shares.read() == std::vector<int>(5, 1));

    Terms terms;
    std::memcpy(&terms, Lcg(1).words(TERMS).data(), sizeof terms);
    fill_uniform_registers<<<1, 32>>>(terms, 3, to);
    REQUIRE(to.read()[31] == polynomial(terms, 31, 3));

    check_products();
    check_copies();
    check_clusters();
    return verdict("blackwell");
}
