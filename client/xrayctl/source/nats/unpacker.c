#include "xrayctl/source/nats/unpacker.h"

#include <stdio.h>

#include "proto/base/pack.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/mentions.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/nats/contents.h"

enum {
    STREAM_MAX_BYTES = 16 << 20,
    READER_MAX_BYTES = 96 << 20,
    NAMES_MAX_BYTES = 128 << 20,
    /* What tables take for one, besides its text. */
    PROCESS_BYTES = 1024,
    ENTRY_BYTES = 128,
    NAME_BYTES = 512,
};

/* What is kept about a process beside the catalog. */
struct remote_process {
    uint64_t serial; /* Of the last parcel that introduced it. */
    size_t used_bytes;
    struct id_map charges; /* From each mention that has been named to the bytes that it takes. */
};

enum { MENTION_PROCESS = MENTION_THREAD + 1 };

void nats_reader_release(struct nats_reader *shared)
{
    key_map_release(&shared->names, NULL);
    buffer_release(&shared->stamped);
    sieve_release(&shared->sieve);
}

/* The frame with a `host` key too, which comes last so that it outweighs a forged one. */
static struct frame stamp(struct buffer *out, const struct frame *frame, const char *host)
{
    const uint8_t *bytes = frame->bytes;
    size_t head_bytes = bytes[0] == 0xdf ? 5 : bytes[0] == 0xde ? 3 : 1;
    size_t keys = head_bytes == 1 ? bytes[0] & 0x0f : 0;
    for (size_t i = 1; i < head_bytes; i++)
        keys = keys << 8 | bytes[i];

    buffer_clear(out);
    pack_map(out, keys + 1);
    buffer_append(out, bytes + head_bytes, frame->size_bytes - head_bytes);
    pack_key_text(out, "host", host);
    buffer_check(out);
    struct frame stamped = *frame;
    stamped.bytes = out->data;
    stamped.size_bytes = out->size;
    stamped.host = host;
    return stamped;
}

static void deliver(struct nats_reader *shared, struct catalog *catalog,
                    struct frame_reader *reader, const struct frame *frame)
{
    struct frame stamped = catalog->host ? stamp(&shared->stamped, frame, catalog->host) : *frame;
    source_deliver(shared->source, catalog, reader, &stamped);
}

void nats_reader_deliver(struct nats_reader *shared, const char *host, const struct buffer *frame)
{
    buffer_check(frame);
    struct frame_reader *reader = frame_reader_of(frame->data, frame->size);
    const struct frame *decoded = frame_reader_next(reader);
    if (decoded)
        deliver(shared, &(struct catalog){.host = host}, reader, decoded);
    frame_reader_free(reader);
}

static bool admit_name(struct nats_reader *shared, const char *name)
{
    size_t size = strlen(name);
    if (key_map_find(&shared->names, name, size))
        return true;
    if (shared->names_bytes + NAME_BYTES + size > NAMES_MAX_BYTES)
        return false;
    shared->names_bytes += NAME_BYTES + size;
    key_map_enter(&shared->names, name, size);
    return true;
}

static void charge(struct unpacker *unpacker, struct remote_process *remote, unsigned kind,
                   uint32_t id, size_t size_bytes)
{
    uint64_t key = (uint64_t)kind << 32 | id;
    size_t change = size_bytes - (uintptr_t)id_map_get(&remote->charges, key);
    id_map_keep(&remote->charges, key, (void *)(uintptr_t)size_bytes);
    remote->used_bytes += change;
    unpacker->used_bytes += change;
    unpacker->shared->used_bytes += change;
}

static void remote_remove(struct unpacker *unpacker, uint32_t proc)
{
    struct remote_process *remote = id_map_get(&unpacker->remotes, proc);
    unpacker->used_bytes -= remote->used_bytes;
    unpacker->shared->used_bytes -= remote->used_bytes;
    id_map_remove(&unpacker->remotes, proc);
    id_map_release(&remote->charges, NULL);
    free(remote);
}

static void forget_process(struct unpacker *unpacker, uint32_t proc)
{
    struct catalog leaving = {0};
    struct process *process = id_map_get(&unpacker->catalog.processes, proc);
    if (process)
        id_map_keep(&leaving.processes, proc, process);
    id_map_remove(&unpacker->catalog.processes, proc);
    source_forget(unpacker->shared->source, &leaving);
    remote_remove(unpacker, proc);
}

/* Keeps those that the parcel numbered `serial` has introduced. */
static void forget_other_processes(struct unpacker *unpacker, uint64_t serial)
{
    /* A removal may move a later entry into the same slot. */
    for (size_t i = 0; i < unpacker->remotes.capacity;) {
        const struct id_slot *slot = &unpacker->remotes.slots[i];
        if (slot->value && ((struct remote_process *)slot->value)->serial != serial)
            forget_process(unpacker, (uint32_t)slot->id);
        else
            i++;
    }
}

void unpacker_forget(struct unpacker *unpacker)
{
    forget_other_processes(unpacker, 0);
    id_map_release(&unpacker->remotes, NULL);
    catalog_release(&unpacker->catalog);
}

static bool same_text(const char *known, const char *text)
{
    return known && strcmp(known, text) == 0;
}

static bool knows_names(const struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        const struct function *known = id_map_get(&process->functions, frame->functions[i].func_id);
        if (!known || !same_text(known->name, frame->functions[i].name))
            return false;
    }
    return true;
}

static bool knows_mutings(const struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        const struct function *known = id_map_get(&process->functions, frame->muted[i]);
        if (!known || known->is_muted == frame->muting.is_over)
            return false;
    }
    return true;
}

static bool is_repeat(const struct process *process, const struct frame *frame)
{
    const struct event_type *type = NULL;
    switch (frame->type) {
    case FRAME_PROCESS:
        return !frame->process.ended && frame->process.patched == process->facts.patched &&
               same_text(process->facts.name, frame->process.name);
    case FRAME_CLOCK:
        return timebase_equal(&process->clock, &frame->clock);
    case FRAME_NAMES:
        return knows_names(process, frame);
    case FRAME_THREAD:
        return same_text(process_thread_name(process, frame->tid), frame->thread_name);
    case FRAME_EVENT_TYPE:
        type = process_event_type(process, frame->event_type.type);
        return type && same_text(type->name, frame->event_type.name);
    case FRAME_MUTED:
        return knows_mutings(process, frame);
    default:
        return false;
    }
}

static bool is_wanted(const struct request *request, enum frame_type type)
{
    bool stats = strcmp(request->view, "stats") == 0;
    switch (type) {
    case FRAME_RECORDS:
        return stats ? request->events > 0 : strcmp(request->view, "records") == 0;
    case FRAME_CALLS:
        return stats ? request->slowest : strcmp(request->view, "calls") == 0;
    case FRAME_STATS:
        return stats;
    case FRAME_PATHS:
        return request->paths;
    case FRAME_PROCESS:
    case FRAME_THREAD:
    case FRAME_CLOCK:
    case FRAME_NAMES:
    case FRAME_EVENT_TYPE:
    case FRAME_GAP:
    case FRAME_MUTED:
    case FRAME_WARNING:
        return true;
    default:
        return false;
    }
}

/* Counts what the catalog will keep of the frame. Returns false if it has one name too many. */
static bool admit(struct unpacker *unpacker, struct remote_process *remote,
                  const struct frame *frame)
{
    if (frame->type == FRAME_PROCESS) {
        charge(unpacker, remote, MENTION_PROCESS, 0,
               PROCESS_BYTES + strlen(frame->process.name) + strlen(frame->process.state));
        return admit_name(unpacker->shared, frame->process.name);
    }
    if (frame->type == FRAME_THREAD)
        charge(unpacker, remote, MENTION_THREAD, frame->tid,
               ENTRY_BYTES + strlen(frame->thread_name));
    if (frame->type == FRAME_EVENT_TYPE)
        charge(unpacker, remote, MENTION_EVENT_TYPE, frame->event_type.type,
               ENTRY_BYTES + strlen(frame->event_type.name));
    for (size_t i = 0; frame->type == FRAME_NAMES && i < frame->count; i++)
        if (!admit_name(unpacker->shared, frame->functions[i].name))
            return false;
    for (size_t i = 0; frame->type == FRAME_NAMES && i < frame->count; i++)
        charge(unpacker, remote, MENTION_FUNCTION, frame->functions[i].func_id,
               ENTRY_BYTES + strlen(frame->functions[i].name));
    return true;
}

struct inspection {
    const struct remote_process *remote;
    bool unnamed;
};

static void inspect(void *context, enum mention kind, uint32_t id)
{
    struct inspection *inspection = context;
    if (kind == MENTION_FUNCTION)
        inspection->unnamed |= !id_map_get(&inspection->remote->charges, (uint64_t)kind << 32 | id);
}

static struct remote_process *remote_for(struct unpacker *unpacker, const struct frame *frame,
                                         uint64_t serial)
{
    if (frame->type != FRAME_PROCESS)
        return id_map_get(&unpacker->remotes, frame->proc);
    struct remote_process *remote = id_map_enter(&unpacker->remotes, frame->proc, sizeof *remote);
    remote->serial = serial;
    return remote;
}

static bool is_named(const struct remote_process *remote, const struct frame *frame)
{
    struct inspection inspection = {.remote = remote};
    mentions_visit(frame, inspect, &inspection);
    return !inspection.unnamed;
}

/* Returns NULL, or what is wrong. */
static const char *take_frame(struct unpacker *unpacker, struct frame_reader *reader,
                              const struct frame *published, uint64_t serial)
{
    if (!frame_reader_rows(reader))
        return frame_reader_fault(reader);
    struct frame frame = *published;
    struct sieve *sieve = &unpacker->shared->sieve;
    struct remote_process *remote = remote_for(unpacker, &frame, serial);
    struct process *process = id_map_get(&unpacker->catalog.processes, frame.proc);
    if (frame.type != FRAME_GAP && frame.type != FRAME_WARNING) {
        if (!remote)
            return "a frame is about a process that has not been introduced";
        if (!is_named(remote, &frame))
            return "a row has a function that has not been named";
        if (process && (!sieve_apply(sieve, process, unpacker->filtered, &frame) ||
                        is_repeat(process, &frame)))
            return NULL;
        if (!admit(unpacker, remote, &frame)) {
            forget_process(unpacker, frame.proc);
            return "the hosts have sent more different names than a reader keeps";
        }
    }
    deliver(unpacker->shared, &unpacker->catalog, reader, &frame);
    if (frame.type == FRAME_PROCESS && frame.process.ended)
        remote_remove(unpacker, frame.proc);
    return NULL;
}

static const char *take_frames(struct unpacker *unpacker, struct frame_reader *reader,
                               uint64_t serial, size_t size, struct unpacked *result)
{
    const struct request *request = unpacker->shared->request;
    for (const struct frame *frame; (frame = frame_reader_next(reader));) {
        size -= frame->size_bytes;
        result->reports += frame->type == FRAME_INTERVAL;
        if (frame->type == FRAME_INTERVAL && request->trace_intervals > 0 &&
            frame->proc == ID_NONE && !frame->interval.is_gap)
            deliver(unpacker->shared, &unpacker->catalog, reader, frame);
        if (!is_wanted(request, frame->type))
            continue;
        const char *fault = take_frame(unpacker, reader, frame, serial);
        if (fault)
            return fault;
        result->rows += contents_rows(frame, request->view);
    }
    if (frame_reader_fault(reader))
        return frame_reader_fault(reader);
    return size > 0 ? "the last frame is cut short" : NULL;
}

struct unpacked unpacker_take(struct unpacker *unpacker, const struct parcel_head *head,
                              const uint8_t *frames, size_t size)
{
    if (head->epoch != unpacker->epoch)
        unpacker_forget(unpacker);
    unpacker->epoch = head->epoch;

    struct unpacked result = {0};
    struct frame_reader *reader = frame_reader_of(frames, size);
    const char *fault = take_frames(unpacker, reader, head->serial, size, &result);
    snprintf(result.fault, sizeof result.fault, "%s", fault ? fault : "");
    frame_reader_free(reader);

    /* Forgetting loses no row, since the next parcel names all that it needs. */
    if (unpacker->used_bytes > STREAM_MAX_BYTES || unpacker->shared->used_bytes > READER_MAX_BYTES)
        unpacker_forget(unpacker);
    else if (head->roll && !fault)
        forget_other_processes(unpacker, head->serial);
    return result;
}
