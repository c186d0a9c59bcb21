/* A file is a header, the whole key, and the data. Drivers may crash on a damaged binary, so all
 * three are checked before one is handed over. */
#include "cache.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __ANDROID__
/* The adb shell has no home that it can write to, but may write here. */
#define TEMPORARY_FOLDER "/data/local/tmp"
#else
#define TEMPORARY_FOLDER "/tmp"
#endif

enum { MAX_DATA_BYTES = 1 << 28 };

typedef struct {
    uint64_t data_bytes, data_hash;
} Header;

/* FNV-1a */
static uint64_t hash(const void *data, size_t bytes) {
    uint64_t value = 0xcbf29ce484222325u;
    for (size_t index = 0; index < bytes; index++)
        value = (value ^ ((const unsigned char *)data)[index]) * 0x100000001b3u;
    return value;
}

static int make_folder(char *folder, const char *parent, const char *rest) {
    if (!parent || !parent[0] || snprintf(folder, PATH_MAX, "%s%s", parent, rest) >= PATH_MAX)
        return 0;
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, 0700);
        *slash = '/';
    }
    mkdir(folder, 0700);
    return access(folder, X_OK) == 0;
}

/* What the cache holds is run, so a folder that nobody chose must be this user's alone. */
static int make_private_folder(char *folder, const char *parent, const char *rest) {
    struct stat status;
    return make_folder(folder, parent, rest) && lstat(folder, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(folder, W_OK) == 0;
}

int cache_folder(char *folder) {
    const char *chosen = getenv("GEMM_CACHE_DIR");
    if (chosen)
        return make_folder(folder, chosen, "");
    char own_name[32];
    snprintf(own_name, sizeof own_name, "/lib-gemm-%u", (unsigned)geteuid());
    return make_private_folder(folder, getenv("XDG_CACHE_HOME"), "/lib-gemm") ||
           make_private_folder(folder, getenv("HOME"), "/.cache/lib-gemm") ||
           make_private_folder(folder, getenv("TMPDIR"), own_name) ||
           make_private_folder(folder, TEMPORARY_FOLDER, own_name);
}

int cache_locate(const char *key, CacheEntry *entry) {
    char folder[PATH_MAX];
    unsigned long long name = hash(key, strlen(key));
    entry->key = key;
    return cache_folder(folder) &&
           snprintf(entry->path, PATH_MAX, "%s/%016llx.bin", folder, name) < PATH_MAX;
}

static int read_key(FILE *file, const char *key) {
    do {
        if (getc(file) != (unsigned char)*key)
            return 0;
    } while (*key++);
    return 1;
}

static unsigned char *read_data(FILE *file, const char *key, size_t *bytes) {
    Header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.data_bytes > MAX_DATA_BYTES ||
        !read_key(file, key))
        return NULL;
    *bytes = (size_t)header.data_bytes;
    unsigned char *data = malloc(*bytes);
    if (data && fread(data, *bytes, 1, file) == 1 && hash(data, *bytes) == header.data_hash)
        return data;
    free(data);
    return NULL;
}

unsigned char *cache_read(const CacheEntry *entry, size_t *bytes) {
    FILE *file = fopen(entry->path, "rb");
    if (!file)
        return NULL;
    unsigned char *data = read_data(file, entry->key, bytes);
    fclose(file);
    return data;
}

int cache_replace(const char *path, void (*fill)(FILE *, const void *), const void *context) {
    char staged[PATH_MAX + 8];
    snprintf(staged, sizeof staged, "%s.XXXXXX", path);
    int descriptor = mkstemp(staged), is_whole = 0;
    if (descriptor < 0)
        return 0;
    FILE *file = fdopen(descriptor, "wb");
    if (file) {
        fill(file, context);
        is_whole = !ferror(file);
        is_whole &= fclose(file) == 0;
    } else {
        close(descriptor);
    }
    if (is_whole && rename(staged, path) == 0)
        return 1;
    unlink(staged);
    return 0;
}

typedef struct {
    const char *key;
    const unsigned char *data;
    size_t bytes;
} Content;

static void write_content(FILE *file, const void *context) {
    const Content *content = context;
    Header header = {content->bytes, hash(content->data, content->bytes)};
    fwrite(&header, sizeof header, 1, file);
    fwrite(content->key, strlen(content->key) + 1, 1, file);
    fwrite(content->data, content->bytes, 1, file);
}

void cache_write(const CacheEntry *entry, const unsigned char *data, size_t bytes) {
    cache_replace(entry->path, write_content, &(Content){entry->key, data, bytes});
}
