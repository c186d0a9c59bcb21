/* Which SGEMM kernel a device gets, and with what work sizes. */
#ifndef GEMM_CL_TILING_H
#define GEMM_CL_TILING_H

#include "gemm_opencl.h"

typedef enum { GROUP_ROWS, GROUP_COLUMNS, ITEM_ROWS, ITEM_COLUMNS, DEPTH, SIZE_COUNT } Size;

/* In the CPU's kernel, one work-item computes all the tiles of its group in turn. */
typedef enum { FOR_CPU, FOR_GPU, FOR_MOBILE, VARIANT_COUNT } Variant;

typedef struct {
    Variant variant;
    int sizes[SIZE_COUNT];
    /* Chosen by the user, so never changed to fit the device. */
    int is_fixed[SIZE_COUNT];
} Tiling;

/* `usual` is the kernel that suits the device. */
int choose_tiling(const GemmClInfo *info, Variant usual, Tiling *tiling);

/* Shrinks the work-group to at most `limit` work-items, or fails if its sides are fixed. */
int fit_group(Tiling *tiling, size_t limit);

/* Work-items along GROUP_ROWS or GROUP_COLUMNS. */
size_t group_side(const Tiling *tiling, Size side);
size_t group_size(const Tiling *tiling);

#endif
