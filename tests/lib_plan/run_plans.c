/* Reads many plans in one process, and runs the small ones among those that are accepted.
 *
 * The plans come on standard input, each ended by a zero byte, and each gets a line of output: why
 * it was refused, "ran" or "too large". With -DWITH_LIBFUZZER, libFuzzer supplies them instead.
 *
 * A refusal ends a real program. Link with --wrap for each __wrap_ function, so that
 * here it only releases what the reader held. */
#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <gemm.h>

#include "running/executor.h"

enum { MAX_WORDS = 1 << 21, MAX_WORK = 1 << 23, MAX_HELD = 1 << 20 };

static struct {
    bool is_reading;
    jmp_buf on_failure;
    char reason[1024];
    FILE *file;
    int block_count;
    void *blocks[MAX_HELD];
} reader;

void *__real_allocate(size_t count, size_t item_size);
void __real_free(void *block);
FILE *__real_open_file(const char *path, const char *mode);
int __real_fclose(FILE *file);

void __wrap_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader.reason, sizeof reader.reason, format, arguments);
    va_end(arguments);
    if (reader.is_reading)
        longjmp(reader.on_failure, 1);
    fprintf(stderr, "an accepted plan failed: %s\n", reader.reason);
    abort();
}

void *__wrap_allocate(size_t count, size_t item_size) {
    void *block = __real_allocate(count, item_size);
    if (reader.is_reading)
        reader.blocks[reader.block_count++] = block;
    return block;
}

void __wrap_free(void *block) {
    for (int index = 0; reader.is_reading && index < reader.block_count; index++)
        if (reader.blocks[index] == block)
            reader.blocks[index] = NULL;
    __real_free(block);
}

FILE *__wrap_open_file(const char *path, const char *mode) {
    return reader.file = __real_open_file(path, mode);
}

int __wrap_fclose(FILE *file) {
    reader.file = NULL;
    return __real_fclose(file);
}

static Plan *read_or_refuse(const char *path) {
    reader.block_count = 0;
    if (setjmp(reader.on_failure)) {
        reader.is_reading = false;
        if (reader.file)
            fclose(reader.file);
        while (reader.block_count)
            free(reader.blocks[--reader.block_count]);
        return NULL;
    }
    reader.is_reading = true;
    Plan *plan = plan_read(path);
    reader.is_reading = false;
    return plan;
}

/* Roughly the words that an operation touches, its scratch included. */
static double work_of(const Operation *operation) {
    const double size = view_size(operation->outputs);
    if (operation->kind == KIND_MATMUL)
        return size * operation->inputs->shape[operation->inputs->rank - 1];
    if (operation->kind < KIND_CONV || operation->kind > KIND_MAX_POOL_GRADIENT)
        return size + (operation->input_count ? view_size(operation->inputs) : 0);
    const Window w = window_of(operation);
    double height = w.height + w.pad_top + (double)w.out_height * w.stride_down +
                    (double)w.kernel_height * w.dilation_down;
    double width = w.width + w.pad_left + (double)w.out_width * w.stride_across +
                   (double)w.kernel_width * w.dilation_across;
    double taps = (double)w.kernel_height * w.kernel_width * w.out_channels;
    return (height * width + taps * w.out_height * w.out_width) * w.samples * w.channels;
}

static double move_to_cpu(Sequence *sequence) {
    double work = 0;
    for (int index = 0; index < sequence->count; index++) {
        strcpy(sequence->operations[index].device, "cpu");
        work += work_of(&sequence->operations[index]);
    }
    return work;
}

static void write_weights(const Plan *plan, const char *path) {
    FILE *file = fopen(path, "wb");
    for (int index = 0; index < plan->tensor_count; index++)
        for (int word = 0;
             plan->tensors[index].role <= ROLE_CONSTANT && word < plan->tensors[index].size;
             word++) {
            Word value = {.real = (float)(word % 7 - 3)};
            if (plan->tensors[index].type != TYPE_FLOAT)
                value.integer = word % 23 - 11;
            fwrite(&value, sizeof value, 1, file);
        }
    fclose(file);
}

/* Products and windows may load the rest of a vector past an operand's end. */
static size_t slack_of(const Operation *operation) {
    const Kind kind = operation->kind;
    return kind == KIND_MAP || kind == KIND_GATHER || kind == KIND_SCATTER ? 0 : CACHE_LINE_WORDS;
}

static void expose_operands(Word *arena, const Operation *operation) {
    for (int slot = 0; slot < operation->input_count + operation->output_count; slot++) {
        const Tensor *tensor = operation->inputs[slot].tensor;
        ASAN_UNPOISON_MEMORY_REGION(arena + tensor->offset,
                                    (tensor->size + slack_of(operation)) * sizeof(Word));
    }
}

/* The arena is one allocation, so all but an operation's own tensors and scratch is poisoned. */
static void run_fenced(Executor *executor, const Task *tasks, int count) {
    const Device *host = &executor->devices->all[HOST];
    void *block;
    size_t bytes;
    __asan_locate_address(host->state, NULL, 0, &block, &bytes);
    for (const Task *task = tasks; task < tasks + count; task += executor_run(executor, task)) {
        ASAN_POISON_MEMORY_REGION(block, bytes);
        ASAN_UNPOISON_MEMORY_REGION(host->memory + host->scratch,
                                    (task->scratch_words + slack_of(task->operation)) *
                                        sizeof(Word));
        for (int fused = 0; fused <= task->fused_count; fused++)
            expose_operands(host->memory, task[fused].operation);
    }
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
}

static const char *try_plan(const void *text, size_t size) {
    FILE *file = fopen("plan.txt", "wb");
    fwrite(text, 1, size, file);
    fclose(file);
    Plan *plan = read_or_refuse("plan.txt");
    if (!plan)
        return reader.reason;
    const bool is_small = plan->arena_words <= MAX_WORDS &&
                          move_to_cpu(&plan->step) + move_to_cpu(&plan->predict) <= MAX_WORK;
    if (is_small) {
        write_weights(plan, "weights.bin");
        Executor *executor = executor_create(plan, "weights.bin");
        run_fenced(executor, executor->step, plan->step.count);
        run_fenced(executor, executor->predict, plan->predict.count);
        executor_free(executor);
    }
    plan_free(plan);
    return is_small ? "ran" : "too large";
}

#ifdef WITH_LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *text, size_t size) {
    try_plan(text, size);
    return 0;
}
#else
int main(void) {
    char *text = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getdelim(&text, &capacity, '\0', stdin)) > 0; fflush(stdout))
        puts(try_plan(text, size - 1));
    free(text);
    gemm_shutdown();
    return 0;
}
#endif
