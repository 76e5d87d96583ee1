/*
 * The sender's memory. It is mapped from /dev/zero, because a program may take all anonymous memory
 * for its own: after a crash Redis scrambles that, to test it. Statics are in .data for that
 * reason.
 */
#pragma once

#include "producer/base/kernel.h"

/* A mapping that grows. All zeroes is an empty one. */
struct region {
    char *bytes;
    size_t size_bytes;
};

/* Call it first, on each new sender. */
void memory_open(void);

/* Zeroed private pages, or NULL. */
void *memory_take(size_t size_bytes);
void memory_give(const void *address, size_t size_bytes);

/* Grows it to that size or more, and keeps its contents. False if there is no memory. */
bool region_reserve(struct region *region, size_t size_bytes);
void region_release(struct region *region);

/* Reads the rest of a file, and ends it with a terminator. NULL if that fails. */
const char *region_read(struct region *region, int fd);
