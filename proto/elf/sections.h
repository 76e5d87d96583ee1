/* Opens an ELF file with libelf, and finds its sections. */
#pragma once

#include <gelf.h>

/* Reads with pread(), and does not own `fd`. NULL if it is not ELF; else needs elf_end(). */
Elf *elf_file_open(int fd);
/* The first section of that type, and of that name unless `name` is NULL. Else NULL. */
Elf_Scn *elf_file_section(Elf *elf, GElf_Word type, const char *name);
/* The bytes of a section with that name, or NULL if it has none. */
const Elf_Data *elf_file_contents(Elf *elf, const char *name);
/* Its .debug_info, compressed or not. NULL if it has none. */
Elf_Scn *elf_file_dwarf_section(Elf *elf);
