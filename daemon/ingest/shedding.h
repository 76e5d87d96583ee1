/*
 * When a process's buffer overflows, all who watch it lose records. So when the daemon falls behind
 * a process, it *sheds* the costliest observers: they miss rows, and the cheap ones miss none.
 *
 * Cost is counted in rows worked on for each record of the process, so it is the same on any CPU.
 * The fuller the buffer, the more observers are shed. Those that cost about as little as the
 * cheapest never are.
 */
#pragma once

#include "daemon/ingest/observer.h"

/* How near a process is to dropping records. */
struct pressure {
    uint32_t fill_percent;  /* Of the buffer whose records are coming. */
    uint64_t overflow_tick; /* When it last dropped many, or 0. */
};

/* Sets `is_shed` of each of a process's observers, for a batch of that many records. */
void shedding_choose(const struct list *observers, struct pressure pressure,
                     const struct daemon_state *daemon, size_t record_count);
