// The calls of cuBLAS other than those of products.cuh, and their refusals.
#pragma once

#include "matrices.cuh"

// `gemm`, `gemv` and `dot` of one type, in each form. `Int` is `int64_t` for the `_64` twins.
template <class Int>
void check_typed_calls(const std::string& letter, const Type& type) {
    const Object library("");
    const auto call = [&](const std::string& name, auto... arguments) {
        SUCCEED(letter + name + (sizeof(Int) == 8 ? "_64" : ""), library.handle, arguments...);
    };
    const Int m = 13, n = 6, k = 9, batches = 2, padded = m + 2;
    const Scalar scalars[] = {{type, {2, 1}}, {type, -1}};
    const void *alpha = scalars[0].address(), *beta = scalars[1].address();
    const Matrix a(type, k, m, {batches}), b(type, k, n, {batches});
    Matrix c(type, m, n, {batches, 2});
    // The vectors are rows of matrices. The increment of x is negative, so it runs backwards.
    const Matrix x(type, 1, k, {batches, 2});
    Matrix y(type, 1, m, {batches, 1});
    const auto list_a = a.list(), list_b = b.list(), list_c = c.list(), list_x = x.list(), list_y = y.list();
    const auto expect = [&](Matrix& result, int count) {
        const bool is_gemv = &result == &y;
        result.expect([&](int batch, int row, int column) {
            Number sum = 0;
            for (int i = 0; i < k; i++)
                sum += a.at(OP_C, batch, is_gemv ? column : row, i) *
                       (is_gemv ? x.at(batch, 0, k - 1 - i) : b.at(batch, i, column));
            const Number old = result.at(batch, row, column);
            return batch < count ? scalars[0].value() * sum - old : old;
        });
    };

    call(letter == "H" ? "gemm" : "gemm_v2", OP_C, OP_N, m, n, k, alpha, a.address(), k, b.address(), k, beta,
         c.address(), padded);
    expect(c, 1);
    call("gemmStridedBatched", OP_C, OP_N, m, n, k, alpha, a.address(), k, a.stride, b.address(), k, b.stride, beta,
         c.address(), padded, c.stride, batches);
    expect(c, batches);
    call("gemmBatched", OP_C, OP_N, m, n, k, alpha, &*list_a, k, &*list_b, k, beta, &*list_c, padded, batches);
    expect(c, batches);
    if (letter == "H") return;

    call("gemv_v2", OP_C, k, m, alpha, a.address(), k, x.address(), Int(-3), beta, y.address(), Int(2));
    expect(y, 1);
    call("gemvStridedBatched", OP_C, k, m, alpha, a.address(), k, a.stride, x.address(), Int(-3), x.stride, beta,
         y.address(), Int(2), y.stride, batches);
    expect(y, batches);
    call("gemvBatched", OP_C, k, m, alpha, &*list_a, k, &*list_x, Int(-3), beta, &*list_y, Int(2), batches);
    expect(y, batches);

    Number want = 0;
    for (int i = 0; i < k; i++) want += conj(x.at(0, 0, i)) * b.at(0, i, 0);
    Scalar result(type, NAN);
    const char* dot = type.is_complex() ? "dotc_v2" : "dot_v2";
    call(dot, k, x.address(), Int(3), b.address(), Int(1), result.host);
    REQUIRE(type.read(result.host) == want);
    SUCCEED("SetPointerMode_v2", library.handle, DEVICE_POINTERS);
    call(dot, k, x.address(), Int(3), b.address(), Int(1), result.device.address());
    result.device.expect([&](int, int, int) { return want; });
}

inline void check_settings_and_copies() {
    const Object library("");
    int version = 0, major = 0, mode = -1;
    SUCCEED("GetVersion_v2", library.handle, &version);
    SUCCEED("GetProperty", MAJOR_VERSION, &major);
    REQUIRE(major == CUDART_VERSION / 1000 && version / 10000 == major &&
            cublas<size_t>("LtGetVersion") == size_t(version));
    REQUIRE(cublas<const char*>("GetStatusName", NOT_SUPPORTED) == std::string("CUBLAS_STATUS_NOT_SUPPORTED"));
    SUCCEED("SetMathMode", library.handle, TF32_MATH);
    SUCCEED("GetMathMode", library.handle, &mode);
    REQUIRE(mode == TF32_MATH);

    const Object operation("LtMatmulDesc", COMPUTE_32F, CUDA_R_32F);
    size_t bytes = 0;
    operation.set(TRANSB, OP_T);
    SUCCEED("LtMatmulDescGetAttribute", operation.handle, TRANSB, &mode, sizeof mode, &bytes);
    REQUIRE(mode == OP_T && bytes == sizeof mode);

    uint64_t algorithm[8];
    int splits = 4, id = 0;
    SUCCEED("LtMatmulAlgoInit", library.handle, COMPUTE_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F,
            10, algorithm);
    SUCCEED("LtMatmulAlgoConfigSetAttribute", algorithm, SPLITS, &splits, sizeof splits);
    SUCCEED("LtMatmulAlgoConfigGetAttribute", algorithm, SPLITS, &mode, sizeof mode, nullptr);
    SUCCEED("LtMatmulAlgoConfigGetAttribute", algorithm, ID, &id, sizeof id, nullptr);
    REQUIRE(mode == splits && id == 10);

    // A matrix of 2 by 3 gets a leading dimension of 3, and then its second row comes back.
    const std::vector<int> numbers = {1, 2, 3, 4, 5, 6};
    std::vector<int> row(3);
    const DeviceArray<int> device(9);
    SUCCEED("SetMatrix", 2, 3, 4, numbers.data(), 2, &*device, 3);
    SUCCEED("GetVectorAsync_64", int64_t(3), int64_t(4), device + 1, int64_t(3), row.data(), int64_t(1),
            cudaStreamPerThread);
    REQUIRE(device.read() == std::vector{1, 2, 0, 3, 4, 0, 5, 6, 0} && row == std::vector{2, 4, 6});
}

inline void check_refusals() {
    const Object library("");
    const DeviceArray<float> data(64);
    const float one = 1;
    const auto gemm = [&](void* handle, int operation, int m, int lda, const float* a) {
        return cublas("Sgemm_v2", handle, operation, OP_N, m, 4, 4, &one, a, lda, &*data, 4, &one, &*data, 4);
    };
    REQUIRE(gemm(nullptr, OP_N, 4, 4, data) == NOT_INITIALIZED);
    REQUIRE(gemm(library.handle, 7, 4, 4, data) == INVALID_VALUE);
    REQUIRE(gemm(library.handle, OP_N, -1, 4, data) == INVALID_VALUE);
    REQUIRE(gemm(library.handle, OP_N, 4, 3, data) == INVALID_VALUE);
    REQUIRE(gemm(library.handle, OP_N, 4, 4, nullptr) == INVALID_VALUE);
    REQUIRE(gemm(library.handle, OP_N, 0, 4, nullptr) == SUCCESS);
    REQUIRE(cublas("Sgemv_v2", library.handle, OP_N, 4, 4, &one, &*data, 4, &*data, 0, &one, &*data, 1) ==
            INVALID_VALUE);
    REQUIRE(cublas("SgemmEx", library.handle, OP_N, OP_N, 4, 4, 4, &one, &*data, CUDA_R_16F, 4, &*data, CUDA_R_32F, 4,
                   &one, &*data, CUDA_R_32F, 4) == NOT_SUPPORTED);

    const Object operation("LtMatmulDesc", COMPUTE_32F, CUDA_R_32F);
    const Object wide("LtMatrixLayout", CUDA_R_32F, uint64_t(2), uint64_t(4), int64_t(2));
    REQUIRE(cublas("LtMatmulDescSetAttribute", operation.handle, TRANSA, &one, size_t(2)) == INVALID_VALUE);
    REQUIRE(cublas("LtMatmul", library.handle, operation.handle, &one, &*data, wide.handle, &*data, wide.handle, &one,
                   &*data, wide.handle, &*data, wide.handle, nullptr, nullptr, size_t(0), nullptr) == INVALID_VALUE);
}
