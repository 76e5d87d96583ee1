/* Finds what a binary says of the functions whose values are wished for, and runs the planner. */
#pragma once

#include "daemon/symbols/listing.h"

#include <elfutils/libdw.h>

struct plan_sources {
    Elf *binary;
    Elf *debug;   /* Its separate debug file, or NULL. */
    Dwarf *dwarf; /* Or NULL. */
};

/* Replaces the listing's functions by a row for each plan. */
void elf_plans_fill(const struct plan_sources *sources, const struct capture_wish *wishes,
                    size_t count, struct listing *listing);
