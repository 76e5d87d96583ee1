#include "daemon/ingest/selection.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/base/utf8.h"

enum { WARNINGS_MAX_BYTES = 8192, DIGEST_FACTOR = 16777619 };

static const struct tree_rules EXPLAINED_TREES = {.kept_max = 8192, .given_max = 8192};
static const struct tree_rules SMALL_TREES = {.kept_max = 256, .given_max = 32};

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
    workspace_begin_calls(selection->workspace);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link) {
        if (!observer->wants_calls)
            continue;
        if (!observer->is_shed)
            observer->work += batch->count / selection->call_observer_count;
        observer->events->calls(observer, batch);
    }
}

static void trees_begin(struct selection *selection, struct observer *first)
{
    struct call_tracker *tracker = &selection->threads.tracker;
    function_set_init(&selection->explained, &selection->catalog->functions,
                      &first->terms->explained, first->throttle);
    if (!globs_are_empty(&first->terms->explained)) {
        tracker->trees = EXPLAINED_TREES;
        tracker->follows_tail_calls = &selection->set;
        tail_callees_find(&selection->tail_callees, &selection->explained);
        const struct buffer *globs = &first->terms->explained.functions;
        for (size_t i = 0; i < globs->size; i++)
            selection->explained_digest =
                (selection->explained_digest + globs->data[i] + 1) * DIGEST_FACTOR;
    } else if (first->terms->wants_all_trees) {
        tracker->trees = SMALL_TREES;
    }
}

struct selection *selection_new(struct observer *first)
{
    const struct catalog *catalog = first->context.catalog;
    struct selection *selection = quota_alloc(catalog->quota, sizeof *selection);
    selection->catalog = catalog;
    selection->workspace = first->context.workspace;
    list_init(&selection->link);
    list_init(&selection->observers);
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
    trees_begin(selection, first);
    refusal_check(selection, first);
    return selection;
}

bool selection_fits(const struct selection *selection, const struct trace_terms *terms)
{
    return !selection->is_refused && selection->share.budget->muted_count == 0 &&
           selection->set.muted_count == 0 && trace_terms_equal(payer_of(selection)->terms, terms);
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
    thread_stacks_release(&selection->threads);
    buffer_release(&selection->warnings);
    planning_release(selection);
    budget_share_release(&selection->share);
    function_set_release(&selection->set);
    function_set_release(&selection->explained);
    quota_free(quota, selection);
    return true;
}

void selection_add_object(struct selection *selection, unsigned object)
{
    struct observer *payer = payer_of(selection);
    function_set_add_object(&selection->set, object, &payer->terms->globs, payer->throttle);
    function_set_add_object(&selection->explained, object, &payer->terms->explained,
                            payer->throttle);
    if (selection->explained_digest != 0)
        tail_callees_find(&selection->tail_callees, &selection->explained);
    refusal_check(selection, payer);
    selection->share.version = 0; /* Other processes may have had its functions muted. */
    planning_advance(selection);
}

static void ordinals_add(struct selection *selection)
{
    if (selection->set.ordinal_count == selection->catalog->functions.ordinal_count)
        return;
    struct observer *payer = payer_of(selection);
    planning_add_ordinals(selection, selection->set.ordinal_count, payer->throttle);
    function_set_add_ordinals(&selection->set, &payer->terms->globs, &payer->terms->named,
                              payer->throttle);
    selection->threads.tracker.selected = selection->set.selected;
    if (selection->threads.tracker.trees.kept_max > 0) {
        function_set_add_ordinals(&selection->explained, &payer->terms->explained,
                                  &payer->terms->named, payer->throttle);
        selection->threads.tracker.trees.roots = selection->explained.chosen;
    }
    tail_callees_spare(&selection->tail_callees, &selection->set);
    refusal_check(selection, payer);
}

struct changes selection_follow_budget(struct selection *selection, struct functions *functions,
                                       uint64_t now_ns)
{
    budget_share_number_muted(&selection->share, functions);
    ordinals_add(selection);
    return budget_share_follow(&selection->share, now_ns);
}

/* If all who want calls are shed, none are paired, and so they miss the records instead. */
static bool pairing_shed(struct selection *selection, const struct numbered_batch *batch)
{
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        if (observer->wants_calls && !observer->is_shed)
            return false;
    size_t lost = function_set_count_selected(&selection->set, batch);
    if (lost == 0)
        return false;
    thread_stacks_forget(&selection->threads, batch->records->pid, batch->records->tid);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        if (observer->wants_calls)
            observer->events->missed(observer, GAP_RECORDS, lost);
    return true;
}

void selection_take_records(struct selection *selection, const struct numbered_batch *batch)
{
    ordinals_add(selection);
    planning_note_records(selection, batch->records);
    if (!selection->catalog->is_replay)
        budget_share_count(&selection->share, batch);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        observer->events->records(observer, batch);
    if (selection->call_observer_count == 0 || pairing_shed(selection, batch))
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

const char *warning_keep(struct buffer *kept, const char *code, const char *format,
                         va_list arguments)
{
    char message[2 * MESSAGE_BYTES], text[sizeof message];
    vsnprintf(message, sizeof message, format, arguments);
    utf8_copy(text, sizeof text, message, strlen(message));
    size_t size = strlen(text) + 1;
    if (kept->size >= WARNINGS_MAX_BYTES ||
        (kept->size > 0 && memmem(kept->data, kept->size, text, size)))
        return NULL;
    buffer_append(kept, code, strlen(code) + 1);
    buffer_append(kept, text, size);
    memory_require(!kept->failed);
    return (const char *)kept->data + kept->size - size;
}

void selection_warn(struct selection *selection, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = warning_keep(&selection->warnings, code, format, arguments);
    va_end(arguments);
    if (!text)
        return;
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        observer->events->warned(observer, code, text);
}

void selection_announce_muting(struct selection *selection, const struct muting *muting)
{
    if (muting->count == 0)
        return;
    if (!muting->is_over)
        thread_stacks_prune(&selection->threads);
    LIST_FOR_EACH (observer, observer, &selection->observers, selection_link)
        observer->events->muted(observer, muting);
}

void selection_replay_muting(struct selection *selection, const struct muting *muting)
{
    struct function_set *set = &selection->set;
    ordinals_add(selection);
    uint32_t *ids = quota_alloc(NULL, muting->count * sizeof *ids);
    struct muting own = {muting->time_ns, muting->is_over, ids, 0};
    for (size_t i = 0; i < muting->count; i++) {
        uint32_t ordinal = functions_find_ordinal(set->functions, muting->ids[i]);
        if (!set->selected[ordinal])
            continue;
        ids[own.count++] = muting->ids[i];
        set->selected[ordinal] = false;
        set->mutes[ordinal].until_ns = muting->is_over ? muting->time_ns : UINT64_MAX;
        if (!muting->is_over)
            set->mutes[ordinal].from_ns = muting->time_ns;
    }
    selection_announce_muting(selection, &own);
    for (size_t i = 0; i < own.count; i++)
        set->selected[functions_find_ordinal(set->functions, ids[i])] = true;
    quota_free(NULL, ids);
}
