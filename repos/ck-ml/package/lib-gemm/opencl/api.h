/* The part of OpenCL 1.2 that lib-gemm calls, declared here so that building needs no SDK. */
#ifndef GEMM_CL_API_H
#define GEMM_CL_API_H

#include <stddef.h>
#include <stdint.h>

/* Any of OpenCL's objects, which are all opaque pointers. */
typedef void *Handle;

enum {
    CL_SUCCESS = 0,
    CL_TRUE = 1,
    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_DEVICE_TYPE_ACCELERATOR = 1 << 3,
    CL_MEM_READ_WRITE = 1,
    CL_GLOBAL = 2,
    CL_PLATFORM_VERSION = 0x0901,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
    CL_DEVICE_LOCAL_MEM_TYPE = 0x1022,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_CONTEXT_PLATFORM = 0x1084,
    CL_MEM_SIZE = 0x1102,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
};

/* Each is a result, a name without its `cl`, and parameters. Callbacks and events are always NULL
 * here, so they are plain pointers. */
#define OPENCL_FUNCTIONS(X)                                                                        \
    X(int32_t, GetPlatformIDs, uint32_t, Handle *, uint32_t *)                                     \
    X(int32_t, GetPlatformInfo, Handle, uint32_t, size_t, void *, size_t *)                        \
    X(int32_t, GetDeviceIDs, Handle, uint64_t, uint32_t, Handle *, uint32_t *)                     \
    X(int32_t, GetDeviceInfo, Handle, uint32_t, size_t, void *, size_t *)                          \
    X(Handle, CreateContext, const intptr_t *, uint32_t, const Handle *, void *, void *,           \
      int32_t *)                                                                                   \
    X(int32_t, ReleaseContext, Handle)                                                             \
    X(Handle, CreateCommandQueue, Handle, Handle, uint64_t, int32_t *)                             \
    X(int32_t, ReleaseCommandQueue, Handle)                                                        \
    X(int32_t, Finish, Handle)                                                                     \
    X(Handle, CreateBuffer, Handle, uint64_t, size_t, void *, int32_t *)                           \
    X(int32_t, GetMemObjectInfo, Handle, uint32_t, size_t, void *, size_t *)                       \
    X(int32_t, ReleaseMemObject, Handle)                                                           \
    X(int32_t, EnqueueWriteBuffer, Handle, Handle, uint32_t, size_t, size_t, const void *,         \
      uint32_t, void *, void *)                                                                    \
    X(int32_t, EnqueueReadBuffer, Handle, Handle, uint32_t, size_t, size_t, void *, uint32_t,      \
      void *, void *)                                                                              \
    X(Handle, CreateProgramWithSource, Handle, uint32_t, const char **, const size_t *, int32_t *) \
    X(Handle, CreateProgramWithBinary, Handle, uint32_t, const Handle *, const size_t *,           \
      const unsigned char **, int32_t *, int32_t *)                                                \
    X(int32_t, BuildProgram, Handle, uint32_t, const Handle *, const char *, void *, void *)       \
    X(int32_t, GetProgramInfo, Handle, uint32_t, size_t, void *, size_t *)                         \
    X(int32_t, GetProgramBuildInfo, Handle, Handle, uint32_t, size_t, void *, size_t *)            \
    X(int32_t, ReleaseProgram, Handle)                                                             \
    X(Handle, CreateKernel, Handle, const char *, int32_t *)                                       \
    X(int32_t, GetKernelWorkGroupInfo, Handle, Handle, uint32_t, size_t, void *, size_t *)         \
    X(int32_t, SetKernelArg, Handle, uint32_t, size_t, const void *)                               \
    X(int32_t, EnqueueNDRangeKernel, Handle, Handle, uint32_t, const size_t *, const size_t *,     \
      const size_t *, uint32_t, void *, void *)                                                    \
    X(int32_t, ReleaseKernel, Handle)

typedef struct {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
    OPENCL_FUNCTIONS(DECLARE)
#undef DECLARE
} Api;

/* Valid once load_opencl has succeeded. */
extern Api cl;

/* Finds a library that has a platform. Only the first call searches. */
int load_opencl(void);

#endif
