/* What each kind of operation of a `ck-plan 1` computes. */
#ifndef VERSION1_KINDS_H
#define VERSION1_KINDS_H

#include "formula.h"

enum { OLD_MAX_RANK = 4, OLD_MAX_OPERANDS = 6, OLD_MAX_ATTRIBUTES = 10 };

typedef struct {
    char kind[256];
    int input_count, output_count, attribute_count;
    View operands[2 * OLD_MAX_OPERANDS]; /* the inputs, then the outputs */
    int attributes[OLD_MAX_ATTRIBUTES];
} OldOperation;

/* Appends its primitives to a scope that has the arrays `rate` and `step`, or sets the fault. */
void rewrite_operation(Scope *scope, const OldOperation *old, bool trains);

#endif
