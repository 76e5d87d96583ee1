/*
 * Reads a request's files in the calling process, which then bears whatever they do to elfutils,
 * libiberty and libyaml. The daemon calls this only through sandbox.h.
 */
#pragma once

#include "daemon/symbols/listing.h"

enum reading_task { READING_NAMES, READING_LINES };

/*
 * Fills a zeroed listing. The descriptors are regular files, and stay open. `lock_down`, unless
 * NULL, is called once no more files need to be opened, and before any DWARF is read.
 */
void reading_run(enum reading_task task, const struct symbols_request *request,
                 bool (*lock_down)(void), struct listing *listing);
