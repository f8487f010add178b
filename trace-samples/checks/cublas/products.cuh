// One product, described by a text such as "bf16 tn 256x128x64 beta=2 lt". After the type, the transposes and m, n and
// k come any of these:
//   out=TYPE, b=TYPE    the types of D and B, if they are not that of A
//   tf32, half          the compute type or the math mode
//   alpha=, beta=       2 and 0 by default; `device` puts them there
//   batch=, pad=, shift=, listed    as in `Layout`; `listed` passes arrays of addresses
//   lt                  cublasLtMatmul with a C of its own, for which there are also: rows, epilogue=, scales
//   graph               captures the call, and then launches the graph
#pragma once

#include <map>
#include <sstream>

#include "matrices.cuh"

struct Options {
    std::string input, transposes;
    int m, n, k;
    std::map<std::string, std::string> named;

    explicit Options(const std::string& text) {
        std::istringstream words(text);
        char times;
        REQUIRE(bool(words >> input >> transposes >> m >> times >> n >> times >> k));
        for (std::string word; words >> word;) named[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
    bool has(const char* name) const { return named.count(name); }
    int number(const char* name, int usual) const { return has(name) ? std::stoi(named.at(name)) : usual; }
    const Type& type(const char* name) const { return type_named(has(name) ? named.at(name) : input); }
    Operation operation(int i) const { return Operation(std::string("ntc").find(transposes[i])); }
};

inline double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

class Product {
public:
    explicit Product(const std::string& text) : options(text) {}

    void check() {
        cudaStream_t stream;
        CHECK(cudaStreamCreate(&stream));
        if (options.has("graph")) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        is_lt ? matmul(stream) : gemm(stream);
        if (options.has("graph")) {
            cudaGraph_t graph;
            cudaGraphExec_t executable;
            CHECK(cudaStreamEndCapture(stream, &graph));
            CHECK(cudaGraphInstantiate(&executable, graph));
            CHECK(cudaGraphLaunch(executable, stream));
        }
        CHECK(cudaStreamDestroy(stream));
        check_results();
    }

private:
    const Options options;
    const int m = options.m, n = options.n, k = options.k, epilogue = options.number("epilogue", 0);
    const Operation of_a = options.operation(0), of_b = options.operation(1);
    const bool is_lt = options.has("lt"), is_on_device = options.has("device"), has_scales = options.has("scales");
    const Layout layout{options.number("batch", 1), options.number("pad", 0), options.number("shift", 0),
                        options.has("rows")};
    const Type &input = type_named(options.input), &output = options.type("out");
    const Type& addend = output.name[0] == 'e' ? type_named("bf16") : output;
    const Type& scale = options.has("half") ? input : output.bytes >= 4 ? output : type_named("f32");
    const Compute compute = options.has("tf32") ? COMPUTE_TF32 : options.has("half") ? COMPUTE_16F
                          : output.name[0] == 'i' ? COMPUTE_32I : output.tolerance < 1e-9 ? COMPUTE_64F : COMPUTE_32F;
    const Scalar alpha{scale, {double(options.number("alpha", 2)), 1}}, beta{scale, double(options.number("beta", 0))};
    const Matrix a{input, of_a ? k : m, of_a ? m : k, layout}, b{options.type("b"), of_b ? n : k, of_b ? k : n, layout};
    // Where beta is zero, C holds NaN.
    Matrix c{addend, m, n, layout, beta.value() == 0.0}, separate{output, is_lt ? m : 0, n, layout, true};
    Matrix& d = is_lt ? separate : c;
    Matrix bias{addend, epilogue & BGRADB ? n : m, 1, {layout.batches}};
    Matrix auxiliary{addend, m, epilogue & AUX ? n : 0, {layout.batches}};
    const int64_t mask_ld = ceil_div(m, 128) * 128;
    const std::vector<uint32_t> old_mask = Lcg(5).words(epilogue & AUX ? mask_ld / 32 * n * layout.batches : 1);
    const DeviceArray<uint32_t> mask{old_mask};
    // A has a scale for each row, and B and D have one each.
    const Matrix scales_of_a{type_named("f32"), m, 1};
    const Scalar scale_of_b{type_named("f32"), 0.25}, scale_of_d{type_named("f32"), 0.125};
    Matrix largest{type_named("f32"), 1, 1};
    const DeviceArray<char*> list_a = a.list(), list_b = b.list(), list_c = c.list();

    void gemm(cudaStream_t stream) const {
        const Object library("");
        SUCCEED("SetStream_v2", library.handle, stream);
        SUCCEED("SetPointerMode_v2", library.handle, int(is_on_device));
        if (compute == COMPUTE_TF32) SUCCEED("SetMathMode", library.handle, TF32_MATH);
        const auto call = [&](const char* name, auto... operands) {
            SUCCEED(name, library.handle, of_a, of_b, m, n, k, alpha.address(is_on_device), operands...,
                    compute == COMPUTE_TF32 ? COMPUTE_32F : compute, DEFAULT_ALGORITHM);
        };
        const void* beta = this->beta.address(is_on_device);
        const int lda = a.ld, ldb = b.ld, ldc = c.ld;
        if (options.has("listed"))
            call("GemmBatchedEx", &*list_a, input.code, lda, &*list_b, b.type.code, ldb, beta, &*list_c, output.code,
                 ldc, layout.batches);
        else if (layout.batches == 1)
            call("GemmEx", a.address(), input.code, lda, b.address(), b.type.code, ldb, beta, c.address(), output.code,
                 ldc);
        else
            call("GemmStridedBatchedEx", a.address(), input.code, lda, a.stride, b.address(), b.type.code, ldb,
                 b.stride, beta, c.address(), output.code, ldc, c.stride, layout.batches);
    }

    struct Described : Object {
        explicit Described(const Matrix& matrix)
            : Object("LtMatrixLayout", matrix.type.code, uint64_t(matrix.rows), uint64_t(matrix.columns), matrix.ld) {
            set(ORDER, int(matrix.layout.is_row_major));
            set(BATCH_COUNT, matrix.layout.batches);
            set(BATCH_STRIDE, matrix.stride);
        }
    };

    void matmul(cudaStream_t stream) const {
        const Object library("Lt"), operation("LtMatmulDesc", compute, scale.code), preference("LtMatmulPreference");
        const Described layouts[] = {Described(a), Described(b), Described(c), Described(d)};
        operation.set(TRANSA, of_a), operation.set(TRANSB, of_b), operation.set(POINTER_MODE, int(is_on_device));
        if (epilogue) {
            const bool is_mask = epilogue & (RELU | DRELU);
            operation.set(EPILOGUE, epilogue), operation.set(BIAS_POINTER, bias.address()),
                operation.set(BIAS_STRIDE, bias.stride);
            operation.set(AUX_POINTER, is_mask ? (void*)mask : auxiliary.address());
            operation.set(AUX_LD, is_mask ? mask_ld : auxiliary.ld),
                operation.set(AUX_STRIDE, is_mask ? mask_ld * n : auxiliary.stride);
        }
        if (has_scales) {
            operation.set(A_SCALE, scales_of_a.address()), operation.set(A_SCALE_MODE, 3),
                operation.set(AMAX_D, largest.address());
            operation.set(B_SCALE, scale_of_b.address(true)), operation.set(D_SCALE, scale_of_d.address(true));
        }
        uint64_t algorithm[12];
        int found = 0;
        SUCCEED("LtMatmulAlgoGetHeuristic", library.handle, operation.handle, layouts[0].handle, layouts[1].handle,
                layouts[2].handle, layouts[3].handle, preference.handle, 1, algorithm, &found);
        REQUIRE(found == 1);
        SUCCEED("LtMatmul", library.handle, operation.handle, alpha.address(is_on_device), a.address(),
                layouts[0].handle, b.address(), layouts[1].handle, beta.address(is_on_device), c.address(),
                layouts[2].handle, d.address(), layouts[3].handle, algorithm, nullptr, size_t(0), stream);
    }

    Number before_activation(int batch, int row, int column) const {
        Number sum = 0;
        for (int i = 0; i < k; i++) sum += a.at(of_a, batch, row, i) * b.at(of_b, batch, i, column);
        if (has_scales) sum *= scales_of_a.at(0, row, 0) * scale_of_b.value();
        sum *= alpha.value();
        if (beta.value() != 0.0) sum += beta.value() * c.at(batch, row, column);
        return epilogue & BIAS ? sum + bias.at(batch, row, 0) : sum;
    }

    bool is_set(const std::vector<uint32_t>& bits, int batch, int row, int column) const {
        return bits[((batch * n + column) * mask_ld + row) / 32] >> row % 32 & 1;
    }

    void check_results() {
        // The host checks a sample of a large product.
        const uint32_t sparseness = 1 + double(m) * n * k * layout.batches / 2e7;
        const std::vector<uint32_t> new_mask = mask.read();
        double magnitude = 0;
        d.expect([&](int batch, int row, int column) -> Number {
            const Number value = before_activation(batch, row, column);
            const double x = value.real();
            magnitude = std::max(magnitude, std::fabs(x));
            if (epilogue & RELU && epilogue & AUX) REQUIRE(is_set(new_mask, batch, row, column) == (x > 0));
            if (epilogue & RELU) return std::max(x, 0.0);
            if (epilogue & GELU) return gelu(x);
            if (epilogue & DRELU) return is_set(old_mask, batch, row, column) ? x : 0;
            if (epilogue & DGELU) {
                const double input = auxiliary.at(batch, row, column).real();
                return x * (gelu(input + 1e-5) - gelu(input - 1e-5)) / 2e-5;
            }
            if (output.is("i8")) return std::clamp(x, -128.0, 127.0);
            return has_scales && output.bytes == 1 ? value * scale_of_d.value() : value;
        }, sparseness);
        if (has_scales) largest.expect([&](int, int, int) { return magnitude; });
        if (epilogue & GELU)
            auxiliary.expect([&](int batch, int row, int column) { return before_activation(batch, row, column); });
        if (epilogue & (BGRAD | BGRADA | BGRADB))
            bias.expect([&](int batch, int row, int) {
                Number sum = 0;
                for (int i = 0; i < (epilogue & BGRAD ? n : k); i++)
                    sum += epilogue & BGRAD    ? d.at(batch, row, i)
                           : epilogue & BGRADA ? a.at(of_a, batch, row, i)
                                               : b.at(of_b, batch, i, row);
                return sum;
            });
    }
};
