/* The loops of a map, which the compiler vectorises, and the copies and reductions of its tiles. */
#define power_of powf
#define floor_of floorf
#define round_of rintf
#define sqrt_of sqrtf
#define log_of logf
#define sin_of sinf
#define cos_of cosf
#define exp_of(x) exponential(splat(x))[0]
#define erf_of(x) error_function(splat(x))[0]
#define tanh_of(x) hyperbolic_tangent(splat(x))[0]

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* the C library's functions stay scalar */
#else
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

#define INSTRUCTION(name, arity, In, Out, expression)                                              \
    TARGET static void loop_##name(int count, void *result, const void *first, const void *second, \
                                   const void *third) {                                            \
        INDEPENDENT for (int i = 0; i < count; i++) {                                              \
            In a = ((const In *)first)[i];                                                         \
            In b = arity > 1 ? ((const In *)second)[i] : a;                                        \
            In c = arity > 2 ? ((const In *)third)[i] : b;                                         \
            (void)c;                                                                               \
            ((Out *)result)[i] = expression;                                                       \
        }                                                                                          \
    }
#include "../format/instructions.h"

INLINE void copy_row(float *to, const float *from, int count) {
    int done = 0;
    for (; done + LANES <= count; done += LANES)
        store(to + done, load(from + done));
    if (done < count)
        STORE_FIRST(to + done, LOAD_FIRST(from + done, count - done), count - done);
}

/* It may write up to a vector past the tile's end. */
TARGET static void load_tile(Word *tile, const Word *from, int rows, int columns, int pitch,
                             int step) {
    for (int column = 0; columns < 4 && column < columns; column++)
        for (int row = 0; row < rows; row++)
            tile[row * columns + column] = from[(ptrdiff_t)row * pitch + (ptrdiff_t)column * step];
    for (int row = 0; columns >= 4 && row < rows; row++, tile += columns) {
        const Word *line = from + (ptrdiff_t)row * pitch;
        if (step == 1) {
            for (int column = 0; column < columns; column += LANES)
                store(&tile[column].real, load_some(&line[column].real, columns - column));
        } else if (step == 0) {
            Vector repeated = (Vector)(line->integer - (Mask){0});
            for (int column = 0; column < columns; column += LANES)
                store(&tile[column].real, repeated);
        } else {
            for (int column = 0; column < columns; column++)
                tile[column] = line[(ptrdiff_t)column * step];
        }
    }
}

TARGET static void store_tile(Word *to, const Word *tile, int rows, int columns, int pitch,
                              int step) {
    if (step == 1 && pitch == columns)
        columns *= rows, rows = 1;
    for (int row = 0; row < rows; row++, tile += columns) {
        Word *line = to + (ptrdiff_t)row * pitch;
        if (step == 1)
            copy_row(&line->real, &tile->real, columns);
        else
            for (int column = 0; column < columns; column++)
                line[(ptrdiff_t)column * step] = tile[column];
    }
}

INLINE Word combined(Code combine, Word a, Word b) {
    if (combine == CODE_add)
        return (Word){.real = a.real + b.real};
    if (combine == CODE_maximum)
        return a.real > b.real || a.real != a.real ? a : b;
    if (combine == CODE_int_add)
        return (Word){.integer = (int)((unsigned)a.integer + (unsigned)b.integer)};
    return a.integer > b.integer ? a : b;
}

INLINE Vector folded(Code combine, Vector a, Vector b) {
    return combine == CODE_add ? a + b : highest(a, b);
}

/* Halves a vector until one lane is left. */
INLINE float across_lanes(Code combine, Vector value) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        Vector upper = value;
        UNROLL for (int lane = 0; lane < LANES; lane++) upper[lane] = value[lane ^ half];
        value = folded(combine, value, upper);
    }
    return value[0];
}

INLINE void reduce_with(Code combine, Word *to, const Word *tile, int rows, int columns,
                        int pitch) {
    bool has_vectors = (combine == CODE_add || combine == CODE_maximum) && columns >= LANES;
    for (int row = 0; row < rows; row++, tile += columns) {
        Word total = tile[0], *result = to + (ptrdiff_t)row * pitch;
        int done = 1;
        if (has_vectors) {
            Vector lanes = load(&tile->real);
            for (done = LANES; done + 2 * LANES <= columns; done += 2 * LANES)
                lanes =
                    folded(combine, lanes,
                           folded(combine, load(&tile[done].real), load(&tile[done + LANES].real)));
            for (; done + LANES <= columns; done += LANES)
                lanes = folded(combine, lanes, load(&tile[done].real));
            total.real = across_lanes(combine, lanes);
        }
        for (; done < columns; done++)
            total = combined(combine, total, tile[done]);
        *result = combined(combine, *result, total);
    }
}

TARGET static void reduce_rows(Code combine, Word *to, const Word *tile, int rows, int columns,
                               int pitch) {
    if (combine == CODE_add)
        reduce_with(CODE_add, to, tile, rows, columns, pitch);
    else if (combine == CODE_maximum)
        reduce_with(CODE_maximum, to, tile, rows, columns, pitch);
    else
        reduce_with(combine, to, tile, rows, columns, pitch);
}
