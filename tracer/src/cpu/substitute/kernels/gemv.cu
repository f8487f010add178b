// The product of a matrix and a vector. No element of A is used twice, so A goes straight to registers, and all that
// matters is to keep many loads in flight. A block takes TILE_M rows, and neighbouring lanes read neighbouring chunks.
#include "epilogue.cuh"

// The shape of a chunk of A.
constexpr int ROWS = A_IS_K_MAJOR ? 1 : A_CHUNK, DEPTH = A_IS_K_MAJOR ? A_CHUNK : 1;
constexpr int THREADS_M = TILE_M / ROWS, THREADS_K = THREADS / THREADS_M;
// The lanes of a warp that work on the same rows, and how far apart they are.
constexpr int SHARERS = A_IS_K_MAJOR ? lesser(32, THREADS_K) : 32 / THREADS_M, SPACING = A_IS_K_MAJOR ? 1 : THREADS_M;
constexpr int LOADS = TILE_K / (THREADS_K * DEPTH);

Sum from_other_lane(Sum sum, int distance) {
    Vector<u32, sizeof(Sum) / 4> words;
    memcpy(&words, &sum, sizeof sum);
    for (u32& word : words.values) word = __shfl_xor_sync(~0u, word, distance);
    memcpy(&sum, &words, sizeof sum);
    return sum;
}

// The elements of the vector that go with a chunk of A.
struct Factors {
    static constexpr int RUN = lesser(DEPTH, B_CHUNK);
    Vector<InputB, RUN> runs[DEPTH / RUN];

    void load(const InputB* from, i64 stride, bool exists) {
        if constexpr (B_IS_ONES) return;
        for (int i = 0; i < DEPTH / RUN; i++)
            runs[i] = Vector<InputB, RUN>::load_or_zero(from + i * RUN * stride, exists);
    }
    Sum operator[](int k) const {
        return B_IS_ONES ? Sum(1) : conjugate_if<B_IS_CONJUGATED>(Sum(runs[k / RUN][k % RUN]));
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) KERNEL(const __grid_constant__ Product product) {
    const Work work(product);
    const int row = (A_IS_K_MAJOR ? threadIdx.x / THREADS_K : threadIdx.x % THREADS_M) * ROWS;
    const int thread_k = A_IS_K_MAJOR ? threadIdx.x % THREADS_K : threadIdx.x / THREADS_M;
    const InputA* a = product.a.at(work.batch, work.row + row, work.first_k + thread_k * DEPTH);
    const InputB* b = product.b.at(work.batch, 0, work.first_k + thread_k * DEPTH);
    // Where a chunk has several elements along k, they are neighbours.
    const i64 stride_a = DEPTH > 1 ? 1 : product.a.column_stride, stride_b = B_CHUNK > 1 ? 1 : product.b.column_stride;
    Sum sums[ROWS] = {};
#pragma unroll 1
    for (int left = work.row + row < product.m ? work.depth - thread_k * DEPTH : 0; left > 0; left -= TILE_K) {
        Vector<InputA, A_CHUNK> chunks[LOADS];
        Factors factors[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++, a += THREADS_K * DEPTH * stride_a, b += THREADS_K * DEPTH * stride_b) {
            const bool exists = i * THREADS_K * DEPTH < left;
            chunks[i] = Vector<InputA, A_CHUNK>::load_or_zero(a, exists);
            factors[i].load(b, stride_b, exists);
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++)
#pragma unroll
            for (int at = 0; at < A_CHUNK; at++)
                sums[at % ROWS] += conjugate_if<A_IS_CONJUGATED>(Sum(chunks[i][at])) * factors[i][at % DEPTH];
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        for (int distance = SHARERS / 2; distance > 0; distance /= 2)
            sums[i] += from_other_lane(sums[i], distance * SPACING);
        if (thread_k % SHARERS == 0) *staged_sum(thread_k / SHARERS, row + i, 0) = sums[i];
    }
    __syncthreads();
    store_tile<THREADS_K / SHARERS>(product, work);
}
