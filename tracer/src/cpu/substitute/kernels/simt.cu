// A product on the ordinary pipes, for any type. Each thread keeps PART_M by PART_N sums in registers. A tile that
// needs fewer threads than the block has is computed by several slices of the block, which share its depth.
#include "epilogue.cuh"
#include "pipeline.cuh"

constexpr int THREADS_M = TILE_M / PART_M, THREADS_N = TILE_N / PART_N, SLICES = THREADS / (THREADS_M * THREADS_N);
// The elements that one load takes from shared memory.
constexpr int RUN = lesser(4, 16 / sizeof(InputA));
constexpr int SLICE_DEPTH = TILE_K / SLICES;

// A thread's ROWS rows of a tile, RUN deep. They alternate with those of the other SHARERS - 1 threads, so that a
// warp's loads have no bank conflicts: row by row in a K-major tile, and otherwise run by run.
template <class Tile, int ROWS, int SHARERS, bool IS_CONJUGATED>
struct Fragment {
    static constexpr int NEIGHBOURS = Tile::IS_K_MAJOR ? 1 : RUN;
    Sum values[ROWS][RUN];

    static int row(int thread, int i) { return (i / NEIGHBOURS * SHARERS + thread) * NEIGHBOURS + i % NEIGHBOURS; }

    // `corner` is the place of the first element.
    explicit Fragment(const char* corner) {
        using T = typename Tile::Element;
#pragma unroll
        for (int k = 0; k < NEIGHBOURS; k++)
#pragma unroll
            for (int i = 0; i < ROWS; i += NEIGHBOURS) {
                const auto run = Vector<T, RUN>::load(reinterpret_cast<const T*>(corner + Tile::offset(row(0, i), k)));
                for (int at = 0; at < RUN; at++)
                    (Tile::IS_K_MAJOR ? values[i][at] : values[i + at][k]) = conjugate_if<IS_CONJUGATED>(Sum(run[at]));
            }
    }
};

using FragmentA = Fragment<TileA, PART_M, THREADS_M, A_IS_CONJUGATED>;
using FragmentB = Fragment<TileB, PART_N, THREADS_N, B_IS_CONJUGATED>;

void multiply(Sum (&sums)[PART_M][PART_N], const FragmentA& a, const FragmentB& b) {
#pragma unroll
    for (int k = 0; k < RUN; k++)
#pragma unroll
        for (int j = 0; j < PART_N; j++)
#pragma unroll
            for (int i = 0; i < PART_M; i++) sums[i][j] += a.values[i][k] * b.values[j][k];
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) KERNEL(const __grid_constant__ Product product) {
    const Work work(product);
    const int slice = SLICES == 1 ? 0 : threadIdx.x / (THREADS_M * THREADS_N);
    const int row = FragmentA::row(threadIdx.x % THREADS_M, 0);
    const int column = FragmentB::row(threadIdx.x / THREADS_M % THREADS_N, 0);
    const u32 own_a = opaque(TileA::offset(row, slice * SLICE_DEPTH));
    const u32 own_b = opaque(TileB::offset(column, slice * SLICE_DEPTH));
    Pipeline pipeline(product, work);
    Sum sums[PART_M][PART_N] = {};
#pragma unroll 1
    do {
        pipeline.fetch();
#pragma unroll
        for (int k = 0; k < SLICE_DEPTH; k += RUN)
            multiply(sums, FragmentA(pipeline.tile_a() + own_a + TileA::offset(0, k)),
                     FragmentB(pipeline.tile_b() + own_b + TileB::offset(0, k)));
        pipeline.advance();
    } while (pipeline.has_tiles());
#pragma unroll
    for (int j = 0; j < PART_N; j++)
#pragma unroll
        for (int i = 0; i < PART_M; i += FragmentA::NEIGHBOURS) {
            Vector<Sum, FragmentA::NEIGHBOURS> run;
            for (int at = 0; at < FragmentA::NEIGHBOURS; at++) run[at] = sums[i + at][j];
            run.store(staged_sum(slice, row + FragmentA::row(0, i), column + FragmentB::row(0, j)));
        }
    __syncthreads();
    store_tile<SLICES>(product, work);
}
