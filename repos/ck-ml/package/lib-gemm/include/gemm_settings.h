/* Tile and work sizes that are kept for a device. Both the OpenCL and the CUDA library have these
 * functions, which serve their own kernels and yours. */
#ifndef GEMM_SETTINGS_H
#define GEMM_SETTINGS_H

#ifndef GEMM_API
#if defined(__GNUC__)
#define GEMM_API __attribute__((visibility("default")))
#else
#define GEMM_API
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { GEMM_MAX_SETTINGS = 8 };

/* Settings that are tuned together. The caller fills in the first three members. */
typedef struct {
    const char *device_name, *topic;
    const char *names[GEMM_MAX_SETTINGS]; /* of variables; the rest are NULL */
    char values[GEMM_MAX_SETTINGS][32];   /* empty where the choice is left to the kernel's owner */
    char source[1024];                    /* " in FILE" if they were kept, and otherwise empty */
} GemmSettings;

/* Reads the variables, of which "0" and "auto" count as unset. If all are unset and `may_be_kept`,
 * it reads what was kept for the device instead. */
GEMM_API void gemm_settings_read(GemmSettings *settings, int may_be_kept);

/* If the variable GEMM_KEEP_SETTINGS is 1, keeps those that came from variables. Call it once they
 * are known to suit the device. Returns NULL, or why they could not be kept. */
GEMM_API const char *gemm_settings_keep(const GemmSettings *settings);

#ifdef __cplusplus
}
#endif

#endif
