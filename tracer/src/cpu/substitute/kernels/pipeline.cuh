// Bringing tiles of A and B into a ring of STAGES buffers in shared memory, ahead of their use.
#pragma once

#include "product.cuh"

// ROWS rows of an operand, TILE_K deep. Its lines run the way they do in global memory: along k if it is K-major, and
// otherwise along the rows. A thread copies CHUNK elements at a time, from the same place in several lines.
template <class T, int ROWS, bool K_MAJOR, int CHUNK>
struct Tile {
    using Element = T;
    static constexpr bool IS_K_MAJOR = K_MAJOR;
    static constexpr int LINES = K_MAJOR ? ROWS : TILE_K, LENGTH = K_MAJOR ? TILE_K : ROWS;
    // The padding puts the lines that a warp reads together into different banks.
    static constexpr int PITCH = LENGTH + (K_MAJOR || sizeof(T) != 4 ? 16 : 32) / sizeof(T);
    static constexpr int BYTES = ceil_div(LINES * PITCH * sizeof(T), 16) * 16, CHUNK_BYTES = CHUNK * sizeof(T);
    static constexpr int THREADS_PER_LINE = LENGTH / CHUNK, LINES_PER_PASS = THREADS / THREADS_PER_LINE;
    static constexpr int PASSES = ceil_div(LINES, LINES_PER_PASS);
    static_assert(THREADS % THREADS_PER_LINE == 0);
    // Otherwise the chunks go through registers.
    static constexpr bool IS_ASYNCHRONOUS = __CUDA_ARCH__ >= 800 && CHUNK_BYTES >= 4;

    static int offset(int row, int k) { return K_MAJOR ? row * PITCH + k : k * PITCH + row; }

    const int line = threadIdx.x / THREADS_PER_LINE, place = threadIdx.x % THREADS_PER_LINE * CHUNK;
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
    T* destination(T* tile, int pass) const { return tile + (line + pass * LINES_PER_PASS) * PITCH + place; }

    // Starts to copy the next tile. What lies outside the matrix becomes zero.
    void fetch(T* tile) {
        if (!has_line()) return;
        const int lines_left = K_MAJOR ? (depth_left > 0 ? rows_left : 0) : (rows_left > 0 ? depth_left : 0);
        const T* from = next;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++, from += LINES_PER_PASS * line_stride) {
            const bool exists = pass * LINES_PER_PASS < lines_left;
            if constexpr (IS_ASYNCHRONOUS) copy_async(destination(tile, pass), from, exists);
            else held[pass] = Vector<T, CHUNK>::load_or_zero(from, exists);
        }
        next += K_MAJOR ? TILE_K : TILE_K * line_stride, depth_left -= TILE_K;
    }

    // Ends a copy through registers.
    void deposit(T* tile) const {
        if (IS_ASYNCHRONOUS || !has_line()) return;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) held[pass].store(destination(tile, pass));
    }

    // Only copies of 16 bytes can pass L1 by.
    static void copy_async(T* to, const T* from, bool exists) {
        const u32 address = shared_address(to), is_absent = !exists;
        if constexpr (CHUNK_BYTES == 16)
            asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                         ::"r"(address), "l"(from), "r"(is_absent));
        else
            asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, p; }"
                         ::"r"(address), "l"(from), "r"(is_absent), "n"(CHUNK_BYTES));
    }
};

using TileA = Tile<InputA, TILE_M, A_IS_K_MAJOR, A_CHUNK>;
using TileB = Tile<InputB, TILE_N, B_IS_K_MAJOR, B_CHUNK>;

inline void commit_copies() {
    if constexpr (__CUDA_ARCH__ >= 800) asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until all threads' copies have ended, apart from those of the last PENDING commits.
template <int PENDING>
void wait_for_copies() {
    if constexpr (__CUDA_ARCH__ >= 800) asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

// Calls `multiply(a, b, part)` for each of the PARTS parts of each pair of tiles. Shared memory is free afterwards.
template <int PARTS, class Multiply>
void for_each_tile(const Product& product, const Work& work, Multiply multiply) {
    constexpr int STAGE_BYTES = TileA::BYTES + TileB::BYTES;
    static_assert(STAGES * STAGE_BYTES <= SHARED_BYTES);
    const auto tile_a = [](int stage) { return reinterpret_cast<InputA*>(shared_memory + stage * STAGE_BYTES); };
    const auto tile_b = [&](int stage) { return reinterpret_cast<InputB*>(tile_a(stage)) + TileA::BYTES / sizeof(InputB); };
    TileA a(product.a, work, work.row, product.m);
    TileB b(product.b, work, work.column, product.n);
    const int steps = ceil_div(work.depth, TILE_K);
#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; stage++) {
        if (stage < steps) a.fetch(tile_a(stage)), b.fetch(tile_b(stage)), a.deposit(tile_a(stage)), b.deposit(tile_b(stage));
        commit_copies();
    }
#pragma unroll 1
    for (int step = 0, stage = 0, vacant = STAGES - 1; step < steps; step++) {
        wait_for_copies<STAGES - 2>();
        const bool has_more = step + STAGES - 1 < steps;
        if (has_more) a.fetch(tile_a(vacant)), b.fetch(tile_b(vacant));
        commit_copies();
#pragma unroll
        for (int part = 0; part < PARTS; part++) multiply(tile_a(stage), tile_b(stage), part);
        if (has_more) a.deposit(tile_a(vacant)), b.deposit(tile_b(vacant));
        vacant = stage, stage = stage + 1 == STAGES ? 0 : stage + 1;
    }
    __syncthreads();
}
