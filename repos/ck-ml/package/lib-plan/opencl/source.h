/* The shared kernels as OpenCL C text. Each takes the memory, its arguments and the item count. */
#ifndef OPENCL_SOURCE_H
#define OPENCL_SOURCE_H

#include "../kernels/catalogue.h"

extern const char opencl_source[];
extern const char *const opencl_kernel_names[KERNEL_COUNT];

#endif
