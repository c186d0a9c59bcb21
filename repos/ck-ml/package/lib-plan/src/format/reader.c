/* Reads plan.txt, and checks every offset and shape, so that no back end has to. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "scanner.h"
#include "version1.h"

enum { FORMAT_VERSION = 2 };

static void read_tensors(Scanner *scanner, Plan *plan) {
    static const char *const types[] = {"float", "int", "bool"};
    static const char *const roles[] = {"parameter", "constant", "state", "value"};
    scan_keyword(scanner, "arena");
    int64_t words = scan_integer(scanner, "an arena that this machine can address", 1,
                                 (int64_t)(SIZE_MAX / 2 / sizeof(Word)));
    plan->arena_words = (size_t)words;
    scan_keyword(scanner, "tensors");
    plan->tensor_count = scan_count(scanner, "a number of tensors", 1);
    plan->tensors = allocate(plan->tensor_count, sizeof(Tensor));
    for (Tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count; tensor++) {
        scan_word(scanner); /* its name is for people */
        tensor->type = CHOICE(scanner, "float, int or bool", types);
        tensor->role = CHOICE(scanner, "a tensor's role", roles);
        tensor->offset = (size_t)scan_integer(scanner, "an offset in the arena", 0, words - 1);
        int64_t room = words - (int64_t)tensor->offset;
        tensor->size = scan_int(scanner, "a size that fits the arena", 1,
                                room < INT_MAX ? (int)room : INT_MAX);
    }
}

static const Tensor *read_tensor(Scanner *scanner, const Plan *plan) {
    return &plan->tensors[scan_int(scanner, "a tensor's number", 0, plan->tensor_count - 1)];
}

static void read_ports(Scanner *scanner, Plan *plan) {
    static const char *const roles[] = {"input",     "output", "labels",     "loss",
                                        "test_loss", "rate",   "step_number"};
    scan_keyword(scanner, "ports");
    for (int count = scan_int(scanner, "a number of ports", 1, MAX_PORTS); count > 0; count--) {
        Port *ports[] = {&plan->inputs[plan->input_count],
                         &plan->outputs[plan->output_count],
                         &plan->labels,
                         &plan->loss,
                         &plan->test_loss,
                         &plan->rate,
                         &plan->step_number};
        int role = CHOICE(scanner, "a port's role", roles);
        plan->input_count += role == 0;
        plan->output_count += role == 1;
        const Tensor *tensor = read_tensor(scanner, plan);
        int rows = scan_int(scanner, "a number of rows", 1, tensor->size);
        if (tensor->size % rows || tensor->role == ROLE_CONSTANT)
            scan_failure(scanner, "rows that divide a tensor which is not constant");
        *ports[role] = (Port){tensor, rows, tensor->size / rows};
    }
}

static void read_dataset(Scanner *scanner, Dataset *dataset) {
    static const char *const losses[] = {"cross_entropy", "binary", "squared"};
    dataset->train_count = scan_int(scanner, "a number of samples", 1, INT_MAX);
    dataset->test_count = scan_int(scanner, "a number of samples", 1, INT_MAX);
    dataset->loss = CHOICE(scanner, "a loss", losses);
    dataset->repeat = scan_int(scanner, "the length of a channel", 1, INT_MAX);
    dataset->channels = scan_int(scanner, "a number of channels", 1, MAX_SCALED_CHANNELS);
    for (int channel = 0; channel < dataset->channels; channel++) {
        dataset->scales[channel] = scan_float(scanner, "a scale");
        dataset->shifts[channel] = scan_float(scanner, "a shift");
    }
}

static View read_view(Scanner *scanner, const Plan *plan) {
    View view = {.tensor = read_tensor(scanner, plan)};
    int last = view.tensor->size - 1, size = 1;
    int64_t lowest = scan_int(scanner, "an offset in the tensor", 0, last), highest = lowest;
    view.start = view.tensor->offset + (size_t)lowest;
    view.rank = scan_int(scanner, "a rank from 1 to 8", 1, MAX_RANK);
    for (int axis = 0; axis < view.rank; axis++) {
        size *= view.shape[axis] = scan_int(scanner, "an axis's length", 1, INT_MAX / size);
        int stride = scan_int(scanner, "a stride", -INT_MAX, INT_MAX);
        view.strides[axis] = view.shape[axis] > 1 ? stride : 0;
        *(stride < 0 ? &lowest : &highest) += (int64_t)stride * (view.shape[axis] - 1);
        if (lowest < 0 || highest > last)
            scan_failure(scanner, "a stride that stays within the tensor");
    }
    return view;
}

static void read_program(Scanner *scanner, Operation *map) {
    static const char *const combines[CODE_COUNT] = {[CODE_load] = "store",
                                                     [CODE_add] = "add",
                                                     [CODE_maximum] = "maximum",
                                                     [CODE_int_add] = "int_add",
                                                     [CODE_int_maximum] = "int_maximum"};
    map->instruction_count = scan_int(scanner, "a number of instructions", 1, MAX_INSTRUCTIONS);
    for (int index = 0; index < map->instruction_count; index++) {
        Instruction *instruction = &map->instructions[index];
        instruction->code = CHOICE(scanner, "an instruction", code_names);
        for (int slot = 0; slot < larger(code_arity(instruction->code), 1); slot++)
            instruction->operands[slot] = scan_int(scanner, "an operand", INT_MIN, INT_MAX);
    }
    for (Result *result = map->results; result < map->results + map->output_count; result++) {
        result->combine = CHOICE(scanner, "store or a reduction", combines);
        result->source = scan_int(scanner, "an instruction's number", 0, MAX_INSTRUCTIONS);
    }
}

static void read_operation(Scanner *scanner, const Plan *plan, Operation *operation) {
    strcpy(operation->id, scan_word(scanner));
    scan_text(scanner, "a device", operation->device, sizeof operation->device);
    operation->kind = CHOICE(scanner, "a kind of operation", kind_names);
    int inputs = operation->input_count = scan_int(scanner, "a number of inputs", 0, MAX_OPERANDS);
    operation->output_count = scan_int(scanner, "a number of outputs", 1, MAX_OPERANDS - inputs);
    operation->inputs = allocate(inputs + operation->output_count, sizeof(View));
    operation->outputs = operation->inputs + inputs;
    for (int index = 0; index < inputs + operation->output_count; index++)
        operation->inputs[index] = read_view(scanner, plan);
    if (operation->kind == KIND_MAP) {
        read_program(scanner, operation);
        return;
    }
    operation->attribute_count = scan_int(scanner, "a number of attributes", 0, MAX_ATTRIBUTES);
    for (int index = 0; index < operation->attribute_count; index++)
        operation->attributes[index] = scan_int(scanner, "an attribute", 0, INT_MAX);
}

static Sequence read_sequence(Scanner *scanner, const Plan *plan) {
    Sequence sequence = {.count = scan_count(scanner, "a number of operations", 0)};
    sequence.operations = allocate(sequence.count, sizeof(Operation));
    for (int index = 0; index < sequence.count; index++)
        read_operation(scanner, plan, &sequence.operations[index]);
    return sequence;
}

static void read_version2(Scanner *scanner, Plan *plan) {
    static const char *const sections[] = {"predict", "dataset"};
    read_tensors(scanner, plan);
    read_ports(scanner, plan);
    if (CHOICE(scanner, "dataset or predict", sections)) {
        read_dataset(scanner, &plan->dataset);
        scan_keyword(scanner, "step");
        plan->step = read_sequence(scanner, plan);
        scan_keyword(scanner, "predict");
    }
    plan->predict = read_sequence(scanner, plan);
}

static void check_sequence(const char *path, const Sequence *sequence) {
    for (int index = 0; index < sequence->count; index++) {
        const char *fault = operation_fault(&sequence->operations[index]);
        if (fault)
            fail("%s: operation %s: %s", path, sequence->operations[index].id, fault);
    }
}

/* Each input and the labels have a row for each sample; the scores have one for each label. */
static bool has_training_ports(const Plan *plan) {
    if (!plan->input_count || !plan->labels.tensor || !plan->loss.tensor ||
        !plan->test_loss.tensor || !plan->rate.tensor || !plan->step_number.tensor)
        return false;
    for (int index = 0; index < plan->input_count; index++)
        if (plan->inputs[index].rows != plan->labels.rows)
            return false;
    const Port *scores = plan->outputs;
    bool has_classes = plan->dataset.loss == LOSS_CROSS_ENTROPY;
    return plan->labels.tensor->size == (has_classes ? scores->rows : scores->tensor->size);
}

Plan *plan_read(const char *path) {
    Scanner scanner = {open_file(path, "r"), path, 1, ""};
    Plan *plan = allocate(1, sizeof(Plan));
    scan_keyword(&scanner, "ck-plan");
    if (scan_int(&scanner, "a format version of 1 or 2", 1, FORMAT_VERSION) == 1)
        read_version1(&scanner, plan);
    else
        read_version2(&scanner, plan);
    if (*scan_word(&scanner))
        scan_failure(&scanner, "the end of the file");
    fclose(scanner.file);
    check_sequence(path, &plan->step);
    check_sequence(path, &plan->predict);
    if (!plan->output_count || (plan->dataset.train_count && !has_training_ports(plan)))
        fail("%s: its ports are missing or do not fit together", path);
    return plan;
}

static void free_sequence(Sequence *sequence) {
    for (int index = 0; index < sequence->count; index++)
        free(sequence->operations[index].inputs);
    free(sequence->operations);
}

void plan_free(Plan *plan) {
    free_sequence(&plan->step);
    free_sequence(&plan->predict);
    free(plan->tensors);
    free(plan);
}
