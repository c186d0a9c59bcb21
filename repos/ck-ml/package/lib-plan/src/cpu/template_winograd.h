/* The transforms of Winograd's F(4x4, 3x3), with the channels across the lanes.
 *
 * A line becomes the values of a polynomial at 0, ±NEAR, ±FAR and infinity. These points lose a
 * fifth as much precision as the usual 1 and 2, at the same cost. */
#define NEAR (2.0f / 3)
#define FAR 1.5f
#define NEAR_SCALE (0.5f / (NEAR * NEAR * (NEAR * NEAR - FAR * FAR)))
#define FAR_SCALE (0.5f / (FAR * FAR * (FAR * FAR - NEAR * NEAR)))

/* From 3 taps, which carry the scales of the interpolation, 4 results or 6 pixels, to 6 values. */
INLINE void spread_line(int length, const Vector *in, Vector *out) {
    UNROLL for (int pair = 0; pair < 2; pair++) {
        const float point = pair ? FAR : NEAR, other = pair ? NEAR : FAR;
        const float scale = length > 3 ? 1 : pair ? FAR_SCALE : NEAR_SCALE;
        Vector even, odd = in[1];
        if (length == 6)
            even = in[4] - other * other * in[2], odd = in[3] - other * other * odd;
        else
            even = (in[0] + point * point * in[2]) * scale;
        if (length == 4)
            odd += point * point * in[3];
        out[1 + 2 * pair] = even + point * scale * odd;
        out[2 + 2 * pair] = even - point * scale * odd;
    }
    const float squares = NEAR * NEAR + FAR * FAR;
    out[0] = length == 6 ? in[0] - squares * in[2] + in[4] : in[0];
    out[5] = length == 6 ? in[1] - squares * in[3] + in[5] : in[length - 1];
}

/* The transpose of that, for 3 taps or 4 results. */
INLINE void collect_line(int length, const Vector *in, Vector *out) {
    const float near = length > 3 ? 1 : NEAR_SCALE, far = length > 3 ? 1 : FAR_SCALE;
    const Vector near_sum = in[1] + in[2], near_gap = in[1] - in[2];
    const Vector far_sum = in[3] + in[4], far_gap = in[3] - in[4];
    out[0] = in[0] + near * near_sum + far * far_sum;
    out[1] = near * NEAR * near_gap + far * FAR * far_gap;
    out[2] = near * NEAR * NEAR * near_sum + far * FAR * FAR * far_sum;
    out[3] = NEAR * NEAR * NEAR * near_gap + FAR * FAR * FAR * far_gap;
    out[length - 1] += in[5];
}

INLINE void spread_lanes(const Patch *patch, int side, int channel, int lanes) {
    Vector line[6], half[6][6], values[6];
    UNROLL for (int y = 0; y < side; y++) {
        UNROLL for (int x = 0; x < side; x++) line[x] =
            load_some(patch->pixels[y * side + x] + channel, lanes);
        spread_line(side, line, half[y]);
    }
    float *plane = patch->planes + channel;
    UNROLL for (int x = 0; x < 6; x++) {
        UNROLL for (int y = 0; y < side; y++) line[y] = half[y][x];
        spread_line(side, line, values);
        UNROLL for (int y = 0; y < 6; y++) {
            store(plane, values[y]);
            plane += patch->plane_pitch;
        }
    }
}

INLINE void collect_lanes(const Patch *patch, int side, int channel, int lanes,
                          const Finish *finish) {
    Vector line[6], half[6][4], values[4];
    const float *plane = patch->planes + channel;
    UNROLL for (int x = 0; x < 6; x++) {
        UNROLL for (int y = 0; y < 6; y++) {
            line[y] = load(plane);
            plane += patch->plane_pitch;
        }
        collect_line(side, line, half[x]);
    }
    UNROLL for (int y = 0; y < side; y++) {
        UNROLL for (int x = 0; x < 6; x++) line[x] = half[x][y];
        collect_line(side, line, values);
        UNROLL for (int x = 0; x < side; x++) {
            float *to = patch->pixels[y * side + x];
            if (!to)
                continue;
            ptrdiff_t place = to - patch->pixels[0] + channel;
            Vector sum = values[x] + finish_start(finish, channel, place, lanes);
            store_some(to + channel, finish_end(finish, sum), lanes);
        }
    }
}

INLINE void spread_side(const Patch *patch, int side) {
    int channel = 0;
    for (; channel + LANES <= patch->channels; channel += LANES)
        spread_lanes(patch, side, channel, LANES);
    if (channel < patch->channels)
        spread_lanes(patch, side, channel, patch->channels - channel);
}

INLINE void collect_side(const Patch *patch, int side, Finish finish) {
    int channel = 0;
    for (; channel + LANES <= patch->channels; channel += LANES)
        collect_lanes(patch, side, channel, LANES, &finish);
    if (channel < patch->channels)
        collect_lanes(patch, side, channel, patch->channels - channel, &finish);
}

TARGET static void spread(const Patch *restrict patch) {
    if (patch->side == 3)
        spread_side(patch, 3);
    else if (patch->side == 4)
        spread_side(patch, 4);
    else
        spread_side(patch, 6);
}

TARGET static void collect(const Patch *restrict patch, const Finish *finish) {
    if (patch->side == 3)
        collect_side(patch, 3, plain_finish);
    else
        collect_side(patch, 4, *finish);
}
