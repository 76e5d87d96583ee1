#include "daemon/ingest/streams.h"

enum { RECOVERY_PIECE_BYTES = 64 << 10 };

static void on_records(void *context, const struct record_batch *batch)
{
    process_take_records(context, batch);
}

static void on_gap(void *context, const struct gap *gap)
{
    process_take_gap(context, gap);
}

void streams_init(struct streams *streams, struct process *process)
{
    *streams = (struct streams){.process = process, .rings.fd = -1};
}

void streams_release(struct streams *streams)
{
    if (streams->expander)
        expander_free(streams->expander);
    quota_free(&streams->process->quota, streams->slots);
    ring_file_close(&streams->rings);
}

size_t streams_memory_bytes(const struct streams *streams)
{
    return streams->expander ? expander_memory_bytes(streams->expander) : 0;
}

const char *streams_adopt_rings(struct streams *streams, int fd)
{
    ring_file_close(&streams->rings);
    streams->has_rings = true;
    return ring_file_open(&streams->rings, fd);
}

static struct stream *stream_find(const struct streams *streams, uint32_t slot)
{
    return slot < streams->capacity && streams->slots[slot].open ? &streams->slots[slot] : NULL;
}

static const char NO_THREAD[] = "no THREAD message has opened its slot";

const char *streams_start(struct streams *streams, const struct ingest_thread *thread, int owned_fd)
{
    struct process *process = streams->process;
    if (thread->slot >= INGEST_SLOTS_MAX)
        return "its slot is beyond the limit of 65,536";
    if (thread->tid == GAP_ANY_THREAD)
        return "its tid is -1";
    streams->slots = quota_grow(&process->quota, streams->slots, &streams->capacity,
                                (size_t)thread->slot + 1, sizeof *streams->slots);
    struct stream *stream = &streams->slots[thread->slot];
    if (stream->open)
        process_forget_calls(process, process->catalog.origin.pid, stream->thread.tid);
    *stream = (struct stream){
        .open = true,
        .position = thread->position,
        .thread = {.pid = process->catalog.origin.pid,
                   .tid = namespaces_translate_tid(
                       &process->namespaces, process->catalog.origin.pid, thread->tid, owned_fd),
                   .dropped = thread->dropped},
    };
    return NULL;
}

const char *streams_name(struct streams *streams, uint32_t slot, const void *name, size_t size)
{
    const struct stream *stream = stream_find(streams, slot);
    if (!stream)
        return NO_THREAD;
    process_name_thread(streams->process, stream->thread.tid, name, size);
    return NULL;
}

const char *streams_end(struct streams *streams, uint32_t slot)
{
    struct stream *stream = stream_find(streams, slot);
    if (!stream)
        return NO_THREAD;
    stream->open = false;
    process_end_thread(streams->process, stream->thread.tid);
    return NULL;
}

const char *streams_take_waits(struct streams *streams, const struct ingest_waits *waits)
{
    struct stream *stream = stream_find(streams, waits->slot);
    if (!stream)
        return NO_THREAD;
    stream->thread.wait_group = waits->group;
    return NULL;
}

const char *streams_begin_data(struct streams *streams, const struct ingest_data *data)
{
    struct stream *stream = stream_find(streams, data->slot);
    if (!stream)
        return NO_THREAD;
    if (!streams->expander) {
        /* The header, the clock and the warnings of a live process are the daemon's to give. */
        struct trace_sink sink = {streams->process, .records = on_records, .gap = on_gap};
        streams->expander = expander_new(&sink, streams->process->workspace->records);
        memory_require(streams->expander);
    }
    expander_begin(streams->expander, &stream->thread);
    streams->process->pressure.fill_percent = data->fill_percent;
    streams->in_data = true;
    streams->data_slot = data->slot;
    streams->data_dropped = data->dropped;
    return NULL;
}

const char *streams_feed(struct streams *streams, const uint8_t *bytes, size_t size)
{
    streams->slots[streams->data_slot].position += size;
    return expander_feed(streams->expander, bytes, size);
}

const char *streams_end_data(struct streams *streams)
{
    streams->in_data = false;
    return expander_end(streams->expander, streams->data_dropped);
}

static void gap_report(struct streams *streams, uint32_t tid, uint64_t lost, enum gap_cause cause)
{
    struct gap gap = {
        .pid = streams->process->catalog.origin.pid, .tid = tid, .lost = lost, .cause = cause};
    process_take_gap(streams->process, &gap);
}

void streams_note_dropped(struct streams *streams, uint64_t dropped)
{
    if (dropped <= streams->dropped)
        return;
    struct gap gap = {.pid = streams->process->catalog.origin.pid,
                      .tid = GAP_ANY_THREAD,
                      .lost = dropped - streams->dropped,
                      .cause = GAP_PRODUCER_OVERFLOW};
    /* Only threads with no stream are affected, so the others keep their open calls. */
    process_report_gap(streams->process, &gap);
    streams->dropped = dropped;
}

static void slot_abandon(struct streams *streams)
{
    streams->in_data = false;
    streams->slots[streams->data_slot].position = UINT64_MAX;
    gap_report(streams, streams->slots[streams->data_slot].thread.tid, GAP_LOST_UNKNOWN,
               GAP_DISCONNECTED);
}

/* The socket may have closed in the middle of a message. That stream has to go on first. */
static void recovery_begin(struct streams *streams)
{
    streams->recovering = true;
    bool has_rings = ring_file_read_header(&streams->rings);
    struct ring_slot slot;
    if (streams->in_data && has_rings &&
        ring_file_read_slot(&streams->rings, streams->data_slot, &slot) &&
        slot.start <= streams->slots[streams->data_slot].position) {
        streams->data_end = slot.head;
        streams->data_dropped = slot.dropped;
    } else if (streams->in_data) {
        slot_abandon(streams);
    } else if (!has_rings) {
        gap_report(streams, GAP_ANY_THREAD, GAP_LOST_UNKNOWN, GAP_DISCONNECTED);
    }
}

/* As far as a handover says, or with none to its end. */
static void slot_recover(struct streams *streams, uint32_t index, const uint64_t *handover)
{
    struct ring_slot slot;
    if (!ring_file_read_slot(&streams->rings, index, &slot))
        return;
    const struct stream *known = index < streams->capacity ? &streams->slots[index] : NULL;
    bool is_new = !known || known->position < slot.start ||
                  (known->position == slot.start && slot.head > slot.start);
    if (is_new &&
        streams_start(streams,
                      &(struct ingest_thread){index, slot.tid, slot.start, slot.dropped_at_start},
                      -1))
        return;
    const struct stream *stream = stream_find(streams, index);
    if (!stream || stream->position > slot.head)
        return;
    streams_begin_data(streams,
                       &(struct ingest_data){index, .dropped = handover ? 0 : slot.dropped});
    streams->data_end =
        handover ? handover_position(*handover, stream->position, slot.head) : slot.head;
}

static void piece_recover(struct streams *streams)
{
    uint8_t piece[RECOVERY_PIECE_BYTES];
    uint64_t position = streams->slots[streams->data_slot].position;
    if (position == streams->data_end) {
        if (streams_end_data(streams))
            slot_abandon(streams);
        return;
    }
    size_t size = ring_file_read(&streams->rings, streams->data_slot, position, streams->data_end,
                                 piece, sizeof piece);
    if (size == 0 || streams_feed(streams, piece, size))
        slot_abandon(streams);
}

bool streams_recover(struct streams *streams)
{
    if (!streams->recovering)
        recovery_begin(streams);
    /* With nobody to tell, there is no need to look. */
    if (list_is_empty(&streams->process->selections))
        return false;
    for (uint64_t handover;
         !streams->in_data && ring_file_next_handover(&streams->rings, &handover);)
        slot_recover(streams, handover_slot(handover), &handover);
    while (!streams->in_data && streams->next_slot < streams->rings.header.slot_count)
        slot_recover(streams, streams->next_slot++, NULL);
    if (streams->in_data) {
        piece_recover(streams);
        return true;
    }
    streams_note_dropped(streams, streams->rings.header.dropped);
    return false;
}

bool streams_has_exited(const struct streams *streams)
{
    return streams->rings.header.exited != 0;
}
