/* Gather and scatter, along the middle of three axes. */
SHARED(typedef struct {
    Place start;
    int strides[3];
} Box;)

SHARED(typedef struct {
    Box table, indices, picks;
    int items, table_rows, pick_rows, columns;
    int bands; /* of a scatter: row r of the table belongs to band `r % bands` */
} Indexing;)

FUNCTION(Place place_in(Box box, int i, int j, int k),
         { return box.start + (i * box.strides[0] + j * box.strides[1] + k * box.strides[2]); })

/* The table's row for a pick, or -1 if its index is outside the table. */
FUNCTION(int row_of(GLOBAL const float *memory, Indexing given, int i, int j, int k), {
    int index = ((GLOBAL const Bits *)memory)[place_in(given.indices, i, j, k)].of_int;
    index += index < 0 ? given.table_rows : 0;
    return is_within(index, given.table_rows) ? index : -1;
})

/* An item is a pick. */
KERNEL(gather, Indexing, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    int line = item / given.columns, k = item % given.columns;
    int i = line / given.pick_rows, j = line % given.pick_rows;
    int row = row_of(memory, given, i, j, k);
    GLOBAL Bits *words = (GLOBAL Bits *)memory;
    words[given.picks.start + item].of_int =
        row < 0 ? 0 : words[place_in(given.table, i, row, k)].of_int;
})

/* An item owns one band of one column of a table of zeros, and adds its picks in their order. */
KERNEL(scatter, Indexing, {
    int item = group * GROUP_SIZE + member;
    if (item >= given.items)
        return;
    int line = item / given.columns, k = item % given.columns;
    int i = line / given.bands, band = line % given.bands;
    for (int j = 0; j < given.pick_rows; j++) {
        int row = row_of(memory, given, i, j, k);
        if (row >= 0 && row % given.bands == band)
            memory[place_in(given.table, i, row, k)] += memory[place_in(given.picks, i, j, k)];
    }
})
