#include "cublas.h"

#include "error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Statuses and operations are enums, in which 0 is success and "as stored", and 1 "transposed". */
struct Cublas {
    void *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, cudaStream_t stream);
    int (*sgemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                 const float *alpha, const float *a, int a_leading, long long a_stride,
                 const float *b, int b_leading, long long b_stride, const float *beta, float *c,
                 int c_leading, long long c_stride, int batch);
};

template <class Function> static bool find(void *library, const char *name, Function *&function) {
    return (function = (Function *)dlsym(library, name)) != NULL;
}

static int load(Cublas *cublas) {
    char usual[32];
    snprintf(usual, sizeof usual, "libcublas.so.%d", CUDART_VERSION / 1000);
    const char *chosen = getenv("GEMM_CUBLAS_LIBRARY");
    void *library = dlopen(chosen && chosen[0] ? chosen : usual, RTLD_NOW | RTLD_LOCAL);
    if (library && find(library, "cublasCreate_v2", cublas->create) &&
        find(library, "cublasDestroy_v2", cublas->destroy) &&
        find(library, "cublasSetStream_v2", cublas->set_stream) &&
        find(library, "cublasSgemmStridedBatched", cublas->sgemm))
        return 0;
    return fail("no cuBLAS (%s): name it in GEMM_CUBLAS_LIBRARY, or set GEMM_CUDA_KERNEL=tiled",
                dlerror());
}

static int check_cublas(int status, const char *action) {
    return status ? fail("cuBLAS cannot %s: status %d", action, status) : 0;
}

/* A new handle computes in float32: it uses TF32 only if it is told to. */
Cublas *open_cublas(cudaStream_t stream) {
    Cublas *cublas = (Cublas *)calloc(1, sizeof *cublas);
    if (!cublas) {
        fail("out of memory");
    } else if (load(cublas) || check_cublas(cublas->create(&cublas->handle), "start") ||
               check_cublas(cublas->set_stream(cublas->handle, stream), "use the stream")) {
        close_cublas(cublas);
        return NULL;
    }
    return cublas;
}

void close_cublas(Cublas *cublas) {
    if (cublas && cublas->handle)
        cublas->destroy(cublas->handle);
    free(cublas);
}

static float *start_of(const GemmCudaMatrix &matrix) {
    return (float *)matrix.buffer + matrix.offset;
}

/* cuBLAS is column-major, so it sees each matrix transposed, and computes C' = B' A'. */
int multiply_with_cublas(Cublas *cublas, const GemmCudaProduct &product) {
    const GemmCudaMatrix &a = product.a, &b = product.b, &c = product.c;
    int status = cublas->sgemm(cublas->handle, product.transpose_b != 0, product.transpose_a != 0,
                               product.n, product.m, product.k, &product.alpha, start_of(b),
                               b.leading, b.stride, start_of(a), a.leading, a.stride, &product.beta,
                               start_of(c), c.leading, c.stride, product.batch);
    return check_cublas(status, "multiply");
}
