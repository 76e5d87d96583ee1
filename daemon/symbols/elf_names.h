/* Names a listing's functions from ELF symbol tables. */
#pragma once

#include "daemon/symbols/demangle.h"

#include <gelf.h>

/* `debug` is the binary's separate debug file, or NULL. Every function ends up with a name. */
void elf_names_fill(Elf *binary, Elf *debug, const struct demangler *demangler,
                    struct listing *listing);
