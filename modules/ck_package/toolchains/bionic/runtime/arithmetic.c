/* The routines that clang calls on 32-bit processors for what they have no instruction. */
#include <stdint.h>
#include <string.h>

#ifndef __LP64__

static uint64_t divide(uint64_t dividend, uint64_t divisor, uint64_t *remainder) {
    if (divisor == 0)
        __builtin_trap();
    uint64_t quotient = 0;
    if (dividend >= divisor) {
        for (int bit = __builtin_clzll(divisor) - __builtin_clzll(dividend); bit >= 0; bit--) {
            if (dividend >= divisor << bit) {
                dividend -= divisor << bit;
                quotient |= 1ull << bit;
            }
        }
    }
    *remainder = dividend;
    return quotient;
}

static uint64_t magnitude(int64_t value) { return value < 0 ? -(uint64_t)value : value; }

uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t *remainder) {
    uint64_t unwanted;
    return divide(a, b, remainder ? remainder : &unwanted);
}

int64_t __divmoddi4(int64_t a, int64_t b, int64_t *remainder) {
    uint64_t rest;
    const uint64_t quotient = divide(magnitude(a), magnitude(b), &rest);
    if (remainder)
        *remainder = a < 0 ? -rest : rest;
    return (a < 0) != (b < 0) ? -quotient : quotient;
}

uint64_t __udivdi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, NULL); }
int64_t __divdi3(int64_t a, int64_t b) { return __divmoddi4(a, b, NULL); }
uint64_t __umoddi3(uint64_t a, uint64_t b) { return a - b * __udivdi3(a, b); }
int64_t __moddi3(int64_t a, int64_t b) { return a - (uint64_t)b * __divdi3(a, b); }

#endif
#ifdef __arm__

/* A quotient in r0 and a remainder in r1 are how a 64-bit result is returned. */
static uint64_t pair(uint32_t low, uint32_t high) { return (uint64_t)high << 32 | low; }

uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return __udivdi3(a, b); }
int32_t __aeabi_idiv(int32_t a, int32_t b) { return __divdi3(a, b); }

uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) {
    const uint32_t quotient = __aeabi_uidiv(a, b);
    return pair(quotient, a - b * quotient);
}

uint64_t __aeabi_idivmod(int32_t a, int32_t b) {
    const uint32_t quotient = __aeabi_idiv(a, b);
    return pair(quotient, a - b * quotient);
}

/* These return the remainder in r2 and r3, which C cannot express. */
#define RETURNING_REMAINDER(name, worker)                                    \
    __attribute__((naked)) void name(void) {                                 \
        __asm__("push {r4, lr}\nsub sp, sp, #16\nadd r4, sp, #8\n"           \
                "str r4, [sp]\nbl " #worker "\nldrd r2, r3, [sp, #8]\n"      \
                "add sp, sp, #16\npop {r4, pc}\n");                          \
    }
RETURNING_REMAINDER(__aeabi_uldivmod, __udivmoddi4)
RETURNING_REMAINDER(__aeabi_ldivmod, __divmoddi4)

double __aeabi_ul2d(uint64_t value) { return (uint32_t)(value >> 32) * 0x1p32 + (uint32_t)value; }
double __aeabi_l2d(int64_t value) { return (int32_t)(value >> 32) * 0x1p32 + (uint32_t)value; }

float __aeabi_ul2f(uint64_t value) {
    /* The bits that a double would round away are folded into one, or it would round twice. */
    if (value >> 53 && value & 0x7ff)
        value = (value & ~0x7ffull) | 0x800;
    return __aeabi_ul2d(value);
}

float __aeabi_l2f(int64_t value) {
    const float size = __aeabi_ul2f(magnitude(value));
    return value < 0 ? -size : size;
}

uint64_t __aeabi_d2ulz(double value) {
    const uint32_t high = value * 0x1p-32;
    return pair(value - high * 0x1p32, high);
}

int64_t __aeabi_d2lz(double value) {
    return value < 0 ? -__aeabi_d2ulz(-value) : __aeabi_d2ulz(value);
}

uint64_t __aeabi_f2ulz(float value) { return __aeabi_d2ulz(value); }
int64_t __aeabi_f2lz(float value) { return __aeabi_d2lz(value); }

#define MEMORY_ROUTINES(alignment)                                                   \
    void __aeabi_memcpy##alignment(void *to, const void *from, size_t size) {        \
        memcpy(to, from, size);                                                      \
    }                                                                                \
    void __aeabi_memmove##alignment(void *to, const void *from, size_t size) {       \
        memmove(to, from, size);                                                     \
    }                                                                                \
    void __aeabi_memset##alignment(void *to, size_t size, int byte) {                \
        memset(to, byte, size);                                                      \
    }                                                                                \
    void __aeabi_memclr##alignment(void *to, size_t size) { memset(to, 0, size); }
MEMORY_ROUTINES()
MEMORY_ROUTINES(4)
MEMORY_ROUTINES(8)

/* Unwind tables name these. Nothing throws without a C++ runtime, so they report a failure. */
int __aeabi_unwind_cpp_pr0(void) { return 9; }
int __aeabi_unwind_cpp_pr1(void) { return 9; }

#endif
