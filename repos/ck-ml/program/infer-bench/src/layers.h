/* The time of each of the model's layers, with the slowest first. */
#ifndef LAYERS_H
#define LAYERS_H

#include <stdio.h>

typedef struct {
    char name[256];
    double time_ms, flops;
} Layer;

typedef struct {
    int count;
    Layer *all; /* release it with free */
    double total_ms;
} Layers;

/* Sums the operations' times. The file has each one's floating-point operations and its layer. */
Layers layers_read(const char *path, const double *operation_ms, int operations);
void layers_print(const Layers *layers);

/* Writes the member "profile" of a JSON object. */
void layers_write_json(const Layers *layers, FILE *file);

#endif
