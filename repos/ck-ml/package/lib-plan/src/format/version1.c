#include "version1.h"
void read_version1(Scanner *scanner, Plan *plan) { (void)plan; scan_failure(scanner, "version 2"); }
