/* The process's address space, as /proc/self/maps last showed it. Only the sender uses this. */
#pragma once

#include "producer/base/memory.h"

struct mapping {
    uintptr_t low;
    uintptr_t high;
    uint64_t offset;
    uint64_t inode; /* 0 if it has no file. */
    const char *path;
    int protection;
    bool is_shared;
    bool is_unlocked; /* For code.c, which has made it writable for a moment. */
};

struct mappings {
    struct mapping *all; /* In rising order. */
    size_t count;
};

extern struct mappings mappings;

/* False if the kernel cannot be asked, as after a chroot. The last answer then stays. */
bool mappings_read(void);

/* The mapping that holds the address, or NULL. */
struct mapping *mappings_find(uintptr_t address);

/* Opens the mapping's file, never one that has replaced it. Negative if it cannot. */
int mapping_open(const struct mapping *mapping);
