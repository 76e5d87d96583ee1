/* Reads where each function's tail calls go, from the jumps that follow its tail-exit sleds. */
#pragma once

#include <gelf.h>

#include "daemon/symbols/instr_map.h"

/* `sleds` are the map's. A file that is not for x86-64 is left with none known. */
void tail_jumps_list(Elf *elf, int fd, const struct sled *sleds, size_t count,
                     struct listing *listing);
