/* The ELF files behind the process's code. */
#pragma once

#include "producer/base/memory.h"
#include "proto/base/elf_view.h"

enum { IMAGE_DEBUG_FILES_MAX = 3 };

/* Maps the whole file. False if it cannot, or if the file is not ELF. */
bool image_map(struct elf_view *view, int fd);
void image_unmap(const struct elf_view *view);

/* Whether the ELF file at `path` has that section. Any thread may ask. */
bool image_has_section(const char *path, const char *name);

/* Opens what may be the debug file of `fd`, beside it or in the process's own /usr/lib/debug, where
 * the daemon may not see. Returns how many there are. */
unsigned image_open_debug_files(int fd, int fds[IMAGE_DEBUG_FILES_MAX]);
