// Clusters: where their blocks are, how those reach each other, and which launches are refused.
#pragma once

__device__ inline bool has_ended(Mbarrier& barrier, uint32_t parity) {
    uint32_t ended;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ended) : "r"(shared_address(&barrier)), "r"(parity) : "memory");
    return ended;
}

// Each block writes to the next in a ring, in every way that there is. The second warp leaves early.
__global__ void pass_around(uint3 shape) {
    __shared__ __align__(16) uint32_t own[4], copied[4], added[4], stored, counted, least;
    __shared__ Mbarrier received;
    const dim3 place = __clusterRelativeBlockIdx(), cluster = __clusterIdx(), clusters = __clusterGridDimInClusters();
    const uint32_t rank = __clusterRelativeBlockRank(), size = __clusterSizeInBlocks();
    EXPECT(size == shape.x * shape.y * shape.z && rank == (place.z * shape.y + place.y) * shape.x + place.x);
    EXPECT(cluster.x * shape.x + place.x == blockIdx.x && cluster.y * shape.y + place.y == blockIdx.y);
    EXPECT(cluster.z * shape.z + place.z == blockIdx.z && clusters.y * shape.y == gridDim.y);
    if (threadIdx.x >= 32) return;

    const uint32_t next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (threadIdx.x < 4) own[threadIdx.x] = 10 * rank + threadIdx.x, added[threadIdx.x] = 1000;
    if (threadIdx.x == 0) counted = 0, least = ~0u, received.init(1), received.arrive_and_expect(2 * 16 + 32 * 4);
    fence_async_proxy();
    EXPECT(!has_ended(received, 0));
    sync_cluster();

    const auto remote = [&](uint32_t* word) { return static_cast<uint32_t*>(__cluster_map_shared_rank(word, next)); };
    EXPECT(__isClusterShared(remote(own)) && __isCtaShared(remote(own)) == (size == 1));
    EXPECT(remote(own)[1] == 10 * next + 1);
    *remote(&stored) = rank;
    atomicAdd(remote(&counted), threadIdx.x);
    asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.min.u32 [%0], %1, [%2];"
                 ::"r"(remote_address(&least, next)), "r"(rank + 40 - threadIdx.x), "r"(remote_address(&received, next))
                 : "memory");
    if (elect_one())
        asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%2], 16, [%3];"
                     "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32"
                     " [%1], [%2], 16, [%3];"
                     ::"r"(remote_address(copied, next)), "r"(remote_address(added, next)), "r"(shared_address(own)),
                     "r"(remote_address(&received, next)) : "memory");
    while (!has_ended(received, 0)) {}
    EXPECT(copied[3] == 10 * previous + 3 && added[2] == 1002 + 10 * previous && least == previous + 9);
    sync_cluster();
    EXPECT(stored == previous && counted == 31 * 16);
}

// Each lane arrives twice, and learns how many arrivals were missing before that.
__global__ void count_pending() {
    __shared__ Mbarrier barrier;
    if (threadIdx.x == 0) barrier.init(100);
    __syncwarp();
    uint32_t pending;
    asm volatile("{ .reg .b64 state; mbarrier.arrive.noComplete.shared.b64 state, [%1], 2;"
                 "mbarrier.pending_count.b64 %0, state; }" : "=r"(pending) : "r"(shared_address(&barrier)) : "memory");
    EXPECT(pending == 100 - 2 * threadIdx.x);
}

// A warp that has arrived at a barrier without waiting counts again when it then waits there.
__global__ void arrive_and_sync(int barrier) { asm volatile("bar.arrive %0, 64; bar.sync %0, 64;" ::"r"(barrier)); }

__global__ void __cluster_dims__(2) in_pairs() {}

template <class... Arguments>
cudaError_t launch_in_clusters(void (*kernel)(Arguments...), dim3 grid, dim3 shape, Arguments... arguments) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {shape.x, shape.y, shape.z};
    const cudaLaunchConfig_t config = {grid, 64, 0, 0, &cluster, 1};
    cudaLaunchKernelEx(&config, kernel, arguments...);
    return cudaGetLastError();
}

static void check_clusters() {
    const auto launch = [](dim3 grid, uint3 shape) { return launch_in_clusters(pass_around, grid, shape, shape); };
    CHECK(launch({4, 6, 2}, {2, 3, 1}));
    CHECK(launch({2, 1, 4}, {1, 1, 2}));
    CHECK(launch(2, {1, 1, 1}));
    count_pending<<<1, 32>>>();
    arrive_and_sync<<<1, 32>>>(3);
    REQUIRE(launch(5, {2, 1, 1}) == cudaErrorInvalidClusterSize);
    REQUIRE(launch(16, {16, 1, 1}) == cudaErrorInvalidClusterSize);
    REQUIRE(launch_in_clusters(in_pairs, 4, 4) == cudaErrorInvalidClusterSize);

    // With so much shared memory, an SM holds one block.
    int bytes, portable, largest, pairs, sms;
    CHECK(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    bytes -= 1024;
    const cudaLaunchConfig_t config = {16, 64, size_t(bytes)};
    CHECK(cudaFuncSetAttribute(pass_around, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    CHECK(cudaFuncSetAttribute(in_pairs, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    CHECK(cudaOccupancyMaxPotentialClusterSize(&portable, pass_around, &config));
    CHECK(cudaFuncSetAttribute(pass_around, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    CHECK(cudaOccupancyMaxPotentialClusterSize(&largest, pass_around, &config));
    CHECK(cudaOccupancyMaxActiveClusters(&pairs, in_pairs, &config));
    CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    REQUIRE(portable == 8 && largest == 16 && 2 * pairs <= sms && 2 * pairs >= sms - 11);
    CHECK(launch(16, {16, 1, 1}));
    REQUIRE(launch(32, {32, 1, 1}) == cudaErrorInvalidClusterSize);
}
