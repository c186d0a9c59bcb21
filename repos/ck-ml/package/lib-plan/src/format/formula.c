#include "formula.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"

static void refuse(Scope *scope, const char *fault) {
    scope->fault = scope->fault ? scope->fault : fault;
}

void scope_require(Scope *scope, bool shapes_fit) {
    if (!shapes_fit)
        refuse(scope, "its shapes do not fit");
}

const Tensor *scope_tensor(Scope *scope, size_t offset, int size) {
    Plan *plan = scope->plan;
    if ((uint64_t)offset + size > SIZE_MAX / 2 / sizeof(Word))
        refuse(scope, "it needs more memory than this machine can address");
    else if (offset + size > plan->arena_words)
        plan->arena_words = offset + size;
    plan->tensors[plan->tensor_count] = (Tensor){TYPE_FLOAT, ROLE_VALUE, offset, size};
    return &plan->tensors[plan->tensor_count++];
}

View dense_view(const Tensor *tensor, int rank, const int *shape) {
    View view = {.tensor = tensor, .start = tensor->offset, .rank = rank};
    for (int axis = rank - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = shape[axis] > 1 ? stride : 0;
    }
    return view;
}

void scope_define(Scope *scope, const char *name, View view, const char *axes) {
    const bool broadcasts = *axes == '~';
    Array *array = &scope->arrays[scope->array_count++];
    strcpy(array->name, name);
    strcpy(array->axes, axes + broadcasts);
    array->view = view;
    scope->lengths['1'] = 1;
    for (int axis = 0; axis < view.rank; axis++) {
        int *length = &scope->lengths[(int)array->axes[axis]];
        if (broadcasts && view.shape[axis] == 1)
            continue;
        *length = *length ? *length : view.shape[axis];
        scope_require(scope, *length == view.shape[axis]);
    }
}

/* Fills in the axes' lengths, and returns their product. */
static int measure(Scope *scope, const char *axes, int *shape) {
    int size = 1;
    for (int axis = 0; axes[axis]; size *= shape[axis++]) {
        shape[axis] = scope->lengths[(int)axes[axis]];
        if (shape[axis] > INT_MAX / size) {
            refuse(scope, "it has too many elements");
            shape[axis] = 1;
        }
    }
    return size;
}

static void define_new(Scope *scope, const char *name, const char *axes) {
    int shape[MAX_RANK], size = measure(scope, axes, shape);
    const Tensor *tensor = scope_tensor(scope, scope->unused, size);
    scope->unused += round_up(size, CACHE_LINE_WORDS);
    scope_define(scope, name, dense_view(tensor, (int)strlen(axes), shape), axes);
}

/* The array along other axes. It is repeated along those that it lacks. */
static View view_along(Scope *scope, const Array *array, const char *axes) {
    View view = {.tensor = array->view.tensor, .start = array->view.start};
    measure(scope, axes, view.shape);
    for (; axes[view.rank]; view.rank++) {
        const char *own = strchr(array->axes, axes[view.rank]);
        if (own && view.shape[view.rank] > 1)
            view.strides[view.rank] = array->view.strides[own - array->axes];
    }
    return view;
}

/* A sequence has room for a power of two of operations. The output is the last view. */
static void append(Sequence *sequence, Operation operation, const View *views) {
    if (!(sequence->count & (sequence->count - 1))) {
        Operation *more = allocate(larger(2 * sequence->count, 1), sizeof(Operation));
        if (sequence->count)
            memcpy(more, sequence->operations, sequence->count * sizeof(Operation));
        free(sequence->operations);
        sequence->operations = more;
    }
    const int count = operation.input_count + 1;
    operation.inputs = memcpy(allocate(count, sizeof(View)), views, count * sizeof(View));
    operation.outputs = operation.inputs + operation.input_count;
    operation.output_count = 1;
    sequence->operations[sequence->count++] = operation;
}

/* A statement that is being read. */
typedef struct {
    Scope *scope;
    const char *next;
    Operation operation;
    Array operands[MAX_OPERANDS];
} Parser;

static bool accept(Parser *parser, const char *text) {
    parser->next += strspn(parser->next, " ");
    const char *rest = value_of(parser->next, text);
    parser->next = rest ? rest : parser->next;
    return rest;
}

static void parse_word(Parser *parser, char *word) {
    for (accept(parser, ""); isalnum(*parser->next) || *parser->next == '_';)
        *word++ = *parser->next++;
    *word = '\0';
}

/* If one of the names and a bracket come next, takes them and gives its position; otherwise 0. */
static int accept_call(Parser *parser, const char *const *names, int count) {
    const char *start = parser->next;
    for (int index = 1; index < count; index++, parser->next = start)
        if (accept(parser, names[index]) && accept(parser, "("))
            return index;
    return 0;
}

static Array parse_array(Parser *parser) {
    Scope *scope = parser->scope;
    Array named = {0};
    parse_word(parser, named.name);
    if (accept(parser, ":"))
        parse_word(parser, named.axes);
    const Array *array = scope->arrays, *end = array + scope->array_count;
    while (array < end && strcmp(array->name, named.name) != 0)
        array++;
    if (array == end)
        define_new(scope, named.name, named.axes);
    if (!*named.axes)
        return *array;
    named.view = view_along(scope, array, named.axes);
    return named;
}

/* These return the number of the instruction that has the value. */
static int parse_sum(Parser *parser);

static int emit(Parser *parser, Instruction instruction) {
    parser->operation.instructions[parser->operation.instruction_count] = instruction;
    return parser->operation.instruction_count++;
}

static int emit_constant(Parser *parser, Word value) {
    return emit(parser, (Instruction){CODE_constant, {value.integer}});
}

static int parse_number(Parser *parser) {
    char *end;
    Word value = accept(parser, "0x") ? (Word){.integer = (int32_t)strtoul(parser->next, &end, 16)}
                                      : (Word){.real = strtof(parser->next, &end)};
    parser->next = end;
    return emit_constant(parser, value);
}

static int parse_factor(Parser *parser) {
    const Scope *scope = parser->scope;
    Instruction call = {.code = accept_call(parser, code_names, CODE_COUNT)};
    if (call.code || accept(parser, "(")) {
        for (int slot = 0; slot == 0 || accept(parser, ","); slot++)
            call.operands[slot] = parse_sum(parser);
        accept(parser, ")");
        return call.code ? emit(parser, call) : call.operands[0];
    }
    if (accept(parser, "#"))
        return emit_constant(parser, (Word){.real = (float)scope->lengths[(int)*parser->next++]});
    if (accept(parser, "$"))
        return emit_constant(parser, (Word){.integer = scope->arguments[*parser->next++ - '0']});
    if (isdigit(*parser->next))
        return parse_number(parser);
    parser->operands[parser->operation.input_count] = parse_array(parser);
    return emit(parser, (Instruction){CODE_load, {parser->operation.input_count++}});
}

static int parse_product(Parser *parser) {
    int left = parse_factor(parser);
    for (bool divides; (divides = accept(parser, "/")) || accept(parser, "*");) {
        int right = parse_factor(parser);
        left = emit(parser, (Instruction){divides ? CODE_divide : CODE_multiply, {left, right}});
    }
    return left;
}

static int parse_sum(Parser *parser) {
    int left = parse_product(parser);
    for (bool subtracts; (subtracts = accept(parser, "-")) || accept(parser, "+");) {
        int right = parse_product(parser);
        left = emit(parser, (Instruction){subtracts ? CODE_subtract : CODE_add, {left, right}});
    }
    return left;
}

static void compile_map(Parser *parser, Array output, Code combine) {
    Operation *map = &parser->operation;
    const int source = parse_sum(parser);
    map->results[0] = (Result){combine, source};
    map->attribute_count = 0;
    parser->operands[map->input_count] = output;
    char axes[MAX_RANK + 1] = "";
    for (int slot = map->input_count; slot >= 0; slot--)
        for (const char *axis = parser->operands[slot].axes; *axis; axis++)
            if (!strchr(axes, *axis) && (*axis != '1' || !*axes))
                axes[strlen(axes)] = *axis;
    View views[MAX_OPERANDS];
    for (int slot = 0; slot <= map->input_count; slot++)
        views[slot] = view_along(parser->scope, &parser->operands[slot], axes);
    append(parser->scope->sequence, *map, views);
}

static void compile_primitive(Parser *parser, Array output) {
    Operation *operation = &parser->operation;
    View views[MAX_OPERANDS];
    do
        views[operation->input_count++] = parse_array(parser).view;
    while (accept(parser, ","));
    accept(parser, ")");
    views[operation->input_count] = output.view;
    append(parser->scope->sequence, *operation, views);
}

/* No primitive counts, so each piece is all that comes before it, plus the length of that. */
static void compile_positions(Scope *scope, const Tensor *tensor) {
    for (int done = 0, size; done < tensor->size; done += size) {
        size = done ? smaller(done, tensor->size - done) : 1;
        Scope piece = {scope->plan, scope->sequence, scope->pattern, .arguments = &done};
        const Tensor *from = scope_tensor(scope, tensor->offset, size);
        const Tensor *to = scope_tensor(scope, tensor->offset + done, size);
        scope_define(&piece, "from", dense_view(from, 1, &size), "i");
        scope_define(&piece, "to", dense_view(to, 1, &size), "i");
        formula_compile(&piece, done ? "to = int_add(from, $0)" : "to = 0x0");
    }
}

void formula_compile(Scope *scope, const char *formula) {
    while (*formula && !scope->fault) {
        Parser parser = {scope, formula, .operation = scope->pattern};
        Array output = parse_array(&parser);
        Code combine = accept(&parser, "+")     ? CODE_add
                       : accept(&parser, "max") ? CODE_maximum
                                                : CODE_load;
        accept(&parser, "=");
        if (accept(&parser, "positions"))
            compile_positions(scope, output.view.tensor);
        else if ((parser.operation.kind = accept_call(&parser, kind_names, KIND_COUNT)))
            compile_primitive(&parser, output);
        else
            compile_map(&parser, output, combine);
        accept(&parser, ";");
        formula = parser.next;
    }
}
