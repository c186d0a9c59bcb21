#ifndef CK_MALLOC_H
#define CK_MALLOC_H
#include <stdlib.h>

__BEGIN_DECLS
extern void *memalign(size_t, size_t);
__END_DECLS

#endif
