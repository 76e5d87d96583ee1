#include "engine/patching.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/lens.h"
#include "engine/process.h"
#include "proto/base/utf8.h"
#include "proto/ingest/ingest_parser.h"

void patching_request(struct process *process, bool must_send)
{
    if (process_is_replay(process))
        return;
    process->patching.requested_serial = ++process->peer->engine->serial;
    process->patching.must_send |= must_send;
    peer_mark_pending(process->peer);
}

void patching_release(struct process *process)
{
    buffer_release(&process->patching.ids);
    quota_set(&process->quota, &process->patching.charged_bytes, 0);
}

static bool any_lens_wants(const struct process *process, unsigned object, uint32_t index)
{
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        if (lens_wants(lens, object, index))
            return true;
    return false;
}

/* Event sleds can only be patched with their function, and events arrive whatever the set. */
static void object_list(const struct process *process, unsigned object, struct buffer *ids)
{
    const struct symbols *symbols = process->functions.objects[object];
    for (uint32_t index = 0; symbols && index < symbols->count; index++) {
        uint32_t id = function_id(object, index);
        if (symbols->functions[index].has_events || any_lens_wants(process, object, index))
            buffer_append(ids, &id, sizeof id);
    }
}

static enum ingest_patch_mode union_list(const struct process *process, struct buffer *ids)
{
    if (list_is_empty(&process->lenses))
        return INGEST_PATCH_NOTHING;
    LIST_FOR_EACH (lens, lens, &process->lenses, link)
        if (lens->wants_all)
            return INGEST_PATCH_EVERYTHING;
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++)
        object_list(process, object, ids);
    memory_require(!ids->failed);
    return INGEST_PATCH_LISTED;
}

static void patch_send(struct process *process, uint64_t serial)
{
    struct engine *engine = process->peer->engine;
    struct patching *patching = &process->patching;
    struct ingest_patch patch = {
        .serial = serial,
        .mode = patching->mode,
        .flags = engine->limits.lossless ? INGEST_PATCH_WAIT : 0,
    };
    ingest_write(&engine->scratch.frame, INGEST_PATCH, &patch, sizeof patch, patching->ids.data,
                 patching->ids.size);
    peer_queue_frame(process->peer);
    patching->sent_serial = serial;
    patching->sent_tick = engine->ticks;
}

void patching_update(struct process *process)
{
    struct patching *patching = &process->patching;
    if (patching->settled_serial == patching->requested_serial ||
        patching->sent_serial > patching->settled_serial)
        return;

    struct buffer ids = {0};
    enum ingest_patch_mode mode = union_list(process, &ids);
    bool changed = mode != patching->mode || !buffer_equal(&ids, &patching->ids);
    buffer_release(&patching->ids);
    patching->ids = ids;
    patching->mode = mode;
    quota_set(&process->quota, &patching->charged_bytes, ids.capacity);

    if (changed || patching->must_send)
        patch_send(process, patching->requested_serial);
    else
        patching->settled_serial = patching->requested_serial;
    patching->must_send = false;
}

bool patching_answer_early(struct process *process, bool urgent)
{
    bool watched = false;
    bool wants_all = false;
    LIST_FOR_EACH (feed, feed, &process->peer->engine->feeds, link) {
        if (feed_may_match(feed, process)) {
            watched = true;
            wants_all |= !query_has_globs(&feed->query);
        }
    }
    if (watched && !wants_all && !urgent)
        return false;

    struct patching *patching = &process->patching;
    patching->mode = watched ? INGEST_PATCH_EVERYTHING : INGEST_PATCH_NOTHING;
    patch_send(process, ++process->peer->engine->serial);
    patching_request(process, false);
    return true;
}

void patching_take_answer(struct process *process, const struct ingest_patched *answer,
                          const void *text, size_t text_size)
{
    struct patching *patching = &process->patching;
    patching->patched_count = answer->functions;
    /* One that answers what has not been written yet could have PATCH messages pile up. */
    if (answer->serial == patching->sent_serial && answer->serial > patching->settled_serial &&
        process->peer->outbox.count == 0)
        patching->settled_serial = answer->serial;
    if (answer->failed) {
        char cause[MESSAGE_BYTES];
        utf8_copy(cause, sizeof cause, text, text_size);
        process_warn(process, "patch-failed", "%s: %s",
                     answer->functions > 0 ? "its trace is incomplete" : "patching was refused",
                     cause);
    }
    peer_mark_pending(process->peer);
}

static int id_compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool patching_covers(const struct patching *patching, uint32_t id)
{
    if (patching->patched_count == 0)
        return false;
    return patching->mode == INGEST_PATCH_EVERYTHING ||
           (patching->ids.size > 0 &&
            bsearch(&id, patching->ids.data, patching->ids.size / sizeof id, sizeof id,
                    id_compare));
}
