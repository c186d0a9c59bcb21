#include "predictions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"
#include <plan_support.h>

enum { MAX_LABELS_MIB = 64 };

Predictions predictions_create(const char *labels_path, int classes) {
    size_t size;
    Predictions predictions = {classes, allocate(classes, sizeof(Prediction)),
                               read_whole_file(labels_path, MAX_LABELS_MIB, &size)};
    int count = 0;
    for (char *line = strtok(predictions.labels, "\r\n"); line;
         line = strtok(NULL, "\r\n"), count++)
        if (count < classes)
            predictions.all[count] = (Prediction){.index = count, .label = line};
    if (count != classes)
        fail("%s has %d labels for %d classes", labels_path, count, classes);
    return predictions;
}

void predictions_free(Predictions *predictions) {
    free(predictions->all);
    free(predictions->labels);
}

static int likelier_first(const void *left, const void *right) {
    const Prediction *a = left, *b = right;
    int order = (a->probability < b->probability) - (a->probability > b->probability);
    return order ? order : a->index - b->index;
}

void predictions_rank(Predictions *predictions, const float *scores) {
    double largest = -INFINITY, total = 0;
    for (int index = 0; index < predictions->count; index++)
        largest = fmax(largest, scores[index]);
    for (int index = 0; index < predictions->count; index++)
        total += exp(scores[index] - largest);
    if (!isfinite(total))
        fail("the model's scores are not finite");
    for (Prediction *item = predictions->all; item < predictions->all + predictions->count; item++)
        item->probability = (float)(exp(scores[item->index] - largest) / total);
    qsort(predictions->all, predictions->count, sizeof(Prediction), likelier_first);
}
