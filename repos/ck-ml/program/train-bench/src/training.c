#include "training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"
#include "schedule.h"
#include "support.h"

enum { MAX_PROGRESS_LINES = 200, DIVERGENCE_FACTOR = 50 };

static int count_steps(const Options *options, int sample_count, int batch_size) {
    if (batch_size > sample_count)
        fail("a batch of %d needs more than the %d training samples", batch_size, sample_count);
    if (options->steps)
        return options->steps;
    int64_t steps = (int64_t)options->epochs * (sample_count / batch_size);
    if (steps > MAX_STEPS)
        fail("%d epochs make more than %d steps", options->epochs, MAX_STEPS);
    return (int)steps;
}

/* By its bits, since a build with -ffast-math takes isfinite to be always true. */
static bool is_finite(float value) {
    enum { EXPONENT = 0x7f800000 };
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    volatile uint32_t opaque = bits;
    return (opaque & EXPONENT) != EXPONENT;
}

/* The floor of 1 keeps a lucky first batch from making ordinary losses look huge. */
static void check_loss(float loss, float first_loss, int step) {
    if (!is_finite(loss) || loss > DIVERGENCE_FACTOR * fmaxf(first_loss, 1))
        fail("training diverged: the loss went from %.4g to %.4g by step %d; "
             "try a smaller --learning_rate",
             first_loss, loss, step);
}

typedef struct {
    double loss_sum;
    int loss_count;
} Progress;

/* A line shows the mean loss of the steps since the line before. */
static void report_progress(Progress *progress, int step, int steps, float loss) {
    int interval = (steps + MAX_PROGRESS_LINES - 1) / MAX_PROGRESS_LINES;
    progress->loss_sum += loss;
    if (++progress->loss_count < interval && step < steps)
        return;
    printf("step %d/%d loss %.7g\n", step, steps, progress->loss_sum / progress->loss_count);
    fflush(stdout);
    *progress = (Progress){0};
}

Training train(Executor *executor, const Samples *samples, const Options *options) {
    int batch_size = plan_batch_size(executor->plan);
    Training training = {.steps = count_steps(options, samples->count, batch_size)};
    Batches batches = batches_create(samples->count, batch_size, options->seed);
    float *durations_ms = allocate(training.steps, sizeof(float));
    Progress progress = {0};
    for (int step = 0; step < training.steps; step++) {
        double start_ms = machine_clock_ms();
        samples_gather(samples, batches_next(&batches), executor);
        float rate = learning_rate_at(step, training.steps, options->learning_rate);
        float loss = executor_train(executor, rate);
        durations_ms[step] = (float)(machine_clock_ms() - start_ms);

        if (step == 0)
            training.first_loss = loss;
        training.final_loss = loss;
        check_loss(loss, training.first_loss, step + 1);
        report_progress(&progress, step + 1, training.steps, loss);
    }
    training.step_ms = sort_for_median(durations_ms, training.steps);
    free(durations_ms);
    batches_free(&batches);
    return training;
}

static int best_class(const float *scores, int classes) {
    int best = 0;
    for (int index = 1; index < classes; index++)
        best = scores[index] > scores[best] ? index : best;
    return best;
}

double measure_accuracy(Executor *executor, const Samples *samples, const Training *training) {
    const Plan *plan = executor->plan;
    int batch_size = plan_batch_size(plan), classes = plan->scores->shape[1];
    int *indices = allocate(batch_size, sizeof(int)), batch_count = 0;
    int64_t correct = 0, labelled = 0;
    double loss_sum = 0;
    for (int first = 0; first < samples->count; first += batch_size, batch_count++) {
        /* The last batch is filled up with samples from the start, which are not counted. */
        for (int slot = 0; slot < batch_size; slot++)
            indices[slot] = (first + slot) % samples->count;
        samples_gather(samples, indices, executor);
        loss_sum += executor_predict(executor);
        const float *scores = executor_data(executor, plan->scores);
        int rows = smaller(batch_size, samples->count - first) * samples->labels.per_sample;
        for (int row = 0; row < rows; row++) {
            int label = samples_label(samples, first, row);
            labelled += label >= 0;
            correct += best_class(scores + row * classes, classes) == label;
        }
    }
    free(indices);
    check_loss((float)(loss_sum / batch_count), training->first_loss, training->steps);
    return labelled ? (double)correct / labelled : 0;
}
