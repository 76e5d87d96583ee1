/* The functions that the map of an ELF file lists. */
#pragma once

#include "daemon/symbols/listing.h"
#include "proto/elf/sections.h"

/* Adds a row with an address for each instrumented function. */
bool elf_file_list(Elf *elf, int fd, struct listing *listing);
