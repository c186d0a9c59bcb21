#ifndef CK_SYS_TIME_H
#define CK_SYS_TIME_H
#include <sys/types.h>

__BEGIN_DECLS
typedef long suseconds_t;

struct timeval {
    time_t tv_sec;
    suseconds_t tv_usec;
};

struct timezone {
    int tz_minuteswest;
    int tz_dsttime;
};

extern int gettimeofday(struct timeval *, struct timezone *);
__END_DECLS

#endif
