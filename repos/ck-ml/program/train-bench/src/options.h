/* The command line. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "schedule.h"

enum { MAX_STEPS = 100000000 };

typedef struct {
    int steps, epochs; /* exactly one of the two is 0 */
    double learning_rate;
    Schedule schedule;
    double target_accuracy; /* 0 if there is none */
    uint64_t seed;
    const char *folder;    /* has the plan, the weights and the data */
    const char *save_path; /* NULL unless the trained weights are wanted */
    bool profiles;
} Options;

Options options_parse(int argc, char **argv);

#endif
