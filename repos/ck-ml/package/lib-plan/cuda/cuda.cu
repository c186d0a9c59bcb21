/* An NVIDIA GPU, through lib-gemm. */
#include <cuda_runtime.h>
#include <gemm_cuda.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

extern "C" {
#include "../device.h"
#include "../support.h"
}

/* Small enough to launch whatever number of registers a kernel takes. */
enum { BLOCK_SIZE = 128 };

#define GLOBAL
#define FUNCTION(head, ...) static __device__ head __VA_ARGS__
#define KERNEL(name, Type, ...)                                                                    \
    static __global__ void name##_kernel(float *memory, Type given, int items) {                   \
        int item = (int)(blockIdx.x * blockDim.x + threadIdx.x);                                   \
        if (item < items)                                                                          \
            __VA_ARGS__                                                                            \
    }
#include "../kernels/all.h"

static const void *const kernels[KERNEL_COUNT] = {
#define KERNEL(name, Type, ...) (const void *)name##_kernel,
#include "../kernels/all.h"
};

typedef struct {
    GemmCudaDevice *handle;
    GemmCudaBuffer *memory;
} State;

static State *state_of(const Device *device) { return (State *)device->state; }

static void require(const Device *device, bool succeeded) {
    if (!succeeded)
        fail("cuda:%d: %s", device->number, gemm_cuda_error());
}

static void check(const Device *device, cudaError_t status) {
    if (status != cudaSuccess)
        fail("cuda:%d: cannot launch a kernel: %s", device->number, cudaGetErrorString(status));
}

static void open_device(Device *device) {
    GemmCudaInfo info;
    require(device, gemm_cuda_device_info(device->number, &info) == 0);
    snprintf(device->name, sizeof device->name, "%s", info.name);
    device->type = info.type;
    device->state = allocate(1, sizeof(State));
    state_of(device)->handle = gemm_cuda_open(device->number);
    require(device, state_of(device)->handle);
}

static void reserve(Device *device, size_t floats) {
    State *state = state_of(device);
    state->memory = gemm_cuda_allocate(state->handle, floats * sizeof(float));
    require(device, state->memory);
}

static void close_device(Device *device) {
    State *state = state_of(device);
    gemm_cuda_free(state->handle, state->memory);
    gemm_cuda_close(state->handle);
    free(state);
}

static void launch_kernel(Device *device, const Launch *launch) {
    State *state = state_of(device);
    void *arguments[] = {&state->memory, (void *)launch->arguments, (void *)&launch->items};
    dim3 blocks((launch->items + BLOCK_SIZE - 1) / BLOCK_SIZE);
    cudaStream_t stream = (cudaStream_t)gemm_cuda_stream(state->handle);
    check(device, cudaSetDevice(device->number));
    check(device, cudaLaunchKernel(kernels[launch->kernel], blocks, dim3(BLOCK_SIZE), arguments, 0,
                                   stream));
}

static GemmCudaMatrix matrix_in(const State *state, Matrix matrix) {
    return {state->memory, (size_t)matrix.start, (size_t)matrix.size, matrix.pitch};
}

static void multiply(Device *device, const Product *product) {
    State *state = state_of(device);
    GemmCudaProduct queued = {
        .transpose_a = product->transposes_a,
        .transpose_b = product->transposes_b,
        .m = product->m,
        .n = product->n,
        .k = product->k,
        .batch = product->count,
        .alpha = product->alpha,
        .beta = product->beta,
        .a = matrix_in(state, product_a(product)),
        .b = matrix_in(state, product_b(product)),
        .c = matrix_in(state, product_c(product)),
    };
    require(device, gemm_cuda_sgemm(state->handle, &queued) == 0);
}

static void upload(Device *device, Place to, const float *from, int count) {
    State *state = state_of(device);
    require(device, gemm_cuda_upload(state->handle, state->memory, to * sizeof(float), from,
                                     count * sizeof(float)) == 0);
}

static void download(Device *device, float *to, Place from, int count) {
    State *state = state_of(device);
    require(device, gemm_cuda_download(state->handle, to, state->memory, from * sizeof(float),
                                       count * sizeof(float)) == 0);
}

static void wait_until_idle(Device *device) {
    require(device, gemm_cuda_finish(state_of(device)->handle) == 0);
}

extern "C" const Backend cuda_backend = {
    .name = "cuda",
    .is_wide = true,
    .open = open_device,
    .reserve = reserve,
    .launch = launch_kernel,
    .multiply = multiply,
    .close = close_device,
    .upload = upload,
    .download = download,
    .wait = wait_until_idle,
};
