// A product on the tensor cores, by `mma.sync`. Each warp keeps PART_M by PART_N sums in registers. One instruction
// multiplies 16 rows of A by 8 of B, 32 bytes deep.
#include "epilogue.cuh"
#include "pipeline.cuh"

constexpr int WARPS_M = TILE_M / PART_M, DEPTH = 32 / sizeof(InputA), STEPS = TILE_K / DEPTH;

// A lane's share of ROWS rows of a tile, 32 bytes deep. Of each 16 rows it has four words, one from each quarter of 8
// rows by 16 bytes. The instruction wants A's quarters with the rows changing first, and B's with the depth changing
// first.
template <class Tile, int ROWS, bool ROWS_FIRST>
struct Fragment {
    static constexpr int ELEMENT_BYTES = sizeof(typename Tile::Element);
    // `ldmatrix` can transpose only elements of 16 bits.
    static constexpr bool HAS_LDMATRIX = Tile::IS_K_MAJOR || ELEMENT_BYTES == 2;
    u32 words[ROWS / 16][4];

    static u32 quarter(int i) {
        return Tile::offset(8 * (ROWS_FIRST ? i % 2 : i / 2), DEPTH / 2 * (ROWS_FIRST ? i / 2 : i % 2));
    }

    // The place that this lane names, if the fragment starts at `row`. For `ldmatrix`, that is one line of a quarter.
    static u32 own(int row) {
        const u32 lane = threadIdx.x % 32, line = quarter(lane / 8) + lane % 8 * Tile::PITCH * ELEMENT_BYTES;
        return opaque(Tile::offset(row, 0) + (HAS_LDMATRIX ? line : Tile::offset(lane / 4, lane % 4)));
    }

    void load(const char* own, int step) {
#pragma unroll
        for (int i = 0; i < ROWS / 16; i++) {
            const char* from = own + Tile::offset(16 * i, step * DEPTH);
            u32(&to)[4] = words[i];
            if constexpr (Tile::IS_K_MAJOR)
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                             : "r"(shared_address(from))
                             : "memory");
            else if constexpr (HAS_LDMATRIX)
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                             : "r"(shared_address(from))
                             : "memory");
            else
                for (int at = 0; at < 4; at++) to[at] = *reinterpret_cast<const u32*>(from + quarter(at));
        }
    }

    // The tensor cores ignore the last 13 bits of a float, so adding half of that range rounds it.
    void round_to_tf32() {
        for (auto& four : words)
            for (u32& word : four) word += isfinite(__uint_as_float(word)) ? 0x1000 : 0;
    }
};

using FragmentA = Fragment<TileA, PART_M, true>;
using FragmentB = Fragment<TileB, PART_N, false>;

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
    const u32 own_a = FragmentA::own(row), own_b = FragmentB::own(column);
    Pipeline pipeline(product, work);
    Sum sums[PART_M / 16][PART_N / 8][4] = {};
    // The next step's fragments are loaded while this step's are multiplied, even if they are in the next tiles.
    FragmentA a[2];
    FragmentB b[2];
    const auto load = [&](int step) {
        a[step % 2].load(pipeline.tile_a() + own_a, step), b[step % 2].load(pipeline.tile_b() + own_b, step);
    };
    load(0);
#pragma unroll 1
    do {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) pipeline.advance();
            load((step + 1) % STEPS);
            if constexpr (IS_SAME<InputA, f32>) a[step % 2].round_to_tf32(), b[step % 2].round_to_tf32();
#pragma unroll
            for (int j = 0; j < PART_N / 8; j++) {
                if (step < STEPS - 1) pipeline.fetch(step * PART_N / 8 + j, (STEPS - 1) * PART_N / 8);
#pragma unroll
                for (int i = 0; i < PART_M / 16; i++)
                    multiply(sums[i][j], a[step % 2].words[i], &b[step % 2].words[j / 2][j % 2 * 2]);
            }
        }
    } while (pipeline.has_tiles());
#pragma unroll
    for (int j = 0; j < PART_N / 8; j++)
#pragma unroll
        for (int i = 0; i < PART_M / 16; i++) stage_fragment(sums[i][j], row + 16 * i, column + 8 * j);
    __syncthreads();
    store_tile<1>(product, work);
}
