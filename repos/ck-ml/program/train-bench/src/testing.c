#include "testing.h"

#include <plan_support.h>
#include <stdlib.h>

/* A quiet NaN masks a target, and -1 a class. Both are told by their bits, for -ffast-math. */
static Word mask_of(const Plan *plan) {
    if (plan->dataset.loss != LOSS_CROSS_ENTROPY)
        return (Word){.integer = 0x7fc00000};
    return plan->labels.tensor->type == TYPE_FLOAT ? (Word){.real = -1} : (Word){.integer = -1};
}

static bool is_correct(const Plan *plan, const Word *scores, int row, Word label) {
    if (plan->dataset.loss != LOSS_CROSS_ENTROPY)
        return (scores[row].real > 0) == (label.real > 0.5f);
    int best = 0, classes = plan->outputs->columns;
    scores += (size_t)row * classes;
    for (int index = 1; index < classes; index++)
        best = scores[index].real > scores[best].real ? index : best;
    return plan->labels.tensor->type == TYPE_FLOAT ? label.real == best : label.integer == best;
}

Score test_model(const Plan *plan, Executor *executor, const Samples *samples) {
    const int batch_size = plan->labels.rows, size = plan->labels.tensor->size;
    const Word mask = mask_of(plan);
    int *indices = allocate(batch_size, sizeof(int));
    double loss = 0, correct = 0, labelled = 0;
    for (int64_t first = 0; first < samples->count; first += batch_size) {
        /* The last batch is filled up with samples from the start, whose labels are masked. */
        for (int slot = 0; slot < batch_size; slot++)
            indices[slot] = (int)((first + slot) % samples->count);
        samples_gather(samples, indices, executor);
        Word *labels = executor_input(executor, &plan->labels);
        for (int64_t row = (samples->count - first) * plan->labels.columns; row < size; row++)
            labels[row] = mask;
        executor_predict(executor);
        const Word *scores = executor_output(executor, plan->outputs);
        int counted = 0;
        for (int row = 0; row < size; row++)
            if (labels[row].integer != mask.integer) {
                counted++;
                correct += is_correct(plan, scores, row, labels[row]);
            }
        labelled += counted;
        loss += (double)executor_output(executor, &plan->test_loss)->real * counted;
    }
    free(indices);
    return labelled ? (Score){loss / labelled, correct / labelled} : (Score){0};
}
