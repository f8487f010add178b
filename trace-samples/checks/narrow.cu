// Conversions of 8, 6 and 4 bits against the host's forms in CUDA's headers, and arithmetic in mixed precision. It needs
// sm_120a.
#include <cuda_fp4.h>

#include "cases.cuh"

#define PTX(text, ...) [&] { float r; asm(text : "=f"(r) : __VA_ARGS__); return r; }()

BOTH double both(half2 v) { return float(v.x) + 1024.0 * float(v.y); }
BOTH float half_of(uint32_t bits) { return bits_as<half>(bits); }
BOTH float bfloat_of(uint32_t bits) { return bits_as<float>(bits << 16); }
// The host gives a NaN the sign that it had.
BOTH float2 pair(float low, float high) { return {low == low ? low : 1, high == high ? high : 1}; }

SAME(__nv_cvt_float2_to_fp8x2(pair(x, 99 * y), __NV_SATFINITE, __NV_E4M3))
SAME(__nv_cvt_float2_to_fp8x2(pair(x, 99 * y), __NV_SATFINITE, __NV_E5M2))
SAME(__nv_cvt_float2_to_fp6x2(pair(x, y), __NV_E2M3, cudaRoundNearest))
SAME(__nv_cvt_float2_to_fp6x2(pair(x, y), __NV_E3M2, cudaRoundNearest))
SAME(__nv_cvt_float2_to_fp4x2(pair(x, y), __NV_E2M1, cudaRoundNearest))
SAME(__nv_fp4x4_e2m1(float4{pair(x, y).x, pair(x, y).y, pair(z, z).x, 3}).__x)
SAME(__nv_cvt_float2_to_e8m0x2({x, y}, __NV_SATFINITE, cudaRoundPosInf))
SAME(__nv_cvt_float2_to_e8m0x2({x, y}, __NV_NOSAT, cudaRoundZero))
SAME(__nv_cvt_bfloat162raw_to_e8m0x2(bits_as<__nv_bfloat162_raw>(a), __NV_NOSAT, cudaRoundPosInf))
SAME(both(__nv_cvt_fp8x2_to_halfraw2(a, __NV_E4M3)))
SAME(both(__nv_cvt_fp6x2_to_halfraw2(a & 0x3f3f, __NV_E2M3)))
SAME(both(__nv_cvt_fp6x2_to_halfraw2(a >> 16 & 0x3f3f, __NV_E3M2)))
SAME(both(__nv_cvt_fp4x2_to_halfraw2(a >> 8, __NV_E2M1)))
SAME(bfloat_of(__nv_cvt_e8m0x2_to_bf162raw(a).y))
EQUAL(PTX("add.f32.f16 %0, %1, %2;", "h"(uint16_t(a >> 16)), "f"(x)), half_of(a >> 16) + x)
EQUAL(PTX("fma.rn.f32.bf16 %0, %1, %2, %3;", "h"(uint16_t(a)), "h"(uint16_t(b >> 16)), "f"(x)),
      fmaf(bfloat_of(a), bfloat_of(b >> 16), x))
ROUNDED(FE_TOWARDZERO, PTX("sub.rz.f32.bf16 %0, %1, %2;", "h"(uint16_t(a)), "f"(x)), bfloat_of(a) - x)
EQUAL(PTX("max.xorsign.abs.f32 %0, %1, %2;", "f"(x), "f"(y)),
      copysignf(fmaxf(fabsf(x), fabsf(y)), std::signbit(x) != std::signbit(y) ? -1 : 1))

RUN_CASES("narrow")
