#include "layers.h"

#include <plan_support.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 30 };

static int slower_first(const void *left, const void *right) {
    const Layer *a = left, *b = right;
    return (a->time_ms < b->time_ms) - (a->time_ms > b->time_ms);
}

Layers layers_read(const char *path, const double *operation_ms, int operations) {
    FILE *file = open_file(path, "r");
    Layers layers = {.all = allocate(operations, sizeof(Layer))};
    Layer *layer = layers.all;
    for (int index = 0; index < operations; index++) {
        Layer read = {0};
        if (fscanf(file, "%lf %255[^\"\\\n]", &read.flops, read.name) != 2)
            fail("%s is not as ck stage writes it", path);
        if (operation_ms[index] > 0) { /* otherwise it ran as part of the one before */
            layer = layers.all;
            while (layer < layers.all + layers.count && strcmp(layer->name, read.name) != 0)
                layer++;
            layers.count += layer == layers.all + layers.count;
            strcpy(layer->name, read.name);
        }
        layer->flops += read.flops;
        layer->time_ms += operation_ms[index];
        layers.total_ms += operation_ms[index];
    }
    fclose(file);
    qsort(layers.all, layers.count, sizeof(Layer), slower_first);
    return layers;
}

static double gflops_of(const Layer *layer) { return layer->flops / layer->time_ms / 1e6; }

static Layer sum_from(const Layers *layers, int first) {
    Layer sum = {"Total", 0, 0};
    if (first > 0)
        snprintf(sum.name, sizeof sum.name, "%d more", layers->count - first);
    for (int index = first; index < layers->count; index++) {
        sum.time_ms += layers->all[index].time_ms;
        sum.flops += layers->all[index].flops;
    }
    return sum;
}

static void print_row(const Layers *layers, Layer layer, int width) {
    printf("%-*s %10.4f %6.1f%%", width, layer.name, layer.time_ms,
           100 * layer.time_ms / layers->total_ms);
    if (layer.flops > 0)
        printf(" %8.1f", gflops_of(&layer));
    putchar('\n');
}

void layers_print(const Layers *layers) {
    int rows = smaller(layers->count, MAX_ROWS), width = 10;
    for (int index = 0; index < rows; index++)
        width = larger(width, (int)strlen(layers->all[index].name));
    printf("%-*s %10s %7s %8s\n", width, "Layer", "Time (ms)", "Share", "GFLOPS");
    for (int index = 0; index < rows; index++)
        print_row(layers, layers->all[index], width);
    if (rows < layers->count)
        print_row(layers, sum_from(layers, rows), width);
    if (rows > 0)
        print_row(layers, sum_from(layers, 0), width);
}

void layers_write_json(const Layers *layers, FILE *file) {
    fputs("  \"profile\": [", file);
    for (const Layer *layer = layers->all; layer < layers->all + layers->count; layer++)
        fprintf(file,
                "%s\n    {\"layer\": \"%s\", \"time_ms\": %.6g, \"share\": %.6g, \"gflops\": %.6g}",
                layer > layers->all ? "," : "", layer->name, layer->time_ms,
                layer->time_ms / layers->total_ms, gflops_of(layer));
    fputs("\n  ],\n", file);
}
