/* lib-gemm on OpenCL 1.2 devices. The OpenCL library is loaded on first use, not linked.
 *
 * A function that fails returns -1 or NULL, and gemm_cl_error() then says why. Work runs in the
 * order in which it is given. A device, and all that is made from it, serves one thread at a time.
 *
 * Work sizes, set when the library is compiled; 0 or undefined means chosen for the device:
 *   GEMM_CL_GROUP_ROWS, GEMM_CL_GROUP_COLUMNS  work-items along each side of a work-group
 *   GEMM_CL_ITEM_ROWS                          rows of C that a work-item computes, up to 16
 *   GEMM_CL_ITEM_COLUMNS                       columns likewise: 1, 2, 4, 8 or 16
 *   GEMM_CL_DEPTH                              how much of k a group holds in local memory at once
 * Variables of the same names override them when a device is opened, and GEMM_CL_KERNEL chooses
 * the kernel: cpu, gpu or mobile. If none is set, those kept for the device apply. */
#ifndef GEMM_OPENCL_H
#define GEMM_OPENCL_H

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

typedef struct GemmClDevice GemmClDevice;
typedef struct GemmClBuffer GemmClBuffer;
typedef struct GemmClProgram GemmClProgram;
typedef struct GemmClKernel GemmClKernel;

typedef struct {
    char name[256];
    const char *type;      /* "cpu", "gpu" or "accelerator" */
    size_t max_group_size; /* work-items in a work-group */
    size_t max_group_sides[3];
    size_t local_memory_bytes;
} GemmClInfo;

/* Row-major matrices in a buffer. Sizes are in floats. */
typedef struct {
    GemmClBuffer *buffer;
    size_t offset;
    size_t stride; /* from one matrix of the batch to the next; 0 reuses one A or B */
    int leading;   /* from one stored row to the next */
} GemmClMatrix;

/* C = alpha * op(A) * op(B) + beta * C, `batch` times; op(A) is m x k and op(B) is k x n.
 * C is not read when beta is 0, nor A and B when alpha is 0. */
typedef struct {
    int transpose_a, transpose_b;
    int m, n, k, batch;
    float alpha, beta;
    GemmClMatrix a, b, c;
} GemmClProduct;

/* A kernel's argument: {&value, sizeof value}. For a buffer, the value is its GemmClBuffer pointer;
 * {NULL, bytes} is local memory. */
typedef struct {
    const void *value;
    size_t bytes;
} GemmClArgument;

/* This thread's last failure, as one line without a newline. */
GEMM_API const char *gemm_cl_error(void);

/* Devices are numbered from 0, GPUs first and CPUs last. Having none is a failure. */
GEMM_API int gemm_cl_device_count(void);
GEMM_API int gemm_cl_device_info(int index, GemmClInfo *info);

/* Free a device's buffers and programs before closing it. Closing or freeing NULL does nothing. */
GEMM_API GemmClDevice *gemm_cl_open(int index);
GEMM_API void gemm_cl_close(GemmClDevice *device);

GEMM_API GemmClBuffer *gemm_cl_allocate(GemmClDevice *device, size_t bytes);
GEMM_API void gemm_cl_free(GemmClDevice *device, GemmClBuffer *buffer);

/* Both have finished with the host's memory when they return. */
GEMM_API int gemm_cl_upload(GemmClDevice *device, GemmClBuffer *to, size_t offset_bytes,
                            const void *from, size_t bytes);
GEMM_API int gemm_cl_download(GemmClDevice *device, void *to, GemmClBuffer *from,
                              size_t offset_bytes, size_t bytes);

/* Queues the product. */
GEMM_API int gemm_cl_sgemm(GemmClDevice *device, const GemmClProduct *product);

/* Waits for all queued work. */
GEMM_API int gemm_cl_finish(GemmClDevice *device);

/* Compiles OpenCL C, or loads it from the cache on disk. `options` may be NULL. */
GEMM_API GemmClProgram *gemm_cl_build(GemmClDevice *device, const char *source,
                                      const char *options);
GEMM_API void gemm_cl_free_program(GemmClProgram *program);

/* The program owns its kernels, and gives the same one each time for a name. */
GEMM_API GemmClKernel *gemm_cl_kernel(GemmClProgram *program, const char *name);

/* The most work-items in a group of this kernel, which may be fewer than the device allows. */
GEMM_API size_t gemm_cl_kernel_group_size(const GemmClKernel *kernel);

/* Queues a kernel over `global` work-items, in 1 to 3 dimensions. Each side is rounded up to a
 * multiple of `local`; if that is NULL, the driver chooses the groups. */
GEMM_API int gemm_cl_launch(GemmClKernel *kernel, int argument_count,
                            const GemmClArgument *arguments, int dimensions, const size_t *global,
                            const size_t *local);

#ifdef __cplusplus
}
#endif

#endif
