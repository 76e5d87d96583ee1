#include "daemon/analysis/outer_times.h"

#include "proto/base/numbers.h"

/* Calls that are forgotten or filtered out leave theirs behind, so all go beyond this many. */
enum { CARRIED_MAX = 1 << 16 };

struct counted {
    uint64_t duration_ns;
    struct waits waits;
};

void outer_times_begin(struct outer_times *times, const struct call_batch *batch,
                       struct outer_link *links, bool counts_unmeasured)
{
    times->batch = batch;
    times->links = links;
    times->plain_from = counts_unmeasured && !batch->measures_waits
                            ? UINT32_MAX
                            : (uint32_t)batch->stack->depth + 1;
}

/* Takes the calls within `start` off the chain, and adds them up. */
static void chain_take(const struct outer_times *times, uint32_t start, uint64_t *last_mark,
                       struct counted *sum)
{
    while (*last_mark > times->base_mark + start) {
        const struct outer_link *link = &times->links[*last_mark - times->base_mark];
        struct waits waits = call_waits(times->batch, link->call);
        sum->duration_ns += link->call->duration_ns;
        if (waits.is_known)
            waits_add(&sum->waits, waits);
        *last_mark = link->previous_mark;
    }
}

static struct counted carried_take(struct outer_times *times, uint32_t start)
{
    struct counted counted = {0};
    if (times->carried.count == 0 || !call_is_inherited(times->batch, start))
        return counted;
    uint64_t key = call_key(times->batch, start);
    struct counted *carried = id_map_get(&times->carried, key);
    if (carried) {
        counted = *carried;
        id_map_remove(&times->carried, key);
        quota_free(times->quota, carried);
    }
    return counted;
}

void outer_times_count_rare(struct outer_times *times, const struct call *call,
                            struct row_stats *row, uint64_t *last_mark)
{
    struct counted within = carried_take(times, call->start);
    chain_take(times, call->start, last_mark, &within);
    uint64_t added_ns = excess(call->duration_ns, within.duration_ns);
    struct waits waits = call_waits(times->batch, call);
    row->nested_ns += call->duration_ns - added_ns;
    if (waits.is_known) {
        row->waits.blocked_ns += excess(waits.blocked_ns, within.waits.blocked_ns);
        row->waits.preempted_ns += excess(waits.preempted_ns, within.waits.preempted_ns);
        row->waits.unsplit_ns += excess(waits.unsplit_ns, within.waits.unsplit_ns);
    } else {
        row->unmeasured_ns += added_ns;
    }
}

void outer_times_carry(struct outer_times *times, uint32_t start, uint64_t *last_mark)
{
    struct counted within = carried_take(times, start);
    chain_take(times, start, last_mark, &within);
    uint64_t key = call_key(times->batch, start);
    quota_free(times->quota, id_map_get(&times->carried, key));
    quota_map_put(times->quota, &times->carried, key,
                  quota_copy(times->quota, &within, sizeof within));
}

void outer_times_end(struct outer_times *times)
{
    times->base_mark += times->batch->start_count;
    if (times->carried.count > CARRIED_MAX)
        outer_times_release(times);
}

void outer_times_release(struct outer_times *times)
{
    quota_map_release(times->quota, &times->carried);
}
