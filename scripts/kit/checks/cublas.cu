// A product of a closed library, whose kernels only the GPU back end can record.
#include <cublas_v2.h>

#include "../apps/common.cuh"

int main(int argc, char** argv) {
    constexpr int n = 256;
    start("cublas", argc, argv);
    const DeviceArray<float> ones(std::vector<float>(n * n, 1)), product(n * n);
    const float one = 1, zero = 0;
    cublasHandle_t handle;
    require(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS);
    require(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, ones, n, ones, n, &zero, product, n) ==
            CUBLAS_STATUS_SUCCESS);
    const std::vector<float> result = product.read();
    return finish(result == std::vector<float>(n * n, n), fnv1a(result));
}
