/* Dresses this machine's OpenCL as a phone's GPU. Link it into the library with
 * -Wl,--wrap=dlopen,--wrap=dlsym.
 *
 * PHONE_DRIVER is the one path that opens; if it names a Pixel's, its functions are hidden as they
 * are there. PHONE_GROUP, PHONE_SIDE, PHONE_LOCAL_BYTES and PHONE_KERNEL_GROUP are its limits,
 * PHONE_VERSION its version, PHONE_NAME its name, and PHONE_LOCAL_TYPE 2 if its local memory is
 * global. PHONE_REFUSES_BINARIES makes it do that. */
#include "api.h"
#include "gemm_opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *__real_dlopen(const char *path, int flags);
void *__real_dlsym(void *library, const char *name);

GEMM_API int phone_compilations;
GEMM_API size_t phone_last_group[3];

static void *driver;
static int is_pixel, is_enabled;

#define REAL(name) ((__typeof__(cl.name))__real_dlsym(driver, "cl" #name))

static size_t limit(const char *name, size_t usual) {
    return getenv(name) ? strtoul(getenv(name), NULL, 10) : usual;
}

static int32_t GetDeviceInfo(Handle device, uint32_t property, size_t bytes, void *value,
                             size_t *written) {
    int32_t status = REAL(GetDeviceInfo)(device, property, bytes, value, written);
    if (property == CL_DEVICE_TYPE)
        *(uint64_t *)value = CL_DEVICE_TYPE_GPU;
    if (property == CL_DEVICE_NAME && getenv("PHONE_NAME"))
        snprintf(value, bytes, "%s", getenv("PHONE_NAME"));
    if (property == CL_DEVICE_LOCAL_MEM_TYPE)
        *(uint32_t *)value = limit("PHONE_LOCAL_TYPE", 1);
    if (property == CL_DEVICE_LOCAL_MEM_SIZE)
        *(uint64_t *)value = limit("PHONE_LOCAL_BYTES", 32768);
    if (property == CL_DEVICE_MAX_WORK_GROUP_SIZE)
        *(size_t *)value = limit("PHONE_GROUP", 256);
    for (int axis = 0; axis < 3 && property == CL_DEVICE_MAX_WORK_ITEM_SIZES; axis++)
        ((size_t *)value)[axis] = limit("PHONE_SIDE", 256);
    if (property == CL_DRIVER_VERSION)
        snprintf(value, bytes, "%zu", limit("PHONE_VERSION", 1));
    return status;
}

static int32_t GetKernelWorkGroupInfo(Handle kernel, Handle device, uint32_t property, size_t bytes,
                                      void *value, size_t *written) {
    int32_t status = REAL(GetKernelWorkGroupInfo)(kernel, device, property, bytes, value, written);
    if (property == CL_KERNEL_WORK_GROUP_SIZE)
        *(size_t *)value = limit("PHONE_KERNEL_GROUP", limit("PHONE_GROUP", 256));
    return status;
}

static Handle CreateProgramWithSource(Handle context, uint32_t count, const char **sources,
                                      const size_t *lengths, int32_t *status) {
    phone_compilations++;
    return REAL(CreateProgramWithSource)(context, count, sources, lengths, status);
}

static Handle CreateProgramWithBinary(Handle context, uint32_t count, const Handle *devices,
                                      const size_t *lengths, const unsigned char **binaries,
                                      int32_t *statuses, int32_t *status) {
    if (getenv("PHONE_REFUSES_BINARIES"))
        return NULL;
    return REAL(CreateProgramWithBinary)(context, count, devices, lengths, binaries, statuses,
                                         status);
}

static int32_t EnqueueNDRangeKernel(Handle queue, Handle kernel, uint32_t dimensions,
                                    const size_t *offset, const size_t *global, const size_t *local,
                                    uint32_t count, void *events, void *event) {
    if (local)
        memcpy(phone_last_group, local, dimensions * sizeof *local);
    return REAL(EnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, count,
                                      events, event);
}

static void *find(const char *name) {
#define REPLACE(function)                                                                          \
    if (strcmp(name, "cl" #function) == 0)                                                         \
    return (void *)function
    REPLACE(GetDeviceInfo);
    REPLACE(GetKernelWorkGroupInfo);
    REPLACE(CreateProgramWithSource);
    REPLACE(CreateProgramWithBinary);
    REPLACE(EnqueueNDRangeKernel);
    return __real_dlsym(driver, name);
}

static void enable(void) { is_enabled = 1; }
static void *find_if_enabled(const char *name) { return is_enabled ? find(name) : NULL; }

void *__wrap_dlopen(const char *path, int flags) {
    is_pixel = strstr(path, "pixel") != NULL;
    int exists = strcmp(path, getenv("PHONE_DRIVER")) == 0;
    return driver = __real_dlopen(exists ? "libOpenCL.so.1" : "libabsent.so", flags);
}

void *__wrap_dlsym(void *library, const char *name) {
    (void)library;
    if (!is_pixel)
        return find(name);
    if (strcmp(name, "enableOpenCL") == 0)
        return (void *)enable;
    return strcmp(name, "loadOpenCLPointer") == 0 ? (void *)find_if_enabled : NULL;
}
