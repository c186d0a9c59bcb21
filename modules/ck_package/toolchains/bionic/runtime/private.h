/* What the runtime needs of bionic, besides the public headers. */
#include <sys/types.h>

__attribute__((visibility("hidden"))) extern void *__dso_handle;

extern int __cxa_atexit(void (*)(void *), void *, void *);
extern void __cxa_finalize(void *);
extern void __libc_init(void *, void (*)(void), int (*)(int, char **, char **), const void *);
#if __ANDROID_API__ >= 23
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
#endif
