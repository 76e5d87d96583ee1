#include "engine/process.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/feed.h"
#include "engine/lens.h"
#include "engine/listing.h"
#include "engine/recorder.h"
#include "engine/sieve.h"
#include "engine/tap.h"
#include "proto/base/utf8.h"

enum { WARNINGS_KEPT_BYTES = 8192 };

void process_init(struct process *process, struct peer *peer)
{
    *process = (struct process){
        .peer = peer,
        .quota.parent = &peer->user->quota,
        .origin = {++peer->engine->last_proc, peer->identity.pid},
        .name = "trace",
        .timebase = timebase_from_rate(0),
    };
    list_init(&process->link);
    list_init(&process->taps);
    list_init(&process->lenses);
    functions_init(&process->functions, &process->quota);
}

void process_release(struct process *process)
{
    functions_release(&process->functions);
    quota_map_release(&process->quota, &process->thread_names);
    quota_map_release(&process->quota, &process->event_types);
    buffer_release(&process->warnings);
    patching_release(process);
}

static struct buffer *frame_of(const struct process *process)
{
    return &process->peer->engine->scratch.frame;
}

/* Sends the scratch frame to every feed. */
static void broadcast(struct process *process)
{
    struct chunk *chunk = chunk_take(frame_of(process));
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        feed_send_chunk(tap->feed, chunk);
    chunk_release(chunk);
}

static void clock_update(struct engine *engine, struct live_clock *clock)
{
    bool in_use = !list_is_empty(&engine->feeds) && !list_is_empty(&engine->processes);
    if (!live_clock_update(clock, in_use))
        return;
    LIST_FOR_EACH (process, process, &engine->processes, link)
        if (process->clock == clock)
            process_set_timebase(process, &clock->timebase);
}

void processes_update_clocks(struct engine *engine)
{
    for (unsigned i = 0; i < INGEST_REPLAY; i++)
        if (engine->clocks[i].calibrated)
            clock_update(engine, &engine->clocks[i]);
}

void process_announce(struct process *process)
{
    struct engine *engine = process->peer->engine;
    if (process->clock) {
        clock_update(engine, process->clock);
        process->timebase = process->clock->timebase;
    }
    LIST_FOR_EACH (feed, feed, &engine->feeds, link)
        tap_open(feed, process);
    LIST_FOR_EACH (listing, listing, &engine->listings, link)
        listing_add_process(listing, process);
    process->announced = true;
    list_append(&engine->processes, &process->link);
}

void process_end(struct process *process, const char *state)
{
    uint64_t tsc = process->clock ? live_clock_ticks(process->clock) : process->last_tsc;
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_end_threads(lens, tsc);
    LIST_FOR_EACH (tap, tap, &process->taps, process_link) {
        tap_report(tap);
        recorder_end_process(tap, state);
        feed_flush_gaps(tap->feed, process->origin.proc);
    }
    process_write_state(process, state, frame_of(process));
    broadcast(process);
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        tap_close(tap);
    list_remove(&process->link);
    process->announced = false;
}

void process_add_object(struct process *process, unsigned object, const struct symbols *symbols)
{
    process->functions.objects[object] = symbols;
    if (!process->announced)
        return;
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_match_object(lens, object);
    LIST_FOR_EACH (listing, listing, &process->peer->engine->listings, link)
        listing_add_object(listing, process, object);
    patching_request(process, false);
}

void process_set_timebase(struct process *process, const struct timebase *timebase)
{
    if (timebase_equal(&process->timebase, timebase))
        return;
    process->timebase = *timebase;
    frame_write_clock(frame_of(process), process->origin.proc, timebase);
    broadcast(process);
}

static void map_replace(struct process *process, struct id_map *map, uint64_t id, void *value)
{
    quota_free(&process->quota, id_map_get(map, id));
    if (value)
        quota_map_put(&process->quota, map, id, value);
    else
        id_map_remove(map, id);
}

void process_name_thread(struct process *process, uint32_t tid, const void *name, size_t size)
{
    char text[NAME_BYTES];
    utf8_copy(text, sizeof text, name, size);
    const char *known = id_map_get(&process->thread_names, tid);
    if (known && strcmp(known, text) == 0)
        return;
    map_replace(process, &process->thread_names, tid,
                quota_copy(&process->quota, text, strlen(text) + 1));

    frame_write_thread(frame_of(process), process->origin.proc, tid, text);
    struct chunk *chunk = chunk_take(frame_of(process));
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        feed_send_rows_chunk(tap->feed, chunk, process->origin, tid, 0);
    chunk_release(chunk);
}

void process_describe_event(struct process *process, uint16_t type, enum event_encoding encoding,
                            const void *name, size_t size)
{
    char text[NAME_BYTES];
    utf8_copy(text, sizeof text, name, size);
    const struct event_type *known = id_map_get(&process->event_types, type);
    if (known && known->encoding == encoding && strcmp(known->name, text) == 0)
        return;

    struct event_type *described =
        quota_alloc(&process->quota, sizeof *described + strlen(text) + 1);
    described->encoding = encoding;
    memcpy(described->name, text, strlen(text) + 1);
    map_replace(process, &process->event_types, type, described);
    frame_write_event_type(frame_of(process), process->origin.proc, type, text, encoding);
    broadcast(process);
}

void process_warn(struct process *process, const char *code, const char *format, ...)
{
    char message[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    char text[sizeof message];
    utf8_copy(text, sizeof text, message, strlen(message));

    struct buffer *kept = &process->warnings;
    if (kept->size >= WARNINGS_KEPT_BYTES ||
        (kept->size > 0 && memmem(kept->data, kept->size, text, strlen(text) + 1)))
        return;
    buffer_append(kept, code, strlen(code) + 1);
    buffer_append(kept, text, strlen(text) + 1);
    memory_require(!kept->failed);
    frame_write_warning(frame_of(process), process->origin, code, text);
    broadcast(process);
}

void process_write_warnings(const struct process *process, struct buffer *out)
{
    for (size_t at = 0; at < process->warnings.size;) {
        const char *code = (const char *)process->warnings.data + at;
        const char *text = code + strlen(code) + 1;
        frame_write_warning(out, process->origin, code, text);
        at += strlen(code) + 1 + strlen(text) + 1;
    }
}

static void misfit_report(struct process *process)
{
    process->misfit_reported = true;
    process_warn(process, "symbols",
                 "the map does not fit the trace: function %u %s. Names may be those of another "
                 "build; use the very binary that wrote the trace",
                 process->functions.misfit_id, process->functions.misfit);
}

void process_take_records(struct process *process, const struct record_batch *batch)
{
    struct engine *engine = process->peer->engine;
    process->records += batch->count;
    engine->counters.records += batch->count;
    if (batch->records[batch->count - 1].tsc > process->last_tsc)
        process->last_tsc = batch->records[batch->count - 1].tsc;
    if (list_is_empty(&process->lenses))
        return;

    struct delivery delivery = {.batch = batch, .slots = engine->scratch.slots};
    delivery.event_count =
        functions_assign_slots(&process->functions, batch, engine->scratch.slots);
    if (process->functions.misfit && !process->misfit_reported)
        misfit_report(process);
    sieve_begin_records(engine->scratch.sieve);
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_take_records(lens, &delivery);
}

void process_report_gap(struct process *process, const struct gap *gap)
{
    if (gap->lost != GAP_LOST_UNKNOWN) {
        process->lost += gap->lost;
        process->peer->engine->counters.records_lost += gap->lost;
    }
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_send_gap(lens, gap);
}

void process_take_gap(struct process *process, const struct gap *gap)
{
    process_forget_calls(process, gap->pid, gap->tid);
    process_report_gap(process, gap);
}

void process_end_thread(struct process *process, uint32_t tid)
{
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_end_thread(lens, process->origin.pid, tid);
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        recorder_end_thread(tap, tid);
    map_replace(process, &process->thread_names, tid, NULL);
}

void process_forget_calls(struct process *process, uint32_t pid, uint32_t tid)
{
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        lens_forget_calls(lens, pid, tid);
}

/*
 * A private daemon waits for its slowest subscriber. A shared one never holds a program up, but
 * a replay has no pace of its own, so it takes that of the fastest subscriber that still reads.
 */
bool process_is_congested(const struct process *process)
{
    bool lossless = process->peer->engine->limits.lossless;
    if (!lossless && !process_is_replay(process))
        return false;

    struct feed_pace pace = {0};
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        if (tap->lens)
            feed_count_pace(tap->feed, &pace);
    return lossless ? pace.behind + pace.stalled > 0 : pace.behind > 0 && pace.keeping_up == 0;
}

/* Else those who subscribe could get a process closed, at each other's cost. */
size_t process_memory_cap_bytes(const struct process *process)
{
    size_t subscriptions = 0;
    LIST_FOR_EACH (tap, tap, &process->taps, process_link)
        subscriptions += tap->lens != NULL;
    return process->peer->engine->limits.peer_memory_bytes * (subscriptions ? subscriptions : 1);
}

void process_write_state(const struct process *process, const char *state, struct buffer *out)
{
    frame_write_process(out, &(struct frame_process){
                                 .origin = process->origin,
                                 .uid = process->peer->identity.uid,
                                 .name = process->name,
                                 .state = state,
                                 .replayed = process_is_replay(process),
                                 .functions = functions_count(&process->functions),
                                 .patched = process->patching.patched_count,
                                 .records = process->records,
                                 .lost = process->lost,
                                 .header = process->has_header ? &process->header : NULL,
                             });
}

void process_write_introduction(const struct process *process, struct buffer *out)
{
    uint32_t proc = process->origin.proc;
    process_write_state(process, "started", out);
    frame_write_clock(out, proc, &process->timebase);
    for (size_t i = 0; i < process->event_types.capacity; i++) {
        const struct id_slot *slot = &process->event_types.slots[i];
        const struct event_type *type = slot->value;
        if (type)
            frame_write_event_type(out, proc, (uint16_t)slot->id, type->name, type->encoding);
    }
    for (size_t i = 0; i < process->thread_names.capacity; i++) {
        const struct id_slot *slot = &process->thread_names.slots[i];
        if (slot->value)
            frame_write_thread(out, proc, (uint32_t)slot->id, slot->value);
    }
}
