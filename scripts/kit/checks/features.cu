// What the workloads lack: a graph with two branches and a memset, constants read by index, and a wait for a flag.
#include "../apps/common.cuh"

constexpr int kThreads = 64;

__constant__ int squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};

__global__ void look_up(int* words) { words[threadIdx.x] += squares[threadIdx.x % 8]; }

// Block 1 adds the second half to the first, once block 0 has doubled it.
__global__ void hand_over(volatile int* words, volatile int* flag) {
    if (blockIdx.x == 0) {
        words[kThreads + threadIdx.x] = 2 * words[kThreads + threadIdx.x];
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0) *flag = 1;
        return;
    }
    while (*flag == 0) {}
    __threadfence();
    words[threadIdx.x] = words[threadIdx.x] + words[kThreads + threadIdx.x];
}

int main(int argc, char** argv) {
    start("features", argc, argv);
    const DeviceArray<int> words(2 * kThreads + 1);
    cudaStream_t trunk, branch;
    cudaEvent_t fork, join;
    for (cudaStream_t* stream : {&trunk, &branch}) CHECK(cudaStreamCreate(stream));
    for (cudaEvent_t* event : {&fork, &join}) CHECK(cudaEventCreate(event));

    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    CHECK(cudaMemsetAsync(words, 0, (2 * kThreads + 1) * sizeof(int), trunk));
    CHECK(cudaEventRecord(fork, trunk));
    CHECK(cudaStreamWaitEvent(branch, fork));
    look_up<<<1, kThreads, 0, trunk>>>(words);
    look_up<<<1, kThreads, 0, branch>>>(words + kThreads);
    CHECK(cudaEventRecord(join, branch));
    CHECK(cudaStreamWaitEvent(trunk, join));
    hand_over<<<2, kThreads, 0, trunk>>>(words, words + 2 * kThreads);
    CHECK(cudaStreamEndCapture(trunk, &graph));

    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int round = 0; round < 2; round++) CHECK(cudaGraphLaunch(executable, trunk));
    const std::vector<int> result = words.read();
    return finish(result[7] == 3 * 49 && result[kThreads + 7] == 2 * 49, fnv1a(result));
}
