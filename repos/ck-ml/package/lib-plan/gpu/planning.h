/* How an operation is divided into launches. That depends only on shapes and the Gpu's sizes, so
 * a device gives the same bits on every run. */
#ifndef GPU_PLANNING_H
#define GPU_PLANNING_H

#include "gpu.h"

static inline Gpu *gpu_of(const Task *task) { return task->device->state; }

static inline int group_size_of(const Task *task) {
    return gpu_of(task)->group_side * gpu_of(task)->group_side;
}

/* Into how many parts to split `length`, given the items that one part keeps busy. */
int gpu_count_parts(const Task *task, int64_t items, int length, int shortest_part);

void gpu_add_launch(Task *task, KernelId kernel, int64_t items, Arguments arguments);
Place gpu_take_scratch(Task *task, size_t words);

/* Where `parts` parts leave `size` words each: in scratch, unless one writes the result itself. */
Place gpu_place_parts(Task *task, Place result, int parts, int size);
void gpu_combine_parts(Task *task, Code combine, Place partials, Place result, int parts, int size);

void gpu_clear(Task *task, const View *dense);

void gpu_plan_map(Task *task);
void gpu_plan_matmul(Task *task);
void gpu_plan_convolution(Task *task);
void gpu_plan_channelwise(Task *task);
void gpu_plan_gather(Task *task);
void gpu_plan_scatter(Task *task);

#endif
