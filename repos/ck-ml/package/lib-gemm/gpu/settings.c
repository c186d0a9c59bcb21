/* A device's settings of one topic are a file of NAME=VALUE lines in the cache's folder. */
#include "gemm_settings.h"

#include "cache.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int count_of(const GemmSettings *settings) {
    int count = 0;
    while (count < GEMM_MAX_SETTINGS && settings->names[count])
        count++;
    return count;
}

static int has_values(const GemmSettings *settings) {
    for (int index = 0; index < count_of(settings); index++)
        if (settings->values[index][0])
            return 1;
    return 0;
}

static void set_value(GemmSettings *settings, int index, const char *text) {
    int is_set = text && strcmp(text, "0") != 0 && strcmp(text, "auto") != 0;
    snprintf(settings->values[index], sizeof *settings->values, "%s", is_set ? text : "");
}

static int locate(const GemmSettings *settings, char *path) {
    if (!cache_folder(path))
        return 0;
    char *name = path + strlen(path);
    int room = PATH_MAX - (int)(name - path);
    if (snprintf(name, room, "/%s-%.200s.txt", settings->topic, settings->device_name) >= room)
        return 0;
    while (*++name)
        if (!isalnum((unsigned char)*name) && *name != '.')
            *name = '-';
    return 1;
}

static void read_kept(GemmSettings *settings) {
    char path[PATH_MAX], name[64], value[sizeof *settings->values];
    FILE *file = locate(settings, path) ? fopen(path, "r") : NULL;
    if (!file)
        return;
    while (fscanf(file, " %63[^=]=%31s", name, value) == 2)
        for (int index = 0; index < count_of(settings); index++)
            if (strcmp(name, settings->names[index]) == 0)
                set_value(settings, index, value);
    fclose(file);
    snprintf(settings->source, sizeof settings->source, " in %.1000s", path);
}

void gemm_settings_read(GemmSettings *settings, int may_be_kept) {
    settings->source[0] = '\0';
    for (int index = 0; index < count_of(settings); index++)
        set_value(settings, index, getenv(settings->names[index]));
    if (may_be_kept && !has_values(settings))
        read_kept(settings);
}

static void write_lines(FILE *file, const void *context) {
    const GemmSettings *settings = context;
    for (int index = 0; index < count_of(settings); index++)
        if (settings->values[index][0])
            fprintf(file, "%s=%s\n", settings->names[index], settings->values[index]);
}

const char *gemm_settings_keep(const GemmSettings *settings) {
    const char *wish = getenv("GEMM_KEEP_SETTINGS");
    char path[PATH_MAX];
    if (!wish || strcmp(wish, "1") != 0 || settings->source[0] || !has_values(settings) ||
        (locate(settings, path) && cache_replace(path, write_lines, settings)))
        return NULL;
    return "cannot keep the settings: set GEMM_CACHE_DIR to a folder that can be written";
}
