/*
 * One function's latency over the length of a file. A file's statistics have no times, so this is
 * made from its single calls, which may come in any order. A zeroed struct is an empty timeline.
 */
#pragma once

#include "xrayctl/views/web/digest.h"

enum { TIMELINE_BINS = 128 };

struct timeline {
    uint64_t symbol_id;
    bool used;
    unsigned shift;       /* A call that ends at `t` belongs to bin number t >> shift. */
    uint64_t first, last; /* The numbers of the bins in use. */
    struct summary bins[TIMELINE_BINS];
    struct podium slowest; /* Owns its calls. */
};

/* Widens the bins if that is needed to take the call in. */
void timeline_add(struct timeline *timeline, uint64_t end_ns, uint64_t duration_ns);
void timeline_release(struct timeline *timeline);

static inline const struct summary *timeline_bin(const struct timeline *timeline, uint64_t number)
{
    return &timeline->bins[number % TIMELINE_BINS];
}

/* Appends a filter for those of `filter`'s calls that may be `symbol`'s, and a terminator. */
void timeline_write_filter(struct buffer *out, const char *filter, const struct symbol *symbol);
