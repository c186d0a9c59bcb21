/* Where products are computed: cpu.c, opencl.c or cuda.c. A failure ends the program. */
#ifndef DEVICE_H
#define DEVICE_H

/* C = A B, row-major, where A is m x k and B is k x n. */
typedef struct {
    int m, n, k;
    float *a, *b, *c;
} Product;

void device_open(int index, const Product *product);

/* Returns when the product is complete. */
void device_multiply(const Product *product);

/* Leaves the answer in product->c. */
void device_close(const Product *product);

#endif
