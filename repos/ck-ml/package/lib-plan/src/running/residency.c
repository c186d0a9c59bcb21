#include "residency.h"

#include <stdint.h>
#include <stdlib.h>

/* A bit for each device. */
typedef uint16_t Holders;
_Static_assert(MAX_DEVICES <= 16, "Holders is too narrow");

/* The arena is cut wherever a tensor starts or ends. Piece i runs from cut i to cut i + 1. */
struct Residency {
    Devices *devices;
    int cut_count;
    size_t *cuts;
    Holders *holders;
};

static int compare_places(const void *left, const void *right) {
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static int sort_without_repeats(size_t *places, int count) {
    qsort(places, count, sizeof(size_t), compare_places);
    int kept = 1;
    for (int index = 1; index < count; index++)
        if (places[index] != places[kept - 1])
            places[kept++] = places[index];
    return kept;
}

Residency *residency_create(const Plan *plan, Devices *devices) {
    size_t *cuts = allocate(2 * plan->tensor_count, sizeof(size_t));
    for (int index = 0; index < plan->tensor_count; index++) {
        cuts[2 * index] = plan->tensors[index].offset;
        cuts[2 * index + 1] = plan->tensors[index].offset + plan->tensors[index].size;
    }
    int count = sort_without_repeats(cuts, 2 * plan->tensor_count);
    Residency *residency = allocate(1, sizeof(Residency));
    *residency = (Residency){devices, count, cuts, allocate(count, sizeof(Holders))};
    for (int piece = 0; piece < count; piece++)
        residency->holders[piece] = 1 << HOST;
    return residency;
}

void residency_free(Residency *residency) {
    free(residency->cuts);
    free(residency->holders);
    free(residency);
}

static int cut_at(const Residency *residency, size_t place) {
    const size_t *cut =
        bsearch(&place, residency->cuts, residency->cut_count, sizeof(size_t), compare_places);
    return (int)(cut - residency->cuts);
}

/* Goes through the host, which then holds the words too. Returns the new holders. */
static Holders copy(Devices *devices, Holders holders, int target, size_t start, size_t count) {
    Word *words = devices->all[HOST].memory + start;
    Device *from = &devices->all[__builtin_ctz(holders)], *to = &devices->all[target];
    if (!(holders & 1 << HOST))
        from->backend->download(from, words, start, count);
    if (target != HOST)
        to->backend->upload(to, start, words, count);
    return (Holders)(holders | 1 << HOST | 1 << target);
}

void residency_bring(Residency *residency, const Tensor *tensor, int device) {
    if (residency->devices->count == 1)
        return;
    int piece = cut_at(residency, tensor->offset);
    int end = cut_at(residency, tensor->offset + tensor->size);
    while (piece < end) {
        Holders holders = residency->holders[piece];
        int run_end = piece + 1;
        while (run_end < end && residency->holders[run_end] == holders)
            run_end++;
        size_t start = residency->cuts[piece];
        if (!(holders & 1 << device))
            holders =
                copy(residency->devices, holders, device, start, residency->cuts[run_end] - start);
        while (piece < run_end)
            residency->holders[piece++] = holders;
    }
}

void residency_written(Residency *residency, const Tensor *tensor, int device) {
    if (residency->devices->count == 1)
        return;
    int end = cut_at(residency, tensor->offset + tensor->size);
    for (int piece = cut_at(residency, tensor->offset); piece < end; piece++)
        residency->holders[piece] = (Holders)(1 << device);
}
