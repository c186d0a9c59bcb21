/* Takes the place of vectors_avx2.c, so that AVX-512's width runs on a processor without it. */
#define NAME vectors_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 16
#define REGISTERS 32
#include "template.h"
