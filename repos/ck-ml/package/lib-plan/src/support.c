#include "../include/plan_support.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

const char *program_name = "lib-plan";

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t item_size) {
    void *memory = NULL;
    if (count >= SIZE_MAX / 2 / item_size ||
        posix_memalign(&memory, CACHE_LINE_WORDS * sizeof(float), count * item_size + 1) != 0)
        fail("not enough memory for %.0f MB", (double)count * item_size / 1e6);
    return memset(memory, 0, count * item_size);
}

const char *path_in(const char *folder, const char *name) {
    static char *path;
    free(path);
    size_t size = strlen(folder) + strlen(name) + 2;
    path = allocate(size, 1);
    snprintf(path, size, "%s/%s", folder, name);
    return path;
}

FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file)
        fail("cannot open %s: %s", path, strerror(errno));
    return file;
}

void read_exactly(FILE *file, const char *path, void *buffer, size_t size) {
    if (fread(buffer, 1, size, file) != size)
        fail("%s is shorter than the plan says", path);
}

void finish_reading(FILE *file, const char *path) {
    if (fgetc(file) != EOF)
        fail("%s is longer than the plan says", path);
    fclose(file);
}

void finish_writing(FILE *file, const char *path) {
    int write_failed = ferror(file);
    if (fclose(file) != 0 || write_failed)
        fail("cannot write %s: %s", path, strerror(errno));
}

const char *value_of(const char *argument, const char *prefix) {
    return strncmp(argument, prefix, strlen(prefix)) == 0 ? argument + strlen(prefix) : NULL;
}

uint64_t parse_integer(const char *argument, const char *text, unsigned long long minimum,
                       unsigned long long maximum) {
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < minimum || value > maximum)
        fail("%s: expected a whole number from %llu to %llu", argument, minimum, maximum);
    return value;
}

void write_json_text(FILE *file, const char *key, const char *text) {
    fprintf(file, "  \"%s\": \"", key);
    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        if (*next < ' ' || *next > '~' || *next == '"' || *next == '\\')
            fprintf(file, "\\u%04x", *next);
        else
            fputc(*next, file);
    fputs("\",\n", file);
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

double sort_for_median(float *values, int count) {
    qsort(values, count, sizeof(float), compare_floats);
    return ((double)values[(count - 1) / 2] + values[count / 2]) / 2;
}
