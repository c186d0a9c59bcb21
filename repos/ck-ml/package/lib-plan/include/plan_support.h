/* Failure, memory, files, arguments and facts of the machine, for lib-plan and its programs. */
#ifndef PLAN_SUPPORT_H
#define PLAN_SUPPORT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { CACHE_LINE_WORDS = 16 };

/* What the line of a failure starts with. */
extern const char *program_name;

void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* Zeroed memory that starts on a cache line; release it with free. */
void *allocate(size_t count, size_t item_size);

/* The path lasts until the next call. */
const char *path_in(const char *folder, const char *name);

FILE *open_file(const char *path, const char *mode);
void read_exactly(FILE *file, const char *path, void *buffer, size_t size);

/* Closes a file that must have been read to its end. */
void finish_reading(FILE *file, const char *path);

/* Closes a file, failing if any write to it was lost. */
void finish_writing(FILE *file, const char *path);

/* Writes one member of a JSON object, and the comma after it. */
void write_json_text(FILE *file, const char *key, const char *text);

/* What follows the prefix, or NULL if the argument starts otherwise. */
const char *value_of(const char *argument, const char *prefix);
uint64_t parse_integer(const char *argument, const char *text, unsigned long long minimum,
                       unsigned long long maximum);

double sort_for_median(float *values, int count);

double machine_clock_ms(void);
double machine_peak_memory_mb(void);
void machine_processor_name(char *name, size_t size);

static inline int smaller(int a, int b) { return a < b ? a : b; }
static inline int larger(int a, int b) { return a > b ? a : b; }

static inline int divide_up(int64_t a, int64_t b) { return (int)((a + b - 1) / b); }

static inline size_t round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
