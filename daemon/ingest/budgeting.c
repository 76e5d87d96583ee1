#include "daemon/ingest/budgeting.h"

#include "daemon/ingest/patching.h"

/* A producer reports its usage far more often than this while records flow. */
enum { QUIET_MS = 300 };

/* The untraced time is what the estimated cost leaves over, so a large ratio is mostly error. */
static void excess_warn(struct selection *selection, double percent)
{
    const char *more = percent > 100 ? " or more" : "";
    percent = percent > 100 ? 100 : percent;
    double budget_percent = selection->share.budget->percent;
    if (budget_percent > 0)
        selection_warn(selection, "cost",
                       "tracing the functions that were named adds about %.*f%%%s to its CPU "
                       "time. That is over the budget of %g%%, but a named function is never muted",
                       percent < 10, percent, more, budget_percent);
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

static void selection_follow(struct process *process, struct selection *selection)
{
    if (selection->share.version == selection->share.budget->version)
        return;
    uint64_t now_ns = process_now_ns(process);
    struct changes changes =
        selection_follow_budget(selection, &process->catalog.functions, now_ns);
    process->peer->counters[COUNTER_FUNCTIONS_MUTED] += changes.muted.size / sizeof(uint32_t);
    ids_announce(selection, &changes.muted, now_ns, false);
    ids_announce(selection, &changes.unmuted, now_ns, true);
    if (changes.needs_patching) {
        patching_request(process, false);
        selection->budget_serial = process->patch.requested_serial;
    }
}

/*
 * A parent follows at once, since its next child inherits its patches. A process that has nothing
 * muted can wait until it is busy, which spares a server's idle workers the patching.
 */
static void change_spread(struct registry *registry, const struct budget *budget)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        LIST_FOR_EACH (selection, selection, &process->selections, link)
            if (selection->share.budget == budget && !process->peer->input_ended &&
                (selection->share.has_children || selection->set.muted_count > 0))
                selection_follow(process, selection);
}

static void selection_review(struct process *process, struct selection *selection,
                             const struct usage *usage)
{
    struct budget *budget = selection->share.budget;
    if (process->patch.settled_serial < selection->serial ||
        process->patch.settled_serial < selection->budget_serial)
        return;
    uint64_t version = budget->version;
    budget_share_pay(&selection->share, usage);
    double excessive_percent = budget_review(budget, daemon_now_ms(process->peer->daemon));
    if (!process->peer->input_ended)
        selection_follow(process, selection);
    if (budget->version != version)
        change_spread(process->registry, budget);
    if (excessive_percent > 0)
        excess_warn(selection, excessive_percent);
}

void budgeting_take_usage(struct process *process, const struct ingest_usage *usage)
{
    process->usage = (struct usage){usage->cpu_ns, process->peer->counters[COUNTER_RECORDS_LOST],
                                    usage->record_cost_ps};
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        selection->share.budget->usage_tick = process->peer->daemon->ticks;
        selection_review(process, selection, &process->usage);
    }
}

/* Its last CPU time is not reported, but is at least the length of its batches. */
void budgeting_end(struct process *process)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        struct usage usage = process->usage;
        usage.cpu_ns += timebase_span_ns(&process->catalog.timebase, selection->share.busy_ticks);
        usage.records_lost = process->peer->counters[COUNTER_RECORDS_LOST];
        if (selection->share.budget->references > 1)
            selection_review(process, selection, &usage);
    }
}

static void process_tick(struct process *process)
{
    const struct daemon_state *daemon = process->peer->daemon;
    bool wants_trial = false;
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        const struct budget *budget = selection->share.budget;
        if (budget->is_in_trial &&
            (daemon->ticks - budget->usage_tick) * ENGINE_TICK_MS >= QUIET_MS)
            selection_review(process, selection, &process->usage);
        wants_trial |= budget_wants_trial(budget, daemon_now_ms(daemon));
    }
    /* All have theirs at once, so that trials cost the process the same however many watch it. */
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (wants_trial && budget_begin_trial(selection->share.budget))
            change_spread(process->registry, selection->share.budget);
}

void budgeting_tick(struct registry *registry)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->clock)
            process_tick(process);
}
