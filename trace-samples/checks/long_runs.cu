// Runs that are hard to sample. `long_runs MODE SCALE` executes about SCALE million warp instructions.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

constexpr int THREADS = 256, ELEMENTS = 1 << 24;

__device__ float churn(float value, int rounds) {
    for (int round = 0; round < rounds; round++) value = value * value * 0.25f + 0.5f;
    return value;
}

__global__ void relax(const float* from, float* to, int rounds) {
    const int at = blockIdx.x * THREADS + threadIdx.x;
    to[at] = churn(from[at] + from[at ^ 1000], rounds);
}

// Each block reads more rows than the one before it.
__global__ void growing(const float* rows, float* sums) {
    float sum = 0;
    for (int row = 0; row <= 12ull * blockIdx.x / gridDim.x; row++)
        sum += churn(rows[((blockIdx.x + 4099 * row) * THREADS + threadIdx.x) % ELEMENTS], 4);
    sums[(blockIdx.x * THREADS + threadIdx.x) % ELEMENTS] = sum;
}

// Each block writes half of each of its lines, and a block far from it writes the other half.
__global__ void halves(float* to) {
    const int half = gridDim.x / 2, line = blockIdx.x % half * (THREADS / 16) + threadIdx.x / 16;
    to[(line * 32 + blockIdx.x / half * 16 + threadIdx.x % 16) % ELEMENTS] = churn(line, 64);
}

// The eight warps of a block fill its sectors together, each with one word, and some do so much later than others.
__global__ void words(float* to) {
    const int warp = threadIdx.x / 32, sector = blockIdx.x * 32 + threadIdx.x % 32;
    to[(sector * 8 + warp) % ELEMENTS] = churn(sector, 4 + 16 * warp);
}

int main(int argc, char** argv) {
    const std::string mode = argc > 2 ? argv[1] : "";
    const int scale = argc > 2 ? atoi(argv[2]) : 0;
    float *a, *b;
    cudaMalloc(&a, ELEMENTS * sizeof(float)), cudaMalloc(&b, ELEMENTS * sizeof(float));
    unsigned seed = 1;
    const auto random = [&] { return (seed = seed * 1664525 + 1013904223) / 4294967296.0; };
    if (mode == "unequal_grids") {
        for (int launch = 0; launch < 6 * scale; launch++, std::swap(a, b))
            relax<<<4 * int(std::pow(400, random())), THREADS>>>(a, b, 16);
    } else if (mode == "unequal_loops") {
        for (int launch = 0; launch < 6 * scale; launch++, std::swap(a, b))
            relax<<<96, THREADS>>>(a, b, int(std::pow(600, random())));
    } else if (mode == "growing") {
        growing<<<700 * scale, THREADS>>>(a, b);
    } else if (mode == "halves") {
        halves<<<800 * scale, THREADS>>>(b);
    } else if (mode == "words") {
        words<<<800 * scale, THREADS>>>(b);
    } else if (mode == "two_streams") {
        cudaStream_t streams[2];
        for (cudaStream_t& stream : streams) cudaStreamCreate(&stream);
        for (int launch = 0; launch < 20 * scale; launch++) relax<<<16, THREADS, 0, streams[launch % 2]>>>(a, b, 200);
    } else {
        fprintf(stderr, "usage: long_runs unequal_grids|unequal_loops|growing|halves|words|two_streams SCALE\n");
        return 2;
    }
    return cudaDeviceSynchronize();
}
