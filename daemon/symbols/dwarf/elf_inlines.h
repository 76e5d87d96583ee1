/* Finds the functions that are also inlined somewhere, where their calls pass no sled. */
#pragma once

#include "daemon/symbols/listing.h"

#include <elfutils/libdw.h>

/* Sets ROW_INLINED. */
void elf_inlines_fill(Dwarf *dwarf, struct listing *listing);
