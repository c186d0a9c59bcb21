/* The primitives that a plan is made of. docs/plan.md says what each one computes. */
#ifndef OPERATION_H
#define OPERATION_H

#include "../../include/plan.h"
#include "../../include/plan_support.h"

enum { MAX_RANK = 8, MAX_OPERANDS = 12, MAX_INSTRUCTIONS = 48, MAX_ATTRIBUTES = 8 };

/* Element (i, j, ...) is word `start + i * strides[0] + j * strides[1] + ...` of the arena. A
 * stride may be 0 or negative. No view has more than INT_MAX elements. */
typedef struct {
    const Tensor *tensor;
    size_t start;
    int rank;
    int shape[MAX_RANK], strides[MAX_RANK];
} View;

typedef enum {
    KIND_MAP,
    KIND_MATMUL,
    KIND_CONV,
    KIND_CONV_DATA,
    KIND_CONV_WEIGHTS,
    KIND_MAX_POOL,
    KIND_MAX_POOL_GRADIENT,
    KIND_GATHER,
    KIND_SCATTER,
    KIND_COUNT
} Kind;

typedef enum {
    CODE_load,     /* a: an input's number */
    CODE_constant, /* a: its 32 bits */
#define INSTRUCTION(name, ...) CODE_##name,
#include "instructions.h"
    CODE_COUNT
} Code;

/* Except in a load or a constant, the operands are the numbers of earlier instructions. */
typedef struct {
    Code code;
    int operands[3];
} Instruction;

int code_arity(Code code);

/* What a map does with the value of instruction `source`. With CODE_load it stores it. With
 * CODE_add, CODE_maximum, CODE_int_add or CODE_int_maximum it reduces it over the axes where the
 * output's stride is 0. The reduced outputs of one map have equal strides, and no gaps. */
typedef struct {
    Code combine;
    int source;
} Result;

/* What a reduction starts from. */
Word result_identity(const Result *result);

struct Operation {
    char id[256], device[32];
    Kind kind;
    int input_count, output_count, attribute_count, instruction_count;
    View *inputs, *outputs; /* together at most MAX_OPERANDS, in one allocation from `inputs` */
    int attributes[MAX_ATTRIBUTES];
    Instruction instructions[MAX_INSTRUCTIONS];
    Result results[MAX_OPERANDS];
};

/* The sizes of a convolution, a pooling or one of their gradients. Images are dense, as
 * [samples, height, width, channels]; filters as [height, width, channels / groups, out]. */
typedef struct {
    int samples, height, width, channels;
    int out_height, out_width, out_channels;
    int kernel_height, kernel_width;
    int stride_down, stride_across, pad_top, pad_left, dilation_down, dilation_across, groups;
} Window;

Window window_of(const Operation *operation);

int view_size(const View *view);
bool view_is_dense(const View *view);
bool tensors_overlap(const Tensor *first, const Tensor *second);

/* How BLAS reads the last two axes of a view; `leading` is 0 if it cannot. */
typedef struct {
    bool is_transposed;
    int leading;
} MatrixLayout;

MatrixLayout matrix_layout(const View *view);

/* NULL if a back end can run the operation without leaving its tensors, and otherwise why not. */
const char *operation_fault(const Operation *operation);

#endif
