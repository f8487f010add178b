// A product on Hopper. One warp loads tiles by TMA into a ring of buffers, and each warp group multiplies 64 rows of A
// by all of B. The blocks of a cluster work on the same columns of D, so each loads a part of B's tile and multicasts
// it.
#include "epilogue.cuh"

constexpr int WARP_GROUP = 128, GROUPS = TILE_M / 64, CONSUMERS = GROUPS * WARP_GROUP;
// TMA copies a tile as boxes of up to 64 rows. Their lines have 128 bytes, in a pattern that repeats every eight lines.
constexpr int LINE_BYTES = 128, PATTERN_BYTES = 8 * LINE_BYTES, BOX_ROWS = 64, BOX_BYTES = BOX_ROWS * LINE_BYTES;
constexpr int A_BYTES = TILE_M * LINE_BYTES, STAGE_BYTES = A_BYTES + TILE_N * LINE_BYTES;
// One instruction is 32 bytes deep.
constexpr int PARTS = LINE_BYTES / 32;
static_assert(STAGES * (STAGE_BYTES + 16) + PATTERN_BYTES <= SHARED_BYTES);

struct alignas(64) TensorMap {
    char bytes[128];
};

// A place in the ring, with the parity of the lap. Two mbarriers for each buffer follow the buffers.
struct Ring {
    const u32 start = (shared_address(shared_memory) + PATTERN_BYTES - 1) & -PATTERN_BYTES;
    u32 stage = 0, parity = 0;

    u32 tiles() const { return start + stage * STAGE_BYTES; }
    u32 full() const { return start + STAGES * STAGE_BYTES + 16 * stage; }
    u32 empty() const { return full() + 8; }
    void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

void wait(u32 mbarrier, u32 parity) {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                 ::"r"(mbarrier), "r"(parity) : "memory");
}

// True in one lane of a warp.
bool is_elected() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

void sync_cluster() {
    if constexpr (CLUSTER == 1) __syncthreads();
    else asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// Loads this block's share of the boxes of a tile, for all SHARERS blocks that need it.
template <int ROWS, bool IS_K_MAJOR, int SHARERS>
void load_tile(u32 tile, const TensorMap& map, int first_row, int k, int batch, u32 mbarrier) {
#pragma unroll
    for (int i = 0; i < ceil_div(ROWS, BOX_ROWS) / SHARERS; i++) {
        const int box = i * SHARERS + blockIdx.x % SHARERS, row = first_row + box * BOX_ROWS;
        const int x = IS_K_MAJOR ? k : row, y = IS_K_MAJOR ? row : k;
        const u32 to = tile + box * BOX_BYTES;
        if constexpr (SHARERS == 1)
            asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%0], [%1, {%2, %3, %4}], [%5];"
                         ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(batch), "r"(mbarrier) : "memory");
        else
            asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                         ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(batch), "r"(mbarrier), "h"(u16((1 << SHARERS) - 1))
                         : "memory");
    }
}

void produce(const Product& product, const Work& work, const TensorMap& a, const TensorMap& b) {
    // The map of a matrix that the whole batch shares has only that one.
    const int batch_a = product.a.batch_stride ? work.batch : 0, batch_b = product.b.batch_stride ? work.batch : 0;
    Ring ring;
#pragma unroll 1
    for (int k = work.first_k; k < work.first_k + work.depth; k += TILE_K, ring.advance()) {
        wait(ring.empty(), ring.parity ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(ring.full()), "n"(STAGE_BYTES)
                     : "memory");
        load_tile<TILE_M, A_IS_K_MAJOR, 1>(ring.tiles(), a, work.row, k, batch_a, ring.full());
        load_tile<TILE_N, B_IS_K_MAJOR, CLUSTER>(ring.tiles() + A_BYTES, b, work.column, k, batch_b, ring.full());
    }
}

// The matrix descriptor of one part of a tile's depth: its address, the distances between boxes and between groups of
// eight lines, and the swizzle.
template <bool IS_K_MAJOR>
u64 describe(u32 tile, int part) {
    const u32 constant = part * (IS_K_MAJOR ? 32 : BOX_BYTES / PARTS) / 16 | BOX_BYTES / 16 << 16;
    return opaque(tile % (1 << 18) / 16) + constant | u64(PATTERN_BYTES / 16) << 32 | 1ull << 62;
}

// Tells each block that writes to a buffer that this warp group has read it.
void release(u32 mbarrier) {
    const u32 rank = threadIdx.x % WARP_GROUP;
    if (rank >= CLUSTER) return;
    if constexpr (CLUSTER == 1) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(mbarrier) : "memory");
    else
        asm volatile("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(mbarrier), "r"(rank) : "memory");
}

void consume(Sum (&sums)[TILE_N / 2], const Work& work, int group) {
    Ring ring;
    u32 previous = 0;
#pragma unroll 1
    for (int k = 0; k < work.depth; k += TILE_K, previous = ring.empty(), ring.advance()) {
        wait(ring.full(), ring.parity);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            WGMMA(sums, describe<A_IS_K_MAJOR>(ring.tiles() + group * BOX_BYTES, part),
                  describe<B_IS_K_MAJOR>(ring.tiles() + A_BYTES, part));
        // These products stay in flight, so that the tensor cores never wait for the next ones.
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
        if (k > 0) release(previous);
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUM_OPERANDS(sums)::"memory");
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    KERNEL(const __grid_constant__ Product product, const __grid_constant__ TensorMap a,
           const __grid_constant__ TensorMap b) {
    const Work work(product);
    // The shuffle tells the compiler that all lanes agree, so that it can use uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp == 0 && is_elected()) {
        for (Ring ring; ring.parity == 0; ring.advance())
            asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;"
                         ::"r"(ring.full()), "r"(ring.empty()), "n"(GROUPS * CLUSTER) : "memory");
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    sync_cluster();
    if (warp == CONSUMERS / 32) {
        if (is_elected()) produce(product, work, a, b);
        __syncwarp();
        sync_cluster();
        return;
    }
    Sum sums[TILE_N / 2] = {};
    consume(sums, work, warp / 4);
    // The sums take the place of the ring, so no block of the cluster may still be using that.
    sync_cluster();
#pragma unroll
    for (int j = 0; j < TILE_N / 8; j++) stage_fragment(&sums[4 * j], 16 * warp, 8 * j);
    asm volatile("bar.sync 1, %0;" ::"n"(CONSUMERS) : "memory");
    store_tile<1, CONSUMERS>(product, work);
}
