/* The inside of an executor, for the profiler. */
#ifndef EXECUTOR_H
#define EXECUTOR_H

#include "residency.h"

struct Executor {
    const Plan *plan;
    Devices *devices;
    Residency *residency;
    Task *step, *predict;
    int steps_taken;
};

void executor_bring_operands(Executor *executor, const Task *task);

/* Returns how many operations that has run, the fused ones included. */
int executor_run(Executor *executor, const Task *task);

#endif
