/* Gather and scatter, along the middle of three axes. */
#include <string.h>

#include "cpu.h"

/* Calls `move` for each run of picks that one index covers: a whole row, or else one element. */
static inline void walk(const Task *task, const View *table, const View *picks,
                        void (*move)(Word *row, int row_step, Word *picks, int step, int count)) {
    const View *indices = &task->operation->inputs[1];
    const int length = table->shape[1], run = indices->strides[2] ? 1 : picks->shape[2];
    for (ptrdiff_t i = 0; i < picks->shape[0]; i++)
        for (ptrdiff_t j = 0; j < picks->shape[1]; j++)
            for (ptrdiff_t k = 0; k < picks->shape[2]; k += run) {
                const int *steps = indices->strides;
                int index =
                    words_of(task, indices)[i * steps[0] + j * steps[1] + k * steps[2]].integer;
                index += index < 0 ? length : 0;
                if (index < 0 || index >= length)
                    continue;
                steps = table->strides;
                Word *row = words_of(task, table) + i * steps[0] + index * steps[1] + k * steps[2];
                steps = picks->strides;
                move(row, table->strides[2],
                     words_of(task, picks) + i * steps[0] + j * steps[1] + k * steps[2], steps[2],
                     run);
            }
}

static void pick(Word *row, int row_step, Word *picks, int step, int count) {
    for (ptrdiff_t index = 0; index < count; index++)
        picks[index * step] = row[index * row_step];
}

static void add(Word *row, int row_step, Word *picks, int step, int count) {
    for (ptrdiff_t index = 0; index < count; index++)
        row[index * row_step].real += picks[index * step].real;
}

static void clear(const Task *task, const View *view) {
    memset(words_of(task, view), 0, view_size(view) * sizeof(Word));
}

void gather_run(const Task *task) {
    clear(task, task->operation->outputs);
    walk(task, task->operation->inputs, task->operation->outputs, pick);
}

void scatter_run(const Task *task) {
    clear(task, task->operation->outputs);
    walk(task, task->operation->outputs, task->operation->inputs, add);
}
