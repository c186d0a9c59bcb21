#include "samples.h"

#include <errno.h>
#include <plan_support.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { INPUT_TYPE, LABEL_TYPE, IS_SYNTHETIC, HEADER_SIZE = 4 };
enum { LABELS = 1 };

static size_t sample_bytes(const Column *column) {
    return (size_t)column->port->columns * (column->stored == STORED_BYTE ? 1 : sizeof(Word));
}

static double value_at(const Column *column, size_t index) {
    if (column->stored == STORED_BYTE)
        return column->bytes[index];
    Word word;
    memcpy(&word, column->bytes + index * sizeof word, sizeof word);
    return column->stored == STORED_INT ? (double)word.integer : (double)word.real;
}

static void check_labels(const Samples *samples, const char *path) {
    const Column *labels = &samples->columns[LABELS];
    const int classes = samples->plan->outputs->columns, each = labels->port->columns;
    for (size_t index = 0; index < (size_t)samples->count * each; index++) {
        double label = value_at(labels, index);
        if (!(label >= -1 && label < classes))
            fail("%s: sample %zu has label %g, but the model has %d classes", path, index / each,
                 label, classes);
    }
}

static void map_file(Samples *samples, const char *path) {
    FILE *file = open_file(path, "rb");
    struct stat facts;
    if (fstat(fileno(file), &facts) != 0 || facts.st_size < HEADER_SIZE)
        fail("%s is shorter than the plan says", path);
    samples->size = (size_t)facts.st_size;
    samples->mapping = mmap(NULL, samples->size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (samples->mapping == MAP_FAILED)
        fail("cannot map %s: %s", path, strerror(errno));
    fclose(file);
}

Samples samples_open(const char *path, int count, const Plan *plan) {
    Samples samples = {.plan = plan, .count = count};
    map_file(&samples, path);
    const uint8_t *header = samples.mapping;
    size_t used = HEADER_SIZE;
    samples.synthetic = header[IS_SYNTHETIC];
    for (int index = 0; index <= plan->input_count; index++) {
        const Port *port = index == LABELS ? &plan->labels : &plan->inputs[larger(index - 1, 0)];
        Stored own = port->tensor->type == TYPE_FLOAT ? STORED_FLOAT : STORED_INT;
        Stored stored = index <= LABELS ? header[INPUT_TYPE + index] : own;
        if (stored != STORED_BYTE && stored != STORED_INT && stored != own)
            fail("%s: its values are of the unknown or unsuitable type %d", path, stored);
        samples.columns[index] = (Column){port, header + used, stored};
        if ((samples.size - used) / sample_bytes(&samples.columns[index]) < (size_t)count)
            fail("%s is shorter than the plan says", path);
        used += count * sample_bytes(&samples.columns[index]);
    }
    if (used != samples.size)
        fail("%s is longer than the plan says", path);
    if (plan->dataset.loss == LOSS_CROSS_ENTROPY)
        check_labels(&samples, path);
    return samples;
}

void samples_close(Samples *samples) { munmap(samples->mapping, samples->size); }

static void scale_bytes(const uint8_t *restrict bytes, int count, float scale, float shift,
                        float *restrict values) {
    for (int index = 0; index < count; index++)
        values[index] = bytes[index] * scale + shift;
}

static void copy_sample(const Column *column, int sample, const Dataset *scaling, Word *words) {
    const int count = column->port->columns;
    const size_t first = (size_t)sample * count;
    if (column->port->tensor->type != TYPE_FLOAT) {
        for (int index = 0; index < count; index++)
            words[index].integer = (int32_t)value_at(column, first + index);
        return;
    }
    for (int start = 0, run, channel = 0; start < count; start += run) {
        float scale = scaling->scales[channel], shift = scaling->shifts[channel];
        run = smaller(scaling->repeat, count - start);
        if (column->stored == STORED_BYTE)
            scale_bytes(column->bytes + first + start, run, scale, shift, &words[start].real);
        else
            for (int index = start; index < start + run; index++)
                words[index].real = (float)value_at(column, first + index) * scale + shift;
        channel = (channel + 1) % scaling->channels;
    }
}

void samples_gather(const Samples *samples, const int *indices, Executor *executor) {
    static const Dataset unscaled = {.repeat = INT32_MAX, .channels = 1, .scales = {1}};
    for (int index = 0; index <= samples->plan->input_count; index++) {
        const Column *column = &samples->columns[index];
        Word *words = executor_input(executor, column->port);
        for (int slot = 0; slot < column->port->rows; slot++)
            copy_sample(column, indices[slot], index ? &unscaled : &samples->plan->dataset,
                        words + (size_t)slot * column->port->columns);
    }
}
