// A product on the tensor cores, by `mma.sync`. Each warp keeps PART_M by PART_N sums in registers. One instruction
// multiplies 16 rows of A by 8 of B, 32 bytes deep.
#include "epilogue.cuh"
#include "pipeline.cuh"

constexpr int WARPS_M = TILE_M / PART_M, DEPTH = 32 / sizeof(InputA);

// A lane's share of 16 rows of a tile, 32 bytes deep: a word of each quarter, which is 8 rows by 16 bytes. The
// instruction wants A's quarters with the rows changing first, and B's with the depth changing first.
template <class Tile, bool ROWS_FIRST>
void load_fragment(u32 (&words)[4], const typename Tile::Element* tile, int row, int k) {
    const int lane = threadIdx.x % 32;
    const auto corner = [&](int quarter) {
        const int down = ROWS_FIRST ? quarter % 2 : quarter / 2, along = ROWS_FIRST ? quarter / 2 : quarter % 2;
        return tile + Tile::offset(row + 8 * down, k + DEPTH / 2 * along);
    };
    // For `ldmatrix`, each lane names one line of a quarter. It can transpose only elements of 16 bits.
    const u32 line = shared_address(corner(lane / 8) + lane % 8 * Tile::PITCH);
    if constexpr (Tile::IS_K_MAJOR)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(line) : "memory");
    else if constexpr (sizeof *tile == 2)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(line) : "memory");
    else
        for (int i = 0; i < 4; i++) words[i] = __float_as_uint(corner(i)[Tile::offset(lane / 4, lane % 4)]);
    if constexpr (sizeof *tile == 4)
        for (u32& word : words) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
}

#define MMA(shape_and_types, kind) \
    asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <class Sum>
void multiply(Sum (&sums)[4], const u32* a, const u32* b) {
    if constexpr (IS_SAME<Sum, int>) MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    else if constexpr (IS_SAME<InputA, f32>) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
    else if constexpr (IS_SAME<InputA, bf16>) MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    else if constexpr (__CUDA_ARCH__ >= 800) MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else
        for (int half = 0; half < 2; half++)
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) KERNEL(const __grid_constant__ Product product) {
    const Work work(product);
    const int warp = threadIdx.x / 32, row = warp % WARPS_M * PART_M, column = warp / WARPS_M * PART_N;
    Sum sums[PART_M / 16][PART_N / 8][4] = {};
    for_each_tile<TILE_K / DEPTH>(product, work, [&](const InputA* tile_a, const InputB* tile_b, int part) {
        u32 a[PART_M / 16][4], b[PART_N / 16][4];
#pragma unroll
        for (int i = 0; i < PART_M / 16; i++) load_fragment<TileA, true>(a[i], tile_a, row + 16 * i, part * DEPTH);
#pragma unroll
        for (int j = 0; j < PART_N / 16; j++) load_fragment<TileB, false>(b[j], tile_b, column + 16 * j, part * DEPTH);
#pragma unroll
        for (int j = 0; j < PART_N / 8; j++)
#pragma unroll
            for (int i = 0; i < PART_M / 16; i++) multiply(sums[i][j], a[i], &b[j / 2][j % 2 * 2]);
    });
#pragma unroll
    for (int j = 0; j < PART_N / 8; j++)
#pragma unroll
        for (int i = 0; i < PART_M / 16; i++) stage_fragment(sums[i][j], row + 16 * i, column + 8 * j);
    __syncthreads();
    store_tile<1>(product, work);
}
