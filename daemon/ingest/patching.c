#include "daemon/ingest/patching.h"

#include <stdlib.h>
#include <sys/sysinfo.h>

#include "proto/base/numbers.h"
#include "proto/base/utf8.h"
#include "proto/ingest/ingest_parser.h"

enum {
    /* What it costs a process to begin or end tracing a function, mostly in copying its pages. */
    SWITCH_NS_PER_FUNCTION = 1200,
    /* A process that costs no more does not wait behind large ones. */
    TRIFLE_NS = 500 * 1000,
    /* So much of that work may begin at once, and all of it is spread over this long at most. */
    BURST_NS = 50 * 1000 * 1000,
    SPREAD_MAX_MS = 4000,
};

void patching_request(struct process *process, bool must_send)
{
    if (process->catalog.is_replay)
        return;
    process->patch.requested_serial = ++process->registry->serial;
    process->patch.must_send |= must_send;
    peer_mark_pending(process->peer);
}

void patching_answer_ready(struct process *process)
{
    process->patch.answers_ready = true;
    patching_request(process, true);
}

void patching_release(struct process *process)
{
    buffer_release(&process->patch.ids);
    buffer_release(&process->patch.named);
    buffer_release(&process->patch.plans);
    quota_set(&process->quota, &process->patch.charged_bytes, 0);
}

static bool is_selected(const struct process *process, unsigned object, uint32_t index)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (function_set_patches(&selection->set, object, index))
            return true;
    return false;
}

/* Event sleds can only be patched with their function, and events arrive whatever the set. */
static void object_list(const struct process *process, unsigned object, struct buffer *ids)
{
    const struct object *objects = process->catalog.functions.objects;
    const struct symbols *symbols = objects[object].symbols;
    for (uint32_t index = 0; index < symbols->count; index++) {
        uint32_t id = function_id(&objects[object], index);
        if (symbols->functions[index].has_events || is_selected(process, object, index))
            buffer_append(ids, &id, sizeof id);
    }
}

static int id_compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return COMPARE(a, b);
}

static enum ingest_patch_mode union_list(const struct process *process, struct buffer *ids)
{
    if (list_is_empty(&process->selections))
        return INGEST_PATCH_NOTHING;
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (function_set_patches_all(&selection->set))
            return INGEST_PATCH_EVERYTHING;
    for (unsigned object = 0; object < process->catalog.functions.object_count; object++)
        object_list(process, object, ids);
    memory_require(!ids->failed);
    if (ids->size > 0 && process->catalog.functions.object_count > 1)
        qsort(ids->data, ids->size / sizeof(uint32_t), sizeof(uint32_t), id_compare);
    return INGEST_PATCH_LISTED;
}

static uint32_t pace_flags(const struct process *process)
{
    uint32_t flags = 0;
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        if (selection->share.budget->percent == 0)
            return 0;
        flags |= INGEST_PATCH_THRIFTY;
    }
    return flags;
}

static void patch_send(struct process *process, uint64_t serial)
{
    const struct daemon_state *daemon = process->peer->daemon;
    struct patch_state *patch = &process->patch;
    struct ingest_patch message = {
        .serial = serial,
        .mode = patch->mode,
        .flags = INGEST_PATCH_ALWAYS_SET | patch->pace_flags |
                 (patch->answers_ready ? 0 : INGEST_PATCH_UNASKED) |
                 (process->namespaces.is_nested ? INGEST_PATCH_PASS_THREADS : 0) |
                 (daemon->limits.lossless ? INGEST_PATCH_WAIT : 0),
    };
    struct buffer out = {0};
    ingest_write(&out, INGEST_PATCH, &message, sizeof message, patch->ids.data, patch->ids.size);
    peer_queue_buffer(process->peer, &out);
    patch->answers_ready = false;
    patch->sent_serial = serial;
    patch->sent_tick = daemon->ticks;
}

/* They take effect with the PATCH that follows. Returns whether they have changed. */
static bool plans_update(struct process *process)
{
    struct buffer plans = {0}, out = {0};
    planning_unite(process, &plans);
    bool changed = !buffer_equal(&plans, &process->patch.plans);
    buffer_release(&process->patch.plans);
    process->patch.plans = plans;
    if (changed) {
        ingest_write(&out, INGEST_CAPTURE, NULL, 0, plans.data, plans.size);
        peer_queue_buffer(process->peer, &out);
    }
    return changed;
}

uint32_t patching_named_digest(const struct process *process)
{
    uint32_t digest = 0;
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        digest += selection->explained_digest;
    return digest;
}

static void explained_list(const struct selection *selection, struct buffer *ids)
{
    const struct functions *functions = selection->explained.functions;
    for (unsigned object = 0; object < functions->object_count; object++) {
        for (uint32_t index = 0; index < functions->objects[object].symbols->count; index++) {
            uint32_t id = function_id(&functions->objects[object], index);
            if (function_set_patches(&selection->explained, object, index))
                buffer_append(ids, &id, sizeof id);
        }
    }
    buffer_append(ids, selection->tail_callees.ids,
                  selection->tail_callees.count * sizeof(uint32_t));
}

/* Tells the process whose records to keep room for. Returns whether it has news to answer. */
static bool named_update(struct process *process)
{
    struct buffer named = {0}, out = {0};
    uint32_t digest = patching_named_digest(process);
    if (digest != 0)
        buffer_append(&named, &digest, sizeof digest);
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (selection->explained_digest != 0)
            explained_list(selection, &named);
    memory_require(!named.failed);
    if (named.size > INGEST_BODY_MAX_BYTES)
        buffer_release(&named);
    bool changed = !buffer_equal(&named, &process->patch.named);
    buffer_release(&process->patch.named);
    process->patch.named = named;
    if (changed) {
        ingest_write(&out, INGEST_NAMED, NULL, 0, named.data, named.size);
        peer_queue_buffer(process->peer, &out);
    }
    return changed && named.size > 0;
}

/* Gives the process its turn, unless others have used up half the time of the host's CPUs. */
static bool turn_take(struct process *process)
{
    struct registry *registry = process->registry;
    bool is_switching =
        list_is_empty(&process->selections) != (process->patch.mode == INGEST_PATCH_NOTHING);
    if (!is_switching || process->patch.answers_ready || process->peer->input_ended)
        return true;
    const struct daemon_state *daemon = process->peer->daemon;
    uint64_t now_ns = daemon_now_ms(daemon) * NS_PER_MS;
    uint64_t cost_ns =
        (uint64_t)functions_count(&process->catalog.functions) * SWITCH_NS_PER_FUNCTION;
    if (cost_ns > TRIFLE_NS && registry->switched_until_ns > now_ns + BURST_NS)
        return false;
    cost_ns = cost_ns * 2 / (uint64_t)get_nprocs();
    uint64_t most_ns = SPREAD_MAX_MS * NS_PER_MS / daemon->peer_counts[PEER_PRODUCER];
    registry->switched_until_ns =
        MAX(registry->switched_until_ns, now_ns) + MIN(cost_ns, MIN(most_ns, BURST_NS));
    return true;
}

void patching_update(struct process *process)
{
    struct patch_state *patch = &process->patch;
    if (patch->settled_serial == patch->requested_serial ||
        patch->sent_serial > patch->settled_serial)
        return;

    planning_review_consent(process);
    patch->awaits_turn = !turn_take(process);
    process->registry->has_queue |= patch->awaits_turn;
    if (patch->awaits_turn)
        return;
    struct buffer ids = {0};
    enum ingest_patch_mode mode = union_list(process, &ids);
    bool changed = mode != patch->mode || !buffer_equal(&ids, &patch->ids);
    changed |= named_update(process);
    changed |= plans_update(process) || patch->pace_flags != pace_flags(process);
    patch->pace_flags = pace_flags(process);
    buffer_release(&patch->ids);
    patch->ids = ids;
    patch->mode = mode;
    quota_set(&process->quota, &patch->charged_bytes,
              ids.capacity + patch->named.capacity + patch->plans.capacity);

    if (changed || patch->must_send)
        patch_send(process, patch->requested_serial);
    else
        patch->settled_serial = patch->requested_serial;
    patch->must_send = false;
}

bool patching_answer_early(struct process *process, bool urgent)
{
    /* A forked child's names are at hand, and patching all would undo its parent's mutes. */
    if ((process->hello_flags & INGEST_HELLO_INHERITS) || (!urgent && process_parent(process)))
        return false;
    enum interest most = INTEREST_NONE;
    LIST_FOR_EACH (watcher, watcher, &process->registry->watchers, link) {
        enum interest interest =
            watcher->events->interest ? watcher->events->interest(watcher, process) : INTEREST_NONE;
        most = MAX(interest, most);
    }
    if (most == INTEREST_SOME_FUNCTIONS && !urgent)
        return false;

    struct patch_state *patch = &process->patch;
    patch->mode = most != INTEREST_NONE ? INGEST_PATCH_EVERYTHING : INGEST_PATCH_NOTHING;
    patch->answers_ready = true;
    patch_send(process, ++process->registry->serial);
    patching_request(process, false);
    return true;
}

void patching_take_answer(struct process *process, const struct ingest_patched *answer,
                          const void *text, size_t text_size)
{
    struct patch_state *patch = &process->patch;
    patch->patched_count = answer->functions;
    /* One that answers what has not been written yet could have PATCH messages pile up. */
    if (answer->serial == patch->sent_serial && answer->serial > patch->settled_serial &&
        process->peer->outbox.count == 0)
        patch->settled_serial = answer->serial;
    if (answer->failed) {
        char cause[MESSAGE_BYTES];
        utf8_copy(cause, sizeof cause, text, text_size);
        process_warn(process, "patch-failed", "%s: %s",
                     answer->functions > 0 ? "its trace is incomplete" : "patching was refused",
                     cause);
    }
    peer_mark_pending(process->peer);
}

bool patching_covers(const struct patch_state *patch, uint32_t id)
{
    if (patch->patched_count == 0)
        return false;
    return patch->mode == INGEST_PATCH_EVERYTHING ||
           (patch->ids.size > 0 &&
            bsearch(&id, patch->ids.data, patch->ids.size / sizeof id, sizeof id, id_compare));
}
