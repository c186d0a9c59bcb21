/* The loops that need vector instructions. template.h builds them all for one instruction set. */
#ifndef VECTORS_H
#define VECTORS_H

#include <math.h>

#include "../format/operation.h"

/* What happens to a sum before it is stored: `min(max(sum + bias + addend, low), high)`. The bias
 * has a number for each column, the addend is laid out as the result is, and both may be NULL. */
typedef struct {
    const float *bias, *addend;
    float low, high;
} Finish;

static const Finish plain_finish = {.low = -INFINITY, .high = INFINITY};

enum { DEPTH_RUN = 4 };

/* c[i][j] = the sum over p of a[row_offsets[i] + depth_offsets[p]] * b[p * b_pitch + j], for at
 * most one panel of columns. B must be readable up to a whole vector in each row. The two tables
 * make A a matrix, its transpose, or the windows of an image. */
typedef struct {
    const float *a;
    const int *row_offsets, *depth_offsets;
    const float *b;
    float *c;
    int rows, columns, depth;
    ptrdiff_t b_pitch, c_pitch;
    Finish finish;
    bool has_runs;      /* whether the depth is whole runs of DEPTH_RUN adjacent floats of A */
    const float *ahead; /* floats that will be needed next, to fetch meanwhile */
    int ahead_words;
} Panel;

/* A run of pixels whose windows have the same taps inside the image. Tap t of pixel i starts at
 * `image[i * image_step + image_offsets[t]]`, and the pixel at `pixels[i * pixel_step]`. Both have
 * `channels` adjacent floats, as has `filters[filter_offsets[t]]`. */
typedef struct {
    float *image, *pixels, *filters;
    const int *image_offsets, *filter_offsets;
    int count, taps, channels;
    ptrdiff_t image_step, pixel_step;
} Run;

/* A square of 3, 4 or 6 pixels a side, and its transform: a row of `channels` floats in each of 36
 * planes, which has room for whole vectors. A pixel that is NULL is not written. */
typedef struct {
    int side, channels;
    float *planes;
    ptrdiff_t plane_pitch;
    float *pixels[36];
} Patch;

typedef void Loop(int count, void *result, const void *a, const void *b, const void *c);

/* A map is computed a chunk of 8 vectors at a time, whose latest value stays in registers. */
enum { CHUNK_VECTORS = 8 };

/* Where a value of a tile is. With a mask of 0, the words of one chunk serve for all. */
typedef struct {
    Word *words;
    ptrdiff_t mask;
} Slot;

/* An instruction on slots. Operand number `held` is the result of the step before, unless it
 * `loads` that too. Without `stores`, only the next step needs the result. */
typedef struct {
    uint8_t code, held, operands[3], result;
    bool loads, stores;
} Step;

/* Streams are the slots that lie in large arrays, which the next tile continues. */
typedef struct {
    Step steps[MAX_INSTRUCTIONS + MAX_OPERANDS];
    uint8_t streams[MAX_INSTRUCTIONS];
    int step_count, stream_count;
} Program;

typedef struct {
    int lanes, panel_columns;

    /* One for each instruction of a map. The result may be one of the operands. */
    Loop *loops[CODE_COUNT];
    bool (*works_in_registers)(Code code); /* any other step must load and store all it uses */
    void (*run_steps)(const Program *program, const Slot *slots, int words);

    /* Copy `rows` rows of `columns` words between a tile and memory, where they are `pitch` apart
     * and their words `step` apart. */
    void (*load_tile)(Word *tile, const Word *from, int rows, int columns, int pitch, int step);
    void (*store_tile)(Word *to, const Word *tile, int rows, int columns, int pitch, int step);

    /* Reduces each row of a tile into `to[row * pitch]`. */
    void (*reduce_rows)(Code combine, Word *to, const Word *tile, int rows, int columns, int pitch);

    /* Copies rows of at most a panel's columns to `to`, each filled up to whole vectors. */
    void (*pack)(float *to, const float *from, int rows, int columns, ptrdiff_t pitch, int step);
    void (*multiply)(const Panel *panel);
    void (*add_rows)(float *to, ptrdiff_t to_pitch, const float *from, ptrdiff_t pitch, int rows,
                     int columns);

    void (*depthwise)(const Run *run, const Finish *finish); /* writes the pixels */
    void (*depthwise_filters)(const Run *run);               /* adds to the filters */
    void (*max_pool)(const Run *run);                        /* writes the pixels */

    /* Adds each pixel to the first largest tap of its window in `gradient`, which is laid out as
     * the image is. With `overwrites`, it stores there, and zeros in the other taps. */
    void (*max_pool_gradient)(const Run *run, float *gradient, bool overwrites);

    void (*spread)(const Patch *patch);                        /* writes the planes */
    void (*collect)(const Patch *patch, const Finish *finish); /* writes the pixels */
} Vectors;

extern const Vectors vectors_avx512, vectors_avx2, vectors_baseline;

#endif
