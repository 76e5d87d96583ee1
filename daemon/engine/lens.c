#include "engine/lens.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/recorder.h"
#include "engine/sieve.h"
#include "engine/tap.h"

/* What a few globs take for one name. */
enum { FREE_WORK_PER_NAME = 1000 };

static struct feed *first_feed(const struct lens *lens)
{
    return CONTAINER_OF(lens->taps.next, struct tap, lens_link)->feed;
}

static const struct query *query_of(const struct lens *lens)
{
    return &first_feed(lens)->query;
}

static void feeds_refuse(struct lens *lens)
{
    lens->is_refused = true;
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link) {
        tap->feed->is_refused = true;
        feed_check_filter(tap->feed);
    }
}

static bool name_is_chosen(struct lens *lens, const char *name)
{
    if (lens->is_refused)
        return false;
    uint64_t work = 0;
    bool chosen = query_chooses(query_of(lens), name, &work);
    if (work >= QUERY_NAME_WORK_MAX ||
        (work > FREE_WORK_PER_NAME &&
         cost_charge(first_feed(lens), work, FREE_WORK_PER_NAME) == COST_EXCESSIVE))
        feeds_refuse(lens);
    return chosen;
}

static bool is_active(const struct lens *lens)
{
    return lens->process->patching.settled_serial >= lens->serial;
}

static void calls_deliver(void *context, const struct call_batch *batch)
{
    struct lens *lens = context;
    sieve_begin_calls(lens->process->peer->engine->scratch.sieve);
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link)
        tap_take_calls(tap, batch);
}

static void wanted_fill(struct lens *lens, unsigned object)
{
    const struct symbols *symbols = lens->process->functions.objects[object];
    bool *wanted = quota_alloc(&lens->process->quota, symbols->count);
    for (uint32_t i = 0; i < symbols->count; i++) {
        const char *name = symbols->functions[i].name;
        wanted[i] = name && name_is_chosen(lens, name);
        lens->wanted_count += wanted[i];
    }
    lens->wanted[object] = wanted;
}

/* The workers of one program share a table, so their names are matched once. */
static bool wanted_copy(struct lens *lens, unsigned object)
{
    const struct symbols *symbols = lens->process->functions.objects[object];
    LIST_FOR_EACH (tap, tap, &first_feed(lens)->taps, feed_link) {
        const struct lens *other = tap->lens;
        if (!other || !other->wanted[object] || other->is_refused || other->muted_frames.size > 0 ||
            other->process->functions.objects[object] != symbols)
            continue;
        lens->wanted[object] =
            quota_copy(&lens->process->quota, other->wanted[object], symbols->count);
        for (uint32_t i = 0; i < symbols->count; i++)
            lens->wanted_count += lens->wanted[object][i];
        return true;
    }
    return false;
}

void lens_match_object(struct lens *lens, unsigned object)
{
    if (lens->process->functions.objects[object] && query_has_globs(query_of(lens)) &&
        !wanted_copy(lens, object))
        wanted_fill(lens, object);
}

static struct lens *lens_new(struct process *process, struct tap *first)
{
    struct lens *lens = quota_alloc(&process->quota, sizeof *lens);
    lens->process = process;
    list_init(&lens->link);
    list_append(&process->lenses, &lens->link);
    list_init(&lens->taps);
    list_append(&lens->taps, &first->lens_link);

    lens->wants_all = !query_has_globs(query_of(lens));
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++)
        lens_match_object(lens, object);
    lens->tracker = (struct call_tracker){
        .quota = &process->quota,
        .batch = process->peer->engine->scratch.calls,
        .timebase = process->timebase,
        .infers_unwinding = process->has_header && !process->header.marks_unwinding,
        .deliver = calls_deliver,
        .context = lens,
    };
    patching_request(process, false);
    lens->serial = process->announced ? process->patching.requested_serial : 0;
    return lens;
}

void lens_join(struct tap *tap)
{
    LIST_FOR_EACH (lens, lens, &tap->process->lenses, link)
        if (!lens->is_refused && query_same_functions(query_of(lens), &tap->feed->query))
            tap->lens = lens;
    if (!tap->lens)
        tap->lens = lens_new(tap->process, tap);
    list_append(&tap->lens->taps, &tap->lens_link);
    tap->lens->call_tap_count += tap->feed->view->take_calls != NULL;
    tap->generation = ++tap->lens->tracker.generation;
}

static void lens_free(struct lens *lens)
{
    struct quota *quota = &lens->process->quota;
    list_remove(&lens->link);
    patching_request(lens->process, false);
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++)
        quota_free(quota, lens->wanted[object]);
    quota_free(quota, lens->selected);
    buffer_release(&lens->muted_frames);
    budget_release(&lens->budget, quota);
    quota_free(quota, lens);
}

void lens_leave(struct tap *tap)
{
    struct lens *lens = tap->lens;
    list_remove(&tap->lens_link);
    lens->call_tap_count -= tap->feed->view->take_calls != NULL;
    if (lens->call_tap_count == 0)
        lens_forget_calls(lens, 0, GAP_ANY_THREAD);
    if (list_is_empty(&lens->taps))
        lens_free(lens);
}

static void selection_extend(struct lens *lens)
{
    const struct functions *functions = &lens->process->functions;
    lens->selected = quota_grow(&lens->process->quota, lens->selected, &lens->selected_capacity,
                                functions->slot_count, sizeof(bool));
    for (size_t slot = lens->selected_count; slot < functions->slot_count; slot++)
        lens->selected[slot] =
            slot > 0 && name_is_chosen(lens, function_name(&functions->slots[slot]));
    lens->selected_count = functions->slot_count;
    lens->tracker.selected = lens->selected;
}

static uint64_t thread_key(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static void stack_drop(struct lens *lens, struct call_stack *stack)
{
    id_map_remove(&lens->stacks, thread_key(stack->pid, stack->tid));
    call_stack_release(stack, &lens->process->quota);
    quota_free(&lens->process->quota, stack);
}

static void calls_pair(struct lens *lens, const struct delivery *delivery)
{
    const struct record_batch *batch = delivery->batch;
    struct quota *quota = &lens->process->quota;
    struct call_stack *stack = id_map_get(&lens->stacks, thread_key(batch->pid, batch->tid));
    if (!stack) {
        stack = quota_alloc(quota, sizeof *stack);
        stack->pid = batch->pid;
        stack->tid = batch->tid;
        quota_map_put(quota, &lens->stacks, thread_key(batch->pid, batch->tid), stack);
    }
    size_t forgotten = call_tracker_feed(&lens->tracker, stack, batch, delivery->slots);
    if (stack->depth == 0)
        stack_drop(lens, stack);
    if (forgotten == 0)
        return;

    struct gap gap = {.pid = batch->pid, .tid = batch->tid, .lost = forgotten, .cause = GAP_LIMIT};
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link)
        if (tap->feed->view->take_calls)
            feed_send_gap(tap->feed, lens->process->origin.proc, &gap);
}

void lens_take_records(struct lens *lens, const struct delivery *delivery)
{
    if (!is_active(lens))
        return;
    if (lens->selected_count < lens->process->functions.slot_count)
        selection_extend(lens);
    if (query_of(lens)->budget_percent > 0 && !process_is_replay(lens->process))
        budget_count(&lens->budget, lens->process, delivery);
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link)
        tap_take_records(tap, delivery);
    if (lens->call_tap_count > 0)
        calls_pair(lens, delivery);
}

/* Returns the function's id. */
static uint32_t function_mute(struct lens *lens, uint32_t slot)
{
    const struct function *function = &lens->process->functions.slots[slot];
    lens->selected[slot] = false;
    if (function->symbol) {
        unsigned object = function->id >> FDR_OBJECT_SHIFT;
        if (!lens->wanted[object])
            wanted_fill(lens, object);
        lens->wanted[object][function->id - function_id(object, 0)] = false;
        lens->wants_all = false;
    }
    return function->id;
}

static void muted_send(struct lens *lens, const uint32_t *ids, size_t count)
{
    struct process *process = lens->process;
    struct buffer *frame = &process->peer->engine->scratch.frame;
    uint64_t now_ns = timebase_time_ns(&process->timebase, live_clock_ticks(process->clock));
    frame_write_muted(frame, process->origin, now_ns, ids, count);
    buffer_append(&lens->muted_frames, frame->data, frame->size);
    struct chunk *chunk = chunk_take(frame);
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link)
        feed_send_chunk(tap->feed, chunk);
    chunk_release(chunk);
    process->peer->engine->counters.functions_muted += count;
}

void lens_take_usage(struct lens *lens, const struct ingest_usage *usage)
{
    double percent = query_of(lens)->budget_percent;
    if (percent == 0 || !is_active(lens))
        return;
    uint32_t *muted = NULL;
    size_t count =
        budget_review(&lens->budget, lens->process, usage, percent, lens->selected, &muted);
    if (count > 0) {
        for (size_t i = 0; i < count; i++)
            muted[i] = function_mute(lens, muted[i]);
        for (size_t i = 0; i < lens->stacks.capacity; i++)
            if (lens->stacks.slots[i].value)
                call_tracker_prune(&lens->tracker, lens->stacks.slots[i].value);
        muted_send(lens, muted, count);
        patching_request(lens->process, false);
    }
    free(muted);
}

void lens_send_gap(struct lens *lens, const struct gap *gap)
{
    if (!is_active(lens))
        return;
    LIST_FOR_EACH (tap, tap, &lens->taps, lens_link) {
        feed_send_gap(tap->feed, lens->process->origin.proc, gap);
        recorder_take_gap(tap, gap);
    }
}

void lens_forget_calls(struct lens *lens, uint32_t pid, uint32_t tid)
{
    if (tid != GAP_ANY_THREAD) {
        struct call_stack *stack = id_map_get(&lens->stacks, thread_key(pid, tid));
        if (stack)
            stack_drop(lens, stack);
        return;
    }
    for (size_t i = 0; i < lens->stacks.capacity; i++)
        if (lens->stacks.slots[i].value)
            call_stack_release(lens->stacks.slots[i].value, &lens->process->quota);
    quota_map_release(&lens->process->quota, &lens->stacks);
}

void lens_end_thread(struct lens *lens, uint32_t pid, uint32_t tid)
{
    struct call_stack *stack = id_map_get(&lens->stacks, thread_key(pid, tid));
    if (stack) {
        call_tracker_end_all(&lens->tracker, stack, CALL_UNWOUND, 0);
        stack_drop(lens, stack);
    }
}

void lens_end_threads(struct lens *lens, uint64_t tsc)
{
    for (size_t i = 0; i < lens->stacks.capacity; i++)
        if (lens->stacks.slots[i].value)
            call_tracker_end_all(&lens->tracker, lens->stacks.slots[i].value, CALL_OPEN, tsc);
}
