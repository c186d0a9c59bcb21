/* Numbers the devices of all platforms, and reads their limits. */
#include "device.h"
#include "error.h"

#include <string.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, MAX_DIMENSIONS = 16 };

typedef struct {
    Location locations[MAX_DEVICES];
    int count;
} Listing;

static int is_listed(const Listing *listing, Handle device) {
    for (int index = 0; index < listing->count; index++)
        if (listing->locations[index].device == device)
            return 1;
    return 0;
}

static void add_devices(Listing *listing, Handle platform, uint64_t type) {
    Handle devices[MAX_DEVICES];
    uint32_t count = 0;
    if (cl.GetDeviceIDs(platform, type, MAX_DEVICES, devices, &count) != CL_SUCCESS)
        return;
    for (uint32_t index = 0; index < count && index < MAX_DEVICES; index++)
        if (listing->count < MAX_DEVICES && !is_listed(listing, devices[index]))
            listing->locations[listing->count++] = (Location){platform, devices[index]};
}

static int list_devices(Listing *listing) {
    static const uint64_t TYPES[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                     CL_DEVICE_TYPE_CPU};
    Handle platforms[MAX_PLATFORMS];
    uint32_t count = 0;
    listing->count = 0;
    if (load_opencl() ||
        check(cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count), "list its platforms"))
        return -1;
    for (size_t type = 0; type < sizeof TYPES / sizeof *TYPES; type++)
        for (uint32_t index = 0; index < count && index < MAX_PLATFORMS; index++)
            add_devices(listing, platforms[index], TYPES[type]);
    return listing->count ? 0 : fail("no OpenCL device: a driver is installed, but it finds none");
}

int locate_device(int index, Location *location) {
    Listing listing;
    if (list_devices(&listing))
        return -1;
    if (index < 0 || index >= listing.count)
        return fail("no OpenCL device %d: found %d, numbered from 0", index, listing.count);
    *location = listing.locations[index];
    return 0;
}

/* A device that claims several types, as simulators do, must not pass for a GPU. */
static const char *type_name(uint64_t type) {
    if (type & CL_DEVICE_TYPE_CPU)
        return "cpu";
    return type & CL_DEVICE_TYPE_GPU ? "gpu" : "accelerator";
}

static int query(Handle device, uint32_t property, size_t bytes, void *value) {
    return check(cl.GetDeviceInfo(device, property, bytes, value, NULL), "describe a device");
}

int describe_device(Handle device, GemmClInfo *info) {
    uint64_t type, local_bytes;
    size_t sides[MAX_DIMENSIONS] = {1, 1, 1};
    memset(info, 0, sizeof *info);
    if (query(device, CL_DEVICE_NAME, sizeof info->name - 1, info->name) ||
        query(device, CL_DEVICE_TYPE, sizeof type, &type) ||
        query(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t), &info->max_group_size) ||
        query(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides) ||
        query(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes))
        return -1;
    info->type = type_name(type);
    info->local_memory_bytes = (size_t)local_bytes;
    memcpy(info->max_group_sides, sides, sizeof info->max_group_sides);
    return 0;
}

/* Mali says that its local memory is global. Adreno has some, but is known by its name. */
Variant usual_variant(Handle device, const GemmClInfo *info) {
    uint32_t local_type = 0;
    if (strcmp(info->type, "cpu") == 0)
        return FOR_CPU;
    cl.GetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_TYPE, sizeof local_type, &local_type, NULL);
    return local_type == CL_GLOBAL || strstr(info->name, "Adreno") ? FOR_MOBILE : FOR_GPU;
}

int gemm_cl_device_count(void) {
    Listing listing;
    return list_devices(&listing) ? -1 : listing.count;
}

int gemm_cl_device_info(int index, GemmClInfo *info) {
    Location location;
    return locate_device(index, &location) ? -1 : describe_device(location.device, info);
}
