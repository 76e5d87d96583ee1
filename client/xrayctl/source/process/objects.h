/* The executable and the libraries that a process has mapped, as modules of libdwfl. */
#pragma once

#include <elfutils/libdwfl.h>

#include "xrayctl/source/process/target.h"

/* Goes through the objects. All zeroes is the start. */
struct object_cursor {
    const struct mapping *first;
    const struct mapping *last;
};

bool objects_next(const struct target *target, struct object_cursor *cursor);

/* Files are read when first needed, or else memory is. It borrows `target`. End with dwfl_end(). */
Dwfl *objects_open(const struct target *target, bool with_debug_files);

/* The address of a global symbol in the object that holds the address `within`, or 0. */
uint64_t objects_find_symbol(Dwfl *objects, uint64_t within, const char *name);
