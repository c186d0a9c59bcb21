/* How plans spell primitives and instructions. */
#ifndef NAMES_H
#define NAMES_H

#include "operation.h"

static const char *const kind_names[KIND_COUNT] = {
    "map",    "matmul", "conv", "conv_data", "conv_weights", "max_pool", "max_pool_gradient",
    "gather", "scatter"};

static const char *const code_names[CODE_COUNT] = {
    "load",
    "constant",
#define INSTRUCTION(name, ...) #name,
#include "instructions.h"
};

#endif
