/* What every processor of the target has: NEON on ARM, and SSE2 on x86. */
#define NAME vectors_baseline
#define TARGET
#define LANES 4
#ifdef __aarch64__
#define REGISTERS 32
#define MULTIPLIES_BY_LANE true
#else
#define REGISTERS 16
#endif
#include "template.h"
