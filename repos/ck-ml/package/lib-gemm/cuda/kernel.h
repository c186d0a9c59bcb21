/* The SGEMM kernel. A block computes a square of C, each of its warps a rectangle of that, and each
 * thread keeps ITEM x ITEM of the values in registers. While the threads multiply one pair of
 * slices of A and B from shared memory, the next pair is on its way from global memory. */
#ifndef GEMM_CUDA_KERNEL_H
#define GEMM_CUDA_KERNEL_H

#include <cuda_runtime.h>

constexpr int THREADS_ACROSS = 16, THREADS = THREADS_ACROSS * THREADS_ACROSS;

/* A warp's threads form a rectangle, so that together they read only 4 runs of A and 8 of B at a
 * time. Each set is within 128 bytes, which shared memory gives at once. */
constexpr int WARP = 32, LANES_DOWN = 4, LANES_ACROSS = WARP / LANES_DOWN;
constexpr int WARPS_ACROSS = THREADS_ACROSS / LANES_ACROSS;

/* With two blocks on a multiprocessor, one computes while the other waits. That leaves a thread 128
 * registers, too few for deep slices, and for the largest tile from Hopper on. */
#if __CUDA_ARCH__ >= 900
#define RESIDENT_BLOCKS(T) (T::ITEM < 8 ? 2 : 1)
#else
#define RESIDENT_BLOCKS(T) (T::LOADS == 1 ? 2 : 1)
#endif

struct Operand {
    float *data;
    size_t stride;
    unsigned leading;
};

struct Arguments {
    unsigned m, n, k;
    float alpha, beta;
    Operand a, b, c;
};

template <int COUNT> struct alignas(COUNT * sizeof(float)) Vector {
    float values[COUNT];
};

/* For each slice of an operand, a thread loads LOADS vectors of four floats. */
template <int ITEM_, int LOADS_ = 1> struct Tile {
    static constexpr int ITEM = ITEM_, LOADS = LOADS_, SIDE = THREADS_ACROSS * ITEM;
    static constexpr int LOAD_DEPTH = 4 * THREADS / SIDE, DEPTH = LOADS * LOAD_DEPTH;

    /* A thread's rows and columns come in runs, each of which is one load from shared memory. */
    static constexpr int RUN = ITEM < 4 ? ITEM : 4, RUNS = ITEM / RUN;
    using Run = Vector<RUN>;
    using Sums = float[ITEM][ITEM];

    /* The spare floats spread a column over the memory banks, and keep runs aligned. */
    struct alignas(16) Slice {
        float values[DEPTH][SIDE + 4];
    };

    /* Where in the square a thread's first run starts, and how far apart its runs are. */
    static constexpr int ROW_STEP = LANES_DOWN * RUN, COLUMN_STEP = LANES_ACROSS * RUN;
    static __device__ int first_row() {
        return threadIdx.x / WARP / WARPS_ACROSS * LANES_DOWN * ITEM +
               threadIdx.x % WARP / LANES_ACROSS * RUN;
    }
    static __device__ int first_column() {
        return threadIdx.x / WARP % WARPS_ACROSS * LANES_ACROSS * ITEM +
               threadIdx.x % LANES_ACROSS * RUN;
    }
};

template <class Whole> inline __device__ bool is_aligned(const float *address) {
    return (size_t)address % sizeof(Whole) == 0;
}

/* Carries one thread's share of each slice of an operand, as floats that are adjacent in memory, so
 * that one pointer serves. The operand's "side" is A's rows or B's columns; ALONG_DEPTH says that k
 * is the index that is contiguous. */
template <class T, bool ALONG_DEPTH> class Loader {
    static constexpr int WIDTH = ALONG_DEPTH ? T::LOAD_DEPTH : T::SIDE;

    const float *next;
    unsigned leading;
    int side_left;
    Vector<4> held[T::LOADS];

    static __device__ int row() { return threadIdx.x * 4 / WIDTH; }
    static __device__ int column() { return threadIdx.x * 4 % WIDTH; }
    static __device__ int side() { return ALONG_DEPTH ? row() : column(); }
    static __device__ int depth() { return ALONG_DEPTH ? column() : row(); }

    __device__ float read(int index, int count) const { return index < count ? next[index] : 0.0f; }

  public:
    __device__ Loader(Operand operand, unsigned first, unsigned length)
        : leading(operand.leading), side_left((int)(length - first) - side()) {
        size_t down = row() + (ALONG_DEPTH ? first : 0),
               across = column() + (ALONG_DEPTH ? 0 : first);
        next = operand.data + blockIdx.y * operand.stride + down * leading + across;
    }

    /* Reads the next slice, with zeros beyond the matrix. */
    __device__ void fetch(int depth_left) {
        depth_left -= depth();
#pragma unroll
        for (int load = 0; load < T::LOADS; load++, depth_left -= T::LOAD_DEPTH) {
            int rows_left = ALONG_DEPTH ? side_left : depth_left;
            int count = rows_left <= 0 ? 0 : ALONG_DEPTH ? depth_left : side_left;
            if (count >= 4 && is_aligned<Vector<4>>(next))
                held[load] = *(const Vector<4> *)next;
            else
                held[load] = {{read(0, count), read(1, count), read(2, count), read(3, count)}};
            next += ALONG_DEPTH ? T::LOAD_DEPTH : (size_t)T::LOAD_DEPTH * leading;
        }
    }

    __device__ void publish(typename T::Slice &slice) const {
#pragma unroll
        for (int load = 0; load < T::LOADS; load++) {
            int first = load * T::LOAD_DEPTH + depth();
            if (!ALONG_DEPTH)
                *(Vector<4> *)&slice.values[first][side()] = held[load];
#pragma unroll
            for (int index = 0; ALONG_DEPTH && index < 4; index++)
                slice.values[first + index][side()] = held[load].values[index];
        }
    }
};

template <class T>
__device__ void accumulate(typename T::Sums &sums, const typename T::Slice &a,
                           const typename T::Slice &b) {
    using Run = typename T::Run;
#pragma unroll 16
    for (int depth = 0; depth < T::DEPTH; depth++) {
        Run from_a[T::RUNS], from_b[T::RUNS];
#pragma unroll
        for (int run = 0; run < T::RUNS; run++) {
            from_a[run] = *(const Run *)&a.values[depth][T::first_row() + run * T::ROW_STEP];
            from_b[run] = *(const Run *)&b.values[depth][T::first_column() + run * T::COLUMN_STEP];
        }
#pragma unroll
        for (int index = 0; index < T::ITEM * T::ITEM; index++) {
            int row = index / T::ITEM, column = index % T::ITEM;
            sums[row][column] += from_a[row / T::RUN].values[row % T::RUN] *
                                 from_b[column / T::RUN].values[column % T::RUN];
        }
    }
}

/* Of a run, only the first `count` values are within C. */
template <int RUN>
__device__ void store_run(float *to, const float *sums, int count, float alpha, float beta) {
    Vector<RUN> run;
#pragma unroll
    for (int index = 0; index < RUN; index++) {
        run.values[index] = alpha * sums[index];
        if (beta != 0.0f && index < count)
            run.values[index] += beta * to[index];
    }
    if (count >= RUN && is_aligned<Vector<RUN>>(to)) {
        *(Vector<RUN> *)to = run;
        return;
    }
#pragma unroll
    for (int index = 0; index < RUN; index++)
        if (index < count)
            to[index] = run.values[index];
}

template <class T>
__device__ void store(const typename T::Sums &sums, const Arguments &given, unsigned top,
                      unsigned left) {
    top += T::first_row();
    left += T::first_column();
    int rows_left = given.m - top, columns_left = given.n - left;
    float *corner = given.c.data + blockIdx.y * given.c.stride + left;
#pragma unroll
    for (int row = 0; row < T::ITEM; row++) {
        int down = row / T::RUN * T::ROW_STEP + row % T::RUN;
        if (down >= rows_left)
            return;
        float *line = corner + (size_t)(top + down) * given.c.leading;
#pragma unroll
        for (int run = 0; run < T::RUNS; run++)
            store_run<T::RUN>(line + run * T::COLUMN_STEP, &sums[row][run * T::RUN],
                              columns_left - run * T::COLUMN_STEP, given.alpha, given.beta);
    }
}

/* The grid's x counts squares row by row, as only x may exceed 65535. Its y is the batch. */
template <class T, bool TRANSPOSE_A, bool TRANSPOSE_B>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS(T)) sgemm(Arguments given) {
    __shared__ typename T::Slice a_slices[2], b_slices[2];
    unsigned squares_across = (given.n + T::SIDE - 1) / T::SIDE;
    unsigned top = blockIdx.x / squares_across * T::SIDE;
    unsigned left = blockIdx.x % squares_across * T::SIDE;
    Loader<T, !TRANSPOSE_A> a(given.a, top, given.m);
    Loader<T, TRANSPOSE_B> b(given.b, left, given.n);

    typename T::Sums sums = {};
    a.fetch(given.k);
    b.fetch(given.k);
    /* One barrier a turn is enough: a slice is overwritten two turns after it was published, and
     * the barrier of the turn between lets no thread through while another still reads it. */
    for (int depth_left = given.k, turn = 0; depth_left > 0; turn ^= 1) {
        a.publish(a_slices[turn]);
        b.publish(b_slices[turn]);
        __syncthreads();
        depth_left -= T::DEPTH;
        a.fetch(depth_left);
        b.fetch(depth_left);
        accumulate<T>(sums, a_slices[turn], b_slices[turn]);
    }
    store<T>(sums, given, top, left);
}

#endif
