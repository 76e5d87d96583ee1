/* What a store cannot tell about a period: when nobody was watching, and what was lost. */
#pragma once

#include "xrayctl/store/search.h"

/* What some watches asked for. */
struct watched {
    char *function;
    char *filter; /* "" if there was none. */
    uint64_t over_ns;
    struct period period; /* From their first moment to their last. */
};

/* A time in which nobody watched a function, or with NULL any. */
struct hole {
    const char *function;
    struct period period;
};

struct coverage {
    struct period period;  /* What was asked for, less what is too old to be kept. */
    bool is_cut;           /* Some of it was too old. */
    struct period watched; /* From the first such moment to the last. Zeroes if there is none. */
    struct watched *kinds; /* By function. */
    size_t kind_count;
    struct hole *holes; /* In order, for each function. The last may last until now. */
    size_t hole_count;
    char *warnings; /* Of those watches: a line for each. */

    /* These are kept by the minute, so they may include a little beyond the period. */
    uint64_t left_out;            /* Calls that had to make room for slower ones. */
    uint64_t gaps;                /* In what was traced. Each may hide slow calls. */
    struct period *lossy_minutes; /* As far as they were watched. */
    size_t lossy_minute_count;
};

struct coverage coverage_of(struct store *store, struct period period, uint64_t now_ns);
/* Appends lines on what was watched, when, and what is missing. */
void coverage_put_text(struct buffer *out, const struct coverage *coverage);
void coverage_release(struct coverage *coverage);
