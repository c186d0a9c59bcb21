#include "preprocessing.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <plan_support.h>

enum { MAX_SIDE = 4096 };

static bool read_channels(FILE *file, const char *key, float *values, int count, float floor) {
    char word[8];
    if (fscanf(file, "%7s", word) != 1 || strcmp(word, key) != 0)
        return false;
    for (int index = 0; index < count; index++)
        if (fscanf(file, "%f", &values[index]) != 1 || !(values[index] > floor))
            return false;
    return true;
}

static bool is_side(int length) { return length >= 1 && length <= MAX_SIDE; }

Preprocessing preprocessing_read(const char *path) {
    FILE *file = open_file(path, "r");
    Preprocessing how = {0};
    int count = fscanf(file, "ck-preprocessing 1 size %9d %9d %9d channels_last %1d crop %lf",
                       &how.channels, &how.height, &how.width, &how.channels_last, &how.crop);
    if (count != 5 || (how.channels != 1 && how.channels != MAX_CHANNELS) || !is_side(how.height) ||
        !is_side(how.width) || !(how.crop > 0 && how.crop <= 1) ||
        !read_channels(file, "mean", how.mean, how.channels, -INFINITY) ||
        !read_channels(file, "std", how.std, how.channels, 0))
        fail("%s is not as ck freeze writes it", path);
    fclose(file);
    return how;
}

/* The pixels along one axis that make one value. Their weights are a triangle, which widens as the
 * picture shrinks so that every pixel counts. */
typedef struct {
    int first, end;
    float centre, slope, total;
} Span;

static float weight_of(Span span, int pixel) {
    float weight = 1 - fabsf(pixel + 0.5f - span.centre) * span.slope;
    return weight > 0 ? weight : 0;
}

/* `scale` is pixels for each value. The values cover the middle of the axis. */
static Span span_of(int index, int values, int pixels, double scale) {
    double centre = pixels / 2.0 + (index + 0.5 - values / 2.0) * scale, reach = fmax(scale, 1);
    Span span = {larger((int)(centre - reach + 0.5), 0),
                 smaller((int)(centre + reach + 0.5), pixels), (float)centre, (float)(1 / reach),
                 0};
    for (int pixel = span.first; pixel < span.end; pixel++)
        span.total += weight_of(span, pixel);
    return span;
}

/* Adds a row of the picture to `sums` as RGB, with whatever is transparent laid over white. */
static void add_row(const Picture *picture, int row, float weight, float *sums) {
    bool has_alpha = picture->channels % 2 == 0;
    int colour_step = picture->channels >= MAX_CHANNELS;
    for (int column = 0; column < picture->width; column++, sums += MAX_CHANNELS) {
        const unsigned char *pixel =
            picture->top_left + row * picture->step_down + column * picture->step_across;
        float opacity = has_alpha ? pixel[picture->channels - 1] / 255.0f : 1;
        for (int channel = 0; channel < MAX_CHANNELS; channel++)
            sums[channel] += weight * (255 + opacity * (pixel[channel * colour_step] - 255));
    }
}

static void store(const Preprocessing *how, int position, float *rgb, float *input) {
    if (how->channels == 1)
        rgb[0] = 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2];
    for (int channel = 0; channel < how->channels; channel++) {
        int index = how->channels_last ? position * how->channels + channel
                                       : channel * how->height * how->width + position;
        input[index] = (rgb[channel] / 255 - how->mean[channel]) / how->std[channel];
    }
}

void preprocess(const Preprocessing *how, const Picture *picture, float *input) {
    double scale = how->crop *
                   fmin((double)picture->width / how->width, (double)picture->height / how->height);
    size_t line_floats = (size_t)picture->width * MAX_CHANNELS;
    float *line = allocate(line_floats, sizeof(float));
    for (int row = 0; row < how->height; row++) {
        Span down = span_of(row, how->height, picture->height, scale);
        memset(line, 0, line_floats * sizeof(float));
        for (int pixel = down.first; pixel < down.end; pixel++)
            add_row(picture, pixel, weight_of(down, pixel) / down.total, line);
        for (int column = 0; column < how->width; column++) {
            Span across = span_of(column, how->width, picture->width, scale);
            float rgb[MAX_CHANNELS] = {0};
            for (int pixel = across.first; pixel < across.end; pixel++)
                for (int channel = 0; channel < MAX_CHANNELS; channel++)
                    rgb[channel] += weight_of(across, pixel) / across.total *
                                    line[pixel * MAX_CHANNELS + channel];
            store(how, row * how->width + column, rgb, input);
        }
    }
    free(line);
}
