/*
 * Loads the producer library into a process. dlopen would deadlock a thread that was in malloc or
 * in the loader, so xrayctl does the little that this library needs of a loader itself.
 */
#pragma once

#include "proto/base/elf_view.h"
#include "xrayctl/source/attach/borrow.h"
#include "xrayctl/source/process/objects.h"

struct library {
    struct buffer file;
    struct elf_view view;
    struct buffer relative; /* size_t: the offsets of words to which its address must be added. */
};

/* Reads the library, and binds its imports to the C library at `libc`. It only reads memory. */
bool library_prepare(struct library *library, struct target *target, Dwfl *objects, uint64_t libc);

/* Returns where it starts, or 0 after target_fail() and with nothing left behind. */
uint64_t library_map(struct library *library, struct borrowed *thread);
void library_unmap(const struct library *library, struct borrowed *thread, uint64_t start);
