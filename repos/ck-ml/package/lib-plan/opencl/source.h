/* The kernels as OpenCL C. Each takes the memory, the maps and its arguments. */
#ifndef OPENCL_SOURCE_H
#define OPENCL_SOURCE_H

#include "../gpu/gpu.h"

/* It is built with GROUP_SIDE, SQUARE and the limits of operation.h as macros. */
extern const char opencl_source[];

typedef struct {
    const char *name;
    size_t argument_bytes;
} Signature;

extern const Signature opencl_signatures[KERNEL_COUNT];

#endif
