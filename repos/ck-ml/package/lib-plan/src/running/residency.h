/* Which devices hold the current content of each part of the arena, and the copies between them.
 *
 * Every device lays the arena out alike. It is tracked by address, not by tensor, because views and
 * reused space give one address several names. */
#ifndef RESIDENCY_H
#define RESIDENCY_H

#include "devices.h"

typedef struct Residency Residency;

/* At first only the host holds anything. */
Residency *residency_create(const Plan *plan, Devices *devices);
void residency_free(Residency *residency);

/* Copies to the device whatever it lacks of the tensor. */
void residency_bring(Residency *residency, const Tensor *tensor, int device);

/* Notes that the device has written the tensor, so that all other copies are stale. */
void residency_written(Residency *residency, const Tensor *tensor, int device);

#endif
