#include "daemon/ingest/replay.h"

static void announce(struct process *process, uint32_t pid)
{
    if (process->announced)
        return;
    process->catalog.origin.pid = pid;
    process_announce(process);
}

static void on_header(void *context, const struct trace_header *header)
{
    struct process *process = context;
    process->catalog.has_header = true;
    process->catalog.header = *header;
}

static void on_clock(void *context, const struct timebase *timebase)
{
    process_set_timebase(context, timebase);
}

static void on_records(void *context, const struct record_batch *batch)
{
    announce(context, batch->pid);
    process_take_records(context, batch);
}

static void on_gap(void *context, const struct gap *gap)
{
    struct process *process = context;
    announce(process, gap->pid);
    /* A recording that has lost its daemon says how long its open calls had lasted by then. */
    if (gap->cause == GAP_DISCONNECTED && gap->tid == GAP_ANY_THREAD && process->lasted_ns > 0)
        LIST_FOR_EACH (selection, selection, &process->selections, link)
            thread_stacks_end_all(&selection->threads, process->last_tsc);
    process_take_gap(process, gap);
}

static void on_warning(void *context, const char *message)
{
    process_warn(context, "trace", "%s", message);
}

static void on_muting(void *context, struct muting muting, uint32_t pid, uint64_t tsc)
{
    struct process *process = context;
    announce(process, pid);
    muting.time_ns = timebase_time_ns(&process->catalog.timebase, tsc);
    process_replay_muting(process, &muting);
}

static void on_lasted(void *context, uint64_t tsc)
{
    struct process *process = context;
    process->lasted_ns = timebase_time_ns(&process->catalog.timebase, tsc);
    if (tsc > process->last_tsc)
        process->last_tsc = tsc;
}

void replay_begin(struct producer *producer)
{
    struct trace_sink sink = {&producer->process, on_header, on_clock, on_records, on_gap,
                              on_warning,         on_muting, on_lasted};
    producer->process.catalog.origin.pid = 0;
    producer->process.catalog.is_replay = true;
    producer->reader = trace_reader_new(&sink, producer->process.workspace->records);
    memory_require(producer->reader);
}

void replay_feed(struct producer *producer, const uint8_t *bytes, size_t size)
{
    const char *refusal = trace_reader_feed(producer->reader, bytes, size);
    if (refusal)
        producer_fail(producer, "%s", refusal);
    producer->has_trace |= size > 0;
}

void replay_end(struct producer *producer)
{
    /* A sender that was interrupted has cut the trace itself, which is no damage. */
    bool is_whole = producer->dialect == DIALECT_BARE || producer->said_goodbye;
    const char *refusal =
        is_whole && producer->has_trace ? trace_reader_finish(producer->reader) : NULL;
    if (refusal) {
        producer_fail(producer, "%s", refusal);
        return;
    }
    if (is_whole)
        announce(&producer->process, 0);
    producer_end(producer, is_whole ? "exited" : "died");
}
