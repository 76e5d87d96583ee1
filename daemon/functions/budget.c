#include "daemon/functions/budget.h"

#include <math.h>
#include <stdlib.h>

#include "proto/base/timebase.h"

enum {
    /* A window is full after this much CPU time, or this long. */
    WINDOW_CPU_NS = 100 * 1000 * 1000,
    WINDOW_MS = 1000,
    TRIAL_WINDOW_MS = 250,
    /* It ends early when it is this far over the budget. */
    BURST_NS = 1500 * 1000,
    TRIAL_BURST_NS = 500 * 1000,
    TRIAL_PAUSE_MIN_MS = 1000,
    TRIAL_PAUSE_MAX_MS = 20000,
    /* Each relapse doubles a trial and the least pause, since work in bursts fools a short one. */
    RELAPSES_MAX = 4,
    RELAPSES_FORGOTTEN_MS = 60000,
    /* What a change costs the process for each function that it has, muted or not. */
    PATCH_NS_PER_FUNCTION = 150,
    UNBUDGETED_WARNING_PERCENT = 10,
};

/*
 * Muting aims at this part of the budget: the producer measures a record's cost in a hot loop, and
 * the rare records that remain find colder caches.
 */
static const double AIM = 0.4;
/* Trials, and the bursts before a mute, may take this part. */
static const double TRIAL_SHARE = 0.3;
/* Named functions leave the others this part, so that a slow call still shows its rare callees. */
static const double UNNAMED_MIN_SHARE = 0.5;
/* A short window shows only the hottest functions for sure, so it spares this part of its records.
 */
static const double SHORT_WINDOW_SPARED = 0.02;
/* If tracing seems to be nearly all that a process does, the cost of a record is overstated. */
static const double UNTRACED_MIN_SHARE = 0.05;
/* A process counts as using this much of a core, so that one which is nearly idle shows it all. */
static const double LOAD_MIN = 0.05;

/* Without a budget only the sum matters, and only until it has been found too high. */
static bool counts_by_ordinal(const struct budget *budget)
{
    return budget->percent > 0 || (!budget->has_warned && !budget->set->selects_all);
}

void budget_count(struct budget *budget, const struct numbered_batch *batch)
{
    budget->record_count += batch->records->count;
    if (!counts_by_ordinal(budget))
        return;
    budget->ordinal_count = budget->set->ordinal_count;
    budget->records = quota_grow(budget->set->functions->quota, budget->records, &budget->capacity,
                                 budget->ordinal_count, sizeof *budget->records);
    uint64_t *records = budget->records;
    for (size_t i = 0, count = batch->records->count; i < count; i++)
        records[batch->ordinals[i]]++;
}

enum group { GROUP_OTHER, GROUP_NAMED, GROUP_TRACED, GROUP_ON_TRIAL, GROUP_COUNT };

static enum group group_of(const struct function_set *set, uint32_t ordinal)
{
    if (set->selected[ordinal])
        return set->mutes[ordinal].is_forbidden ? GROUP_NAMED : GROUP_TRACED;
    return set->mutes[ordinal].is_on_trial ? GROUP_ON_TRIAL : GROUP_OTHER;
}

/* A window so far. */
struct bill {
    double record_ns; /* Dropped records are shared out among those that arrived. */
    double untraced_ns;
    double load;
    bool is_full;
    double group_ns[GROUP_COUNT];
    double allowed_ns; /* For the functions that are not named. */
};

static struct bill bill_begin(const struct budget *budget, const struct usage *usage)
{
    double arrived = (double)budget->record_count;
    double produced = arrived + (double)(usage->records_lost - budget->at_start.records_lost);
    double tracing_ns = produced * usage->record_cost_ps / 1000;
    double cpu_ns = (double)(usage->cpu_ns - budget->at_start.cpu_ns);
    uint64_t wall_ms = usage->now_ms - budget->at_start.now_ms;
    double wall_ns = (double)(wall_ms + 1) * NS_PER_MS;
    return (struct bill){
        .record_ns = tracing_ns / fmax(arrived, 1),
        .untraced_ns =
            fmax(cpu_ns - tracing_ns, fmax(UNTRACED_MIN_SHARE * cpu_ns, LOAD_MIN * wall_ns)),
        .load = fmax(cpu_ns / wall_ns, LOAD_MIN),
        .is_full = budget->is_in_trial ? wall_ms >= (uint64_t)TRIAL_WINDOW_MS << budget->relapses
                                       : wall_ms >= WINDOW_MS || cpu_ns >= WINDOW_CPU_NS,
    };
}

static void bill_itemize(struct bill *bill, const struct budget *budget)
{
    for (uint32_t ordinal = 0; ordinal < budget->ordinal_count; ordinal++)
        bill->group_ns[group_of(budget->set, ordinal)] +=
            (double)budget->records[ordinal] * bill->record_ns;
    double all_ns = bill->untraced_ns * budget->percent / 100;
    bill->allowed_ns = fmax(all_ns - bill->group_ns[GROUP_NAMED], UNNAMED_MIN_SHARE * all_ns);
}

static void window_start(struct budget *budget, const struct usage *usage)
{
    for (size_t ordinal = 0; ordinal < budget->ordinal_count; ordinal++)
        budget->records[ordinal] = 0;
    budget->record_count = 0;
    budget->has_window = true;
    budget->at_start = *usage;
}

static int hotter_first(const void *left, const void *right, void *context)
{
    const uint64_t *records = context;
    uint64_t a = records[*(const uint32_t *)left];
    uint64_t b = records[*(const uint32_t *)right];
    return (a < b) - (a > b);
}

static void id_add(struct buffer *ids, const struct function_set *set, uint32_t ordinal)
{
    buffer_append(ids, &set->functions->seen[ordinal].id, sizeof(uint32_t));
    memory_require(!ids->failed);
}

/* One review, while it is under way. */
struct judging {
    struct budget *budget;
    struct bill bill;
    uint64_t now_ns;
    bool has_relapse;
    struct review review;
};

/* Stops the hottest functions of a group, until the rest cost no more than `aim_ns`. */
static void group_cut(struct judging *judging, enum group group, double aim_ns)
{
    struct budget *budget = judging->budget;
    double *cost_ns = &judging->bill.group_ns[group];
    if (!judging->bill.is_full)
        aim_ns = fmax(aim_ns, SHORT_WINDOW_SPARED * *cost_ns);
    uint32_t *ordinals = quota_alloc(NULL, budget->ordinal_count * sizeof *ordinals);
    size_t count = 0;
    for (uint32_t ordinal = 0; ordinal < budget->ordinal_count; ordinal++)
        if (budget->records[ordinal] > 0 && group_of(budget->set, ordinal) == group)
            ordinals[count++] = ordinal;
    qsort_r(ordinals, count, sizeof *ordinals, hotter_first, budget->records);

    for (size_t i = 0; aim_ns < *cost_ns && i < count; i++) {
        double saved_ns = (double)budget->records[ordinals[i]] * judging->bill.record_ns;
        *cost_ns -= saved_ns;
        budget->overspent_ns += saved_ns;
        judging->review.needs_patching = true;
        if (group == GROUP_ON_TRIAL) {
            function_set_try(budget->set, ordinals[i], false);
            continue;
        }
        judging->has_relapse |=
            budget->set->mutes[ordinals[i]].from_ns > 0 && !judging->bill.is_full;
        function_set_mute(budget->set, ordinals[i], judging->now_ns);
        id_add(&judging->review.muted, budget->set, ordinals[i]);
    }
    quota_free(NULL, ordinals);
}

static void trial_judge(struct judging *judging)
{
    struct budget *budget = judging->budget;
    const struct bill *bill = &judging->bill;
    /* However full the budget is, a function that has become rare comes back. */
    group_cut(judging, GROUP_ON_TRIAL,
              fmax(AIM * bill->allowed_ns - bill->group_ns[GROUP_TRACED],
                   SHORT_WINDOW_SPARED * bill->allowed_ns));
    if (!bill->is_full)
        return;
    budget->is_in_trial = false;
    for (uint32_t ordinal = 0; ordinal < budget->set->ordinal_count; ordinal++) {
        if (group_of(budget->set, ordinal) != GROUP_ON_TRIAL)
            continue;
        function_set_unmute(budget->set, ordinal, judging->now_ns);
        id_add(&judging->review.unmuted, budget->set, ordinal);
    }
}

static void trial_postpone(const struct judging *judging, uint64_t now_ms)
{
    struct budget *budget = judging->budget;
    double load = judging->bill.load;
    if (now_ms - budget->relapse_ms >= RELAPSES_FORGOTTEN_MS)
        budget->relapses = 0;
    if (judging->has_relapse) {
        budget->relapses += budget->relapses < RELAPSES_MAX;
        budget->relapse_ms = now_ms;
    }
    double pause_ms =
        budget->overspent_ns / NS_PER_MS / (load * TRIAL_SHARE * budget->percent / 100);
    budget->trial_due_ms =
        now_ms +
        (uint64_t)fmin(fmax(pause_ms, TRIAL_PAUSE_MIN_MS << budget->relapses), TRIAL_PAUSE_MAX_MS);
}

/* Returns whether the window is over. */
static bool window_judge(struct judging *judging)
{
    struct budget *budget = judging->budget;
    struct bill *bill = &judging->bill;
    bill_itemize(bill, budget);
    double over_ns = bill->group_ns[GROUP_TRACED] - bill->allowed_ns;
    bool is_over = over_ns > (bill->is_full ? 0 : BURST_NS);
    bool is_trial_over = bill->group_ns[GROUP_ON_TRIAL] > bill->allowed_ns + TRIAL_BURST_NS;
    if (is_over)
        group_cut(judging, GROUP_TRACED, AIM * bill->allowed_ns);
    if (budget->is_in_trial && (is_trial_over || bill->is_full))
        trial_judge(judging);
    return is_over || is_trial_over || bill->is_full;
}

/* The cost of what is never muted, if that is too high and has not been said. Or 0. */
static double excess_find(struct budget *budget, const struct bill *bill)
{
    double cost_ns = bill->group_ns[GROUP_NAMED];
    if (budget->percent == 0)
        cost_ns = budget->set->selects_all ? (double)budget->record_count * bill->record_ns
                                           : cost_ns + bill->group_ns[GROUP_TRACED];
    double percent = 100 * cost_ns / bill->untraced_ns;
    if (!bill->is_full || budget->has_warned ||
        percent <= (budget->percent > 0 ? budget->percent : UNBUDGETED_WARNING_PERCENT))
        return 0;
    budget->has_warned = true;
    return percent;
}

/* The functions that were just stopped went on until the process obeyed. */
static void delay_charge(struct budget *budget, const struct usage *usage)
{
    for (uint32_t ordinal = 0; ordinal < budget->ordinal_count; ordinal++)
        if (budget->set->chosen[ordinal] && group_of(budget->set, ordinal) == GROUP_OTHER)
            budget->overspent_ns += (double)budget->records[ordinal] * usage->record_cost_ps / 1000;
    budget->overspent_ns += (double)functions_count(budget->set->functions) * PATCH_NS_PER_FUNCTION;
}

struct review budget_review(struct budget *budget, const struct usage *usage, uint64_t now_ns)
{
    if (!budget->has_window) {
        delay_charge(budget, usage);
        window_start(budget, usage);
        return (struct review){0};
    }
    struct judging judging = {budget, bill_begin(budget, usage), now_ns, .has_relapse = false};
    const struct bill *bill = &judging.bill;
    bool could_be_over =
        budget->percent > 0 && (double)budget->record_count * bill->record_ns >
                                   (budget->is_in_trial ? TRIAL_BURST_NS : BURST_NS);
    if (!bill->is_full && !could_be_over)
        return judging.review;

    bool was_in_trial = budget->is_in_trial;
    if (budget->percent == 0)
        bill_itemize(&judging.bill, budget);
    else if (!window_judge(&judging))
        return judging.review;
    judging.review.excessive_percent = excess_find(budget, bill);
    if (judging.review.needs_patching || was_in_trial)
        trial_postpone(&judging, usage->now_ms);
    window_start(budget, usage);
    budget->has_window = !judging.review.needs_patching;
    return judging.review;
}

bool budget_wants_trial(const struct budget *budget, uint64_t now_ms)
{
    return budget->set->muted_count > 0 && !budget->is_in_trial && now_ms >= budget->trial_due_ms;
}

bool budget_begin_trial(struct budget *budget)
{
    struct function_set *set = budget->set;
    if (set->muted_count == 0 || budget->is_in_trial)
        return false;
    for (uint32_t ordinal = 0; ordinal < set->ordinal_count; ordinal++)
        if (set->chosen[ordinal] && !set->selected[ordinal])
            function_set_try(set, ordinal, true);
    budget->is_in_trial = true;
    budget->has_window = false;
    budget->overspent_ns = 0;
    return true;
}

void budget_release(struct budget *budget)
{
    quota_free(budget->set->functions->quota, budget->records);
}
