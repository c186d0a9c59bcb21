/* An NVIDIA GPU, through lib-gemm. */
#include <gemm_cuda.h>
#include <stdlib.h>

#include "kernels.h"

/* The launches of a step or of a prediction, as a CUDA graph. */
struct Recording {
    const Task *tasks;
    cudaGraphExec_t graph;
};

struct State {
    Gpu gpu;
    GemmCudaDevice *handle;
    cudaStream_t stream;
    GemmCudaBuffer *memory, *maps;
    Recording recordings[2];
};

static State *state_of(const Device *device) { return (State *)device->state; }

static void require(const Device *device, bool succeeded) {
    if (!succeeded)
        fail("cuda:%d: %s", device->number, gemm_cuda_error());
}

static void check(const Device *device, cudaError_t status, const char *action) {
    if (status != cudaSuccess)
        fail("cuda:%d: cannot %s: %s", device->number, action, cudaGetErrorString(status));
}

static void select_gpu(const Device *device) {
    check(device, cudaSetDevice(device->number), "use the device");
}

static GemmCudaMatrix matrix_in(const State *state, SgemmMatrix matrix) {
    return {state->memory, matrix.start, matrix.batch_stride, matrix.layout.leading};
}

static void multiply(Device *device, const Sgemm *sgemm) {
    State *state = state_of(device);
    GemmCudaProduct product = {.transpose_a = sgemm->a.layout.is_transposed,
                               .transpose_b = sgemm->b.layout.is_transposed,
                               .m = sgemm->rows,
                               .n = sgemm->columns,
                               .k = sgemm->depth,
                               .batch = sgemm->batch,
                               .alpha = 1,
                               .beta = 0,
                               .a = matrix_in(state, sgemm->a),
                               .b = matrix_in(state, sgemm->b),
                               .c = matrix_in(state, sgemm->c)};
    require(device, gemm_cuda_sgemm(state->handle, &product) == 0);
}

static void launch_kernel(Device *device, const Launch *launch) {
    State *state = state_of(device);
    if (launch->kernel == KERNEL_SGEMM) {
        multiply(device, &launch->arguments.sgemm);
        return;
    }
    Call call = {(float *)state->memory, (const Map *)state->maps, launch->arguments};
    void *arguments[] = {&call};
    bool is_large = launch->kernel == KERNEL_product && state->gpu.square == 8;
    void (*kernel)(Call) = is_large ? product_kernel<8> : kernels[launch->kernel];
    select_gpu(device);
    check(device,
          cudaLaunchKernel(kernel, dim3(launch->groups), dim3(GROUP_SIZE), arguments, 0,
                           state->stream),
          "launch a kernel");
}

static void launch_all(const Task *tasks, int count) {
    for (int index = 0; index < count; index++)
        gpu_run(&tasks[index]);
}

static cudaGraphExec_t record(const Device *device, const Task *tasks, int count) {
    cudaStream_t stream = state_of(device)->stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    check(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "record a graph");
    launch_all(tasks, count);
    check(device, cudaStreamEndCapture(stream, &graph), "record a graph");
#if CUDART_VERSION >= 12000
    check(device, cudaGraphInstantiate(&runnable, graph, 0), "build a graph");
#else
    check(device, cudaGraphInstantiate(&runnable, graph, NULL, NULL, 0), "build a graph");
#endif
    cudaGraphDestroy(graph);
    return runnable;
}

/* The first run is launched plainly, which loads the kernels, and is recorded while it works. */
static void run_sequence(Device *device, const Task *tasks, int count) {
    State *state = state_of(device);
    Recording *recording = state->recordings;
    if (recording->tasks && recording->tasks != tasks)
        recording++;
    select_gpu(device);
    if (recording->tasks) {
        check(device, cudaGraphLaunch(recording->graph, state->stream), "launch a graph");
    } else {
        launch_all(tasks, count);
        *recording = {tasks, record(device, tasks, count)};
    }
}

static void open_device(Device *device) {
    GemmCudaInfo info;
    require(device, gemm_cuda_device_info(device->number, &info) == 0);
    snprintf(device->name, sizeof device->name, "%s", info.name);
    device->type = info.type;

    State *state = (State *)(device->state = allocate(1, sizeof(State)));
    state->gpu.launch = launch_kernel;
    state->gpu.group_side = GROUP_SIDE;
    state->gpu.square = 4;
    state->gpu.busy_groups = 256;
    gpu_apply_settings(device, "cuda-plan", false);
    state->handle = gemm_cuda_open(device->number);
    require(device, state->handle);
    state->stream = (cudaStream_t)gemm_cuda_stream(state->handle);
}

static void reserve(Device *device, size_t words) {
    State *state = state_of(device);
    state->memory = gemm_cuda_allocate(state->handle, words * sizeof(Word));
    if (!state->memory)
        fail("cuda:%d: %s; try a smaller --batch_size", device->number, gemm_cuda_error());
    size_t bytes = state->gpu.map_count * sizeof(Map);
    state->maps = gemm_cuda_allocate(state->handle, bytes);
    require(device, state->maps);
    if (bytes)
        require(device,
                gemm_cuda_upload(state->handle, state->maps, 0, state->gpu.maps, bytes) == 0);
}

static void close_device(Device *device) {
    State *state = state_of(device);
    for (const Recording &recording : state->recordings)
        if (recording.tasks)
            cudaGraphExecDestroy(recording.graph);
    gemm_cuda_free(state->handle, state->memory);
    gemm_cuda_free(state->handle, state->maps);
    gemm_cuda_close(state->handle);
    free(state->gpu.maps);
    free(state);
}

static void upload(Device *device, size_t to, const Word *from, size_t count) {
    State *state = state_of(device);
    require(device, gemm_cuda_upload(state->handle, state->memory, to * sizeof(Word), from,
                                     count * sizeof(Word)) == 0);
}

static void download(Device *device, Word *to, size_t from, size_t count) {
    State *state = state_of(device);
    require(device, gemm_cuda_download(state->handle, to, state->memory, from * sizeof(Word),
                                       count * sizeof(Word)) == 0);
}

static void wait_until_idle(Device *device) {
    require(device, gemm_cuda_finish(state_of(device)->handle) == 0);
}

extern "C" const Backend cuda_backend = {
    .name = "cuda",
    .kernels = gpu_kernels,
    .open = open_device,
    .reserve = reserve,
    .close = close_device,
    .upload = upload,
    .download = download,
    .wait = wait_until_idle,
    .run_sequence = run_sequence,
};
