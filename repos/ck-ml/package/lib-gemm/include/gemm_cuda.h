/* lib-gemm on NVIDIA GPUs.
 *
 * A function that fails returns -1 or NULL, and gemm_cuda_error() then says why. Work runs in the
 * order in which it is given. A device serves one thread at a time.
 *
 * Variables that are read when a device is opened; if none is set, those kept for it apply:
 *   GEMM_CUDA_KERNEL  tiled, which is ours, or cublas
 *   GEMM_CUDA_SIDE    the largest square of C that a block computes: 128, 64 or 32
 *   GEMM_CUDA_DEPTH   how much of k a square of 128 holds in shared memory at once: 8 or 16
 *   GEMM_CUDA_BLOCKS  squares shrink until each multiprocessor has this many: 1, 2, 4 or 8 */
#ifndef GEMM_CUDA_H
#define GEMM_CUDA_H

#include <stddef.h>

#ifndef GEMM_API
#if defined(__GNUC__)
#define GEMM_API __attribute__((visibility("default")))
#else
#define GEMM_API
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GemmCudaDevice GemmCudaDevice;

/* A pointer to one is the address on the device: cast it to give it to a kernel. */
typedef struct GemmCudaBuffer GemmCudaBuffer;

typedef struct {
    char name[256];
    const char *type; /* always "gpu" */
} GemmCudaInfo;

/* Row-major matrices in a buffer. Sizes are in floats. */
typedef struct {
    GemmCudaBuffer *buffer;
    size_t offset;
    size_t stride; /* from one matrix of the batch to the next; 0 reuses one A or B */
    int leading;   /* from one stored row to the next */
} GemmCudaMatrix;

/* C = alpha * op(A) * op(B) + beta * C, `batch` times; op(A) is m x k and op(B) is k x n.
 * C is not read when beta is 0, nor A and B when alpha is 0. */
typedef struct {
    int transpose_a, transpose_b;
    int m, n, k, batch;
    float alpha, beta;
    GemmCudaMatrix a, b, c;
} GemmCudaProduct;

/* This thread's last failure, as one line without a newline. */
GEMM_API const char *gemm_cuda_error(void);

/* Devices are numbered from 0, as CUDA numbers them. Having none is a failure. */
GEMM_API int gemm_cuda_device_count(void);
GEMM_API int gemm_cuda_device_info(int index, GemmCudaInfo *info);

/* Free a device's buffers before closing it. Closing or freeing NULL does nothing. */
GEMM_API GemmCudaDevice *gemm_cuda_open(int index);
GEMM_API void gemm_cuda_close(GemmCudaDevice *device);

GEMM_API GemmCudaBuffer *gemm_cuda_allocate(GemmCudaDevice *device, size_t bytes);
GEMM_API void gemm_cuda_free(GemmCudaDevice *device, GemmCudaBuffer *buffer);

/* Both have finished with the host's memory when they return. */
GEMM_API int gemm_cuda_upload(GemmCudaDevice *device, GemmCudaBuffer *to, size_t offset_bytes,
                              const void *from, size_t bytes);
GEMM_API int gemm_cuda_download(GemmCudaDevice *device, void *to, GemmCudaBuffer *from,
                                size_t offset_bytes, size_t bytes);

/* Queues the product. */
GEMM_API int gemm_cuda_sgemm(GemmCudaDevice *device, const GemmCudaProduct *product);

/* Waits for all queued work. */
GEMM_API int gemm_cuda_finish(GemmCudaDevice *device);

/* The cudaStream_t on which to launch kernels of your own, in order with the library's. Call
 * cudaSetDevice first if there are several devices, and check the launch with cudaGetLastError. */
GEMM_API void *gemm_cuda_stream(GemmCudaDevice *device);

#ifdef __cplusplus
}
#endif

#endif
