/* NVIDIA's SGEMM in place of ours. The library is loaded when it is chosen, and never linked. */
#ifndef GEMM_CUDA_CUBLAS_H
#define GEMM_CUDA_CUBLAS_H

#include "gemm_cuda.h"

#include <cuda_runtime.h>

struct Cublas;

/* For the current device. Returns NULL on failure. */
Cublas *open_cublas(cudaStream_t stream);
void close_cublas(Cublas *cublas);

/* The product has been checked, and none of its sizes is 0. */
int multiply_with_cublas(Cublas *cublas, const GemmCudaProduct &product);

#endif
