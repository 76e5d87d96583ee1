/* Finds the separate debug file of a binary, and makes sure that it is of the same build. */
#pragma once

#include "daemon/symbols/symbols.h"

#include <gelf.h>

struct debug_file {
    Elf *elf; /* NULL if there is none. */
    int fd;
};

/*
 * Tries the request's other descriptors, then its roots, for a file that `is_useful`.
 * `binary` is the request's first file.
 */
struct debug_file debug_file_find(Elf *binary, const struct symbols_request *request,
                                  bool (*is_useful)(Elf *candidate));
void debug_file_close(struct debug_file *file);
