/* What the OpenCL and CUDA back ends share: each operation becomes a list of launches, once. */
#ifndef GPU_H
#define GPU_H

#include "../src/running/device.h"

/* A word's number in a device's memory. It is aligned as devices align it, even on 32-bit x86. */
typedef int64_t Place __attribute__((aligned(8)));

#define SHARED(...) __VA_ARGS__
#define KERNEL(...)
#include "kernels/all.h"

typedef enum {
#define KERNEL(name, ...) KERNEL_##name,
#include "kernels/all.h"
    KERNEL_COUNT,
    KERNEL_SGEMM /* lib-gemm's */
} KernelId;

typedef struct {
    size_t start, batch_stride;
    MatrixLayout layout;
} SgemmMatrix;

typedef struct {
    int rows, columns, depth, batch;
    SgemmMatrix a, b, c;
} Sgemm;

typedef union {
#define KERNEL(name, Type, ...) Type name;
#include "kernels/all.h"
    Sgemm sgemm;
} Arguments;

typedef struct {
    KernelId kernel;
    int groups;
    Arguments arguments;
} Launch;

/* The start of a back end's state. The maps are complete when it is asked to reserve memory, and
 * it then puts them in a buffer of their own. */
typedef struct {
    void (*launch)(Device *device, const Launch *launch);
    int group_side; /* a power of two */
    int map_count;
    Map *maps;
} Gpu;

extern const Kernel gpu_kernels[KIND_COUNT];

/* Queues a task's launches. */
void gpu_run(const Task *task);

#endif
