#ifndef CK_STDIO_H
#define CK_STDIO_H
#include <stdarg.h>
#include <sys/types.h>

__BEGIN_DECLS
#define EOF (-1)
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2

typedef struct __sFILE FILE;

#if __ANDROID_API__ >= 23
extern FILE *stdin;
extern FILE *stdout;
extern FILE *stderr;
#else
/* The streams are the elements of one array, so the size of a FILE is part of the ABI. */
extern char __sF[];
#define __STREAM(number) ((FILE *)(__sF + (number) * (sizeof(long) == 8 ? 152 : 84)))
#define stdin __STREAM(0)
#define stdout __STREAM(1)
#define stderr __STREAM(2)
#endif

extern int fclose(FILE *);
extern int feof(FILE *);
extern int ferror(FILE *);
extern int fflush(FILE *);
extern int fgetc(FILE *);
extern char *fgets(char *, int, FILE *);
extern FILE *fopen(const char *, const char *);
extern int fprintf(FILE *, const char *, ...);
extern int fputc(int, FILE *);
extern int fputs(const char *, FILE *);
extern size_t fread(void *, size_t, size_t, FILE *);
extern int fscanf(FILE *, const char *, ...);
extern int fseek(FILE *, long, int);
extern long ftell(FILE *);
extern size_t fwrite(const void *, size_t, size_t, FILE *);
extern void perror(const char *);
extern int printf(const char *, ...);
extern int putchar(int);
extern int puts(const char *);
extern int snprintf(char *, size_t, const char *, ...);
extern int sprintf(char *, const char *, ...);
extern int sscanf(const char *, const char *, ...);
extern int vfprintf(FILE *, const char *, va_list);
extern int vprintf(const char *, va_list);
extern int vsnprintf(char *, size_t, const char *, va_list);
__END_DECLS

#endif
