#ifndef GEMM_CL_DEVICE_H
#define GEMM_CL_DEVICE_H

#include "api.h"
#include "gemm_opencl.h"
#include "tiling.h"

typedef struct {
    Handle platform, device;
} Location;

struct GemmClDevice {
    Location location;
    Handle context, queue;
    GemmClInfo info;
    Tiling tiling;
    /* Built by the first product, so that a caller who makes none does not wait for it. */
    GemmClProgram *sgemm_program;
    GemmClKernel *sgemm;
};

int locate_device(int index, Location *location);
int describe_device(Handle device, GemmClInfo *info);
Variant usual_variant(Handle device, const GemmClInfo *info);

#endif
