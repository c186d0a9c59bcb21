#include "../include/plan_support.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>

double machine_clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Copies the value of the first "key: value" line of a /proc file. */
static bool read_field(const char *path, const char *key, char *value, size_t size) {
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) {
        const char *text = strchr(line, ':');
        if (!text || strncmp(line, key, strlen(key)) != 0)
            continue;
        text += strspn(text, ": \t");
        snprintf(value, size, "%.*s", (int)strcspn(text, "\n"), text);
        found = true;
    }
    fclose(file);
    return found;
}

/* getrusage is the last resort: on Linux its peak includes the parent's from before exec. */
double machine_peak_memory_mb(void) {
    char kibibytes[32];
    if (read_field("/proc/self/status", "VmHWM", kibibytes, sizeof kibibytes))
        return atof(kibibytes) / 1024;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#if defined(__APPLE__)
    return usage.ru_maxrss / (1024.0 * 1024.0);
#else
    return usage.ru_maxrss / 1024.0;
#endif
}

/* Phones name their chip under "Hardware"; many ARM servers name it nowhere. */
void machine_processor_name(char *name, size_t size) {
    struct utsname system;
    if (!read_field("/proc/cpuinfo", "Hardware", name, size) &&
        !read_field("/proc/cpuinfo", "model name", name, size))
        snprintf(name, size, "%s", uname(&system) == 0 ? system.machine : "cpu");
}
