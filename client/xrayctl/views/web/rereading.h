/*
 * Reads the dashboard's file again for a function's chart, and keeps the latest few.
 * A zeroed struct, with `names` set, is ready for use.
 */
#pragma once

#include "xrayctl/source/open/open.h"
#include "xrayctl/views/web/latency_chart.h"

enum { REREADING_CHARTS = 16 };

struct rereading {
    struct names *names; /* Borrowed. Nothing may sweep it meanwhile. */
    struct latency_chart charts[REREADING_CHARTS];
    size_t started;
    struct buffer filter; /* The source's, during a reading. */
    struct refusal refusal;
};

/* Returns NULL if there is none yet. */
const struct latency_chart *rereading_find(const struct rereading *rereading,
                                           const struct symbol *symbol);

/*
 * Subscribes `source` to the symbol's calls among those of `request`, and replaces `view`, which
 * is the source's, to take them. Otherwise sets `refusal`, and changes nothing.
 */
bool rereading_start(struct rereading *rereading, struct source *source, struct handlers *handlers,
                     struct request request, const struct symbol *symbol);

/* Leaves it ready for use. */
void rereading_release(struct rereading *rereading);
