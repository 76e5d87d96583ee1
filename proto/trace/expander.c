#include "proto/trace/expander.h"

#include <stdlib.h>

#include "proto/base/byte_stream.h"
#include "proto/base/id_map.h"
#include "proto/trace/expansion.h"

static const struct fdr_format live_format = {FDR_VERSION, FDR_LITTLE_ENDIAN};

struct expander {
    struct expansion expansion;
    struct byte_stream stream;
    struct expander_thread *thread;
    const char *fault;
    struct id_map waiting; /* By tid: the values that ended a delivery, before their record. */
    size_t waiting_bytes;
};

struct expander *expander_new(const struct trace_sink *sink, struct batch_space *space)
{
    struct expander *expander = calloc(1, sizeof *expander);
    if (!expander)
        return NULL;
    expander->expansion.batcher.sink = *sink;
    expander->expansion.batcher.space = space;
    expander->expansion.has_notes = true;
    expander->expansion.is_live = true;
    return expander;
}

static void waiting_free(void *values)
{
    buffer_release(&((struct waiting_values *)values)->list);
    free(values);
}

static void waiting_restore(struct expander *expander, uint32_t tid)
{
    struct waiting_values *values = &expander->expansion.values;
    struct waiting_values *saved = id_map_get(&expander->waiting, tid);
    buffer_clear(&values->list);
    buffer_clear(&expander->expansion.pieces);
    if (!saved)
        return;
    values->id = saved->id;
    buffer_append(&values->list, saved->list.data, saved->list.size);
    expander->waiting_bytes -= saved->list.capacity;
    id_map_remove(&expander->waiting, tid);
    waiting_free(saved);
}

static void waiting_save(struct expander *expander, uint32_t tid)
{
    struct waiting_values *values = &expander->expansion.values;
    struct waiting_values *saved = values->list.size > 0 ? malloc(sizeof *saved) : NULL;
    if (!saved || !id_map_put(&expander->waiting, tid, saved)) {
        free(saved);
        return;
    }
    *saved = *values;
    *values = (struct waiting_values){0};
    expander->waiting_bytes += saved->list.capacity;
}

void expander_free(struct expander *expander)
{
    if (!expander)
        return;
    byte_stream_release(&expander->stream);
    expansion_release(&expander->expansion);
    id_map_release(&expander->waiting, waiting_free);
    free(expander);
}

void expander_begin(struct expander *expander, struct expander_thread *thread)
{
    struct expansion *expansion = &expander->expansion;
    expander->thread = thread;
    expander->fault = NULL;
    byte_stream_reset(&expander->stream, 0);
    expansion->base_tsc = thread->base_tsc;
    expansion->dropped = thread->dropped;
    expansion->spared = thread->spared;
    expansion->unwound = thread->unwound;
    expansion->is_caught = false;
    expansion->batcher.holding = false;
    waiting_restore(expander, thread->tid);
    batcher_switch(&expansion->batcher, thread->pid, thread->tid, thread->cpu);
    *batcher_change_state(&expansion->batcher) = thread->state;
    expansion->period_count = thread->period_count;
    expansion->wait_group = thread->wait_group;
}

static void save_thread(const struct expander *expander)
{
    const struct expansion *expansion = &expander->expansion;
    expander->thread->cpu = expansion->batcher.cpu;
    expander->thread->base_tsc = expansion->base_tsc;
    expander->thread->dropped = expansion->dropped;
    expander->thread->spared = expansion->spared;
    expander->thread->unwound = expansion->unwound;
    expander->thread->state = expansion->batcher.state;
    expander->thread->period_count = expansion->period_count;
}

/* Returns false if the record has not all come, or is at fault. */
static bool read_record(struct expander *expander, struct fdr_record *record)
{
    struct byte_stream *stream = &expander->stream;
    const uint8_t *bytes = byte_stream_peek(stream, 1);
    if (!bytes)
        return false;
    size_t head_bytes = fdr_head_bytes(&live_format, bytes[0]);
    bytes = byte_stream_peek(stream, head_bytes);
    if (!bytes)
        return false;

    expander->fault = fdr_decode(&live_format, bytes, record);
    if (!expander->fault && record->payload_bytes > RECORD_PAYLOAD_MAX_BYTES)
        expander->fault = FDR_EVENT_TOO_LARGE;
    if (record->kind == FDR_BUFFER_EXTENTS)
        expander->fault = "a thread's stream has no place for a BufferExtents record";
    if (expander->fault)
        return false;

    bytes = byte_stream_peek(stream, head_bytes + record->payload_bytes);
    if (!bytes)
        return false;
    record->payload = bytes + head_bytes;
    byte_stream_skip(stream, head_bytes + record->payload_bytes);
    return true;
}

static void expand_piece(struct expander *expander)
{
    struct byte_stream *stream = &expander->stream;
    while (!expander->fault) {
        size_t direct = byte_stream_direct(stream);
        size_t taken = expansion_take_run(&expander->expansion, stream->piece, direct);
        if (taken > 0)
            byte_stream_skip(stream, taken);

        struct fdr_record record;
        if (!read_record(expander, &record))
            break;
        expander->fault = expansion_take(&expander->expansion, &record);
        /* The stream's copy of a payload lasts only until the next record is read. */
        if (direct == 0 && record.payload_bytes > 0)
            batcher_flush(&expander->expansion.batcher);
    }
    if (stream->carry.failed)
        expander->fault = "out of memory";
}

const char *expander_feed(struct expander *expander, const uint8_t *bytes, size_t size)
{
    struct batcher *batcher = &expander->expansion.batcher;
    batcher_resume(batcher);
    byte_stream_feed(&expander->stream, bytes, size);
    expand_piece(expander);
    if (expander->fault)
        batcher_flush(batcher);
    else
        batcher_pause(batcher);
    save_thread(expander);
    return expander->fault;
}

const char *expander_end(struct expander *expander, uint64_t dropped)
{
    batcher_resume(&expander->expansion.batcher);
    batcher_flush(&expander->expansion.batcher);
    if (!expander->fault && byte_stream_unread(&expander->stream) > 0)
        expander->fault = "a delivery ends inside a record";
    byte_stream_reset(&expander->stream, 0);
    expansion_count_dropped(&expander->expansion, dropped);
    save_thread(expander);
    waiting_save(expander, expander->thread->tid);
    return expander->fault;
}

size_t expander_memory_bytes(const struct expander *expander)
{
    return expander->stream.carry.capacity + expander->expansion.pieces.capacity +
           expander->waiting_bytes;
}
