/* An interpreter of maps. An item takes LANES elements at a time, spread evenly along one axis, so
 * that it decodes each instruction once for all of them while neighbours read adjacent words. */
SHARED(enum {LANES = 4};)

SHARED(typedef struct {
    Place start;
    int strides[MAX_RANK], lane_stride;
    int combine, slot; /* of an output: its Result, with the slot that holds the value */
    Bits identity;
} MapOperand;)

/* An Instruction whose result and operands are slots, which are used again once they are free. */
SHARED(typedef struct { int code, slot, operands[3]; } MapStep;)

/* Axes go from the fastest to the slowest, and the reduced ones are first. So element `turn` of
 * result `kept` has the index `kept * turns + turn`. A team of items shares the turns of a result,
 * and if there are several parts, each has a team of its own and leaves a partial result. */
SHARED(typedef struct {
    MapOperand inputs[MAX_OPERANDS], outputs[MAX_OPERANDS]; /* with the reduced outputs first */
    MapStep steps[MAX_INSTRUCTIONS];
    int step_count, output_count, reduced_count;
    int rank, lengths[MAX_RANK];
    int lane_axis, lane_length; /* its entry in `lengths` is the distance between lanes */
    int kept_count, turns, team_bits, teams_are_adjacent, parts, groups_per_part;
} Map;)

SHARED(typedef struct { int number; } MapCall;)

#define INSTRUCTION(name, arity, In, Out, expression)                                              \
    FUNCTION(Bits compute_##name(Bits first, Bits second, Bits third), {                           \
        __attribute__((unused)) In a = first.of_##In, b = second.of_##In, c = third.of_##In;       \
        Bits result;                                                                               \
        result.of_##Out = expression;                                                              \
        return result;                                                                             \
    })
#include "../../src/format/instructions.h"

/* clang-format off */
TEXT(INLINE void compute(int code, Bits *to, const Bits *a, const Bits *b, const Bits *c) {
    switch (code) {)
#define INSTRUCTION(name, ...)                                                                     \
    TEXT(case CODE_##name:                                                                         \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            to[lane] = compute_##name(a[lane], b[lane], c[lane]);                                  \
        break;)
#include "../../src/format/instructions.h"
TEXT(}})
/* clang-format on */

FUNCTION(Bits combined(int combine, Bits a, Bits b), {
    if (combine == CODE_add)
        return compute_add(a, b, b);
    if (combine == CODE_maximum)
        return compute_maximum(a, b, b);
    return combine == CODE_int_add ? compute_int_add(a, b, b) : compute_int_maximum(a, b, b);
})

FUNCTION(void find_position(GLOBAL const Map *map, int index, int *position), {
    int last = map->rank - 1;
    for (int axis = 0; axis < last; index /= map->lengths[axis++])
        position[axis] = index % map->lengths[axis];
    position[last] = index;
})

FUNCTION(Place place_of(GLOBAL const MapOperand *operand, int rank, const int *position), {
    int offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += position[axis] * operand->strides[axis];
    return operand->start + offset;
})

/* Stores the results of one index's lanes, or folds them into `totals`. */
FUNCTION(void take_turn(GLOBAL Bits *words, GLOBAL const Map *map, int index, Bits *totals), {
    Bits slots[MAX_INSTRUCTIONS][LANES];
    int position[MAX_RANK], lanes = 1;
    find_position(map, index, position);
    int left = map->lane_length - position[map->lane_axis];
    for (int lane = 1; lane < LANES; lane++)
        lanes += lane * map->lengths[map->lane_axis] < left;

    for (int number = 0; number < map->step_count; number++) {
        MapStep step = map->steps[number];
        Bits *to = slots[step.slot];
        if (step.code == CODE_load) {
            GLOBAL const MapOperand *input = &map->inputs[step.operands[0]];
            GLOBAL const Bits *from = words + place_of(input, map->rank, position);
            for (int lane = 0; lane < LANES; lane++)
                to[lane] = from[(lane < lanes ? lane : 0) * input->lane_stride];
        } else if (step.code == CODE_constant) {
            for (int lane = 0; lane < LANES; lane++)
                to[lane].of_int = step.operands[0];
        } else {
            compute(step.code, to, slots[step.operands[0]], slots[step.operands[1]],
                    slots[step.operands[2]]);
        }
    }

    for (int number = 0; number < map->output_count; number++) {
        GLOBAL const MapOperand *output = &map->outputs[number];
        const Bits *values = slots[output->slot];
        if (number < map->reduced_count) {
            for (int lane = 0; lane < lanes; lane++)
                totals[number] = combined(output->combine, totals[number], values[lane]);
        } else {
            GLOBAL Bits *to = words + place_of(output, map->rank, position);
            for (int lane = 0; lane < lanes; lane++)
                to[lane * output->lane_stride] = values[lane];
        }
    }
})

KERNEL(map, MapCall, {
    LOCAL Bits tree[GROUP_SIZE];
    GLOBAL const Map *map = maps + given.number;
    GLOBAL Bits *words = (GLOBAL Bits *)memory;
    const int team_size = 1 << map->team_bits, teams = GROUP_SIZE >> map->team_bits;
    const int seat_step = map->teams_are_adjacent ? teams : 1;
    const int seat = map->teams_are_adjacent ? member / teams : member & (team_size - 1);
    const int team = map->teams_are_adjacent ? member & (teams - 1) : member >> map->team_bits;
    const int part = group / map->groups_per_part;
    const int kept = group % map->groups_per_part * teams + team;
    const int turns = kept < map->kept_count ? map->turns : 0;

    Bits totals[MAX_OPERANDS];
    for (int number = 0; number < map->reduced_count; number++)
        totals[number] = map->outputs[number].identity;
    for (int turn = part * team_size + seat; turn < turns; turn += map->parts * team_size)
        take_turn(words, map, kept * turns + turn, totals);

    for (int number = 0; number < map->reduced_count; number++) {
        GLOBAL const MapOperand *output = &map->outputs[number];
        tree[member] = totals[number];
        wait_for_group();
        for (int reach = team_size / 2; reach > 0; reach /= 2) {
            if (seat < reach)
                tree[member] =
                    combined(output->combine, tree[member], tree[member + reach * seat_step]);
            wait_for_group();
        }
        if (seat == 0 && turns) {
            int position[MAX_RANK];
            find_position(map, kept * turns, position);
            words[place_of(output, map->rank, position) + part * map->kept_count] = tree[member];
        }
    }
})
