// Kernels that each have one fault, and for some a twin without it.
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(int* words)

KERNEL(lock) {
    if (threadIdx.x == 0) {
        while (atomicCAS(words + 16, 0, 1) != 0) {}
        words[1024]++;
        __threadfence();
        atomicExch(words + 16, 0);
    }
    __syncthreads();
    words[2048 + threadIdx.x] = 1;
}

// All threads go through one table in the same order, so the crowd moves from slice to slice.
KERNEL(crowd) {
    int at = 0;
    for (int step = 0; step < 40; step++) at += atomicAdd(words + 4096 + 1024 * step + threadIdx.x % 2, 1) < 0;
    words[threadIdx.x] = at;
}

KERNEL(halves) {
    half2 sums[8];
    const half2 step = __float2half2_rn(words[0]);
    for (int j = 0; j < 8; j++) sums[j] = __float2half2_rn(threadIdx.x + j);
    for (int i = 0; i < 256; i++)
        for (int j = 0; j < 8; j++) sums[j] = __hfma2(sums[j], step, step);
    for (int j = 1; j < 8; j++) sums[0] += sums[j];
    reinterpret_cast<half2*>(words)[threadIdx.x + 32] = sums[0];
}

// Launched with much shared memory that it does not need, and without.
KERNEL(chain) {
    unsigned value = threadIdx.x;
    for (int i = 0; i < 600; i++) value = value * value + 1;
    words[threadIdx.x] = value;
}

// Each block doubles a tile of 32 by 32 words, which its warps take by columns or by rows.
extern "C" __global__ void tiles(int* words, int lane_stride, int warp_stride) {
    words[1024 * blockIdx.x + threadIdx.x * lane_stride + threadIdx.y * warp_stride] *= 2;
}

int main() {
    int *unused, *words;
    cudaMalloc(&unused, 1 << 20);
    cudaFree(unused);
    cudaMalloc(&words, 1 << 18);
    cudaMemset(words, 0, 1 << 18);
    lock<<<32, 256>>>(words);
    crowd<<<32, 128>>>(words);
    halves<<<1, 1024>>>(words);
    cudaFuncSetAttribute(chain, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000);
    for (int blocks : {132, 133, 4 * 132}) chain<<<blocks, 32, 200000>>>(words);
    chain<<<4 * 132, 32>>>(words);
    cudaFree(words);
    cudaMalloc(&words, 4 << 20);
    tiles<<<1024, dim3(32, 32)>>>(words, 32, 1);
    tiles<<<1024, dim3(32, 32)>>>(words, 1, 32);
    return cudaDeviceSynchronize();
}
