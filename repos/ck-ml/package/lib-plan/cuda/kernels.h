/* The kernels as CUDA. All take a Call, so that one table can hold them. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

#include <cuda_runtime.h>
#include <math.h>

extern "C" {
#include "../gpu/gpu.h"
}

enum { GROUP_SIDE = 16 };

struct Call {
    float *memory;
    const Map *maps;
    Arguments arguments;
};

#define GLOBAL
#define LOCAL __shared__
#define INLINE static __device__ __forceinline__
#define wait_for_group __syncthreads
#define leading_zeros __clz
#define power_of powf
#define floor_of floorf
#define round_of rintf
#define sqrt_of sqrtf
#define exp_of expf
#define log_of logf
#define tanh_of tanhf
#define erf_of erff
#define sin_of sinf
#define cos_of cosf

#define TEXT(...) __VA_ARGS__
#define FUNCTION(head, ...) INLINE head __VA_ARGS__
#define KERNEL(name, Type, ...)                                                                    \
    template <int SQUARE>                                                                          \
    static __global__ void __launch_bounds__(GROUP_SIZE, 2) name##_kernel(const Call call) {       \
        float *const memory = call.memory;                                                         \
        const Map *const __restrict__ maps __attribute__((unused)) = call.maps;                    \
        const Type &given = call.arguments.name;                                                   \
        const int group = (int)blockIdx.x, member = (int)threadIdx.x;                              \
        __VA_ARGS__                                                                                \
    }
#include "../gpu/kernels/all.h"

static void (*const kernels[KERNEL_COUNT])(Call) = {
#define KERNEL(name, ...) name##_kernel<4>,
#include "../gpu/kernels/all.h"
};

#endif
