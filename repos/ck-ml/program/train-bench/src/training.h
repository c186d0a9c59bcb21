/* The timed training loop. */
#ifndef TRAINING_H
#define TRAINING_H

#include "options.h"
#include "testing.h"

typedef struct {
    Plan *plan;
    Executor *executor;
    Samples train, test;
} Run;

typedef struct {
    int steps;
    double step_ms; /* the median */
    float first_loss, final_loss;
    Score test;
    bool reached_target;
    double time_to_target_s;
} Training;

/* Prints progress lines, and fails if the loss diverges. It tests at the end and, if there is a
 * target, after each epoch. */
Training train(const Run *run, const Options *options);

#endif
