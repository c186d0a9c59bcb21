/* A benchmark to start from: replace work() with the code that you want to time.
 * .cm/meta.json declares the parameter, and how ck reads and checks what this prints. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The sum of 1/i^2 up to size, which nears pi^2/6. */
static double work(long size) {
    double sum = 0;
    for (long i = size; i >= 1; i--)
        sum += 1.0 / ((double)i * i);
    return sum;
}

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s SIZE\n", argv[0]);
        return 2;
    }
    double start = now_ms();
    volatile double answer = work(atol(argv[1])); /* volatile keeps it between the clock reads */
    double elapsed = now_ms() - start;
    printf("answer %.9f after %.3f ms\n", answer, elapsed);
    return 0;
}
