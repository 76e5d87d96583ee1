/* What `ps`, `functions` and `status` share: a question to the daemon, answered as text or JSON. */
#pragma once

#include "xrayctl/source/source.h"

extern const char *const listing_formats[];

/* The context of the view's handlers. */
struct listing {
    struct output output;
    bool json;
    size_t rows; /* The handlers count what they print. */
    void *state; /* The context that the view came with. */
};

/* Sends `op`, and says `if_empty`, unless NULL, if no row is printed. Returns the exit status. */
int listing_run(const struct options *options, const char *op, struct view view,
                const char *if_empty);

/* Counts a row. Before the first, if it is text, prints `heading`. */
void listing_begin_row(struct listing *listing, const char *heading);
