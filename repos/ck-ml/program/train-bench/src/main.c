/* Trains the model whose plan, weights and data `ck lower` left in a folder. */
#include <gemm.h>
#include <plan_support.h>

#include "training.h"

typedef struct {
    const Run *run;
    Batches batches;
} Feed;

static void feed_batch(void *context) {
    Feed *feed = context;
    samples_gather(&feed->run->train, batches_next(&feed->batches), feed->run->executor);
}

static void write_profile(FILE *file, const Run *run) {
    Feed feed = {run, batches_create(run->train.count, run->plan->labels.rows, 0)};
    executor_write_profile(run->executor, file, feed_batch, &feed);
    batches_free(&feed.batches);
}

static void write_report(const char *path, const Run *run, const Training *training,
                         const Options *options) {
    FILE *file = open_file(path, "w");
    fputs("{\n", file);
    fprintf(file, "  \"step_ms\": %.6g,\n", training->step_ms);
    /* A coarse clock can time a tiny step as zero, and JSON has no infinity. */
    if (training->step_ms > 0)
        fprintf(file, "  \"samples_per_s\": %.1f,\n",
                run->plan->labels.rows * 1e3 / training->step_ms);
    fprintf(file, "  \"first_loss\": %.9g,\n", training->first_loss);
    fprintf(file, "  \"final_loss\": %.9g,\n", training->final_loss);
    fprintf(file, "  \"test_loss\": %.9g,\n", training->test.loss);
    if (run->plan->dataset.loss != LOSS_SQUARED)
        fprintf(file, "  \"test_accuracy\": %.9g,\n", training->test.accuracy);
    if (options->target_accuracy)
        fprintf(file, "  \"reached_target\": %s,\n", training->reached_target ? "true" : "false");
    if (training->reached_target)
        fprintf(file, "  \"time_to_target_s\": %.6g,\n", training->time_to_target_s);
    fprintf(file, "  \"peak_memory_mb\": %.1f,\n", machine_peak_memory_mb());
    write_json_text(file, "precision", "float32");
    write_json_text(file, "device_name", executor_device_name(run->executor));
    write_json_text(file, "device_type", executor_device_type(run->executor));
    write_json_text(file, "data", run->train.synthetic ? "synthetic" : "dataset");
    write_json_text(file, "gemm_kernel", gemm_kernel_name());
    fprintf(file, "  \"threads\": %d,\n", gemm_num_threads());
    if (options->profiles)
        write_profile(file, run);
    fprintf(file, "  \"steps\": %d\n}\n", training->steps);
    finish_writing(file, path);
}

int main(int argc, char **argv) {
    program_name = "train-bench";
    Options options = options_parse(argc, argv);
    Run run = {.plan = plan_read(path_in(options.folder, "plan.txt"))};
    const Dataset *dataset = &run.plan->dataset;
    if (dataset->train_count == 0)
        fail("plan.txt has no dataset to train on");
    run.train = samples_open(path_in(options.folder, "train.bin"), dataset->train_count, run.plan);
    run.test = samples_open(path_in(options.folder, "test.bin"), dataset->test_count, run.plan);
    run.executor = executor_create(run.plan, path_in(options.folder, "weights.bin"));

    Training training = train(&run, &options);
    if (options.save_path)
        executor_save_weights(run.executor, options.save_path);
    write_report("tmp-ck-timer.json", &run, &training, &options);

    executor_free(run.executor);
    samples_close(&run.test);
    samples_close(&run.train);
    plan_free(run.plan);
    gemm_shutdown();
    return 0;
}
