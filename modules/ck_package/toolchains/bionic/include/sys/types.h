/* A small part of Android's C library, for building without the NDK.
 *
 * Whatever these headers declare `extern` goes into the link-time stubs, so it must be exported
 * by bionic at that API level. The other functions are defined in ../runtime.
 */
#ifndef CK_SYS_TYPES_H
#define CK_SYS_TYPES_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define __BEGIN_DECLS extern "C" {
#define __END_DECLS }
#else
#define __BEGIN_DECLS
#define __END_DECLS
#endif

typedef __PTRDIFF_TYPE__ ssize_t;
typedef long off_t;
typedef long time_t;
typedef long clock_t;
typedef int clockid_t;
typedef int pid_t;
typedef uint32_t useconds_t;

#endif
