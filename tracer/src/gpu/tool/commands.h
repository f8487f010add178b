// Reports the calls other than launches: allocations, copies, memsets, streams, events, waits and settings of L2.
#pragma once
#include "call.h"
#include "link.h"
#include "transfers.h"

namespace warpline {

// A copy of pageable memory up to this size travels with its command, so the host need not wait for it.
constexpr size_t QUEUED_COPY_BYTES = 64 << 10;

// One call that has succeeded.
class Command {
  public:
    Command(const Call& call, const Captures& captures) : call(call), captures(captures) {}

    void report() const {
        if (call.is_named("cuMemcpy")) return report_copy();
        if (call.is_named("cuMemset")) return report_memset();
        if (call.is_named("cuMem")) return report_allocation();
        report_ordering();
    }

  private:
    void report_allocation() const {
        switch (call.api) {
            ON(cuMemAlloc_v2, recorder().send(Kind::Allocate, *p.dptr, p.bytesize))
            ON(cuMemAllocManaged, recorder().send(Kind::Allocate, *p.dptr, p.bytesize))
            ON(cuMemAllocPitch_v2, recorder().send(Kind::Allocate, *p.dptr, *p.pPitch * p.Height))
            ON_BOTH(cuMemAllocAsync, _ptsz, recorder().send(Kind::Allocate, *p.dptr, p.bytesize))
            ON_BOTH(cuMemAllocFromPoolAsync, _ptsz, recorder().send(Kind::Allocate, *p.dptr, p.bytesize))
            ON(cuMemMap, recorder().send(Kind::Allocate, p.ptr, p.size))
            ON(cuMemFree_v2, recorder().send(Kind::SynchronizeDevice), recorder().send(Kind::Free, p.dptr))
            ON_BOTH(cuMemFreeAsync, _ptsz, recorder().send(Kind::Free, p.dptr))
            ON(cuMemAllocHost_v2, recorder().send(Kind::AllocateHost, *p.pp, p.bytesize))
            ON(cuMemHostAlloc, recorder().send(Kind::AllocateHost, *p.pp, p.bytesize))
            ON(cuMemFreeHost, recorder().send(Kind::SynchronizeDevice), recorder().send(Kind::Free, p.p))
            ON(cuMemUnmap, recorder().send(Kind::Free, p.ptr))
            default: break;
        }
    }

    void report_copy() const {
        switch (call.api) {
            ON_BOTH(cuMemcpyHtoD_v2, _ptds, copy(p.dstDevice, on_host(p.srcHost), p.ByteCount))
            ON_BOTH(cuMemcpyDtoH_v2, _ptds, copy(on_host(p.dstHost), p.srcDevice, p.ByteCount))
            ON_BOTH(cuMemcpyDtoD_v2, _ptds, copy(p.dstDevice, p.srcDevice, p.ByteCount))
            ON_BOTH(cuMemcpyPeer, _ptds, copy(p.dstDevice, p.srcDevice, p.ByteCount))
            ON_BOTH(cuMemcpy, _ptds, copy(side(p.dst), side(p.src), p.ByteCount))
            ON_BOTH(cuMemcpy2D_v2, _ptds, copy_rows(*p.pCopy))
            ON_BOTH(cuMemcpy2DUnaligned_v2, _ptds, copy_rows(*p.pCopy))
            ON_BOTH(cuMemcpy3D_v2, _ptds, copy_rows(*p.pCopy))
            ON_BOTH(cuMemcpyHtoDAsync_v2, _ptsz, copy(p.dstDevice, on_host(p.srcHost), p.ByteCount, p.hStream))
            ON_BOTH(cuMemcpyDtoHAsync_v2, _ptsz, copy(on_host(p.dstHost), p.srcDevice, p.ByteCount, p.hStream))
            ON_BOTH(cuMemcpyDtoDAsync_v2, _ptsz, copy(p.dstDevice, p.srcDevice, p.ByteCount, p.hStream))
            ON_BOTH(cuMemcpyPeerAsync, _ptsz, copy(p.dstDevice, p.srcDevice, p.ByteCount, p.hStream))
            ON_BOTH(cuMemcpyAsync, _ptsz, copy(side(p.dst), side(p.src), p.ByteCount, p.hStream))
            ON_BOTH(cuMemcpy2DAsync_v2, _ptsz, copy_rows(*p.pCopy, p.hStream))
            ON_BOTH(cuMemcpy3DAsync_v2, _ptsz, copy_rows(*p.pCopy, p.hStream))
            default: omit();
        }
    }

    void report_memset() const {
        switch (call.api) {
            ON_BOTH(cuMemsetD8_v2, _ptds, fill(p.dstDevice, p.N))
            ON_BOTH(cuMemsetD16_v2, _ptds, fill(p.dstDevice, 2 * p.N))
            ON_BOTH(cuMemsetD32_v2, _ptds, fill(p.dstDevice, 4 * p.N))
            ON_BOTH(cuMemsetD8Async, _ptsz, fill(p.dstDevice, p.N, p.hStream))
            ON_BOTH(cuMemsetD16Async, _ptsz, fill(p.dstDevice, 2 * p.N, p.hStream))
            ON_BOTH(cuMemsetD32Async, _ptsz, fill(p.dstDevice, 4 * p.N, p.hStream))
            ON_BOTH(cuMemsetD2D8_v2, _ptds, fill(p.dstDevice, p.Width * p.Height))
            ON_BOTH(cuMemsetD2D16_v2, _ptds, fill(p.dstDevice, 2 * p.Width * p.Height))
            ON_BOTH(cuMemsetD2D32_v2, _ptds, fill(p.dstDevice, 4 * p.Width * p.Height))
            ON_BOTH(cuMemsetD2D8Async, _ptsz, fill(p.dstDevice, p.Width * p.Height, p.hStream))
            ON_BOTH(cuMemsetD2D16Async, _ptsz, fill(p.dstDevice, 2 * p.Width * p.Height, p.hStream))
            ON_BOTH(cuMemsetD2D32Async, _ptsz, fill(p.dstDevice, 4 * p.Width * p.Height, p.hStream))
            default: omit();
        }
    }

    void report_ordering() const {
        switch (call.api) {
            ON(cuStreamCreate, recorder().send(Kind::CreateStream, *p.phStream, p.Flags & CU_STREAM_NON_BLOCKING))
            ON(cuStreamCreateWithPriority,
               recorder().send(Kind::CreateStream, *p.phStream, p.flags & CU_STREAM_NON_BLOCKING))
            ON(cuGreenCtxStreamCreate, recorder().send(Kind::CreateStream, *p.phStream, true))
            ON_BOTH(cuEventRecord, _ptsz, enqueue(Kind::RecordEvent, p.hStream, p.hEvent))
            ON_BOTH(cuEventRecordWithFlags, _ptsz, enqueue(Kind::RecordEvent, p.hStream, p.hEvent))
            ON_BOTH(cuStreamWaitEvent, _ptsz, enqueue(Kind::WaitEvent, p.hStream, p.hEvent))
            ON_BOTH(cuStreamSynchronize, _ptsz, enqueue(Kind::SynchronizeStream, p.hStream))
            ON(cuEventSynchronize, recorder().send(Kind::SynchronizeEvent, p.hEvent))
            // A query succeeds only when the work is done, so what the host does next comes after it.
            ON_BOTH(cuStreamQuery, _ptsz, enqueue(Kind::SynchronizeStream, p.hStream))
            ON(cuEventQuery, recorder().send(Kind::SynchronizeEvent, p.hEvent))
            case API_CUDA_cuCtxSynchronize:
            case API_CUDA_cuCtxSynchronize_v2: return recorder().send(Kind::SynchronizeDevice);
            ON(cuCtxSetLimit, set_limit(p.limit, p.value))
            case API_CUDA_cuCtxResetPersistingL2Cache: return recorder().send(Kind::ResetPersistingL2);
            case API_CUDA_cuProfilerStart: return recorder().send(Kind::Profiling, true);
            case API_CUDA_cuProfilerStop: return recorder().send(Kind::Profiling, false);
            case API_CUDA_cuGreenCtxCreate:
                return recorder().warn("the trace does not say which SMs a green context has, so replay uses them all");
            default: warn_of_lost_order();
        }
    }

    // The trace has no command for these.
    void warn_of_lost_order() const {
        for (const char* word : {"CtxRecordEvent", "CtxWaitEvent", "WaitValue", "BatchMemOp", "WaitExternalSem"}) {
            if (call.mentions(word) && !call.is_named("cuGraph")) {
                recorder().warn(std::string("calls of ") + call.name +
                                " are not in the trace, so replay may overlap work that they order");
            }
        }
    }

    // Sends a command whose first field is its stream, unless it went into a graph.
    template <class... Values>
    void enqueue(Kind kind, CUstream handle, const Values&... values) const {
        const CUstream stream = call.stream(handle);
        if (!captures.include(stream)) recorder().send(kind, stream_key(stream), values...);
    }

    static void set_limit(CUlimit limit, size_t bytes) {
        if (limit == CU_LIMIT_PERSISTING_L2_CACHE_SIZE) recorder().send(Kind::SetPersistingL2, bytes);
    }

    // The host's side is PAGEABLE or PINNED. Even an asynchronous copy blocks if the driver has to stage it.
    void copy(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream = nullptr) const {
        if (destination > PINNED || source > PINNED) enqueue(Kind::Copy, stream, destination, source, bytes);
        const bool is_staged = destination == PAGEABLE || (source == PAGEABLE && bytes > QUEUED_COPY_BYTES);
        const bool blocks_host = call.mentions("Async") ? is_staged : destination <= PINNED || source <= PINNED;
        if (blocks_host) enqueue(Kind::SynchronizeStream, stream);
    }

    template <class Rows>
    void copy_rows(const Rows& rows, CUstream stream = nullptr) const {
        const std::optional<Transfer> whole = transfer_of(rows);
        whole ? copy(whole->destination, whole->source, whole->bytes, stream) : omit();
    }

    void fill(CUdeviceptr destination, size_t bytes, CUstream stream = nullptr) const {
        enqueue(Kind::Memset, stream, destination, bytes);
    }

    void omit() const { recorder().warn(std::string("calls of ") + call.name + " are not in the trace"); }

    const Call& call;
    const Captures& captures;
};

}  // namespace warpline
