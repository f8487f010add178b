// Products of 8, 6 and 4 bits, with and without scales, in the layouts of the PTX manual.
#pragma once

#include <cuda_fp16.h>
#include <cuda_fp4.h>

enum Narrow { E4M3, E5M2, E3M2, E2M3, E2M1, PACKED_E2M1 };
enum Scale { UNSCALED, UE8M0, UE4M3 };

// Every format holds these exactly.
__device__ inline float element(int line, int k, int seed) { return (line * 5 + k * seed + k / 7) % 9 * 0.5f - 2; }
__device__ inline float scale(int line, int block, int seed) { return ldexpf(1, (line + block * seed) % 5 - 2); }

__device__ inline uint32_t encoded(Narrow format, float value) {
    if (format <= E5M2) return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, format == E4M3 ? __NV_E4M3 : __NV_E5M2);
    if (format <= E2M3) return __nv_cvt_float_to_fp6(value, format == E3M2 ? __NV_E3M2 : __NV_E2M3, cudaRoundNearest);
    return __nv_cvt_float_to_fp4(value, __NV_E2M1, cudaRoundNearest) << (format == E2M1 ? 2 : 0);
}

// The operands of one product of 16 by 8 by `depth`, and what it must give.
struct Product {
    uint32_t a[4] = {}, b[2] = {}, a_scales, b_scales;
    float d[4], wanted[4];

    // `selectors` are the byte and the lanes that hold the scales of A, and then those of B.
    __device__ __noinline__ Product(Narrow left, Narrow right, int depth, Scale kind = UNSCALED, int4 selectors = {}) {
        const int group = threadIdx.x / 4, member = threadIdx.x % 4, packed = left == PACKED_E2M1 ? 8 : 4;
        for (int i = 0; i < depth / 4; i++) {
            const int word = i / packed, k = (4 * word + member) * packed + i % packed, shift = i % packed * 32 / packed;
            for (int half = 0; half < 2; half++) a[2 * word + half] |= encoded(left, element(group + 8 * half, k, 2)) << shift;
            b[word] |= encoded(right, element(group, k, 4)) << shift;
        }
        const int block = kind == UE4M3 ? 16 : 32;
        const auto scales = [&](int line, int seed, int first_byte) {
            uint32_t word = 0;
            for (int i = 0; i < depth / block; i++) {
                const float value = scale(line, i, seed);
                word |= (kind == UE4M3 ? encoded(E4M3, value) : __float_as_uint(value) >> 23) << 8 * (first_byte + i);
            }
            return word;
        };
        a_scales = member / 2 == selectors.y ? scales(group + member % 2 * 8, 1, selectors.x) : 0;
        b_scales = member == selectors.w ? scales(group, 3, selectors.z) : 0;
        for (int i = 0; i < 4; i++) {
            const int row = group + i / 2 * 8, column = 2 * member + i % 2;
            wanted[i] = d[i] = row - column;
            for (int k = 0; k < depth; k++) {
                const float both = kind == UNSCALED ? 1 : scale(row, k / block, 1) * scale(column, k / block, 3);
                wanted[i] += element(row, k, 2) * element(column, k, 4) * both;
            }
        }
    }
};

#define MULTIPLY(form, operands, ...) \
    { \
        Product p(__VA_ARGS__); \
        asm("mma.sync.aligned." form " {%0, %1, %2, %3}, " operands ";" \
            : "+f"(p.d[0]), "+f"(p.d[1]), "+f"(p.d[2]), "+f"(p.d[3]) \
            : "r"(p.a[0]), "r"(p.a[1]), "r"(p.a[2]), "r"(p.a[3]), "r"(p.b[0]), "r"(p.b[1]), "r"(p.a_scales), "r"(p.b_scales)); \
        for (int i = 0; i < 4; i++) EXPECT(p.d[i] == p.wanted[i]); \
    }
#define WHOLE "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"

__global__ void narrow_products() {
    MULTIPLY("m16n8k32.row.col.f32.e4m3.e5m2.f32", WHOLE, E4M3, E5M2, 32)
    MULTIPLY("m16n8k16.row.col.f32.e5m2.e4m3.f32", "{%4, %5}, {%8}, {%0, %1, %2, %3}", E5M2, E4M3, 16)
    MULTIPLY("m16n8k32.row.col.kind::f8f6f4.f32.e3m2.e2m1.f32", WHOLE, E3M2, E2M1, 32)
    MULTIPLY("m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e2m3.f32.ue8m0", WHOLE ", %10, {1, 1}, %11, {2, 3}",
             E4M3, E2M3, 32, UE8M0, {1, 1, 2, 3})
    MULTIPLY("m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", WHOLE ", %10, {2, 0}, %11, {0, 1}",
             PACKED_E2M1, PACKED_E2M1, 64, UE8M0, {2, 0, 0, 1})
    MULTIPLY("m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3",
             WHOLE ", %10, {0, 1}, %11, {0, 2}", PACKED_E2M1, PACKED_E2M1, 64, UE4M3, {0, 1, 0, 2})

    const Product p(E4M3, E4M3, 32);
    __half2 d[] = {{p.d[0], p.d[1]}, {p.d[2], p.d[3]}};
    asm("mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"(reinterpret_cast<uint32_t&>(d[0])), "+r"(reinterpret_cast<uint32_t&>(d[1]))
        : "r"(p.a[0]), "r"(p.a[1]), "r"(p.a[2]), "r"(p.a[3]), "r"(p.b[0]), "r"(p.b[1]));
    for (int i = 0; i < 4; i++) EXPECT(float(i % 2 ? d[i / 2].y : d[i / 2].x) == p.wanted[i]);
}

static void check_products() { narrow_products<<<1, 32>>>(); }
