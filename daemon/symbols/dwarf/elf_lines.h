/* Where functions are defined, from DWARF. */
#pragma once

#include "daemon/symbols/listing.h"

#include <elfutils/libdw.h>

/* Turns each row's address into a line and a file. */
void elf_lines_fill(Dwarf *dwarf, struct listing *listing);
