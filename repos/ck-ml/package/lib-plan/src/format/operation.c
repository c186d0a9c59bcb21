/* What follows from an operation's operands, and whether they fit together. */
#include "operation.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WINDOW_NUMBER = 1 << 24 };

static const char misfit[] = "its shapes do not fit";

int code_arity(Code code) {
    static const int arities[CODE_COUNT] = {
#define INSTRUCTION(name, arity, ...) [CODE_##name] = arity,
#include "instructions.h"
    };
    return arities[code];
}

Word result_identity(const Result *result) {
    if (result->combine == CODE_maximum)
        return (Word){.real = -INFINITY};
    return (Word){.integer = result->combine == CODE_int_maximum ? INT32_MIN : 0};
}

int view_size(const View *view) {
    int size = 1;
    for (int axis = 0; axis < view->rank; axis++)
        size *= view->shape[axis];
    return size;
}

bool view_is_dense(const View *view) {
    int stride = 1;
    for (int axis = view->rank - 1; axis >= 0; stride *= view->shape[axis--])
        if (view->shape[axis] > 1 && view->strides[axis] != stride)
            return false;
    return true;
}

bool tensors_overlap(const Tensor *first, const Tensor *second) {
    return first->offset < second->offset + second->size &&
           second->offset < first->offset + first->size;
}

MatrixLayout matrix_layout(const View *view) {
    const int *shape = view->shape + view->rank - 2, *strides = view->strides + view->rank - 2;
    for (int line = 0; line < 2; line++) {
        int length = shape[1 - line], leading = shape[line] > 1 ? strides[line] : length;
        if ((length == 1 || strides[1 - line] == 1) && leading >= length)
            return (MatrixLayout){line, leading};
    }
    return (MatrixLayout){0};
}

Window window_of(const Operation *operation) {
    const View *in = operation->inputs, *out = operation->outputs;
    const View *image = in, *result = out, *filters = NULL;
    if (operation->kind == KIND_CONV)
        filters = in + 1;
    else if (operation->kind == KIND_CONV_DATA)
        image = out, result = in, filters = in + 1;
    else if (operation->kind == KIND_CONV_WEIGHTS)
        result = in + 1, filters = out;
    else if (operation->kind == KIND_MAX_POOL_GRADIENT)
        result = in + 1;
    const int *given = operation->attributes, *kernel = filters ? filters->shape : given + 6;
    return (Window){image->shape[0],  image->shape[1],  image->shape[2],  image->shape[3],
                    result->shape[1], result->shape[2], result->shape[3], kernel[0],
                    kernel[1],        given[0],         given[1],         given[2],
                    given[3],         given[4],         given[5],         filters ? given[6] : 1};
}

static bool has_shape(const View *view, int rank, const int *shape) {
    return view->rank == rank && memcmp(view->shape, shape, rank * sizeof(int)) == 0;
}

static bool is_same_view(const View *first, const View *second) {
    return first->start == second->start &&
           memcmp(first->strides, second->strides, first->rank * sizeof(int)) == 0;
}

/* Whether the axes that move cover one range of words, each word once. */
static bool is_packed(const View *view) {
    int moving = 0, covered = 1;
    for (int axis = 0; axis < view->rank; axis++)
        moving += view->shape[axis] > 1 && view->strides[axis] != 0;
    while (moving-- > 0) {
        int axis = 0;
        while (axis < view->rank && (view->shape[axis] == 1 || view->strides[axis] != covered))
            axis++;
        if (axis == view->rank)
            return false;
        covered *= view->shape[axis];
    }
    return true;
}

static const char *map_fault(const Operation *map) {
    const View *first = map->outputs, *reduced = NULL;
    for (int index = 0; index < map->input_count + map->output_count; index++)
        if (!has_shape(&map->inputs[index], first->rank, first->shape))
            return misfit;
    for (int index = 0; index < map->instruction_count; index++) {
        const Instruction *item = &map->instructions[index];
        if (item->code == CODE_load && (unsigned)item->operands[0] >= (unsigned)map->input_count)
            return "it loads an input that it does not have";
        for (int slot = 0; slot < code_arity(item->code); slot++)
            if ((unsigned)item->operands[slot] >= (unsigned)index)
                return "an instruction reads a value that is not computed yet";
    }
    for (int index = 0; index < map->output_count; index++) {
        const View *output = &map->outputs[index];
        bool reduces = map->results[index].combine != CODE_load;
        if ((unsigned)map->results[index].source >= (unsigned)map->instruction_count)
            return "an output has no value";
        reduced = reduces && !reduced ? output : reduced;
        if (reduces && (!is_packed(output) ||
                        memcmp(output->strides, reduced->strides, output->rank * sizeof(int))))
            return "its reduced outputs must have equal strides, and no gaps";
        for (int other = 0; other < map->input_count + index; other++)
            if (tensors_overlap(output->tensor, map->inputs[other].tensor) &&
                (reduces || other >= map->input_count || !is_same_view(output, &map->inputs[other])))
                return "an output overlaps another operand, and is not the same view as an input";
    }
    return NULL;
}

static const char *matmul_fault(const Operation *product) {
    const View *a = product->inputs, *b = a + 1, *c = product->outputs;
    int batch = c->rank - 2;
    if (batch < 0 || a->rank != c->rank || b->rank != c->rank ||
        memcmp(a->shape, c->shape, (batch + 1) * sizeof(int)) ||
        memcmp(b->shape, c->shape, batch * sizeof(int)) || a->shape[batch + 1] != b->shape[batch] ||
        b->shape[batch + 1] != c->shape[batch + 1])
        return misfit;
    for (int axis = 0; axis < batch; axis++)
        if (a->strides[axis] < 0 || b->strides[axis] < 0 || c->strides[axis] < 0)
            return "its batch strides must not be negative";
    MatrixLayout result = matrix_layout(c);
    if (!matrix_layout(a).leading || !matrix_layout(b).leading || !result.leading ||
        result.is_transposed)
        return "its matrices must have contiguous rows or columns, and the result contiguous rows";
    return NULL;
}

static int64_t reach(int positions, int stride, int kernel, int dilation) {
    return (int64_t)(positions - 1) * stride + (int64_t)(kernel - 1) * dilation + 1;
}

static const char *window_fault(const Operation *operation) {
    bool is_pool = operation->kind == KIND_MAX_POOL || operation->kind == KIND_MAX_POOL_GRADIENT;
    for (int index = 0; index < operation->input_count + 1; index++)
        if (operation->inputs[index].rank != 4 || !view_is_dense(&operation->inputs[index]))
            return "its operands must be dense, with 4 axes";
    for (int index = 0; index < operation->attribute_count; index++)
        if (operation->attributes[index] < (index != 2 && index != 3) ||
            operation->attributes[index] > MAX_WINDOW_NUMBER)
            return misfit;
    Window w = window_of(operation);
    int image[] = {w.samples, w.height, w.width, w.channels};
    int result[] = {w.samples, w.out_height, w.out_width, is_pool ? w.channels : w.out_channels};
    int filters[] = {w.kernel_height, w.kernel_width, w.channels / w.groups, w.out_channels};
    const int *shapes[KIND_COUNT][3] = {[KIND_CONV] = {image, filters, result},
                                        [KIND_CONV_DATA] = {result, filters, image},
                                        [KIND_CONV_WEIGHTS] = {image, result, filters},
                                        [KIND_MAX_POOL] = {image, result},
                                        [KIND_MAX_POOL_GRADIENT] = {image, result, image}};
    for (int index = 0; index < operation->input_count + 1; index++)
        if (!has_shape(&operation->inputs[index], 4, shapes[operation->kind][index]))
            return misfit;
    if (w.channels % w.groups || w.out_channels % w.groups)
        return misfit;
    double height = (double)reach(w.out_height, w.stride_down, w.kernel_height, w.dilation_down);
    double width = (double)reach(w.out_width, w.stride_across, w.kernel_width, w.dilation_across);
    if (fmax(height, (double)w.height + w.pad_top) * fmax(width, (double)w.width + w.pad_left) *
            w.samples * w.channels > INT_MAX)
        return "its padded input has too many elements";
    return NULL;
}

/* A gather reads the table and writes the picks; a scatter does the reverse. */
static const char *index_fault(const View *table, const View *indices, const View *picks) {
    if (table->rank != 3 || picks->rank != 3 || !has_shape(indices, 3, picks->shape) ||
        table->shape[0] != picks->shape[0] || table->shape[2] != picks->shape[2])
        return misfit;
    return NULL;
}

const char *operation_fault(const Operation *operation) {
    static const int attribute_counts[KIND_COUNT] = {
        [KIND_CONV] = 7,     [KIND_CONV_DATA] = 7,        [KIND_CONV_WEIGHTS] = 7,
        [KIND_MAX_POOL] = 8, [KIND_MAX_POOL_GRADIENT] = 8};
    const View *in = operation->inputs, *out = operation->outputs;
    Kind kind = operation->kind;
    if (operation->attribute_count != attribute_counts[kind])
        return "it has the wrong number of attributes";
    if (operation->output_count < 1 ||
        (kind != KIND_MAP && (operation->output_count != 1 ||
                              operation->input_count != (kind == KIND_MAX_POOL ? 1 : 2))))
        return "it has the wrong number of operands";
    for (int index = 0; index < operation->output_count; index++)
        if (out[index].tensor->role == ROLE_CONSTANT)
            return "it writes a constant";
    if (kind == KIND_MAP)
        return map_fault(operation);
    for (int index = 0; index < operation->input_count; index++)
        if (tensors_overlap(in[index].tensor, out->tensor))
            return "its output overlaps an input";
    if (kind == KIND_MATMUL)
        return matmul_fault(operation);
    if (kind != KIND_GATHER && kind != KIND_SCATTER)
        return window_fault(operation);
    if (!view_is_dense(out))
        return "its output must be dense";
    return kind == KIND_GATHER ? index_fault(in, in + 1, out) : index_fault(out, in + 1, in);
}
