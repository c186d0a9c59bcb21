#ifndef CK_PTHREAD_H
#define CK_PTHREAD_H
#include <sched.h>
#include <time.h>

__BEGIN_DECLS
/* Larger than bionic's own, so a structure that holds one has another layout with the NDK. */
typedef struct { long long __opaque[16]; } pthread_attr_t;
typedef struct { long long __opaque[8]; } pthread_cond_t;
typedef struct { long long __opaque[8]; } pthread_mutex_t;
typedef long pthread_condattr_t;
typedef long pthread_mutexattr_t;
typedef long pthread_t;
typedef int pthread_key_t;
typedef int pthread_once_t;

#define PTHREAD_COND_INITIALIZER {{0}}
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_ONCE_INIT 0
#define PTHREAD_CREATE_JOINABLE 0
#define PTHREAD_CREATE_DETACHED 1
#define PTHREAD_MUTEX_NORMAL 0
#define PTHREAD_MUTEX_RECURSIVE 1
#define PTHREAD_MUTEX_ERRORCHECK 2

#if __ANDROID_API__ >= 23
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
#else
extern int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
#endif
extern int pthread_attr_destroy(pthread_attr_t *);
extern int pthread_attr_init(pthread_attr_t *);
extern int pthread_attr_setdetachstate(pthread_attr_t *, int);
extern int pthread_attr_setstacksize(pthread_attr_t *, size_t);
extern int pthread_cond_broadcast(pthread_cond_t *);
extern int pthread_cond_destroy(pthread_cond_t *);
extern int pthread_cond_init(pthread_cond_t *, const pthread_condattr_t *);
extern int pthread_cond_signal(pthread_cond_t *);
extern int pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
extern int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
extern int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
extern int pthread_detach(pthread_t);
extern int pthread_equal(pthread_t, pthread_t);
extern void pthread_exit(void *) __attribute__((noreturn));
extern void *pthread_getspecific(pthread_key_t);
extern int pthread_join(pthread_t, void **);
extern int pthread_key_create(pthread_key_t *, void (*)(void *));
extern int pthread_key_delete(pthread_key_t);
extern int pthread_mutex_destroy(pthread_mutex_t *);
extern int pthread_mutex_init(pthread_mutex_t *, const pthread_mutexattr_t *);
extern int pthread_mutex_lock(pthread_mutex_t *);
extern int pthread_mutex_trylock(pthread_mutex_t *);
extern int pthread_mutex_unlock(pthread_mutex_t *);
extern int pthread_mutexattr_destroy(pthread_mutexattr_t *);
extern int pthread_mutexattr_init(pthread_mutexattr_t *);
extern int pthread_mutexattr_settype(pthread_mutexattr_t *, int);
extern int pthread_once(pthread_once_t *, void (*)(void));
extern pthread_t pthread_self(void);
extern int pthread_setspecific(pthread_key_t, const void *);
__END_DECLS

#endif
