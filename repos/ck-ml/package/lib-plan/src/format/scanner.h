/* Reads a plan's words. Whatever is not as expected ends the run, with the file and the line. */
#ifndef SCANNER_H
#define SCANNER_H

#include <stdint.h>
#include <stdio.h>

#include "../../include/plan_support.h"

typedef struct {
    FILE *file;
    const char *path;
    int line;
    char word[256];
} Scanner;

void scan_failure(const Scanner *scanner, const char *expected) __attribute__((noreturn));

/* Empty at the end of the file. */
const char *scan_word(Scanner *scanner);
void scan_text(Scanner *scanner, const char *what, char *text, size_t size);
void scan_keyword(Scanner *scanner, const char *keyword);

/* The word's position among `count` choices, some of which may be NULL. */
int scan_choice(Scanner *scanner, const char *what, const char *const *choices, int count);
#define CHOICE(scanner, what, choices) scan_choice(scanner, what, choices, (int)COUNT_OF(choices))

int64_t scan_integer(Scanner *scanner, const char *what, int64_t minimum, int64_t maximum);
int scan_int(Scanner *scanner, const char *what, int minimum, int maximum);
float scan_float(Scanner *scanner, const char *what);

/* A number of records that the file is long enough for, so that memory can be set aside for them.
 */
int scan_count(Scanner *scanner, const char *what, int minimum);

#endif
