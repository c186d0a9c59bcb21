/* Gather and scatter. */
#include "planning.h"

static Box box_of(const View *view) {
    return (Box){view->start, {view->strides[0], view->strides[1], view->strides[2]}};
}

static Indexing describe(const View *table, const View *indices, const View *picks) {
    return (Indexing){.table = box_of(table),
                      .indices = box_of(indices),
                      .picks = box_of(picks),
                      .table_rows = table->shape[1],
                      .pick_rows = picks->shape[1],
                      .columns = picks->shape[2]};
}

void gpu_plan_gather(Task *task) {
    const View *table = task->operation->inputs, *picks = task->operation->outputs;
    Indexing given = describe(table, table + 1, picks);
    given.items = view_size(picks);
    gpu_add_launch(task, KERNEL_gather, given.items, (Arguments){.gather = given});
}

/* Every band reads all of the indices, so there are no more bands than it takes to be busy. */
void gpu_plan_scatter(Task *task) {
    const View *picks = task->operation->inputs, *table = task->operation->outputs;
    Indexing given = describe(table, picks + 1, picks);
    int columns = table->shape[0] * table->shape[2];
    given.bands = gpu_count_parts(task, columns, smaller(given.table_rows, given.pick_rows), 1);
    given.items = columns * given.bands;
    gpu_clear(task, table);
    gpu_add_launch(task, KERNEL_scatter, given.items, (Arguments){.scatter = given});
}
