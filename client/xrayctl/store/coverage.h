/* What a store cannot tell about a period: when nobody was watching, and what was lost. */
#pragma once

#include "xrayctl/store/search.h"

/* What the watches asked for. */
struct watched {
    char *function;
    char *filter; /* "" if there was none. */
    uint64_t over_ns;
};

struct coverage {
    struct period
        watched;          /* From the first such moment to the last. All zeroes if there is none. */
    struct period *holes; /* In order. The last may last until now. */
    size_t hole_count;
    struct period *gap_minutes; /* Those in which tracing had a gap. */
    size_t gap_minute_count;
    struct watched *kinds;
    size_t kind_count;
    /* These two are kept by the minute, so they may include a little beyond the period. */
    uint64_t left_out; /* Calls that had to make room for slower ones. */
    uint64_t gaps;     /* In what was traced. Each may hide slow calls. */
};

struct coverage coverage_of(struct store *store, struct period period, uint64_t now_ns);
/* Appends lines on what was watched, when, and what is missing. */
void coverage_put_text(struct buffer *out, const struct coverage *coverage);
void coverage_release(struct coverage *coverage);
