#include <gemm_cuda.h>

#define CALL(name) gemm_cuda_##name
#define TYPE(name) GemmCuda##name
#include "gpu.h"
