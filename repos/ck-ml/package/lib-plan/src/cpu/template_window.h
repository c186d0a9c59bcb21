/* Depthwise convolution and pooling, with the channels across the lanes. */
enum { PIXELS_AT_ONCE = 4 };

INLINE void depthwise_pixels(const Run *run, const Finish *finish, int first, int pixels, int taps,
                             int channel, int lanes) {
    Vector sums[PIXELS_AT_ONCE];
    const ptrdiff_t place = first * run->pixel_step + channel;
    const float *image = run->image + first * run->image_step + channel;
    UNROLL for (int i = 0; i < pixels; i++) sums[i] =
        finish->bias ? load_some(finish->bias + channel, lanes) : splat(0);
    for (int tap = 0; tap < taps; tap++) {
        Vector weight = load_some(run->filters + channel + run->filter_offsets[tap], lanes);
        const float *from = image + run->image_offsets[tap];
        UNROLL for (int i = 0; i < pixels; i++) sums[i] +=
            weight * load_some(from + i * run->image_step, lanes);
    }
    if (finish->addend)
        UNROLL for (int i = 0; i < pixels; i++) sums[i] +=
            load_some(finish->addend + place + i * run->pixel_step, lanes);
    UNROLL for (int i = 0; i < pixels; i++)
        store_some(run->pixels + place + i * run->pixel_step, finish_end(finish, sums[i]), lanes);
}

INLINE void depthwise_channels(const Run *run, const Finish *finish, int first, int pixels) {
    int channel = 0;
    for (; run->taps == 9 && channel + LANES <= run->channels; channel += LANES)
        depthwise_pixels(run, finish, first, pixels, 9, channel, LANES);
    for (; channel + LANES <= run->channels; channel += LANES)
        depthwise_pixels(run, finish, first, pixels, run->taps, channel, LANES);
    if (channel < run->channels)
        depthwise_pixels(run, finish, first, pixels, run->taps, channel, run->channels - channel);
}

TARGET static void depthwise(const Run *given, const Finish *given_finish) {
    const Run run = *given;
    const Finish finish = *given_finish;
    int first = 0;
    for (; first + PIXELS_AT_ONCE <= run.count; first += PIXELS_AT_ONCE)
        depthwise_channels(&run, &finish, first, PIXELS_AT_ONCE);
    for (; first + 2 <= run.count; first += 2)
        depthwise_channels(&run, &finish, first, 2);
    if (first < run.count)
        depthwise_channels(&run, &finish, first, 1);
}

INLINE void filter_taps(const Run *run, int first, int taps, int channel, int lanes) {
    Vector sums[3];
    const float *from[3], *pixel = run->pixels + channel;
    UNROLL for (int i = 0; i < taps; i++) {
        sums[i] = load_some(run->filters + run->filter_offsets[first + i] + channel, lanes);
        from[i] = run->image + run->image_offsets[first + i] + channel;
    }
    for (int index = 0; index < run->count; index++) {
        Vector gradient = load_some(pixel + index * run->pixel_step, lanes);
        UNROLL for (int i = 0; i < taps; i++) sums[i] +=
            gradient * load_some(from[i] + index * run->image_step, lanes);
    }
    UNROLL for (int i = 0; i < taps; i++)
        store_some(run->filters + run->filter_offsets[first + i] + channel, sums[i], lanes);
}

INLINE void filter_channels(const Run *run, int first, int taps) {
    int channel = 0;
    for (; channel + LANES <= run->channels; channel += LANES)
        filter_taps(run, first, taps, channel, LANES);
    if (channel < run->channels)
        filter_taps(run, first, taps, channel, run->channels - channel);
}

TARGET static void depthwise_filters(const Run *given) {
    const Run run = *given;
    int first = 0;
    for (; first + 3 <= run.taps; first += 3)
        filter_channels(&run, first, 3);
    for (; first + 2 <= run.taps; first += 2)
        filter_channels(&run, first, 2);
    if (first < run.taps)
        filter_channels(&run, first, 1);
}

TARGET static void max_pool(const Run *given) {
    const Run run = *given;
    for (int index = 0; index < run.count; index++)
        for (int channel = 0; channel < run.channels; channel += LANES) {
            const float *window = run.image + index * run.image_step + channel;
            int lanes = run.channels - channel;
            Vector best = splat(-INFINITY);
            for (int tap = 0; tap < run.taps; tap++)
                best = highest(best, load(window + run.image_offsets[tap]));
            store_some(run.pixels + index * run.pixel_step + channel, best, lanes);
        }
}

TARGET static void max_pool_gradient(const Run *given, float *gradient, bool overwrites) {
    const Run run = *given;
    for (int index = 0; index < run.count; index++)
        for (int channel = 0; channel < run.channels; channel += LANES) {
            ptrdiff_t window = index * run.image_step + channel;
            int lanes = run.channels - channel;
            Vector best = splat(-INFINITY), winner = splat(0);
            for (int tap = 0; tap < run.taps; tap++) {
                Vector value = load(run.image + window + run.image_offsets[tap]);
                winner = choose(value > best, splat((float)tap), winner);
                best = HIGHER(value, best);
            }
            Vector pixel = load(run.pixels + index * run.pixel_step + channel);
            for (int tap = 0; tap < run.taps; tap++) {
                float *to = gradient + window + run.image_offsets[tap];
                Vector share = choose(winner == splat((float)tap), pixel, splat(0));
                store_some(to, overwrites ? share : share + load_some(to, lanes), lanes);
            }
        }
}
