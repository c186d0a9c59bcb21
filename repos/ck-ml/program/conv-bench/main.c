/* Times a convolution and its two gradients on a device, and checks them against the CPU's. */
#include <plan.h>
#include <plan_support.h>
#include <stdlib.h>

enum { MIN_RUNS = 3, MAX_RUNS = 10000, KERNEL_SIDE = 3 };

/* The tensors, of which the first three are given. The port keeps the rest on the device. */
enum { X, DY, FILTERS, Y, DX, DFILTERS, PORT, TENSOR_COUNT };

typedef struct {
    int samples, side, channels;
} Layer;

static void write_view(FILE *file, Layer layer, int tensor) {
    bool is_filters = tensor == FILTERS || tensor == DFILTERS;
    int first = is_filters ? KERNEL_SIDE : layer.samples;
    int second = is_filters ? KERNEL_SIDE : layer.side;
    int third = is_filters ? layer.channels : layer.side, last = layer.channels;
    fprintf(file, " %d 0 4 %d %d %d %d %d %d %d 1", tensor, first, second * third * last, second,
            third * last, third, last, last);
}

static void write_tensors(FILE *file, Layer layer) {
    size_t image = (size_t)layer.samples * layer.side * layer.side * layer.channels;
    size_t filters = (size_t)KERNEL_SIDE * KERNEL_SIDE * layer.channels * layer.channels;
    size_t sizes[TENSOR_COUNT] = {image, image, filters, image, image, filters, 1};
    size_t offsets[TENSOR_COUNT + 1] = {0};
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++)
        offsets[tensor + 1] = offsets[tensor] + round_up(sizes[tensor], CACHE_LINE_WORDS);
    fprintf(file, "arena %zu\ntensors %d\n", offsets[TENSOR_COUNT], TENSOR_COUNT);
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++)
        fprintf(file, "t%d float state %zu %zu\n", tensor, offsets[tensor], sizes[tensor]);
}

static Plan *make_plan(Layer layer, const char *device) {
    static const char *const kinds[] = {"conv", "conv_data", "conv_weights"};
    static const int operands[][3] = {{X, FILTERS, Y}, {DY, FILTERS, DX}, {X, DY, DFILTERS}};
    FILE *file = open_file("plan.txt", "w");
    fputs("ck-plan 2\n", file);
    write_tensors(file, layer);
    fprintf(file, "ports 1\noutput %d 1\npredict 3\n", PORT);
    for (int index = 0; index < 3; index++) {
        fprintf(file, "%s/forward %s %s 2 1", kinds[index], device, kinds[index]);
        for (int slot = 0; slot < 3; slot++)
            write_view(file, layer, operands[index][slot]);
        fputs(" 7 1 1 1 1 1 1 1\n", file);
    }
    finish_writing(file, "plan.txt");
    return plan_read("plan.txt");
}

/* Small whole numbers multiply and add without rounding, so the check needs no tolerance. */
static Executor *run_once(const Plan *plan) {
    finish_writing(open_file("weights.bin", "wb"), "weights.bin");
    Executor *executor = executor_create(plan, "weights.bin");
    uint32_t state = 1;
    for (const Tensor *tensor = plan->tensors; tensor < plan->tensors + Y; tensor++) {
        Word *words = executor_input(executor, &(Port){.tensor = tensor});
        for (int index = 0; index < tensor->size; index++) {
            state = state * 1664525 + 1013904223;
            words[index].real = (int)(state >> 24) % 5 - 2;
        }
    }
    executor_predict(executor);
    return executor;
}

static void check(Executor *executor, const Plan *plan, Layer layer) {
    Plan *on_cpu = make_plan(layer, "cpu");
    Executor *reference = run_once(on_cpu);
    for (int tensor = Y; tensor < PORT; tensor++) {
        const Word *actual = executor_output(executor, &(Port){.tensor = &plan->tensors[tensor]});
        const Word *right = executor_output(reference, &(Port){.tensor = &on_cpu->tensors[tensor]});
        for (int index = 0; index < plan->tensors[tensor].size; index++)
            if (actual[index].real != right[index].real)
                fail("the device's answer is wrong");
    }
    executor_free(reference);
    plan_free(on_cpu);
}

static double median_ms(Executor *executor, double duration_ms) {
    static float times_ms[MAX_RUNS];
    int count = 0;
    double end_ms = machine_clock_ms() + duration_ms;
    while (count < MIN_RUNS || (count < MAX_RUNS && machine_clock_ms() < end_ms)) {
        double start_ms = machine_clock_ms();
        executor_predict(executor);
        times_ms[count++] = (float)(machine_clock_ms() - start_ms);
    }
    return sort_for_median(times_ms, count);
}

int main(int argc, char **argv) {
    program_name = "conv-bench";
    if (argc != 6)
        fail("usage: conv-bench SAMPLES SIDE CHANNELS SECONDS DEVICE");
    Layer layer = {atoi(argv[1]), atoi(argv[2]), atoi(argv[3])};
    Plan *plan = make_plan(layer, argv[5]);
    Executor *executor = run_once(plan);
    printf("%s (%s)\n", executor_device_name(executor), executor_device_type(executor));
    double layer_ms = median_ms(executor, 1e3 * atof(argv[4]));
    check(executor, plan, layer);
    double flops = 3 * 2.0 * plan->tensors[Y].size * KERNEL_SIDE * KERNEL_SIDE * layer.channels;
    printf("%.5g ms, %.5g GFLOPS\nPASSED\n", layer_ms, 1e-6 * flops / layer_ms);
    executor_free(executor);
    plan_free(plan);
    return 0;
}
