// What all kernels do with their sums: scale them, add C and the bias, apply the activation, and store them in D.
#pragma once

#include "product.cuh"

// GELU by the approximation that cuBLASLt documents: x * (1 + tanh(u)) / 2, where u = LINEAR * x + CUBIC * x^3.
struct Gelu {
    static constexpr float LINEAR = 0.7978845608f, CUBIC = 0.044715f * LINEAR;

    static float gate(float x) { return __fdividef(1, 1 + __expf(-2 * x * (LINEAR + CUBIC * x * x))); }
    static float value(float x) { return x * gate(x); }
    static float slope(float x) {
        const float open = gate(x);
        return open + 2 * x * open * (1 - open) * (LINEAR + 3 * CUBIC * x * x);
    }
};

// One thread's work on WIDTH neighbouring rows of D, a column at a time. It is a template so that the compiler skips
// the branches that do not fit its types.
template <class Real, class Auxiliary>
struct Epilogue {
    const Product& product;
    const int batch, row;
    const Real alpha = HAS_ALPHA ? product.alpha.get() : Real(1), beta = HAS_ADDEND ? product.beta.get() : Real(0);
    float largest = 0;

    template <class T>
    Vector<T, WIDTH> load(const Matrix<T>& matrix, int column) const {
        return Vector<T, WIDTH>::load(matrix.at(batch, row, column));
    }

    Real scaled(Real value, const Matrix<float>& scale, int i, int column) const {
        if constexpr (HAS_SCALES) return scale.address ? value * __ldg(scale.at(batch, row + i, column)) : value;
        else return value;
    }

    // The auxiliary matrix of ReLU has a bit for each element, which says whether it was positive.
    u32* mask_word(int column, int& shift) const {
        const i64 index = product.auxiliary.index(batch, row, column);
        shift = index % 32;
        return reinterpret_cast<u32*>(product.auxiliary.address) + index / 32;
    }

    void activate(Real (&values)[WIDTH], int column) const {
        int shift;
        if constexpr (ACTIVATION == Relu) {
            u32 positive = 0;
            for (int i = 0; i < WIDTH; i++) positive |= (values[i] > 0) << i, values[i] = values[i] < 0 ? 0 : values[i];
            if constexpr (HAS_AUXILIARY) {
                u32* word = mask_word(column, shift);
                atomicAnd(word, ~(((1u << WIDTH) - 1) << shift));
                atomicOr(word, positive << shift);
            }
        } else if constexpr (ACTIVATION == ReluGradient) {
            const u32 word = *mask_word(column, shift);
            for (int i = 0; i < WIDTH; i++) values[i] = word >> (shift + i) & 1 ? values[i] : 0;
        } else if constexpr (ACTIVATION == TanhGelu) {
            Vector<Auxiliary, WIDTH> inputs;
            for (int i = 0; i < WIDTH; i++) inputs[i] = Auxiliary(values[i]), values[i] = Gelu::value(values[i]);
            if constexpr (HAS_AUXILIARY) inputs.store(product.auxiliary.at(batch, row, column));
        } else if constexpr (ACTIVATION == GeluGradient) {
            const Vector<Auxiliary, WIDTH> inputs = load(product.auxiliary, column);
            for (int i = 0; i < WIDTH; i++) values[i] *= Gelu::slope(Real(inputs[i]));
        }
    }

    void store(const Vector<Sum, WIDTH>& sums, int column) {
        Real values[WIDTH];
        for (int i = 0; i < WIDTH; i++) {
            values[i] = scaled(scaled(Real(sums[i]), product.scale_a, i, column), product.scale_b, i, column);
            if constexpr (HAS_ALPHA) values[i] = alpha * values[i];
        }
        // C may hold anything if beta is zero.
        if (HAS_ADDEND && beta != Real(0)) {
            const auto addends = load(product.c, column);
            for (int i = 0; i < WIDTH; i++) values[i] += beta * scaled(Real(addends[i]), product.scale_c, i, column);
        }
        if constexpr (HAS_BIAS) {
            const auto biases = load(product.bias, column);
            for (int i = 0; i < WIDTH; i++) values[i] += Real(biases[i]);
        }
        activate(values, column);
        Vector<Output, WIDTH> outputs;
        for (int i = 0; i < WIDTH; i++) {
            if constexpr (HAS_SCALES) largest = fmaxf(largest, fabsf(values[i]));
            outputs[i] = Output(scaled(values[i], product.scale_d, i, column));
        }
        outputs.store(product.d.at(batch, row, column));
    }

    // The bits of positive floats are in the order of their values.
    ~Epilogue() {
        if (HAS_SCALES && product.largest.address)
            atomicMax(reinterpret_cast<u32*>(product.largest.address), __float_as_uint(largest));
    }
};

// A block gathers its sums in shared memory, so that it can write whole lines of D whichever threads hold them. If
// several slices of the block share the depth, each has a tile there. The padding avoids bank conflicts.
inline Sum* staged_sum(int slice, int row, int column) {
    return reinterpret_cast<Sum*>(shared_memory) + (slice * TILE_N + column) * (TILE_M + 4) + row;
}

// Adds up the slices' tiles and finishes them. The first WORKERS threads call this, after a barrier.
template <int SLICES, int WORKERS = THREADS>
void store_tile(const Product& product, const Work& work) {
    constexpr int THREADS_PER_COLUMN = TILE_M / WIDTH;
    static_assert(WORKERS % THREADS_PER_COLUMN == 0);
    const int row = threadIdx.x % THREADS_PER_COLUMN * WIDTH, columns = min(TILE_N, product.n - work.column);
    if (work.row + row >= product.m) return;
    Epilogue<Real, Auxiliary> epilogue{product, work.output_batch, work.row + row};
#pragma unroll 2
    for (int column = threadIdx.x / THREADS_PER_COLUMN; column < columns; column += WORKERS / THREADS_PER_COLUMN) {
        auto sums = Vector<Sum, WIDTH>::load(staged_sum(0, row, column));
        for (int slice = 1; slice < SLICES; slice++) {
            const auto more = Vector<Sum, WIDTH>::load(staged_sum(slice, row, column));
            for (int i = 0; i < WIDTH; i++) sums[i] += more[i];
        }
        epilogue.store(sums, work.column + column);
    }
}

// Stages the four sums that a lane holds of a tensor core's 16 by 8 result, which starts at `row` and `column`.
inline void stage_fragment(const Sum* sums, int row, int column) {
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < 4; i++) *staged_sum(0, row + lane / 4 + i / 2 * 8, column + lane % 4 * 2 + i % 2) = sums[i];
}
