// Causal attention, softmax(Q K^T / 8) V, in half precision. One warp loads tiles of K and V by TMA. Two warp groups
// each take 64 queries, keep a running softmax, and multiply its weights by V straight from their registers.
#include <cuda_fp16.h>

#include "hopper.cuh"

constexpr int DEPTH = 64, TILE = 128, STAGES = 2, CONSUMERS = TILE / 64, THREADS = CONSUMERS * WARP_GROUP + 32;
// One over the root of DEPTH, for powers of two in place of e.
constexpr float SCALE = 0.125f * 1.44269504f;

struct Shared {
    half q[TILE][DEPTH], k[STAGES][TILE][DEPTH], v[STAGES][TILE][DEPTH];
    Mbarrier has_q, full[STAGES], empty[STAGES];
};

__device__ inline void score(float (&scores)[64], uint64_t q, uint64_t k, bool accumulates) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %66, 0;"
                 "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" PLACES_64 "}, %64, %65, p, 1, 1, 0, 0; }"
                 : SUMS_64(scores, 0)
                 : "l"(q), "l"(k), "r"(uint32_t(accumulates)));
}

// The sum goes over the rows of V, so V is transposed.
__device__ inline void add_values(float (&out)[32], const uint32_t* weights, uint64_t v) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" PLACES_32 "}, {%32, %33, %34, %35}, %36,"
                 " 1, 1, 1, 1;"
                 : SUMS_32(out, 0)
                 : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(v));
}

// Combines the values of the four lanes that share a row.
template <class Combine>
__device__ float across_row(float value, Combine combine) {
    value = combine(value, __shfl_xor_sync(~0u, value, 1));
    return combine(value, __shfl_xor_sync(~0u, value, 2));
}

// Each lane has parts of two rows. Value `i` of a product is in its row `i / 2 % 2`.
struct Softmax {
    float largest[2] = {-INFINITY, -INFINITY}, total[2] = {};

    // Turns scores into weights, and scales down what was summed under a smaller maximum.
    __device__ void update(const float (&scores)[64], uint32_t (&weights)[32], float (&out)[32]) {
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float most = largest[row];
            for (int i = 2 * row; i < 64; i += 4) most = fmaxf(most, fmaxf(scores[i], scores[i + 1]));
            most = across_row(most, [](float a, float b) { return fmaxf(a, b); });
            const float factor = exp2f((largest[row] - most) * SCALE);
            largest[row] = most;
            total[row] *= factor;
            for (int i = 2 * row; i < 32; i += 4) out[i] *= factor, out[i + 1] *= factor;
            for (int i = 2 * row; i < 64; i += 4) {
                const float left = exp2f((scores[i] - most) * SCALE), right = exp2f((scores[i + 1] - most) * SCALE);
                total[row] += left + right;
                asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(weights[i / 2]) : "f"(right), "f"(left));
            }
        }
    }
};

// The heads are stacked, so Q, K and V are plain matrices.
__global__ void __launch_bounds__(THREADS)
    attention(const __grid_constant__ CUtensorMap q, const __grid_constant__ CUtensorMap k,
              const __grid_constant__ CUtensorMap v, half2* result) {
    Shared& shared = aligned_shared<Shared>();
    if (threadIdx.x == 0) {
        shared.has_q.init(1);
        for (int stage = 0; stage < STAGES; stage++) shared.full[stage].init(1), shared.empty[stage].init(CONSUMERS);
        fence_async_proxy();
    }
    __syncthreads();

    // The last queries see the most keys, so they start first.
    const int last = gridDim.x - 1 - blockIdx.x, head = blockIdx.y * gridDim.x * TILE;
    const int warp = warp_index(), lane = threadIdx.x % 32;
    Ring<STAGES> ring;
    if (warp == 4 * CONSUMERS) {
        if (!elect_one()) return;
        shared.has_q.arrive_and_expect(sizeof shared.q);
        load_box(shared.q, q, head + last * TILE, 0, shared.has_q);
        for (int tile = 0; tile <= last; tile++, ring.advance()) {
            shared.empty[ring.stage].wait(ring.parity ^ 1);
            shared.full[ring.stage].arrive_and_expect(2 * sizeof shared.k[0]);
            load_box(shared.k[ring.stage], k, head + tile * TILE, 0, shared.full[ring.stage]);
            load_box(shared.v[ring.stage], v, head + tile * TILE, 0, shared.full[ring.stage]);
        }
        return;
    }

    const auto row = [&](int i) { return warp * 16 + lane / 4 + i / 2 % 2 * 8; };
    const auto column = [&](int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; };
    Softmax softmax;
    float out[32] = {};
    shared.has_q.wait(0);
    for (int tile = 0; tile <= last; tile++, ring.advance()) {
        float scores[64];
        shared.full[ring.stage].wait(ring.parity);
        begin_products();
#pragma unroll
        for (int offset = 0; offset < ROW_BYTES; offset += 32)
            score(scores, describe(shared.q[warp / 4 * 64], offset), describe(shared.k[ring.stage], offset), offset);
        commit_products();
        wait_for_products<0>();
        pin(scores);
        if (tile == last) {
#pragma unroll
            for (int i = 0; i < 64; i++) scores[i] = column(i) > row(i) ? -INFINITY : scores[i];
        }

        uint32_t weights[32];
        softmax.update(scores, weights, out);
        pin(out);
        begin_products();
#pragma unroll
        for (int key = 0; key < TILE; key += 16)
            add_values(out, &weights[key / 4], describe(shared.v[ring.stage][key], 0));
        commit_products();
        wait_for_products<0>();
        pin(out);
        if (threadIdx.x % WARP_GROUP == 0) shared.empty[ring.stage].arrive();
    }
    for (float& total : softmax.total) total = 1 / across_row(total, [](float a, float b) { return a + b; });
#pragma unroll
    for (int i = 0; i < 32; i += 2) {
        const float factor = softmax.total[i / 2 % 2];
        result[(size_t(head + last * TILE + row(i)) * DEPTH + column(i)) / 2] =
            __floats2half2_rn(out[i] * factor, out[i + 1] * factor);
    }
}

int main(int argc, char** argv) {
    const int heads = 2 * start("attention", std::min(argc, 2), argv);
    // A second argument sets the length of the sequences, a multiple of TILE.
    const int length = argc > 2 ? atoi(argv[2]) : 512, rows = heads * length;
    // Q, K and V follow one another.
    auto inputs = Lcg(21).floats(size_t(3) * rows * DEPTH, -2, 2);
    const std::vector<half> halves(inputs.begin(), inputs.end());
    inputs.assign(halves.begin(), halves.end());
    DeviceArray<half> d_inputs(halves), d_result(size_t(rows) * DEPTH);
    const auto map = [&](size_t matrix) {
        return tile_map<half>(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, d_inputs + matrix * rows * DEPTH, rows, DEPTH, TILE);
    };

    const int shared_bytes = sizeof(Shared) + TILE_ALIGNMENT;
    CHECK(cudaFuncSetAttribute(attention, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    attention<<<dim3(length / TILE, heads), THREADS, shared_bytes>>>(map(0), map(1), map(2), (half2*)(half*)d_result);

    const auto result = d_result.read();
    const auto line = [&](size_t matrix, int row) { return &inputs[(matrix * rows + row) * DEPTH]; };
    bool ok = true;
    for (int query = 0; query < rows; query++) {
        float total = 0, want[DEPTH] = {};
        for (int key = query / length * length; key <= query; key++) {
            float dot = 0;
            for (int d = 0; d < DEPTH; d++) dot += line(0, query)[d] * line(1, key)[d];
            const float weight = std::exp(dot / 8);
            total += weight;
            for (int d = 0; d < DEPTH; d++) want[d] += weight * line(2, key)[d];
        }
        for (int d = 0; d < DEPTH; d++) ok &= near(result[size_t(query) * DEPTH + d], want[d] / total, 3e-3);
    }
    return finish(ok, fnv1a(result));
}
