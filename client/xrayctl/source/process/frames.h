/* The functions at an address: the one that the symbols name, and those inlined into it. */
#pragma once

#include "proto/demangle/demangle.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/source/process/objects.h"

struct stack_frame {
    char *function;     /* "@(ADDRESS)", of its start within its object, if it has no name. */
    const char *object; /* NULL in code that has no file. */
    const char *file;   /* NULL without debug information. */
    unsigned line;
    uint64_t start; /* Of the function that holds it, in the process. Or else its own address. */
    bool is_inlined;
    bool is_named;
    bool lacks_dwarf;      /* Its object has no debug information at all. */
    bool lacks_split_unit; /* Inlined calls are unknown, for want of a .dwo or .dwp file. */
    uint64_t age_ns;       /* 0 if unknown. */
};

/* Set `objects`, and leave the rest zero. */
struct frame_namer {
    Dwfl *objects;
    struct demangler demangler;
    bool has_tried_llvm;
    struct key_map by_address;
};

/* Appends a stack_frame for each, outermost first. Their strings last as long as the namer. */
void frames_at(struct frame_namer *namer, uint64_t address, struct buffer *frames);
void frame_namer_release(struct frame_namer *namer);
