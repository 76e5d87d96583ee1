/* The sections of an ELF file, and the functions that its map lists. */
#pragma once

#include "daemon/symbols/listing.h"

#include <gelf.h>

/* Reads with pread(), and does not own `fd`. NULL if it is not ELF; else needs elf_end(). */
Elf *elf_file_open(int fd);
/* The first section of that type, and of that name unless `name` is NULL. Else NULL. */
Elf_Scn *elf_file_section(Elf *elf, GElf_Word type, const char *name);
/* The bytes of a section with that name, or NULL if it has none. */
const Elf_Data *elf_file_contents(Elf *elf, const char *name);
/* Adds a row with an address for each instrumented function. */
bool elf_file_list(Elf *elf, int fd, struct listing *listing);
