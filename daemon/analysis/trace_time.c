#include "daemon/analysis/trace_time.h"

#include "proto/trace/record.h"

/* Beyond that many threads all are forgotten, which only makes a gap seem shorter. */
enum { SHORTEST_NS = 1024, THREADS_MAX = 65536 };

struct thread_time {
    uint64_t latest_ns;
    bool is_in_gap;
};

static struct thread_time *thread_enter(struct trace_time *time, uint32_t tid)
{
    struct thread_time *thread = id_map_get(&time->threads, tid);
    if (thread)
        return thread;
    if (time->threads.count >= THREADS_MAX)
        trace_time_release(time);
    thread = quota_alloc(time->quota, sizeof *thread);
    thread->latest_ns = time->latest_ns;
    quota_map_put(time->quota, &time->threads, tid, thread);
    return thread;
}

static void reach(struct trace_time *time, uint64_t at_ns)
{
    if (time->length_ns == 0) {
        time->seen = (struct time_span){at_ns, at_ns};
        time->length_ns = SHORTEST_NS;
    }
    time->seen.start_ns = at_ns < time->seen.start_ns ? at_ns : time->seen.start_ns;
    time->seen.end_ns = at_ns > time->seen.end_ns ? at_ns : time->seen.end_ns;
    while ((time->seen.end_ns - time->seen.start_ns) / time->length_ns >= time->intervals_max &&
           time->length_ns <= UINT64_MAX / 2)
        time->length_ns *= 2;
}

static bool gap_end(struct thread_time *thread, uint64_t at_ns, struct time_span *gap)
{
    if (!thread || !thread->is_in_gap)
        return false;
    thread->is_in_gap = false;
    bool has_start = thread->latest_ns > 0 && thread->latest_ns < at_ns;
    *gap = (struct time_span){has_start ? thread->latest_ns : at_ns, at_ns};
    return true;
}

bool trace_time_add_batch(struct trace_time *time, uint32_t tid, struct time_span batch,
                          struct time_span *gap)
{
    reach(time, batch.start_ns);
    reach(time, batch.end_ns);
    struct thread_time *thread = thread_enter(time, tid);
    bool has_gap = gap_end(thread, batch.start_ns, gap) ||
                   gap_end(id_map_get(&time->threads, GAP_ANY_THREAD), batch.start_ns, gap);
    time->latest_ns = thread->latest_ns = batch.end_ns;
    return has_gap;
}

uint64_t trace_time_add_gap(struct trace_time *time, uint32_t tid)
{
    struct thread_time *thread = thread_enter(time, tid);
    if (tid == GAP_ANY_THREAD && !thread->is_in_gap)
        thread->latest_ns = time->latest_ns;
    thread->is_in_gap = true;
    return thread->latest_ns;
}

struct time_span trace_time_interval(const struct trace_time *time, uint64_t at_ns)
{
    uint64_t start_ns = at_ns & -time->length_ns;
    return (struct time_span){start_ns, start_ns + time->length_ns};
}

void trace_time_release(struct trace_time *time)
{
    quota_map_release(time->quota, &time->threads);
}
