/* Compiles formulas over arrays with named axes to primitives.
 *
 * A formula is statements between semicolons. Each is one operation:
 *
 *   y = maximum(x, 0) * 2           A map over all the axes of its arrays. Its functions are the
 *                                   instructions.
 *   total:r += x;  peak:r max= x    A map that reduces over the axes which its output lacks.
 *   y:nm = matmul(x, w:km)          Any other primitive.
 *   index:c = positions             The integers from 0 up.
 *
 * An axis is a character, and `1` has that length. `name:axes` makes a new array with that layout,
 * or views an existing one with its axes in that order. `#c` is an axis's length as a float, `$0`
 * an argument as an integer, and `0x10` an integer.
 *
 * Formulas are part of the program, so only their arrays are checked. */
#ifndef FORMULA_H
#define FORMULA_H

#include "operation.h"

enum { MAX_ARRAYS = 16, MAX_NAME = 24 };

/* The most tensors that a scope adds to its plan: its arrays, and the pieces of one `positions`. */
enum { MAX_SCOPE_TENSORS = MAX_ARRAYS + 2 * 32 };

typedef struct {
    char name[MAX_NAME], axes[MAX_RANK + 1];
    View view;
} Array;

typedef struct {
    Plan *plan; /* with room for MAX_SCOPE_TENSORS more tensors */
    Sequence *sequence;
    Operation pattern;    /* the id and device of each operation, and the attributes of a window */
    const int *arguments; /* $0, $1 and so on */
    size_t unused;        /* where the arena is free for new arrays */
    int lengths[128];     /* by axis; 0 until it is known */
    int array_count;
    Array arrays[MAX_ARRAYS];
    const char *fault; /* the first reason why the operations must not be used */
} Scope;

void scope_require(Scope *scope, bool shapes_fit);

/* A new tensor of the plan, whose arena grows to hold it. */
const Tensor *scope_tensor(Scope *scope, size_t offset, int size);

/* Names a view and its axes. After a leading `~`, an axis of length 1 is broadcast. */
void scope_define(Scope *scope, const char *name, View view, const char *axes);

/* Appends the formula's operations to the scope's sequence. */
void formula_compile(Scope *scope, const char *formula);

View dense_view(const Tensor *tensor, int rank, const int *shape);

#endif
