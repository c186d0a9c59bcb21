/* What the OpenCL and CUDA back ends share: each operation becomes a list of launches, once. */
#ifndef GPU_H
#define GPU_H

#include <gemm_settings.h>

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
    int group_side;  /* a power of two */
    int square;      /* the rows and columns that an item of a product computes: 4 or 8 */
    int busy_groups; /* long sums are split until there are this many groups */
    int map_count;
    Map *maps;
} Gpu;

extern const Kernel gpu_kernels[KIND_COUNT];

/* Replaces the back end's sizes by any that are set, or kept for the device. */
void gpu_apply_settings(Device *device, const char *topic, bool group_side_may_change);

/* Queues a task's launches. */
void gpu_run(const Task *task);

#endif
