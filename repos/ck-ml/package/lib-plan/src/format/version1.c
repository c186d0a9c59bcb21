/* A `ck-plan 1` is one training step, whose `forward` operations also predict:
 *
 *   dataset TRAIN_COUNT TEST_COUNT SCALE SHIFT       (unless it only predicts)
 *   arena WORDS
 *   tensors COUNT
 *     NAME parameter|value OFFSET [shape]
 *   ports INPUT LABELS SCORES LOSS
 *   operations COUNT
 *     ID forward|backward|update DEVICE KIND [inputs] [outputs] [attributes]
 *
 * A [list] is its length and its items. Tensors are dense floats, even labels and tokens. They keep
 * their places and layouts, so the weights file does too; all that is new comes after them. */
#include "version1.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "version1_kinds.h"

enum { MAX_ARENA_WORDS = 1 << 29 };
enum { RATE, STEP_NUMBER, FIRST_OLD_TENSOR };

typedef struct {
    char name[256];
    Tensor tensor;
    int rank, shape[OLD_MAX_RANK];
} OldTensor;

typedef struct {
    Scanner *scanner;
    Plan *plan;
    int arena_words, tensor_count;
    OldTensor *tensors;
} Reader;

static void read_header(Reader *reader) {
    static const char *const sections[] = {"arena", "dataset"};
    Scanner *scanner = reader->scanner;
    if (CHOICE(scanner, "dataset or arena", sections)) {
        Dataset *dataset = &reader->plan->dataset;
        *dataset = (Dataset){.loss = LOSS_CROSS_ENTROPY, .repeat = INT_MAX, .channels = 1};
        dataset->train_count = scan_int(scanner, "a number of samples", 1, INT_MAX);
        dataset->test_count = scan_int(scanner, "a number of samples", 1, INT_MAX);
        dataset->scales[0] = scan_float(scanner, "a scale");
        dataset->shifts[0] = scan_float(scanner, "a shift");
        scan_keyword(scanner, "arena");
    }
    reader->arena_words = scan_int(scanner, "an arena of at most 2 GiB", 1, MAX_ARENA_WORDS);
}

/* A value may be read under another name, so no kernel may leave one unwritten. It counts as state,
 * which they always write. */
static void read_tensor(Reader *reader, OldTensor *old) {
    static const char *const roles[] = {[ROLE_PARAMETER] = "parameter", [ROLE_STATE] = "value"};
    Scanner *scanner = reader->scanner;
    strcpy(old->name, scan_word(scanner));
    Role role = CHOICE(scanner, "parameter or value", roles);
    int offset = scan_int(scanner, "an offset in the arena", 0, reader->arena_words - 1), size = 1;
    old->rank = scan_int(scanner, "a rank from 1 to 4", 1, OLD_MAX_RANK);
    for (int axis = 0; axis < old->rank; size *= old->shape[axis++])
        old->shape[axis] = scan_int(scanner, "a length that fits the arena", 1,
                                    (reader->arena_words - offset) / size);
    old->tensor = (Tensor){TYPE_FLOAT, role, (size_t)offset, size};
}

static int read_name(const Reader *reader) {
    const char *name = scan_word(reader->scanner);
    for (int index = 0; index < reader->tensor_count; index++)
        if (strcmp(reader->tensors[index].name, name) == 0)
            return index;
    scan_failure(reader->scanner, "the name of a tensor");
}

static View view_of(const Reader *reader, int index) {
    const OldTensor *old = &reader->tensors[index];
    return dense_view(&reader->plan->tensors[FIRST_OLD_TENSOR + index], old->rank, old->shape);
}

static void place_tensors(const Reader *reader, int operation_count) {
    Plan *plan = reader->plan;
    const size_t end = (size_t)reader->arena_words;
    plan->arena_words = end + FIRST_OLD_TENSOR;
    plan->tensor_count = FIRST_OLD_TENSOR + reader->tensor_count;
    plan->tensors = allocate(plan->tensor_count + (size_t)operation_count * 2 * MAX_SCOPE_TENSORS,
                             sizeof(Tensor));
    plan->tensors[RATE] = (Tensor){TYPE_FLOAT, ROLE_VALUE, end + RATE, 1};
    plan->tensors[STEP_NUMBER] = (Tensor){TYPE_INT, ROLE_VALUE, end + STEP_NUMBER, 1};
    for (int index = 0; index < reader->tensor_count; index++)
        plan->tensors[FIRST_OLD_TENSOR + index] = reader->tensors[index].tensor;
}

static Port port_of(const Tensor *tensor, int rows) {
    return (Port){tensor, rows, tensor->size / rows};
}

static void set_ports(const Reader *reader, const int *names) {
    Plan *plan = reader->plan;
    const View input = view_of(reader, names[0]), labels = view_of(reader, names[1]);
    const View scores = view_of(reader, names[2]), loss = view_of(reader, names[3]);
    if (view_size(&labels) % input.shape[0] || scores.rank != 2 ||
        scores.shape[0] != view_size(&labels))
        fail("%s: its ports disagree on the batch size", reader->scanner->path);
    plan->inputs[plan->input_count++] = port_of(input.tensor, input.shape[0]);
    plan->outputs[plan->output_count++] = port_of(scores.tensor, scores.shape[0]);
    plan->labels = port_of(labels.tensor, input.shape[0]);
    plan->loss = plan->test_loss = port_of(loss.tensor, 1);
    plan->rate = port_of(&plan->tensors[RATE], 1);
    plan->step_number = port_of(&plan->tensors[STEP_NUMBER], 1);
}

static int read_operands(const Reader *reader, View *views) {
    int count = scan_int(reader->scanner, "a number of operands", 0, OLD_MAX_OPERANDS);
    for (int index = 0; index < count; index++)
        views[index] = view_of(reader, read_name(reader));
    return count;
}

static void rewrite(const Reader *reader, const OldOperation *old, const Operation *pattern,
                    Sequence *sequence) {
    Plan *plan = reader->plan;
    Scope scope = {plan, sequence, *pattern,
                   .unused = round_up(reader->arena_words + FIRST_OLD_TENSOR, CACHE_LINE_WORDS)};
    scope_define(&scope, "rate", dense_view(plan->rate.tensor, 1, (int[]){1}), "1");
    scope_define(&scope, "step", dense_view(plan->step_number.tensor, 1, (int[]){1}), "1");
    rewrite_operation(&scope, old, sequence == &plan->step);
    if (scope.fault)
        fail("%s:%d: operation %s (%s): %s", reader->scanner->path, reader->scanner->line,
             pattern->id, old->kind, scope.fault);
}

static void read_operation(const Reader *reader) {
    static const char *const phases[] = {"forward", "backward", "update"};
    Scanner *scanner = reader->scanner;
    Operation pattern = {0};
    OldOperation old = {0};
    strcpy(pattern.id, scan_word(scanner));
    const bool predicts = CHOICE(scanner, "forward, backward or update", phases) == 0;
    scan_text(scanner, "a device", pattern.device, sizeof pattern.device);
    strcpy(old.kind, scan_word(scanner));
    old.input_count = read_operands(reader, old.operands);
    old.output_count = read_operands(reader, old.operands + old.input_count);
    old.attribute_count = scan_int(scanner, "a number of attributes", 0, OLD_MAX_ATTRIBUTES);
    for (int index = 0; index < old.attribute_count; index++)
        old.attributes[index] = scan_int(scanner, "an attribute", 0, MAX_ARENA_WORDS);
    if (reader->plan->dataset.train_count)
        rewrite(reader, &old, &pattern, &reader->plan->step);
    if (predicts)
        rewrite(reader, &old, &pattern, &reader->plan->predict);
}

void read_version1(Scanner *scanner, Plan *plan) {
    Reader reader = {.scanner = scanner, .plan = plan};
    read_header(&reader);
    scan_keyword(scanner, "tensors");
    reader.tensor_count = scan_count(scanner, "a number of tensors", 1);
    reader.tensors = allocate(reader.tensor_count, sizeof(OldTensor));
    for (int index = 0; index < reader.tensor_count; index++)
        read_tensor(&reader, &reader.tensors[index]);
    scan_keyword(scanner, "ports");
    int ports[4];
    for (size_t index = 0; index < COUNT_OF(ports); index++)
        ports[index] = read_name(&reader);
    scan_keyword(scanner, "operations");
    const int count = scan_count(scanner, "a number of operations", 1);
    place_tensors(&reader, count);
    set_ports(&reader, ports);
    for (int index = 0; index < count; index++)
        read_operation(&reader);
    free(reader.tensors);
}
