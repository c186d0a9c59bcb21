/* Runs a map a tile at a time. A tile is some rows of the last two axes, few enough to stay in the
 * first cache. An operand that is not contiguous there is copied, so the steps see flat arrays. */
#include <stdlib.h>
#include <string.h>

#include "cpu.h"

enum {
    TILE_WORDS = 1024,
    BUFFER_WORDS = TILE_WORDS + CACHE_LINE_WORDS,
    MIN_STREAM_WORDS = 1 << 15,
    TRANSPOSED_COLUMNS = 32,
    TILES_PER_FLUSH = 64, /* keeps sums of floats short */
    MAX_SLOTS = MAX_INSTRUCTIONS + MAX_OPERANDS,
    NONE = -1
};

typedef struct {
    const Vectors *vectors;
    const Operation *map;
    int rank, shape[MAX_RANK], strides[MAX_OPERANDS][MAX_RANK]; /* with at least two axes */
    int tile_rows, tile_columns;
    int tiles[MAX_RANK]; /* along each axis */
    int granules, granule_tiles, parts;
    Program program;

    /* Slots are numbered as the instructions, and then as the outputs that sum whole tiles. */
    int buffers[MAX_SLOTS], buffer_words;
    bool holds_tile[MAX_SLOTS];
    int writes_to[MAX_INSTRUCTIONS]; /* an output that may take the value at once */
    int accumulators[MAX_OPERANDS];  /* by output: its slot */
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
    int rows = TILE_WORDS / state->tile_columns, whole = rows;
    while (whole && whole * state->tile_columns % (CHUNK_VECTORS * state->vectors->lanes))
        whole--;
    state->tile_rows = smaller(state->shape[last - 1], whole ? whole : rows);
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

/* Whether no later step reads an input that an output's value would overwrite. */
static bool may_write_at_once(const Operation *map, int output) {
    const int source = map->results[output].source;
    bool is_needed[MAX_INSTRUCTIONS] = {0};
    for (int other = 0; other < map->output_count; other++)
        is_needed[map->results[other].source] = true;
    for (int index = source + 1; index < map->instruction_count; index++)
        for (int slot = 0; slot < code_arity(map->instructions[index].code); slot++)
            is_needed[map->instructions[index].operands[slot]] = true;
    for (int index = 0; index < map->instruction_count; index++) {
        const Instruction *load = &map->instructions[index];
        if (load->code == CODE_load && is_needed[index] &&
            tensors_overlap(map->inputs[load->operands[0]].tensor, map->outputs[output].tensor))
            return false;
    }
    return !reduces(map, output) && code_arity(map->instructions[source].code);
}

static void add_step(State *state, Code code, const int *operands, int result) {
    Step *step = &state->program.steps[state->program.step_count++];
    *step = (Step){.code = code, .result = result};
    const int arity = code_arity(code);
    const bool is_common = state->vectors->works_in_registers(code);
    step->loads = is_common;
    for (int number = 0; number < arity; number++) {
        step->operands[number] = operands[number];
        if (step->loads && step > state->program.steps && step[-1].result == operands[number]) {
            step->loads = false;
            step->held = number;
            continue;
        }
        for (Step *earlier = state->program.steps; earlier < step; earlier++)
            earlier->stores |= earlier->result == operands[number];
    }
}

static void choose_steps(State *state) {
    const Operation *map = state->map;
    for (int index = 0; index < map->instruction_count; index++) {
        const Instruction *instruction = &map->instructions[index];
        state->writes_to[index] = NONE;
        state->holds_tile[index] = instruction->code == CODE_load;
        if (code_arity(instruction->code))
            add_step(state, instruction->code, instruction->operands, index);
    }
    for (int output = map->output_count - 1; output >= 0; output--) {
        const Result *result = &map->results[output];
        const int *strides = state->strides[map->input_count + output] + state->rank - 2;
        bool repeats = !strides[0] && (!strides[1] || state->tiles[state->rank - 1] == 1);
        int slot = reduces(map, output) && repeats ? map->instruction_count + output : NONE;
        state->accumulators[output] = slot;
        state->holds_tile[slot == NONE ? result->source : slot] = true;
        if (slot != NONE)
            add_step(state, result->combine, (int[3]){result->source, slot}, slot);
        if (may_write_at_once(map, output))
            state->writes_to[result->source] = output;
    }
    for (Step *step = state->program.steps; step < state->program.steps + state->program.step_count;
         step++)
        step->stores |= state->holds_tile[step->result];
    for (int slot = 0; slot < map->instruction_count + map->output_count; slot++) {
        state->buffers[slot] = state->buffer_words;
        state->buffer_words +=
            state->holds_tile[slot] ? BUFFER_WORDS : CHUNK_VECTORS * state->vectors->lanes;
    }
}

static void find_streams(State *state) {
    const Operation *map = state->map;
    for (int index = 0; index < map->instruction_count; index++) {
        const Instruction *instruction = &map->instructions[index];
        const View *view = instruction->code == CODE_load ? &map->inputs[instruction->operands[0]]
                           : state->writes_to[index] != NONE
                               ? &map->outputs[state->writes_to[index]]
                               : NULL;
        if (view && view_is_dense(view) && view_size(view) >= MIN_STREAM_WORDS)
            state->program.streams[state->program.stream_count++] = index;
    }
}

void map_prepare(Task *task) {
    State *state = task->state = allocate(1, sizeof(State));
    *state = (State){.vectors = cpu_vectors(), .map = task->operation};
    choose_tiles(state);
    choose_parts(state);
    choose_steps(state);
    find_streams(state);
    state->part_words = state->buffer_words;
    if (state->has_partials)
        state->part_words +=
            round_up((size_t)state->reduced_words * state->map->output_count, CACHE_LINE_WORDS);
    task->scratch_words = state->parts * state->part_words;
}

static void fill(Word *words, Word value, int count) {
    for (int index = 0; index < count; index++)
        words[index] = value;
}

static Word *buffers_of(const Task *task, int part) {
    const State *state = task->state;
    return (Word *)scratch_of(task) + part * state->part_words;
}

static Word *partial_of(const Task *task, int part, int output) {
    const State *state = task->state;
    return buffers_of(task, part) + state->buffer_words + (size_t)output * state->reduced_words;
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
    Slot slots[MAX_SLOTS];
    const Word *loaded_from[MAX_INSTRUCTIONS];
    int loaded_words[MAX_INSTRUCTIONS];
    Pending pending[MAX_OPERANDS];
} Part;

static bool is_contiguous(const int *strides, int rows, int columns) {
    return (strides[1] == 1 || columns == 1) && (rows == 1 || strides[0] == columns);
}

static void point_slots(Part *part, Word *const *places, int rows, int columns) {
    const State *state = part->state;
    const Operation *map = state->map;
    for (int index = 0; index < map->instruction_count; index++) {
        const bool loads = map->instructions[index].code == CODE_load;
        if (!loads && state->writes_to[index] == NONE)
            continue;
        int operand = loads ? map->instructions[index].operands[0]
                            : map->input_count + state->writes_to[index];
        const int *strides = state->strides[operand] + state->rank - 2;
        Word *place = places[operand], *buffer = part->buffers + state->buffers[index];
        part->slots[index].words = is_contiguous(strides, rows, columns) ? place : buffer;
        if (loads && part->slots[index].words == buffer &&
            (place != part->loaded_from[index] || rows * columns != part->loaded_words[index])) {
            state->vectors->load_tile(buffer, place, rows, columns, strides[0], strides[1]);
            part->loaded_from[index] = place;
            part->loaded_words[index] = rows * columns;
        }
    }
}

static void run_tile(Part *part, Word *const *places, int rows, int columns) {
    const State *state = part->state;
    const Operation *map = state->map;
    Word *const *targets = places + map->input_count;
    point_slots(part, places, rows, columns);
    for (int output = 0; output < map->output_count; output++) {
        Pending *pending = &part->pending[output];
        if (state->accumulators[output] == NONE)
            continue;
        if (pending->target != targets[output] || pending->tiles == TILES_PER_FLUSH)
            flush(state, output, part->slots[state->accumulators[output]].words, pending);
        *pending = (Pending){targets[output], pending->tiles + 1};
    }
    state->vectors->run_steps(&state->program, part->slots, rows * columns);
    /* Reductions first, since a store may overwrite an input that one of them reads. */
    for (int stores = 0; stores < 2; stores++)
        for (int output = 0; output < map->output_count; output++) {
            const Result *result = &map->results[output];
            const int *strides = state->strides[map->input_count + output] + state->rank - 2;
            Word *tile = part->slots[result->source].words, *to = targets[output];
            if (reduces(map, output) == stores || state->accumulators[output] != NONE)
                continue;
            if (!stores)
                reduce_tile(state->vectors, result->combine, to, tile, rows, columns, strides);
            else if (tile != to || !is_contiguous(strides, rows, columns))
                state->vectors->store_tile(to, tile, rows, columns, strides[0], strides[1]);
        }
}

static void start_part(Part *part, const Task *task, int number) {
    const State *state = part->state = task->state;
    const Operation *map = state->map;
    part->buffers = buffers_of(task, number);
    for (int slot = 0; slot < map->input_count + map->output_count; slot++) {
        int output = slot - map->input_count;
        part->starts[slot] = words_of(task, &task->operation->inputs[slot]);
        if (output >= 0 && state->has_partials && reduces(map, output)) {
            part->starts[slot] = partial_of(task, number, output);
            fill(part->starts[slot], result_identity(&map->results[output]), state->reduced_words);
        }
    }
    for (int slot = 0; slot < map->instruction_count + map->output_count; slot++) {
        part->slots[slot] = (Slot){part->buffers + state->buffers[slot], -state->holds_tile[slot]};
        if (slot < map->instruction_count && map->instructions[slot].code == CODE_constant)
            fill(part->slots[slot].words, (Word){.integer = map->instructions[slot].operands[0]},
                 state->holds_tile[slot] ? TILE_WORDS : CHUNK_VECTORS * state->vectors->lanes);
    }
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
        run_tile(&part, places, rows, columns);
        int axis = last;
        for (; axis > 0 && state->shape[axis] - position[axis] <= steps[axis]; axis--)
            position[axis] = 0;
        position[axis] += steps[axis];
    }
    for (int output = 0; output < map->output_count; output++)
        if (state->accumulators[output] != NONE)
            flush(state, output, part.slots[state->accumulators[output]].words,
                  &part.pending[output]);
}

void map_run(const Task *task) {
    const State *state = task->state;
    const Operation *map = task->operation; /* the prepared one, or another band of it */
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
