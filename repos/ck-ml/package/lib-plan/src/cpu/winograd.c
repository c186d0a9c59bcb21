/* 3x3 convolutions of stride 1 and their two gradients, with a quarter of the multiplications.
 *
 * The result is cut into tiles of 4x4 pixels. Patches of the image, the filters and the tiles each
 * become 36 planes, in which the convolution is a matrix product (Lavin and Gray, 2015):
 *
 *     result[tiles, columns] = image[tiles, depth] filters[depth, columns]
 *
 * All three are held in blocks that fit the second cache. Whichever of the image and the filters
 * is smaller is transformed whole and shared, and each thread streams blocks of the other. */
#include <string.h>

#include "cpu.h"

enum { PLANES = 36, BLOCK_DEPTH = 64, MIN_BLOCK_COLUMNS = 32, BLOCK_TILES = 24, SUMMED_TILES = 48 };

typedef struct {
    int height, width, channels;
} Image;

typedef struct {
    const Vectors *vectors;
    Epilogue epilogue;
    Kind kind;
    Image image, result; /* for the gradient of the data, the convolution's result and image */
    int pad_top, pad_left, tiles_down, tiles_across, tiles;
    int block_tiles, block_columns, depth_blocks, column_blocks;
    bool streams_tiles;
    int parts;
    ptrdiff_t image_pitch, filter_pitch, result_pitch; /* between the planes of a block */
    size_t shared_words, part_words;

    /* Filters that never change: their planes if those are shared, and otherwise their blocks. */
    float *kept;
    bool is_kept;
    int offsets[]; /* of a block of the image: its channels, then its tiles */
} State;

/* The blocks that one thread works on. Those of the image and the filters may be the shared ones.
 */
typedef struct {
    const Task *task;
    const State *state;
    float *image, *filters, *result, *taps;
    int first_tile, tiles;
} Work;

/* In cycles for one vector of filters, on a core that does two multiplications in each. */
bool winograd_suits(const Window *w) {
    if (w->kernel_height != 3 || w->kernel_width != 3 || w->groups > 1 || w->stride_down > 1 ||
        w->stride_across > 1 || w->dilation_down > 1 || w->dilation_across > 1)
        return false;
    double tiles = (double)w->samples * divide_up(w->out_height, 4) * divide_up(w->out_width, 4);
    double cost = 80 + tiles * (22 + 160.0 / w->out_channels + 160.0 / w->channels);
    return cost < 4.5 * w->samples * w->out_height * w->out_width;
}

/* An odd number of cache lines, so that the planes do not compete for a few sets of the cache. */
static ptrdiff_t plane_pitch(int rows, int columns) {
    return ((ptrdiff_t)rows * columns) | CACHE_LINE_WORDS;
}

static size_t image_words(const State *state) {
    return (size_t)state->depth_blocks * PLANES * state->image_pitch;
}

static size_t filter_words(const State *state) {
    size_t blocks = state->streams_tiles ? state->depth_blocks * state->column_blocks : 1;
    return blocks * PLANES * state->filter_pitch;
}

static bool sums_filters(const State *state) { return state->kind == KIND_CONV_WEIGHTS; }

static void choose_blocks(State *state) {
    const int most = sums_filters(state) ? SUMMED_TILES : BLOCK_TILES;
    state->block_columns = larger(MIN_BLOCK_COLUMNS, state->vectors->panel_columns);
    state->depth_blocks = divide_up(state->image.channels, BLOCK_DEPTH);
    state->column_blocks = divide_up(state->result.channels, state->block_columns);
    state->streams_tiles = state->tiles > state->result.channels;
    state->block_tiles = state->streams_tiles ? smaller(most, state->tiles) : state->tiles;
    int units = state->streams_tiles ? divide_up(state->tiles, 6) : state->column_blocks;
    if (state->streams_tiles && sums_filters(state))
        units = smaller(units, gemm_num_threads());
    state->parts =
        count_parts(units, 4.0 * state->tiles * state->image.channels * state->result.channels);
    state->image_pitch = plane_pitch(state->block_tiles, BLOCK_DEPTH);
    state->filter_pitch = plane_pitch(BLOCK_DEPTH, state->block_columns);
    state->result_pitch = plane_pitch(state->block_tiles, state->block_columns);
    state->shared_words = state->streams_tiles ? filter_words(state) : image_words(state);
    state->part_words = (state->streams_tiles ? image_words(state) : filter_words(state)) +
                        PLANES * state->result_pitch + 9 * state->filter_pitch;
}

void winograd_prepare(Task *task) {
    const Window w = window_of(task->operation);
    const Kind kind = task->operation->kind;
    const Image image = {w.height, w.width, w.channels};
    const Image result = {w.out_height, w.out_width, w.out_channels};
    const bool is_reversed = kind == KIND_CONV_DATA;
    State sizes = {.vectors = cpu_vectors(),
                   .kind = kind,
                   .image = is_reversed ? result : image,
                   .result = is_reversed ? image : result,
                   .pad_top = is_reversed ? 2 - w.pad_top : w.pad_top,
                   .pad_left = is_reversed ? 2 - w.pad_left : w.pad_left};
    sizes.epilogue = choose_epilogue(task, sums_filters(&sizes) ? 0 : TAKES_FINISH);
    sizes.tiles_down = divide_up(sizes.result.height, 4);
    sizes.tiles_across = divide_up(sizes.result.width, 4);
    sizes.tiles = w.samples * sizes.tiles_down * sizes.tiles_across;
    choose_blocks(&sizes);
    size_t head = sizeof(State) + (BLOCK_DEPTH + sizes.block_tiles) * sizeof(int), kept = 0;
    if (has_constant_filters(task))
        kept = (size_t)sizes.depth_blocks * sizes.column_blocks *
               (sizes.streams_tiles ? PLANES : 9) * sizes.filter_pitch;
    State *state = allocate_state(task, head, kept, &sizes.kept);
    *state = sizes;
    fill_offsets(state->offsets, BLOCK_DEPTH, 1);
    fill_offsets(state->offsets + BLOCK_DEPTH, state->block_tiles, BLOCK_DEPTH);
    /* Streamed tiles add to the gradient of all filters, so each part has its own. */
    int copies = state->streams_tiles && sums_filters(state) ? state->parts : 1;
    task->scratch_words = state->parts * state->part_words + copies * state->shared_words;
}

static float *shared_of(const Task *task, int copy) {
    const State *state = task->state;
    if (state->kept && state->streams_tiles)
        return state->kept;
    return scratch_of(task) + state->parts * state->part_words + copy * state->shared_words;
}

static Work work_of(const Task *task, int part) {
    const State *state = task->state;
    float *result = scratch_of(task) + part * state->part_words;
    float *taps = result + PLANES * state->result_pitch;
    float *own = taps + 9 * state->filter_pitch;
    if (state->streams_tiles)
        return (Work){task,   state, own, shared_of(task, sums_filters(state) ? part : 0),
                      result, taps,  0,   0};
    return (Work){task, state, shared_of(task, 0), own, result, taps, 0, state->tiles};
}

static int depth_of(const State *state, int depth_block) {
    return smaller(BLOCK_DEPTH, state->image.channels - depth_block * BLOCK_DEPTH);
}

static int columns_of(const State *state, int column_block) {
    return smaller(state->block_columns,
                   state->result.channels - column_block * state->block_columns);
}

/* Points a patch at the pixels of a tile: of its window in the image, or of the result. */
static void find_pixels(const State *state, Patch *patch, float *first, int tile, float *outside) {
    const bool is_window = patch->side == 6;
    const Image image = is_window ? state->image : state->result;
    const int row = tile / state->tiles_across, side = patch->side;
    const int top = row % state->tiles_down * 4 - (is_window ? state->pad_top : 0);
    const int left = tile % state->tiles_across * 4 - (is_window ? state->pad_left : 0);
    const ptrdiff_t above = (ptrdiff_t)(row / state->tiles_down) * image.height;
    float **pixel = patch->pixels;
    for (int y = top; y < top + side; y++)
        for (int x = left; x < left + side; x++)
            *pixel++ = (unsigned)y < (unsigned)image.height && (unsigned)x < (unsigned)image.width
                           ? first + ((above + y) * image.width + x) * image.channels
                           : outside;
}

static float zeros[BLOCK_DEPTH];

static float *image_block(const Work *work, int depth_block) {
    return work->image + depth_block * PLANES * work->state->image_pitch;
}

static void spread_image(const Work *work, int first, int end) {
    const State *state = work->state;
    float *image = floats_of(work->task, work->task->operation->inputs);
    Patch patch = {.side = 6, .plane_pitch = state->image_pitch};
    for (int block = 0; block < state->depth_blocks; block++)
        for (int tile = first; tile < end; tile++) {
            find_pixels(state, &patch, image + block * BLOCK_DEPTH, work->first_tile + tile, zeros);
            patch.planes = image_block(work, block) + tile * BLOCK_DEPTH;
            patch.channels = depth_of(state, block);
            state->vectors->spread(&patch);
        }
}

/* Writes the result's tiles from their planes, or for the gradient of the filters, reads them. */
static void move_result(const Work *work, int column_block) {
    const Task *task = work->task;
    const State *state = work->state;
    const int column = column_block * state->block_columns;
    const bool reads = sums_filters(state);
    float *result = floats_of(task, reads ? task->operation->inputs + 1 : state->epilogue.output);
    const Finish whole = finish_of(task, &state->epilogue);
    Patch patch = {
        .side = 4, .channels = columns_of(state, column_block), .plane_pitch = state->result_pitch};
    for (int tile = 0; tile < work->tiles; tile++) {
        find_pixels(state, &patch, result + column, work->first_tile + tile, reads ? zeros : NULL);
        patch.planes = work->result + tile * state->block_columns;
        Finish finish = finish_at(whole, patch.pixels[0] - result, column);
        if (reads)
            state->vectors->spread(&patch);
        else
            state->vectors->collect(&patch, &finish);
    }
}

static float *filter_block(const Work *work, int depth_block, int column_block) {
    const State *state = work->state;
    int number = state->streams_tiles ? column_block * state->depth_blocks + depth_block : 0;
    return work->filters + number * PLANES * state->filter_pitch;
}

/* Copies a block of the filters to or from rows of whole vectors, a tap at a time. Those of the
 * gradient of the data are transposed, and turned by half a turn. */
static void copy_taps(const Work *work, float *taps, int depth_block, int column_block) {
    const State *state = work->state;
    const Operation *operation = work->task->operation;
    const int depth = depth_of(state, depth_block), columns = columns_of(state, column_block);
    const bool is_reversed = state->kind == KIND_CONV_DATA;
    const int pitch = is_reversed ? 1 : state->result.channels,
              step = is_reversed ? state->image.channels : 1;
    const ptrdiff_t width = (ptrdiff_t)round_up(columns, state->vectors->lanes);
    float *filters =
        floats_of(work->task, sums_filters(state) ? operation->outputs : operation->inputs + 1);
    filters += depth_block * BLOCK_DEPTH * pitch + column_block * state->block_columns * step;
    for (int tap = 0; tap < 9; tap++) {
        float *far = filters + (ptrdiff_t)tap * state->image.channels * state->result.channels;
        float *near = taps + (is_reversed ? 8 - tap : tap) * state->filter_pitch;
        if (!sums_filters(state))
            state->vectors->pack(near, far, depth, columns, pitch, step);
        for (int row = 0; sums_filters(state) && row < depth; row++)
            memcpy(far + row * pitch, near + row * width, columns * sizeof(float));
    }
}

/* Writes a block's planes from the filters, or for their gradient, the filters from the planes. */
static void move_filters(const Work *work, int depth_block, int column_block) {
    const State *state = work->state;
    const int depth = depth_of(state, depth_block);
    const int width = (int)round_up(columns_of(state, column_block), state->vectors->lanes);
    const int rows = width == state->block_columns ? 1 : depth; /* whole ones are one long row */
    float *taps = work->taps;
    if (state->kept && !state->streams_tiles)
        taps = state->kept +
               (column_block * state->depth_blocks + depth_block) * 9 * state->filter_pitch;
    if (!sums_filters(state) && !state->is_kept)
        copy_taps(work, taps, depth_block, column_block);
    Patch patch = {.side = 3, .channels = width * depth / rows, .plane_pitch = state->filter_pitch};
    for (int row = 0; row < rows; row++) {
        patch.planes = filter_block(work, depth_block, column_block) + row * state->block_columns;
        for (int tap = 0; tap < 9; tap++)
            patch.pixels[tap] = taps + tap * state->filter_pitch + row * width;
        if (sums_filters(state))
            state->vectors->collect(&patch, NULL);
        else
            state->vectors->spread(&patch);
    }
    if (sums_filters(state))
        copy_taps(work, taps, depth_block, column_block);
}

static void multiply_planes(const Work *work, int depth_block, int column_block, bool adds) {
    const State *state = work->state;
    const int depth = depth_of(state, depth_block), columns = columns_of(state, column_block);
    const int *channels = state->offsets, *tiles = state->offsets + BLOCK_DEPTH;
    const int width = state->vectors->panel_columns;
    const bool is_turned = sums_filters(state);
    float *filters = filter_block(work, depth_block, column_block), *result = work->result;
    Panel panel = {.a = image_block(work, depth_block),
                   .row_offsets = is_turned ? channels : tiles,
                   .depth_offsets = is_turned ? tiles : channels,
                   .rows = is_turned ? depth : work->tiles,
                   .depth = is_turned ? work->tiles : depth,
                   .b_pitch = state->block_columns,
                   .c_pitch = state->block_columns,
                   .finish = plain_finish,
                   .has_runs = !is_turned && depth % DEPTH_RUN == 0};
    for (int plane = 0; plane < PLANES; plane++) {
        for (int column = 0; column < columns; column += width) {
            panel.b = (is_turned ? result : filters) + column;
            panel.c = (is_turned ? filters : result) + column;
            panel.columns = (int)round_up(smaller(width, columns - column), state->vectors->lanes);
            panel.finish.addend = adds ? panel.c : NULL;
            panel.ahead = (column ? panel.a + state->image_pitch : filters + state->filter_pitch);
            panel.ahead_words = (int)(column ? state->image_pitch : state->filter_pitch);
            state->vectors->multiply(&panel);
        }
        panel.a += state->image_pitch, filters += state->filter_pitch,
            result += state->result_pitch;
    }
}

static void run_columns(const Work *work, int column_block, bool has_run) {
    const State *state = work->state;
    const bool sums = sums_filters(state);
    if (sums)
        move_result(work, column_block);
    for (int depth_block = 0; depth_block < state->depth_blocks; depth_block++) {
        if (!state->streams_tiles && !sums)
            move_filters(work, depth_block, column_block);
        multiply_planes(work, depth_block, column_block, sums ? has_run : depth_block > 0);
        if (!state->streams_tiles && sums)
            move_filters(work, depth_block, column_block);
    }
    if (!sums)
        move_result(work, column_block);
}

static void stream_tiles(void *context, int part) {
    Work work = work_of(context, part);
    const State *state = work.state;
    const int strips = divide_up(state->tiles, 6),
              first = 6 * part_start(strips, part, state->parts);
    const int end = smaller(6 * part_start(strips, part + 1, state->parts), state->tiles);
    for (work.first_tile = first; work.first_tile < end; work.first_tile += work.tiles) {
        work.tiles = smaller(state->block_tiles, end - work.first_tile);
        spread_image(&work, 0, work.tiles);
        for (int block = 0; block < state->column_blocks; block++)
            run_columns(&work, block, work.first_tile > first);
    }
}

static void stream_filters(void *context, int part) {
    const Work work = work_of(context, part);
    const State *state = work.state;
    for (int block = part_start(state->column_blocks, part, state->parts);
         block < part_start(state->column_blocks, part + 1, state->parts); block++)
        run_columns(&work, block, false);
}

static void share_image(void *context, int part) {
    const Work work = work_of(context, part);
    const int parts = work.state->parts;
    spread_image(&work, part_start(work.tiles, part, parts),
                 part_start(work.tiles, part + 1, parts));
}

static void share_filters(void *context, int part) {
    Work work = work_of(context, part);
    const State *state = work.state;
    const int blocks = state->depth_blocks * state->column_blocks;
    work.filters = shared_of(work.task, 0);
    for (int block = part_start(blocks, part, state->parts);
         block < part_start(blocks, part + 1, state->parts); block++) {
        const int depth_block = block % state->depth_blocks,
                  column_block = block / state->depth_blocks;
        float *sums = filter_block(&work, depth_block, column_block);
        for (int copy = 1; sums_filters(state) && copy < state->parts; copy++)
            state->vectors->add_rows(sums, 0, sums + copy * state->shared_words, 0, 1,
                                     PLANES * (int)state->filter_pitch);
        move_filters(&work, depth_block, column_block);
    }
}

void winograd_run(const Task *task) {
    State *state = task->state;
    if (!state->streams_tiles || !(sums_filters(state) || state->is_kept))
        gemm_parallel_for(state->parts, state->streams_tiles ? share_filters : share_image,
                          (void *)task);
    gemm_parallel_for(state->parts, state->streams_tiles ? stream_tiles : stream_filters,
                      (void *)task);
    if (state->streams_tiles && sums_filters(state))
        gemm_parallel_for(state->parts, share_filters, (void *)task);
    state->is_kept = state->kept;
}
