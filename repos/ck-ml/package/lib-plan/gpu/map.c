/* Turns a map into the table that its kernel interprets. */
#include <stdlib.h>

#include "planning.h"

/* A GPU reads fastest when this many neighbours read adjacent words. */
enum { WARP = 32, MIN_TURNS = 4 };

/* The operation's axis for each of the table's. */
typedef struct {
    int axes[MAX_RANK];
    int reduced_rank;
} Order;

static const View *reduced_output(const Operation *operation) {
    for (int output = 0; output < operation->output_count; output++)
        if (operation->results[output].combine != CODE_load)
            return &operation->outputs[output];
    return NULL;
}

static Order order_axes(Map *map, const Operation *operation) {
    const View *view = operation->outputs, *reduced = reduced_output(operation);
    Order order = {{0}, 0};
    for (int wants_kept = 0; wants_kept < 2; wants_kept++) {
        order.reduced_rank = map->rank;
        for (int axis = view->rank - 1; axis >= 0; axis--)
            if (view->shape[axis] > 1 && (!reduced || reduced->strides[axis]) == wants_kept)
                order.axes[map->rank++] = axis;
    }
    map->rank = larger(map->rank, 1);
    for (int axis = 0; axis < map->rank; axis++)
        map->lengths[axis] = view->shape[order.axes[axis]];
    return order;
}

/* The lanes go along the longest axis. In a reduction that is a reduced one, so they add up. */
static void spread_lanes(Map *map, const Order *order) {
    for (int axis = 0; axis < (order->reduced_rank ? order->reduced_rank : map->rank); axis++)
        if (map->lengths[axis] >= map->lengths[map->lane_axis])
            map->lane_axis = axis;
    map->lane_length = map->lengths[map->lane_axis];
    map->lengths[map->lane_axis] = divide_up(map->lane_length, LANES);
    map->turns = map->kept_count = 1;
    for (int axis = 0; axis < map->rank; axis++)
        *(axis < order->reduced_rank ? &map->turns : &map->kept_count) *= map->lengths[axis];
}

/* Neighbours in a group follow the operation's last axis: they are a team if that is reduced. */
static void form_teams(Map *map, const Task *task, const Order *order) {
    const int group_size = group_size_of(task);
    map->teams_are_adjacent = order->reduced_rank > 0 && order->reduced_rank < map->rank &&
                              order->axes[order->reduced_rank] > order->axes[0];
    int fewest_teams = map->teams_are_adjacent ? smaller(map->kept_count, WARP) : 1;
    int wanted = gpu_count_parts(task, map->kept_count, map->turns, 1);
    if (!map->teams_are_adjacent)
        wanted = larger(wanted, smaller(map->turns, WARP));
    while (1 << map->team_bits < wanted && 2 << map->team_bits <= group_size / fewest_teams)
        map->team_bits++;
    int64_t items = (int64_t)map->kept_count << map->team_bits;
    map->groups_per_part = divide_up(items, group_size);
    map->parts = gpu_count_parts(task, items, map->turns, MIN_TURNS << map->team_bits);
}

/* Slots live in a GPU's cache, so there should be few. Fills in each instruction's. */
static void assign_slots(Map *map, const Operation *operation, int *slots) {
    const int count = map->step_count = operation->instruction_count;
    int last_use[MAX_INSTRUCTIONS] = {0}, busy_until[MAX_INSTRUCTIONS] = {0};
    for (int index = 0; index < count; index++)
        for (int operand = 0; operand < code_arity(operation->instructions[index].code); operand++)
            last_use[operation->instructions[index].operands[operand]] = index;
    for (int output = 0; output < operation->output_count; output++)
        last_use[operation->results[output].source] = count;
    for (int index = 0; index < count; index++) {
        const Instruction *instruction = &operation->instructions[index];
        MapStep *step = &map->steps[index];
        *step = (MapStep){.code = instruction->code, .operands = {instruction->operands[0]}};
        for (int operand = 0; operand < code_arity(instruction->code); operand++)
            step->operands[operand] = slots[instruction->operands[operand]];
        while (busy_until[step->slot] > index)
            step->slot++;
        busy_until[step->slot] = last_use[index];
        slots[index] = step->slot;
    }
}

static MapOperand operand_of(const Map *map, const Order *order, const View *view) {
    MapOperand operand = {.start = view->start};
    for (int axis = 0; axis < map->rank; axis++)
        operand.strides[axis] = view->strides[order->axes[axis]];
    operand.lane_stride = operand.strides[map->lane_axis] * map->lengths[map->lane_axis];
    return operand;
}

/* A reduction over no axis is a store. */
static void list_operands(Map *map, const Operation *operation, const Order *order,
                          const int *slots) {
    for (int input = 0; input < operation->input_count; input++)
        map->inputs[input] = operand_of(map, order, &operation->inputs[input]);
    for (int wants_stored = 0; wants_stored < 2; wants_stored++) {
        map->reduced_count = map->output_count;
        for (int index = 0; index < operation->output_count; index++) {
            const Result *result = &operation->results[index];
            if ((result->combine == CODE_load || !order->reduced_rank) != wants_stored)
                continue;
            MapOperand *output = &map->outputs[map->output_count++];
            *output = operand_of(map, order, &operation->outputs[index]);
            output->combine = result->combine;
            output->slot = slots[result->source];
            output->identity.of_int = result_identity(result).integer;
        }
    }
}

static void launch(Task *task, const Map *map) {
    Gpu *gpu = gpu_of(task);
    if (!(gpu->maps = realloc(gpu->maps, (gpu->map_count + 1) * sizeof(Map))))
        fail("operation %s: not enough memory for its program", task->operation->id);
    gpu->maps[gpu->map_count] = *map;
    int64_t items = (int64_t)map->parts * map->groups_per_part * group_size_of(task);
    gpu_add_launch(task, KERNEL_map, items, (Arguments){.map = {gpu->map_count++}});
}

static void plan(Task *task, const Operation *operation) {
    Map map = {0};
    int slots[MAX_INSTRUCTIONS];
    Order order = order_axes(&map, operation);
    spread_lanes(&map, &order);
    form_teams(&map, task, &order);
    assign_slots(&map, operation, slots);
    list_operands(&map, operation, &order, slots);

    Place results[MAX_OPERANDS];
    for (int index = 0; index < map.reduced_count; index++) {
        results[index] = map.outputs[index].start;
        map.outputs[index].start = gpu_place_parts(task, results[index], map.parts, map.kept_count);
    }
    launch(task, &map);
    for (int index = 0; index < map.reduced_count; index++)
        gpu_combine_parts(task, map.outputs[index].combine, map.outputs[index].start,
                          results[index], map.parts, map.kept_count);
}

void gpu_plan_map(Task *task) { plan(task, task->operation); }

void gpu_combine_parts(Task *task, Code combine, Place partials, Place result, int parts,
                       int size) {
    View from = {.start = partials, .rank = 2, .shape = {parts, size}, .strides = {size, 1}};
    View to = {.start = result, .rank = 2, .shape = {parts, size}, .strides = {0, 1}};
    if (parts > 1)
        plan(task, &(Operation){.input_count = 1,
                                .output_count = 1,
                                .instruction_count = 1,
                                .inputs = &from,
                                .outputs = &to,
                                .instructions = {{.code = CODE_load}},
                                .results = {{.combine = combine}}});
}

void gpu_clear(Task *task, const View *dense) {
    View to = {.start = dense->start, .rank = 1, .shape = {view_size(dense)}, .strides = {1}};
    plan(task, &(Operation){.output_count = 1,
                            .instruction_count = 1,
                            .outputs = &to,
                            .instructions = {{.code = CODE_constant}},
                            .results = {{.combine = CODE_load}}});
}
