#include "files.h"

#include <sys/stat.h>

#include <plan_support.h>

void *read_whole_file(const char *path, int max_mib, size_t *size) {
    FILE *file = open_file(path, "rb");
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode))
        fail("%s is not a file", path);
    if (status.st_size > (int64_t)max_mib << 20)
        fail("%s is over %d MiB", path, max_mib);
    char *content = allocate((size_t)status.st_size + 1, 1);
    *size = fread(content, 1, (size_t)status.st_size, file);
    if (ferror(file))
        fail("cannot read %s", path);
    fclose(file);
    return content;
}
