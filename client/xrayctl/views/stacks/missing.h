/* What the objects on some stacks lack in names and debug information, and how to get that. */
#pragma once

#include "proto/elf/debug_file.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/source/process/stacks.h"

/* It holds no pointer, so a helper process can pass it on. */
struct missing {
    uint64_t address; /* In the object. */
    struct build_id id;
    size_t unnamed_frames;
    bool lacks_dwarf;
    bool lacks_split_units;
};

/* Adds to `list`, which has a struct missing for each object that lacks something. */
void missing_add(struct buffer *list, Dwfl *objects, const struct thread_stack *stack);

/* Asks debuginfod. Returns whether it has brought anything new. */
bool missing_fetch(const struct buffer *list, const struct target *target);

/* `said` has the names of the objects that need no word more, as a server's workers share them. */
void missing_explain(const struct buffer *list, const struct target *target, struct key_map *said);
