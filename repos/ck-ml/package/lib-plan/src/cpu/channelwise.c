/* Windows that keep the channels apart: depthwise convolution, max-pooling and their gradients.
 *
 * Each walks the rows of one image, the pixels, whose windows lie in the other. A row is cut into
 * runs of pixels that have the same taps inside that image, so no loop tests for an edge. */
#include <string.h>

#include "cpu.h"

/* One axis. Tap k of pixel i is at `(i * stride + k * dilation - pad) / divisor` in the image. */
typedef struct {
    int pixels, image, kernel, stride, dilation, pad, divisor;
} Axis;

typedef struct {
    const Vectors *vectors;
    Epilogue epilogue;
    Axis down, across;
    int samples, channels, parts;
    int unit_rows;   /* the rows that must go to one part */
    bool overwrites; /* whether the windows tile the image exactly */
    size_t filter_words, part_words;
} State;

/* The gradient of the data walks the image, and finds its taps among the convolution's outputs. */
static Axis reversed(Axis axis) {
    return (Axis){axis.image, axis.pixels, axis.kernel, 1, -axis.dilation, -axis.pad, axis.stride};
}

static bool tiles_exactly(const Axis *axis) {
    return axis->stride == axis->kernel && axis->dilation == 1 && !axis->pad &&
           (int64_t)axis->pixels * axis->stride == axis->image;
}

void channelwise_prepare(Task *task) {
    const Window w = window_of(task->operation);
    const Kind kind = task->operation->kind;
    State *state = task->state = allocate(1, sizeof(State));
    Axis down = {w.out_height, w.height, w.kernel_height, w.stride_down, w.dilation_down,
                 w.pad_top,    1};
    Axis across = {w.out_width, w.width, w.kernel_width, w.stride_across, w.dilation_across,
                   w.pad_left,  1};
    bool takes_all = kind == KIND_CONV || kind == KIND_CONV_DATA;
    size_t taps = (size_t)w.kernel_height * w.kernel_width;
    *state = (State){.vectors = cpu_vectors(),
                     .epilogue = choose_epilogue(task, takes_all ? TAKES_FINISH : 0),
                     .down = kind == KIND_CONV_DATA ? reversed(down) : down,
                     .across = kind == KIND_CONV_DATA ? reversed(across) : across,
                     .samples = w.samples,
                     .channels = w.channels,
                     .unit_rows = kind == KIND_MAX_POOL_GRADIENT ? w.out_height : 1,
                     .overwrites = tiles_exactly(&down) && tiles_exactly(&across),
                     .filter_words = kind == KIND_CONV_WEIGHTS ? taps * w.channels : 0};
    double work = (double)w.samples * w.out_height * w.out_width * w.channels * (double)taps / 2;
    state->parts = count_parts(w.samples * state->down.pixels / state->unit_rows, work);
    state->part_words = round_up(
        state->filter_words + 2 * (taps + w.kernel_height + w.kernel_width), CACHE_LINE_WORDS);
    task->scratch_words = state->parts * state->part_words;
}

/* Lists a pixel's taps that are inside the image, as pairs of a tap and its place there. */
static int find_taps(const Axis *axis, int pixel, int *pairs) {
    int count = 0;
    for (int tap = 0; tap < axis->kernel; tap++) {
        int64_t place = (int64_t)pixel * axis->stride + (int64_t)tap * axis->dilation - axis->pad;
        if (place < 0 || place >= (int64_t)axis->image * axis->divisor ||
            (axis->divisor > 1 && (int)place % axis->divisor))
            continue;
        pairs[2 * count] = tap;
        pairs[2 * count++ + 1] = axis->divisor > 1 ? (int)place / axis->divisor : (int)place;
    }
    return count;
}

/* How many pixels, `divisor` apart, have the same taps as the first: all that are clear of both
 * edges, or else that one alone. */
static int run_length(const Axis *axis, int pixel) {
    int64_t first = (int64_t)pixel * axis->stride - axis->pad;
    int64_t span = (int64_t)(axis->kernel - 1) * axis->dilation;
    int64_t room = (int64_t)axis->image * axis->divisor - 1 - first - (span > 0 ? span : 0);
    if (first + (span < 0 ? span : 0) < 0 || room < 0)
        return 1;
    return smaller((int)(room / (axis->stride * axis->divisor)) + 1,
                   divide_up(axis->pixels - pixel, axis->divisor));
}

static void dispatch(const Task *task, Run *run, ptrdiff_t image, ptrdiff_t pixel, float *partial) {
    const State *state = task->state;
    const View *inputs = task->operation->inputs;
    const Kind kind = task->operation->kind;
    float *output = floats_of(task, state->epilogue.output);
    bool reads_pixels = kind == KIND_CONV_WEIGHTS || kind == KIND_MAX_POOL_GRADIENT;
    run->image = floats_of(task, inputs) + image;
    run->pixels = (reads_pixels ? floats_of(task, inputs + 1) : output) + pixel;
    if (kind == KIND_MAX_POOL) {
        state->vectors->max_pool(run);
    } else if (kind == KIND_MAX_POOL_GRADIENT) {
        state->vectors->max_pool_gradient(run, output + image, state->overwrites);
    } else if (kind == KIND_CONV_WEIGHTS) {
        run->filters = partial;
        state->vectors->depthwise_filters(run);
    } else {
        Finish finish = finish_at(finish_of(task, &state->epilogue), pixel, 0);
        run->filters = floats_of(task, inputs + 1);
        state->vectors->depthwise(run, &finish);
    }
}

static void run_row(const Task *task, int row, float *scratch) {
    const State *state = task->state;
    const Axis *down = &state->down, *across = &state->across;
    const int channels = state->channels, most = down->kernel * across->kernel;
    int *image_offsets = (int *)(scratch + state->filter_words),
        *filter_offsets = image_offsets + most;
    int *rows = filter_offsets + most, *columns = rows + 2 * down->kernel;
    const int row_count = find_taps(down, row % down->pixels, rows);
    const ptrdiff_t image =
        (ptrdiff_t)(row / down->pixels) * down->image * across->image * channels;
    Run run = {.image_offsets = image_offsets,
               .filter_offsets = filter_offsets,
               .channels = channels,
               .image_step = (ptrdiff_t)across->stride * channels,
               .pixel_step = (ptrdiff_t)across->divisor * channels};
    for (int phase = 0; phase < smaller(across->divisor, across->pixels); phase++)
        for (int64_t pixel = phase; pixel < across->pixels; pixel += run.count * across->divisor) {
            int column_count = find_taps(across, (int)pixel, columns);
            run.count = run_length(across, (int)pixel);
            run.taps = 0;
            for (const int *y = rows; y < rows + 2 * row_count; y += 2)
                for (const int *x = columns; x < columns + 2 * column_count; x += 2) {
                    image_offsets[run.taps] = (y[1] * across->image + x[1]) * channels;
                    filter_offsets[run.taps++] = (y[0] * across->kernel + x[0]) * channels;
                }
            dispatch(task, &run, image, ((ptrdiff_t)row * across->pixels + pixel) * channels,
                     scratch);
        }
}

static void run_part(void *context, int part) {
    const Task *task = context;
    const State *state = task->state;
    const int units = state->samples * state->down.pixels / state->unit_rows;
    const size_t image_words = (size_t)state->down.image * state->across.image * state->channels;
    float *scratch = scratch_of(task) + part * state->part_words;
    memset(scratch, 0, state->filter_words * sizeof(float));
    for (int unit = part_start(units, part, state->parts);
         unit < part_start(units, part + 1, state->parts); unit++) {
        if (task->operation->kind == KIND_MAX_POOL_GRADIENT && !state->overwrites)
            memset(floats_of(task, state->epilogue.output) + unit * image_words, 0,
                   image_words * sizeof(float));
        for (int row = 0; row < state->unit_rows; row++)
            run_row(task, unit * state->unit_rows + row, scratch);
    }
}

void channelwise_run(const Task *task) {
    const State *state = task->state;
    float *filters = floats_of(task, state->epilogue.output);
    gemm_parallel_for(state->parts, run_part, (void *)task);
    memset(filters, 0, state->filter_words * sizeof(float));
    state->vectors->add_rows(filters, 0, scratch_of(task), (ptrdiff_t)state->part_words,
                             state->parts, (int)state->filter_words);
}
