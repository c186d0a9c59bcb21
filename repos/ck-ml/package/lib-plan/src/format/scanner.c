#include "scanner.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_RECORDS = 1 << 20, MIN_RECORD_BYTES = 12 };

void scan_failure(const Scanner *scanner, const char *expected) {
    fail("%s:%d: expected %s, found '%s'", scanner->path, scanner->line, expected, scanner->word);
}

const char *scan_word(Scanner *scanner) {
    int next;
    while (isspace(next = getc(scanner->file)))
        scanner->line += next == '\n';
    size_t length = 0;
    for (; next != EOF && !isspace(next); next = getc(scanner->file)) {
        if (length + 1 == sizeof scanner->word || !isgraph(next)) {
            scanner->word[length] = '\0';
            scan_failure(scanner, "a word of at most 255 ASCII characters");
        }
        scanner->word[length++] = (char)next;
    }
    ungetc(next, scanner->file);
    scanner->word[length] = '\0';
    return scanner->word;
}

void scan_text(Scanner *scanner, const char *what, char *text, size_t size) {
    if (strlen(scan_word(scanner)) >= size)
        scan_failure(scanner, what);
    strcpy(text, scanner->word);
}

void scan_keyword(Scanner *scanner, const char *keyword) {
    scan_choice(scanner, keyword, &keyword, 1);
}

int scan_choice(Scanner *scanner, const char *what, const char *const *choices, int count) {
    scan_word(scanner);
    for (int index = 0; index < count; index++)
        if (choices[index] && strcmp(choices[index], scanner->word) == 0)
            return index;
    scan_failure(scanner, what);
}

int64_t scan_integer(Scanner *scanner, const char *what, int64_t minimum, int64_t maximum) {
    char *end;
    scan_word(scanner);
    errno = 0;
    long long value = strtoll(scanner->word, &end, 10);
    if (end == scanner->word || *end || errno || value < minimum || value > maximum)
        scan_failure(scanner, what);
    return value;
}

int scan_int(Scanner *scanner, const char *what, int minimum, int maximum) {
    return (int)scan_integer(scanner, what, minimum, maximum);
}

int scan_count(Scanner *scanner, const char *what, int minimum) {
    const int count = scan_int(scanner, what, minimum, MAX_RECORDS);
    struct stat facts;
    if (fstat(fileno(scanner->file), &facts) == 0 && S_ISREG(facts.st_mode) &&
        count > facts.st_size / MIN_RECORD_BYTES)
        scan_failure(scanner, "a count that the file is long enough for");
    return count;
}

float scan_float(Scanner *scanner, const char *what) {
    char *end;
    float value = strtof(scan_word(scanner), &end);
    if (end == scanner->word || *end || !isfinite(value))
        scan_failure(scanner, what);
    return value;
}
