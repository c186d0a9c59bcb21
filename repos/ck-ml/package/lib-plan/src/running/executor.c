/* Runs a plan's operations in order, each on its device. */
#include "executor.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights files are little-endian");

typedef struct {
    int first, last;
} Life;

/* The operations that first and last use each tensor. One that outlives them has no last. */
static Life *find_lives(const Plan *plan, const Sequence *sequence) {
    Life *lives = allocate(plan->tensor_count, sizeof(Life));
    for (int index = sequence->count - 1; index >= 0; index--) {
        const Operation *operation = &sequence->operations[index];
        for (int slot = 0; slot < operation->input_count + operation->output_count; slot++) {
            const Tensor *tensor = operation->inputs[slot].tensor;
            Life *life = &lives[tensor - plan->tensors];
            *life = (Life){index, tensor->role == ROLE_VALUE ? larger(life->last, index) : INT_MAX};
        }
    }
    const Port losses[] = {plan->loss, plan->test_loss};
    for (int index = -2; index < plan->output_count; index++) {
        const Tensor *tensor = (index < 0 ? losses[index + 2] : plan->outputs[index]).tensor;
        if (tensor)
            lives[tensor - plan->tensors].last = INT_MAX;
    }
    return lives;
}

static int reach_of(const Plan *plan, const Life *lives, const Task *tasks, int index) {
    enum { MAX_REACH = 16 };
    const Operation *operation = tasks[index].operation;
    int reach = 0;
    for (int slot = 0; slot < operation->output_count; slot++) {
        const Life life = lives[operation->outputs[slot].tensor - plan->tensors];
        if (life.first < index || life.last - index > MAX_REACH)
            return 0;
        reach = larger(reach, life.last - index);
    }
    for (int next = index + 1; next <= index + reach; next++)
        if (tasks[next].device != tasks[index].device)
            return 0;
    return reach;
}

static size_t scratch_start(const Plan *plan) {
    return round_up(plan->arena_words, CACHE_LINE_WORDS);
}

static Task *prepare_tasks(Executor *executor, const Sequence *sequence) {
    const Plan *plan = executor->plan;
    Task *tasks = allocate(sequence->count, sizeof(Task)), *end = tasks + sequence->count;
    for (int index = 0; index < sequence->count; index++) {
        const Operation *operation = &sequence->operations[index];
        tasks[index] = (Task){.operation = operation,
                              .device = devices_open_for(executor->devices, operation),
                              .only_predicts = plan->step.count == 0};
        tasks[index].device->scratch = scratch_start(plan);
    }
    Life *lives = find_lives(plan, sequence);
    for (int index = 0; index < sequence->count; index++)
        tasks[index].reach = reach_of(plan, lives, tasks, index);
    free(lives);
    for (Task *task = tasks; task < end; task += 1 + task->fused_count) {
        const Kernel *kernel = &task->device->backend->kernels[task->operation->kind];
        if (kernel->prepare)
            kernel->prepare(task);
    }
    return tasks;
}

static size_t most_scratch(const Task *tasks, int count, const Device *device, size_t words) {
    for (const Task *task = tasks; task < tasks + count; task++)
        if (task->device == device && task->scratch_words > words)
            words = task->scratch_words;
    return words;
}

static void reserve_memory(const Executor *executor, Device *device) {
    const Plan *plan = executor->plan;
    size_t scratch = most_scratch(executor->step, plan->step.count, device, 0);
    scratch = most_scratch(executor->predict, plan->predict.count, device, scratch);
    if (scratch >= SIZE_MAX / 2 / sizeof(Word))
        fail("the plan needs more memory than this machine can address");
    device->backend->reserve(device, scratch_start(plan) + scratch);
}

static Word *on_host(const Executor *executor, const Tensor *tensor) {
    return executor->devices->all[HOST].memory + tensor->offset;
}

static bool is_in_weights_file(const Tensor *tensor) {
    return tensor->role == ROLE_PARAMETER || tensor->role == ROLE_CONSTANT;
}

static void load_weights(Executor *executor, const char *path) {
    const Plan *plan = executor->plan;
    FILE *file = open_file(path, "rb");
    for (const Tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++)
        if (is_in_weights_file(tensor))
            read_exactly(file, path, on_host(executor, tensor), tensor->size * sizeof(Word));
    finish_reading(file, path);
}

void executor_save_weights(Executor *executor, const char *path) {
    const Plan *plan = executor->plan;
    FILE *file = open_file(path, "wb");
    for (const Tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++)
        if (is_in_weights_file(tensor)) {
            residency_bring(executor->residency, tensor, HOST);
            fwrite(on_host(executor, tensor), sizeof(Word), tensor->size, file);
        }
    finish_writing(file, path);
}

Executor *executor_create(const Plan *plan, const char *weights_path) {
    Executor *executor = allocate(1, sizeof(Executor));
    executor->plan = plan;
    executor->devices = devices_create();
    executor->step = prepare_tasks(executor, &plan->step);
    executor->predict = prepare_tasks(executor, &plan->predict);
    for (int device = 0; device < executor->devices->count; device++)
        reserve_memory(executor, &executor->devices->all[device]);
    executor->residency = residency_create(plan, executor->devices);
    load_weights(executor, weights_path);
    return executor;
}

static void free_tasks(Task *tasks, int count) {
    for (int index = 0; index < count; index++)
        free(tasks[index].state);
    free(tasks);
}

void executor_free(Executor *executor) {
    free_tasks(executor->step, executor->plan->step.count);
    free_tasks(executor->predict, executor->plan->predict.count);
    residency_free(executor->residency);
    devices_free(executor->devices);
    free(executor);
}

const char *executor_device_name(const Executor *executor) { return executor->devices->names; }

const char *executor_device_type(const Executor *executor) { return executor->devices->type; }

Word *executor_input(Executor *executor, const Port *port) {
    residency_written(executor->residency, port->tensor, HOST);
    return on_host(executor, port->tensor);
}

const Word *executor_output(Executor *executor, const Port *port) {
    residency_bring(executor->residency, port->tensor, HOST);
    return on_host(executor, port->tensor);
}

static int device_of(const Executor *executor, const Task *task) {
    return (int)(task->device - executor->devices->all);
}

static bool is_written_between(const Task *first, const Task *end, const Tensor *tensor) {
    for (const Task *task = first; task < end; task++)
        for (int slot = 0; slot < task->operation->output_count; slot++)
            if (task->operation->outputs[slot].tensor == tensor)
                return true;
    return false;
}

/* What an operation leaves of an output's tensor must be current too. */
void executor_bring_operands(Executor *executor, const Task *first) {
    for (const Task *task = first;
         executor->devices->count > 1 && task <= first + first->fused_count; task++) {
        const Operation *operation = task->operation;
        for (int slot = 0; slot < operation->input_count + operation->output_count; slot++) {
            const View *view = &operation->inputs[slot];
            bool is_read = slot < operation->input_count || view_size(view) < view->tensor->size;
            if (is_read && !is_written_between(first, task, view->tensor))
                residency_bring(executor->residency, view->tensor, device_of(executor, task));
        }
    }
}

/* Brings a task its operands and notes what it writes. Returns how many operations it covers. */
static int stage(Executor *executor, const Task *task) {
    executor_bring_operands(executor, task);
    const Operation *last = task[task->fused_count].operation;
    for (int slot = 0; slot < last->output_count; slot++)
        residency_written(executor->residency, last->outputs[slot].tensor,
                          device_of(executor, task));
    return 1 + task->fused_count;
}

int executor_run(Executor *executor, const Task *task) {
    int done = stage(executor, task);
    task->device->backend->kernels[task->operation->kind].run(task);
    return done;
}

static bool runs_as_one(const Task *tasks, int count) {
    for (int index = 0; index < count; index++)
        if (!tasks[index].device->backend->run_sequence || tasks[index].device != tasks->device)
            return false;
    return count > 0;
}

/* On one device all copies may come first, as none brings what an earlier task writes. */
static void run_all(Executor *executor, const Task *tasks, int count) {
    bool is_one = runs_as_one(tasks, count);
    for (int index = 0; index < count;)
        index += (is_one ? stage : executor_run)(executor, &tasks[index]);
    if (is_one)
        tasks->device->backend->run_sequence(tasks->device, tasks, count);
    devices_wait(executor->devices);
}

float executor_train(Executor *executor, float learning_rate) {
    const Plan *plan = executor->plan;
    executor_input(executor, &plan->rate)->real = learning_rate;
    executor_input(executor, &plan->step_number)->integer = executor->steps_taken++;
    run_all(executor, executor->step, plan->step.count);
    return executor_output(executor, &plan->loss)->real;
}

void executor_predict(Executor *executor) {
    run_all(executor, executor->predict, executor->plan->predict.count);
    for (int index = 0; index < executor->plan->output_count; index++)
        executor_output(executor, &executor->plan->outputs[index]);
}
