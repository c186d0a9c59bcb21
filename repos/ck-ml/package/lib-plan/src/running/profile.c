/* Times each operation and each copy between devices. */
#include <stdlib.h>

#include "executor.h"

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 100, ENOUGH_MS = 1000, COPY_ROUNDS = 7 };

/* Not 0, which would let a matrix product skip the work of an update. */
static const float learning_rate = 1e-6f;

/* One duration from each round. */
typedef float Series[MAX_ROUNDS];

typedef struct {
    const Task *tasks;
    int count, rounds;
    Series batch, step;
    Series *launches, *operations;
} Timings;

static float ms_since(double start_ms) { return (float)(machine_clock_ms() - start_ms); }

/* Each operation starts with its operands in place and its device idle. One that is fused
 * takes no time of its own. */
static void time_operations(Executor *executor, Timings *timings) {
    for (int index = 0, done; index < timings->count; index += done) {
        executor_bring_operands(executor, &timings->tasks[index]);
        devices_wait(executor->devices);
        double start_ms = machine_clock_ms();
        done = executor_run(executor, &timings->tasks[index]);
        timings->launches[index][timings->rounds] = ms_since(start_ms);
        devices_wait(executor->devices);
        timings->operations[index][timings->rounds] = ms_since(start_ms);
    }
}

/* Whole steps alternate with their parts, so that both see the machine in the same state. */
static void time_rounds(Executor *executor, void (*fill)(void *), void *context, Timings *timings) {
    double first_ms = machine_clock_ms();
    while (timings->rounds < MIN_ROUNDS ||
           (timings->rounds < MAX_ROUNDS && ms_since(first_ms) < ENOUGH_MS)) {
        double start_ms = machine_clock_ms();
        fill(context);
        timings->batch[timings->rounds] = ms_since(start_ms);
        if (executor->plan->step.count)
            executor_train(executor, learning_rate);
        else
            executor_predict(executor);
        timings->step[timings->rounds] = ms_since(start_ms);
        time_operations(executor, timings);
        timings->rounds++;
    }
}

/* The mean of a tensor's way to a device and its way back. */
static double time_copy(Executor *executor, const Tensor *tensor, int device) {
    float durations_ms[COPY_ROUNDS];
    residency_bring(executor->residency, tensor, HOST);
    for (int round = 0; round < COPY_ROUNDS; round++) {
        double start_ms = machine_clock_ms();
        residency_written(executor->residency, tensor, HOST);
        residency_bring(executor->residency, tensor, device);
        residency_written(executor->residency, tensor, device);
        residency_bring(executor->residency, tensor, HOST);
        durations_ms[round] = ms_since(start_ms) / 2;
    }
    return sort_for_median(durations_ms, COPY_ROUNDS);
}

static bool is_first_of_its_size(const Plan *plan, int index) {
    for (int earlier = 0; earlier < index; earlier++)
        if (plan->tensors[earlier].size == plan->tensors[index].size)
            return false;
    return true;
}

static void write_copies(FILE *file, Executor *executor) {
    const Plan *plan = executor->plan;
    fputs("    \"copy_ms\": {", file);
    for (int index = 0; executor->devices->count > 1 && index < plan->tensor_count; index++)
        if (is_first_of_its_size(plan, index))
            fprintf(file, "%s\"%d\": %.6g", index ? ", " : "", plan->tensors[index].size,
                    time_copy(executor, &plan->tensors[index], HOST + 1));
    fputs("},\n", file);
}

static void write_medians(FILE *file, const char *key, Series *series, int count, int rounds) {
    fprintf(file, "    \"%s\": [", key);
    for (int index = 0; index < count; index++)
        fprintf(file, "%s%.6g", index ? ", " : "", sort_for_median(series[index], rounds));
    fputs("],\n", file);
}

static Timings measure(Executor *executor, void (*fill)(void *), void *context) {
    const Plan *plan = executor->plan;
    int count = plan->step.count ? plan->step.count : plan->predict.count;
    Timings timings = {.tasks = plan->step.count ? executor->step : executor->predict,
                       .count = count,
                       .launches = allocate(count, sizeof(Series)),
                       .operations = allocate(count, sizeof(Series))};
    time_rounds(executor, fill, context, &timings);
    return timings;
}

double *executor_time_operations(Executor *executor, void (*fill)(void *), void *context) {
    Timings timings = measure(executor, fill, context);
    double *medians_ms = allocate(timings.count, sizeof(double));
    for (int index = 0; index < timings.count; index++)
        medians_ms[index] = sort_for_median(timings.operations[index], timings.rounds);
    free(timings.launches);
    free(timings.operations);
    return medians_ms;
}

void executor_write_profile(Executor *executor, FILE *file, void (*fill)(void *), void *context) {
    Timings timings = measure(executor, fill, context);
    fputs("  \"profile\": {\n", file);
    write_medians(file, "operation_ms", timings.operations, timings.count, timings.rounds);
    write_medians(file, "launch_ms", timings.launches, timings.count, timings.rounds);
    write_copies(file, executor);
    fprintf(file, "    \"batch_ms\": %.6g,\n", sort_for_median(timings.batch, timings.rounds));
    fprintf(file, "    \"step_ms\": %.6g\n  },\n", sort_for_median(timings.step, timings.rounds));
    free(timings.launches);
    free(timings.operations);
}
