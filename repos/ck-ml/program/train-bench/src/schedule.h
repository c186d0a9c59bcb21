/* Which samples and which learning rate each step uses. ck_model.schedule is the same in Python. */
#ifndef SCHEDULE_H
#define SCHEDULE_H

#include <stdint.h>

typedef struct {
    uint64_t random_state;
    int *order;
    int sample_count, batch_size, position;
} Batches;

Batches batches_create(int sample_count, int batch_size, uint64_t seed);
void batches_free(Batches *batches);

/* The next batch's sample indices, valid until the next call. */
const int *batches_next(Batches *batches);

typedef enum { SCHEDULE_LINEAR, SCHEDULE_COSINE, SCHEDULE_CONSTANT } Schedule;

/* Unless it is constant, it rises to the peak over the first tenth of the steps, and then falls
 * towards 0. Steps count from 0. */
float learning_rate_at(int step, int steps, double peak, Schedule schedule);

#endif
