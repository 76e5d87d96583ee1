/*
 * Counts a function's time once where it calls itself, and with it the time that it waited.
 *
 * Calls come innermost first, so each adds only what the counted calls of the same function within
 * it have not. That stays right when a filter leaves some levels out, or the outermost never ends.
 * To find those calls, each function has a chain of its outermost calls so far in the batch. A
 * call's *mark* is its start, plus the starts of all earlier batches.
 */
#pragma once

#include "daemon/analysis/workspace.h"
#include "proto/frames/rows.h"

/* Zero it, and set `quota`. */
struct outer_times {
    struct quota *quota;
    struct id_map carried; /* By call_key() of an open call: what was counted within it. */
    uint64_t base_mark;
    const struct call_batch *batch;
    struct outer_link *links;
    uint32_t plain_from; /* Calls from this start on have no waits to count. */
};

/* With `counts_unmeasured`, the time of calls whose waits are unknown is added up too. */
void outer_times_begin(struct outer_times *times, const struct call_batch *batch,
                       struct outer_link *links, bool counts_unmeasured);
void outer_times_count_rare(struct outer_times *times, const struct call *call,
                            struct row_stats *row, uint64_t *last_mark);
/* After the calls: for each open call, innermost first, whose function has a later mark. */
void outer_times_carry(struct outer_times *times, uint32_t start, uint64_t *last_mark);
void outer_times_end(struct outer_times *times);
void outer_times_release(struct outer_times *times);

/* `last_mark` is the head of the function's chain, and 0 at first. */
static inline void outer_times_count(struct outer_times *times, const struct call *call,
                                     struct row_stats *row, uint64_t *last_mark)
{
    uint32_t start = call->start;
    uint64_t mark = times->base_mark + start;
    if (__builtin_expect(*last_mark > mark || start < times->plain_from, 0))
        outer_times_count_rare(times, call, row, last_mark);
    times->links[start] = (struct outer_link){*last_mark, call};
    *last_mark = mark;
}
