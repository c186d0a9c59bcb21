/* What a back end provides: one block of words, and a kernel for each kind of operation. Kernels
 * work on that block in the order in which they are run. Any failure ends the run. */
#ifndef DEVICE_H
#define DEVICE_H

#include "../format/operation.h"

typedef struct Device Device;

/* An operation on its device. */
typedef struct {
    const Operation *operation;
    Device *device;
    bool only_predicts; /* whether the plan has no step, so that no weight ever changes */

    /* The tasks of a sequence are one array. Unless this is 0, what this one writes is used only by
     * the next so many, which are on its device. A kernel may then do the work of the next
     * `fused_count` too, and leave all but the last one's outputs unwritten. */
    int reach, fused_count;

    size_t scratch_words; /* what the kernel needs of the scratch, which all tasks share */
    void *state;          /* the kernel's own; it is released with free */
} Task;

typedef struct {
    void (*prepare)(Task *task); /* once, before there is any memory; may be NULL */
    void (*run)(const Task *task);
} Kernel;

typedef struct {
    const char *name;             /* as plans spell it */
    const Kernel *kernels;        /* by Kind */
    void (*open)(Device *device); /* sets the name, type and state */
    void (*reserve)(Device *device, size_t words);
    void (*close)(Device *device);

    /* The host has none of these. Both copies have finished with the host's words on return. */
    void (*upload)(Device *device, size_t to, const Word *from, size_t count);
    void (*download)(Device *device, Word *to, size_t from, size_t count);
    void (*wait)(Device *device);

    /* Runs a whole step or prediction that is on this one device, in place of its kernels' `run`.
     * It may be NULL. */
    void (*run_sequence)(Device *device, const Task *tasks, int count);
} Backend;

struct Device {
    const Backend *backend;
    int number; /* the N of opencl:N */
    char name[256];
    const char *type; /* "cpu", "gpu" or "accelerator" */
    size_t scratch;   /* where it starts, after the arena; `prepare` may read it */
    Word *memory;     /* the host's */
    void *state;      /* the back end's own */
};

extern const Backend cpu_backend, opencl_backend, cuda_backend;

#endif
