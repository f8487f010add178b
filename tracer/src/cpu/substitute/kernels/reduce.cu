// The second kernel of a product whose depth was split. A holds k partial results for each matrix of the batch. They
// are added in order, so the result is the same in every run. A product with no depth needs only this kernel.
#include "epilogue.cuh"

// The loads that a thread has in flight.
constexpr int LOADS = 48 / sizeof(Sum);

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) KERNEL(const __grid_constant__ Product product) {
    const Work work(product);
    const int row = work.row + threadIdx.x % (TILE_M / WIDTH) * WIDTH,
              column = work.column + threadIdx.x / (TILE_M / WIDTH);
    if (row >= product.m || column >= product.n) return;
    const Sum* partial = product.a.at(work.batch * product.k, row, column);
    Vector<Sum, WIDTH> sums = {};
#pragma unroll 1
    for (int left = product.k; left > 0; left -= LOADS) {
        Vector<Sum, WIDTH> parts[LOADS];
#pragma unroll
        for (int split = 0; split < LOADS; split++, partial += product.a.batch_stride)
            parts[split] = Vector<Sum, WIDTH>::load_or_zero(partial, split < left);
#pragma unroll
        for (const auto& part : parts)
            for (int i = 0; i < WIDTH; i++) sums[i] += part[i];
    }
    Epilogue<Real, Auxiliary>{product, work.batch, row}.store(sums, column);
}
