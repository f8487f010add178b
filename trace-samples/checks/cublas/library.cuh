// Calling cuBLAS without its headers. A call's prototype follows from the types of its arguments.
#pragma once

#include <dlfcn.h>

#include <string>

#include "../expect.cuh"

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum Operation { OP_N, OP_T, OP_C };
enum Compute { COMPUTE_16F = 64, COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32I = 72, COMPUTE_TF32 = 77 };
enum { TF32_MATH = 3, DEVICE_POINTERS = 1, DEFAULT_ALGORITHM = -1 };

enum LayoutAttribute { ORDER = 1, BATCH_COUNT = 5, BATCH_STRIDE = 6 };
enum MatmulAttribute {
    POINTER_MODE = 2, TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS_POINTER = 8, BIAS_STRIDE = 10, AUX_POINTER = 11,
    AUX_LD = 12, AUX_STRIDE = 13, A_SCALE = 17, B_SCALE = 18, D_SCALE = 20, AMAX_D = 21, A_SCALE_MODE = 31,
};
enum AlgorithmAttribute { ID = 0, SPLITS = 2 };
// An epilogue is a sum of these.
enum { RELU = 2, BIAS = 4, DRELU = 8, BGRAD = 16, GELU = 32, DGELU = 64, AUX = 128, BGRADA = 256, BGRADB = 512 };

// `name` leaves out "cublas".
template <class Result = Status, class... Arguments>
Result cublas(const std::string& name, Arguments... arguments) {
    const std::string file =
        (name.find("Lt") ? "libcublas.so." : "libcublasLt.so.") + std::to_string(CUDART_VERSION / 1000);
    void* library = dlopen(file.c_str(), RTLD_NOW);
    REQUIRE(library);
    // Linked programs ask for this version of the symbol.
    void* function = dlvsym(library, ("cublas" + name).c_str(), file.c_str());
    REQUIRE(function);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

#define SUCCEED(...) REQUIRE(cublas(__VA_ARGS__) == SUCCESS)

// A handle, or a descriptor of cuBLASLt.
class Object {
public:
    template <class... Arguments>
    explicit Object(const std::string& kind, Arguments... arguments) : kind_(kind) {
        SUCCEED(kind + (kind.empty() ? "Create_v2" : "Create"), &handle, arguments...);
    }
    Object(const Object&) = delete;
    ~Object() { SUCCEED(kind_ + (kind_.empty() ? "Destroy_v2" : "Destroy"), handle); }

    template <class T>
    void set(int attribute, T value) const {
        SUCCEED(kind_ + "SetAttribute", handle, attribute, &value, sizeof value);
    }

    void* handle;

private:
    std::string kind_;
};
