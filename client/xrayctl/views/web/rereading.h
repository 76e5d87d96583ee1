/*
 * Reads the dashboard's file again for a function's timeline, and keeps the latest few.
 * A zeroed struct, with its first two members set, is ready for use.
 */
#pragma once

#include "xrayctl/source/open/open.h"
#include "xrayctl/views/web/timeline.h"

enum { REREADING_TIMELINES = 16 };

struct rereading {
    struct roster *roster; /* Borrowed, as is the counter. Nothing may sweep it meanwhile. */
    uint64_t *serial;
    struct timeline timelines[REREADING_TIMELINES];
    size_t started;
    struct buffer filter; /* The source's, during a reading. */
    struct refusal refusal;
};

/* Returns NULL if there is none yet. */
const struct timeline *rereading_find(const struct rereading *rereading,
                                      const struct symbol *symbol);

/*
 * Subscribes `source` to the symbol's calls among those of `request`, and replaces `view`, which
 * is the source's, to take them. Otherwise sets `refusal`, and changes nothing.
 */
bool rereading_start(struct rereading *rereading, struct source *source, struct handlers *handlers,
                     struct request request, const struct symbol *symbol);

/* Leaves it ready for use. */
void rereading_release(struct rereading *rereading);
