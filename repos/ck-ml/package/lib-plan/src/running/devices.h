/* The devices that a plan names. The host is always the first, even if it runs no operation. */
#ifndef DEVICES_H
#define DEVICES_H

#include "device.h"

enum { HOST = 0, MAX_DEVICES = 16 };

typedef struct {
    int count;
    bool host_computes;
    Device all[MAX_DEVICES];
    char names[1024]; /* of those that run operations, joined by " + " */
    const char *type; /* their type, or "mixed" */
} Devices;

Devices *devices_create(void);
void devices_free(Devices *devices);

/* The operation's device, which is opened on first use. */
Device *devices_open_for(Devices *devices, const Operation *operation);

void devices_wait(Devices *devices);

#endif
