#include "daemon/ingest/budgeting.h"

#include "daemon/ingest/patching.h"

/* A producer reports its usage far more often than this while records flow. */
enum { QUIET_MS = 300 };

/* The untraced time is what the estimated cost leaves over, so a large ratio is mostly error. */
static void excess_warn(struct selection *selection, double percent)
{
    const char *more = percent > 100 ? " or more" : "";
    percent = percent > 100 ? 100 : percent;
    if (selection->budget.percent > 0)
        selection_warn(selection, "cost",
                       "tracing the functions that were named adds about %.*f%%%s to its CPU "
                       "time. That is over the budget of %g%%, but a named function is never muted",
                       percent < 10, percent, more, selection->budget.percent);
    else
        selection_warn(selection, "cost",
                       "tracing adds about %.0f%%%s to its CPU time. To cut that, use --budget "
                       "2%%, or choose --functions that are called less often",
                       percent, more);
}

static void ids_announce(struct selection *selection, struct buffer *ids, uint64_t now_ns,
                         bool is_over)
{
    struct muting muting = {now_ns, is_over, (const void *)ids->data, ids->size / sizeof(uint32_t)};
    selection_announce_muting(selection, &muting);
    buffer_release(ids);
}

static void patch_for(struct process *process, struct selection *selection)
{
    patching_request(process, false);
    selection->budget_serial = process->patch.requested_serial;
}

static void selection_review(struct process *process, struct selection *selection)
{
    if (process->patch.settled_serial < selection->serial ||
        process->patch.settled_serial < selection->budget_serial)
        return;
    uint64_t now_ns =
        timebase_time_ns(&process->catalog.timebase, live_clock_ticks(process->clock));
    struct review review = budget_review(&selection->budget, &process->usage, now_ns);
    process->peer->counters[COUNTER_FUNCTIONS_MUTED] += review.muted.size / sizeof(uint32_t);
    ids_announce(selection, &review.muted, now_ns, false);
    ids_announce(selection, &review.unmuted, now_ns, true);
    if (review.excessive_percent > 0)
        excess_warn(selection, review.excessive_percent);
    if (review.needs_patching)
        patch_for(process, selection);
}

void budgeting_take_usage(struct process *process, const struct ingest_usage *usage)
{
    process->usage =
        (struct usage){daemon_now_ms(process->peer->daemon), usage->cpu_ns,
                       process->peer->counters[COUNTER_RECORDS_LOST], usage->record_cost_ps};
    process->usage_tick = process->peer->daemon->ticks;
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        selection_review(process, selection);
}

static void process_tick(struct process *process)
{
    const struct daemon_state *daemon = process->peer->daemon;
    uint64_t now_ms = daemon_now_ms(daemon);
    bool is_quiet = (daemon->ticks - process->usage_tick) * ENGINE_TICK_MS >= QUIET_MS;
    bool wants_trial = false;
    if (is_quiet)
        process->usage.now_ms = now_ms;
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        if (is_quiet && selection->budget.is_in_trial)
            selection_review(process, selection);
        wants_trial |= budget_wants_trial(&selection->budget, now_ms);
    }
    /* All have theirs at once, so that trials cost the process the same however many watch it. */
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (wants_trial && budget_begin_trial(&selection->budget))
            patch_for(process, selection);
}

void budgeting_tick(struct registry *registry)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->clock)
            process_tick(process);
}
