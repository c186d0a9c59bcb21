#ifndef CK_UNISTD_H
#define CK_UNISTD_H
#include <sys/types.h>

__BEGIN_DECLS
#define STDIN_FILENO 0
#define STDOUT_FILENO 1
#define STDERR_FILENO 2

/* These differ from glibc's and musl's. */
#define _SC_PAGESIZE 0x27
#define _SC_PAGE_SIZE 0x28
#define _SC_NPROCESSORS_CONF 0x60
#define _SC_NPROCESSORS_ONLN 0x61

extern void _exit(int) __attribute__((noreturn));
extern int close(int);
extern pid_t getpid(void);
extern int isatty(int);
extern ssize_t read(int, void *, size_t);
extern unsigned sleep(unsigned);
extern long sysconf(int);
extern int usleep(useconds_t);
extern ssize_t write(int, const void *, size_t);
__END_DECLS

#endif
