/* Matrix products: by lib-gemm, or from weights that are packed once if they never change. */
#include <string.h>

#include "product.h"

typedef struct {
    Epilogue epilogue;
    int count, parts; /* of the batch */
    Product product;  /* has no rows unless B is packed once */
    float *packed;
} State;

static void prepare_packed(Task *task) {
    const View *a = task->operation->inputs, *b = a + 1;
    Product product = {.vectors = cpu_vectors(),
                       .rows = a->shape[0],
                       .columns = b->shape[1],
                       .depth = a->shape[1],
                       .b_pitch = b->strides[0],
                       .b_step = b->strides[1],
                       .c_pitch = b->shape[1]};
    float *packed;
    State *state =
        allocate_state(task, sizeof(State) + ((size_t)product.rows + product.depth) * sizeof(int),
                       product_packed_words(&product), &packed);
    int *offsets = (int *)(state + 1);
    state->packed = packed;
    fill_offsets(offsets, product.rows, a->strides[0]);
    fill_offsets(offsets + product.rows, product.depth, a->strides[1]);
    product.row_offsets = offsets;
    product.depth_offsets = offsets + product.rows;
    state->product = product;
    state->epilogue = choose_epilogue(task, TAKES_FINISH);
    task->scratch_words = product_scratch_words(&product);
}

void matmul_prepare(Task *task) {
    const View *a = task->operation->inputs, *c = task->operation->outputs;
    if (has_constant_filters(task) && c->rank == 2 && view_is_dense(c)) {
        prepare_packed(task);
        return;
    }
    State *state = task->state = allocate(1, sizeof(State));
    state->epilogue = choose_epilogue(task, c->rank == 2 ? TAKES_SCALE | TAKES_ADDEND : 0);
    state->count = view_size(c) / c->shape[c->rank - 2] / c->shape[c->rank - 1];
    /* With fewer matrices than threads, lib-gemm shares each product out. */
    double work = (double)view_size(c) * a->shape[c->rank - 1] / 8;
    state->parts = state->count < gemm_num_threads() ? 1 : count_parts(state->count, work);
}

static float *matrix_at(const Task *task, float *first, const View *view, int index) {
    for (int axis = task->operation->outputs->rank - 3; axis >= 0; index /= view->shape[axis--])
        first += (ptrdiff_t)(index % view->shape[axis]) * view->strides[axis];
    return first;
}

void matmul_multiply(const Task *task, int index, float scale, float kept, const View *to) {
    const View *a = task->operation->inputs, *b = a + 1, *c = task->operation->outputs;
    const MatrixLayout left = matrix_layout(a), right = matrix_layout(b);
    cblas_sgemm(CblasRowMajor, left.is_transposed ? CblasTrans : CblasNoTrans,
                right.is_transposed ? CblasTrans : CblasNoTrans, c->shape[c->rank - 2],
                c->shape[c->rank - 1], a->shape[a->rank - 1], scale,
                matrix_at(task, floats_of(task, a), a, index), left.leading,
                matrix_at(task, floats_of(task, b), b, index), right.leading, kept,
                matrix_at(task, floats_of(task, to), c, index), matrix_layout(c).leading);
}

static void multiply_part(void *context, int part) {
    const Task *task = context;
    const State *state = task->state;
    const Epilogue *epilogue = &state->epilogue;
    const float scale = epilogue->scale ? *floats_of(task, epilogue->scale) : 1;
    for (int index = part_start(state->count, part, state->parts);
         index < part_start(state->count, part + 1, state->parts); index++)
        matmul_multiply(task, index, scale, epilogue->addend ? 1 : 0, epilogue->output);
}

static void run_packed(const Task *task, State *state) {
    Product *product = &state->product;
    if (!product->is_packed) {
        product->b = floats_of(task, &task->operation->inputs[1]);
        *product = product_pack(*product, state->packed);
    }
    product->a = floats_of(task, task->operation->inputs);
    product->c = floats_of(task, state->epilogue.output);
    product->finish = finish_of(task, &state->epilogue);
    product_run(product, scratch_of(task));
}

void matmul_run(const Task *task) {
    State *state = task->state;
    const View *addend = state->epilogue.addend, *output = state->epilogue.output;
    if (state->product.rows) {
        run_packed(task, state);
        return;
    }
    if (addend && addend->start != output->start)
        memcpy(words_of(task, output), words_of(task, addend), view_size(output) * sizeof(Word));
    if (state->parts == 1)
        multiply_part((void *)task, 0);
    else
        gemm_parallel_for(state->parts, multiply_part, (void *)task);
}
