#ifndef CK_STDLIB_H
#define CK_STDLIB_H
#include <sys/types.h>

__BEGIN_DECLS
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 0x7fffffff

extern void *malloc(size_t);
extern void *calloc(size_t, size_t);
extern void *realloc(void *, size_t);
extern void free(void *);
extern void abort(void) __attribute__((noreturn));
extern void exit(int) __attribute__((noreturn));
int atexit(void (*)(void));
extern char *getenv(const char *);
extern int setenv(const char *, const char *, int);
extern int unsetenv(const char *);
extern int atoi(const char *);
extern long atol(const char *);
extern long strtol(const char *, char **, int);
extern long long strtoll(const char *, char **, int);
extern unsigned long strtoul(const char *, char **, int);
extern unsigned long long strtoull(const char *, char **, int);
extern double strtod(const char *, char **);
extern double ldexp(double, int);
extern void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
extern void *bsearch(const void *, const void *, size_t, size_t,
                     int (*)(const void *, const void *));
#if __ANDROID_API__ >= 17
extern int posix_memalign(void **, size_t, size_t);
#endif
#if __ANDROID_API__ >= 19
extern int abs(int);
extern long labs(long);
extern long long llabs(long long);
#endif
#if __ANDROID_API__ >= 21
extern double atof(const char *);
extern float strtof(const char *, char **);
extern int rand(void);
extern void srand(unsigned);
#endif
#if __ANDROID_API__ >= 28
extern void *aligned_alloc(size_t, size_t);
#endif
__END_DECLS

#endif
