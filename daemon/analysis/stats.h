/* Statistics of one process: counts, times and a histogram for each function, and event counts. */
#pragma once

#include "daemon/analysis/outer_times.h"

/* Of one function, or one function on one thread. */
struct function_stats {
    struct row_stats row;
    uint64_t last_mark; /* See outer_times.h. */
    uint32_t ordinal;
    uint32_t tid;
    size_t charged_bytes;
    struct buffer
        slowest; /* The `calls` frame of the call that took `row.max_ns`, if it is kept. */
    uint64_t slowest_ns;
    struct function_stats *next;
};

/* Zero it, and set `quota.parent`, `by_thread` and `outer.quota`. */
struct stats {
    struct quota quota; /* All that it holds. */
    bool by_thread;
    bool has_waits;               /* Some calls' waits were measured. */
    struct outer_times outer;     /* It outlasts stats_clear(), so release it by itself. */
    struct function_stats *first; /* In the order in which they were first called. */
    struct function_stats *last;
    struct id_map functions;        /* By thread and ordinal. */
    struct function_stats **recent; /* By ordinal: the one last used. */
    size_t recent_capacity;
    struct id_map event_counts; /* Each is a struct event_count. */
};

void stats_add_event(struct stats *stats, const struct record *event);
void stats_add_calls(struct stats *stats, const struct row_context *context,
                     const struct call_batch *batch, struct picks picks);
/* Of calls that were just added. It stops once the statistics take `most_bytes`. */
void stats_keep_slowest(struct stats *stats, const struct row_context *context,
                        const struct call_batch *batch, struct picks picks, size_t most_bytes);
/* Frees what it holds, and leaves it ready for use. */
void stats_clear(struct stats *stats);

static inline bool stats_are_empty(const struct stats *stats)
{
    return !stats->first && stats->event_counts.count == 0;
}
