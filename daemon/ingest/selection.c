#include "daemon/ingest/selection.h"

#include <stdlib.h>

/*
 * All have equal terms, so any one's serve, and its throttle pays for matching them. One that
 * has been refused matches nothing, so it is passed over while there are others.
 */
static struct observer *payer_of(const struct selection *selection)
{
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        if (!observer->throttle->is_refused)
            return observer;
    return CONTAINER_OF(selection->observers.next, struct observer, selection_link);
}

static void refusal_check(struct selection *selection, const struct observer *payer)
{
    if (selection->is_refused || !payer->throttle->is_refused)
        return;
    selection->is_refused = true;
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link) {
        observer->throttle->is_refused = true;
        observer->events->refused(observer);
    }
}

static void calls_announce(void *context, const struct call_batch *batch)
{
    struct selection *selection = context;
    selection->workspace->call_groups.is_built = false;
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        if (observer->wants_calls)
            observer->events->calls(observer, batch);
}

struct selection *selection_new(struct observer *first)
{
    const struct catalog *catalog = first->context.catalog;
    struct selection *selection = quota_alloc(catalog->quota, sizeof *selection);
    selection->catalog = catalog;
    selection->workspace = first->context.workspace;
    list_init(&selection->link);
    list_init(&selection->observers);
    list_init(&selection->mutings);
    selection->budget =
        (struct budget){.set = &selection->set, .percent = first->terms->budget_percent};
    selection->threads.tracker = (struct call_tracker){
        .quota = catalog->quota,
        .batch = &selection->workspace->calls,
        .timebase = &catalog->timebase,
        .infers_unwinding = pairing_infers_unwinding(catalog_header(catalog)),
        .deliver = calls_announce,
        .context = selection,
    };
    selection_join(selection, first);
    function_set_init(&selection->set, &catalog->functions, &first->terms->globs, first->throttle);
    refusal_check(selection, first);
    return selection;
}

bool selection_fits(const struct selection *selection, const struct trace_terms *terms)
{
    return !selection->is_refused && trace_terms_equal(payer_of(selection)->terms, terms);
}

void selection_join(struct selection *selection, struct observer *observer)
{
    list_init(&observer->selection_link);
    list_append(&selection->observers, &observer->selection_link);
    selection->call_observer_count += observer->wants_calls;
    observer->selection = selection;
    observer->context.captures = &selection->planning.captures;
    observer->context.generation = ++selection->threads.tracker.generation;
}

bool selection_leave(struct observer *observer)
{
    struct selection *selection = observer->selection;
    struct quota *quota = selection->catalog->quota;
    observer->selection = NULL;
    list_remove(&observer->selection_link);
    selection->call_observer_count -= observer->wants_calls;
    if (selection->call_observer_count == 0)
        thread_stacks_forget(&selection->threads, 0, GAP_ANY_THREAD);
    if (!list_is_empty(&selection->observers))
        return false;

    list_remove(&selection->link);
    LIST_FOR_EACH (muting, muting, &selection->mutings, link)
        quota_free(quota, muting);
    planning_release(selection);
    budget_release(&selection->budget);
    function_set_release(&selection->set);
    quota_free(quota, selection);
    return true;
}

void selection_add_object(struct selection *selection, unsigned object)
{
    struct observer *payer = payer_of(selection);
    function_set_add_object(&selection->set, object, &payer->terms->globs, payer->throttle);
    refusal_check(selection, payer);
    planning_advance(selection);
}

static void slots_add(struct selection *selection)
{
    struct observer *payer = payer_of(selection);
    planning_add_slots(selection, selection->set.slot_count, payer->throttle);
    function_set_add_slots(&selection->set, &payer->terms->globs, payer->throttle);
    selection->threads.tracker.selected = selection->set.selected;
    refusal_check(selection, payer);
}

void selection_take_records(struct selection *selection, const struct slotted_batch *batch)
{
    if (selection->set.slot_count < selection->catalog->functions.slot_count)
        slots_add(selection);
    selection->planning.has_seen_values |= batch->records->values != NULL;
    if (selection->budget.percent > 0 && !selection->catalog->is_replay)
        budget_count(&selection->budget, batch);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        observer->events->records(observer, batch);
    if (selection->call_observer_count == 0)
        return;

    struct gap too_deep = {
        .pid = batch->records->pid,
        .tid = batch->records->tid,
        .lost = thread_stacks_feed(&selection->threads, batch),
        .cause = GAP_LIMIT,
        .unit = GAP_CALLS,
    };
    if (too_deep.lost > 0)
        selection_report_gap(selection, &too_deep);
}

void selection_report_gap(struct selection *selection, const struct gap *gap)
{
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        if (gap->unit == GAP_RECORDS || observer->wants_calls)
            observer->events->gap(observer, gap);
}

static void slots_mute(struct selection *selection, const uint32_t *slots, size_t count,
                       uint64_t now_ns)
{
    struct muting *muting =
        quota_alloc(selection->catalog->quota, sizeof *muting + count * sizeof *muting->ids);
    muting->time_ns = now_ns;
    muting->count = count;
    for (size_t i = 0; i < count; i++) {
        function_set_mute(&selection->set, slots[i]);
        muting->ids[i] = selection->catalog->functions.slots[slots[i]].id;
    }
    list_init(&muting->link);
    list_append(&selection->mutings, &muting->link);
    thread_stacks_prune(&selection->threads);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        observer->events->muted(observer, muting);
}

size_t selection_review_budget(struct selection *selection, const struct usage *usage,
                               uint64_t now_ns)
{
    if (selection->budget.percent == 0)
        return 0;
    uint32_t *slots = NULL;
    size_t count = budget_review(&selection->budget, usage, &slots);
    if (count > 0)
        slots_mute(selection, slots, count, now_ns);
    free(slots);
    return count;
}
