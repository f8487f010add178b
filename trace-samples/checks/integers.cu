// Integer arithmetic, logic, shifts, bit fields and the packed intrinsics.
#include "cases.cuh"

using u128 = unsigned __int128;

#define PTX(text, ...) [&] { uint32_t r; asm(text : "=r"(r) : __VA_ARGS__); return r; }()

// Applies `f` to each pair of packed elements.
template <class T, class F>
uint32_t packed(uint32_t a, uint32_t b, F f) {
    uint32_t result = 0;
    for (unsigned at = 0; at < 32; at += 8 * sizeof(T))
        result |= uint32_t(std::make_unsigned_t<T>(f(int(T(a >> at)), int(T(b >> at))))) << at;
    return result;
}

template <class P, class Q>
uint32_t dot(uint32_t a, uint32_t b, uint32_t sum) {
    for (unsigned n = 0; n < 4 / sizeof(P); n++) sum += P(a >> 8 * sizeof(P) * n) * Q(b >> 8 * n);
    return sum;
}

uint64_t reversed(uint64_t v, int bits) { return bits ? (v & 1) << (bits - 1) | reversed(v >> 1, bits - 1) : 0; }
uint32_t permuted(uint64_t bytes, uint32_t selector, bool signs) {
    uint32_t result = 0;
    for (int n = 0; n < 4; n++, selector >>= 4) {
        const int8_t byte = bytes >> 8 * (selector & 7);
        result |= uint8_t(signs && selector & 8 ? byte >> 7 : byte) << 8 * n;
    }
    return result;
}
BOTH uint64_t halves(u128 v) { return uint64_t(v >> 64) * 3 + uint64_t(v); }

SAME(a + b - c)
SAME(-a - b + 7)
SAME(A + B + C)
SAME(A - B - C)
SAME(-A + 5)
SAME(A + 0xfffffff0 ^ B - 0x123456789 ^ C + 0x80000000)
SAME(A < 0xfffffff0 ? 0x80000000 : I > -16 ? -5 : 0x123456789abcdef)
SAME((A < 0xfffffff0 ? A : 0xfffffff0) + (I > -7 ? I : -7))
SAME(a * b + c)
SAME(c - a * b)
SAME(A * B + C)
SAME(C - A * B)
SAME(uint64_t(a) * b + C)
SAME(int64_t(i) * j - C)
SAME(a * 8 + b)
SAME(b - a * 16)
SAME(A * 16 + B)
SAME(B - A * 4)
SAME(uint64_t(int64_t(i)) * 8 + B)
SAME((a >> 7) + b)
SAME(uint32_t(i >> 7) + b)
SAME(b ? a / b : 0)
SAME(b ? a % b : 0)
SAME(j && j != -1 ? i / j : 0)
SAME(j && j != -1 ? i % j : 0)
SAME(B ? A / B : 0)
SAME(B ? A % B : 0)
SAME(J && J != -1 ? I / J : 0)
SAME(J && J != -1 ? I % J : 0)
SAME(i / 7 + a % 1000 + I / 12345 + A % 77)
SAME(halves((u128(A) << 64 | B) * C - B))
SAME(halves((u128(A) << 64 | B) / (C | 1)))
SAME((a & ~b) | (c ^ b))
SAME((a & b) ? c : a)
SAME(a << (b & 31) ^ a >> (c & 31) ^ i >> (b >> 27))
SAME(A << (b & 63) ^ A >> (c & 63) ^ I >> (b >> 26))
SAME(int8_t(a) + uint8_t(b >> 8) + int16_t(c >> 16) + int16_t(a))
SAME(int32_t(a << 20) >> 20)
SAME(uint16_t(uint16_t(a) / (uint16_t(b) | 1)))
SAME((i < j) + 2 * (a >= b) + 4 * (i == k || a > c) + 8 * ((a != 0) ^ (j <= k)))
SAME((I < J) + 2 * (A >= B) + 4 * (A == C) + 8 * (I > 5 && A != B))
SAME((a & 1 ? b : 1) + (a & 2 ? c : 2) * (a & 4 ? b : 3) + (a & 8 ? c : 4) * (a & 16 ? b : 5) + (a & 0x2000 ? 9 : c))
EQUAL(max(min(i, j), k), std::max(std::min(i, j), k))
EQUAL(max(a + b, c), std::max(a + b, c))
EQUAL(min(I, J) + max(A, C), std::min(I, J) + std::max(A, C))
EQUAL(abs(i | 1) + llabs(I | 1), std::abs(i | 1) + std::abs(I | 1))
EQUAL(__umulhi(a, b), uint64_t(a) * b >> 32)
EQUAL(__mulhi(i, j), int64_t(i) * j >> 32)
EQUAL(__umul64hi(A, B), u128(A) * B >> 64)
EQUAL(__mul64hi(I, J), __int128(I) * J >> 64)
EQUAL(__umul24(a, b), (a & 0xffffff) * (b & 0xffffff))
EQUAL(__mul24(i, j), int32_t(int64_t(int32_t(a << 8) >> 8) * (int32_t(b << 8) >> 8)))
EQUAL(__hadd(i, j), (int64_t(i) + j) >> 1)
EQUAL(__sad(i, j, c), uint32_t(std::abs(int64_t(i) - j) + c))
EQUAL(__usad(a, b, c), uint32_t(std::abs(int64_t(a) - b) + c))
EQUAL(__popc(~a) + __popcll(B), __builtin_popcount(~a) + __builtin_popcountll(B))
EQUAL(__clz(a) + 99 * __clzll(B), (a ? __builtin_clz(a) : 32) + 99 * (B ? __builtin_clzll(B) : 64))
EQUAL(__ffs(a) + 99 * __ffsll(B), __builtin_ffs(a) + 99 * __builtin_ffsll(B))
EQUAL(__brev(a) + __brevll(B), reversed(a, 32) + reversed(B, 64))
EQUAL(__byte_perm(a, b, c), permuted(uint64_t(b) << 32 | a, c, false))
EQUAL(PTX("prmt.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), permuted(uint64_t(b) << 32 | a, c, true))
EQUAL(__funnelshift_l(a, b, c), (uint64_t(b) << 32 | a) << (c & 31) >> 32)
EQUAL(__funnelshift_lc(a, b, c), (uint64_t(b) << 32 | a) << std::min(c, 32u) >> 32)
EQUAL(__funnelshift_r(a, b, c), uint32_t((uint64_t(b) << 32 | a) >> (c & 31)))
EQUAL(__funnelshift_rc(a, b, c), uint32_t((uint64_t(b) << 32 | a) >> std::min(c, 32u)))
EQUAL(PTX("shr.s32 %0, %1, %2;", "r"(a), "r"(b)), uint32_t(i >> std::min(b, 31u)))
EQUAL(PTX("bfe.u32 %0, %1, %2, %3;", "r"(a), "r"(b & 15), "r"(c & 15)), a >> (b & 15) & ((1 << (c & 15)) - 1))
EQUAL(PTX("bfe.s32 %0, %1, %2, 5;", "r"(a), "r"(b & 15)), uint32_t(int32_t(a << (27 - (b & 15))) >> 27))
EQUAL(PTX("bfi.b32 %0, %1, %2, %3, 6;", "r"(a), "r"(b), "r"(c & 15)), (b & ~(63 << (c & 15))) | (a & 63) << (c & 15))
EQUAL(PTX("bfind.s32 %0, %1;", "r"(a)), uint32_t(30 - __builtin_clrsb(i)))
EQUAL(PTX("add.sat.s32 %0, %1, %2;", "r"(a), "r"(b)), uint32_t(std::clamp<int64_t>(int64_t(i) + j, INT32_MIN, INT32_MAX)))
EQUAL(PTX("cvt.sat.s8.s32 %0, %1;", "r"(a)), uint32_t(std::clamp(i, -128, 127)))
EQUAL(PTX("cvt.sat.u16.s32 %0, %1;", "r"(a)), std::clamp(i, 0, 65535))
EQUAL(__dp4a(a, b, c), (dot<uint8_t, uint8_t>(a, b, c)))
EQUAL(uint32_t(__dp4a(i, j, k)), (dot<int8_t, int8_t>(a, b, c)))
EQUAL(uint32_t(__dp2a_lo(i, j, k)), (dot<int16_t, int8_t>(a, b, c)))
EQUAL(__dp2a_hi(a, b, c), (dot<uint16_t, uint8_t>(a, b >> 16, c)))
EQUAL(__vadd2(a, b), packed<uint16_t>(a, b, [](int p, int q) { return p + q; }))
EQUAL(__vsub2(a, b), packed<uint16_t>(a, b, [](int p, int q) { return p - q; }))
EQUAL(__vsubss2(a, b), packed<int16_t>(a, b, [](int p, int q) { return std::clamp(p - q, -32768, 32767); }))
EQUAL(__vsubus4(a, b), packed<uint8_t>(a, b, [](int p, int q) { return std::max(p - q, 0); }))
EQUAL(__vaddus2(a, b), packed<uint16_t>(a, b, [](int p, int q) { return std::min(p + q, 65535); }))
EQUAL(__vmins4(a, b), packed<int8_t>(a, b, [](int p, int q) { return std::min(p, q); }))
EQUAL(PTX("sub.sat.s32 %0, %1, %2;", "r"(a), "r"(b)), uint32_t(std::clamp<int64_t>(int64_t(i) - j, INT32_MIN, INT32_MAX)))
EQUAL(__vsub4(a, b), packed<uint8_t>(a, b, [](int p, int q) { return p - q; }))
EQUAL(__vabsdiffu4(a, b), packed<uint8_t>(a, b, [](int p, int q) { return std::abs(p - q); }))
EQUAL(__vabsdiffs4(a, b), packed<int8_t>(a, b, [](int p, int q) { return std::abs(p - q); }))
EQUAL(__vsadu4(a, b), (dot<uint8_t, uint8_t>(packed<uint8_t>(a, b, [](int p, int q) { return std::abs(p - q); }), 0x01010101, 0)))
EQUAL(__vmaxs2(a, b), packed<int16_t>(a, b, [](int p, int q) { return std::max(p, q); }))
EQUAL(__vminu2(a, b), packed<uint16_t>(a, b, [](int p, int q) { return std::min(p, q); }))
EQUAL(__vaddss4(a, b), packed<int8_t>(a, b, [](int p, int q) { return std::clamp(p + q, -128, 127); }))
EQUAL(__vimax_s32_relu(i, j), std::max({i, j, 0}))
EQUAL(__vimin3_u32(a, b, c), std::min({a, b, c}))
EQUAL(__viaddmin_s32_relu(i, j, k), std::max(std::min(int32_t(a + b), k), 0))
EQUAL(([&] { bool first; return __vibmax_s32(i, j, &first) ^ first; }()), std::max(i, j) ^ (i >= j))

RUN_CASES("integers")
