/*
 * Reads a request's files in the calling process, which then bears whatever they do to elfutils,
 * libiberty and libyaml. The daemon calls this only through sandbox.h.
 */
#pragma once

#include "daemon/symbols/listing.h"

enum reading_kind {
    READING_NAMES,
    READING_NAMES_WITH_LLVM, /* Slower to start, and reads more of C++20. */
    READING_LINES,
    READING_PLANS,
    READING_INLINES,
};

struct reading_task {
    enum reading_kind kind;
    const struct capture_wish *wishes; /* For plans. */
    size_t wish_count;
};

/*
 * Fills a zeroed listing. The descriptors are regular files, and stay open. `lock_down`, unless
 * NULL, is called once no more files need to be opened, and before any DWARF is read.
 */
void reading_run(struct reading_task task, const struct symbols_request *request,
                 bool (*lock_down)(void), struct listing *listing);
