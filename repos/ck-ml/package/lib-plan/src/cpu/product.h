/* A matrix product whose A is read through tables of offsets, as a Panel describes. Convolutions
 * and their gradients are all such products, with no copy of the windows. */
#ifndef PRODUCT_H
#define PRODUCT_H

#include "cpu.h"

typedef struct {
    const Vectors *vectors;
    const float *a;
    const int *row_offsets, *depth_offsets;
    int rows, columns, depth;
    bool is_transposed; /* whether A's row offsets increase, mostly by 1 */

    /* B[p][j] is b[p * b_pitch + j * b_step], unless `product_pack` has made b. */
    const float *b;
    ptrdiff_t b_pitch;
    int b_step;
    bool is_packed;

    float *c;
    ptrdiff_t c_pitch;
    Finish finish;
} Product;

/* The floats of a whole B as panels, and a product that reads it from there. */
size_t product_packed_words(const Product *product);
Product product_pack(Product product, float *to);

/* On this thread, for a packed B and an A that is not transposed. */
void product_run_alone(const Product *product);

/* On all threads. The first needs only the sizes. */
size_t product_scratch_words(const Product *product);
void product_run(const Product *product, float *scratch);

#endif
