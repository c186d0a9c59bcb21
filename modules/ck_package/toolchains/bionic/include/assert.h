/* No include guard: each inclusion follows the NDEBUG of that moment. */
#include <sys/types.h>

__BEGIN_DECLS
extern void __assert2(const char *, int, const char *, const char *) __attribute__((noreturn));
__END_DECLS

#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) \
    ((condition) ? (void)0 : __assert2(__FILE__, __LINE__, __func__, #condition))
#endif

#if !defined(__cplusplus) && !defined(static_assert)
#define static_assert _Static_assert
#endif
