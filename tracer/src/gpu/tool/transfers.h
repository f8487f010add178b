// The two ends of a copy, as the trace gives them.
#pragma once
#include <optional>

#include "nvbit.h"

namespace warpline {

// What stands for the host's side.
constexpr CUdeviceptr PAGEABLE = 0, PINNED = 1;

// `address` itself, unless it is the host's. The driver does not know pageable memory.
inline CUdeviceptr side(CUdeviceptr address) {
    unsigned type = CU_MEMORYTYPE_HOST;
    const CUresult status = cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    return status != CUDA_SUCCESS || !type ? PAGEABLE : type == CU_MEMORYTYPE_HOST ? PINNED : address;
}

inline CUdeviceptr on_host(const void* address) {
    return side((CUdeviceptr)address) == PINNED ? PINNED : PAGEABLE;
}

struct Transfer {
    CUdeviceptr destination, source;
    size_t bytes;
};

// The trace has no pitch, so the rows count as one range. There is none for an array, whose address is not known.
template <class Rows>
std::optional<Transfer> transfer_of_rows(const Rows& rows, size_t to_row, size_t from_row, size_t count) {
    if (rows.dstMemoryType == CU_MEMORYTYPE_ARRAY || rows.srcMemoryType == CU_MEMORYTYPE_ARRAY) return {};
    const auto start = [](CUmemorytype type, const void* host, CUdeviceptr device, size_t offset) {
        return type == CU_MEMORYTYPE_HOST ? on_host(host) : side(device + offset);
    };
    return Transfer{start(rows.dstMemoryType, rows.dstHost, rows.dstDevice, to_row * rows.dstPitch + rows.dstXInBytes),
                    start(rows.srcMemoryType, rows.srcHost, rows.srcDevice, from_row * rows.srcPitch + rows.srcXInBytes),
                    rows.WidthInBytes * count};
}

inline std::optional<Transfer> transfer_of(const CUDA_MEMCPY2D& rows) {
    return transfer_of_rows(rows, rows.dstY, rows.srcY, rows.Height);
}

inline std::optional<Transfer> transfer_of(const CUDA_MEMCPY3D& box) {
    return transfer_of_rows(box, box.dstZ * box.dstHeight + box.dstY, box.srcZ * box.srcHeight + box.srcY,
                            box.Height * box.Depth);
}

}  // namespace warpline
