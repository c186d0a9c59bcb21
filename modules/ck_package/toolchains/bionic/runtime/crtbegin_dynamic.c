/* The entry point of an executable, such as the probes that configure scripts link. */
#include "private.h"

void *__dso_handle;

int main(int, char **, char **);

typedef void (*destructor)(void);
extern destructor __fini_array_start[], __fini_array_end[];

static void run_destructors(void *unused) {
    for (destructor *next = __fini_array_end; next != __fini_array_start;)
        (*--next)();
}

static int run_main(int count, char **arguments, char **environment) {
    __cxa_atexit(run_destructors, NULL, NULL);
    return main(count, arguments, environment);
}

/* Bionic's loader has run the constructors already, so it is given no arrays to run. */
__attribute__((used)) static void start_in_c(void *stack) {
    static const void *const no_arrays[6];
    __libc_init(stack, NULL, run_main, no_arrays);
}

__asm__(".text\n.balign 4\n.globl _start\n.type _start, %function\n_start:\n"
#if defined(__aarch64__)
        "mov x0, sp\nb start_in_c\n"
#elif defined(__arm__)
        "mov r0, sp\nb start_in_c\n"
#elif defined(__x86_64__)
        "mov %rsp, %rdi\nand $-16, %rsp\ncall start_in_c\n"
#else
        "mov %esp, %eax\nand $-16, %esp\nsub $12, %esp\npush %eax\ncall start_in_c\n"
#endif
);
