#include "xrayctl/views/web/gaps.h"

static uint64_t distance_ns(const struct gap_time *a, const struct gap_time *b)
{
    if (a->start_ns > b->end_ns)
        return a->start_ns - b->end_ns;
    return b->start_ns > a->end_ns ? b->start_ns - a->end_ns : 0;
}

static void join(struct gap_time *into, struct gap_time time)
{
    into->start_ns = time.start_ns < into->start_ns ? time.start_ns : into->start_ns;
    into->end_ns = time.end_ns > into->end_ns ? time.end_ns : into->end_ns;
    into->owner = into->owner == time.owner ? time.owner : 0;
    into->is_unwatched &= time.is_unwatched;
}

void gap_times_add(struct gap_times *times, struct gap_time time)
{
    struct gap_time *nearest = times->items;
    for (struct gap_time *at = times->items; at < times->items + times->count; at++) {
        if (distance_ns(at, &time) == 0 && at->owner == time.owner &&
            at->is_unwatched == time.is_unwatched) {
            join(at, time);
            return;
        }
        if (distance_ns(at, &time) < distance_ns(nearest, &time))
            nearest = at;
    }
    if (times->count < GAP_TIMES_MAX)
        times->items[times->count++] = time;
    else
        join(nearest, time);
}

uint64_t gap_owner_of_host(const char *host)
{
    return id_join(key_map_hash(host, strlen(host)), 0);
}

bool gap_time_affects(const struct gap_time *time, const struct known_process *process)
{
    return !process || time->owner == 0 || time->owner == process->id ||
           (process->host && time->owner == gap_owner_of_host(process->host));
}
