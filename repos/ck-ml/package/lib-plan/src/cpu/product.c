#include "product.h"

#include <math.h>
#include <string.h>

/* A block of B stays in the second cache while a block of A's rows passes over it. */
enum {
    MAX_PANEL_COLUMNS = 64,
    BLOCK_DEPTH = 384,
    BLOCK_OF_B_WORDS = BLOCK_DEPTH * MAX_PANEL_COLUMNS
};
enum { BLOCK_OF_A_WORDS = 48 * 1024, TILE_ROWS = 24, FEW_ROWS = 12, MIN_SHARED_DEPTH = 256 };

/* A block of a transposed A is copied into strips, if enough columns repay that. */
enum {
    STRIP_ROWS = 8,
    STRIP_DEPTH = 256,
    STRIP_WORDS = STRIP_ROWS * STRIP_DEPTH + CACHE_LINE_WORDS
};
enum { MAX_STRIPS = BLOCK_OF_A_WORDS / STRIP_DEPTH / STRIP_ROWS, MIN_COLUMNS_FOR_STRIPS = 64 };

typedef struct {
    float words[MAX_STRIPS * STRIP_WORDS];
    int row_offsets[MAX_STRIPS * STRIP_ROWS], depth_offsets[STRIP_DEPTH];
} Strips;

enum { PART_WORDS = BLOCK_OF_B_WORDS + sizeof(Strips) / sizeof(Word) };

void fill_offsets(int *offsets, int count, int step) {
    for (int index = 0; index < count; index++)
        offsets[index] = index * step;
}

size_t product_packed_words(const Product *product) {
    return product->depth * round_up(product->columns, CACHE_LINE_WORDS);
}

typedef struct {
    const Product *product;
    float *scratch;
    int down, across, deep; /* parts along the rows, the panels and the depth */
} Split;

static int count_panels(const Product *product) {
    return divide_up(product->columns, product->vectors->panel_columns);
}

static void pack_panels(void *context, int part) {
    const Split *split = context;
    const Product *product = split->product;
    const int panels = count_panels(product), width = product->vectors->panel_columns;
    for (int panel = part_start(panels, part, split->across);
         panel < part_start(panels, part + 1, split->across); panel++) {
        ptrdiff_t column = panel * width;
        product->vectors->pack(split->scratch + column * product->depth,
                               product->b + column * product->b_step, product->depth,
                               smaller(width, product->columns - (int)column), product->b_pitch,
                               product->b_step);
    }
}

Product product_pack(Product product, float *to) {
    int parts = count_parts(count_panels(&product), (double)product_packed_words(&product));
    gemm_parallel_for(parts, pack_panels, &(Split){&product, to, .across = parts});
    product.b = to;
    product.is_packed = true;
    return product;
}

typedef struct {
    int first, end;
} Range;

/* Points the panel at a block of B, which is packed first unless it is as good where it lies. */
static void find_block(const Product *product, Panel *panel, ptrdiff_t depth, ptrdiff_t column,
                       float *scratch) {
    const Vectors *vectors = product->vectors;
    panel->b_pitch = (ptrdiff_t)round_up(panel->columns, vectors->lanes);
    if (product->is_packed) {
        panel->b = product->b + column * product->depth + depth * panel->b_pitch;
        const int next = smaller(panel->columns, product->columns - (int)column - panel->columns);
        panel->ahead = next ? panel->b + panel->columns * product->depth
                            : product->b + (depth + panel->depth) * vectors->panel_columns;
        panel->ahead_words = panel->depth * vectors->panel_columns;
        return;
    }
    panel->b = product->b + depth * product->b_pitch + column * product->b_step;
    if (product->b_step == 1 && panel->b_pitch == panel->columns &&
        (product->b_pitch <= 3 * MAX_PANEL_COLUMNS / 2 || panel->rows <= FEW_ROWS)) {
        panel->b_pitch = product->b_pitch;
        return;
    }
    vectors->pack(scratch, panel->b, panel->depth, panel->columns, product->b_pitch,
                  product->b_step);
    panel->b = scratch;
}

static void copy_to_strips(Panel *block, Strips *strips) {
    for (int depth = 0; depth < block->depth; depth++) {
        const float *line = block->a + block->depth_offsets[depth];
        float *to = strips->words + depth * STRIP_ROWS;
        for (int row = 0; row < block->rows; row += STRIP_ROWS, to += STRIP_WORDS) {
            const int *offsets = block->row_offsets + row,
                      count = smaller(STRIP_ROWS, block->rows - row);
            if (count == STRIP_ROWS && offsets[STRIP_ROWS - 1] - offsets[0] == STRIP_ROWS - 1)
                memcpy(to, line + offsets[0], sizeof(float[STRIP_ROWS]));
            else
                for (int index = 0; index < count; index++)
                    to[index] = line[offsets[index]];
        }
    }
    for (int row = 0; row < block->rows; row++)
        strips->row_offsets[row] = row / STRIP_ROWS * STRIP_WORDS + row % STRIP_ROWS;
    fill_offsets(strips->depth_offsets, block->depth, STRIP_ROWS);
    block->a = strips->words;
    block->row_offsets = strips->row_offsets;
    block->depth_offsets = strips->depth_offsets;
}

static bool has_runs(const int *offsets, int count) {
    bool are_adjacent = count % DEPTH_RUN == 0;
    for (int index = 0; are_adjacent && index < count; index += DEPTH_RUN)
        for (int next = 1; next < DEPTH_RUN; next++)
            are_adjacent &= offsets[index + next] == offsets[index] + next;
    return are_adjacent;
}

static void run_ranges(const Product *product, Range rows, Range columns, Range depths,
                       float *scratch) {
    const int width = product->vectors->panel_columns, length = depths.end - depths.first;
    const bool has_strips =
        product->is_transposed && columns.end - columns.first >= MIN_COLUMNS_FOR_STRIPS;
    const int most_depth = product->is_transposed ? STRIP_DEPTH : BLOCK_DEPTH;
    const int block_depth =
        DEPTH_RUN * divide_up(length, DEPTH_RUN * divide_up(length, most_depth));
    const int span = larger(has_strips ? STRIP_DEPTH : block_depth,
                            smaller(columns.end - columns.first, STRIP_DEPTH));
    const int most_rows = BLOCK_OF_A_WORDS / larger(span, 128) / TILE_ROWS * TILE_ROWS,
              height = rows.end - rows.first;
    const int block_rows = 6 * divide_up(height, 6 * divide_up(height, most_rows));
    for (int row = rows.first; row < rows.end; row += smaller(block_rows, rows.end - row))
        for (int depth = depths.first, deep; depth < depths.end; depth += deep) {
            deep = smaller(block_depth, depths.end - depth);
            Panel panel = {.a = product->a,
                           .row_offsets = product->row_offsets + row,
                           .depth_offsets = product->depth_offsets + depth,
                           .rows = smaller(block_rows, rows.end - row),
                           .depth = deep,
                           .c_pitch = product->c_pitch};
            panel.ahead = panel.a;
            panel.has_runs = !product->is_transposed && has_runs(panel.depth_offsets, deep);
            if (has_strips)
                copy_to_strips(&panel, (Strips *)(scratch + BLOCK_OF_B_WORDS));
            for (int column = columns.first; column < columns.end; column += width) {
                ptrdiff_t place = row * product->c_pitch + column;
                panel.c = product->c + place;
                panel.columns = smaller(width, columns.end - column);
                panel.finish = finish_at(product->finish, place, column);
                if (depth > depths.first)
                    panel.finish.bias = NULL, panel.finish.addend = panel.c;
                if (depth + deep < depths.end)
                    panel.finish.low = -INFINITY, panel.finish.high = INFINITY;
                find_block(product, &panel, depth, column, scratch);
                product->vectors->multiply(&panel);
            }
        }
}

void product_run_alone(const Product *product) {
    run_ranges(product, (Range){0, product->rows}, (Range){0, product->columns},
               (Range){0, product->depth}, NULL);
}

static bool is_plain(const Finish *finish) {
    return !finish->bias && !finish->addend && finish->low == -INFINITY && finish->high == INFINITY;
}

/* Cuts the longest side, so that the parts share the smallest of the three matrices. */
static Split choose_split(const Product *product, bool may_cut_depth) {
    double work = (double)product->rows * product->columns * product->depth / 8;
    int row_tiles = divide_up(product->rows, 6), panels = count_panels(product);
    Split split = {product, NULL, 1, 1, 1};
    if (may_cut_depth && product->depth >= 4 * larger(product->rows, product->columns) &&
        product->depth >= 2 * MIN_SHARED_DEPTH) {
        split.deep =
            count_parts(smaller(product->depth / MIN_SHARED_DEPTH, gemm_num_threads()), work);
        return split;
    }
    int parts = count_parts((int64_t)row_tiles * panels, work);
    if (product->columns > product->rows)
        for (split.across = smaller(parts, panels);
             parts % split.across || (panels % split.across && panels < 4 * split.across);)
            split.across--;
    split.down = smaller(parts / split.across, row_tiles);
    return split;
}

static size_t part_words(const Split *split) {
    size_t partial = (size_t)split->product->rows * split->product->columns;
    return PART_WORDS + (split->deep > 1 ? round_up(partial, CACHE_LINE_WORDS) : 0);
}

size_t product_scratch_words(const Product *product) {
    Split flat = choose_split(product, false), deep = choose_split(product, true);
    size_t words = flat.down * flat.across * part_words(&flat),
           more = deep.deep * part_words(&deep);
    return words > more ? words : more;
}

static Range range_of(int length, int unit, int part, int parts) {
    int units = divide_up(length, unit);
    return (Range){part_start(units, part, parts) * unit,
                   part + 1 == parts ? length : part_start(units, part + 1, parts) * unit};
}

static void run_part(void *context, int part) {
    const Split *split = context;
    Product product = *split->product;
    float *scratch = split->scratch + part * part_words(split);
    int slab = split->deep > 1 ? part : 0, cell = part - slab;
    if (slab) {
        product.c = scratch + PART_WORDS;
        product.c_pitch = product.columns;
    }
    int width = product.vectors->panel_columns;
    run_ranges(&product, range_of(product.rows, 6, cell / split->across, split->down),
               range_of(product.columns, width, cell % split->across, split->across),
               range_of(product.depth, 1, slab, split->deep), scratch);
}

void product_run(const Product *product, float *scratch) {
    Split split = choose_split(product, is_plain(&product->finish));
    split.scratch = scratch;
    gemm_parallel_for(split.down * split.across * split.deep, run_part, &split);
    for (int part = 1; part < split.deep; part++) {
        const float *partial = scratch + part * part_words(&split) + PART_WORDS;
        product->vectors->add_rows(product->c, product->c_pitch, partial, product->columns,
                                   product->rows, product->columns);
    }
}
