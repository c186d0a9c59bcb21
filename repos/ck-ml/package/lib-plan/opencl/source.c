#include "source.h"

const char opencl_source[] = "#define GLOBAL __global\n"
                             "#define LOCAL __local\n"
                             "#define INLINE\n"
                             "#define group ((int)get_group_id(0))\n"
                             "#define member ((int)get_local_id(0))\n"
                             "#define wait_for_group() barrier(CLK_LOCAL_MEM_FENCE)\n"
                             "#define leading_zeros clz\n"
                             "#define power_of pow\n"
                             "#define floor_of floor\n"
                             "#define round_of rint\n"
                             "#define sqrt_of sqrt\n"
                             "#define exp_of exp\n"
                             "#define log_of log\n"
                             "#define tanh_of tanh\n"
                             "#define erf_of erf\n"
                             "#define sin_of sin\n"
                             "#define cos_of cos\n"
                             "typedef long Place;\n"
                             "enum { CODE_load, CODE_constant"
#define INSTRUCTION(name, ...) ", CODE_" #name
#include "../src/format/instructions.h"
                             " };\n"
#define SHARED(...) #__VA_ARGS__ "\n"
#define TEXT(...) #__VA_ARGS__ "\n"
#define FUNCTION(head, ...) #head " " #__VA_ARGS__ "\n"
#define KERNEL(name, Type, ...)                                                                    \
    "__kernel void " #name                                                                         \
    "_kernel(__global float *memory, __global const Map *restrict maps, " #Type                    \
    " given) " #__VA_ARGS__ "\n"
#include "../gpu/kernels/all.h"
    ;

const Signature opencl_signatures[KERNEL_COUNT] = {
#define KERNEL(name, Type, ...) {#name "_kernel", sizeof(Type)},
#include "../gpu/kernels/all.h"
};
