#include "options.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include <plan_support.h>

/* Here, not in the program's meta: a default there could not be told from an explicit --epochs. */
enum { DEFAULT_EPOCHS = 20 };

static const char usage[] = "--learning_rate=RATE [--steps=N | --epochs=N] [--seed=N] "
                            "[--schedule=NAME] [--target_accuracy=SHARE] "
                            "[--folder=DIR] [--save=FILE] [--profile=yes]";

static double parse_positive(const char *argument, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= FLT_MAX))
        fail("%s: expected a positive number", argument);
    return value;
}

static Schedule parse_schedule(const char *argument, const char *text) {
    static const char *const names[] = {"linear", "cosine", "constant"};
    for (Schedule schedule = 0; schedule < COUNT_OF(names); schedule++)
        if (strcmp(text, names[schedule]) == 0)
            return schedule;
    fail("%s: expected linear, cosine or constant", argument);
}

Options options_parse(int argc, char **argv) {
    Options options = {.folder = "."};
    for (int index = 1; index < argc; index++) {
        const char *argument = argv[index], *text;
        if ((text = value_of(argument, "--steps=")))
            options.steps = (int)parse_integer(argument, text, 1, MAX_STEPS);
        else if ((text = value_of(argument, "--epochs=")))
            options.epochs = (int)parse_integer(argument, text, 1, MAX_STEPS);
        else if ((text = value_of(argument, "--learning_rate=")))
            options.learning_rate = parse_positive(argument, text);
        else if ((text = value_of(argument, "--schedule=")))
            options.schedule = parse_schedule(argument, text);
        else if ((text = value_of(argument, "--target_accuracy=")))
            options.target_accuracy = parse_positive(argument, text);
        else if ((text = value_of(argument, "--seed=")))
            options.seed = parse_integer(argument, text, 0, UINT64_MAX);
        else if ((text = value_of(argument, "--folder=")))
            options.folder = text;
        else if ((text = value_of(argument, "--save=")))
            options.save_path = text;
        else if ((text = value_of(argument, "--profile=")))
            options.profiles = strcmp(text, "yes") == 0;
        else
            fail("unknown argument %s; usage: %s", argument, usage);
    }
    if (options.steps && options.epochs)
        fail("give either --steps or --epochs, not both");
    if (options.learning_rate == 0)
        fail("--learning_rate is missing; usage: %s", usage);
    if (!options.steps && !options.epochs)
        options.epochs = DEFAULT_EPOCHS;
    return options;
}
