/* Recognises the maps that a product can compute on its way out. */
#include <math.h>

#include "cpu.h"

typedef struct {
    const Operation *map;
    const View *product;
    int products_seen;
    Epilogue epilogue;
} Match;

static const Instruction *operand(const Match *match, const Instruction *instruction, int slot) {
    return &match->map->instructions[instruction->operands[slot]];
}

static const View *loaded(const Match *match, const Instruction *instruction) {
    return instruction->code == CODE_load ? &match->map->inputs[instruction->operands[0]] : NULL;
}

static bool is_product(const Match *match, const View *view) {
    return view && view->tensor == match->product->tensor && view->start == match->product->start &&
           view_is_dense(view) && view_size(view) == view_size(match->product);
}

/* Whether a view is one row of `columns` adjacent floats, repeated. */
static bool is_repeated_row(const View *view, int columns) {
    int axis = view->rank - 1, covered = 1;
    for (; axis >= 0 && covered < columns; covered *= view->shape[axis--])
        if (view->shape[axis] > 1 && view->strides[axis] != covered)
            return false;
    for (; axis >= 0; axis--)
        if (view->strides[axis])
            return false;
    return covered == columns;
}

static bool match_scaled_product(Match *match, const Instruction *instruction) {
    for (int slot = 0; slot < 2; slot++) {
        const View *scale = loaded(match, operand(match, instruction, 1 - slot));
        if (is_product(match, loaded(match, operand(match, instruction, slot))) && scale &&
            scale->tensor != match->product->tensor && is_repeated_row(scale, 1)) {
            match->epilogue.scale = scale;
            return ++match->products_seen;
        }
    }
    return false;
}

static bool match_sum(Match *match, const Instruction *instruction) {
    Epilogue *epilogue = &match->epilogue;
    const View *view = loaded(match, instruction);
    if (instruction->code == CODE_add)
        return match_sum(match, operand(match, instruction, 0)) &&
               match_sum(match, operand(match, instruction, 1));
    if (instruction->code == CODE_multiply_add)
        return match_scaled_product(match, instruction) &&
               match_sum(match, operand(match, instruction, 2));
    if (!view || view->tensor == match->product->tensor)
        return is_product(match, view) && ++match->products_seen == 1;
    if (!epilogue->bias && is_repeated_row(view, match->product->shape[match->product->rank - 1]))
        return (epilogue->bias = view);
    return !epilogue->addend && view_is_dense(view) && (epilogue->addend = view);
}

static const Instruction *match_bound(Match *match, const Instruction *instruction, Code code,
                                      float *bound) {
    if (instruction->code != code || operand(match, instruction, 1)->code != CODE_constant)
        return instruction;
    float value = (Word){.integer = operand(match, instruction, 1)->operands[0]}.real;
    if (isnan(value))
        return instruction;
    *bound = value;
    return operand(match, instruction, 0);
}

static bool match_follower(Match *match, const Operation *product) {
    const Operation *map = match->map;
    Epilogue *epilogue = &match->epilogue;
    if (!map || map->output_count != 1 || map->results->combine != CODE_load ||
        !view_is_dense(map->outputs) || !view_is_dense(match->product))
        return false;
    for (int slot = 0; slot < product->input_count; slot++)
        if (tensors_overlap(product->inputs[slot].tensor, map->outputs->tensor))
            return false;
    epilogue->output = map->outputs;
    const Instruction *last = &map->instructions[map->results->source];
    last = match_bound(match, last, CODE_minimum, &epilogue->high);
    last = match_bound(match, last, CODE_maximum, &epilogue->low);
    if (!match_sum(match, last) || match->products_seen != 1)
        return false;
    /* A bias of one row is also a whole addend, and may be updated in place. */
    return !epilogue->bias || !tensors_overlap(epilogue->bias->tensor, map->outputs->tensor);
}

Epilogue choose_epilogue(Task *task, int takes) {
    const Epilogue plain = {.output = task->operation->outputs, .low = -INFINITY, .high = INFINITY};
    const bool has_follower = task->reach == 1 && task[1].operation->kind == KIND_MAP;
    Match match = {has_follower ? task[1].operation : NULL, plain.output, 0, plain};
    const Epilogue *found = &match.epilogue;
    if (!match_follower(&match, task->operation))
        return plain;
    int needs = (found->scale ? TAKES_SCALE : 0) | (found->bias ? TAKES_BIAS : 0) |
                (found->addend ? TAKES_ADDEND : 0) |
                (found->low > -INFINITY || found->high < INFINITY ? TAKES_BOUNDS : 0);
    task->fused_count = !(needs & ~takes);
    return task->fused_count ? *found : plain;
}

Finish finish_of(const Task *task, const Epilogue *epilogue) {
    return (Finish){epilogue->bias ? floats_of(task, epilogue->bias) : NULL,
                    epilogue->addend ? floats_of(task, epilogue->addend) : NULL, epilogue->low,
                    epilogue->high};
}

Finish finish_at(Finish finish, ptrdiff_t place, int column) {
    finish.bias = finish.bias ? finish.bias + column : NULL;
    finish.addend = finish.addend ? finish.addend + place : NULL;
    return finish;
}
