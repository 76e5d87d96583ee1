/*
 * Keeps a store within its age and size.
 *
 * Nothing is left out for size until the store is full. Then the hours that take the most room
 * give up their fastest calls, which are only counted from then on. So a storm thins itself, and
 * the few calls of a quiet night stay.
 */
#pragma once

#include "xrayctl/store/store.h"

struct store_bounds {
    uint64_t size_bytes;
    uint64_t age_ns;
};

/* The defaults, if there has been none. */
struct store_bounds bounds_of_last_watch(struct store *store);
/* `age_ns` before the newest moment that was watched, or 0. What ended earlier is not kept. */
uint64_t bounds_oldest_ns(struct store *store, uint64_t age_ns);

/* In an hour that has been thinned, a call must be slower than those given up to be kept. */
struct floor {
    uint64_t latest_ns; /* When the latest call began. The writer sets it. */
    uint64_t hour;
    uint64_t duration_ns;
};

static inline bool floor_admits(struct floor floor, uint64_t start_ns, uint64_t duration_ns)
{
    return start_ns / NS_PER_HOUR != floor.hour || duration_ns > floor.duration_ns;
}

/* These need a transaction. */

void bounds_keep_age(struct store *store, uint64_t age_ns);
void bounds_keep_size(struct store *store, uint64_t size_bytes, struct floor *floor);
/* Counts calls that were left out, and gaps, in the minute of `time_ns`. */
void losses_note(struct store *store, uint64_t time_ns, uint64_t left_out, uint64_t gaps);
