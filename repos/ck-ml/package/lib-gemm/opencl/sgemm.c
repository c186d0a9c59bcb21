/* Checks a product, and launches the device's kernel on it. */
#include "error.h"
#include "kernels.h"
#include "program.h"

#include <stdio.h>

/* A matrix as the kernels see it, after any transpose. */
typedef struct {
    GemmClBuffer *buffer;
    uint32_t offset, stride, down, across;
} Operand;

static int check_extent(char name, const GemmClMatrix *matrix, int rows, int columns, int batch) {
    size_t bytes;
    if (check(cl.GetMemObjectInfo(matrix->buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL),
              "use the buffer of %c", name))
        return -1;
    /* A double cannot wrap round, and is exact for every size that passes. */
    double end = (double)matrix->offset + (double)matrix->stride * (batch - 1) +
                 (double)matrix->leading * (rows - 1) + columns;
    if (end * sizeof(float) > (double)bytes)
        return fail("sgemm: %c needs %.0f floats, but its buffer has %zu", name, end,
                    bytes / sizeof(float));
    return end > UINT32_MAX ? fail("sgemm: %c lies beyond 16 GiB into its buffer", name) : 0;
}

/* `rows` and `columns` are those of op(matrix). */
static int make_operand(char name, const GemmClMatrix *matrix, int is_transposed, int rows,
                        int columns, int batch, Operand *operand) {
    int stored_rows = is_transposed ? columns : rows, width = is_transposed ? rows : columns;
    if (!matrix->buffer)
        return fail("sgemm: %c has no buffer", name);
    if (matrix->leading < width)
        return fail("sgemm: the leading dimension of %c is %d, but its rows hold %d", name,
                    matrix->leading, width);
    uint32_t leading = matrix->leading;
    *operand = (Operand){matrix->buffer, (uint32_t)matrix->offset, (uint32_t)matrix->stride,
                         is_transposed ? 1 : leading, is_transposed ? leading : 1};
    return check_extent(name, matrix, stored_rows, width, batch);
}

static GemmClKernel *compile_kernel(GemmClDevice *device) {
    static const char *const SOURCES[VARIANT_COUNT] = {
        [FOR_CPU] = CPU_KERNEL, [FOR_GPU] = GPU_KERNEL, [FOR_MOBILE] = MOBILE_KERNEL};
    const int *sizes = device->tiling.sizes;
    char options[160];
    snprintf(options, sizeof options,
             "-DGROUP_ROWS=%d -DGROUP_COLUMNS=%d -DITEM_ROWS=%d -DITEM_COLUMNS=%d -DDEPTH=%d",
             sizes[GROUP_ROWS], sizes[GROUP_COLUMNS], sizes[ITEM_ROWS], sizes[ITEM_COLUMNS],
             sizes[DEPTH]);
    gemm_cl_free_program(device->sgemm_program);
    device->sgemm_program = gemm_cl_build(device, SOURCES[device->tiling.variant], options);
    return device->sgemm_program ? gemm_cl_kernel(device->sgemm_program, "sgemm") : NULL;
}

/* A kernel that needs many registers allows smaller groups than its device does, which is known
 * only once it is compiled. */
static int prepare_kernel(GemmClDevice *device) {
    while (!device->sgemm) {
        GemmClKernel *kernel = compile_kernel(device);
        if (!kernel)
            return -1;
        if (kernel->local_memory_bytes > device->info.local_memory_bytes)
            return fail("the compiled kernel needs more than the device's %zu bytes of local "
                        "memory: lower GEMM_CL_DEPTH",
                        device->info.local_memory_bytes);
        if (group_size(&device->tiling) <= kernel->max_group_size)
            device->sgemm = kernel;
        else if (fit_group(&device->tiling, kernel->max_group_size))
            return -1;
    }
    return 0;
}

static size_t count_blocks(size_t length, size_t block) { return (length + block - 1) / block; }

#define ARGUMENT(value) {&(value), sizeof(value)}
#define PLACE(operand) ARGUMENT(operand.buffer), ARGUMENT(operand.offset), ARGUMENT(operand.stride)

static int launch(GemmClDevice *device, const GemmClProduct *product, Operand a, Operand b,
                  Operand c) {
    const Tiling *tiling = &device->tiling;
    const int *sizes = tiling->sizes;
    const size_t local[] = {group_side(tiling, GROUP_COLUMNS), group_side(tiling, GROUP_ROWS), 1};
    const size_t global[] = {
        local[0] * count_blocks(product->n, sizes[GROUP_COLUMNS] * sizes[ITEM_COLUMNS]),
        local[1] * count_blocks(product->m, sizes[GROUP_ROWS] * sizes[ITEM_ROWS]),
        product->batch,
    };
    const GemmClArgument arguments[] = {
        ARGUMENT(product->m),     ARGUMENT(product->n),    ARGUMENT(product->k),
        ARGUMENT(product->alpha), ARGUMENT(product->beta), PLACE(a),
        ARGUMENT(a.down),         ARGUMENT(a.across),      PLACE(b),
        ARGUMENT(b.down),         ARGUMENT(b.across),      PLACE(c),
        ARGUMENT(c.down),
    };
    int count = sizeof arguments / sizeof *arguments;
    return gemm_cl_launch(device->sgemm, count, arguments, 3, global, local);
}

int gemm_cl_sgemm(GemmClDevice *device, const GemmClProduct *given) {
    GemmClProduct product = *given;
    const int m = product.m, n = product.n, k = product.k, batch = product.batch;
    if (m < 0 || n < 0 || k < 0 || batch < 0)
        return fail("sgemm: a size is negative: m=%d n=%d k=%d batch=%d", m, n, k, batch);
    if (m == 0 || n == 0 || batch == 0)
        return 0;
    Operand a, b, c;
    if (make_operand('C', &product.c, 0, m, n, batch, &c))
        return -1;
    if (k == 0 || product.alpha == 0) {
        /* A and B are not read, but a kernel must be given some buffer. */
        a = b = c;
        product.k = 0;
        product.alpha = 0;
    } else if (make_operand('A', &product.a, product.transpose_a, m, k, batch, &a) ||
               make_operand('B', &product.b, product.transpose_b, k, n, batch, &b)) {
        return -1;
    }
    return prepare_kernel(device) ? -1 : launch(device, &product, a, b, c);
}
