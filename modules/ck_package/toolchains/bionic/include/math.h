#ifndef CK_MATH_H
#define CK_MATH_H
#include <sys/types.h>

__BEGIN_DECLS
#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_SQRT2 1.41421356237309504880
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define signbit(x) __builtin_signbit(x)

extern double acos(double);
extern float acosf(float);
extern double asin(double);
extern float asinf(float);
extern double atan(double);
extern float atanf(float);
extern double cbrt(double);
extern float cbrtf(float);
extern double ceil(double);
extern float ceilf(float);
extern double cos(double);
extern float cosf(float);
extern double cosh(double);
extern float coshf(float);
extern double erf(double);
extern float erff(float);
extern double erfc(double);
extern float erfcf(float);
extern double exp(double);
extern float expf(float);
extern double exp2(double);
extern float exp2f(float);
extern double expm1(double);
extern float expm1f(float);
extern double fabs(double);
extern float fabsf(float);
extern double floor(double);
extern float floorf(float);
extern double log(double);
extern float logf(float);
extern double log10(double);
extern float log10f(float);
extern double log1p(double);
extern float log1pf(float);
extern double nearbyint(double);
extern float nearbyintf(float);
extern double rint(double);
extern float rintf(float);
extern double round(double);
extern float roundf(float);
extern double sin(double);
extern float sinf(float);
extern double sinh(double);
extern float sinhf(float);
extern double sqrt(double);
extern float sqrtf(float);
extern double tan(double);
extern float tanf(float);
extern double tanh(double);
extern float tanhf(float);
extern double trunc(double);
extern float truncf(float);
extern double atan2(double, double);
extern float atan2f(float, float);
extern double copysign(double, double);
extern float copysignf(float, float);
extern double fmax(double, double);
extern float fmaxf(float, float);
extern double fmin(double, double);
extern float fminf(float, float);
extern double fmod(double, double);
extern float fmodf(float, float);
extern double hypot(double, double);
extern float hypotf(float, float);
extern double pow(double, double);
extern float powf(float, float);
extern long lrint(double);
extern long lrintf(float);
extern long lround(double);
extern long lroundf(float);
extern double fma(double, double, double);
extern float fmaf(float, float, float);
extern double frexp(double, int *);
extern float frexpf(float, int *);
extern float ldexpf(float, int);
extern double modf(double, double *);
extern float modff(float, float *);
extern void sincos(double, double *, double *);
extern void sincosf(float, float *, float *);
#if __ANDROID_API__ >= 18
extern double log2(double);
extern float log2f(float);
#endif
/* Bionic keeps this one in libc.so, where the stubs look for it: see <stdlib.h>. */
double ldexp(double, int);
__END_DECLS

#endif
