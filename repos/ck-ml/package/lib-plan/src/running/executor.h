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

/* Returns how many operations that has run: 2 if the task fuses its follower. */
int executor_run(Executor *executor, const Task *task);

#endif
