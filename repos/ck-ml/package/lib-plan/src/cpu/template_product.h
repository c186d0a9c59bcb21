/* The product of a Panel, a tile of registers at a time. */
#define PANEL_VECTORS (REGISTERS / 8)
enum { MAX_TILE_ROWS = 8 };

#ifndef MULTIPLIES_BY_LANE
#define MULTIPLIES_BY_LANE false
#endif

#define EACH_SUM UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < vectors; j++)

typedef Vector Sums[MAX_TILE_ROWS][PANEL_VECTORS];

/* Each step of the depth also asks for `step` bytes of what comes next. */
typedef struct {
    uintptr_t address;
    ptrdiff_t step;
} Ahead;

INLINE void add_steps(const Panel *panel, const float **lines, int rows, int vectors, Sums sums,
                      Ahead ahead) {
    const float *b = panel->b;
    const int *depth = panel->depth_offsets, *end = depth + panel->depth;
    do {
        if (ahead.step)
            __builtin_prefetch((void *)ahead.address, 0, 2), ahead.address += ahead.step;
        Vector line[PANEL_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) line[j] = load(b + j * LANES);
        EACH_SUM sums[i][j] += splat(lines[i][*depth]) * line[j];
        b += panel->b_pitch;
    } while (++depth < end);
}

/* Where a multiplication can take one lane of a register, one load of A serves a whole run. */
INLINE void add_runs(const Panel *panel, const float **lines, int rows, int vectors, Sums sums,
                     Ahead ahead) {
    const float *b = panel->b;
    const int *depth = panel->depth_offsets, *end = depth + panel->depth;
    do {
        __builtin_prefetch((void *)ahead.address, 0, 2), ahead.address += DEPTH_RUN * ahead.step;
        Vector runs[MAX_TILE_ROWS];
        UNROLL for (int i = 0; i < rows; i++) runs[i] = load(lines[i] + *depth);
        UNROLL for (int p = 0; p < DEPTH_RUN; p++, b += panel->b_pitch)
            UNROLL for (int j = 0; j < vectors; j++) {
            const Vector part = load(b + j * LANES);
            UNROLL for (int i = 0; i < rows; i++) sums[i][j] += runs[i][p] * part;
        }
    } while ((depth += DEPTH_RUN) < end);
}

/* The first `used` rows are stored; the others repeat the last of them. */
INLINE void multiply_tile(const Panel *restrict panel, int first, int used, int rows, int vectors,
                          int last_lanes, bool has_runs, int ahead_step) {
    const Finish *finish = &panel->finish;
    const float *lines[MAX_TILE_ROWS];
    Sums sums;
#define LANES_OF(j) ((j) + 1 < vectors ? LANES : last_lanes)
#define PLACE_OF(i, j) ((first + smaller(i, used - 1)) * panel->c_pitch + (j) * LANES)
    UNROLL for (int i = 0; i < rows; i++) lines[i] =
        panel->a + panel->row_offsets[first + smaller(i, used - 1)];
    EACH_SUM sums[i][j] =
        finish->bias ? load_some(finish->bias + j * LANES, LANES_OF(j)) : splat(0);
    const Ahead ahead = {(uintptr_t)panel->ahead + first / rows * panel->depth * ahead_step,
                         ahead_step};
    if (has_runs)
        add_runs(panel, lines, rows, vectors, sums, ahead);
    else
        add_steps(panel, lines, rows, vectors, sums, ahead);
    if (finish->addend)
        EACH_SUM sums[i][j] += load_some(finish->addend + PLACE_OF(i, j), LANES_OF(j));
    if (finish->low > -INFINITY || finish->high < INFINITY)
        EACH_SUM sums[i][j] = finish_end(finish, sums[i][j]);
    EACH_SUM store_some(panel->c + PLACE_OF(i, j), sums[i][j], LANES_OF(j));
}

INLINE void multiply_rows(const Panel *restrict panel, int vectors) {
    const int rows = vectors + 1 >= PANEL_VECTORS && vectors > 1 ? 6 : MAX_TILE_ROWS;
    const int last_lanes = panel->columns - (vectors - 1) * LANES;
    const int steps = larger(panel->rows / rows * panel->depth, 1);
    const int ahead_step = smaller(divide_up(4 * panel->ahead_words, steps), 4 * CACHE_LINE_WORDS);
    for (int first = 0, left; (left = panel->rows - first) > 0;) {
        /* Two short tiles hide the latency of an addition better than a full one and a stub. */
        if (left == 1) {
            multiply_tile(panel, first++, 1, 1, vectors, last_lanes, false, 0);
        } else if (left <= 4 || (left > rows && left <= 8)) {
            multiply_tile(panel, first, smaller(left, 4), 4, vectors, last_lanes, false, 0);
            first += 4;
        } else if (left >= rows && last_lanes == LANES) {
            multiply_tile(panel, first, rows, rows, vectors, LANES,
                          MULTIPLIES_BY_LANE && panel->has_runs, ahead_step);
            first += rows;
        } else {
            multiply_tile(panel, first, smaller(left, rows), rows, vectors, last_lanes, false, 0);
            first += rows;
        }
    }
}

TARGET static void multiply(const Panel *restrict panel) {
    int vectors = divide_up(panel->columns, LANES);
    if (vectors == 1)
        multiply_rows(panel, 1);
#if PANEL_VECTORS > 2
    else if (vectors == 2)
        multiply_rows(panel, 2);
    else if (vectors == 3)
        multiply_rows(panel, 3);
#endif
    else
        multiply_rows(panel, PANEL_VECTORS);
}

/* Swaps the corners of ever smaller squares. */
INLINE void transpose(Vector rows[LANES]) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) UNROLL for (int i = 0; i < LANES; i++) {
        if (i & half)
            continue;
        const Vector upper = rows[i], lower = rows[i + half];
        rows[i] = shuffled(upper, lower, half, 0);
        rows[i + half] = shuffled(upper, lower, half, half);
    }
}

TARGET static void pack(float *to, const float *from, int rows, int columns, ptrdiff_t pitch,
                        int step) {
    const int width = (int)round_up(columns, LANES);
    if (step == 1) {
        for (int row = 0; row < rows; row++) {
            for (int column = 0; column < columns; column += LANES)
                store(to + row * width + column,
                      load_some(from + row * pitch + column, columns - column));
            prefetch(from, row * pitch + columns, PANEL_VECTORS * LANES); /* for the next panel */
        }
        return;
    }
    const int whole = pitch == 1 ? rows / LANES * LANES : 0;
    for (int column = 0; column < columns; column += LANES)
        for (int row = 0; row < whole; row += LANES) {
            Vector square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] =
                load(from + (ptrdiff_t)smaller(column + i, columns - 1) * step + row);
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++)
                store(to + (row + i) * width + column, square[i]);
        }
    for (int row = whole; row < rows; row++)
        for (int column = 0; column < width; column++)
            to[row * width + column] =
                column < columns ? from[row * pitch + (ptrdiff_t)column * step] : 0;
}

TARGET static void add_rows(float *to, ptrdiff_t to_pitch, const float *from, ptrdiff_t pitch,
                            int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        float *sums = to + row * to_pitch;
        const float *line = from + row * pitch;
        int done = 0;
        for (; done + LANES <= columns; done += LANES)
            store(sums + done, load(sums + done) + load(line + done));
        if (done < columns)
            STORE_FIRST(sums + done, load(sums + done) + load(line + done), columns - done);
    }
}
