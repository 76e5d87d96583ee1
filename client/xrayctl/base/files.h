/* Whole reads and writes, and temporary files. On failure errno says why. */
#pragma once

#include "proto/base/buffer.h"

/* Returns how many bytes it wrote, which is `size` unless it failed. */
size_t file_write_all(int fd, const void *bytes, size_t size);
/* Reads exactly `size` bytes. A file that is too short gives ENODATA. */
bool file_read_at(int fd, void *bytes, size_t size, uint64_t offset);
/* Appends all that is left to read. */
bool file_read_rest(int fd, struct buffer *out);
/* A file with no name in $TMPDIR, /var/tmp or /tmp. Returns -1 on failure. */
int file_open_temporary(void);
/* Such a file, at its start, with all that is left to read from `fd`. */
int file_copy_to_temporary(int fd);

/* The producer library as a shared object. */
#define PRELOAD_NAME "libxrayd-preload.so"
