// The types of elements. NVRTC has no headers, so those that C++ lacks are defined here. Every function of these files
// is a device function, and ../variant.rs writes `variant.cuh`, which has the constants and types that they use.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
// No pointer reaches a single one.
struct bit {};

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

constexpr int lesser(int a, int b) { return a < b ? a : b; }
constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

struct f16 {
    u16 bits;

    f16() = default;
    explicit f16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct bf16 {
    u16 bits;

    bf16() = default;
    explicit bf16(float value) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        const u32 word = __float_as_uint(value);
        bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
    }
    operator float() const { return __uint_as_float(u32(bits) << 16); }
};

// The instructions convert two values at a time.
template <int EXPONENT_BITS>
struct Float8 {
    u8 bits;

    Float8() = default;
    explicit Float8(float value) {
        u16 pair;
        if constexpr (EXPONENT_BITS == 4) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
        else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
        bits = pair;
    }
    operator float() const {
        u32 pair = bits << 8;
        if constexpr (EXPONENT_BITS == 4) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(bits)));
        f16 half;
        half.bits = pair;
        return half;
    }
};
using e4m3 = Float8<4>;
using e5m2 = Float8<5>;

struct i8 {
    signed char value;

    i8() = default;
    explicit i8(float real) : value(max(-128, min(127, __float2int_rn(real)))) {}
    operator int() const { return value; }
};

template <class T>
struct Complex {
    T re, im;

    Complex() = default;
    Complex(T re, T im = 0) : re(re), im(im) {}
    Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
    void operator+=(Complex z) { re += z.re, im += z.im; }
    bool operator!=(Complex z) const { return re != z.re || im != z.im; }
};
using c32 = Complex<float>;
using c64 = Complex<double>;

template <bool IS_CONJUGATED, class T>
T conjugate_if(T value) {
    if constexpr (IS_CONJUGATED) value.im = -value.im;
    return value;
}

// The built-in type through which one instruction moves this many bytes.
template <int BYTES> struct Bits;
template <> struct Bits<1> { u8 word; };
template <> struct Bits<2> { u16 word; };
template <> struct Bits<4> { u32 word; };
template <> struct Bits<8> { uint2 word; };
template <> struct Bits<16> { uint4 word; };

// Neighbours in memory. Their address is a multiple of their size, or of 16 bytes if that is less.
template <class T, int N>
struct Vector {
    static constexpr int PIECE_BYTES = lesser(16, N * sizeof(T)), PIECES = N * sizeof(T) / PIECE_BYTES;
    union {
        Bits<PIECE_BYTES> pieces[PIECES];
        T values[N];
    };

    T& operator[](int i) { return values[i]; }
    T operator[](int i) const { return values[i]; }

    static Vector load(const T* from) {
        Vector vector;
        for (int i = 0; i < PIECES; i++)
            vector.pieces[i].word = reinterpret_cast<const Bits<PIECE_BYTES>*>(from)[i].word;
        return vector;
    }
    static Vector load_or_zero(const T* from, bool exists) {
        Vector vector = {};
        if (exists) vector = load(from);
        return vector;
    }
    void store(T* to) const {
        for (int i = 0; i < PIECES; i++) reinterpret_cast<Bits<PIECE_BYTES>*>(to)[i].word = pieces[i].word;
    }
};
