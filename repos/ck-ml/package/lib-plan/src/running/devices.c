#include "devices.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBER_DIGITS = 4 };

static const Backend *const backends[] = {
    &cpu_backend,
#ifdef WITH_OPENCL
    &opencl_backend,
#endif
#ifdef WITH_CUDA
    &cuda_backend,
#endif
};

/* The N of ":N", 0 for nothing, and -1 for anything else. */
static int parse_number(const char *suffix) {
    if (*suffix == '\0')
        return 0;
    size_t digits = strspn(suffix + 1, "0123456789");
    return digits >= 1 && digits <= MAX_NUMBER_DIGITS && !suffix[1 + digits] ? atoi(suffix + 1)
                                                                             : -1;
}

static Device parse_device(const Operation *operation) {
    size_t length = strcspn(operation->device, ":");
    int number = parse_number(operation->device + length);
    for (size_t index = 0; index < COUNT_OF(backends); index++) {
        const Backend *backend = backends[index];
        bool has_number = backend == &cpu_backend ? number == 0 : number >= 0;
        if (has_number && strlen(backend->name) == length &&
            strncmp(backend->name, operation->device, length) == 0)
            return (Device){.backend = backend, .number = number};
    }
    fail("operation %s: this build has no device '%s'", operation->id, operation->device);
}

static void add_to_description(Devices *devices, const Device *device) {
    size_t length = strlen(devices->names);
    /* A copy, because gcc cannot tell that the two strings do not overlap. */
    char name[sizeof device->name];
    strcpy(name, device->name);
    snprintf(devices->names + length, sizeof devices->names - length, "%s%s", length ? " + " : "",
             name);
    devices->type = devices->type ? "mixed" : device->type;
}

Devices *devices_create(void) {
    Devices *devices = allocate(1, sizeof(Devices));
    devices->count = 1;
    devices->all[HOST].backend = &cpu_backend;
    cpu_backend.open(&devices->all[HOST]);
    return devices;
}

void devices_free(Devices *devices) {
    for (int index = 0; index < devices->count; index++)
        devices->all[index].backend->close(&devices->all[index]);
    free(devices);
}

Device *devices_open_for(Devices *devices, const Operation *operation) {
    Device wanted = parse_device(operation);
    if (wanted.backend == &cpu_backend && !devices->host_computes) {
        devices->host_computes = true;
        add_to_description(devices, &devices->all[HOST]);
    }
    for (int index = 0; index < devices->count; index++)
        if (devices->all[index].backend == wanted.backend &&
            devices->all[index].number == wanted.number)
            return &devices->all[index];
    if (devices->count == MAX_DEVICES)
        fail("a plan may use at most %d devices besides the CPU", MAX_DEVICES - 1);
    Device *device = &devices->all[devices->count++];
    *device = wanted;
    device->backend->open(device);
    add_to_description(devices, device);
    return device;
}

void devices_wait(Devices *devices) {
    for (int index = HOST + 1; index < devices->count; index++)
        devices->all[index].backend->wait(&devices->all[index]);
}
