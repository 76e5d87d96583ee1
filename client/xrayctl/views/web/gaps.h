/*
 * Times for which figures are missing, where those are known more exactly than by the slice: the
 * losses in a file, the silence of a host, and the times in which nobody filled a store.
 * A zeroed struct has none.
 */
#pragma once

#include "xrayctl/model/names.h"

enum { GAP_TIMES_MAX = 512 };

struct gap_time {
    uint64_t start_ns, end_ns;
    uint64_t owner;    /* A process's id, a gap_owner_of_host(), or 0 for all processes. */
    bool is_unwatched; /* Nothing was lost, since nobody was asking. */
};

struct gap_times {
    struct gap_time items[GAP_TIMES_MAX];
    size_t count;
};

/* It is joined to one that it touches. If there is no room, it is joined to the nearest. */
void gap_times_add(struct gap_times *times, struct gap_time time);

uint64_t gap_owner_of_host(const char *host);
/* `process` is NULL for all. */
bool gap_time_affects(const struct gap_time *time, const struct known_process *process);
