/* What a parameter's DW_AT_location says about the moment at which the entry sled runs. */
#pragma once

#include "daemon/planner/place.h"
#include "daemon/planner/types.h"

/* What the binary says of one function. */
struct subject {
    Dwarf_Die die;       /* Zeroed if there is no debug information for it. */
    Dwarf_Addr start;    /* The function's address. */
    Dwarf_Addr body;     /* Just after its entry sled. */
    const uint8_t *code; /* From `body` on. */
    size_t code_bytes;
    bool is_global; /* Other files may call it, so it follows the ABI. */
    bool is_clone;  /* Its symbol says that gcc changed its signature. */
};

enum location_kind {
    LOCATION_NONE,     /* The argument is unused, and callers may not even pass it. */
    LOCATION_KNOWN,    /* It is at `place`. */
    LOCATION_IN_FRAME, /* The function will store it at `frame_offset`, or finds it there. */
    LOCATION_OTHER,    /* It was passed, but DWARF does not plainly say where. */
};

struct location {
    enum location_kind kind;
    struct place place;
    unsigned frame_register;
    int64_t frame_offset;
    bool is_indirect; /* The frame holds its address. */
};

struct location location_read(const struct subject *subject, Dwarf_Die *parameter);
