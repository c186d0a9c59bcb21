/* The host as a back end. */
#include "cpu.h"

#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

/* Below the first, handing work to a thread costs more than doing it. Above the second, smaller
 * parts let a fast core take over from a slow one. */
enum { MIN_PART_WORK = 16384, LARGE_PART_WORK = 1 << 20, MAX_PARTS_PER_THREAD = 4 };
enum { HUGE_PAGE_BYTES = 1 << 21 };

const Vectors *cpu_vectors(void) {
#ifdef __x86_64__
    if (strcmp(gemm_kernel_name(), "avx512") == 0)
        return &vectors_avx512;
    if (strcmp(gemm_kernel_name(), "avx2") == 0)
        return &vectors_avx2;
#endif
    return &vectors_baseline;
}

int count_parts(int64_t units, double work) {
    int threads = gemm_num_threads(), parts = threads;
    if (work < (double)threads * MIN_PART_WORK)
        parts = larger((int)(work / MIN_PART_WORK), 1);
    while (threads > 1 && parts < threads * MAX_PARTS_PER_THREAD &&
           work > (double)(parts + threads) * LARGE_PART_WORK)
        parts += threads;
    return units < parts ? (int)units : parts;
}

/* With calloc, a page that no operation touches takes no memory. */
static void *allocate_aligned(void **block, size_t head, size_t bytes) {
    size_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : sizeof(Word[CACHE_LINE_WORDS]);
    if (!(*block = calloc(head + bytes + alignment, 1)))
        fail("not enough memory for %zu MiB; try a smaller --batch_size", bytes >> 20);
    void *start = (void *)round_up((uintptr_t)*block + head, alignment);
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE_BYTES)
        madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

void *allocate_state(Task *task, size_t bytes, size_t words, float **kept) {
    float *start = allocate_aligned(&task->state, bytes, words * sizeof(Word));
    *kept = words ? start : NULL;
    return task->state;
}

static void open_host(Device *device) {
    machine_processor_name(device->name, sizeof device->name);
    device->type = "cpu";
}

static void reserve(Device *device, size_t words) {
    device->memory = allocate_aligned(&device->state, 0, (words + CACHE_LINE_WORDS) * sizeof(Word));
}

static void close_host(Device *device) { free(device->state); }

static Kernel convolution_kernel(const Task *task) {
    Window window = window_of(task->operation);
    if (window.groups == window.channels && window.groups == window.out_channels)
        return (Kernel){channelwise_prepare, channelwise_run};
    return winograd_suits(&window) ? (Kernel){winograd_prepare, winograd_run}
                                   : (Kernel){conv_prepare, conv_run};
}

static void prepare_convolution(Task *task) { convolution_kernel(task).prepare(task); }

static void run_convolution(const Task *task) { convolution_kernel(task).run(task); }

static void prepare_product(Task *task) {
    if (!bands_prepare(task))
        matmul_prepare(task);
}

static void run_product(const Task *task) {
    (task[task->fused_count].operation->kind == KIND_MATMUL && task->fused_count
         ? bands_run
         : matmul_run)(task);
}

static const Kernel kernels[KIND_COUNT] = {
    [KIND_MAP] = {map_prepare, map_run},
    [KIND_MATMUL] = {prepare_product, run_product},
    [KIND_CONV] = {prepare_convolution, run_convolution},
    [KIND_CONV_DATA] = {prepare_convolution, run_convolution},
    [KIND_CONV_WEIGHTS] = {prepare_convolution, run_convolution},
    [KIND_MAX_POOL] = {channelwise_prepare, channelwise_run},
    [KIND_MAX_POOL_GRADIENT] = {channelwise_prepare, channelwise_run},
    [KIND_GATHER] = {NULL, gather_run},
    [KIND_SCATTER] = {NULL, scatter_run},
};

const Backend cpu_backend = {
    .name = "cpu", .kernels = kernels, .open = open_host, .reserve = reserve, .close = close_host};
