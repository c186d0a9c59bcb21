/* Matrix products, and convolutions as implicit ones. */
#include "planning.h"

enum { MIN_PART_DEPTH = 8 * SLICE, DIGITS = 3 };

/* About the smallest square of C that lib-gemm gives to a group. */
enum { SGEMM_SIDE = 32 };

/* A product that `is_whole` fills its operation's dense output, so its depth may be split. */
static void launch_product(Task *task, Product product, int batch, bool is_whole) {
    const int side = gpu_of(task)->group_side, size = view_size(task->operation->outputs);
    const int square = gpu_of(task)->square;
    bool is_narrow = side > 1 && product.columns <= square * side / 2;
    product.tile_columns = square * (is_narrow ? side / 2 : side);
    product.row_tiles = divide_up(product.rows, square * (is_narrow ? side * 2 : side));
    product.column_tiles = divide_up(product.columns, product.tile_columns);
    int64_t items = (int64_t)batch * product.row_tiles * product.column_tiles * side * side;

    int parts = is_whole ? gpu_count_parts(task, items, product.depth, MIN_PART_DEPTH) : 1;
    product.part_depth =
        parts == 1 ? product.depth : divide_up(product.depth, parts * SLICE) * SLICE;
    product.parts = parts == 1 ? 1 : divide_up(product.depth, product.part_depth);
    product.part_words = size;
    Place result = product.c;
    product.c = gpu_place_parts(task, result, product.parts, size);
    gpu_add_launch(task, KERNEL_product, items * product.parts, (Arguments){.product = product});
    gpu_combine_parts(task, CODE_add, product.c, result, product.parts, size);
}

static Axis plain_axis(int length, unsigned stride) {
    return (Axis){.lengths = {1, 1, length}, .steps[2].offset = stride};
}

/* The batch axes of a product from the fastest, with those that can be one axis joined. */
typedef struct {
    int rank, lengths[MAX_RANK], strides[3][MAX_RANK];
} Batch;

static Batch batch_of(const Operation *product) {
    const View *views = product->inputs;
    Batch batch = {.lengths = {1, 1, 1}};
    for (int axis = views->rank - 3; axis >= 0; axis--) {
        int length = views->shape[axis], last = batch.rank - 1;
        bool joins = last >= 0;
        for (int slot = 0; joins && slot < 3; slot++)
            joins = views[slot].strides[axis] ==
                    (int64_t)batch.strides[slot][last] * batch.lengths[last];
        if (joins) {
            batch.lengths[last] *= length;
        } else if (length > 1) {
            for (int slot = 0; slot < 3; slot++)
                batch.strides[slot][batch.rank] = views[slot].strides[axis];
            batch.lengths[batch.rank++] = length;
        }
    }
    return batch;
}

static Axis batch_axis(const Batch *batch, int slot) {
    Axis axis = {0};
    for (int digit = 0; digit < DIGITS; digit++) {
        axis.lengths[DIGITS - 1 - digit] = batch->lengths[digit];
        axis.steps[DIGITS - 1 - digit].offset = batch->strides[slot][digit];
    }
    return axis;
}

/* A launch covers three axes of the batch; any more are looped over here. */
static void launch_batch(Task *task, Product product, const Batch *batch, int rank) {
    if (rank <= DIGITS) {
        launch_product(task, product, batch->lengths[0] * batch->lengths[1] * batch->lengths[2],
                       false);
        return;
    }
    for (int index = 0; index < batch->lengths[rank - 1]; index++) {
        launch_batch(task, product, batch, rank - 1);
        product.a += batch->strides[0][rank - 1];
        product.b += batch->strides[1][rank - 1];
        product.c += batch->strides[2][rank - 1];
    }
}

/* A small result of a long sum, such as a weight's gradient, would leave most of a GPU idle. So
 * equal parts of the depth become a batch. */
static void launch_sgemm(Task *task, Sgemm sgemm) {
    const int size = sgemm.rows * sgemm.columns;
    const Place result = sgemm.c.start;
    int64_t groups =
        (int64_t)divide_up(sgemm.rows, SGEMM_SIDE) * divide_up(sgemm.columns, SGEMM_SIDE);
    int parts = 1;
    if (sgemm.batch == 1 && sgemm.c.layout.leading == sgemm.columns)
        parts = gpu_count_parts(task, groups * group_size_of(task), sgemm.depth, MIN_PART_DEPTH);
    while (sgemm.depth % parts)
        parts--;
    if (parts > 1) {
        const MatrixLayout a = sgemm.a.layout, b = sgemm.b.layout;
        sgemm.batch = parts;
        sgemm.depth /= parts;
        sgemm.a.batch_stride = (size_t)sgemm.depth * (a.is_transposed ? a.leading : 1);
        sgemm.b.batch_stride = (size_t)sgemm.depth * (b.is_transposed ? 1 : b.leading);
        sgemm.c.batch_stride = size;
        sgemm.c.start = gpu_place_parts(task, result, parts, size);
    }
    gpu_add_launch(task, KERNEL_SGEMM, 0, (Arguments){.sgemm = sgemm});
    gpu_combine_parts(task, CODE_add, sgemm.c.start, result, parts, size);
}

void gpu_plan_matmul(Task *task) {
    const View *a = task->operation->inputs, *b = a + 1, *c = a + 2;
    const int down = c->rank - 2, across = c->rank - 1;
    const int rows = c->shape[down], columns = c->shape[across], depth = a->shape[across];
    const Batch batch = batch_of(task->operation);
    if (batch.rank <= 1) {
        Sgemm sgemm = {rows,
                       columns,
                       depth,
                       batch.lengths[0],
                       {a->start, batch.strides[0][0], matrix_layout(a)},
                       {b->start, batch.strides[1][0], matrix_layout(b)},
                       {c->start, batch.strides[2][0], matrix_layout(c)}};
        launch_sgemm(task, sgemm);
        return;
    }
    Product product = {.a = a->start,
                       .b = b->start,
                       .c = c->start,
                       .a_batch = batch_axis(&batch, 0),
                       .a_rows = plain_axis(rows, a->strides[down]),
                       .a_depth = plain_axis(depth, a->strides[across]),
                       .b_batch = batch_axis(&batch, 1),
                       .b_depth = plain_axis(depth, b->strides[down]),
                       .c_batch = batch_axis(&batch, 2),
                       .c_rows = plain_axis(rows, c->strides[down]),
                       .height = 1,
                       .width = 1,
                       .b_column_stride = b->strides[across],
                       .rows = rows,
                       .columns = columns,
                       .depth = depth};
    launch_batch(task, product, &batch, batch.rank);
}

/* A dense [samples, height, width, channels]. */
typedef struct {
    int height, width, channels;
} Image;

static Spot shift(Image image, int y, int x) {
    return (Spot){((unsigned)y * image.width + x) * image.channels, y, x};
}

/* (sample, y, x), with these steps between pixels. */
static Axis pixel_axis(Image image, int samples, int height, int width, int down, int across) {
    Spot sample = {.offset = shift(image, image.height, 0).offset};
    return (Axis){{samples, height, width},
                  {sample, shift(image, down, 0), shift(image, 0, across)}};
}

/* (y, x, channel), with these steps between taps. */
static Axis tap_axis(Image image, int height, int width, int channels, int down, int across) {
    return (Axis){{height, width, channels},
                  {shift(image, down, 0), shift(image, 0, across), {.offset = 1}}};
}

static int length_of(Axis axis) { return axis.lengths[0] * axis.lengths[1] * axis.lengths[2]; }

/* With X the image unfolded into pixels by taps, y = X filters, and dfilters = X' dy. */
static void plan_over_image(Task *task, Window w) {
    const Image image = {w.height, w.width, w.channels};
    const int inputs = w.channels / w.groups, outputs = w.out_channels / w.groups;
    const bool is_forward = task->operation->kind == KIND_CONV;
    Axis pixels =
        pixel_axis(image, w.samples, w.out_height, w.out_width, w.stride_down, w.stride_across);
    Axis taps = tap_axis(image, w.kernel_height, w.kernel_width, inputs, w.dilation_down,
                         w.dilation_across);
    Axis rows = is_forward ? pixels : taps, depth = is_forward ? taps : pixels;
    Product product = {.a = task->operation->inputs[0].start,
                       .b = task->operation->inputs[1].start,
                       .c = task->operation->outputs->start,
                       .a_batch = plain_axis(w.groups, inputs),
                       .a_rows = rows,
                       .a_depth = depth,
                       .b_batch = plain_axis(w.groups, outputs),
                       .b_depth = plain_axis(length_of(depth), w.out_channels),
                       .c_batch = plain_axis(w.groups, outputs),
                       .c_rows = plain_axis(length_of(rows), w.out_channels),
                       .origin = shift(image, -w.pad_top, -w.pad_left),
                       .height = w.height,
                       .width = w.width,
                       .b_column_stride = 1,
                       .rows = length_of(rows),
                       .columns = outputs,
                       .depth = length_of(depth)};
    launch_product(task, product, w.groups, true);
}

/* The inputs along one side that are a whole number of strides from `first`. They are all read by
 * the same taps, so for them the gradient is a convolution of dy with a stride of 1. */
typedef struct {
    int first, inputs;
    int taps, first_tap, tap_step;
    int first_output, output_step; /* under the first input's first tap, and from tap to tap */
} Phase;

static Phase phase_of(int first, int inputs, int taps, int stride, int pad, int dilation) {
    Phase phase = {.first = first, .inputs = divide_up(inputs - first, stride)};
    for (int tap = 0; tap < taps; tap++) {
        int start = first + pad - tap * dilation;
        if (start % stride != 0)
            continue;
        if (++phase.taps == 1) {
            phase.first_tap = tap;
            phase.first_output = start / stride;
        } else if (phase.taps == 2) {
            phase.tap_step = tap - phase.first_tap;
            phase.output_step = start / stride - phase.first_output;
        }
    }
    return phase;
}

static void plan_phase(Task *task, Window w, Phase y, Phase x) {
    const int inputs = w.channels / w.groups, outputs = w.out_channels / w.groups;
    const Image image = {w.height, w.width, w.channels};
    const Image result = {w.out_height, w.out_width, w.out_channels};
    const Image filters = {w.kernel_height, w.kernel_width, inputs * w.out_channels};
    Product product = {
        .a = task->operation->inputs[0].start,
        .b = task->operation->inputs[1].start + shift(filters, y.first_tap, x.first_tap).offset,
        .c = task->operation->outputs->start + shift(image, y.first, x.first).offset,
        .a_batch = plain_axis(w.groups, outputs),
        .a_rows = pixel_axis(result, w.samples, y.inputs, x.inputs, 1, 1),
        .a_depth = tap_axis(result, y.taps, x.taps, outputs, y.output_step, x.output_step),
        .b_batch = plain_axis(w.groups, outputs),
        .b_depth = tap_axis(filters, y.taps, x.taps, outputs, y.tap_step, x.tap_step),
        .c_batch = plain_axis(w.groups, inputs),
        .c_rows = pixel_axis(image, w.samples, y.inputs, x.inputs, w.stride_down, w.stride_across),
        .origin = shift(result, y.first_output, x.first_output),
        .height = w.out_height,
        .width = w.out_width,
        .b_column_stride = w.out_channels,
        .rows = w.samples * y.inputs * x.inputs,
        .columns = inputs,
        .depth = y.taps * x.taps * outputs};
    launch_product(task, product, w.groups, y.inputs == w.height && x.inputs == w.width);
}

void gpu_plan_convolution(Task *task) {
    const Window w = window_of(task->operation);
    if (task->operation->kind != KIND_CONV_DATA) {
        plan_over_image(task, w);
        return;
    }
    for (int y = 0; y < smaller(w.stride_down, w.height); y++)
        for (int x = 0; x < smaller(w.stride_across, w.width); x++)
            plan_phase(
                task, w,
                phase_of(y, w.height, w.kernel_height, w.stride_down, w.pad_top, w.dilation_down),
                phase_of(x, w.width, w.kernel_width, w.stride_across, w.pad_left,
                         w.dilation_across));
}
