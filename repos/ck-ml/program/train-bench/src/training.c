#include "training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "testing.h"
#include <plan_support.h>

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

/* Whether the run ends here, by the clock of MLPerf Training: from the first step, tests included. */
static bool test(const Run *run, const Options *options, double start_ms, Training *training) {
    training->test = test_model(run->plan, run->executor, &run->test);
    check_loss((float)training->test.loss, training->first_loss, training->steps);
    training->reached_target =
        options->target_accuracy && training->test.accuracy >= options->target_accuracy;
    training->time_to_target_s = (machine_clock_ms() - start_ms) / 1e3;
    return training->reached_target;
}

Training train(const Run *run, const Options *options) {
    const int batch_size = run->plan->labels.rows, epoch = run->train.count / batch_size;
    const int steps = count_steps(options, run->train.count, batch_size);
    Batches batches = batches_create(run->train.count, batch_size, options->seed);
    float *durations_ms = allocate(steps, sizeof(float));
    Training training = {0};
    Progress progress = {0};
    for (double first_ms = machine_clock_ms(); training.steps < steps;) {
        double start_ms = machine_clock_ms();
        int step = training.steps++;
        samples_gather(&run->train, batches_next(&batches), run->executor);
        float rate = learning_rate_at(step, steps, options->learning_rate, options->schedule);
        training.final_loss = executor_train(run->executor, rate);
        durations_ms[step] = (float)(machine_clock_ms() - start_ms);

        if (step == 0)
            training.first_loss = training.final_loss;
        check_loss(training.final_loss, training.first_loss, training.steps);
        report_progress(&progress, training.steps, steps, training.final_loss);
        bool is_due = options->target_accuracy && training.steps % epoch == 0;
        if ((is_due || training.steps == steps) && test(run, options, first_ms, &training))
            break;
    }
    training.step_ms = sort_for_median(durations_ms, training.steps);
    free(durations_ms);
    batches_free(&batches);
    return training;
}
