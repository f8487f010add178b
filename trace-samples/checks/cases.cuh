// Tables of expressions. Each is evaluated on the device for edge cases and seeded inputs, and compared with the host.
#pragma once

#include <cfenv>
#include <cstring>

#include "../apps/common.cuh"

#define BOTH __host__ __device__ inline

template <class To, class From>
BOTH To bits_as(From from) {
    To to{};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Three operands of each type.
struct Inputs {
    uint64_t A, B, C;
    double X, Y, Z;
    uint32_t a, b, c;
    float x, y, z;
};

// A result, with what is needed to compare it: any NaN equals any other.
struct Output {
    uint64_t bits;
    double value;
    BOTH Output() : bits(0), value(0) {}
    BOTH Output(float v) : bits(bits_as<uint32_t>(v)), value(v) {}
    BOTH Output(double v) : bits(bits_as<uint64_t>(v)), value(v) {}
    template <class Integer>
    BOTH Output(Integer v) : bits(uint64_t(v)), value(0) {}
};

inline std::vector<Inputs> make_inputs(int count) {
    const uint32_t words[] = {0, 1, 2, 31, 32, 33, 0x7f, 0x80, 0xffff, 0x8000, 0x7fffffff, 0x80000000, ~1u, ~0u};
    const double reals[] = {0,     -0.0,   1,     -1,     0.5,    1.5,    2.5,    -2.5,     65504,     65520, 6e-8, 1e-40,
                            -1e-40, 1.2e-38, 3e38, -3e38, 2.2e9, -2.2e9, 1e19,  1e308, 1e-310, INFINITY, -INFINITY, NAN};
    Lcg rng(1);
    auto word = [&] { return rng.below(3) ? rng.next() >> rng.below(3) * 12 : words[rng.below(std::size(words))]; };
    auto wide = [&] { return uint64_t(word()) << 32 | word(); };
    auto real = [&] {
        if (!rng.below(4)) return reals[rng.below(std::size(reals))];
        return std::ldexp(double(int64_t(uint64_t(rng.next()) << 32 | rng.next())), int(rng.below(12)) - 67);
    };
    std::vector<Inputs> inputs(count);
    for (Inputs& in : inputs)
        in = {wide(), wide(), wide(), real(), real(), real(), word(), word(), word(), float(real()), float(real()), float(real())};
    return inputs;
}

struct Case {
    const char* text;
    double tolerance;
    int rounding;
    Output (*host)(const Inputs&);
};

inline std::vector<Case> cases;

// Case N is the specialisation for N, and `__COUNTER__` numbers them.
template <int N>
__device__ Output on_device(const Inputs&);
constexpr int FIRST_CASE = __COUNTER__ + 1;

#define UNPACK(in) \
    [[maybe_unused]] const uint64_t A = in.A, B = in.B, C = in.C; \
    [[maybe_unused]] const double X = in.X, Y = in.Y, Z = in.Z; \
    [[maybe_unused]] const uint32_t a = in.a, b = in.b, c = in.c; \
    [[maybe_unused]] const float x = in.x, y = in.y, z = in.z; \
    [[maybe_unused]] const int32_t i = a, j = b, k = c; \
    [[maybe_unused]] const int64_t I = A, J = B

#define CASE(n, tolerance, rounding, device, host) \
    template <> \
    __device__ Output on_device<n - FIRST_CASE>(const Inputs& in) { UNPACK(in); return device; } \
    template <> \
    const bool registered<n> = \
        (cases.push_back({#device, tolerance, rounding, [](const Inputs& in) -> Output { UNPACK(in); return host; }}), true);

template <int N>
extern const bool registered;

#define EQUAL(device, host) CASE_N(__COUNTER__, 0, FE_TONEAREST, device, host)
#define SAME(expression) EQUAL(expression, expression)
#define ROUNDED(rounding, device, host) CASE_N(__COUNTER__, 0, rounding, device, host)
#define NEAR(tolerance, device, host) CASE_N(__COUNTER__, tolerance, FE_TONEAREST, device, host)
#define CASE_N(...) CASE(__VA_ARGS__)

#ifdef UNIFORM
// A block of one thread takes each input from constant memory, so that the compiler can use the uniform datapath.
constexpr int INPUTS = 768, THREADS = 1;
__constant__ Inputs constant_inputs[INPUTS];

template <int N>
__global__ void evaluate(const Inputs*, Output* outputs) {
    Output output = on_device<N>(constant_inputs[blockIdx.x]);
    output.bits ^= threadIdx.x * 0x100000001ull;
    outputs[blockIdx.x + threadIdx.x] = output;
}
#else
constexpr int INPUTS = 1024, THREADS = 128;

template <int N>
__global__ void evaluate(const Inputs* inputs, Output* outputs) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    outputs[t] = on_device<N>(inputs[t]);
}
#endif

inline bool agree(const Output& got, const Output& want, double tolerance) {
    if (got.bits == want.bits || (std::isnan(got.value) && std::isnan(want.value))) return true;
    return tolerance > 0 && (got.value == want.value || near(got.value, want.value, tolerance));
}

template <int... N>
int run_cases(const char* name, std::integer_sequence<int, N...>) {
    workload_name = name;
    const auto inputs = make_inputs(INPUTS);
#ifdef UNIFORM
    CHECK(cudaMemcpyToSymbol(constant_inputs, inputs.data(), sizeof constant_inputs));
#endif
    DeviceArray<Inputs> d_inputs(inputs);
    DeviceArray<Output> d_outputs(inputs.size());
    void (*kernels[])(const Inputs*, Output*) = {evaluate<N>...};
    bool ok = true;
    for (size_t n = 0; n < cases.size(); n++) {
        kernels[n]<<<INPUTS / THREADS, THREADS>>>(d_inputs, d_outputs);
        const auto outputs = d_outputs.read();
        for (size_t t = 0; t < inputs.size(); t++) {
            std::fesetround(cases[n].rounding);
            const Output want = cases[n].host(inputs[t]);
            std::fesetround(FE_TONEAREST);
            if (agree(outputs[t], want, cases[n].tolerance)) continue;
            const Inputs& in = inputs[t];
            std::printf("case %zu, %s: got %#lx, not %#lx, for %#x %#x %#x, %#lx %#lx, %g %g %g\n", n, cases[n].text,
                        outputs[t].bits, want.bits, in.a, in.b, in.c, in.A, in.B, in.X, in.Y, in.Z);
            ok = false;
            break;
        }
    }
    return finish(ok, cases.size());
}

#define RUN_CASES(name) \
    int main() { return run_cases(name, std::make_integer_sequence<int, __COUNTER__ - FIRST_CASE>()); }
