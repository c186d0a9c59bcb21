/* Part of kernel_template.h: tiles of C as sums of outer products. */

_Static_assert(TILE_ROWS <= 8, "multiply_strip has a case for each height");

SPECIALISED void update_vector(float *c, vector sum, ptrdiff_t count, float alpha, float beta) {
    vector result = vector_multiply(sum, vector_splat(alpha));
    if (count >= LANES) {
        if (beta != 0)
            result = vector_multiply_add(vector_load(c), vector_splat(beta), result);
        vector_store(c, result);
    } else if (count > 0) {
        if (beta != 0)
            result = vector_multiply_add(vector_load_first(c, count), vector_splat(beta), result);
        vector_store_first(c, result, count);
    }
}

SPECIALISED void multiply_tile(const int rows, const int vectors, const gemm_product *strip,
                               const float *b, float *c, ptrdiff_t columns) {
    const float *a = strip->a.data;
    const ptrdiff_t a_row_step = strip->a.row_step, a_column_step = strip->a.column_step;
    const ptrdiff_t b_row_step = strip->b.row_step, ldc = strip->ldc;

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        __builtin_prefetch(c + i * ldc + columns - 1, 1);
        /* Each tile asks for its share of the next strip of A, which is in a far cache. */
        for (int line = 0; line < 2; line++) {
            const ptrdiff_t ahead = (i + TILE_ROWS) * a_row_step + (c - strip->c) * 2 + line * 16;
            __builtin_prefetch((const void *)((uintptr_t)a + ahead * sizeof(float)), 0, 2);
        }
        UNROLLED for (int j = 0; j < vectors; j++) { sums[i][j] = vector_splat(0); }
    }

#ifdef MULTIPLIES_BY_LANE
    add_steps_by_lane(rows, vectors, a, a_row_step, a_column_step, b, b_row_step, strip->k, sums);
#else
    ptrdiff_t left = strip->k;
#ifndef __clang__ /* which would spill */
#pragma GCC unroll 4
#endif
    do {
        vector b_row[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) { b_row[j] = vector_load(b + j * LANES); }
        UNROLLED for (int i = 0; i < rows; i++) {
            const vector a_element = vector_splat(a[i * a_row_step]);
            UNROLLED for (int j = 0; j < vectors; j++) {
                sums[i][j] = vector_multiply_add(a_element, b_row[j], sums[i][j]);
            }
        }
        a += a_column_step;
        b += b_row_step;
    } while (--left);
#endif

    const float alpha = strip->alpha, beta = strip->beta;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            update_vector(c + i * ldc + j * LANES, sums[i][j], columns - j * LANES, alpha, beta);
        }
    }
}

SPECIALISED void multiply_rows(const int rows, const gemm_product *strip, ptrdiff_t panel_step) {
    const float *b = strip->b.data;
    float *c = strip->c;
    ptrdiff_t left = strip->n;
    for (; left >= TILE_COLUMNS; left -= TILE_COLUMNS, b += panel_step, c += TILE_COLUMNS)
        multiply_tile(rows, TILE_VECTORS, strip, b, c, TILE_COLUMNS);
    UNROLLED for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (left > (vectors - 1) * LANES && left <= vectors * LANES)
            multiply_tile(rows, vectors, strip, b, c, left);
    }
}

#define STRIP_CASE(rows)                                                                           \
    case rows:                                                                                     \
        if (rows <= TILE_ROWS)                                                                     \
            multiply_rows(rows, strip, panel_step);                                                \
        break

TARGET static void multiply_strip(const gemm_product *strip, ptrdiff_t panel_step) {
    switch (strip->m) {
        STRIP_CASE(1);
        STRIP_CASE(2);
        STRIP_CASE(3);
        STRIP_CASE(4);
        STRIP_CASE(5);
        STRIP_CASE(6);
        STRIP_CASE(7);
        STRIP_CASE(8);
    }
}
