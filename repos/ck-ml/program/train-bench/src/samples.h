/* A file of labelled samples, mapped into memory and scaled as each batch is gathered. */
#ifndef SAMPLES_H
#define SAMPLES_H

#include <plan.h>

typedef enum { STORED_BYTE = 1, STORED_INT = 4, STORED_FLOAT = 5 } Stored;

/* Every sample's values for one port. */
typedef struct {
    const Port *port;
    const uint8_t *bytes;
    Stored stored;
} Column;

typedef struct {
    const Plan *plan;
    int count;
    bool synthetic;
    Column columns[MAX_PORTS + 1]; /* the first input, the labels, then any other inputs */
    void *mapping;
    size_t size;
} Samples;

Samples samples_open(const char *path, int count, const Plan *plan);
void samples_close(Samples *samples);

/* Fills the plan's inputs and labels with the samples at one batch of indices. */
void samples_gather(const Samples *samples, const int *indices, Executor *executor);

#endif
