/* Reads a `ck-plan 1`, and rewrites its operations as primitives. */
#ifndef VERSION1_H
#define VERSION1_H

#include "operation.h"
#include "scanner.h"

/* Fills an empty plan from all that follows the version. */
void read_version1(Scanner *scanner, Plan *plan);

#endif
