// What every kernel is told about its product, and the part of it that falls to a block. ../parameters.rs has the twins
// of the structures.
#pragma once

#include "types.cuh"
#include "variant.cuh"

// A batch of matrices. The strides count elements.
template <class T>
struct Matrix {
    T* address;
    i64 row_stride, column_stride, batch_stride;
    // Whether `address` is that of an array with the address of each matrix, and what to add to those.
    i64 is_listed, listed_offset;

    i64 index(int batch, int row, int column) const {
        return batch * batch_stride + row * row_stride + column * column_stride;
    }
    T* at(int batch, int row, int column) const {
        T* start = address;
        if (HAS_LISTS && is_listed) {
            start = reinterpret_cast<T**>(address)[batch] + listed_offset;
            __builtin_assume(__isGlobal(start));
        }
        return start + index(batch, row, column);
    }
};

// Alpha or beta, which is in device memory if it has an address.
struct Scalar {
    const Scale* address;
    union {
        Scale value;
        u64 room[2];
    };

    Real get() const { return Real(address ? *address : value); }
};

// D = activation(alpha * A * transpose(B) + beta * C + bias). A is m by k, B is n by k, and the others are m by n.
struct Product {
    int m, n, k, k_per_split;
    Matrix<InputA> a;
    Matrix<InputB> b;
    Matrix<Addend> c;
    Matrix<Output> d;
    Matrix<Bias> bias;
    Matrix<Auxiliary> auxiliary;
    // The scales of FP8, and the place for the largest magnitude in D. Any of them may have no address.
    Matrix<float> scale_a, scale_b, scale_c, scale_d, largest;
    Scalar alpha, beta;
};

// The grid has the tiles of D along x, the splits of k along y, and the batch along z.
struct Work {
    // Blocks go through D in bands of this many rows of tiles, so that those that run together share data in L2.
    static constexpr u32 BAND = 16;

    int row, column, first_k, depth, batch;
    // Each split has a matrix of its own in D.
    int output_batch;

    explicit Work(const Product& product) {
        const u32 rows = ceil_div(product.m, TILE_M), columns = ceil_div(product.n, TILE_N);
        row = blockIdx.x * TILE_M, column = 0;
        if (TILE_N > 1 && columns > 1) {
            const u32 first = blockIdx.x / (BAND * columns) * BAND, height = min(BAND, rows - first);
            const u32 place = blockIdx.x - first * columns;
            row = (first + place % height) * TILE_M, column = place / height * TILE_N;
        }
        first_k = blockIdx.y * product.k_per_split, depth = min(product.k_per_split, product.k - first_k);
        batch = blockIdx.z, output_batch = blockIdx.z * gridDim.y + blockIdx.y;
    }
};

extern __shared__ __align__(16) char shared_memory[];

inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Hides how a value came about. The compiler then keeps it in one register, and adds constants to it in the accesses
// that use it, where it would otherwise compute an address for each.
inline u32 opaque(u32 value) {
    asm("" : "+r"(value));
    return value;
}
