/* Bytes kept on disk under a text key. Any failure is only a miss. */
#ifndef GEMM_CACHE_H
#define GEMM_CACHE_H

#include <limits.h>
#include <stdio.h>

typedef struct {
    const char *key;
    char path[PATH_MAX];
} CacheEntry;

/* Both return 0 if the cache is switched off or has nowhere to live. The folder needs PATH_MAX
 * bytes, and the entry borrows the key. */
int cache_folder(char *folder);
int cache_locate(const char *key, CacheEntry *entry);

/* Returns memory to free, or NULL. */
unsigned char *cache_read(const CacheEntry *entry, size_t *bytes);

void cache_write(const CacheEntry *entry, const unsigned char *data, size_t bytes);

/* Gives `path` all that `fill` writes, or leaves it as it was and returns 0. */
int cache_replace(const char *path, void (*fill)(FILE *, const void *), const void *context);

#endif
