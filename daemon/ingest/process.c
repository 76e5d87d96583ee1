#include "daemon/ingest/process.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/ingest/patching.h"
#include "proto/base/utf8.h"

void process_init(struct process *process, struct peer *peer, struct registry *registry)
{
    *process = (struct process){
        .peer = peer,
        .registry = registry,
        .workspace = registry->workspace,
        .consents.quota = &process->quota,
        .quota.parent = &peer->user->quota,
    };
    list_init(&process->link);
    list_init(&process->observers);
    list_init(&process->selections);
    catalog_init(&process->catalog, &process->quota,
                 (struct frame_origin){registry_new_proc(registry), peer->identity.pid},
                 peer->identity.uid);
}

void process_release(struct process *process)
{
    catalog_release(&process->catalog);
    buffer_release(&process->warnings);
    patching_release(process);
    consents_release(&process->consents);
}

struct process *process_find(const struct registry *registry, uint32_t pid)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->clock && process->catalog.origin.pid == pid)
            return process;
    return NULL;
}

/* If the process is a copy of its parent: the parent's selection for the same observer. Or NULL. */
static struct selection *parents_find(const struct process *process,
                                      const struct observer *observer)
{
    const struct process *parent = process->clock ? process_parent(process) : NULL;
    const struct functions *own = &process->catalog.functions;
    if (!parent || own->object_count == 0 || parent->catalog.functions.object_count == 0)
        return NULL;
    /* Tables come in the order in which they were read, and one that they share is enough. */
    bool is_copy = false;
    for (unsigned i = 0; i < own->object_count; i++)
        is_copy |= own->objects[i].symbols == parent->catalog.functions.objects[0].symbols;
    LIST_FOR_EACH (observer, other, &parent->observers, process_link)
        if (is_copy && other->terms == observer->terms)
            return other->selection;
    return NULL;
}

/* Gives a new selection a budget: that of `parents`, with its mutes, unless that is NULL. */
static void budget_begin(struct process *process, struct selection *selection,
                         const struct trace_terms *terms, struct selection *parents)
{
    struct budget_share *share = &selection->share;
    share->set = &selection->set;
    if (!parents) {
        share->budget = budget_new(&process->peer->daemon->quota, terms->budget_percent);
        return;
    }
    share->budget = parents->share.budget;
    share->budget->references++;
    parents->share.has_children = true;
    if (share->budget->muted_count > 0) {
        struct changes changes = selection_follow_budget(selection, &process->catalog.functions,
                                                         process_now_ns(process));
        buffer_release(&changes.muted);
    }
    /* A child that was patched when it was forked has been recording since its CPU time was 0. */
    share->is_counting = !process->announced && (process->hello_flags & INGEST_HELLO_INHERITS);
    if (process->usage.record_cost_ps == 0)
        process->usage.record_cost_ps = process_parent(process)->usage.record_cost_ps;
}

void process_add_observer(struct process *process, struct observer *observer)
{
    observer->context =
        (struct row_context){.catalog = &process->catalog, .workspace = process->workspace};
    list_init(&observer->process_link);
    list_append(&process->observers, &observer->process_link);
    if (!observer->terms)
        return;
    struct selection *parents = parents_find(process, observer);
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        if (parents ? selection->share.budget == parents->share.budget
                    : selection_fits(selection, observer->terms)) {
            selection_join(selection, observer);
            return;
        }
    }
    struct selection *selection = selection_new(observer);
    list_append(&process->selections, &selection->link);
    patching_request(process, false);
    selection->serial = process->announced ? process->patch.requested_serial : 0;
    planning_begin(selection, process, observer->terms);
    budget_begin(process, selection, observer->terms, parents);
}

void process_remove_observer(struct process *process, struct observer *observer)
{
    list_remove(&observer->process_link);
    if (observer->selection && selection_leave(observer))
        patching_request(process, false);
}

static void clock_update(struct registry *registry, struct live_clock *clock)
{
    bool in_use = !list_is_empty(&registry->watchers) && !list_is_empty(&registry->processes);
    if (!live_clock_update(clock, in_use))
        return;
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->clock == clock)
            process_set_timebase(process, &clock->timebase);
}

void processes_update_clocks(struct registry *registry)
{
    for (unsigned i = 0; i < INGEST_REPLAY; i++)
        if (registry->clocks[i].calibrated)
            clock_update(registry, &registry->clocks[i]);
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->clock == &process->namespaces.clock && live_clock_update(process->clock, true))
            process_set_timebase(process, &process->clock->timebase);
}

void process_announce(struct process *process)
{
    struct registry *registry = process->registry;
    if (process->clock) {
        clock_update(registry, process->clock);
        process->catalog.timebase = process->clock->timebase;
    }
    LIST_FOR_EACH (watcher, watcher, &registry->watchers, link)
        watcher->events->started(watcher, process);
    process->announced = true;
    list_append(&registry->processes, &process->link);
}

void process_end(struct process *process, const char *state)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        thread_stacks_end_all(&selection->threads, process->last_tsc);
        planning_end(selection);
    }
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->ended(observer, state);
    list_remove(&process->link);
    process->announced = false;
}

void process_add_object(struct process *process, struct object added)
{
    unsigned object = process->catalog.functions.object_count;
    functions_add_object(&process->catalog.functions, added);
    if (!process->announced)
        return;
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        selection_add_object(selection, object);
    LIST_FOR_EACH (watcher, watcher, &process->registry->watchers, link)
        if (watcher->events->object_added)
            watcher->events->object_added(watcher, process, object);
    patching_request(process, false);
}

void process_set_timebase(struct process *process, const struct timebase *timebase)
{
    if (timebase_equal(&process->catalog.timebase, timebase))
        return;
    process->catalog.timebase = *timebase;
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->clock_changed(observer);
}

void process_name_thread(struct process *process, uint32_t tid, const void *name, size_t size)
{
    const char *text = catalog_name_thread(&process->catalog, tid, name, size);
    if (!text)
        return;
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->thread_named(observer, tid, text);
}

void process_describe_event(struct process *process, uint16_t type, enum event_encoding encoding,
                            const void *name, size_t size)
{
    const struct event_type *described =
        catalog_describe_event(&process->catalog, type, encoding, name, size);
    if (!described)
        return;
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->event_described(observer, type, described);
}

void process_warn(struct process *process, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = warning_keep(&process->warnings, code, format, arguments);
    va_end(arguments);
    if (!text)
        return;
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->warned(observer, code, text);
}

static void misfit_report(struct process *process)
{
    const struct functions *functions = &process->catalog.functions;
    process->misfit_reported = true;
    process_warn(process, "symbols",
                 "the map does not fit the trace: function %u %s. Names may be those of another "
                 "build; use the very binary that wrote the trace",
                 functions->misfit_id, functions->misfit);
}

static bool is_patched_for(const struct process *process, const struct selection *selection)
{
    return process->patch.settled_serial >= selection->serial;
}

void process_take_records(struct process *process, const struct record_batch *batch)
{
    process->peer->counters[COUNTER_RECORDS] += batch->count;
    if (batch->records[batch->count - 1].tsc > process->last_tsc)
        process->last_tsc = batch->records[batch->count - 1].tsc;
    if (list_is_empty(&process->selections))
        return;

    struct functions *functions = &process->catalog.functions;
    struct numbered_batch numbered =
        functions_assign_ordinals(functions, batch, process->workspace->ordinals);
    if (process->catalog.has_header)
        functions_check_exits(functions, &numbered, &process->catalog.header);
    if (functions->misfit && !process->misfit_reported)
        misfit_report(process);
    process->workspace->record_groups.is_built = false;
    shedding_choose(&process->observers, process->pressure, process->peer->daemon, batch->count);
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (is_patched_for(process, selection))
            selection_take_records(selection, &numbered);
}

void process_replay_muting(struct process *process, const struct muting *muting)
{
    for (size_t i = 0; i < muting->count; i++)
        functions_add_id(&process->catalog.functions, muting->ids[i]);
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        selection_replay_muting(selection, muting);
}

void process_report_gap(struct process *process, const struct gap *gap)
{
    if (gap->cause == GAP_PRODUCER_OVERFLOW && !process->catalog.is_replay &&
        gap->lost >= RECORD_BATCH_MAX)
        process->pressure.overflow_tick = process->peer->daemon->ticks;
    if (gap->lost != GAP_LOST_UNKNOWN)
        process->peer->counters[COUNTER_RECORDS_LOST] += gap->lost;
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (is_patched_for(process, selection))
            selection_report_gap(selection, gap);
}

void process_take_gap(struct process *process, const struct gap *gap)
{
    struct gap taken = *gap;
    bool spares_named = gap->spared != 0 && gap->spared == patching_named_digest(process);
    taken.spared = spares_named ? gap->spared : 0;
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        if (!spares_named || selection->explained_digest == 0)
            thread_stacks_forget(&selection->threads, gap->pid, gap->tid);
        else if (!thread_stacks_bridge_gap(&selection->threads, gap, &selection->tail_callees))
            taken.spared = 0;
    }
    process_report_gap(process, &taken);
}

void process_end_thread(struct process *process, uint32_t tid)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        thread_stacks_end_thread(&selection->threads, process->catalog.origin.pid, tid);
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        observer->events->thread_ended(observer, tid);
    catalog_forget_thread(&process->catalog, tid);
}

void process_forget_calls(struct process *process, uint32_t pid, uint32_t tid)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        thread_stacks_forget(&selection->threads, pid, tid);
}

/*
 * A private daemon waits for its slowest reader. A shared one never holds a program up, but a
 * replay has no pace of its own, so it takes that of the fastest reader that still reads.
 */
bool process_is_congested(const struct process *process)
{
    bool lossless = process->peer->daemon->limits.lossless;
    if (!lossless && !process->catalog.is_replay)
        return false;

    struct pace pace = {0};
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        if (observer->selection)
            observer->events->count_pace(observer, &pace);
    return lossless ? pace.behind + pace.stalled > 0 : pace.behind > 0 && pace.keeping_up == 0;
}

size_t process_memory_cap_bytes(const struct process *process)
{
    size_t tracing = 0;
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        tracing += observer->selection != NULL;
    return process->peer->daemon->limits.peer_memory_bytes * (tracing ? tracing : 1);
}
