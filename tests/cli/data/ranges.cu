// Launches empty kernels within NVTX ranges. The argument names the case.
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#define EXPECT(condition) \
    if (!(condition)) printf("failed: %s\n", #condition), exit(1)

__global__ void work() {}
__global__ void parent() { work<<<1, 1>>>(); }
__global__ void wait_for(volatile int *flag) {
    while (!*flag) {}
}

void launch() { work<<<1, 1>>>(); }

nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message) {
    nvtxEventAttributes_t attributes = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    attributes.messageType = type, attributes.message = message;
    return attributes;
}

void calls() {
    EXPECT(nvtxRangePop() < 0);
    EXPECT(nvtxRangePushA("step") == 0);
    for (int i = 0; i < 2; i++) {
        EXPECT(nvtxRangePushW(L"größe €😀") == 1);
        launch();
        EXPECT(nvtxRangePop() == 1);
    }
    const auto narrow = event(NVTX_MESSAGE_TYPE_ASCII, {.ascii = "narrow"});
    const auto wide = event(NVTX_MESSAGE_TYPE_UNICODE, {.unicode = L"wide"});
    const auto nameless = event(NVTX_MESSAGE_UNKNOWN, {});
    nvtxRangePushEx(&narrow), nvtxRangePushEx(&nameless), nvtxMarkA("no range");
    launch();
    nvtxRangePop(), nvtxRangePop();

    const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    const auto registered = event(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringA(domain, "known")});
    EXPECT(nvtxDomainRangePushEx(domain, &registered) == 0);
    launch();
    nvtxRangePop();
    EXPECT(nvtxRangePop() < 0);
    launch();
    EXPECT(nvtxDomainRangePop(nvtxDomainCreateW(L"library")) == 0);
    launch();

    const nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxDomainRangeStartEx(domain, &wide);
    launch();
    nvtxRangeEnd(first), nvtxRangeEnd(first), nvtxRangeEnd(0);
    launch();
    nvtxDomainRangeEnd(domain, second);
    launch();
}

// A process can use CUDA only if it was forked before its parent did.
void threads_and_processes() {
    nvtxRangePushA("main");
    for (const bool uses_cuda : {false, true}) {
        if (fork() == 0) {
            nvtxRangePushA("child");
            if (uses_cuda) launch(), cudaDeviceSynchronize();
            exit(0);
        }
        wait(nullptr);
    }
    nvtxRangeId_t shared;
    std::thread([&] {
        EXPECT(nvtxRangePop() < 0);
        launch();
        nvtxRangePushA("never popped");
        launch();
        shared = nvtxRangeStartA("shared");
    }).join();
    launch();
    std::thread([&] { nvtxRangeEnd(shared), launch(); }).join();
}

void indirect_launches() {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    nvtxRangePushA("capture");
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    work<<<1, 1, 0, cudaStreamPerThread>>>();
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    cudaGraphInstantiate(&executable, graph);
    nvtxRangePop(), nvtxRangePushA("graph");
    cudaGraphLaunch(executable, cudaStreamPerThread);
    nvtxRangePop(), nvtxRangePushA("family");
    parent<<<1, 1>>>();

    // The last launch is queued, and runs when its range has long ended.
    int *flag;
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;
    nvtxRangePop(), nvtxRangePushA("waiting");
    wait_for<<<1, 1>>>(flag);
    nvtxRangePop(), nvtxRangePushA("queued");
    launch();
    nvtxRangePop();
    *(volatile int *)flag = 1;
}

void beyond_the_limits() {
    std::string name = "x";
    for (int i = 0; i < 5000; i++) name += "ü";
    nvtxRangePushA(name.c_str());
    nvtxRangePushW(std::wstring(5000, L'€').c_str());
    for (int i = 0; i < 1000; i++) nvtxRangePushA("deep");
    launch();
    for (int i = 0; i < 999; i++) nvtxRangePop();
    launch();
}

int main(int, char **arguments) {
    const std::string chosen = arguments[1];
    if (chosen == "calls") calls();
    if (chosen == "threads") threads_and_processes();
    if (chosen == "indirect") indirect_launches();
    if (chosen == "limits") beyond_the_limits();
    if (chosen == "none") launch();
    return cudaDeviceSynchronize();
}
