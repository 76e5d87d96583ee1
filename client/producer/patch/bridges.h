/*
 * Brings the library's trampolines within the 2 GiB that a sled can reach. For code that is
 * further away, such as a program into which the library was preloaded, it maps a page of jumps
 * nearby. Such pages are shared and never unmapped, since a thread may be passing through.
 */
#pragma once

#include "patch/sleds.h"

enum { BRIDGES_MAX = 16 };

/* All zeroes is a valid start. */
struct bridges {
    uintptr_t pages[BRIDGES_MAX];
    unsigned count;
};

/* Gives the map the library's trampolines. If there is no room for a bridge, it keeps XRay's. */
void bridges_route(struct bridges *bridges, struct sled_map *map);
