#include "daemon/publish/overflow.h"

#include "proto/frames/frames.h"

/* Gaps of further threads are merged for each process. */
enum { GAPS_BY_THREAD_MAX = 4096 };

/* Gaps add up only if they are of one kind: with the same cause and unit. */
enum { KIND_COUNT = GAP_CAUSE_COUNT * GAP_UNIT_COUNT };

struct share {
    size_t taken_bytes;
    struct id_map gaps; /* By pid and tid, since a replay may have several pids. */
};

struct merged_gap {
    uint32_t pid;
    uint32_t tid;
    /* A bit for each kind of gap. */
    unsigned counted_kinds;
    unsigned uncounted_kinds; /* Reported apart, so that what is known stays exact. */
    uint64_t lost[KIND_COUNT];
};

void overflow_begin(struct overflow *overflow, size_t queued_bytes)
{
    if (overflow_is_on(overflow))
        return;
    overflow->resume_bytes = queued_bytes / 2 + 1;
    overflow->spare_bytes = queued_bytes / 3;
}

static void gaps_forget(struct overflow *overflow, struct share *share)
{
    overflow->gap_count -= share->gaps.count;
    quota_map_release(overflow->quota, &share->gaps);
}

void overflow_end(struct overflow *overflow)
{
    for (size_t i = 0; i < overflow->shares.capacity; i++)
        if (overflow->shares.slots[i].value)
            gaps_forget(overflow, overflow->shares.slots[i].value);
    quota_map_release(overflow->quota, &overflow->shares);
    overflow->resume_bytes = 0;
}

static struct share *share_of(struct overflow *overflow, uint32_t proc)
{
    struct share *share = id_map_get(&overflow->shares, proc);
    if (!share) {
        share = quota_alloc(overflow->quota, sizeof *share);
        quota_map_put(overflow->quota, &overflow->shares, proc, share);
    }
    return share;
}

bool overflow_has_room(const struct overflow *overflow, uint32_t proc)
{
    const struct share *share = id_map_get(&overflow->shares, proc);
    if (!share)
        return overflow->spare_bytes > 0;
    /* No row may pass a gap that is still to be written. */
    return share->gaps.count == 0 && share->taken_bytes < overflow->spare_bytes / 2;
}

void overflow_take_room(struct overflow *overflow, uint32_t proc, size_t size_bytes)
{
    share_of(overflow, proc)->taken_bytes += size_bytes;
    overflow->spare_bytes -=
        size_bytes < overflow->spare_bytes ? size_bytes : overflow->spare_bytes;
}

void overflow_merge_gap(struct overflow *overflow, uint32_t proc, const struct gap *gap)
{
    struct share *share = share_of(overflow, proc);
    uint64_t key = thread_key(gap->pid, gap->tid);
    if (overflow->gap_count >= GAPS_BY_THREAD_MAX && !id_map_get(&share->gaps, key))
        key = GAP_ANY_THREAD;
    struct merged_gap *merged = id_map_get(&share->gaps, key);
    if (!merged) {
        merged = quota_alloc(overflow->quota, sizeof *merged);
        *merged = (struct merged_gap){.pid = gap->pid, .tid = (uint32_t)key};
        quota_map_put(overflow->quota, &share->gaps, key, merged);
        overflow->gap_count++;
    }
    unsigned kind = gap->cause * GAP_UNIT_COUNT + gap->unit;
    if (gap->lost >= GAP_LOST_UNKNOWN - merged->lost[kind]) {
        merged->uncounted_kinds |= 1U << kind;
    } else {
        merged->counted_kinds |= 1U << kind;
        merged->lost[kind] += gap->lost;
    }
}

static void merged_gap_write(const struct merged_gap *merged, uint32_t proc, struct buffer *out)
{
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        struct gap gap = {.pid = merged->pid,
                          .tid = merged->tid,
                          .lost = merged->lost[kind],
                          .cause = kind / GAP_UNIT_COUNT,
                          .unit = kind % GAP_UNIT_COUNT};
        if (merged->counted_kinds & 1U << kind)
            frame_write_gap(out, proc, &gap);
        gap.lost = GAP_LOST_UNKNOWN;
        if (merged->uncounted_kinds & 1U << kind)
            frame_write_gap(out, proc, &gap);
    }
}

void overflow_write_gaps(struct overflow *overflow, uint32_t proc, struct buffer *out)
{
    struct share *share = id_map_get(&overflow->shares, proc);
    if (!share)
        return;
    for (size_t i = 0; i < share->gaps.capacity; i++)
        if (share->gaps.slots[i].value)
            merged_gap_write(share->gaps.slots[i].value, proc, out);
    gaps_forget(overflow, share);
}

void overflow_write_all_gaps(struct overflow *overflow, struct buffer *out)
{
    for (size_t i = 0; i < overflow->shares.capacity; i++)
        if (overflow->shares.slots[i].value)
            overflow_write_gaps(overflow, (uint32_t)overflow->shares.slots[i].id, out);
}
