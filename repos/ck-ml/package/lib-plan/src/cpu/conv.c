/* Convolution and its two gradients, as products over the windows of a padded image.
 *
 * With the windows as rows of a matrix X, they are Y = X W, dW = X' dY and dX = dY W', whose rows
 * are then added back to where their windows came from. */
#include <string.h>

#include "product.h"

enum { CHUNK_PIXELS = 96 };

typedef struct {
    Window window;
    Epilogue epilogue;
    int padded_height, padded_width;
    size_t padded_words; /* 0 if the windows stay inside the image */
    Product product;     /* of the first group */
    float *packed;       /* filters that never change, for each group */
    bool is_packed;
    int parts; /* of the samples, for the gradient of the data */
} State;

static bool is_pointwise(const Window *w) {
    return w->kernel_height * w->kernel_width * w->stride_down * w->stride_across == 1 &&
           !w->pad_top && !w->pad_left && w->height == w->out_height && w->width == w->out_width;
}

static void measure_padding(State *state) {
    const Window *w = &state->window;
    int height = (w->out_height - 1) * w->stride_down + (w->kernel_height - 1) * w->dilation_down;
    int width = (w->out_width - 1) * w->stride_across + (w->kernel_width - 1) * w->dilation_across;
    state->padded_height = larger(height + 1, w->height + w->pad_top);
    state->padded_width = larger(width + 1, w->width + w->pad_left);
    if (state->padded_height > w->height || state->padded_width > w->width)
        state->padded_words =
            round_up((size_t)w->samples * state->padded_height * state->padded_width * w->channels,
                     CACHE_LINE_WORDS);
}

static void fill_window_offsets(const State *state, int *pixels, int *taps) {
    const Window *w = &state->window;
    const int pitch = state->padded_width * w->channels;
    for (int sample = 0; sample < w->samples; sample++)
        for (int row = 0; row < w->out_height; row++)
            for (int column = 0; column < w->out_width; column++)
                *pixels++ = (sample * state->padded_height + row * w->stride_down) * pitch +
                            column * w->stride_across * w->channels;
    for (int row = 0; row < w->kernel_height; row++)
        for (int column = 0; column < w->kernel_width; column++)
            for (int channel = 0; channel < w->channels / w->groups; channel++)
                *taps++ = row * w->dilation_down * pitch +
                          column * w->dilation_across * w->channels + channel;
}

static size_t chunk_words(const Product *product) {
    return round_up((size_t)CHUNK_PIXELS * product->columns, CACHE_LINE_WORDS);
}

static void prepare_data_gradient(Task *task, State *state, int *offsets, int pixels, int taps) {
    const Window *w = &state->window;
    Product *product = &state->product;
    *product = (Product){product->vectors,
                         NULL,
                         offsets,
                         offsets + pixels,
                         pixels,
                         taps,
                         w->out_channels / w->groups,
                         .b_pitch = 1,
                         .b_step = w->out_channels,
                         .c_pitch = w->channels};
    fill_offsets(offsets, pixels, w->out_channels);
    fill_offsets(offsets + pixels, product->depth, 1);
    state->epilogue = choose_epilogue(task, is_pointwise(w) ? TAKES_ADDEND : 0);
    state->parts = count_parts(w->samples, (double)pixels * taps * product->depth / 8);
    task->scratch_words =
        product_packed_words(product) +
        (is_pointwise(w) ? product_scratch_words(product) : state->parts * chunk_words(product));
}

void conv_prepare(Task *task) {
    const Operation *operation = task->operation;
    const Window w = window_of(operation);
    const int pixels = w.samples * w.out_height * w.out_width, outs = w.out_channels / w.groups;
    const int taps = w.kernel_height * w.kernel_width * (w.channels / w.groups);
    Product product = {cpu_vectors(),
                       .rows = pixels,
                       .columns = outs,
                       .depth = taps,
                       .b_pitch = w.out_channels,
                       .b_step = 1,
                       .c_pitch = w.out_channels};
    bool packs_once = has_constant_filters(task) && operation->kind == KIND_CONV;
    float *packed;
    State *state =
        allocate_state(task, sizeof(State) + ((size_t)pixels + larger(taps, outs)) * sizeof(int),
                       packs_once ? w.groups * product_packed_words(&product) : 0, &packed);
    *state = (State){w, .product = product, .packed = packed};
    int *offsets = (int *)(state + 1);
    if (operation->kind == KIND_CONV_DATA) {
        prepare_data_gradient(task, state, offsets, pixels, taps);
        return;
    }
    measure_padding(state);
    fill_window_offsets(state, offsets, offsets + pixels);
    bool is_forward = operation->kind == KIND_CONV;
    state->product.row_offsets = is_forward ? offsets : offsets + pixels;
    state->product.depth_offsets = is_forward ? offsets + pixels : offsets;
    state->product.is_transposed = !is_forward;
    state->product.rows = is_forward ? pixels : taps;
    state->product.depth = is_forward ? taps : pixels;
    state->epilogue = choose_epilogue(task, is_forward ? TAKES_FINISH : 0);
    task->scratch_words = state->padded_words + product_scratch_words(&state->product);
}

static int padding_parts(const State *state) {
    return count_parts(state->window.samples * state->padded_height, (double)state->padded_words);
}

static void pad_rows(void *context, int part) {
    const Task *task = context;
    const State *state = task->state;
    const Window *w = &state->window;
    const int rows = w->samples * state->padded_height, parts = padding_parts(state);
    const size_t pitch = (size_t)state->padded_width * w->channels;
    const size_t before = (size_t)w->pad_left * w->channels, line = (size_t)w->width * w->channels;
    for (int row = part_start(rows, part, parts); row < part_start(rows, part + 1, parts); row++) {
        float *to = scratch_of(task) + row * pitch;
        int sample = row / state->padded_height, y = row % state->padded_height - w->pad_top;
        if (y < 0 || y >= w->height) {
            memset(to, 0, pitch * sizeof(float));
            continue;
        }
        memset(to, 0, before * sizeof(float));
        memcpy(to + before,
               floats_of(task, task->operation->inputs) + (sample * w->height + y) * line,
               line * sizeof(float));
        memset(to + before + line, 0, (pitch - before - line) * sizeof(float));
    }
}

static void run_over_windows(const Task *task, State *state) {
    const Window *w = &state->window;
    const float *image =
        state->padded_words ? scratch_of(task) : floats_of(task, task->operation->inputs);
    if (state->padded_words)
        gemm_parallel_for(padding_parts(state), pad_rows, (void *)task);
    for (int group = 0; group < w->groups; group++) {
        Product product = state->product;
        int column = group * product.columns;
        product.a = image + group * (w->channels / w->groups);
        product.b = floats_of(task, &task->operation->inputs[1]) + column;
        product.c = floats_of(task, state->epilogue.output) + column;
        product.finish = finish_at(finish_of(task, &state->epilogue), column, column);
        if (state->packed) {
            float *packed = state->packed + group * product_packed_words(&product);
            if (!state->is_packed)
                product_pack(product, packed);
            product.b = packed;
            product.is_packed = true;
        }
        product_run(&product, scratch_of(task) + state->padded_words);
    }
    state->is_packed = true;
}

/* Adds the gradients of a line of windows to their image, whose pointer is at the group's first
 * channel. */
static void add_windows(const State *state, float *image, int pixel, int count, const float *from) {
    const Window *w = &state->window;
    const int channels = w->channels / w->groups, sample = pixel / w->out_width / w->out_height;
    const int top = pixel / w->out_width % w->out_height * w->stride_down - w->pad_top;
    const int first_row = top < 0 ? divide_up(-top, w->dilation_down) : 0;
    const int rows =
        top < w->height
            ? smaller(divide_up(w->height - top, w->dilation_down), w->kernel_height) - first_row
            : 0;
    const ptrdiff_t pitch = (ptrdiff_t)w->width * w->channels,
                    taps_pitch = w->kernel_width * channels;
    const bool is_contiguous = w->groups == 1 && w->dilation_across == 1;
    const ptrdiff_t line = (sample * w->height + top + first_row * w->dilation_down) * pitch;
    int left = pixel % w->out_width * w->stride_across - w->pad_left;
    for (; rows > 0 && count--; left += w->stride_across, from += w->kernel_height * taps_pitch)
        for (int column = 0, run; column < w->kernel_width; column += run) {
            int x = left + column * w->dilation_across;
            bool is_inside = x >= 0 && x < w->width;
            run = is_inside && is_contiguous ? smaller(w->kernel_width - column, w->width - x) : 1;
            if (is_inside)
                state->product.vectors->add_rows(image + line + x * w->channels,
                                                 w->dilation_down * pitch,
                                                 from + first_row * taps_pitch + column * channels,
                                                 taps_pitch, rows, run * channels);
        }
}

typedef struct {
    const State *state;
    Product product; /* its c is the image's gradient */
    float *scratch;
    bool clears;
} Spreading;

static void spread_samples(void *context, int part) {
    const Spreading *job = context;
    const Window *w = &job->state->window;
    const int first = part_start(w->samples, part, job->state->parts);
    const int end = part_start(w->samples, part + 1, job->state->parts);
    const int pixels = w->out_height * w->out_width;
    const size_t image_words = (size_t)w->height * w->width * w->channels;
    Product chunk = job->product;
    chunk.c = job->scratch + part * chunk_words(&chunk);
    chunk.c_pitch = chunk.columns;
    for (int pixel = first * pixels; pixel < end * pixels; pixel += chunk.rows) {
        chunk.rows = smaller(CHUNK_PIXELS, end * pixels - pixel);
        chunk.row_offsets = job->product.row_offsets + pixel;
        product_run_alone(&chunk);
        for (int row = 0, count; row < chunk.rows; row += count) {
            count = smaller(w->out_width - (pixel + row) % w->out_width, chunk.rows - row);
            if (job->clears && (pixel + row) % pixels == 0)
                memset(job->product.c + (pixel + row) / pixels * image_words, 0,
                       image_words * sizeof(float));
            add_windows(job->state, job->product.c, pixel + row, count,
                        chunk.c + row * chunk.c_pitch);
        }
    }
}

static void run_data_gradient(const Task *task, const State *state) {
    const Window *w = &state->window;
    for (int group = 0; group < w->groups; group++) {
        Product product = state->product;
        int channel = group * (w->channels / w->groups);
        product.a = floats_of(task, task->operation->inputs) + group * product.depth;
        product.b = floats_of(task, &task->operation->inputs[1]) + group * product.depth;
        product.c = floats_of(task, state->epilogue.output) + channel;
        product.finish = finish_at(finish_of(task, &state->epilogue), channel, channel);
        product = product_pack(product, scratch_of(task));
        float *scratch = scratch_of(task) + product_packed_words(&product);
        if (is_pointwise(w))
            product_run(&product, scratch);
        else
            gemm_parallel_for(state->parts, spread_samples,
                              &(Spreading){state, product, scratch, group == 0});
    }
}

void conv_run(const Task *task) {
    if (task->operation->kind == KIND_CONV_DATA)
        run_data_gradient(task, task->state);
    else
        run_over_windows(task, task->state);
}
