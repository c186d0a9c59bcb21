/* A product, some maps and another product, such as attention, a band of rows at a time.
 *
 * If nothing else reads what lies between the products, each thread keeps its band of that in its
 * scratch, so the scores stay in its cache. The result goes through the scratch too, since its
 * place in the arena may be that of an operand which other bands still need. */
#include <stdlib.h>
#include <string.h>

#include "cpu.h"

enum { MAX_CHAIN = 12, BAND_WORDS = 48 * 1024, MIN_BAND_ROWS = 16, NONE = -1 };

/* An operation on its first band. A view of what the chain writes is at a `place` in the scratch.
 */
typedef struct {
    Operation operation;
    View views[MAX_OPERANDS];
    int places[MAX_OPERANDS];
} Link;

typedef struct {
    int bands, parts;
    size_t kept_words, part_words;
    Link links[];
} State;

/* The length of the chain that starts here, or 0 if there is none. */
static int chain_length(const Task *task) {
    int length = 1;
    for (int end = 0; length < MAX_CHAIN; length++) {
        if (!task[length - 1].reach)
            return 0;
        end = larger(end, length - 1 + task[length - 1].reach);
        if (task[length].operation->kind != KIND_MAP)
            return task[length].operation->kind == KIND_MATMUL && end == length ? length + 1 : 0;
    }
    return 0;
}

/* Where a view's element lies, given its number in row-major order. */
static ptrdiff_t offset_of(const View *view, int64_t element) {
    ptrdiff_t offset = 0;
    for (int axis = view->rank - 1; axis >= 0; element /= view->shape[axis--])
        offset += (ptrdiff_t)(element % view->shape[axis]) * view->strides[axis];
    return offset;
}

/* Every band of a product needs a whole matrix of the second operand. */
static ptrdiff_t band_offset(const Operation *whole, int slot, int band, int bands) {
    const View *view = &whole->inputs[slot];
    int64_t element = (int64_t)view_size(view) * band / bands;
    if (whole->kind == KIND_MATMUL && slot == 1)
        element -= element % ((int64_t)view->shape[view->rank - 2] * view->shape[view->rank - 1]);
    return offset_of(view, element);
}

/* Cuts the first `axes` axes down to one of so many equal runs, if their lengths allow that. */
static bool cut(View *view, int axes, int bands) {
    for (int axis = 0; axis < axes && bands > 1; axis++) {
        int factor = smaller(bands, view->shape[axis]);
        if (bands % factor || view->shape[axis] % factor)
            return false;
        bands /= factor;
        if ((view->shape[axis] /= factor) == 1)
            view->strides[axis] = 0;
    }
    return bands == 1;
}

/* Whether each band of a view stays within the same share of its tensor. */
static bool keeps_to_bands(const Operation *whole, int slot, const View *first, int bands) {
    const int words = first->tensor->size / bands;
    bool keeps =
        first->start == first->tensor->offset && offset_of(first, view_size(first) - 1) < words;
    for (int axis = 0; axis < first->rank; axis++)
        keeps &= first->strides[axis] >= 0;
    for (int band = 0; keeps && band < bands; band++)
        keeps = band_offset(whole, slot, band, bands) == (ptrdiff_t)band * words;
    return keeps;
}

static int find_place(const Link *first, const Link *end, const Tensor *tensor) {
    for (const Link *link = first; link < end; link++)
        for (int slot = 0; slot < link->operation.output_count; slot++)
            if (link->operation.outputs[slot].tensor == tensor)
                return link->places[link->operation.input_count + slot];
    return NONE;
}

static bool add_link(State *state, Link *link, const Operation *whole, bool is_last) {
    link->operation = *whole;
    link->operation.inputs = link->views;
    link->operation.outputs = link->views + whole->input_count;
    for (int slot = 0; slot < whole->input_count + whole->output_count; slot++) {
        View *view = &link->views[slot];
        *view = whole->inputs[slot];
        bool is_product = whole->kind == KIND_MATMUL, is_written = slot >= whole->input_count;
        if (is_product && slot == 1)
            cut(view, view->rank - 2,
                view_size(view) / view->shape[view->rank - 2] / view->shape[view->rank - 1]);
        else if (!cut(view, view->rank - is_product, state->bands) ||
                 (is_product &&
                  view_size(view) != view->shape[view->rank - 2] * view->shape[view->rank - 1]))
            return false;
        link->places[slot] = find_place(state->links, link, view->tensor);
        if (is_written && is_last)
            return link->places[slot] == NONE && view_size(whole->outputs) == view->tensor->size;
        if (is_written) {
            link->places[slot] = (int)state->kept_words;
            state->kept_words += round_up(view->tensor->size / state->bands, CACHE_LINE_WORDS);
        }
        if (link->places[slot] != NONE && (!keeps_to_bands(whole, slot, view, state->bands) ||
                                           state->kept_words > MAX_CHAIN * BAND_WORDS))
            return false;
    }
    return true;
}

static int count_bands(const View *scores) {
    const int rows = scores->shape[scores->rank - 2], columns = scores->shape[scores->rank - 1];
    int band_rows = smaller(rows, BAND_WORDS / columns);
    while (band_rows && rows % band_rows)
        band_rows--;
    return band_rows >= smaller(rows, MIN_BAND_ROWS) ? view_size(scores) / columns / band_rows : 0;
}

bool bands_prepare(Task *task) {
    const View *scores = task->operation->outputs;
    const int length = scores->rank > 2 ? chain_length(task) : 0, bands = count_bands(scores);
    if (!length || bands < gemm_num_threads())
        return false;
    State *state = allocate(1, sizeof(State) + length * sizeof(Link));
    state->bands = bands;
    for (int index = 0; index < length; index++)
        if (!add_link(state, &state->links[index], task[index].operation, index + 1 == length)) {
            free(state);
            return false;
        }
    for (int index = 1; index + 1 < length; index++) {
        Task band = {.operation = &state->links[index].operation, .device = task->device};
        map_prepare(&band);
        task[index].state = band.state;
        state->part_words =
            band.scratch_words > state->part_words ? band.scratch_words : state->part_words;
    }
    state->part_words += state->kept_words;
    state->parts = count_parts(bands, 16.0 * view_size(scores));
    task->state = state;
    task->fused_count = length - 1;
    task->scratch_words =
        state->parts * state->part_words + task[length - 1].operation->outputs->tensor->size;
    return true;
}

static size_t result_start(const Task *task) {
    const State *state = task->state;
    return task->device->scratch + state->parts * state->part_words;
}

static void run_link(const Task *task, int index, int band, Device *device) {
    const State *state = task->state;
    Link link = state->links[index];
    Operation *operation = &link.operation;
    operation->inputs = link.views;
    operation->outputs = link.views + operation->input_count;
    for (int slot = 0; slot < operation->input_count + operation->output_count; slot++)
        if (link.places[slot] == NONE)
            link.views[slot].start += band_offset(task[index].operation, slot, band, state->bands);
        else
            link.views[slot].start = device->scratch - state->kept_words + link.places[slot];
    if (index == task->fused_count)
        operation->outputs->start += result_start(task) - operation->outputs->tensor->offset;
    const Task own = {.operation = operation, .device = device, .state = task[index].state};
    if (operation->kind == KIND_MAP)
        map_run(&own);
    else
        matmul_multiply(&own, 0, 1, 0, operation->outputs);
}

static void run_part(void *context, int part) {
    const Task *task = context;
    const State *state = task->state;
    Device device = *task->device;
    device.scratch += part * state->part_words + state->kept_words;
    for (int band = part_start(state->bands, part, state->parts);
         band < part_start(state->bands, part + 1, state->parts); band++)
        for (int index = 0; index <= task->fused_count; index++)
            run_link(task, index, band, &device);
}

void bands_run(const Task *task) {
    const State *state = task->state;
    const Tensor *result = task[task->fused_count].operation->outputs->tensor;
    Word *memory = task->device->memory;
    gemm_parallel_for(state->parts, run_part, (void *)task);
    memcpy(memory + result->offset, memory + result_start(task), result->size * sizeof(Word));
}
