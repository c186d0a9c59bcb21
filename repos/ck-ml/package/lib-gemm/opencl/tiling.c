#include "tiling.h"

#include "error.h"
#include "gemm_settings.h"

#include <stdlib.h>
#include <string.h>

#ifndef GEMM_CL_GROUP_ROWS
#define GEMM_CL_GROUP_ROWS 0
#endif
#ifndef GEMM_CL_GROUP_COLUMNS
#define GEMM_CL_GROUP_COLUMNS 0
#endif
#ifndef GEMM_CL_ITEM_ROWS
#define GEMM_CL_ITEM_ROWS 0
#endif
#ifndef GEMM_CL_ITEM_COLUMNS
#define GEMM_CL_ITEM_COLUMNS 0
#endif
#ifndef GEMM_CL_DEPTH
#define GEMM_CL_DEPTH 0
#endif

static const char *const VARIANTS[VARIANT_COUNT] = {"cpu", "gpu", "mobile"};

static const struct {
    const char *name;
    long compiled, maximum;
    int usual[VARIANT_COUNT];
} SETTINGS[SIZE_COUNT] = {
    [GROUP_ROWS] = {"GEMM_CL_GROUP_ROWS", GEMM_CL_GROUP_ROWS, 1024, {32, 16, 4}},
    [GROUP_COLUMNS] = {"GEMM_CL_GROUP_COLUMNS", GEMM_CL_GROUP_COLUMNS, 1024, {2, 16, 16}},
    [ITEM_ROWS] = {"GEMM_CL_ITEM_ROWS", GEMM_CL_ITEM_ROWS, 16, {4, 4, 4}},
    [ITEM_COLUMNS] = {"GEMM_CL_ITEM_COLUMNS", GEMM_CL_ITEM_COLUMNS, 16, {16, 4, 4}},
    [DEPTH] = {"GEMM_CL_DEPTH", GEMM_CL_DEPTH, 4096, {256, 16, 4}},
};

/* The kernel's name comes after the sizes. */
enum { KERNEL = SIZE_COUNT };

static void read_settings(const GemmClInfo *info, GemmSettings *settings) {
    int has_compiled_sizes = 0;
    *settings = (GemmSettings){
        .device_name = info->name, .topic = "opencl-sgemm", .names[KERNEL] = "GEMM_CL_KERNEL"};
    for (Size size = 0; size < SIZE_COUNT; size++) {
        settings->names[size] = SETTINGS[size].name;
        has_compiled_sizes |= SETTINGS[size].compiled != 0;
    }
    gemm_settings_read(settings, !has_compiled_sizes);
}

/* Leaves 0 if nobody chose one. A kept size may shrink, as a new driver may allow less. */
static int choose_size(const GemmSettings *settings, Tiling *tiling, Size size) {
    const char *name = SETTINGS[size].name, *text = settings->values[size];
    char *rest = "";
    long value = text[0] ? strtol(text, &rest, 10) : SETTINGS[size].compiled;
    if (rest[0] || value < 0 || value > SETTINGS[size].maximum)
        return fail("%s%s must be a whole number from 0 to %ld", name, settings->source,
                    SETTINGS[size].maximum);
    if (size == ITEM_COLUMNS && (value & (value - 1)))
        return fail("%s%s must be 1, 2, 4, 8 or 16, not %ld", name, settings->source, value);
    tiling->is_fixed[size] = value != 0 && !settings->source[0];
    tiling->sizes[size] = (int)value;
    return 0;
}

static int choose_variant(const GemmSettings *settings, Variant usual, Tiling *tiling) {
    const char *name = settings->values[KERNEL];
    int has_quads = tiling->sizes[ITEM_ROWS] % 4 == 0 && tiling->sizes[ITEM_COLUMNS] % 4 == 0;
    if (!name[0])
        name = VARIANTS[usual == FOR_MOBILE && !has_quads ? FOR_GPU : usual];
    for (tiling->variant = 0; strcmp(name, VARIANTS[tiling->variant]) != 0;)
        if (++tiling->variant == VARIANT_COUNT)
            return fail("GEMM_CL_KERNEL%s must be cpu, gpu or mobile, not %s", settings->source,
                        name);
    if (tiling->variant == FOR_MOBILE && !has_quads)
        return fail("for the mobile kernel, GEMM_CL_ITEM_ROWS and GEMM_CL_ITEM_COLUMNS%s must be "
                    "multiples of 4",
                    settings->source);
    for (Size size = 0; size < SIZE_COUNT; size++)
        if (!tiling->sizes[size])
            tiling->sizes[size] = SETTINGS[size].usual[tiling->variant];
    return 0;
}

size_t group_side(const Tiling *tiling, Size side) {
    return tiling->variant == FOR_CPU ? 1 : tiling->sizes[side];
}

size_t group_size(const Tiling *tiling) {
    return group_side(tiling, GROUP_ROWS) * group_side(tiling, GROUP_COLUMNS);
}

/* What the kernels declare. */
static size_t local_bytes(const Tiling *tiling) {
    const int *sizes = tiling->sizes;
    size_t rows = sizes[GROUP_ROWS] * sizes[ITEM_ROWS];
    size_t columns = sizes[GROUP_COLUMNS] * sizes[ITEM_COLUMNS];
    size_t widths[VARIANT_COUNT] = {[FOR_CPU] = sizes[ITEM_COLUMNS],
                                    [FOR_GPU] = (rows + 1) + (columns + 1)};
    return sizeof(float) * sizes[DEPTH] * widths[tiling->variant];
}

static int halve(Tiling *tiling, Size size) {
    if (tiling->is_fixed[size] || tiling->sizes[size] == 1)
        return 0;
    tiling->sizes[size] /= 2;
    return 1;
}

static int halve_group(Tiling *tiling) {
    int is_wide = tiling->sizes[GROUP_COLUMNS] > tiling->sizes[GROUP_ROWS];
    return (is_wide && halve(tiling, GROUP_COLUMNS)) || halve(tiling, GROUP_ROWS) ||
           halve(tiling, GROUP_COLUMNS);
}

int fit_group(Tiling *tiling, size_t limit) {
    while (group_size(tiling) > limit)
        if (!halve_group(tiling))
            return fail("a work-group of %d x %d exceeds the device's limit of %zu work-items: "
                        "lower GEMM_CL_GROUP_ROWS or GEMM_CL_GROUP_COLUMNS",
                        tiling->sizes[GROUP_ROWS], tiling->sizes[GROUP_COLUMNS], limit);
    return 0;
}

static int fit_side(Tiling *tiling, Size side, size_t limit) {
    while (group_side(tiling, side) > limit)
        if (!halve(tiling, side))
            return fail("%s is %d, above the device's limit of %zu", SETTINGS[side].name,
                        tiling->sizes[side], limit);
    return 0;
}

static int fit_local_memory(Tiling *tiling, size_t limit) {
    while (local_bytes(tiling) > limit)
        if (!halve(tiling, DEPTH) && !halve_group(tiling))
            return fail("the work sizes need %zu bytes of local memory and the device has %zu: "
                        "lower GEMM_CL_DEPTH",
                        local_bytes(tiling), limit);
    return 0;
}

int choose_tiling(const GemmClInfo *info, Variant usual, Tiling *tiling) {
    GemmSettings settings;
    read_settings(info, &settings);
    for (Size size = 0; size < SIZE_COUNT; size++)
        if (choose_size(&settings, tiling, size))
            return -1;
    if (choose_variant(&settings, usual, tiling) ||
        fit_side(tiling, GROUP_COLUMNS, info->max_group_sides[0]) ||
        fit_side(tiling, GROUP_ROWS, info->max_group_sides[1]) ||
        fit_group(tiling, info->max_group_size) ||
        fit_local_memory(tiling, info->local_memory_bytes))
        return -1;
    const char *problem = gemm_settings_keep(&settings);
    return problem ? fail("%s", problem) : 0;
}
