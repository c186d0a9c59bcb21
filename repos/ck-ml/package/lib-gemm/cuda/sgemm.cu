/* Checks a product, and launches the kernel that suits its shape. */
#include "device.h"
#include "error.h"
#include "kernel.h"

#include <limits.h>

static int check_matrix(char name, const GemmCudaMatrix &matrix, int width) {
    if (!matrix.buffer)
        return fail("sgemm: %c has no buffer", name);
    if (matrix.leading < width)
        return fail("sgemm: the leading dimension of %c is %d, but its rows hold %d", name,
                    matrix.leading, width);
    return 0;
}

static Operand make_operand(const GemmCudaMatrix &matrix, size_t first) {
    return {(float *)matrix.buffer + matrix.offset + first * matrix.stride, matrix.stride,
            (unsigned)matrix.leading};
}

template <class T> static size_t count_squares(const GemmCudaProduct &product) {
    const size_t side = T::SIDE;
    return ((product.m + side - 1) / side) * ((product.n + side - 1) / side);
}

template <class T> static int launch(GemmCudaDevice *device, const GemmCudaProduct &product) {
    void (*const kernels[2][2])(Arguments) = {{sgemm<T, false, false>, sgemm<T, false, true>},
                                              {sgemm<T, true, false>, sgemm<T, true, true>}};
    auto kernel = kernels[product.transpose_a != 0][product.transpose_b != 0];
    size_t squares = count_squares<T>(product);
    size_t max_height = device->max_grid_height;
    if (squares > INT_MAX)
        return fail("sgemm: C is too large: m=%d n=%d", product.m, product.n);
    for (size_t first = 0; first < (size_t)product.batch; first += max_height) {
        Arguments arguments = {(unsigned)product.m,
                               (unsigned)product.n,
                               (unsigned)product.k,
                               product.alpha,
                               product.beta,
                               make_operand(product.a, first),
                               make_operand(product.b, first),
                               make_operand(product.c, first)};
        void *pointers[] = {&arguments};
        size_t left = product.batch - first;
        dim3 grid(squares, left < max_height ? left : max_height);
        if (check(cudaLaunchKernel(kernel, grid, dim3(THREADS), pointers, 0, device->stream),
                  "launch sgemm"))
            return -1;
    }
    return 0;
}

/* Larger squares reuse more of what they load, but pay only if C is over half a square each way
 * and gives every multiprocessor enough of them. */
template <class T> static bool suits(const GemmCudaDevice *device, const GemmCudaProduct &product) {
    return T::SIDE <= device->largest_side && product.m > T::SIDE / 2 && product.n > T::SIDE / 2 &&
           (double)count_squares<T>(product) * product.batch >=
               device->multiprocessors * device->fewest_blocks;
}

int gemm_cuda_sgemm(GemmCudaDevice *device, const GemmCudaProduct *given) {
    GemmCudaProduct product = *given;
    const int m = product.m, n = product.n, k = product.k, batch = product.batch;
    if (m < 0 || n < 0 || k < 0 || batch < 0)
        return fail("sgemm: a size is negative: m=%d n=%d k=%d batch=%d", m, n, k, batch);
    if (m == 0 || n == 0 || batch == 0)
        return 0;
    if (k == 0 || product.alpha == 0) {
        product.k = 0;
        product.alpha = 0;
    } else if (check_matrix('A', product.a, product.transpose_a ? m : k) ||
               check_matrix('B', product.b, product.transpose_b ? k : n)) {
        return -1;
    }
    if (check_matrix('C', product.c, n) || select_device(device))
        return -1;
    if (device->cublas && product.k)
        return multiply_with_cublas(device->cublas, product);
    if (suits<Tile<8>>(device, product))
        return (device->depth == 16 ? launch<Tile<8, 2>> : launch<Tile<8>>)(device, product);
    return (suits<Tile<4>>(device, product) ? launch<Tile<4>> : launch<Tile<2>>)(device, product);
}
