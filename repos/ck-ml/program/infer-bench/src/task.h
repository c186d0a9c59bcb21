/* What `ck stage` asks of a run: the outputs to expect, and the samples to score. */
#ifndef TASK_H
#define TASK_H

#include <plan.h>

/* docs/infer-bench.md describes task.txt, whose lines these are. */
typedef struct {
    const char *folder;
    char shapes[4096], reference[64];
    double tolerance;
    int batches, pixels, classes, stride;
    float threshold;
} Task;

typedef struct {
    double correct, labelled;
} Score;

Task task_read(const char *folder);
void task_load_inputs(const Task *task, const Plan *plan, Executor *executor);

/* The error of the last prediction. One beyond the tolerance ends the run. */
double task_check_outputs(const Task *task, const Plan *plan, Executor *executor);

/* Predicts every batch of samples, which replaces the inputs. */
Score task_score(const Task *task, const Plan *plan, Executor *executor);

#endif
