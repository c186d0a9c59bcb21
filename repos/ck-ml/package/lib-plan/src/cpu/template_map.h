/* The loops of a map. The functions have no branches or calls, so that the compiler vectorises. */
#define power_of powf
#define floor_of floorf
#define round_of rintf
#define sqrt_of sqrtf
#define log_of logf
#define sin_of sinf
#define cos_of cosf

INLINE float power_of_two(int exponent) {
    uint32_t bits = (uint32_t)(exponent + 127) << 23;
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

/* 2^n * e^r with |r| <= ln(2) / 2. Results below the normal floats are 0, as denormals are slow. */
INLINE float exp_of(float x) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves no fraction */
    float bounded = x > -87.0f ? x : -87.0f;
    bounded = bounded < 89.0f ? bounded : 89.0f;
    float n = (bounded * 1.44269504f + rounder) - rounder;
    float r = (bounded - n * 0.693145752f) - n * 1.42860677e-6f;
    float series = ((r * (1 / 720.0f) + 1 / 120.0f) * r + 1 / 24.0f) * r + 1 / 6.0f;
    series = ((series * r + 0.5f) * r + 1) * r + 1;
    float value = (series + series) * power_of_two((int)n - 1);
    return x > -87.0f ? value : x == x ? 0 : x;
}

/* Near 0 both of these take their Taylor series, where the other form would cancel. */
INLINE float tanh_of(float x) {
    float size = fabsf(x), square = x * x;
    float near = ((square * (62 / 2835.0f) - 17 / 315.0f) * square + 2 / 15.0f) * square - 1 / 3.0f;
    float far = 1 - 2 / (exp_of(2 * size) + 1);
    return size < 0.3f ? near * square * x + x : copysignf(far, x);
}

/* Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7. */
INLINE float erf_of(float x) {
    float size = fabsf(x), square = x * x, t = 1 / (1 + 0.3275911f * size);
    float near = (((square * (1 / 216.0f) - 1 / 42.0f) * square + 0.1f) * square - 1 / 3.0f);
    float far = ((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f;
    far = 1 - (far * t + 0.254829592f) * t * exp_of(-square);
    return size < 0.4f ? 1.12837917f * (near * square * x + x) : copysignf(far, x);
}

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
    for (int row = 0; row < rows; row++, tile += columns) {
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
