// Bringing tiles of A and B into a ring of STAGES buffers in shared memory, ahead of their use.
#pragma once

#include "product.cuh"

// ROWS rows of an operand, TILE_K deep. Its lines run the way they do in global memory: along k if it is K-major, and
// otherwise along the rows. A thread copies CHUNK elements at a time, from the same place in several lines.
template <class T, int ROWS, bool K_MAJOR, int ALIGNMENT>
struct Tile {
    using Element = T;
    static constexpr bool IS_K_MAJOR = K_MAJOR;
    static constexpr int LINES = K_MAJOR ? ROWS : TILE_K, LENGTH = K_MAJOR ? TILE_K : ROWS;
    static constexpr int CHUNK = lesser(ALIGNMENT, LENGTH);
    // The padding puts the lines that a warp reads together into different banks.
    static constexpr int PITCH = LENGTH + (K_MAJOR || sizeof(T) != 4 ? 16 : 32) / sizeof(T);
    static constexpr int BYTES = ceil_div(LINES * PITCH * sizeof(T), 16) * 16, CHUNK_BYTES = CHUNK * sizeof(T);
    static constexpr int THREADS_PER_LINE = LENGTH / CHUNK, LINES_PER_PASS = THREADS / THREADS_PER_LINE;
    static constexpr int PASSES = ceil_div(LINES, LINES_PER_PASS), PASS_BYTES = LINES_PER_PASS * PITCH * sizeof(T);
    static_assert(THREADS % THREADS_PER_LINE == 0);
    // Otherwise the chunks go through registers.
    static constexpr bool IS_ASYNCHRONOUS = __CUDA_ARCH__ >= 800 && CHUNK_BYTES >= 4;

    // In bytes, as all places in shared memory are.
    static constexpr u32 offset(int row, int k) { return (K_MAJOR ? row * PITCH + k : k * PITCH + row) * sizeof(T); }

    const int line = threadIdx.x / THREADS_PER_LINE, place = threadIdx.x % THREADS_PER_LINE * CHUNK;
    const u32 own = opaque((line * PITCH + place) * sizeof(T));
    const T* next;
    i64 line_stride;
    // How much of the matrix lies beyond this thread's first chunk.
    int rows_left, depth_left;
    Vector<T, CHUNK> held[PASSES];

    Tile(const Matrix<T>& matrix, const Work& work, int first_row, int rows) {
        const int row = first_row + (K_MAJOR ? line : place), k = K_MAJOR ? place : line;
        next = matrix.at(work.batch, row, work.first_k + k);
        line_stride = K_MAJOR ? matrix.row_stride : matrix.column_stride;
        rows_left = rows - row, depth_left = work.depth - k;
    }

    bool has_line() const { return LINES >= LINES_PER_PASS || line < LINES; }

    // Starts one of several shares of the copy of the next tile. What lies outside the matrix becomes zero.
    void fetch(char* tile, int share, int shares) {
        if (!has_line()) return;
        const int lines_left = opaque(K_MAJOR ? (depth_left > 0 ? rows_left : 0) : (rows_left > 0 ? depth_left : 0));
        const u32 to = opaque(shared_address(tile + own));
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            if (pass * shares / PASSES != share) continue;
            const T* from = next + pass * LINES_PER_PASS * line_stride;
            const bool exists = pass * LINES_PER_PASS < lines_left;
            if constexpr (IS_ASYNCHRONOUS) copy_async(to + pass * PASS_BYTES, from, exists);
            else held[pass] = Vector<T, CHUNK>::load_or_zero(from, exists);
        }
        if (share == shares - 1) next += K_MAJOR ? TILE_K : TILE_K * line_stride, depth_left -= TILE_K;
    }

    // Ends a copy through registers.
    void deposit(char* tile) const {
        if (IS_ASYNCHRONOUS || !has_line()) return;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++)
            held[pass].store(reinterpret_cast<T*>(tile + own + pass * PASS_BYTES));
    }

    // Only copies of 16 bytes can pass L1 by.
    static void copy_async(u32 to, const T* from, bool exists) {
        const int bytes = exists ? CHUNK_BYTES : 0;
        if constexpr (CHUNK_BYTES == 16)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
        else
            asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(bytes),
                         "n"(CHUNK_BYTES));
    }
};

using TileA = Tile<InputA, TILE_M, A_IS_K_MAJOR, A_CHUNK>;
using TileB = Tile<InputB, TILE_N, B_IS_K_MAJOR, B_CHUNK>;

// A kernel calls `fetch` and then `advance` for each pair of tiles. Shared memory is free after the last `advance`.
class Pipeline {
public:
    // Returns when the first tiles have come.
    Pipeline(const Product& product, const Work& work)
        : a(product.a, work, work.row, product.m), b(product.b, work, work.column, product.n), unused(work.depth) {
#pragma unroll 1
        for (vacant = 0; vacant < (STAGES - 1) * STAGE_BYTES; vacant += STAGE_BYTES) {
            has_more = vacant / STAGE_BYTES * TILE_K < work.depth;
            fetch(), deposit();
        }
        wait();
    }

    const char* tile_a() const { return shared_memory + current; }
    const char* tile_b() const { return tile_a() + TileA::BYTES; }
    bool has_tiles() const { return unused > 0; }

    // Starts to fill the buffer that was used last. A kernel can spread that among its arithmetic, a share at a time.
    void fetch(int share = 0, int shares = 1) {
        if (has_more) {
            a.fetch(shared_memory + vacant, share, shares);
            b.fetch(shared_memory + vacant + TileA::BYTES, share, shares);
        }
        if (__CUDA_ARCH__ >= 800 && share == shares - 1) asm volatile("cp.async.commit_group;" ::: "memory");
    }

    // Waits for the next tiles. The thread has read all that it needs of the current ones.
    void advance() {
        deposit();
        vacant = current, current = current == (STAGES - 1) * STAGE_BYTES ? 0 : current + STAGE_BYTES;
        unused -= TILE_K;
        wait();
    }

private:
    static constexpr u32 STAGE_BYTES = TileA::BYTES + TileB::BYTES;
    static_assert(STAGES * STAGE_BYTES <= SHARED_BYTES);

    void deposit() const {
        if (has_more) a.deposit(shared_memory + vacant), b.deposit(shared_memory + vacant + TileA::BYTES);
    }

    void wait() {
        if (__CUDA_ARCH__ >= 800) asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        has_more = unused > (STAGES - 1) * TILE_K;
    }

    TileA a;
    TileB b;
    // The depth from the current tiles on, and whether it reaches the vacant buffer.
    int unused;
    bool has_more;
    // Where two of the buffers start.
    u32 current = 0, vacant;
};
