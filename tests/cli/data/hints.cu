// A kernel that reads constants by index, and gives one store a cache policy.
__constant__ int table[64];

__global__ void look_up(int* words) {
    unsigned long long policy;
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
    const int found = table[words[threadIdx.x] + threadIdx.x % 5];
    asm volatile("st.global.L2::cache_hint.u32 [%0], %1, %2;" ::"l"(words + threadIdx.x), "r"(found), "l"(policy));
}

int main() {
    int* words;
    cudaMalloc(&words, 256);
    cudaMemset(words, 0, 256);
    look_up<<<1, 64>>>(words);
    return cudaDeviceSynchronize();
}
