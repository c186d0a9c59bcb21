/* Bionic leaves these to each binary, so that it can tell whose handlers they are. */
#include "private.h"

static void call(void *handler) { ((void (*)(void))handler)(); }

int atexit(void (*handler)(void)) { return __cxa_atexit(call, (void *)handler, &__dso_handle); }

#if __ANDROID_API__ >= 23
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
    return __register_atfork(prepare, parent, child, &__dso_handle);
}
#endif
