/*
 * The objects of a process: its executable, its libraries and the vDSO. They are found by their ELF
 * headers in memory, so neither a file's name matters, nor whether its code is still mapped from
 * it.
 */
#pragma once

#include <elfutils/libdwfl.h>

#include "xrayctl/source/process/target.h"

enum { OBJECT_SEGMENTS_MAX = 64 };

/* Goes through the objects, by address. All zeroes is the start. */
struct object_cursor {
    const struct mapping *first; /* It starts with the ELF header. */
    const struct mapping *file;  /* One of the object's file, if it has any, or else `first`. */
    uint64_t end;
    uint64_t bias; /* What the loader has added to the file's addresses. */
    Elf64_Phdr segments[OBJECT_SEGMENTS_MAX];
    size_t segment_count;
};

bool objects_next(const struct target *target, struct object_cursor *cursor);

static inline bool object_holds(const struct object_cursor *object, uint64_t address)
{
    return address >= object->first->start && address < object->end;
}

/* Sets the cursor to the object that holds the address. False if there is none. */
bool objects_find(const struct target *target, uint64_t address, struct object_cursor *cursor);
/*
 * A hash of which files lie where. Each worker that was attached to has its own copy of the
 * producer library, so of that at most the place counts.
 */
uint64_t objects_layout(const struct target *target, bool with_producer);

/* The file of the object at that address, or -1. */
int objects_open_file(const struct target *target, uint64_t address);

/*
 * The objects as modules of libdwfl. Files are read when first needed, or else memory is. It
 * borrows `target`. End with dwfl_end().
 */
Dwfl *objects_open(const struct target *target, bool with_debug_files);

/* The address of a global symbol in the object that holds the address `within`, or 0. */
uint64_t objects_find_symbol(Dwfl *objects, uint64_t within, const char *name);
