/*
 * Reads untrusted files in a short-lived process of their own.
 *
 * The libraries that parse them cannot be bounded from within: a name of 400 bytes keeps libiberty
 * busy for years, libelf inflates whatever a section claims, and libdw opens paths that it finds
 * in the file. The kernel can bound them. The reader is this same executable, started afresh so
 * that it holds nothing of the daemon's, with limits on its time and memory.
 */
#pragma once

#include "daemon/symbols/reading.h"

enum { SANDBOX_FILES_MAX = 4 };

/*
 * Like reading_run(), and blocks as long. `input_bytes`, the size of the files, sets the time that
 * they get. Unless the listing has failed, its texts are terminated and its offsets are in range.
 */
void sandbox_read(struct reading_task task, const struct symbols_request *request,
                  uint64_t input_bytes, struct listing *listing);
