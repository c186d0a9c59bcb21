/* Devices, their streams and their buffers. */
#include "device.h"

#include "error.h"
#include "gemm_settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* CUDA gives the same error for an old driver and for none. */
static int explain_driver(void) {
    int version = 0;
    cudaDriverGetVersion(&version);
    if (version == 0)
        return fail("no CUDA device: no NVIDIA driver is installed");
    return fail("no CUDA device: the NVIDIA driver supports CUDA %d.%d, but this was built with "
                "%d.%d",
                version / 1000, version % 1000 / 10, CUDART_VERSION / 1000,
                CUDART_VERSION % 1000 / 10);
}

int gemm_cuda_device_count(void) {
    /* A failure leaves the count unset. */
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver)
        return explain_driver();
    if (status != cudaSuccess)
        return fail("no CUDA device: %s", cudaGetErrorString(status));
    return count > 0 ? count : fail("no CUDA device: the driver finds none");
}

static int read_properties(int index, cudaDeviceProp *properties) {
    int count = gemm_cuda_device_count();
    if (count < 0)
        return -1;
    if (index < 0 || index >= count)
        return fail("no CUDA device %d: found %d, numbered from 0", index, count);
    return check(cudaGetDeviceProperties(properties, index), "describe device %d", index);
}

int gemm_cuda_device_info(int index, GemmCudaInfo *info) {
    cudaDeviceProp properties;
    if (read_properties(index, &properties))
        return -1;
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    info->type = "gpu";
    return 0;
}

int select_device(const GemmCudaDevice *device) {
    return check(cudaSetDevice(device->index), "use device %d", device->index);
}

/* A power of two within the limits. `size` holds the default. */
static int choose_size(const GemmSettings &settings, int index, int least, int most, int *size) {
    const char *text = settings.values[index];
    char *rest;
    long value = strtol(text, &rest, 10);
    if (!text[0])
        return 0;
    if (rest[0] || value < least || value > most || (value & (value - 1)))
        return fail("%s%s must be a power of two from %d to %d, not %s", settings.names[index],
                    settings.source, least, most, text);
    *size = (int)value;
    return 0;
}

static int apply_settings(GemmCudaDevice *device, const char *name) {
    GemmSettings settings = {
        name,
        "cuda-sgemm",
        {"GEMM_CUDA_KERNEL", "GEMM_CUDA_SIDE", "GEMM_CUDA_DEPTH", "GEMM_CUDA_BLOCKS"},
        {},
        {}};
    gemm_settings_read(&settings, true);
    const char *kernel = settings.values[0];
    bool wants_cublas = strcmp(kernel, "cublas") == 0;
    if (kernel[0] && !wants_cublas && strcmp(kernel, "tiled") != 0)
        return fail("GEMM_CUDA_KERNEL%s must be tiled or cublas, not %s", settings.source, kernel);
    if (choose_size(settings, 1, 32, 128, &device->largest_side) ||
        choose_size(settings, 2, 8, 16, &device->depth) ||
        choose_size(settings, 3, 1, 8, &device->fewest_blocks) ||
        (wants_cublas && !(device->cublas = open_cublas(device->stream))))
        return -1;
    const char *problem = gemm_settings_keep(&settings);
    return problem ? fail("%s", problem) : 0;
}

GemmCudaDevice *gemm_cuda_open(int index) {
    cudaDeviceProp properties;
    if (read_properties(index, &properties))
        return NULL;
    GemmCudaDevice *device = (GemmCudaDevice *)malloc(sizeof *device);
    if (!device) {
        fail("out of memory");
        return NULL;
    }
    *device = {index, properties.multiProcessorCount, properties.maxGridSize[1], NULL, 128, 8, 1,
               NULL};
    if (select_device(device) || check(cudaStreamCreate(&device->stream), "create a stream")) {
        free(device);
        return NULL;
    }
    if (apply_settings(device, properties.name)) {
        gemm_cuda_close(device);
        return NULL;
    }
    return device;
}

void gemm_cuda_close(GemmCudaDevice *device) {
    if (!device)
        return;
    cudaSetDevice(device->index);
    cudaStreamSynchronize(device->stream);
    close_cublas(device->cublas);
    cudaStreamDestroy(device->stream);
    free(device);
}

GemmCudaBuffer *gemm_cuda_allocate(GemmCudaDevice *device, size_t bytes) {
    void *address;
    /* For 0 bytes CUDA gives NULL, which here means failure. */
    if (select_device(device) ||
        check(cudaMalloc(&address, bytes ? bytes : 1), "allocate %zu bytes", bytes))
        return NULL;
    return (GemmCudaBuffer *)address;
}

void gemm_cuda_free(GemmCudaDevice *device, GemmCudaBuffer *buffer) {
    if (buffer && select_device(device) == 0)
        cudaFree(buffer);
}

static int copy(GemmCudaDevice *device, void *to, const void *from, size_t bytes,
                cudaMemcpyKind kind) {
    if (select_device(device) ||
        check(cudaMemcpyAsync(to, from, bytes, kind, device->stream), "copy %zu bytes", bytes))
        return -1;
    return gemm_cuda_finish(device);
}

int gemm_cuda_upload(GemmCudaDevice *device, GemmCudaBuffer *to, size_t offset_bytes,
                     const void *from, size_t bytes) {
    return copy(device, (char *)to + offset_bytes, from, bytes, cudaMemcpyHostToDevice);
}

int gemm_cuda_download(GemmCudaDevice *device, void *to, GemmCudaBuffer *from, size_t offset_bytes,
                       size_t bytes) {
    return copy(device, to, (char *)from + offset_bytes, bytes, cudaMemcpyDeviceToHost);
}

int gemm_cuda_finish(GemmCudaDevice *device) {
    if (select_device(device))
        return -1;
    return check(cudaStreamSynchronize(device->stream), "finish its work");
}

void *gemm_cuda_stream(GemmCudaDevice *device) { return device->stream; }
