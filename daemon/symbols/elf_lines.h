/* Where functions are defined, from DWARF. */
#pragma once

#include "daemon/symbols/listing.h"

#include <gelf.h>

bool elf_lines_present(Elf *elf);
/* Turns each row's address into a line and a file. libdw may try to open paths that `elf` names. */
void elf_lines_fill(Elf *elf, struct listing *listing);
