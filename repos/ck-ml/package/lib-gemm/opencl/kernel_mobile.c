/* For a GPU whose local memory is only its cache under another name, or whose barriers are dear.
 * Each work-item keeps a tile of C in registers, and loads 4 x 4 blocks of A and B as vectors along
 * whichever side is contiguous. Neighbours share what they load through the cache alone. */
#include "kernels.h"

#define QUADS                                                                                      \
    "#define ROW_QUADS (ITEM_ROWS / 4)\n"                                                          \
    "#define COLUMN_QUADS (ITEM_COLUMNS / 4)\n"                                                    \
    "#define INLINE __attribute__((always_inline))\n"                                              \
    "#define EACH(index, count) UNROLL for (uint index = 0; index < (count); index++)\n"

const char MOBILE_KERNEL[] = PRELUDE QUADS SOURCE(
    /* Offsets of four rows of A or columns of B. Those beyond the matrix repeat its last. */
    INLINE uint4 find_quad(uint first, uint length, uint step) {
        return min(first + (uint4)(0, 1, 2, 3), (uint4)(length - 1)) * step;
    }

    INLINE float4 gather(global const float *from, uint4 quad) {
        return (float4)(from[quad.x], from[quad.y], from[quad.z], from[quad.w]);
    }

    /* The quad's values at four depths, one depth after another. */
    INLINE float16 load(global const float *from, uint4 quad, uint depth_step, bool by_depth) {
        uint4 at = by_depth ? quad : quad.x + (uint4)(0, 1, 2, 3) * depth_step;
        float16 block = (float16)(vload4(0, from + at.x), vload4(0, from + at.y),
                                  vload4(0, from + at.z), vload4(0, from + at.w));
        return by_depth ? block.s048c159d26ae37bf : block;
    }

    INLINE void add_outer(float4 *rows, float4 a, float4 b) {
        rows[0] += a.x * b;
        rows[1] += a.y * b;
        rows[2] += a.z * b;
        rows[3] += a.w * b;
    }

    INLINE void add_blocks(float4 sums[COLUMN_QUADS][ITEM_ROWS], uint depth, global const float *a,
                           const uint4 *rows, uint a_step, bool a_by_depth, global const float *b,
                           const uint4 *columns, uint b_step, bool b_by_depth) {
        for (uint start = 0; start < depth; start += 4, a += 4 * a_step, b += 4 * b_step) {
            EACH(j, COLUMN_QUADS) {
                float16 from_b = load(b, columns[j], b_step, b_by_depth);
                EACH(i, ROW_QUADS) {
                    float16 from_a = load(a, rows[i], a_step, a_by_depth);
                    add_outer(sums[j] + 4 * i, from_a.s0123, from_b.s0123);
                    add_outer(sums[j] + 4 * i, from_a.s4567, from_b.s4567);
                    add_outer(sums[j] + 4 * i, from_a.s89ab, from_b.s89ab);
                    add_outer(sums[j] + 4 * i, from_a.scdef, from_b.scdef);
                }
            }
        }
    }

    INLINE void store(global float *to, float4 value, uint count, float beta) {
        if (count >= 4) {
            vstore4(beta == 0.0f ? value : value + beta * vload4(0, to), 0, to);
            return;
        }
        for (uint index = 0; index < count; index++, value = value.yzwx)
            to[index] = beta == 0.0f ? value.x : value.x + beta * to[index];
    }

    kernel
    __attribute__((reqd_work_group_size(GROUP_COLUMNS, GROUP_ROWS, 1))) void sgemm(PARAMETERS) {
        uint top = get_global_id(1) * ITEM_ROWS;
        uint left = get_global_id(0) * ITEM_COLUMNS;
        if (top >= m || left >= n)
            return;
        a += a_offset + get_group_id(2) * a_stride;
        b += b_offset + get_group_id(2) * b_stride;
        c += c_offset + get_group_id(2) * c_stride + top * c_down + left;

        uint4 rows[ROW_QUADS], columns[COLUMN_QUADS];
        float4 sums[COLUMN_QUADS][ITEM_ROWS];
        EACH(i, ROW_QUADS) { rows[i] = find_quad(top + 4 * i, m, a_down); }
        EACH(j, COLUMN_QUADS) {
            columns[j] = find_quad(left + 4 * j, n, b_across);
            EACH(row, ITEM_ROWS) { sums[j][row] = 0.0f; }
        }

        /* A vector across an edge would leave the matrix. Each layout gets a loop of its own, in
         * which transposing a block only renames registers. */
        bool has_vectors =
            (a_across == 1 || m - top >= ITEM_ROWS) && (b_down == 1 || n - left >= ITEM_COLUMNS);
        uint done = has_vectors ? k / 4 * 4 : 0;
        if (a_across == 1 && b_down == 1)
            add_blocks(sums, done, a, rows, 1, true, b, columns, 1, true);
        else if (a_across == 1)
            add_blocks(sums, done, a, rows, 1, true, b, columns, b_down, false);
        else if (b_down == 1)
            add_blocks(sums, done, a, rows, a_across, false, b, columns, 1, true);
        else
            add_blocks(sums, done, a, rows, a_across, false, b, columns, b_down, false);
        for (; done < k; done++) {
            EACH(j, COLUMN_QUADS) EACH(i, ROW_QUADS) {
                add_outer(sums[j] + 4 * i, gather(a + done * a_across, rows[i]),
                          gather(b + done * b_down, columns[j]));
            }
        }

        EACH(row, ITEM_ROWS) EACH(j, COLUMN_QUADS) {
            if (top + row < m && left + 4 * j < n)
                store(c + row * c_down + 4 * j, alpha * sums[j][row], n - left - 4 * j, beta);
        }
    });
