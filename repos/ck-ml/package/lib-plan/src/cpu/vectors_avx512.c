#ifdef __x86_64__
#include <immintrin.h>

#define NAME vectors_avx512
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define REGISTERS 32
#define FIRST_LANES(count) ((__mmask16)((1u << (count)) - 1))
#define LOAD_FIRST(from, count) _mm512_maskz_loadu_ps(FIRST_LANES(count), from)
#define STORE_FIRST(to, value, count) _mm512_mask_storeu_ps(to, FIRST_LANES(count), value)
#define HIGHER _mm512_max_ps
#define LOWER _mm512_min_ps
#include "template.h"
#endif
