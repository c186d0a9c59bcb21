/* Turns source into a program, by way of the cache. */
#include "build.h"

#include "../gpu/cache.h"
#include "error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION_BYTES = 512 };

/* Everything that can change the binary, as text to free. */
static char *make_key(const GemmClDevice *device, const char *source, const char *options) {
    char platform[VERSION_BYTES] = "", version[VERSION_BYTES] = "", driver[VERSION_BYTES] = "";
    const Location *at = &device->location;
    if (cl.GetPlatformInfo(at->platform, CL_PLATFORM_VERSION, VERSION_BYTES - 1, platform, NULL) ||
        cl.GetDeviceInfo(at->device, CL_DEVICE_VERSION, VERSION_BYTES - 1, version, NULL) ||
        cl.GetDeviceInfo(at->device, CL_DRIVER_VERSION, VERSION_BYTES - 1, driver, NULL))
        return NULL;
    size_t bytes = 4 * VERSION_BYTES + strlen(options) + strlen(source);
    char *key = malloc(bytes);
    if (key)
        snprintf(key, bytes, "%s\n%s\n%s\n%s\n%zu-bit\n%s\n%s", device->info.name, platform,
                 version, driver, 8 * sizeof(void *), options, source);
    return key;
}

static int32_t build(const GemmClDevice *device, Handle program, const char *options) {
    return cl.BuildProgram(program, 1, &device->location.device, options, NULL, NULL);
}

static Handle load_binary(const GemmClDevice *device, const CacheEntry *entry,
                          const char *options) {
    size_t bytes;
    unsigned char *binary = cache_read(entry, &bytes);
    if (!binary)
        return NULL;
    const unsigned char *binaries[] = {binary};
    Handle program = cl.CreateProgramWithBinary(device->context, 1, &device->location.device,
                                                &bytes, binaries, NULL, NULL);
    if (program && build(device, program, options) != CL_SUCCESS) {
        cl.ReleaseProgram(program);
        program = NULL;
    }
    free(binary);
    return program;
}

static void save_binary(Handle program, const CacheEntry *entry) {
    size_t bytes = 0;
    if (cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL) || !bytes)
        return;
    unsigned char *binary = malloc(bytes);
    if (binary && !cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL))
        cache_write(entry, binary, bytes);
    free(binary);
}

static const char *first_error_line(const char *log) {
    const char *line = strstr(log, "error");
    if (!line)
        return log + strspn(log, " \r\n");
    while (line > log && line[-1] != '\n')
        line--;
    return line;
}

static void report_failure(const GemmClDevice *device, Handle program, int32_t status) {
    Handle id = device->location.device;
    size_t bytes = 0;
    cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(1, bytes + 1);
    if (log)
        cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    if (log && *first_error_line(log))
        fail("OpenCL cannot build a program: %s", first_error_line(log));
    else
        check(status, "build a program");
    free(log);
}

static Handle compile(const GemmClDevice *device, const char *source, const char *options) {
    int32_t status;
    Handle program = cl.CreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (check(status, "create a program"))
        return NULL;
    status = build(device, program, options);
    if (status == CL_SUCCESS)
        return program;
    report_failure(device, program, status);
    cl.ReleaseProgram(program);
    return NULL;
}

Handle build_program(const GemmClDevice *device, const char *source, const char *options) {
    CacheEntry entry;
    char *key = make_key(device, source, options);
    int has_cache = key && cache_locate(key, &entry);
    Handle program = has_cache ? load_binary(device, &entry, options) : NULL;
    if (!program) {
        program = compile(device, source, options);
        if (program && has_cache)
            save_binary(program, &entry);
    }
    free(key);
    return program;
}
