/* Runs a map a tile at a time. A tile is some rows of the last two axes, few enough that the
 * values of all instructions stay in the first cache. Each instruction is then one vector loop. */
#include <stdlib.h>
#include <string.h>

#include "cpu.h"

enum {
    TILE_WORDS = 512,
    BUFFER_WORDS = TILE_WORDS + CACHE_LINE_WORDS,
    TRANSPOSED_COLUMNS = 32,
    TILES_PER_FLUSH = 64, /* keeps sums of floats short */
    NONE = -1
};

typedef struct {
    const Vectors *vectors;
    const Operation *map;
    int rank, shape[MAX_RANK], strides[MAX_OPERANDS][MAX_RANK]; /* with at least two axes */
    int tile_rows, tile_columns;
    int tiles[MAX_RANK]; /* along each axis */
    int granules, granule_tiles, parts;
    int buffers[MAX_INSTRUCTIONS], buffer_count;
    int writes_to[MAX_INSTRUCTIONS]; /* an output that may take the value at once */
    int accumulators[MAX_OPERANDS];  /* by output: a buffer that sums whole tiles */
    int reduced_words;               /* in each reduced output */
    bool has_partials;               /* whether each part reduces into memory of its own */
    size_t part_words;
} State;

/* A tile of a reduced output that is being summed in a buffer. */
typedef struct {
    Word *target;
    int tiles;
} Pending;

static bool reduces(const Operation *map, int output) {
    return map->results[output].combine != CODE_load;
}

static void choose_tiles(State *state) {
    const Operation *map = state->map;
    int missing = map->outputs->rank < 2, last = (state->rank = map->outputs->rank + missing) - 1;
    int columns = TILE_WORDS;
    state->shape[0] = 1;
    memcpy(state->shape + missing, map->outputs->shape, map->outputs->rank * sizeof(int));
    for (int slot = 0; slot < map->input_count + map->output_count; slot++) {
        int *strides = state->strides[slot];
        memcpy(strides + missing, map->inputs[slot].strides, map->outputs->rank * sizeof(int));
        if (abs(strides[last]) >= CACHE_LINE_WORDS && strides[last - 1] == 1)
            columns = TRANSPOSED_COLUMNS;
    }
    state->tile_columns = smaller(state->shape[last], columns);
    state->tile_rows = smaller(state->shape[last - 1], TILE_WORDS / state->tile_columns);
    memcpy(state->tiles, state->shape, sizeof state->tiles);
    state->tiles[last] = divide_up(state->shape[last], state->tile_columns);
    state->tiles[last - 1] = divide_up(state->shape[last - 1], state->tile_rows);
}

/* Parts take whole granules: runs of tiles that share no reduced element with any other run. If
 * there are too few of those, each part reduces into partial results. */
static void choose_parts(State *state) {
    const Operation *map = state->map;
    const int *strides = NULL;
    for (int output = 0; output < map->output_count; output++)
        strides = reduces(map, output) ? state->strides[map->input_count + output] : strides;
    int tiles = 1, size = view_size(map->outputs);
    bool is_shared = false;
    state->granules = state->reduced_words = 1;
    for (int axis = 0; axis < state->rank; axis++) {
        is_shared |= strides && !strides[axis] && state->tiles[axis] > 1;
        tiles *= state->tiles[axis];
        state->granules *= is_shared ? 1 : state->tiles[axis];
        state->reduced_words *= strides && strides[axis] ? state->shape[axis] : 1;
    }
    double work = (double)size * (1 + map->instruction_count / 4.0);
    int wanted = count_parts(tiles, work);
    state->has_partials = state->granules < wanted && state->reduced_words <= size / 2 / wanted;
    if (state->has_partials)
        state->granules = tiles;
    state->parts = smaller(wanted, state->granules);
    state->granule_tiles = tiles / state->granules;
}

/* A load keeps its buffer, since the next tile often reads the same words. So does a constant. */
static void assign_buffers(State *state) {
    const Operation *map = state->map;
    int last_use[MAX_INSTRUCTIONS], busy_until[MAX_INSTRUCTIONS], count = map->instruction_count;
    for (int index = 0; index < count; index++) {
        last_use[index] = index;
        state->writes_to[index] = NONE;
        for (int slot = 0; slot < code_arity(map->instructions[index].code); slot++)
            last_use[map->instructions[index].operands[slot]] = index;
    }
    for (int output = 0; output < map->output_count; output++)
        last_use[map->results[output].source] = count;
    for (int index = 0; index < count; index++) {
        bool is_kept = !code_arity(map->instructions[index].code);
        int buffer = is_kept ? state->buffer_count : 0;
        while (buffer < state->buffer_count && busy_until[buffer] > index)
            buffer++;
        state->buffer_count = larger(state->buffer_count, buffer + 1);
        state->buffers[index] = buffer;
        busy_until[buffer] = is_kept ? count : last_use[index];
    }
    for (int output = 0; output < map->output_count; output++) {
        int source = map->results[output].source;
        bool is_free = !reduces(map, output) && code_arity(map->instructions[source].code);
        for (int index = 0; index < count; index++) {
            const Instruction *load = &map->instructions[index];
            is_free &= load->code != CODE_load || last_use[index] <= source ||
                       !tensors_overlap(map->inputs[load->operands[0]].tensor,
                                        map->outputs[output].tensor);
        }
        if (is_free)
            state->writes_to[source] = output;
        const int *strides = state->strides[map->input_count + output] + state->rank - 2;
        bool repeats = !strides[0] && (!strides[1] || state->tiles[state->rank - 1] == 1);
        state->accumulators[output] =
            reduces(map, output) && repeats ? state->buffer_count++ : NONE;
    }
}

void map_prepare(Task *task) {
    State *state = task->state = allocate(1, sizeof(State));
    *state = (State){.vectors = cpu_vectors(), .map = task->operation};
    choose_tiles(state);
    choose_parts(state);
    assign_buffers(state);
    state->part_words = (size_t)state->buffer_count * BUFFER_WORDS;
    if (state->has_partials)
        state->part_words +=
            round_up((size_t)state->reduced_words * state->map->output_count, CACHE_LINE_WORDS);
    task->scratch_words = state->parts * state->part_words;
}

static void fill(Word *words, Word value, int count) {
    for (int index = 0; index < count; index++)
        words[index] = value;
}

static Word *buffer_of(const Task *task, int part, int buffer) {
    const State *state = task->state;
    return (Word *)scratch_of(task) + part * state->part_words + buffer * BUFFER_WORDS;
}

static Word *partial_of(const Task *task, int part, int output) {
    const State *state = task->state;
    return buffer_of(task, part, state->buffer_count) + (size_t)output * state->reduced_words;
}

static void reduce_tile(const Vectors *vectors, Code combine, Word *to, const Word *tile, int rows,
                        int columns, const int *strides) {
    if (!strides[1]) {
        vectors->reduce_rows(combine, to, tile, rows, columns, strides[0]);
        return;
    }
    for (int row = 0; row < rows; row++, tile += columns) {
        Word *line = to + (ptrdiff_t)row * strides[0];
        if (strides[1] == 1)
            vectors->loops[combine](columns, line, line, tile, NULL);
        else
            vectors->reduce_rows(combine, line, tile, columns, 1, strides[1]);
    }
}

static void flush(const State *state, int output, Word *accumulator, Pending *pending) {
    const Result *result = &state->map->results[output];
    const int *strides = state->strides[state->map->input_count + output] + state->rank - 2;
    if (pending->tiles)
        reduce_tile(state->vectors, result->combine, pending->target, accumulator, state->tile_rows,
                    state->tile_columns, strides);
    fill(accumulator, result_identity(result), state->tile_rows * state->tile_columns);
    pending->tiles = 0;
}

/* One part's progress. */
typedef struct {
    const State *state;
    Word *buffers, *starts[MAX_OPERANDS];
    const Word *values[MAX_INSTRUCTIONS], *loaded_from[MAX_INSTRUCTIONS];
    int loaded_words[MAX_INSTRUCTIONS];
    Pending pending[MAX_OPERANDS];
} Part;

static bool is_contiguous(const int *strides, int rows, int columns) {
    return (strides[1] == 1 || columns == 1) && (rows == 1 || strides[0] == columns);
}

static void compute_tile(Part *part, Word *const *places, int rows, int columns) {
    const State *state = part->state;
    const Operation *map = state->map;
    const int words = rows * columns, inner = state->rank - 2;
    for (int index = 0; index < map->instruction_count; index++) {
        const Instruction *instruction = &map->instructions[index];
        const int *operands = instruction->operands;
        Word *result = part->buffers + state->buffers[index] * BUFFER_WORDS;
        if (instruction->code == CODE_load) {
            const int *strides = state->strides[operands[0]] + inner;
            Word *from = places[operands[0]];
            if (is_contiguous(strides, rows, columns))
                result = from;
            else if (from != part->loaded_from[index] || words != part->loaded_words[index]) {
                state->vectors->load_tile(result, from, rows, columns, strides[0], strides[1]);
                part->loaded_from[index] = from;
                part->loaded_words[index] = words;
            }
        } else if (instruction->code != CODE_constant) {
            int slot = map->input_count + state->writes_to[index];
            if (state->writes_to[index] != NONE &&
                is_contiguous(state->strides[slot] + inner, rows, columns))
                result = places[slot];
            state->vectors->loops[instruction->code](words, result, part->values[operands[0]],
                                                     part->values[operands[1]],
                                                     part->values[operands[2]]);
        }
        part->values[index] = result;
    }
}

static void write_tile(Part *part, int output, Word *to, int rows, int columns) {
    const State *state = part->state;
    const Result *result = &state->map->results[output];
    const int *strides = state->strides[state->map->input_count + output] + state->rank - 2;
    const Word *tile = part->values[result->source];
    if (result->combine == CODE_load) {
        if (tile != to || !is_contiguous(strides, rows, columns))
            state->vectors->store_tile(to, tile, rows, columns, strides[0], strides[1]);
    } else if (state->accumulators[output] == NONE) {
        reduce_tile(state->vectors, result->combine, to, tile, rows, columns, strides);
    } else {
        Word *sums = part->buffers + state->accumulators[output] * BUFFER_WORDS;
        Pending *pending = &part->pending[output];
        if (pending->target != to || pending->tiles == TILES_PER_FLUSH)
            flush(state, output, sums, pending);
        state->vectors->loops[result->combine](rows * columns, sums, sums, tile, NULL);
        *pending = (Pending){to, pending->tiles + 1};
    }
}

static void start_part(Part *part, const Task *task, int number) {
    const State *state = part->state = task->state;
    const Operation *map = state->map;
    part->buffers = buffer_of(task, number, 0);
    for (int slot = 0; slot < map->input_count + map->output_count; slot++) {
        int output = slot - map->input_count;
        part->starts[slot] = words_of(task, &map->inputs[slot]);
        if (output >= 0 && state->has_partials && reduces(map, output)) {
            part->starts[slot] = partial_of(task, number, output);
            fill(part->starts[slot], result_identity(&map->results[output]), state->reduced_words);
        }
    }
    for (int index = 0; index < map->instruction_count; index++)
        if (map->instructions[index].code == CODE_constant)
            fill(part->buffers + state->buffers[index] * BUFFER_WORDS,
                 (Word){.integer = map->instructions[index].operands[0]},
                 state->tile_rows * state->tile_columns);
}

static void run_part(void *context, int number) {
    Part part = {0};
    start_part(&part, context, number);
    const State *state = part.state;
    const Operation *map = state->map;
    const int last = state->rank - 1;
    int first = part_start(state->granules, number, state->parts) * state->granule_tiles;
    int end = part_start(state->granules, number + 1, state->parts) * state->granule_tiles;
    int position[MAX_RANK], steps[MAX_RANK];
    for (int axis = last, rest = first; axis >= 0; rest /= state->tiles[axis--]) {
        steps[axis] = axis == last ? state->tile_columns : axis == last - 1 ? state->tile_rows : 1;
        position[axis] = rest % state->tiles[axis] * steps[axis];
    }
    for (int tile = first; tile < end; tile++) {
        Word *places[MAX_OPERANDS];
        for (int slot = 0; slot < map->input_count + map->output_count; slot++) {
            ptrdiff_t offset = 0;
            for (int axis = 0; axis <= last; axis++)
                offset += position[axis] * state->strides[slot][axis];
            places[slot] = part.starts[slot] + offset;
        }
        int rows = smaller(state->tile_rows, state->shape[last - 1] - position[last - 1]);
        int columns = smaller(state->tile_columns, state->shape[last] - position[last]);
        compute_tile(&part, places, rows, columns);
        /* Reductions first, since a store may overwrite an input that one of them reads. */
        for (int stores = 0; stores < 2; stores++)
            for (int output = 0; output < map->output_count; output++)
                if (reduces(map, output) != stores)
                    write_tile(&part, output, places[map->input_count + output], rows, columns);
        int axis = last;
        for (; axis > 0 && state->shape[axis] - position[axis] <= steps[axis]; axis--)
            position[axis] = 0;
        position[axis] += steps[axis];
    }
    for (int output = 0; output < map->output_count; output++)
        if (state->accumulators[output] != NONE)
            flush(state, output, part.buffers + state->accumulators[output] * BUFFER_WORDS,
                  &part.pending[output]);
}

void map_run(const Task *task) {
    const State *state = task->state;
    const Operation *map = state->map;
    for (int output = 0; output < map->output_count; output++)
        if (reduces(map, output))
            fill(words_of(task, &map->outputs[output]), result_identity(&map->results[output]),
                 state->reduced_words);
    gemm_parallel_for(state->parts, run_part, (void *)task);
    for (int output = 0; state->has_partials && output < map->output_count; output++)
        for (int part = 0; reduces(map, output) && part < state->parts; part++) {
            Word *total = words_of(task, &map->outputs[output]);
            state->vectors->loops[map->results[output].combine](
                state->reduced_words, total, total, partial_of(task, part, output), NULL);
        }
}
