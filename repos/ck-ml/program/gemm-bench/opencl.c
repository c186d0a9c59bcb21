#include <gemm_opencl.h>

#define CALL(name) gemm_cl_##name
#define TYPE(name) GemmCl##name
#include "gpu.h"
