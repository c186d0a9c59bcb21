#ifndef CK_SCHED_H
#define CK_SCHED_H
#include <sys/types.h>

__BEGIN_DECLS
#ifdef __LP64__
#define CPU_SETSIZE 1024
#else
#define CPU_SETSIZE 32
#endif

typedef struct {
    unsigned char __bytes[CPU_SETSIZE / 8];
} __attribute__((aligned(sizeof(long)))) cpu_set_t;

static __inline__ int __cpu_count(const cpu_set_t *set) {
    int count = 0;
    size_t index;
    for (index = 0; index < sizeof set->__bytes; index++)
        count += __builtin_popcount(set->__bytes[index]);
    return count;
}

static __inline__ void __cpu_add(size_t cpu, cpu_set_t *set) {
    if (cpu < CPU_SETSIZE)
        set->__bytes[cpu / 8] |= (unsigned char)(1 << cpu % 8);
}

static __inline__ int __cpu_is_in(size_t cpu, const cpu_set_t *set) {
    return cpu < CPU_SETSIZE && (set->__bytes[cpu / 8] >> cpu % 8 & 1);
}

#define CPU_COUNT(set) __cpu_count(set)
#define CPU_ISSET(cpu, set) __cpu_is_in(cpu, set)
#define CPU_SET(cpu, set) __cpu_add(cpu, set)
#define CPU_ZERO(set) ((void)__builtin_memset(set, 0, sizeof(cpu_set_t)))

extern int sched_getaffinity(pid_t, size_t, cpu_set_t *);
extern int sched_getcpu(void);
extern int sched_setaffinity(pid_t, size_t, const cpu_set_t *);
extern int sched_yield(void);
__END_DECLS

#endif
