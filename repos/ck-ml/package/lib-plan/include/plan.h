/* lib-plan: reads a plan, and runs it on the CPU, OpenCL devices and CUDA GPUs.
 *
 * docs/plan.md describes the file and what each operation computes. A run is one short process, so
 * every error ends it with one line and status 1. */
#ifndef PLAN_H
#define PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Every element of every tensor is one of these. A boolean is an integer that is 0 or 1. */
typedef union {
    float real;
    int32_t integer;
} Word;

typedef enum { TYPE_FLOAT, TYPE_INT, TYPE_BOOL } Type;

/* Parameters and constants are in the weights file, and state starts as zeros. */
typedef enum { ROLE_PARAMETER, ROLE_CONSTANT, ROLE_STATE, ROLE_VALUE } Role;

typedef struct {
    Type type;
    Role role;
    size_t offset; /* in words from the start of the arena */
    int size;
} Tensor;

/* A tensor that the caller writes or reads, as a row-major matrix. */
typedef struct {
    const Tensor *tensor; /* NULL if the plan has no such port */
    int rows, columns;
} Port;

typedef enum { LOSS_CROSS_ENTROPY, LOSS_BINARY, LOSS_SQUARED } Loss;

enum { MAX_PORTS = 64, MAX_SCALED_CHANNELS = 4 };

/* Value i of a sample's first input is scaled as channel `i / repeat % channels`. */
typedef struct {
    int train_count, test_count; /* 0 if the plan only predicts */
    Loss loss;
    int repeat, channels;
    float scales[MAX_SCALED_CHANNELS], shifts[MAX_SCALED_CHANNELS];
} Dataset;

typedef struct Operation Operation;

typedef struct {
    int count;
    Operation *operations;
} Sequence;

typedef struct {
    size_t arena_words;
    int tensor_count;
    Tensor *tensors;
    int input_count, output_count;
    Port inputs[MAX_PORTS], outputs[MAX_PORTS];
    Port labels, loss, test_loss, rate, step_number;
    Dataset dataset;
    Sequence step, predict;
} Plan;

Plan *plan_read(const char *path);
void plan_free(Plan *plan);

typedef struct Executor Executor;

/* Opens the plan's devices, and loads its parameters and constants. */
Executor *executor_create(const Plan *plan, const char *weights_path);
void executor_free(Executor *executor);
void executor_save_weights(Executor *executor, const char *path);

/* The host's memory for an input or the labels, to fill before the next step or prediction. */
Word *executor_input(Executor *executor, const Port *port);

/* Takes one step, and returns the batch's loss before it. Both end with every device idle. */
float executor_train(Executor *executor, float learning_rate);
void executor_predict(Executor *executor);

/* An output or the test loss of the last prediction. */
const Word *executor_output(Executor *executor, const Port *port);

/* The devices' own names, and "cpu", "gpu", "accelerator" or "mixed". */
const char *executor_device_name(const Executor *executor);
const char *executor_device_type(const Executor *executor);

/* Times each operation of a step, or of a prediction if the plan has no step, and writes the
 * member "profile" of a JSON object. `fill` writes the inputs before each round. It trains on. */
void executor_write_profile(Executor *executor, FILE *file, void (*fill)(void *), void *context);

/* Gives the same medians, one for each operation; release them with free. */
double *executor_time_operations(Executor *executor, void (*fill)(void *), void *context);

#endif
