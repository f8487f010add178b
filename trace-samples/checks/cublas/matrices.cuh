// Matrices whose type is chosen at run time, with a copy on the host.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <complex>
#include <cstring>

#include "library.cuh"

using Number = std::complex<double>;

struct Type {
    const char* name;
    cudaDataType code;
    size_t bytes;
    // The relative error of a rounded result.
    double tolerance;
    Number (*read)(const char*);
    void (*write)(char*, Number);

    bool is(const char* other) const { return !std::strcmp(name, other); }
    bool is_complex() const { return name[0] == 'c'; }
};

template <class T, class Wide>
Type real_type(const char* name, cudaDataType code, double tolerance) {
    return {name, code, sizeof(T), tolerance, [](const char* at) { return Number(Wide(*(const T*)at)); },
            [](char* at, Number value) {
                const bool lacks_nan = std::is_integral_v<T> && std::isnan(value.real());
                *(T*)at = T(Wide(lacks_nan ? 99 : value.real()));
            }};
}

template <class T>
Type complex_type(const char* name, cudaDataType code, double tolerance) {
    return {name, code, sizeof(T), tolerance, [](const char* at) { return Number(*(const T*)at); },
            [](char* at, Number value) { *(T*)at = T(value); }};
}

inline const Type& type_named(const std::string& name) {
    static const Type types[] = {
        real_type<__half, float>("f16", CUDA_R_16F, 0x1p-10),
        real_type<__nv_bfloat16, float>("bf16", CUDA_R_16BF, 0x1p-7),
        real_type<float, float>("f32", CUDA_R_32F, 1e-5),
        real_type<double, double>("f64", CUDA_R_64F, 1e-12),
        real_type<int8_t, int>("i8", CUDA_R_8I, 0),
        real_type<int, int>("i32", CUDA_R_32I, 0),
        real_type<__nv_fp8_e4m3, float>("e4m3", CUDA_R_8F_E4M3, 0x1p-3),
        real_type<__nv_fp8_e5m2, float>("e5m2", CUDA_R_8F_E5M2, 0x1p-2),
        complex_type<std::complex<float>>("c32", CUDA_C_32F, 1e-5),
        complex_type<std::complex<double>>("c64", CUDA_C_64F, 1e-12),
    };
    const Type* found =
        std::find_if(std::begin(types), std::end(types), [&](const Type& type) { return type.name == name; });
    REQUIRE(found != std::end(types));
    return *found;
}

// Where the elements of a batch of matrices lie: `pad` more to a line than it needs, and `shift` after an aligned
// address.
struct Layout {
    int batches = 1, pad = 0, shift = 0;
    bool is_row_major = false;
};

// The elements are small integers, so that sums are exact in any order. The gaps between them hold NaN, or 99.
class Matrix {
public:
    const Type& type;
    const int rows, columns;
    const Layout layout;
    const int64_t ld = std::max(1, layout.is_row_major ? columns : rows) + layout.pad;
    const int64_t stride = ld * (layout.is_row_major ? rows : columns);

    Matrix(const Type& type, int rows, int columns, Layout layout = {}, bool is_all_gaps = false)
        : type(type),
          rows(rows),
          columns(columns),
          layout(layout),
          host_((layout.shift + stride * layout.batches + 1) * type.bytes) {
        static Lcg random(7);
        const auto small = [] { return double(random.below(7)) - 3; };
        for (size_t at = 0; at < host_.size(); at += type.bytes) type.write(&host_[at], NAN);
        if (!is_all_gaps)
            for_each([&](int batch, int row, int column) { set(batch, row, column, {small(), small()}); });
        CHECK(cudaMalloc(&device_, host_.size()));
        upload();
    }
    Matrix(const Matrix&) = delete;
    ~Matrix() { cudaFree(device_); }

    template <class Visit>
    void for_each(Visit visit) const {
        for (int batch = 0; batch < layout.batches; batch++)
            for (int column = 0; column < columns; column++)
                for (int row = 0; row < rows; row++) visit(batch, row, column);
    }

    char* address(int batch = 0) const { return device_ + offset(batch, 0, 0); }
    Number at(int batch, int row, int column) const { return type.read(&host_[offset(batch, row, column)]); }
    Number at(Operation operation, int batch, int row, int column) const {
        return operation == OP_N   ? at(batch, row, column)
               : operation == OP_T ? at(batch, column, row)
                                   : conj(at(batch, column, row));
    }
    void set(int batch, int row, int column, Number value) { type.write(&host_[offset(batch, row, column)], value); }
    void upload() { CHECK(cudaMemcpy(device_, host_.data(), host_.size(), cudaMemcpyHostToDevice)); }

    DeviceArray<char*> list() const {
        std::vector<char*> addresses;
        for (int batch = 0; batch < layout.batches; batch++) addresses.push_back(address(batch));
        return DeviceArray<char*>(addresses);
    }

    // Insists that the device holds `want(batch, row, column)`, and has left the gaps alone. `want` may read this
    // matrix. It is asked only about one element in `sparseness`.
    template <class Want>
    void expect(Want want, uint32_t sparseness = 1) {
        std::vector<char> result(host_.size());
        CHECK(cudaMemcpy(result.data(), device_, result.size(), cudaMemcpyDeviceToHost));
        Lcg random(3);
        for_each([&](int batch, int row, int column) {
            const size_t at = offset(batch, row, column);
            if (random.below(sparseness) == 0) {
                const Number got = type.read(&result[at]), wanted = want(batch, row, column);
                const bool is_near = abs(got - wanted) <= type.tolerance * std::max(1.0, abs(wanted));
                if (!is_near)
                    std::printf("(%d, %d) of matrix %d is %g, not %g\n", row, column, batch, got.real(), wanted.real());
                require(is_near);
            }
            std::memcpy(&host_[at], &result[at], type.bytes);
        });
        REQUIRE(result == host_);
    }

private:
    size_t offset(int batch, int64_t row, int64_t column) const {
        return (layout.shift + batch * stride + (layout.is_row_major ? row * ld + column : column * ld + row)) *
               type.bytes;
    }

    std::vector<char> host_;
    char* device_;
};

// Alpha or beta, on the host and on the device.
struct Scalar {
    alignas(16) char host[16];
    Matrix device;

    Scalar(const Type& type, Number value) : device(type, 1, 1) {
        type.write(host, value);
        device.set(0, 0, 0, value);
        device.upload();
    }
    Number value() const { return device.at(0, 0, 0); }
    const void* address(bool is_on_device = false) const { return is_on_device ? device.address() : host; }
};
