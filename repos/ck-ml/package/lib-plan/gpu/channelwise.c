/* Depthwise convolution, pooling and their gradients. */
#include "planning.h"

enum { MIN_PART_PIXELS = 32 };

static Channelwise describe(const Operation *operation, Place image, Place result, Place filters) {
    Window w = window_of(operation);
    return (Channelwise){.image = image,
                         .result = result,
                         .filters = filters,
                         .winners = NOWHERE,
                         .down = {w.height, w.out_height, w.kernel_height, w.stride_down, w.pad_top,
                                  w.dilation_down},
                         .across = {w.width, w.out_width, w.kernel_width, w.stride_across,
                                    w.pad_left, w.dilation_across},
                         .samples = w.samples,
                         .channels = w.channels};
}

/* These kernels all take the same type, so any of their members of Arguments will do. */
static void launch(Task *task, KernelId kernel, Channelwise given, int items) {
    given.items = items;
    gpu_add_launch(task, kernel, items, (Arguments){.depthwise = given});
}

static void plan_filter_gradient(Task *task, const View *x, const View *dy, const View *filters) {
    const int size = view_size(filters), pixels = view_size(dy) / dy->shape[3];
    const int parts = gpu_count_parts(task, size, pixels, MIN_PART_PIXELS);
    const Place partials = gpu_place_parts(task, filters->start, parts, size);
    Channelwise given = describe(task->operation, x->start, dy->start, partials);
    given.part_pixels = divide_up(pixels, parts);
    launch(task, KERNEL_filter_gradient, given, parts * size);
    gpu_combine_parts(task, CODE_add, partials, filters->start, parts, size);
}

static void plan_pool_gradient(Task *task, const View *x, const View *dy, const View *dx) {
    Channelwise given = describe(task->operation, x->start, dy->start, NOWHERE);
    given.winners = gpu_take_scratch(task, view_size(dy));
    launch(task, KERNEL_max_pool, given, view_size(dy));
    given.image = dx->start;
    launch(task, KERNEL_image_gradient, given, view_size(dx));
}

void gpu_plan_channelwise(Task *task) {
    const Operation *operation = task->operation;
    const View *in = operation->inputs, *out = operation->outputs;
    if (operation->kind == KIND_CONV)
        launch(task, KERNEL_depthwise, describe(operation, in->start, out->start, in[1].start),
               view_size(out));
    else if (operation->kind == KIND_CONV_DATA)
        launch(task, KERNEL_image_gradient, describe(operation, out->start, in->start, in[1].start),
               view_size(out));
    else if (operation->kind == KIND_CONV_WEIGHTS)
        plan_filter_gradient(task, in, in + 1, out);
    else if (operation->kind == KIND_MAX_POOL)
        launch(task, KERNEL_max_pool, describe(operation, in->start, out->start, NOWHERE),
               view_size(out));
    else
        plan_pool_gradient(task, in, in + 1, out);
}
