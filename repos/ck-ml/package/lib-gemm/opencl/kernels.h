/* The OpenCL C of the SGEMM kernels. Each is named `sgemm`, and needs the five sizes of a
 * Tiling as macros. A work-group computes one block of one C: the axes of the range are columns,
 * rows and the batch. */
#ifndef GEMM_CL_KERNELS_H
#define GEMM_CL_KERNELS_H

/* Lets kernels be written as code rather than as strings. Directives cannot be among it. */
#define SOURCE(...) #__VA_ARGS__ "\n"

/* Strides stand in for transposes, so that one compilation serves all four cases. Indices have
 * 32 bits, as the embedded profile need not have 64. */
#define PRELUDE                                                                                    \
    "#define UNROLL _Pragma(\"unroll\")\n"                                                         \
    "#define BLOCK_ROWS (GROUP_ROWS * ITEM_ROWS)\n"                                                \
    "#define BLOCK_COLUMNS (GROUP_COLUMNS * ITEM_COLUMNS)\n"                                       \
    "#define PARAMETERS uint m, uint n, uint k, float alpha, float beta, "                         \
    "global const float *a, uint a_offset, uint a_stride, uint a_down, uint a_across, "            \
    "global const float *b, uint b_offset, uint b_stride, uint b_down, uint b_across, "            \
    "global float *c, uint c_offset, uint c_stride, uint c_down\n"

extern const char CPU_KERNEL[], GPU_KERNEL[], MOBILE_KERNEL[];

#endif
