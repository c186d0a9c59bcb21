/* A tiled matrix product whose operands are found by arithmetic, and never unfolded in memory. It
 * serves convolutions, both of their gradients, and batches that have several strides. */

/* An item computes SQUARE x SQUARE of C, and a group holds SLICE of the depth in local memory. */
SHARED(enum {SLICE = 16};)

/* An offset in a tensor, and the pixel of an image that it belongs to. Offsets wrap round, so the
 * sum of two is right whenever it lies in the tensor. */
SHARED(typedef struct {
    unsigned offset;
    int y, x;
} Spot;)

/* An index with three digits, the slowest first, such as (sample, y, x) or (y, x, channel). */
SHARED(typedef struct {
    int lengths[3];
    Spot steps[3];
} Axis;)

/* A[row, k] is at the sum of `origin` and two spots, and is 0 if that is outside the image. C's
 * columns are adjacent. Part p covers `part_depth` of the depth, and writes `p * part_words` on. */
SHARED(typedef struct {
    Place a, b, c;
    Axis a_batch, a_rows, a_depth, b_batch, b_depth, c_batch, c_rows;
    Spot origin;
    int height, width, b_column_stride;
    int tile_columns, row_tiles, column_tiles, parts, part_depth, part_words;
    int rows, columns, depth;
} Product;)

FUNCTION(Spot moved(Spot spot, Spot step, int count), {
    Spot sum = {spot.offset + count * step.offset, spot.y + count * step.y,
                spot.x + count * step.x};
    return sum;
})

FUNCTION(Spot spot_at(Axis axis, int index), {
    int upper = index / axis.lengths[2];
    Spot spot = {0, 0, 0};
    spot = moved(spot, axis.steps[2], index % axis.lengths[2]);
    spot = moved(spot, axis.steps[1], upper % axis.lengths[1]);
    return moved(spot, axis.steps[0], upper / axis.lengths[1]);
})

KERNEL(product, Product, {
    enum { MAX_TILE_COLUMNS = SQUARE * GROUP_SIDE, MAX_TILE_ROWS = 2 * MAX_TILE_COLUMNS };
    /* The padding spreads a column over the banks, and keeps rows aligned for vector loads. */
    LOCAL float a_slice[SLICE][MAX_TILE_ROWS + 4] __attribute__((aligned(16)));
    LOCAL float b_slice[SLICE][MAX_TILE_COLUMNS + 4] __attribute__((aligned(16)));
    LOCAL Spot row_spots[MAX_TILE_ROWS], depth_spots[SLICE];
    LOCAL unsigned b_offsets[SLICE];

    const int tile_columns = given.tile_columns, squares_across = tile_columns / SQUARE;
    const int tile_rows = GROUP_SIZE / squares_across * SQUARE;
    const int first_column = group % given.column_tiles * tile_columns;
    const int first_row = group / given.column_tiles % given.row_tiles * tile_rows;
    const int matrix = group / given.column_tiles / given.row_tiles;
    const int part = matrix % given.parts, batch = matrix / given.parts;
    const int rows = lesser(given.rows - first_row, tile_rows);
    const int columns = lesser(given.columns - first_column, tile_columns);
    const int my_row = member / squares_across * SQUARE;
    const int my_column = member % squares_across * SQUARE;
    GLOBAL const float *a = memory + given.a + spot_at(given.a_batch, batch).offset;
    GLOBAL const float *b = memory + given.b + spot_at(given.b_batch, batch).offset +
                            first_column * given.b_column_stride;

    for (int row = member; row < rows; row += GROUP_SIZE)
        row_spots[row] = moved(given.origin, spot_at(given.a_rows, first_row + row), 1);

    /* Neighbours load along whichever side is contiguous. A tile's sides are powers of two. */
    const bool a_by_depth = given.a_depth.steps[2].offset == 1;
    const bool b_by_depth = given.b_column_stride != 1;
    const int row_bits = 31 - leading_zeros(tile_rows);
    const int column_bits = 31 - leading_zeros(tile_columns);

    float sums[SQUARE][SQUARE] = {{0}};
    int first = part * given.part_depth;
    for (int left = lesser(given.depth - first, given.part_depth); left > 0; left -= SLICE) {
        for (int k = member; k < lesser(left, SLICE); k += GROUP_SIZE) {
            depth_spots[k] = spot_at(given.a_depth, first + k);
            b_offsets[k] = spot_at(given.b_depth, first + k).offset;
        }
        first += lesser(left, SLICE);
        wait_for_group();

        for (int index = member; index < SLICE * tile_rows; index += GROUP_SIZE) {
            int k = a_by_depth ? index % SLICE : index >> row_bits;
            int row = a_by_depth ? index / SLICE : index & (tile_rows - 1);
            float value = 0;
            if (k < left && row < rows) {
                Spot spot = moved(row_spots[row], depth_spots[k], 1);
                if (is_within(spot.y, given.height) && is_within(spot.x, given.width))
                    value = a[spot.offset];
            }
            a_slice[k][row] = value;
        }
        for (int index = member; index < SLICE * tile_columns; index += GROUP_SIZE) {
            int k = b_by_depth ? index % SLICE : index >> column_bits;
            int column = b_by_depth ? index / SLICE : index & (tile_columns - 1);
            b_slice[k][column] =
                k < left && column < columns ? b[b_offsets[k] + column * given.b_column_stride] : 0;
        }
        wait_for_group();

        for (int k = 0; k < SLICE; k++)
            for (int i = 0; i < SQUARE; i++)
                for (int j = 0; j < SQUARE; j++)
                    sums[i][j] += a_slice[k][my_row + i] * b_slice[k][my_column + j];
    }

    GLOBAL float *c = memory + given.c + part * given.part_words +
                      spot_at(given.c_batch, batch).offset + first_column;
    for (int i = 0; i < SQUARE; i++)
        if (my_row + i < rows) {
            GLOBAL float *line = c + spot_at(given.c_rows, first_row + my_row + i).offset;
            for (int j = 0; j < SQUARE; j++)
                if (my_column + j < columns)
                    line[my_column + j] = sums[i][j];
        }
})
