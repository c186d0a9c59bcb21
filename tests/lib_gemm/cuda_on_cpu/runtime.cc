/* A GPU that makes mistakes show. A stream does nothing until it is waited for. Each thread runs
 * alone all the way to its next barrier, so a missing barrier always gives a wrong answer. Buffers
 * end at a page that cannot be touched.
 *
 * FAKE_CUDA_DRIVER is the driver's version. */
#include "cuda_runtime.h"

#include <map>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

constexpr unsigned MAX_THREADS = 1024, MAX_GRID_HEIGHT = 3;

struct Graph {
    std::vector<std::function<void()>> work;
};

struct Stream {
    std::vector<std::function<void()>> work;
    Graph *set_aside = nullptr; /* during a capture, what was queued before it */
};

struct Thread {
    ucontext_t context;
    char stack[32768];
};

dim3 threadIdx, blockIdx;
static Thread threads[MAX_THREADS];
static ucontext_t scheduler;
static std::function<void()> thread_body;
static unsigned finished;
static std::map<void *, std::pair<void *, size_t>> mappings;

static int setting(const char *name, int usual) {
    const char *text = getenv(name);
    return text ? atoi(text) : usual;
}

void __syncthreads() { swapcontext(&threads[threadIdx.x].context, &scheduler); }

static void run_thread() {
    thread_body();
    finished++;
}

static void start_thread(Thread &thread) {
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = thread.stack;
    thread.context.uc_stack.ss_size = sizeof thread.stack;
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
}

static void run_block(unsigned count) {
    for (unsigned index = 0; index < count; index++)
        start_thread(threads[index]);
    for (finished = 0; finished == 0;)
        for (threadIdx.x = 0; threadIdx.x < count; threadIdx.x++)
            swapcontext(&scheduler, &threads[threadIdx.x].context);
    /* Some threads wait at a barrier that the others will never reach. */
    if (finished != count)
        abort();
}

cudaError_t queue_grid(std::function<void()> thread, dim3 grid, dim3 block, cudaStream_t stream) {
    if (!grid.x || !grid.y || grid.y > MAX_GRID_HEIGHT || block.x > MAX_THREADS || block.y != 1)
        return cudaErrorInvalidConfiguration;
    stream->work.push_back([=] {
        thread_body = thread;
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
                run_block(block.x);
    });
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = setting("FAKE_CUDA_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (setting("FAKE_CUDA_DRIVER", CUDART_VERSION) < CUDART_VERSION)
        return cudaErrorInsufficientDriver;
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
    *properties = {"CUDA on the CPU", 1, {1 << 30, MAX_GRID_HEIGHT, 1}};
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char *cudaGetErrorString(cudaError_t status) {
    return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid configuration";
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
    size_t page = getpagesize(), usable = (bytes + page - 1) / page * page;
    void *start = mmap(NULL, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    mprotect(start, usable, PROT_READ | PROT_WRITE);
    *address = (char *)start + usable - bytes;
    mappings[*address] = {start, usable + page};
    return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    munmap(mappings.at(address).first, mappings.at(address).second);
    mappings.erase(address);
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    *stream = new Stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (stream->set_aside)
        abort();
    for (auto &task : stream->work)
        task();
    stream->work.clear();
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
    stream->work.push_back([=] { memcpy(to, from, bytes); });
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    stream->set_aside = new Graph;
    stream->work.swap(stream->set_aside->work);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = stream->set_aside;
    stream->set_aside = nullptr;
    stream->work.swap((*graph)->work);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *runnable, cudaGraph_t graph, unsigned) {
    *runnable = new Graph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    stream->work.insert(stream->work.end(), runnable->work.begin(), runnable->work.end());
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }
