/* What `ps`, `functions` and `status` share: a question to the daemon, answered as text or JSON. */
#pragma once

#include "xrayctl/source/open/open.h"

extern const char *const answer_formats[];

/* The context of the view's handlers. */
struct answer {
    struct output output;
    bool json;
    size_t rows; /* The handlers count what they print. */
    bool has_processes;
    bool is_explained; /* The source says why there is no row. */
    void *state;       /* The context that the view came with. */
};

/* Sends `op`, and says `if_empty`, unless NULL, if no row is printed. Returns the exit status. */
int answer_run(const struct options *options, const char *op, struct handlers handlers,
               const char *if_empty);

/* Counts a row. Before the first, if it is text, prints `heading`. */
void answer_begin_row(struct answer *answer, const char *heading);
