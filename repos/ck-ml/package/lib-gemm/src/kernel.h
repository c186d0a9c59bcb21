/* What an instruction set provides. kernel_template.h builds all of it from a few vector
 * operations; settings.c lists the kernels in order of preference. */
#ifndef GEMM_KERNEL_H
#define GEMM_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include "product.h"

#if defined(__x86_64__) || defined(__i386__)
#define GEMM_X86 1
#endif

/* Always so on arm64; on ARMv7 only with an option such as -mfpu=neon. */
#ifdef __ARM_NEON
#define GEMM_NEON 1
#endif

struct gemm_kernel {
    const char *name;
    bool (*is_supported)(void);

    /* The tile of C that is held in registers. */
    ptrdiff_t tile_rows, tile_columns;

    /* Computes a product of at most tile_rows rows. A has any steps. B is a series of panels,
     * `panel_step` floats apart, each with tile_columns adjacent floats readable in every row.
     * That describes a packed B and a row-major one alike. */
    void (*multiply_strip)(const gemm_product *strip, ptrdiff_t panel_step);

    /* Computes a product whose A has contiguous rows and whose B has contiguous columns. */
    void (*multiply_dots)(const gemm_product *product);

    /* Copies an A with contiguous columns into strips of k x tile_rows floats. */
    void (*pack_a)(gemm_matrix a, ptrdiff_t m, ptrdiff_t k, float *packed);

    /* Copies any B into panels of k x tile_columns floats. */
    void (*pack_b)(gemm_matrix b, ptrdiff_t k, ptrdiff_t n, float *packed);
};

extern const gemm_kernel gemm_kernel_avx512, gemm_kernel_avx2, gemm_kernel_sse, gemm_kernel_neon,
    gemm_kernel_portable;

#endif
