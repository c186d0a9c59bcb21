/* Times the predictions of the model that `ck stage` left in a folder. */
#include <gemm.h>
#include <plan_support.h>
#include <stdlib.h>
#include <string.h>

#include "layers.h"
#include "task.h"

enum { MAX_RUNS = 1000000 };

typedef struct {
    const char *folder;
    int runs;
    bool profiles;
} Arguments;

typedef struct {
    Plan *plan;
    Executor *executor;
} Model;

typedef struct {
    double load_ms, first_ms, median_ms, p90_ms, peak_memory_mb, max_error;
    Layers layers;
    Score score;
} Results;

static Arguments parse_arguments(int argc, char **argv) {
    Arguments given = {.folder = ".", .runs = 20};
    for (int index = 1; index < argc; index++) {
        const char *argument = argv[index], *text;
        if ((text = value_of(argument, "--folder=")))
            given.folder = text;
        else if ((text = value_of(argument, "--runs=")))
            given.runs = (int)parse_integer(argument, text, 1, MAX_RUNS);
        else if (!strcmp(argument, "--profile=yes") || !strcmp(argument, "--profile=no"))
            given.profiles = !strcmp(argument, "--profile=yes");
        else
            fail("unknown argument %s; usage: [--folder=DIR] [--runs=N] [--profile=yes]", argument);
    }
    return given;
}

/* The inputs keep their values, but a device has to fetch them again, as it would new ones. */
static void renew_inputs(void *context) {
    const Model *model = context;
    for (int index = 0; index < model->plan->input_count; index++)
        executor_input(model->executor, &model->plan->inputs[index]);
}

static double time_prediction(Model *model) {
    double start_ms = machine_clock_ms();
    renew_inputs(model);
    executor_predict(model->executor);
    return machine_clock_ms() - start_ms;
}

static void time_predictions(Model *model, int runs, Results *results) {
    float *durations_ms = allocate(runs, sizeof(float));
    results->first_ms = time_prediction(model);
    for (int run = 0; run < runs; run++)
        durations_ms[run] = (float)time_prediction(model);
    results->median_ms = sort_for_median(durations_ms, runs);
    results->p90_ms = durations_ms[divide_up(9 * runs, 10) - 1];
    results->peak_memory_mb = machine_peak_memory_mb();
    free(durations_ms);
}

static void write_report(const char *path, const Model *model, const Task *task,
                         const Results *results) {
    FILE *file = open_file(path, "w");
    fputs("{\n", file);
    fprintf(file, "  \"inference_ms\": %.6g,\n", results->median_ms);
    fprintf(file, "  \"inference_p90_ms\": %.6g,\n", results->p90_ms);
    fprintf(file, "  \"first_inference_ms\": %.6g,\n", results->first_ms);
    fprintf(file, "  \"load_ms\": %.6g,\n", results->load_ms);
    fprintf(file, "  \"peak_memory_mb\": %.1f,\n", results->peak_memory_mb);
    fprintf(file, "  \"max_error\": %.3g,\n", results->max_error);
    write_json_text(file, "reference", task->reference);
    if (results->score.labelled) {
        fprintf(file, "  \"accuracy\": %.9g,\n", results->score.correct / results->score.labelled);
        fprintf(file, "  \"labels_scored\": %.0f,\n", results->score.labelled);
    }
    if (results->layers.all)
        layers_write_json(&results->layers, file);
    write_json_text(file, "input_shapes", task->shapes);
    write_json_text(file, "engine", "native");
    write_json_text(file, "device_name", executor_device_name(model->executor));
    fprintf(file, "  \"threads\": %d\n}\n", gemm_num_threads());
    finish_writing(file, path);
}

int main(int argc, char **argv) {
    program_name = "infer-bench";
    Arguments given = parse_arguments(argc, argv);
    Task task = task_read(given.folder);

    double start_ms = machine_clock_ms();
    Model model = {.plan = plan_read(path_in(given.folder, "plan.txt"))};
    model.executor = executor_create(model.plan, path_in(given.folder, "weights.bin"));
    Results results = {.load_ms = machine_clock_ms() - start_ms};

    task_load_inputs(&task, model.plan, model.executor);
    time_predictions(&model, given.runs, &results);
    results.max_error = task_check_outputs(&task, model.plan, model.executor);
    if (given.profiles) {
        double *operation_ms = executor_time_operations(model.executor, renew_inputs, &model);
        results.layers = layers_read(path_in(given.folder, "layers.txt"), operation_ms,
                                     model.plan->predict.count);
        layers_print(&results.layers);
        free(operation_ms);
    }
    if (task.batches > 0)
        results.score = task_score(&task, model.plan, model.executor);
    write_report("tmp-ck-timer.json", &model, &task, &results);

    free(results.layers.all);
    executor_free(model.executor);
    plan_free(model.plan);
    gemm_shutdown();
    return 0;
}
