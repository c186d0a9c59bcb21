#ifndef GEMM_CUDA_DEVICE_H
#define GEMM_CUDA_DEVICE_H

#include "cublas.h"
#include "gemm_cuda.h"

#include <cuda_runtime.h>

struct GemmCudaDevice {
    int index, multiprocessors, max_grid_height;
    cudaStream_t stream;
    int largest_side, depth, fewest_blocks; /* as gemm_cuda.h describes them */
    Cublas *cublas;                         /* if it was chosen */
};

/* Makes the device this thread's current one. */
int select_device(const GemmCudaDevice *device);

#endif
