/* Finds the separate debug file of a binary, and makes sure that it is of the same build. */
#pragma once

#include "daemon/symbols/listing.h"

#include <gelf.h>

struct debug_file {
    Elf *elf; /* NULL if there is none. */
    int fd;
    void *image; /* What it was unpacked into, if it has no descriptor. */
};

/*
 * Tries the request's other descriptors, then its roots, for a file that `is_useful`.
 * `binary` is the request's first file.
 */
struct debug_file debug_file_find(Elf *binary, const struct symbols_request *request,
                                  bool (*is_useful)(Elf *candidate));
/* The file in which dwz put what `debug` shares with others. Only the roots are searched. */
struct debug_file debug_file_find_shared(Elf *debug, const struct symbols_request *request);
/* The symbols that a stripped binary keeps in its .gnu_debugdata section. Warns if it is damaged.
 */
struct debug_file debug_file_unpack(Elf *binary, struct listing *listing);
void debug_file_close(struct debug_file *file);
