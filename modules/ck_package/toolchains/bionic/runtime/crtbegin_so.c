#include "private.h"

void *__dso_handle = &__dso_handle;

/* Handlers for exit and fork must not outlive the code that they point to. */
__attribute__((destructor)) static void unload(void) { __cxa_finalize(&__dso_handle); }
