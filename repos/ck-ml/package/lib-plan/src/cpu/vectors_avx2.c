#ifdef __x86_64__
#include <immintrin.h>

#define NAME vectors_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define REGISTERS 16
#define FIRST_LANES(count)                                                                         \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_FIRST(from, count) _mm256_maskload_ps(from, FIRST_LANES(count))
#define STORE_FIRST(to, value, count) _mm256_maskstore_ps(to, FIRST_LANES(count), value)
#define HIGHER _mm256_max_ps
#define LOWER _mm256_min_ps
#include "template.h"
#endif
