#include "source.h"

const char opencl_source[] = "#define GLOBAL __global\n"
                             "#define expf exp\n"
                             "#define logf log\n"
                             "#define sqrtf sqrt\n"
                             "#define tanhf tanh\n"
                             "typedef int Place;\n"
#define ENUM(...) "enum " #__VA_ARGS__ ";\n"
#define STRUCT(Name, ...) "typedef struct " #__VA_ARGS__ " " #Name ";\n"
#define FUNCTION(head, ...) #head " " #__VA_ARGS__ "\n"
#define KERNEL(name, Type, ...)                                                                    \
    "__kernel void " #name "_kernel(__global float *memory, " #Type " given, int items) {\n"       \
    "    int item = (int)get_global_id(0);\n"                                                      \
    "    if (item < items) " #__VA_ARGS__ "\n"                                                     \
    "}\n"
#include "../kernels/all.h"
    ;

const char *const opencl_kernel_names[KERNEL_COUNT] = {
#define KERNEL(name, Type, ...) #name "_kernel",
#include "../kernels/all.h"
};
