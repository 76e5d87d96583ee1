/* Follows a thread's entries and exits, to indent its records and time its calls. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/frames/frame_reader.h"

/* A zeroed struct is outside any call. Release `entries` when done. */
struct nesting {
    struct buffer entries;
};

struct placement {
    size_t depth;
    bool paired; /* An exit whose entry was seen. */
    uint64_t ticks;
};

struct placement nesting_place(struct nesting *nesting, const struct record_row *row);
