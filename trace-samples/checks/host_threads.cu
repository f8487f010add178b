// Kernels that are long enough for several host threads, and whose blocks depend on each other in every way that
// `trace --threads` has to notice. On a GPU most of these are races. The CPU back end runs blocks in order, so the
// results here are those of that order. With an argument, a late block stores out of bounds.
#include "expect.cuh"

constexpr int BLOCKS = 4096, THREADS = 128, COUNT = BLOCKS * THREADS;

__device__ int place() { return blockIdx.x * THREADS + threadIdx.x; }

// Blocks take turns word by word, so their bounds overlap although their words do not.
__global__ void in_place(int* words) { words[threadIdx.x * BLOCKS + blockIdx.x] += 3; }

// From the middle of the grid on, each block reads what the one before it has written.
__global__ void chain(int* words) { words[place()] = blockIdx.x < BLOCKS / 2 ? 0 : words[place() - THREADS] + 1; }

// Some blocks read their own writes.
__global__ void reverse(int* words, int* reversed) {
    words[place()] = place();
    __syncthreads();
    if (blockIdx.x % 1000 == 999) reversed[place()] = words[place() ^ (THREADS - 1)];
}

// The sum depends on the order of its terms, and the last block to store a byte wins.
__global__ void collide(float* sum, unsigned char* bytes) {
    atomicAdd(sum + threadIdx.x, 1.0f / (blockIdx.x + 1));
    bytes[threadIdx.x] = blockIdx.x % 251;
}

// Reads shared memory and a stack before it writes them.
__global__ void leftovers(int* words, int zero) {
    __shared__ int shared[THREADS];
    int stack[8];
    stack[zero] = 0;
    const int found = shared[threadIdx.x + zero] + stack[zero + 1 + threadIdx.x % 7];
    __syncthreads();
    shared[threadIdx.x] = 1;
    for (int i = 0; i < 8; i++) stack[(i + zero) % 8] = 1;
    words[place()] = found + stack[zero + threadIdx.x % 8] - 1;
}

__global__ void late_call(int* words, int miss) {
    words[place() + (blockIdx.x == 3000 ? miss : 0)] = 1;
    if (threadIdx.x == 0 && blockIdx.x % 2000 == 1999) printf("block %d\n", blockIdx.x);
}

int main(int argc, char**) {
    DeviceArray<int> words(COUNT), others(COUNT);
    const auto all = [](const std::vector<int>& values, auto wanted) {
        for (int i = 0; i < COUNT; i++)
            if (values[i] != wanted(i)) return false;
        return true;
    };
    in_place<<<BLOCKS, THREADS>>>(words);
    REQUIRE(all(words.read(), [](int) { return 3; }));
    chain<<<BLOCKS, THREADS>>>(words);
    REQUIRE(all(words.read(), [](int i) { return std::max(0, i / THREADS - BLOCKS / 2 + 1); }));
    reverse<<<BLOCKS, THREADS>>>(words, others);
    REQUIRE(all(others.read(), [](int i) { return i / THREADS % 1000 == 999 ? i ^ (THREADS - 1) : 0; }));

    DeviceArray<float> sums(THREADS);
    DeviceArray<unsigned char> bytes(THREADS);
    collide<<<BLOCKS, THREADS>>>(sums, bytes);
    float sum = 0;
    for (int block = 0; block < BLOCKS; block++) sum += 1.0f / (block + 1);
    REQUIRE(sums.read() == std::vector<float>(THREADS, sum));
    REQUIRE(bytes.read() == std::vector<unsigned char>(THREADS, (BLOCKS - 1) % 251));

    leftovers<<<BLOCKS, THREADS>>>(words, 0);
    REQUIRE(all(words.read(), [](int) { return 0; }));
    late_call<<<BLOCKS, THREADS>>>(words, argc > 1 ? 1 << 28 : 0);
    REQUIRE(all(words.read(), [](int) { return 1; }));
    return verdict("host_threads");
}
