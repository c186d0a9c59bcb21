/* The product of a Panel, a tile of registers at a time. */
#define PANEL_VECTORS (REGISTERS / 8)
enum { MAX_TILE_ROWS = 8 };

/* The first `used` rows are stored; the others repeat the last of them. */
INLINE void multiply_tile(const Panel *panel, int first, int used, int rows, int vectors) {
    const Finish *finish = &panel->finish;
    const int last_lanes = panel->columns - (vectors - 1) * LANES;
    const float *lines[MAX_TILE_ROWS];
    Vector sums[MAX_TILE_ROWS][PANEL_VECTORS];
    UNROLL for (int i = 0; i < rows; i++) {
        lines[i] = panel->a + panel->row_offsets[first + (i < used ? i : used - 1)];
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
    }
    const float *b = panel->b;
    const ptrdiff_t b_pitch = panel->b_pitch;
    const int *depth = panel->depth_offsets, *end = depth + panel->depth;
    do {
        const ptrdiff_t offset = *depth;
        Vector line[PANEL_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) line[j] = load(b + j * LANES);
        UNROLL for (int i = 0; i < rows; i++) {
            Vector factor = splat(lines[i][offset]);
            UNROLL for (int j = 0; j < vectors; j++) sums[i][j] += factor * line[j];
        }
        b += b_pitch;
    } while (++depth < end);
    const Finish kept = *finish; /* or each store would have it read again */
    float *const c = panel->c;
    const ptrdiff_t c_pitch = panel->c_pitch;
    UNROLL for (int i = 0; i < rows; i++) {
        if (i >= used)
            break;
        UNROLL for (int j = 0; j < vectors; j++) {
            ptrdiff_t place = (first + i) * c_pitch + j * LANES;
            int lanes = j + 1 < vectors ? LANES : last_lanes;
            Vector sum = sums[i][j] + finish_start(&kept, j * LANES, place, lanes);
            store_some(c + place, finish_end(&kept, sum), lanes);
        }
    }
}

INLINE void multiply_rows(const Panel *panel, int vectors) {
    const int rows = vectors == PANEL_VECTORS ? 6 : MAX_TILE_ROWS;
    for (int first = 0, left; (left = panel->rows - first) > 0;) {
        /* Two short tiles hide the latency of an addition better than a full one and a stub. */
        if (left == 1) {
            multiply_tile(panel, first++, 1, 1, vectors);
        } else if (left <= 4 || (left > rows && left <= 8)) {
            multiply_tile(panel, first, smaller(left, 4), 4, vectors);
            first += 4;
        } else {
            multiply_tile(panel, first, smaller(left, rows), rows, vectors);
            first += rows;
        }
    }
}

TARGET static void multiply(const Panel *panel) {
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
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column += LANES)
                store(to + row * width + column,
                      load_some(from + row * pitch + column, columns - column));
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

TARGET static void add_to(float *to, const float *from, int count) {
    for (int done = 0; done < count; done += LANES) {
        int left = count - done;
        store_some(to + done, load_some(to + done, left) + load_some(from + done, left), left);
    }
}
