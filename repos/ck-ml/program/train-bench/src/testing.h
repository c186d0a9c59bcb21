/* How well the model does on the test samples. */
#ifndef TESTING_H
#define TESTING_H

#include "samples.h"

/* Means over the labels that are not masked. A squared loss has no accuracy. */
typedef struct {
    double loss, accuracy;
} Score;

Score test_model(const Plan *plan, Executor *executor, const Samples *samples);

#endif
