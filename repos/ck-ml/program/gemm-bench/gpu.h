/* device.h for either GPU library, whose names are given by CALL and TYPE. The matrices stay on the
 * device, so copies are not timed. */
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

static TYPE(Device) * device;
static TYPE(Buffer) * a, *b, *c;

static void require(int succeeded) {
    if (!succeeded) {
        fprintf(stderr, "gemm-bench: %s\n", CALL(error)());
        exit(1);
    }
}

static TYPE(Buffer) * uploaded(const float *matrix, size_t rows, size_t columns) {
    size_t bytes = rows * columns * sizeof(float);
    TYPE(Buffer) *buffer = CALL(allocate)(device, bytes);
    require(buffer && CALL(upload)(device, buffer, 0, matrix, bytes) == 0);
    return buffer;
}

void device_open(int index, const Product *product) {
    TYPE(Info) info;
    require(CALL(device_info)(index, &info) == 0 && (device = CALL(open)(index)));
    printf("%s (%s)\n", info.name, info.type);
    a = uploaded(product->a, product->m, product->k);
    b = uploaded(product->b, product->k, product->n);
    c = uploaded(product->c, product->m, product->n);
}

void device_multiply(const Product *product) {
    int m = product->m, n = product->n, k = product->k;
    TYPE(Product)
    queued = {.m = m,
              .n = n,
              .k = k,
              .batch = 1,
              .alpha = 1,
              .a = {a, .leading = k},
              .b = {b, .leading = n},
              .c = {c, .leading = n}};
    require(CALL(sgemm)(device, &queued) == 0 && CALL(finish)(device) == 0);
}

void device_close(const Product *product) {
    size_t bytes = (size_t)product->m * product->n * sizeof(float);
    require(CALL(download)(device, product->c, c, 0, bytes) == 0);
    CALL(free)(device, a);
    CALL(free)(device, b);
    CALL(free)(device, c);
    CALL(close)(device);
}
