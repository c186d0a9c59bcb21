/* A task's list of launches, and the planner for each kind of operation. */
#include <stdlib.h>

#include "planning.h"

typedef struct {
    int count;
    Launch all[];
} Launches;

static void choose_size(const GemmSettings *settings, int index, int least, int most, int *size) {
    const char *text = settings->values[index];
    char *rest;
    long value = strtol(text, &rest, 10);
    if (!text[0])
        return;
    if (rest[0] || value < least || value > most || (value & (value - 1)))
        fail("%s%s must be a power of two from %d to %d, not %s", settings->names[index],
             settings->source, least, most, text);
    *size = (int)value;
}

void gpu_apply_settings(Device *device, const char *topic, bool group_side_may_change) {
    Gpu *gpu = device->state;
    GemmSettings settings = {.device_name = device->name,
                             .topic = topic,
                             .names = {"PLAN_SQUARE", "PLAN_BUSY_GROUPS",
                                       group_side_may_change ? "PLAN_GROUP_SIDE" : NULL}};
    gemm_settings_read(&settings, true);
    choose_size(&settings, 0, 4, 8, &gpu->square);
    choose_size(&settings, 1, 1, 4096, &gpu->busy_groups);
    choose_size(&settings, 2, 1, 16, &gpu->group_side);
    const char *problem = gemm_settings_keep(&settings);
    if (problem)
        fail("%s", problem);
}

int gpu_count_parts(const Task *task, int64_t items, int length, int shortest_part) {
    int wanted = (int)(gpu_of(task)->busy_groups * group_size_of(task) / items);
    return larger(smaller(wanted, length / shortest_part), 1);
}

void gpu_add_launch(Task *task, KernelId kernel, int64_t items, Arguments arguments) {
    Launches *launches = task->state;
    int count = launches ? launches->count : 0;
    launches = task->state = realloc(launches, sizeof(Launches) + (count + 1) * sizeof(Launch));
    if (!launches)
        fail("operation %s: not enough memory for its launches", task->operation->id);
    launches->all[count] = (Launch){kernel, divide_up(items, group_size_of(task)), arguments};
    launches->count = count + 1;
}

Place gpu_take_scratch(Task *task, size_t words) {
    Place start = task->device->scratch + task->scratch_words;
    task->scratch_words += round_up(words, CACHE_LINE_WORDS);
    return start;
}

Place gpu_place_parts(Task *task, Place result, int parts, int size) {
    return parts == 1 ? result : gpu_take_scratch(task, (size_t)parts * size);
}

void gpu_run(const Task *task) {
    const Launches *launches = task->state;
    for (int index = 0; index < launches->count; index++)
        gpu_of(task)->launch(task->device, &launches->all[index]);
}

static void plan_any_convolution(Task *task) {
    Window window = window_of(task->operation);
    bool is_depthwise = window.groups == window.channels && window.groups == window.out_channels;
    (is_depthwise ? gpu_plan_channelwise : gpu_plan_convolution)(task);
}

const Kernel gpu_kernels[KIND_COUNT] = {
    [KIND_MAP] = {gpu_plan_map, gpu_run},
    [KIND_MATMUL] = {gpu_plan_matmul, gpu_run},
    [KIND_CONV] = {plan_any_convolution, gpu_run},
    [KIND_CONV_DATA] = {plan_any_convolution, gpu_run},
    [KIND_CONV_WEIGHTS] = {plan_any_convolution, gpu_run},
    [KIND_MAX_POOL] = {gpu_plan_channelwise, gpu_run},
    [KIND_MAX_POOL_GRADIENT] = {gpu_plan_channelwise, gpu_run},
    [KIND_GATHER] = {gpu_plan_gather, gpu_run},
    [KIND_SCATTER] = {gpu_plan_scatter, gpu_run},
};
