#include "schedule.h"

#include <math.h>
#include <stdlib.h>

#include <plan_support.h>

/* The SplitMix64 generator of Steele, Lea and Flood. */
static uint64_t next_random(uint64_t *state) {
    uint64_t value = *state += UINT64_C(0x9E3779B97F4A7C15);
    value = (value ^ (value >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94D049BB133111EB);
    return value ^ (value >> 31);
}

Batches batches_create(int sample_count, int batch_size, uint64_t seed) {
    Batches batches = {seed, allocate(sample_count, sizeof(int)), sample_count, batch_size, 0};
    for (int index = 0; index < sample_count; index++)
        batches.order[index] = index;
    return batches;
}

void batches_free(Batches *batches) { free(batches->order); }

/* A Fisher-Yates shuffle, carried out one batch at a time so that every step costs the same. */
const int *batches_next(Batches *batches) {
    if (batches->position + batches->batch_size > batches->sample_count)
        batches->position = 0;
    int *order = batches->order, first = batches->position;
    batches->position += batches->batch_size;
    for (int index = first; index < batches->position; index++) {
        uint64_t remaining = batches->sample_count - index;
        int other = index + (int)(next_random(&batches->random_state) % remaining);
        int chosen = order[other];
        order[other] = order[index];
        order[index] = chosen;
    }
    return order + first;
}

float learning_rate_at(int step, int steps, double peak, Schedule schedule) {
    int warm_up = steps / 10;
    if (schedule == SCHEDULE_CONSTANT)
        return (float)peak;
    if (step < warm_up)
        return (float)(peak * (step + 1) / warm_up);
    if (schedule == SCHEDULE_COSINE)
        return (float)(peak * (1 + cos(M_PI * (step - warm_up) / (steps - warm_up))) / 2);
    return (float)(peak * (steps - step) / (steps - warm_up));
}
