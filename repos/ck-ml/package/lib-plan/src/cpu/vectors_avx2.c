#ifdef __x86_64__
#include <immintrin.h>

#define NAME vectors_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define REGISTERS 16
#define FIRST_LANES(count)                                                                         \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_FIRST(from, count) _mm256_maskload_ps(from, FIRST_LANES(count))
#define STORE_FIRST store_first
#define HIGHER _mm256_max_ps
#define LOWER _mm256_min_ps

/* AMD's cores take about 20 cycles over a masked store. */
TARGET static inline __attribute__((always_inline)) void store_first(float *to, __m256 value,
                                                                     int count) {
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4)
        _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(value, 1);
    if (count & 2)
        _mm_storel_pi((__m64 *)(to + (count & 4)), rest), rest = _mm_movehl_ps(rest, rest);
    if (count & 1)
        _mm_store_ss(to + (count & 6), rest);
}

#include "template.h"
#endif
