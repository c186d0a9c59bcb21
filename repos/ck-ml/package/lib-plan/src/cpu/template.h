/* Defines the Vectors called NAME, from the compiler's generic vectors of LANES floats, of which
 * the processor holds REGISTERS. TARGET marks each function. An instruction set may bring its own
 * LOAD_FIRST and STORE_FIRST, for fewer lanes than a vector, and its own HIGHER and LOWER. */
#include <math.h>
#include <string.h>

#include "vectors.h"

#define INLINE TARGET static inline __attribute__((always_inline))

/* Given a count, clang unrolls before inlining has made the bounds constant, and spills. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int Mask __attribute__((vector_size(4 * LANES)));
typedef unsigned Bits __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE Vector load(const float *from) { return *(const Unaligned *)from; }
INLINE void store(float *to, Vector value) { *(Unaligned *)to = value; }
INLINE Vector splat(float value) { return value - (Vector){0}; }

/* The words need not exist. */
INLINE void prefetch(const void *base, ptrdiff_t first, int words) {
    UNROLL for (int word = 0; word < words; word += CACHE_LINE_WORDS)
        __builtin_prefetch((void *)((uintptr_t)base + (first + word) * sizeof(Word)));
}

INLINE Vector choose(Mask mask, Vector yes, Vector no) {
    return (Vector)((mask & (Mask)yes) | (~mask & (Mask)no));
}

/* Runs of `length` lanes from the two in turn: their even runs, or from `length` on, their odd. */
INLINE Vector shuffled(Vector a, Vector b, int length, int first) {
    Mask lanes;
    UNROLL for (int i = 0; i < LANES; i++) lanes[i] =
        (i & ~length) + first + (i & length ? LANES : 0);
#ifdef __clang__
    Vector result;
    UNROLL for (int i = 0; i < LANES; i++) result[i] =
        lanes[i] < LANES ? a[lanes[i]] : b[lanes[i] - LANES];
    return result;
#else
    return __builtin_shuffle(a, b, lanes);
#endif
}

#ifndef LOAD_FIRST
INLINE Vector LOAD_FIRST(const float *from, int count) {
    Vector value = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) if (lane < count) value[lane] = from[lane];
    return value;
}

INLINE void STORE_FIRST(float *to, Vector value, int count) {
    UNROLL for (int lane = 0; lane < LANES; lane++) if (lane < count) to[lane] = value[lane];
}

/* Both give their second operand if either is not a number. */
INLINE Vector HIGHER(Vector a, Vector b) { return choose(a > b, a, b); }
INLINE Vector LOWER(Vector a, Vector b) { return choose(a < b, a, b); }
#endif

/* Some cores do not prefetch for masked loads. So where extra lanes do no harm, a loop loads whole
 * vectors instead, for which the arena has room. */
INLINE Vector load_some(const float *from, int count) {
    return count >= LANES ? load(from) : (Vector)LOAD_FIRST(from, count);
}

INLINE void store_some(float *to, Vector value, int count) {
    if (count >= LANES)
        store(to, value);
    else
        STORE_FIRST(to, value, count);
}

/* These keep a NaN from either side. */
INLINE Vector highest(Vector a, Vector b) { return (Vector)((Mask)HIGHER(a, b) | (a != a)); }
INLINE Vector lowest(Vector a, Vector b) { return (Vector)((Mask)LOWER(a, b) | (a != a)); }

INLINE Vector finish_start(const Finish *finish, int column, ptrdiff_t place, int count) {
    Vector sum = finish->bias ? load_some(finish->bias + column, count) : splat(0);
    return finish->addend ? sum + load_some(finish->addend + place, count) : sum;
}

INLINE Vector finish_end(const Finish *finish, Vector sum) {
    return LOWER(splat(finish->high), HIGHER(splat(finish->low), sum));
}

#include "template_functions.h"
#include "template_map.h"
#include "template_product.h"
#include "template_steps.h"
#include "template_window.h"
#include "template_winograd.h"

const Vectors NAME = {
    .lanes = LANES,
    .panel_columns = PANEL_VECTORS * LANES,
    .loops =
        {
#define INSTRUCTION(name, ...) [CODE_##name] = loop_##name,
#include "../format/instructions.h"
        },
    .works_in_registers = works_in_registers,
    .run_steps = run_steps,
    .load_tile = load_tile,
    .store_tile = store_tile,
    .reduce_rows = reduce_rows,
    .pack = pack,
    .multiply = multiply,
    .add_rows = add_rows,
    .depthwise = depthwise,
    .depthwise_filters = depthwise_filters,
    .max_pool = max_pool,
    .max_pool_gradient = max_pool_gradient,
    .spread = spread,
    .collect = collect,
};
