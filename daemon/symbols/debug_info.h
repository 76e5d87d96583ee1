/* Opens a file's DWARF, or says why that is not possible. */
#pragma once

#include "daemon/symbols/listing.h"

#include <elfutils/libdw.h>

struct debug_info {
    Dwarf *dwarf; /* NULL if there is none that can be read. */
    Dwarf *shared;
    bool is_partial; /* It lacks its shared file, and so any of its names and types may be missing.
                      */
};

/*
 * `shared` is the file that dwz made, or NULL. Warns of debug information that cannot be read.
 * libdw may try to open paths that `elf` names.
 */
struct debug_info debug_info_open(Elf *elf, Elf *shared, struct listing *listing);
void debug_info_close(struct debug_info *info);
