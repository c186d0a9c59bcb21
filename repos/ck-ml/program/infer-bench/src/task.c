#include "task.h"

#include <math.h>
#include <plan_support.h>
#include <stdlib.h>

enum { MASKED = -1, EXPONENT_BITS = 0x7f800000 };

Task task_read(const char *folder) {
    const char *path = path_in(folder, "task.txt");
    FILE *file = open_file(path, "r");
    Task task = {.folder = folder};
    int count = fscanf(file,
                       "ck-inference 1 shapes %4095s reference %63s tolerance %lf batches %9d "
                       "pixels %9d classes %9d stride %9d threshold %f",
                       task.shapes, task.reference, &task.tolerance, &task.batches, &task.pixels,
                       &task.classes, &task.stride, &task.threshold);
    if (count != 8 || task.pixels < 0 || task.classes < 0 || task.stride < 1)
        fail("%s is not as ck stage writes it", path);
    fclose(file);
    return task;
}

static void read_inputs(FILE *file, const char *path, const Plan *plan, Executor *executor,
                        int first) {
    for (const Port *port = plan->inputs + first; port < plan->inputs + plan->input_count; port++)
        read_exactly(file, path, executor_input(executor, port), port->tensor->size * sizeof(Word));
}

void task_load_inputs(const Task *task, const Plan *plan, Executor *executor) {
    const char *path = path_in(task->folder, "inputs.bin");
    FILE *file = open_file(path, "rb");
    read_inputs(file, path, plan, executor, 0);
    finish_reading(file, path);
}

/* Told by the bits, for -ffast-math. */
static bool is_finite(Word word) { return (word.integer & EXPONENT_BITS) != EXPONENT_BITS; }

/* The largest difference over the largest expected value. Integers and infinities must be the
 * same, or it is 1, which no tolerance allows. */
static double error_of(const Tensor *tensor, const Word *found, const Word *expected) {
    double difference = 0, largest = 0;
    for (int index = 0; index < tensor->size; index++)
        if (tensor->type == TYPE_FLOAT && is_finite(found[index]) && is_finite(expected[index])) {
            difference = fmax(difference, fabs((double)found[index].real - expected[index].real));
            largest = fmax(largest, fabs(expected[index].real));
        } else if (found[index].integer != expected[index].integer) {
            return 1;
        }
    return largest > 0 ? difference / largest : difference;
}

double task_check_outputs(const Task *task, const Plan *plan, Executor *executor) {
    const char *path = path_in(task->folder, "expected.bin");
    FILE *file = open_file(path, "rb");
    double worst = 0;
    for (int index = 0; index < plan->output_count; index++) {
        const Port *port = &plan->outputs[index];
        Word *expected = allocate(port->tensor->size, sizeof(Word));
        read_exactly(file, path, expected, port->tensor->size * sizeof(Word));
        double error = error_of(port->tensor, executor_output(executor, port), expected);
        if (error > task->tolerance)
            fail("output %d differs from that of %s by %.3g of its largest value, and --tolerance "
                 "is %g",
                 index, task->reference, error, task->tolerance);
        worst = fmax(worst, error);
        free(expected);
    }
    finish_reading(file, path);
    return worst;
}

static int predicted_class(const Task *task, const Word *scores, int position) {
    if (task->classes < 2)
        return task->classes ? scores[position].real > task->threshold : scores[position].integer;
    int best = 0, stride = task->stride;
    scores += position / stride * stride * task->classes + position % stride;
    for (int index = 1; index < task->classes; index++)
        best = scores[index * stride].real > scores[best * stride].real ? index : best;
    return best;
}

/* `scaling` is the scale of each value of a sample, and then the shift of each. */
static void read_pixels(FILE *file, const char *path, const float *scaling, const Port *port,
                        Word *words) {
    uint8_t *bytes = allocate(port->columns, 1);
    for (int row = 0; row < port->rows; row++) {
        read_exactly(file, path, bytes, port->columns);
        for (int index = 0; index < port->columns; index++)
            words++->real = bytes[index] * scaling[index] + scaling[port->columns + index];
    }
    free(bytes);
}

Score task_score(const Task *task, const Plan *plan, Executor *executor) {
    const char *path = path_in(task->folder, "samples.bin");
    const int size = plan->outputs->tensor->size, count = size / larger(task->classes, 1);
    if (count % task->stride || (task->pixels && task->pixels != plan->inputs->columns))
        fail("task.txt and plan.txt in %s are not of one model", task->folder);
    FILE *file = open_file(path, "rb");
    float *scaling = allocate(task->pixels, 2 * sizeof(float));
    int32_t *labels = allocate(count, sizeof(int32_t));
    read_exactly(file, path, scaling, task->pixels * 2 * sizeof(float));
    Score score = {0};
    for (int batch = 0; batch < task->batches; batch++) {
        if (task->pixels)
            read_pixels(file, path, scaling, plan->inputs, executor_input(executor, plan->inputs));
        read_inputs(file, path, plan, executor, task->pixels > 0);
        read_exactly(file, path, labels, count * sizeof(int32_t));
        executor_predict(executor);
        const Word *scores = executor_output(executor, plan->outputs);
        for (int position = 0; position < count; position++)
            if (labels[position] != MASKED) {
                score.labelled++;
                score.correct += predicted_class(task, scores, position) == labels[position];
            }
    }
    finish_reading(file, path);
    free(labels);
    free(scaling);
    return score;
}
