/* The host's kernels, and what they share. */
#ifndef CPU_H
#define CPU_H

#include <gemm.h>

#include "../running/device.h"
#include "vectors.h"

/* Those of the instruction set that lib-gemm uses. */
const Vectors *cpu_vectors(void);

static inline Word *words_of(const Task *task, const View *view) {
    return task->device->memory + view->start;
}

static inline float *floats_of(const Task *task, const View *view) {
    return &words_of(task, view)->real;
}

static inline float *scratch_of(const Task *task) {
    return &task->device->memory[task->device->scratch].real;
}

/* Whether a product's second operand never changes, so that it can be rearranged once. */
static inline bool has_constant_filters(const Task *task) {
    return task->only_predicts && task->operation->kind != KIND_CONV_WEIGHTS &&
           task->operation->inputs[1].tensor->role == ROLE_CONSTANT;
}

/* Gives the task a state of zeros. The same block has `words` aligned floats at `*kept`, if any. */
void *allocate_state(Task *task, size_t bytes, size_t words, float **kept);

/* Into how many parts to cut `units` units that cost `work` in all, counted in floats touched. It
 * depends only on these and the thread count, so scheduling cannot change a bit of a result. */
int count_parts(int64_t units, double work);

/* The first unit of a part; part `parts` starts at the end. */
static inline int part_start(int units, int part, int parts) {
    return (int)((int64_t)units * part / parts);
}

/* A follower: the map after a product, which the product can compute as it stores its result:
 * `scale * product + bias + addend`, kept between two bounds. Each view is NULL if that part is
 * absent. */
typedef struct {
    const View *scale, *bias, *addend, *output;
    float low, high;
} Epilogue;

enum { TAKES_SCALE = 1, TAKES_BIAS = 2, TAKES_ADDEND = 4, TAKES_BOUNDS = 8 };
enum { TAKES_FINISH = TAKES_BIAS | TAKES_ADDEND | TAKES_BOUNDS };

/* Fuses the task's follower if it needs only what `takes` has; otherwise gives the plain store. */
Epilogue choose_epilogue(Task *task, int takes);
Finish finish_of(const Task *task, const Epilogue *epilogue);

/* The same for the part of the result that starts `place` floats in, at a column. */
Finish finish_at(Finish finish, ptrdiff_t place, int column);

/* Writes 0, step, 2 * step and so on. */
void fill_offsets(int *offsets, int count, int step);

void map_prepare(Task *task);
void map_run(const Task *task);
void matmul_prepare(Task *task);
void matmul_run(const Task *task);

/* One matrix of a task's batch: `to = scale * product + kept * to`. */
void matmul_multiply(const Task *task, int index, float scale, float kept, const View *to);

bool bands_prepare(Task *task); /* if the task starts a chain that it can run so */
void bands_run(const Task *task);
void conv_prepare(Task *task);
void conv_run(const Task *task);
bool winograd_suits(const Window *window);
void winograd_prepare(Task *task);
void winograd_run(const Task *task);
void channelwise_prepare(Task *task);
void channelwise_run(const Task *task);
void gather_run(const Task *task);
void scatter_run(const Task *task);

#endif
