/* An OpenCL device, through lib-gemm. */
#include <gemm_opencl.h>
#include <stdlib.h>

#include "../device.h"
#include "../support.h"
#include "source.h"

/* One size for every launch: some drivers compile a kernel again for each size that they see. */
enum { PREFERRED_GROUP_SIZE = 128 };

typedef struct {
    GemmClDevice *handle;
    GemmClBuffer *memory;
    GemmClProgram *program;
    GemmClKernel *kernels[KERNEL_COUNT]; /* each made on first use */
    size_t group_size;
} State;

static void require(const Device *device, bool succeeded) {
    if (!succeeded)
        fail("opencl:%d: %s", device->number, gemm_cl_error());
}

static size_t at_most(size_t value, size_t limit) { return value < limit ? value : limit; }

static void open_device(Device *device) {
    GemmClInfo info;
    require(device, gemm_cl_device_info(device->number, &info) == 0);
    snprintf(device->name, sizeof device->name, "%s", info.name);
    device->type = info.type;

    State *state = device->state = allocate(1, sizeof(State));
    state->group_size =
        at_most(PREFERRED_GROUP_SIZE, at_most(info.max_group_size, info.max_group_sides[0]));
    state->handle = gemm_cl_open(device->number);
    require(device, state->handle);
    state->program = gemm_cl_build(state->handle, opencl_source, "-cl-std=CL1.2");
    require(device, state->program);
}

static void reserve(Device *device, size_t floats) {
    State *state = device->state;
    state->memory = gemm_cl_allocate(state->handle, floats * sizeof(float));
    if (!state->memory) /* a driver may cap one buffer at a quarter of the device's memory */
        fail("opencl:%d: no room for one buffer of %zu MiB (%s); try a smaller --batch_size",
             device->number, floats * sizeof(float) >> 20, gemm_cl_error());
}

static void close_device(Device *device) {
    State *state = device->state;
    gemm_cl_free_program(state->program);
    gemm_cl_free(state->handle, state->memory);
    gemm_cl_close(state->handle);
    free(state);
}

static void launch_kernel(Device *device, const Launch *launch) {
    State *state = device->state;
    GemmClKernel **kernel = &state->kernels[launch->kernel];
    if (!*kernel)
        *kernel = gemm_cl_kernel(state->program, opencl_kernel_names[launch->kernel]);
    require(device, *kernel);
    GemmClArgument arguments[] = {{&state->memory, sizeof state->memory},
                                  {launch->arguments, launch->argument_bytes},
                                  {&launch->items, sizeof launch->items}};
    size_t items = launch->items;
    size_t group_size = at_most(state->group_size, gemm_cl_kernel_group_size(*kernel));
    require(device,
            gemm_cl_launch(*kernel, COUNT_OF(arguments), arguments, 1, &items, &group_size) == 0);
}

static GemmClMatrix matrix_in(const State *state, Matrix matrix) {
    return (GemmClMatrix){state->memory, matrix.start, matrix.size, matrix.pitch};
}

static void multiply(Device *device, const Product *product) {
    State *state = device->state;
    GemmClProduct queued = {
        .transpose_a = product->transposes_a,
        .transpose_b = product->transposes_b,
        .m = product->m,
        .n = product->n,
        .k = product->k,
        .batch = product->count,
        .alpha = product->alpha,
        .beta = product->beta,
        .a = matrix_in(state, product_a(product)),
        .b = matrix_in(state, product_b(product)),
        .c = matrix_in(state, product_c(product)),
    };
    require(device, gemm_cl_sgemm(state->handle, &queued) == 0);
}

static void upload(Device *device, Place to, const float *from, int count) {
    State *state = device->state;
    require(device, gemm_cl_upload(state->handle, state->memory, to * sizeof(float), from,
                                   count * sizeof(float)) == 0);
}

static void download(Device *device, float *to, Place from, int count) {
    State *state = device->state;
    require(device, gemm_cl_download(state->handle, to, state->memory, from * sizeof(float),
                                     count * sizeof(float)) == 0);
}

static void wait_until_idle(Device *device) {
    State *state = device->state;
    require(device, gemm_cl_finish(state->handle) == 0);
}

const Backend opencl_backend = {
    .name = "opencl",
    .is_wide = true,
    .open = open_device,
    .reserve = reserve,
    .launch = launch_kernel,
    .multiply = multiply,
    .close = close_device,
    .upload = upload,
    .download = download,
    .wait = wait_until_idle,
};
