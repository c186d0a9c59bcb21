/* An OpenCL device, through lib-gemm. */
#include <gemm_opencl.h>
#include <stdlib.h>
#include <string.h>

#include "source.h"

typedef struct {
    Gpu gpu;
    GemmClDevice *handle;
    GemmClBuffer *memory, *maps;
    GemmClProgram *program;
    GemmClKernel *kernels[KERNEL_COUNT];
} State;

static void require(const Device *device, bool succeeded) {
    if (!succeeded)
        fail("opencl:%d: %s", device->number, gemm_cl_error());
}

static size_t group_size(const State *state) {
    return (size_t)state->gpu.group_side * state->gpu.group_side;
}

static GemmClMatrix matrix_in(const State *state, SgemmMatrix matrix) {
    return (GemmClMatrix){state->memory, matrix.start, matrix.batch_stride, matrix.layout.leading};
}

static void multiply(Device *device, const Sgemm *sgemm) {
    State *state = device->state;
    GemmClProduct product = {.transpose_a = sgemm->a.layout.is_transposed,
                             .transpose_b = sgemm->b.layout.is_transposed,
                             .m = sgemm->rows,
                             .n = sgemm->columns,
                             .k = sgemm->depth,
                             .batch = sgemm->batch,
                             .alpha = 1,
                             .a = matrix_in(state, sgemm->a),
                             .b = matrix_in(state, sgemm->b),
                             .c = matrix_in(state, sgemm->c)};
    require(device, gemm_cl_sgemm(state->handle, &product) == 0);
}

static void launch_kernel(Device *device, const Launch *launch) {
    State *state = device->state;
    if (launch->kernel == KERNEL_SGEMM) {
        multiply(device, &launch->arguments.sgemm);
        return;
    }
    GemmClArgument arguments[] = {
        {&state->memory, sizeof state->memory},
        {&state->maps, sizeof state->maps},
        {&launch->arguments, opencl_signatures[launch->kernel].argument_bytes}};
    size_t size = group_size(state), items = launch->groups * size;
    require(device, gemm_cl_launch(state->kernels[launch->kernel], COUNT_OF(arguments), arguments,
                                   1, &items, &size) == 0);
}

/* Returns whether every kernel can run in groups of the size that it was built for. One that needs
 * many registers allows fewer items than its device does. */
static bool build_kernels(Device *device) {
    State *state = device->state;
    char options[128];
    snprintf(options, sizeof options,
             "-cl-std=CL1.2 -w -DGROUP_SIDE=%d -DSQUARE=%d "
             "-DMAX_RANK=%d -DMAX_OPERANDS=%d -DMAX_INSTRUCTIONS=%d",
             state->gpu.group_side, state->gpu.square, MAX_RANK, MAX_OPERANDS, MAX_INSTRUCTIONS);
    gemm_cl_free_program(state->program);
    state->program = gemm_cl_build(state->handle, opencl_source, options);
    require(device, state->program);
    for (int index = 0; index < KERNEL_COUNT; index++) {
        state->kernels[index] = gemm_cl_kernel(state->program, opencl_signatures[index].name);
        require(device, state->kernels[index]);
        if (gemm_cl_kernel_group_size(state->kernels[index]) < group_size(state))
            return false;
    }
    return true;
}

static void open_device(Device *device) {
    GemmClInfo info;
    require(device, gemm_cl_device_info(device->number, &info) == 0);
    snprintf(device->name, sizeof device->name, "%s", info.name);
    device->type = info.type;

    State *state = device->state = allocate(1, sizeof(State));
    /* A CPU runs a group's items in turn, and gains nothing from large groups or from many. */
    bool is_cpu = strcmp(info.type, "cpu") == 0;
    state->gpu = (Gpu){.launch = launch_kernel,
                       .group_side = is_cpu ? 8 : 16,
                       .square = 4,
                       .busy_groups = is_cpu ? 32 : 256};
    gpu_apply_settings(device, "opencl-plan", true);
    state->handle = gemm_cl_open(device->number);
    require(device, state->handle);
    while (group_size(state) > info.max_group_size || group_size(state) > info.max_group_sides[0] ||
           !build_kernels(device))
        if (!(state->gpu.group_side /= 2))
            fail("opencl:%d: the device allows no work-group", device->number);
}

static void reserve(Device *device, size_t words) {
    State *state = device->state;
    state->memory = gemm_cl_allocate(state->handle, words * sizeof(Word));
    if (!state->memory) /* a driver may cap one buffer at a quarter of the device's memory */
        fail("opencl:%d: no room for one buffer of %zu MiB (%s); try a smaller --batch_size",
             device->number, words * sizeof(Word) >> 20, gemm_cl_error());
    size_t bytes = state->gpu.map_count * sizeof(Map);
    state->maps = gemm_cl_allocate(state->handle, bytes);
    require(device, state->maps);
    require(device, gemm_cl_upload(state->handle, state->maps, 0, state->gpu.maps, bytes) == 0);
}

static void close_device(Device *device) {
    State *state = device->state;
    gemm_cl_free_program(state->program);
    gemm_cl_free(state->handle, state->memory);
    gemm_cl_free(state->handle, state->maps);
    gemm_cl_close(state->handle);
    free(state->gpu.maps);
    free(state);
}

static void upload(Device *device, size_t to, const Word *from, size_t count) {
    State *state = device->state;
    require(device, gemm_cl_upload(state->handle, state->memory, to * sizeof(Word), from,
                                   count * sizeof(Word)) == 0);
}

static void download(Device *device, Word *to, size_t from, size_t count) {
    State *state = device->state;
    require(device, gemm_cl_download(state->handle, to, state->memory, from * sizeof(Word),
                                     count * sizeof(Word)) == 0);
}

static void wait_until_idle(Device *device) {
    State *state = device->state;
    require(device, gemm_cl_finish(state->handle) == 0);
}

const Backend opencl_backend = {
    .name = "opencl",
    .kernels = gpu_kernels,
    .open = open_device,
    .reserve = reserve,
    .close = close_device,
    .upload = upload,
    .download = download,
    .wait = wait_until_idle,
};
