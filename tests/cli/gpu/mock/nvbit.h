// A mock of NVBit's interface: as much as the tool uses. probes.h implements it.
#pragma once
#include <pthread.h>
#include <stdint.h>

#include <string>
#include <vector>

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#define NVBIT_VERSION "1.7.7.mock"

namespace InstrType {
enum class OperandType { REG, MREF };
struct operand_t {
    OperandType type;
};
}  // namespace InstrType

enum ipoint_t { IPOINT_BEFORE, IPOINT_AFTER };

struct Argument {
    enum { GUARD, CONSTANT, ADDRESS, REGISTER, AT_LAUNCH } source;
    uint64_t value;
    std::string register_name;
};

struct InsertedCall {
    std::string function;
    ipoint_t point;
    std::vector<Argument> arguments;
};

struct Instr {
    const char* getSass() { return text.c_str(); }
    uint32_t getOffset() { return offset; }
    int getNumOperands() { return operands.size(); }
    const InstrType::operand_t* getOperand(int index) { return &operands.at(index); }

    std::string text;
    uint32_t offset;
    std::vector<InstrType::operand_t> operands;
    mutable std::vector<InsertedCall> calls;
};

struct basic_block_t {
    std::vector<Instr*> instrs;
};
struct CFG_t {
    bool is_degenerate;
    std::vector<basic_block_t*> bbs;
};
struct func_config_t {
    uint32_t blockDimX, blockDimY, blockDimZ, gridDimX, gridDimY, gridDimZ;
    uint32_t shmem_static_nbytes, shmem_dynamic_nbytes, num_registers;
};

#define GEOMETRY CUfunction f; unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes
#define STREAM CUstream hStream
#define TO_DEVICE CUdeviceptr dstDevice; const void* srcHost; size_t ByteCount
#define TO_HOST void* dstHost; CUdeviceptr srcDevice; size_t ByteCount
#define ON_DEVICE CUdeviceptr dstDevice; CUdeviceptr srcDevice; size_t ByteCount
#define EITHER_WAY CUdeviceptr dst; CUdeviceptr src; size_t ByteCount
#define FILL CUdeviceptr dstDevice; unsigned value; size_t N
#define BLOCK CUdeviceptr* dptr; size_t bytesize
#define FILL_ROWS CUdeviceptr dstDevice; size_t dstPitch; unsigned value; size_t Width; size_t Height
#define INSTANTIATION CUgraphExec* phGraphExec; CUgraph hGraph
#define NODE CUgraphExec hGraphExec; CUgraphNode hNode
#define OLD_KERNEL_NODE const CUDA_KERNEL_NODE_PARAMS_v1* nodeParams
#define KERNEL_NODE const CUDA_KERNEL_NODE_PARAMS_v2* nodeParams

// Each call, with the parameters that the tool reads.
#define DRIVER_CALLS(X) \
    X(cuLaunchKernel, GEOMETRY; STREAM) X(cuLaunchCooperativeKernel, GEOMETRY; STREAM) \
    X(cuLaunchKernelEx, const CUlaunchConfig* config; CUfunction f) X(cuLaunchGrid, CUfunction f) \
    X(cuGraphLaunch, CUgraphExec hGraph; STREAM) X(cuGraphAddKernelNode, OLD_KERNEL_NODE) X(cuSubgridScheduleLaunch, ) \
    X(cuGraphAddKernelNode_v2, KERNEL_NODE) X(cuGraphKernelNodeSetParams_v2, KERNEL_NODE) \
    X(cuGraphExecKernelNodeSetParams_v2, NODE; KERNEL_NODE) X(cuGraphAddNode, CUgraphNodeParams* nodeParams) \
    X(cuGraphAddNode_v2, CUgraphNodeParams* nodeParams) \
    X(cuGraphKernelNodeSetParams, OLD_KERNEL_NODE) X(cuGraphExecKernelNodeSetParams, NODE; OLD_KERNEL_NODE) \
    X(cuGraphNodeSetParams, CUgraphNodeParams* nodeParams) \
    X(cuGraphExecNodeSetParams, NODE; CUgraphNodeParams* nodeParams) \
    X(cuGraphInstantiate, INSTANTIATION) X(cuGraphInstantiate_v2, INSTANTIATION) \
    X(cuGraphInstantiateWithFlags, INSTANTIATION; unsigned long long flags) \
    X(cuGraphInstantiateWithParams, INSTANTIATION; CUDA_GRAPH_INSTANTIATE_PARAMS* instantiateParams) \
    X(cuGraphExecUpdate, CUgraphExec hGraphExec; CUgraph hGraph) X(cuGraphExecDestroy, CUgraphExec hGraphExec) \
    X(cuGraphExecUpdate_v2, CUgraphExec hGraphExec; CUgraph hGraph) X(cuGraphNodeSetEnabled, NODE; unsigned isEnabled) \
    X(cuGraphExecMemcpyNodeSetParams, NODE; const CUDA_MEMCPY3D* copyParams) \
    X(cuGraphExecMemsetNodeSetParams, NODE; const CUDA_MEMSET_NODE_PARAMS* memsetParams) \
    X(cuGraphExecChildGraphNodeSetParams, NODE; CUgraph childGraph) \
    X(cuGraphExecEventRecordNodeSetEvent, NODE; CUevent event) X(cuGraphExecEventWaitNodeSetEvent, NODE; CUevent event) \
    X(cuFuncSetCacheConfig, CUfunction hfunc; CUfunc_cache config) X(cuCtxSetCacheConfig, CUfunc_cache config) \
    X(cuKernelSetCacheConfig, CUkernel kernel; CUfunc_cache config) \
    X(cuStreamBeginCapture_v2, STREAM) X(cuStreamEndCapture, STREAM) \
    X(cuMemAlloc_v2, BLOCK) X(cuMemAllocManaged, BLOCK) X(cuMemAllocAsync, BLOCK) X(cuMemAllocFromPoolAsync, BLOCK) \
    X(cuMemAllocPitch_v2, CUdeviceptr* dptr; size_t* pPitch; size_t Height) X(cuMemMap, CUdeviceptr ptr; size_t size) \
    X(cuMemFree_v2, CUdeviceptr dptr) X(cuMemFreeAsync, CUdeviceptr dptr) X(cuMemUnmap, CUdeviceptr ptr) \
    X(cuMemcpyHtoD_v2, TO_DEVICE) X(cuMemcpyDtoH_v2, TO_HOST) X(cuMemcpyDtoD_v2, ON_DEVICE) X(cuMemcpyPeer, ON_DEVICE) \
    X(cuMemcpyHtoDAsync_v2, TO_DEVICE; STREAM) X(cuMemcpyDtoHAsync_v2, TO_HOST; STREAM) \
    X(cuMemcpyDtoDAsync_v2, ON_DEVICE; STREAM) X(cuMemcpyPeerAsync, ON_DEVICE; STREAM) \
    X(cuMemcpy, EITHER_WAY) X(cuMemcpyAsync, EITHER_WAY; STREAM) X(cuMemcpyAtoH_v2, ) \
    X(cuMemcpy3D_v2, const CUDA_MEMCPY3D* pCopy) X(cuMemcpy3DAsync_v2, const CUDA_MEMCPY3D* pCopy; STREAM) \
    X(cuMemcpy2D_v2, const CUDA_MEMCPY2D* pCopy) X(cuMemcpy2DUnaligned_v2, const CUDA_MEMCPY2D* pCopy) \
    X(cuMemcpy2DAsync_v2, const CUDA_MEMCPY2D* pCopy; STREAM) \
    X(cuMemsetD8_v2, FILL) X(cuMemsetD16_v2, FILL) X(cuMemsetD32_v2, FILL) \
    X(cuMemsetD8Async, FILL; STREAM) X(cuMemsetD16Async, FILL; STREAM) X(cuMemsetD32Async, FILL; STREAM) \
    X(cuMemsetD2D8_v2, FILL_ROWS) X(cuMemsetD2D16_v2, FILL_ROWS) X(cuMemsetD2D32_v2, FILL_ROWS) \
    X(cuMemsetD2D8Async, FILL_ROWS; STREAM) X(cuMemsetD2D16Async, FILL_ROWS; STREAM) \
    X(cuMemsetD2D32Async, FILL_ROWS; STREAM) X(cuStreamQuery, STREAM) X(cuEventQuery, CUevent hEvent) \
    X(cuGreenCtxCreate, ) X(cuGreenCtxStreamCreate, CUstream* phStream) X(cuCtxWaitEvent, ) X(cuStreamWaitValue32_v2, ) \
    X(cuStreamCreate, CUstream* phStream; unsigned Flags) \
    X(cuStreamCreateWithPriority, CUstream* phStream; unsigned flags) \
    X(cuEventRecord, CUevent hEvent; STREAM) X(cuEventRecordWithFlags, CUevent hEvent; STREAM) \
    X(cuStreamWaitEvent, STREAM; CUevent hEvent) X(cuStreamSynchronize, STREAM) X(cuEventSynchronize, CUevent hEvent) \
    X(cuMemAllocHost_v2, void** pp; size_t bytesize) X(cuMemHostAlloc, void** pp; size_t bytesize) \
    X(cuMemFreeHost, void* p) X(cuCtxSetLimit, CUlimit limit; size_t value) X(cuCtxResetPersistingL2Cache, ) \
    X(cuCtxSynchronize, ) X(cuCtxSynchronize_v2, ) X(cuProfilerStart, ) X(cuProfilerStop, )

#define AS_IDS(name, fields) API_CUDA_##name, API_CUDA_##name##_ptsz, API_CUDA_##name##_ptds,
#define AS_PARAMETERS(name, fields) struct name##_params { fields; };
enum nvbit_api_cuda_t { DRIVER_CALLS(AS_IDS) };
DRIVER_CALLS(AS_PARAMETERS)

extern "C" {
// What the tool implements.
void nvbit_at_init();
void nvbit_at_ctx_term(CUcontext);
void nvbit_tool_init(CUcontext);
void nvbit_at_cuda_event(CUcontext, int is_exit, nvbit_api_cuda_t, const char* name, void* parameters, CUresult*);
void nvbit_at_graph_node_launch(CUcontext, CUfunction, CUstream, uint64_t handle);

// What it calls.
std::vector<CUfunction> nvbit_get_related_functions(CUcontext, CUfunction);
const std::vector<Instr*>& nvbit_get_instrs(CUcontext, CUfunction);
const CFG_t& nvbit_get_CFG(CUcontext, CUfunction);
const char* nvbit_get_func_name(CUcontext, CUfunction, bool mangled);
bool nvbit_get_line_info(CUcontext, CUfunction, uint32_t offset, char** file, char** folder, uint32_t* line);
bool nvbit_dump_cubin(CUcontext, CUfunction, const char* path);
uint64_t nvbit_get_func_addr(CUcontext, CUfunction);
bool nvbit_is_func_kernel(CUcontext, CUfunction);
uint64_t nvbit_get_shmem_base_addr(CUcontext);
uint64_t nvbit_get_local_mem_base_addr(CUcontext);
void nvbit_get_func_config(CUcontext, CUfunction, func_config_t*);
void nvbit_insert_call(const Instr*, const char* device_function, ipoint_t);
void nvbit_add_call_arg_guard_pred_val(const Instr*);
void nvbit_add_call_arg_pred_val_at(const Instr*, int);
void nvbit_add_call_arg_upred_val_at(const Instr*, int);
void nvbit_add_call_arg_reg_val(const Instr*, int);
void nvbit_add_call_arg_ureg_val(const Instr*, int);
void nvbit_add_call_arg_const_val32(const Instr*, uint32_t);
void nvbit_add_call_arg_const_val64(const Instr*, uint64_t);
void nvbit_add_call_arg_launch_val64(const Instr*, int offset);
void nvbit_add_call_arg_mref_addr64(const Instr*, int operand);
void nvbit_enable_instrumented(CUcontext, CUfunction, bool, bool apply_to_related = true);
void nvbit_set_at_launch(CUcontext, CUfunction, uint64_t, CUstream = nullptr, uint64_t handle = 0);
void nvbit_set_tool_pthread(pthread_t);
void nvbit_unset_tool_pthread(pthread_t);
}
