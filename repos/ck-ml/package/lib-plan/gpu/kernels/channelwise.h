/* Depthwise convolution, pooling and their gradients. Neighbours take adjacent channels. */

/* How a window moves along one side of an image. */
SHARED(typedef struct { int inputs, outputs, taps, stride, pad, dilation; } Slide;)

/* `image` is x or dx, and `result` is y or dy. `winners` is shaped like the result, and holds the
 * tap of each window's first largest value. */
SHARED(typedef struct {
    Place image, result, filters, winners;
    Slide down, across;
    int items, samples, channels;
    int part_pixels; /* how many of the result's pixels a part of the filters' gradient covers */
} Channelwise;)

TEXT(typedef struct { int sample, y, x, channel; } Element;)

FUNCTION(Element element_at(int index, int height, int width, int channels), {
    int pixel = index / channels, line = pixel / width;
    Element element = {line / height, line % height, pixel % width, index % channels};
    return element;
})

/* The index in the image of what a tap of this result reads, or -1 for padding. */
FUNCTION(int input_under(Channelwise given, Element result, int tap_y, int tap_x), {
    int y = result.y * given.down.stride - given.down.pad + tap_y * given.down.dilation;
    int x = result.x * given.across.stride - given.across.pad + tap_x * given.across.dilation;
    if (!is_within(y, given.down.inputs) || !is_within(x, given.across.inputs))
        return -1;
    int pixel = (result.sample * given.down.inputs + y) * given.across.inputs + x;
    return pixel * given.channels + result.channel;
})

/* The output that reads an input with this tap, or -1 if there is none. */
FUNCTION(int output_over(Slide slide, int input, int tap), {
    int start = input + slide.pad - tap * slide.dilation, output = start / slide.stride;
    return output * slide.stride == start && is_within(output, slide.outputs) ? output : -1;
})

/* An item is an element of the result. */
KERNEL(depthwise, Channelwise, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    Element at = element_at(item, given.down.outputs, given.across.outputs, given.channels);
    GLOBAL const float *filter = memory + given.filters + at.channel;
    float sum = 0;
    for (int tap_y = 0; tap_y < given.down.taps; tap_y++)
        for (int tap_x = 0; tap_x < given.across.taps; tap_x++, filter += given.channels) {
            int input = input_under(given, at, tap_y, tap_x);
            if (input >= 0)
                sum += memory[given.image + input] * filter[0];
        }
    memory[given.result + item] = sum;
})

/* An item is an element of the result. It writes the winner instead if there are `winners`. */
KERNEL(max_pool, Channelwise, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    Element at = element_at(item, given.down.outputs, given.across.outputs, given.channels);
    float best = -INFINITY;
    int winner = -1;
    for (int tap_y = 0; tap_y < given.down.taps; tap_y++)
        for (int tap_x = 0; tap_x < given.across.taps; tap_x++) {
            int input = input_under(given, at, tap_y, tap_x);
            if (input < 0)
                continue;
            float value = memory[given.image + input];
            if (winner < 0 || (best == best && !(value <= best))) {
                best = value;
                winner = tap_y * given.across.taps + tap_x;
            }
        }
    if (given.winners == NOWHERE)
        memory[given.result + item] = best;
    else
        ((GLOBAL Bits *)memory)[given.winners + item].of_int = winner;
})

/* An item is an element of the image. It collects its gradient from the windows that it has won,
 * or without `winners` through the filters. */
KERNEL(image_gradient, Channelwise, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    Element at = element_at(item, given.down.inputs, given.across.inputs, given.channels);
    float sum = 0;
    for (int tap_y = 0; tap_y < given.down.taps; tap_y++) {
        int y = output_over(given.down, at.y, tap_y);
        for (int tap_x = 0; y >= 0 && tap_x < given.across.taps; tap_x++) {
            int x = output_over(given.across, at.x, tap_x);
            if (x < 0)
                continue;
            int pixel = (at.sample * given.down.outputs + y) * given.across.outputs + x;
            int output = pixel * given.channels + at.channel;
            int tap = tap_y * given.across.taps + tap_x;
            float gradient = memory[given.result + output];
            if (given.winners == NOWHERE)
                sum += gradient * memory[given.filters + tap * given.channels + at.channel];
            else if (((GLOBAL Bits *)memory)[given.winners + output].of_int == tap)
                sum += gradient;
        }
    }
    memory[given.image + item] = sum;
})

/* An item is an element of one part's filters. */
KERNEL(filter_gradient, Channelwise, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    Element tap = element_at(item, given.down.taps, given.across.taps, given.channels);
    int first = tap.sample * given.part_pixels;
    int pixels = given.samples * given.down.outputs * given.across.outputs;
    int end = first + lesser(pixels - first, given.part_pixels);
    float sum = 0;
    for (int pixel = first; pixel < end; pixel++) {
        Element at = element_at(pixel, given.down.outputs, given.across.outputs, 1);
        at.channel = tap.channel;
        int input = input_under(given, at, tap.y, tap.x);
        if (input >= 0)
            sum += memory[given.image + input] *
                   memory[given.result + pixel * given.channels + tap.channel];
    }
    memory[given.filters + item] = sum;
})
