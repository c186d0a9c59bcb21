/* An open device: its queue and its buffers. */
#include "device.h"

#include "error.h"

#include <stdlib.h>

static int create_queue(GemmClDevice *device) {
    const Location *location = &device->location;
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)location->platform, 0};
    int32_t status;
    device->context = cl.CreateContext(properties, 1, &location->device, NULL, NULL, &status);
    if (status == CL_SUCCESS)
        device->queue = cl.CreateCommandQueue(device->context, location->device, 0, &status);
    return check(status, "open %s", device->info.name);
}

static int tile(GemmClDevice *device) {
    Variant usual = usual_variant(device->location.device, &device->info);
    return choose_tiling(&device->info, usual, &device->tiling);
}

GemmClDevice *gemm_cl_open(int index) {
    GemmClDevice *device = allocate_zeroed(sizeof *device);
    if (!device)
        return NULL;
    if (locate_device(index, &device->location) ||
        describe_device(device->location.device, &device->info) || tile(device) ||
        create_queue(device)) {
        gemm_cl_close(device);
        return NULL;
    }
    return device;
}

void gemm_cl_close(GemmClDevice *device) {
    if (!device)
        return;
    if (device->queue) {
        cl.Finish(device->queue);
        cl.ReleaseCommandQueue(device->queue);
    }
    gemm_cl_free_program(device->sgemm_program);
    if (device->context)
        cl.ReleaseContext(device->context);
    free(device);
}

GemmClBuffer *gemm_cl_allocate(GemmClDevice *device, size_t bytes) {
    int32_t status;
    /* OpenCL has no empty buffers. */
    Handle buffer =
        cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, bytes ? bytes : 1, NULL, &status);
    return check(status, "allocate %zu bytes", bytes) ? NULL : buffer;
}

void gemm_cl_free(GemmClDevice *device, GemmClBuffer *buffer) {
    (void)device;
    if (buffer)
        cl.ReleaseMemObject(buffer);
}

int gemm_cl_upload(GemmClDevice *device, GemmClBuffer *to, size_t offset_bytes, const void *from,
                   size_t bytes) {
    if (bytes == 0)
        return 0;
    int32_t status =
        cl.EnqueueWriteBuffer(device->queue, to, CL_TRUE, offset_bytes, bytes, from, 0, NULL, NULL);
    return check(status, "upload %zu bytes", bytes);
}

int gemm_cl_download(GemmClDevice *device, void *to, GemmClBuffer *from, size_t offset_bytes,
                     size_t bytes) {
    if (bytes == 0)
        return 0;
    int32_t status =
        cl.EnqueueReadBuffer(device->queue, from, CL_TRUE, offset_bytes, bytes, to, 0, NULL, NULL);
    return check(status, "download %zu bytes", bytes);
}

int gemm_cl_finish(GemmClDevice *device) {
    return check(cl.Finish(device->queue), "finish its work on %s", device->info.name);
}
