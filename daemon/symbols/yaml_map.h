/* Instrumentation maps in YAML, as `llvm-xray extract` and `xrayctl record` write them. */
#pragma once

#include "daemon/symbols/demangle.h"

/* Reads the first `size` bytes of `fd`. A map that is cut short gives its whole entries. */
void yaml_map_read(int fd, uint64_t size, const struct demangler *demangler,
                   struct listing *listing);
