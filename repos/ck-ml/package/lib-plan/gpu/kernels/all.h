/* Every kernel, in a dialect that is both OpenCL C 1.2 and CUDA. Each use defines the macros that
 * it needs and includes this file, which undefines them again.
 *
 *   SHARED(text)              types and constants that the host sees too.
 *   TEXT(text)                anything else.
 *   FUNCTION(head, body)      a helper.
 *   KERNEL(name, Type, body)  the work of one item. The body sees `memory`, the device's floats;
 *                             `maps`, the table of all maps; `given`, its arguments; `group`, the
 *                             number of its work-group; and `member`, its own number in that.
 *
 * A back end supplies Place, GLOBAL, LOCAL, INLINE, wait_for_group, leading_zeros, SQUARE and
 * GROUP_SIDE. A group has GROUP_SIDE squared items. No two items write the same word, so results do
 * not depend on their order. */
#ifndef SHARED
#define SHARED(...)
#endif
#ifndef TEXT
#define TEXT(...)
#define FUNCTION(head, ...)
#endif

TEXT(enum {GROUP_SIZE = GROUP_SIDE * GROUP_SIDE};)

/* The Place of an operand that is left out. */
SHARED(enum {NOWHERE = -1};)

/* A word of either type. The members are named so that instructions.h can choose them. */
SHARED(typedef union {
    int of_int;
    float of_float;
} Bits;)

FUNCTION(int lesser(int a, int b), { return a < b ? a : b; })
FUNCTION(bool is_within(int place, int length), { return (unsigned)place < (unsigned)length; })

#include "map.h"

#include "channelwise.h"
#include "indexing.h"
#include "product.h"

#undef SHARED
#undef TEXT
#undef FUNCTION
#undef KERNEL
