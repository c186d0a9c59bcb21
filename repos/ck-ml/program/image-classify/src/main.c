/* Classifies an image with the model that `ck freeze` left in a folder. */
#include <gemm.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "predictions.h"
#include "preprocessing.h"
#include <plan.h>
#include <plan_support.h>

enum { MAX_RUNS = 1000000 };

static const char usage[] =
    "--model_folder=DIR --image=FILE [--top=N] [--runs=N] [--heading=TEXT] [--save_input=FILE]";

typedef struct {
    const char *model_folder, *image, *heading, *save_input;
    int top, runs;
} Arguments;

typedef struct {
    double preprocess_ms, load_ms, first_inference_ms, inference_ms;
} Times;

static Arguments parse_arguments(int argc, char **argv) {
    Arguments given = {.top = 5, .runs = 5};
    for (int index = 1; index < argc; index++) {
        const char *argument = argv[index], *text;
        if ((text = value_of(argument, "--model_folder=")))
            given.model_folder = text;
        else if ((text = value_of(argument, "--image=")))
            given.image = text;
        else if ((text = value_of(argument, "--heading=")))
            given.heading = text;
        else if ((text = value_of(argument, "--save_input=")))
            given.save_input = text;
        else if ((text = value_of(argument, "--top=")))
            given.top = (int)parse_integer(argument, text, 1, INT_MAX);
        else if ((text = value_of(argument, "--runs=")))
            given.runs = (int)parse_integer(argument, text, 1, MAX_RUNS);
        else
            fail("unknown argument %s; usage: %s", argument, usage);
    }
    if (!given.model_folder || !given.image)
        fail("usage: %s", usage);
    return given;
}

static double lap_ms(void) {
    static double previous;
    double now = machine_clock_ms(), elapsed = now - previous;
    previous = now;
    return elapsed;
}

static double median_inference_ms(Executor *executor, int runs) {
    float *durations_ms = allocate(runs, sizeof(float));
    lap_ms();
    for (int run = 0; run < runs; run++) {
        executor_predict(executor);
        durations_ms[run] = (float)lap_ms();
    }
    double median = sort_for_median(durations_ms, runs);
    free(durations_ms);
    return median;
}

static void write_report(const char *path, const Executor *executor, Times times, Prediction best) {
    FILE *file = open_file(path, "w");
    fputs("{\n", file);
    fprintf(file, "  \"class_index\": %d,\n", best.index);
    fprintf(file, "  \"probability\": %.6g,\n", best.probability);
    fprintf(file, "  \"inference_ms\": %.6g,\n", times.inference_ms);
    fprintf(file, "  \"first_inference_ms\": %.6g,\n", times.first_inference_ms);
    fprintf(file, "  \"load_ms\": %.6g,\n", times.load_ms);
    fprintf(file, "  \"preprocess_ms\": %.6g,\n", times.preprocess_ms);
    fprintf(file, "  \"peak_memory_mb\": %.1f,\n", machine_peak_memory_mb());
    write_json_text(file, "engine", "native");
    write_json_text(file, "device_name", executor_device_name(executor));
    fprintf(file, "  \"threads\": %d\n}\n", gemm_num_threads());
    finish_writing(file, path);
}

static void classify(const Arguments *given, const float *input, int floats, Times times) {
    Plan *plan = plan_read(path_in(given->model_folder, "plan.txt"));
    if (plan->input_count != 1 || plan->inputs->rows != 1 || plan->inputs->columns != floats)
        fail("plan.txt and preprocessing.txt in %s are not of one model", given->model_folder);
    Executor *executor = executor_create(plan, path_in(given->model_folder, "weights.bin"));
    Predictions predictions =
        predictions_create(path_in(given->model_folder, "labels.txt"), plan->outputs->tensor->size);
    memcpy(executor_input(executor, plan->inputs), input, floats * sizeof(float));
    times.load_ms = lap_ms();

    executor_predict(executor);
    times.first_inference_ms = lap_ms();
    times.inference_ms = median_inference_ms(executor, given->runs);

    predictions_rank(&predictions, &executor_output(executor, plan->outputs)->real);
    if (given->heading)
        puts(given->heading);
    for (int rank = 0; rank < smaller(given->top, predictions.count); rank++)
        printf("%.4f - %s\n", predictions.all[rank].probability, predictions.all[rank].label);
    write_report("tmp-ck-timer.json", executor, times, predictions.all[0]);

    predictions_free(&predictions);
    executor_free(executor);
    plan_free(plan);
    gemm_shutdown();
}

static void save_input(const char *path, const float *input, int floats) {
    FILE *file = open_file(path, "wb");
    fwrite(input, sizeof(float), floats, file);
    finish_writing(file, path);
}

int main(int argc, char **argv) {
    program_name = "image-classify";
    Arguments given = parse_arguments(argc, argv);
    Preprocessing how = preprocessing_read(path_in(given.model_folder, "preprocessing.txt"));
    int floats = preprocessing_floats(&how);
    float *input = allocate(floats, sizeof(float));

    lap_ms();
    Picture picture = picture_read(given.image);
    preprocess(&how, &picture, input);
    picture_free(&picture);
    Times times = {.preprocess_ms = lap_ms()};

    if (given.save_input)
        save_input(given.save_input, input, floats);
    else
        classify(&given, input, floats, times);
    free(input);
    return 0;
}
